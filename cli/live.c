/* What the commands share that trace the running kernel: signals, and the traced command's end. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "cli.h"

/* As a shell reports one that was killed. */
#define SIGNALED 128

static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
static _Atomic(struct tm_session *) interruptible;
static volatile sig_atomic_t child, child_ignores_interrupt, signal_count;

static void on_signal(int number, siginfo_t *info, void *context)
{
	struct tm_session *session = interruptible;
	int saved = errno;

	(void)context;
	signal_count++;
	if (session)
		tm_session_interrupt(session);
	/* What the terminal sends, the command has got already. */
	if (child && number != SIGUSR1 && number != SIGUSR2 &&
	    (info->si_code != SI_KERNEL || number == SIGHUP))
		kill(child, number == SIGINT && child_ignores_interrupt ? SIGTERM : number);
	errno = saved;
}

void end_on_signals(struct tm_session *session)
{
	struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, before;

	interruptible = session;
	if (!session)
		return;
	child = tm_session_pid(session);
	for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++) {
		/* A script's background jobs start with SIGINT ignored, and are still stopped with it. */
		bool ignored = sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler == SIG_IGN;

		if (numbers[i] == SIGINT)
			child_ignores_interrupt = ignored;
		if (!ignored || numbers[i] != SIGHUP)
			sigaction(numbers[i], &action, NULL);
	}
	/* These become failed writes, so that there is a chance to clean up. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
}

int insists_on_ending(void *context, uint64_t done, uint64_t total)
{
	(void)context;
	(void)done;
	(void)total;
	return signal_count >= 3;
}

int wait_for_command(int pid, bool end_it)
{
	siginfo_t info = {0};

	if (end_it)
		kill(pid, SIGTERM);
	/* Its pid stays taken until no signal can be passed on to it any more. */
	while (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT) != 0)
		if (errno != EINTR || insists_on_ending(NULL, 0, 0))
			return EXIT_FAILURE;
	child = 0;
	waitpid(pid, NULL, 0);
	return info.si_code == CLD_EXITED ? info.si_status : SIGNALED + info.si_status;
}

#include "control/command.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void be_child(int line, const struct tm_session_opts *opts)
{
	char go;
	ssize_t got;

	if (opts->command_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (opts->restore_sigpipe) {
		signal(SIGPIPE, SIG_DFL);
		signal(SIGXFSZ, SIG_DFL);
	}
	while ((got = recv(line, &go, 1, 0)) < 0 && errno == EINTR)
		;
	if (got == 1) {
		execvp(opts->command[0], (char *const *)opts->command);
		send(line, &errno, sizeof(errno), MSG_NOSIGNAL);
	}
	_exit(127);
}

int tm_command_prepare(struct tm_command *command, const struct tm_session_opts *opts,
                       struct tm_error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return tm_fail_errno(err, "cannot start %s", opts->command[0]);
	pid_t pid = fork();

	if (!pid) {
		close(ends[0]);
		be_child(ends[1], opts);
	}
	int rc = pid < 0 ? tm_fail_errno(err, "cannot start %s", opts->command[0]) : 0;

	close(ends[1]);
	if (rc) {
		close(ends[0]);
		return rc;
	}
	*command = (struct tm_command){pid, ends[0], (int)syscall(SYS_pidfd_open, pid, 0), ""};
	snprintf(command->name, sizeof(command->name), "%s", opts->command[0]);
	return 0;
}

int tm_command_run(struct tm_command *command, struct tm_error *err)
{
	int number = 0;

	send(command->line, "", 1, MSG_NOSIGNAL);
	while (recv(command->line, &number, sizeof(number), MSG_WAITALL) < 0 && errno == EINTR)
		;
	if (number) {
		errno = number;
		return tm_fail_errno(err, "cannot run %s", command->name);
	}
	close(command->line);
	command->line = -1;
	return 0;
}

bool tm_command_has_ended(const struct tm_command *command)
{
	siginfo_t info = {0};

	return waitid(P_PID, (id_t)command->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
	       info.si_pid;
}

void tm_command_close(struct tm_command *command)
{
	if (!command->pid)
		return;
	if (command->line >= 0) {
		/* A later child of ours may hold a copy of this end. */
		shutdown(command->line, SHUT_RDWR);
		close(command->line);
		while (waitpid(command->pid, NULL, 0) < 0 && errno == EINTR)
			;
	}
	if (command->pidfd >= 0)
		close(command->pidfd);
	*command = (struct tm_command){0};
}

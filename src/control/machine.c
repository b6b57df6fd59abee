#include "control/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/ranges.h"
#include "control/tracefs.h"

/* The most that Linux can be built for. */
#define MAX_CPUS 8192
/* The inode of the first pid namespace. */
#define FIRST_PID_NAMESPACE 0xeffffffc

struct tm_affinity {
	cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
};

/* An empty set if the kernel has no such list, or shows "(null)". */
static struct tm_buf cpu_list(const char *name)
{
	struct tm_buf text = {0}, set = {0};

	if (!tm_read_file(AT_FDCWD, TM_PATH("/sys/devices/system/cpu/%s", name), &text, NULL))
		tm_ranges_parse(&set, text.data, "CPUs", NULL);
	tm_buf_free(&text);
	return set;
}

int tm_machine_cpus(void)
{
	struct tm_buf set = cpu_list("possible");
	size_t count = TM_BUF_COUNT(&set, struct tm_range);
	int64_t cpus =
	    count ? ((struct tm_range *)set.data)[count - 1].last + 1 : sysconf(_SC_NPROCESSORS_CONF);

	tm_buf_free(&set);
	return (int)TM_MIN(cpus, MAX_CPUS);
}

uint64_t tm_machine_free_memory(void)
{
	struct tm_buf text = {0};
	const char *line = tm_read_file(AT_FDCWD, "/proc/meminfo", &text, NULL)
	                       ? NULL
	                       : strstr(text.data, "MemAvailable:");
	uint64_t bytes = line ? strtoull(line + strlen("MemAvailable:"), NULL, 10) * 1024
	                      : (uint64_t)sysconf(_SC_AVPHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

	tm_buf_free(&text);
	return bytes;
}

bool tm_machine_shares_pids(void)
{
	struct stat st;

	return stat("/proc/self/ns/pid", &st) != 0 || st.st_ino == FIRST_PID_NAMESPACE;
}

/* The caller's CPUs that are not isolated, or if there are none, all that are not. */
static bool choose_cpus(struct tm_affinity *before, struct tm_affinity *after)
{
	struct tm_buf isolated = cpu_list("isolated"), tickless = cpu_list("nohz_full");
	struct tm_affinity others = {0};
	size_t size = sizeof(others);

	*before = others;
	sched_getaffinity(0, size, before->sets);
	for (int cpu = tm_machine_cpus(); cpu--;)
		if (!tm_ranges_have(&isolated, cpu) && !tm_ranges_have(&tickless, cpu))
			CPU_SET_S((size_t)cpu, size, others.sets);
	tm_buf_free(&isolated);
	tm_buf_free(&tickless);
	CPU_AND_S(size, after->sets, before->sets, others.sets);
	if (!CPU_COUNT_S(size, after->sets))
		*after = others;
	return !CPU_EQUAL_S(size, before->sets, after->sets);
}

struct tm_affinity *tm_machine_leave_isolated(void)
{
	struct tm_affinity *before = malloc(sizeof(*before)), after;

	/* A cpuset may allow nothing else. */
	if (before && choose_cpus(before, &after) && !sched_setaffinity(0, sizeof(after), after.sets))
		return before;
	free(before);
	return NULL;
}

void tm_machine_return(struct tm_affinity *before)
{
	if (before)
		sched_setaffinity(0, sizeof(*before), before->sets);
	free(before);
}

int tm_machine_thread(pthread_t *thread, void *(*run)(void *), void *context, struct tm_error *err)
{
	struct tm_affinity *cpus = tm_machine_leave_isolated();
	sigset_t all, signals;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &signals);
	int number = pthread_create(thread, NULL, run, context);

	pthread_sigmask(SIG_SETMASK, &signals, NULL);
	tm_machine_return(cpus);
	errno = number;
	return number ? tm_fail_errno(err, "cannot start a thread") : 0;
}

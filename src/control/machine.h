/* Facts about the machine that is being traced. */
#ifndef TM_CONTROL_MACHINE_H
#define TM_CONTROL_MACHINE_H

#include <pthread.h>
#include <time.h>

#include "base/error.h"

#define TM_SECOND 1000000000
#define TM_MILLISECOND 1000000

/* One more than the highest number that a CPU can have. */
int tm_machine_cpus(void);
/* In bytes: what can be had without swapping. */
uint64_t tm_machine_free_memory(void);
/* Whether our pids are the kernel's own, as they are outside a container. */
bool tm_machine_shares_pids(void);
/* A thread of ours: it takes no signals, and stays off isolated CPUs. */
int tm_machine_thread(pthread_t *thread, void *(*run)(void *), void *context, struct tm_error *err);
/*
 * Move the calling thread off isolated CPUs. Returns its CPUs before, to be given back; NULL if it
 * was on none of them.
 */
struct tm_affinity *tm_machine_leave_isolated(void);
void tm_machine_return(struct tm_affinity *before);

static inline int64_t tm_now(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (int64_t)now.tv_sec * TM_SECOND + now.tv_nsec;
}

/* For poll(): the milliseconds until a time on the monotonic clock. INT64_MAX is never. */
static inline int tm_timeout_until(int64_t deadline)
{
	int64_t left = deadline == INT64_MAX ? -1 : TM_MAX(deadline - tm_now(CLOCK_MONOTONIC), 0);

	return left < 0 ? -1 : (int)TM_MIN((left + TM_MILLISECOND - 1) / TM_MILLISECOND, INT32_MAX);
}

#endif

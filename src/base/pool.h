/*
 * Worker threads for one operation. The thread that owns the pool submits jobs, and works on them
 * too whenever it waits, so a pool of one thread starts none.
 */
#ifndef TM_BASE_POOL_H
#define TM_BASE_POOL_H

#include <stdatomic.h>

#include "base/error.h"

#define TM_MAX_THREADS 256

struct tm_pool;

/* The first member of the struct that holds the job's data. Zeroed, it counts as finished. */
struct tm_job {
	/* @worker is below tm_pool_size(), and no two running jobs share one: index scratch by it. */
	int (*run)(struct tm_job *job, unsigned worker, struct tm_error *err);
	struct tm_job *next, *previous; /* NULL once it has started */
	atomic_bool pending;
	struct tm_error err;
};

/* The number of threads to use when the user named none. */
unsigned tm_pool_default_size(void);
/* @threads counts the caller. */
int tm_pool_create(unsigned threads, struct tm_pool **ret, struct tm_error *err);
unsigned tm_pool_size(const struct tm_pool *pool);
/* Jobs start in the order of their submission. A job may submit others. */
void tm_pool_submit(struct tm_pool *pool, struct tm_job *job);
/* For the owner: return the job's result, working on others until there is one. */
int tm_pool_wait(struct tm_pool *pool, struct tm_job *job, struct tm_error *err);
/* Submit a job that never waits, for threads that have nothing else to do. */
void tm_pool_offer(struct tm_pool *pool, struct tm_job *job);
/* Within a job of @worker: the result of one that was offered, which it runs if no one else has. */
int tm_pool_claim(struct tm_pool *pool, struct tm_job *job, unsigned worker, struct tm_error *err);
/* Drop the jobs that have not started and all that are still to come, and wait for the others. */
void tm_pool_cancel(struct tm_pool *pool);
void tm_pool_destroy(struct tm_pool *pool);

static inline bool tm_job_finished(struct tm_job *job)
{
	return !atomic_load_explicit(&job->pending, memory_order_acquire);
}

#endif

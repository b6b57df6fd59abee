#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

/* Past this, the ordered stages set the pace and more threads only hold more memory. */
#define DEFAULT_MAX_THREADS 8

struct tm_pool {
	pthread_mutex_t lock;
	pthread_cond_t submitted;    /* for idle workers */
	pthread_cond_t changed;      /* for those who wait for a job */
	struct tm_job queue, offers; /* the heads of two rings */
	unsigned size, numbered, running;
	bool canceled, closing;
	pthread_t threads[];
};

unsigned tm_pool_default_size(void)
{
	cpu_set_t cpus;

	/* The call fails only on a machine with more CPUs than the set holds. */
	if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
		return DEFAULT_MAX_THREADS;
	return (unsigned)TM_MIN(CPU_COUNT(&cpus), DEFAULT_MAX_THREADS);
}

static struct tm_job *first_of(struct tm_job *ring)
{
	return ring->next == ring ? NULL : ring->next;
}

static struct tm_job *first_job(struct tm_pool *pool)
{
	return first_of(&pool->queue) ? first_of(&pool->queue) : first_of(&pool->offers);
}

static void unlink_job(struct tm_job *job)
{
	job->previous->next = job->next;
	job->next->previous = job->previous;
	job->next = job->previous = NULL;
}

static void finish(struct tm_pool *pool, struct tm_job *job)
{
	atomic_store_explicit(&job->pending, false, memory_order_release);
	pthread_cond_broadcast(&pool->changed);
}

/* Called with the lock, which it drops meanwhile. With no job, it waits for a change. */
static void run_or_sleep(struct tm_pool *pool, struct tm_job *job, unsigned worker,
                         pthread_cond_t *change)
{
	if (!job) {
		pthread_cond_wait(change, &pool->lock);
		return;
	}
	unlink_job(job);
	pool->running++;
	pthread_mutex_unlock(&pool->lock);
	job->err.code = job->run(job, worker, &job->err);
	pthread_mutex_lock(&pool->lock);
	pool->running--;
	finish(pool, job);
}

static void *work(void *arg)
{
	struct tm_pool *pool = arg;

	pthread_mutex_lock(&pool->lock);
	unsigned worker = ++pool->numbered;

	while (!pool->closing)
		run_or_sleep(pool, first_job(pool), worker, &pool->submitted);
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

int tm_pool_create(unsigned threads, struct tm_pool **ret, struct tm_error *err)
{
	struct tm_pool *pool = calloc(1, sizeof(*pool) + threads * sizeof(pthread_t));
	sigset_t all, before;

	if (!pool)
		return tm_fail_memory(err);
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->submitted, NULL);
	pthread_cond_init(&pool->changed, NULL);
	pool->queue.next = pool->queue.previous = &pool->queue;
	pool->offers.next = pool->offers.previous = &pool->offers;
	/* Signals are for the program's own threads. With fewer workers the job still gets done. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	for (pool->size = 1; pool->size < threads; pool->size++)
		if (pthread_create(&pool->threads[pool->size], NULL, work, pool) != 0)
			break;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	*ret = pool;
	return 0;
}

unsigned tm_pool_size(const struct tm_pool *pool)
{
	return pool->size;
}

static void drop(struct tm_pool *pool, struct tm_job *job)
{
	unlink_job(job);
	tm_error_set(&job->err, TM_ERR_CANCELED, "canceled");
	finish(pool, job);
}

static void enqueue(struct tm_pool *pool, struct tm_job *ring, struct tm_job *job)
{
	pthread_mutex_lock(&pool->lock);
	atomic_store_explicit(&job->pending, true, memory_order_relaxed);
	job->next = ring;
	job->previous = ring->previous;
	ring->previous = job->previous->next = job;
	if (pool->canceled)
		drop(pool, job);
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_signal(&pool->submitted);
	pthread_cond_broadcast(&pool->changed);
}

void tm_pool_submit(struct tm_pool *pool, struct tm_job *job)
{
	enqueue(pool, &pool->queue, job);
}

void tm_pool_offer(struct tm_pool *pool, struct tm_job *job)
{
	enqueue(pool, &pool->offers, job);
}

int tm_pool_wait(struct tm_pool *pool, struct tm_job *job, struct tm_error *err)
{
	pthread_mutex_lock(&pool->lock);
	while (!tm_job_finished(job))
		run_or_sleep(pool, first_job(pool), 0, &pool->changed);
	pthread_mutex_unlock(&pool->lock);
	return job->err.code ? tm_fail_with(err, &job->err) : 0;
}

int tm_pool_claim(struct tm_pool *pool, struct tm_job *job, unsigned worker, struct tm_error *err)
{
	pthread_mutex_lock(&pool->lock);
	while (!tm_job_finished(job))
		run_or_sleep(pool, job->next ? job : first_of(&pool->offers), worker, &pool->changed);
	pthread_mutex_unlock(&pool->lock);
	return job->err.code ? tm_fail_with(err, &job->err) : 0;
}

void tm_pool_cancel(struct tm_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->canceled = true;
	for (struct tm_job *job; (job = first_job(pool));)
		drop(pool, job);
	while (pool->running)
		pthread_cond_wait(&pool->changed, &pool->lock);
	pthread_mutex_unlock(&pool->lock);
}

void tm_pool_destroy(struct tm_pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->closing = true;
	pthread_cond_broadcast(&pool->submitted);
	pthread_mutex_unlock(&pool->lock);
	for (unsigned i = 1; i < pool->size; i++)
		pthread_join(pool->threads[i], NULL);
	pthread_cond_destroy(&pool->changed);
	pthread_cond_destroy(&pool->submitted);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

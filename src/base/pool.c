#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

/* Past this, the ordered stages set the pace and more threads only hold more memory. */
#define DEFAULT_MAX_THREADS 8

struct tm_pool {
	pthread_mutex_t lock;
	pthread_cond_t submitted, finished;
	struct tm_job *head, *tail;
	unsigned size, numbered, running;
	bool closing;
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

/* Called with the lock, which it drops while the job runs. */
static void run_first(struct tm_pool *pool, unsigned worker)
{
	struct tm_job *job = pool->head;

	pool->head = job->next;
	pool->running++;
	pthread_mutex_unlock(&pool->lock);
	job->err.code = job->run(job, worker, &job->err);
	pthread_mutex_lock(&pool->lock);
	pool->running--;
	atomic_store_explicit(&job->pending, false, memory_order_release);
	pthread_cond_signal(&pool->finished);
}

static void *work(void *arg)
{
	struct tm_pool *pool = arg;

	pthread_mutex_lock(&pool->lock);
	unsigned worker = ++pool->numbered;

	while (!pool->closing) {
		if (pool->head)
			run_first(pool, worker);
		else
			pthread_cond_wait(&pool->submitted, &pool->lock);
	}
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
	pthread_cond_init(&pool->finished, NULL);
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

void tm_pool_submit(struct tm_pool *pool, struct tm_job *job)
{
	job->next = NULL;
	atomic_store_explicit(&job->pending, true, memory_order_relaxed);
	pthread_mutex_lock(&pool->lock);
	*(pool->head ? &pool->tail->next : &pool->head) = job;
	pool->tail = job;
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_signal(&pool->submitted);
}

int tm_pool_wait(struct tm_pool *pool, struct tm_job *job, struct tm_error *err)
{
	if (!tm_job_finished(job)) {
		pthread_mutex_lock(&pool->lock);
		while (!tm_job_finished(job)) {
			if (pool->head)
				run_first(pool, 0);
			else
				pthread_cond_wait(&pool->finished, &pool->lock);
		}
		pthread_mutex_unlock(&pool->lock);
	}
	return job->err.code ? tm_fail_with(err, &job->err) : 0;
}

void tm_pool_cancel(struct tm_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	for (; pool->head; pool->head = pool->head->next) {
		tm_error_set(&pool->head->err, TM_ERR_CANCELED, "canceled");
		atomic_store_explicit(&pool->head->pending, false, memory_order_relaxed);
	}
	while (pool->running)
		pthread_cond_wait(&pool->finished, &pool->lock);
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
	pthread_cond_destroy(&pool->finished);
	pthread_cond_destroy(&pool->submitted);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

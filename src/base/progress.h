/* Asks the caller now and then whether to go on. Only the caller's own thread uses it. */
#ifndef TM_BASE_PROGRESS_H
#define TM_BASE_PROGRESS_H

#include "base/error.h"

struct tm_progress {
	int (*callback)(void *context, uint64_t done, uint64_t total); /* may be NULL */
	void *context;
	int64_t asked_ns;
};

/* Cheap enough for every batch. Fails with TM_ERR_CANCELED if the callback says so. */
int tm_progress_report(struct tm_progress *progress, uint64_t done, uint64_t total,
                       struct tm_error *err);
/* After EINTR: ask at once, as the signal may have been the user's Ctrl-C. */
int tm_progress_interrupted(struct tm_progress *progress, struct tm_error *err);

#endif

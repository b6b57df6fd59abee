/*
 * Follows block requests from their allocation to their completion. The events name no request, so
 * they are matched by disk, sector and operation; among several such, the oldest goes first.
 */
#ifndef TM_ANALYSIS_REQUESTS_H
#define TM_ANALYSIS_REQUESTS_H

#include "analysis/bind.h"
#include "base/memo.h"

#define TM_SECTOR_SIZE 512
#define TM_MINOR_BITS 20

/* The roles of tm_request_events, which lists them in this order. Only the first two are needed. */
enum tm_request_event {
	TM_REQUEST_ISSUE,
	TM_REQUEST_COMPLETE,
	TM_REQUEST_REQUEUE,
	TM_REQUEST_GET,
	TM_REQUEST_MERGE,
	TM_REQUEST_FRONT_MERGE,
	TM_REQUEST_INSERT,
};

extern const struct tm_wanted tm_request_events[];

struct tm_request {
	int64_t queued;   /* its first insertion; if it had none, its allocation or first issue */
	int64_t inserted; /* the same, but never its allocation */
	int64_t issued;   /* the last time, if it was requeued */
	uint64_t sector;  /* 0 if it has none, as a flush */
	uint32_t sectors, dev;
	int32_t pid; /* who allocated it, or else who was first seen with it */
	int32_t error;
	uint16_t lane;               /* where that task was */
	char operation;              /* the letter of `rwbs` that says it */
	char comm[TM_MEMO_KEY_SIZE]; /* any bytes may follow the NUL */
};

/* Zeroed is empty. Set `sees_merges` if TM_REQUEST_MERGE is known to be recorded. */
struct tm_requests {
	bool sees_merges;
	uint64_t orphans; /* completions of requests that were not seen */
	size_t in_flight;

	struct tm_buf lists; /* uint32_t: the first node of each, by the high bits of a hash */
	struct tm_buf nodes;
	uint64_t factors[2];
	uint32_t spare, shift;
	const struct tm_request *result; /* valid until the next step */
};

enum tm_request_step {
	TM_STEP_NONE,
	TM_STEP_ISSUED, /* for the first time */
	TM_STEP_DONE,   /* its last part has completed */
};

/* Takes a record of tm_request_events. Unless nothing came of it, `result` is the request. */
enum tm_request_step tm_requests_step(struct tm_requests *requests, const struct tm_record *record,
                                      const struct tm_bound *bound);
/* The `rwbs` of such a record. Any bytes may follow its NUL. */
void tm_request_type(const struct tm_record *record, const struct tm_bound *bound,
                     char ret[TM_MEMO_KEY_SIZE]);
/* Drops all that is under way: at a loss, and to free it. */
void tm_requests_forget(struct tm_requests *requests);

/* Such as "8,0". @out has room for two integers. */
struct tm_span tm_disk_number(char *out, uint32_t dev);

static inline bool tm_requests_failed(const struct tm_requests *requests)
{
	return requests->lists.failed || requests->nodes.failed;
}

/* Cut the next device off the text of /proc/partitions. */
bool tm_next_partition(struct tm_span *table, uint32_t *dev, struct tm_span *name);

#endif

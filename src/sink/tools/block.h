/* What iosnoop, iolatency and bitesize share. */
#ifndef TM_SINK_TOOLS_BLOCK_H
#define TM_SINK_TOOLS_BLOCK_H

#include "analysis/requests.h"
#include "sink/tools/disks.h"
#include "sink/tools/rows.h"

/* The state of each starts with this. */
struct tm_block_tool {
	struct tm_tool tool;
	const char *device, *type;
	bool queued, per_disk, microseconds;

	struct tm_buf disks; /* struct tm_disk; empty for all */
	struct tm_requests requests;
	char rwbs[TM_MEMO_KEY_SIZE]; /* of the last tm_block_completion() */
	bool blind;
	/* Histograms, sorted by disk. Each is `buckets` + 1 of uint64_t: the disk, then the counts. */
	struct tm_buf histograms;
	size_t buckets;
};

/* For `set_up`: find the disks, and return the kernel's filter for them: "" or " if ...". */
int tm_block_filter(struct tm_block_tool *block, const char **ret, struct tm_error *err);
/* Enable those of tm_request_events up to @last that the kernel has. */
int tm_block_enable(struct tm_block_tool *block, enum tm_request_event last, const char *filter,
                    struct tm_error *err);
/* For `start`. */
int tm_block_start(struct tm_block_tool *block, struct tm_error *err);
/* The request that @record completes, if the settings select it; or NULL. */
const struct tm_request *tm_block_completion(struct tm_block_tool *block,
                                             const struct tm_record *record,
                                             const struct tm_bound *bound);
bool tm_block_is_selected(const struct tm_block_tool *block, const struct tm_request *request);
/* At the end: warn of requests of which only one end was seen. */
void tm_block_tell_leftovers(struct tm_block_tool *block);

/* The counts of @dev, or without `per_disk` of all. NULL if memory ran out. */
uint64_t *tm_block_histogram(struct tm_block_tool *block, uint32_t dev);
/* Under `per_disk`: the line above a histogram, and its cells in JSON. */
void tm_block_print_disk(struct tm_block_tool *block, uint32_t dev);
void tm_block_json_disk(struct tm_block_tool *block, uint32_t dev);

/* Hooks. */
void tm_block_gap_hook(struct tm_tool *tool, bool blind);
void tm_block_free_hook(struct tm_tool *tool);

static inline int64_t tm_block_start_time(const struct tm_block_tool *block,
                                          const struct tm_request *request)
{
	return block->queued ? request->queued : request->issued;
}

/* Never negative, although the clocks of two CPUs may differ. */
static inline int64_t tm_block_latency(const struct tm_block_tool *block,
                                       const struct tm_request *request, int64_t end)
{
	int64_t latency = (int64_t)((uint64_t)end - (uint64_t)tm_block_start_time(block, request));

	return TM_MAX(latency, 0);
}

#endif

#include "sink/tools/block.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/text.h"

/* Far more than a machine has: the histograms are searched, and moved to make room. */
#define MAX_DISKS 4096

int tm_block_filter(struct tm_block_tool *block, const char **ret, struct tm_error *err)
{
	const char *filter = "";

	if (block->device)
		TM_TRY(tm_disks_find(&block->tool, block->device, &block->disks, err));
	for (size_t i = 0; filter && i < TM_BUF_COUNT(&block->disks, struct tm_disk); i++)
		filter = tm_arena_printf(&block->tool.arena, "%s %s dev == %u", filter, i ? "||" : "if",
		                         ((struct tm_disk *)block->disks.data)[i].dev);
	*ret = filter;
	return filter ? 0 : tm_fail_memory(err);
}

int tm_block_enable(struct tm_block_tool *block, enum tm_request_event last, const char *filter,
                    struct tm_error *err)
{
	struct tm_tool *tool = &block->tool;

	for (size_t i = 0; i <= last; i++) {
		const char *event = tm_arena_printf(&tool->arena, "block:%s", tm_request_events[i].name);

		if (!event)
			return tm_fail_memory(err);
		if (i <= TM_REQUEST_REQUEUE || tm_tool_kernel_has(tool, event))
			TM_TRY(tm_tool_enable(tool, err, "%s%s", event, filter));
	}
	return 0;
}

int tm_block_start(struct tm_block_tool *block, struct tm_error *err)
{
	struct tm_tool *tool = &block->tool;

	block->requests.sees_merges = tm_tool_has(tool, TM_REQUEST_MERGE);
	if (block->queued && !tm_tool_has(tool, TM_REQUEST_INSERT))
		return tm_tool_lacks(tool, err);
	if (block->device && !tool->instance)
		TM_TRY(tm_disks_recall(tool, block->device, &block->disks, err));
	return 0;
}

bool tm_block_is_selected(const struct tm_block_tool *block, const struct tm_request *request)
{
	const struct tm_disk *disks = block->disks.data;

	for (size_t i = 0; i < TM_BUF_COUNT(&block->disks, struct tm_disk); i++)
		if (disks[i].dev == request->dev &&
		    (!request->sectors ||
		     (request->sector >= disks[i].start && request->sector < disks[i].end)))
			return true;
	return !block->disks.len;
}

const struct tm_request *tm_block_completion(struct tm_block_tool *block,
                                             const struct tm_record *record,
                                             const struct tm_bound *bound)
{
	if (block->blind)
		return NULL;
	enum tm_request_step step = tm_requests_step(&block->requests, record, bound);
	const struct tm_request *request = block->requests.result;

	block->tool.out_of_memory |= tm_requests_failed(&block->requests);
	if (step != TM_STEP_DONE || !tm_block_is_selected(block, request))
		return NULL;
	tm_request_type(record, bound, block->rwbs);
	return block->type && fnmatch(block->type, block->rwbs, 0) != 0 ? NULL : request;
}

void tm_block_tell_leftovers(struct tm_block_tool *block)
{
	const struct tm_requests *requests = &block->requests;

	if (requests->orphans || requests->in_flight)
		tm_tool_warn(&block->tool,
		             "requests left out: %" PRIu64 " whose issue was not seen, %zu unfinished",
		             requests->orphans, requests->in_flight);
}

uint64_t *tm_block_histogram(struct tm_block_tool *block, uint32_t dev)
{
	size_t stride = block->buckets + 1, size = stride * sizeof(uint64_t);
	size_t count = block->histograms.len / size, low = 0;
	uint64_t *all = block->histograms.data, key = block->per_disk ? dev : 0;

	for (size_t high = count; low < high;) {
		size_t middle = (low + high) / 2;

		if (all[middle * stride] == key)
			return all + middle * stride + 1;
		if (all[middle * stride] < key)
			low = middle + 1;
		else
			high = middle;
	}
	if (count == MAX_DISKS || !tm_buf_extend(&block->histograms, size)) {
		block->tool.out_of_memory = true;
		return NULL;
	}
	uint64_t *added = (uint64_t *)block->histograms.data + low * stride;

	memmove(added + stride, added, (count - low) * size);
	memset(added, 0, size);
	*added = key;
	return added + 1;
}

void tm_block_print_disk(struct tm_block_tool *block, uint32_t dev)
{
	char room[2 * TM_INT_ROOM];
	struct tm_span number = tm_disk_number(room, dev), name = tm_disk_name(&block->tool, dev);

	if (block->per_disk)
		tm_tool_print(&block->tool, "Disk %.*s%s%.*s:\n", (int)number.len, number.ptr,
		              name.len ? " " : "", (int)TM_MIN(name.len, 100), name.ptr);
}

void tm_block_json_disk(struct tm_block_tool *block, uint32_t dev)
{
	char room[2 * TM_INT_ROOM];

	if (!block->per_disk)
		return;
	tm_json_text(&block->tool, "dev", tm_disk_number(room, dev));
	tm_json_text(&block->tool, "disk", tm_disk_name(&block->tool, dev));
}

void tm_block_gap_hook(struct tm_tool *tool, bool blind)
{
	struct tm_block_tool *block = (struct tm_block_tool *)tool;

	block->blind = blind;
	tm_requests_forget(&block->requests);
}

void tm_block_free_hook(struct tm_tool *tool)
{
	struct tm_block_tool *block = (struct tm_block_tool *)tool;

	tm_requests_forget(&block->requests);
	tm_buf_free(&block->disks);
	tm_buf_free(&block->histograms);
}

#include "analysis/calls.h"

#define MIN_CROWD 1024

const struct tm_wanted tm_call_events[] = {
    {"ftrace", "funcgraph_entry", TM_CALL_ENTERS, {"func", "depth"}},
    {"ftrace", "fgraph_retaddr_entry", TM_CALL_ENTERS, {"func", "depth"}},
    {"ftrace", "funcgraph_exit", TM_CALL_RETURNS, {"func", "depth", "calltime", "rettime"}},
    {0},
};

struct stack {
	uint64_t key;
	struct tm_buf calls; /* struct tm_call, by rising depth */
};

/* Two buffers that trace one task each have all of its calls. */
static uint64_t key_of(const struct tm_fileset *set, const struct tm_record *record)
{
	const struct tm_lane *lane = set->lanes[record->lane];

	if (!record->pid)
		return (uint64_t)1 << 63 | record->lane;
	uint64_t buffer = lane->source->first_lane + (uint64_t)(lane->buffer - lane->source->buffers);

	return buffer << 32 | (uint32_t)record->pid;
}

static void drop_empty_stacks(struct tm_calls *calls)
{
	struct stack *stacks = calls->stacks.data;
	uint32_t kept = 0;

	tm_map_free(&calls->places);
	for (size_t i = 0; i < TM_BUF_COUNT(&calls->stacks, struct stack); i++) {
		if (!stacks[i].calls.len) {
			tm_buf_free(&stacks[i].calls);
			continue;
		}
		tm_map_set(&calls->places, stacks[i].key, kept);
		stacks[kept++] = stacks[i];
	}
	calls->stacks.len = kept * sizeof(*stacks);
	calls->crowd = 2 * (size_t)kept + MIN_CROWD;
}

static struct stack *add_stack(struct tm_calls *calls, uint64_t key)
{
	/* Stacks move. */
	memset(calls->recent, 0, sizeof(calls->recent));
	if (calls->places.count >= calls->crowd)
		drop_empty_stacks(calls);
	struct stack *stack = tm_buf_extend(&calls->stacks, sizeof(*stack));

	if (stack) {
		*stack = (struct stack){.key = key};
		tm_map_set(&calls->places, key, (uint32_t)TM_BUF_COUNT(&calls->stacks, struct stack) - 1);
	}
	calls->failed |= !stack || calls->places.failed;
	return stack;
}

struct tm_buf *tm_calls_find_stack(struct tm_calls *calls, const struct tm_record *record)
{
	uint64_t key = key_of(calls->set, record);
	uint32_t place = tm_map_get(&calls->places, key, UINT32_MAX);
	struct stack *stack =
	    place == UINT32_MAX ? add_stack(calls, key) : (struct stack *)calls->stacks.data + place;

	if (stack)
		calls->recent[record->lane % TM_COUNT(calls->recent)] =
		    (struct tm_recent_stack){tm_calls_tag(record), &stack->calls};
	return stack ? &stack->calls : NULL;
}

struct tm_call_step tm_calls_read(const struct tm_record *record, const struct tm_bound *bound)
{
	const struct tm_field *last =
	    bound->fields[bound->role == TM_CALL_RETURNS ? TM_CALL_RETTIME : TM_CALL_DEPTH];

	return (struct tm_call_step){.function = (uint64_t)tm_bound_int(bound, TM_CALL_FUNC, record),
	                             .total = (uint64_t)tm_bound_int(bound, TM_CALL_RETTIME, record) -
	                                      (uint64_t)tm_bound_int(bound, TM_CALL_CALLTIME, record),
	                             .depth = (int32_t)tm_bound_int(bound, TM_CALL_DEPTH, record),
	                             .is_short = !last || tm_field_end(last) > record->size};
}

void tm_calls_forget(struct tm_calls *calls)
{
	for (size_t i = 0; i < TM_BUF_COUNT(&calls->stacks, struct stack); i++)
		tm_buf_free(&((struct stack *)calls->stacks.data)[i].calls);
	tm_buf_free(&calls->stacks);
	tm_map_free(&calls->places);
	memset(calls->recent, 0, sizeof(calls->recent));
}

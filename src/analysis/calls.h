/*
 * The calls of a function graph, paired with their returns. Each task has a stack of its own, which
 * follows it from CPU to CPU; the idle task has one for each CPU. Memory follows the open calls.
 */
#ifndef TM_ANALYSIS_CALLS_H
#define TM_ANALYSIS_CALLS_H

#include "analysis/bind.h"

/* Calls that are nested more deeply are not paired. The kernel follows 50, or some 200. */
#define TM_MAX_CALL_DEPTH 1024

/* The events to bind, and their roles. */
#define TM_CALL_EVENTS 3
extern const struct tm_wanted tm_call_events[TM_CALL_EVENTS + 1];
enum {
	TM_CALL_ENTERS,
	TM_CALL_RETURNS
};

struct tm_call {
	uint64_t function;
	int64_t start;     /* the time of its entry, if it is `paired` */
	uint64_t total;    /* nanoseconds, by the return's own record */
	uint64_t children; /* of those, the ones in paired calls that it made */
	uint64_t mark;     /* the consumer's own: set it at the entry, and find it at the return */
	uint64_t carry;    /* likewise; 0 at first */
	int32_t depth;     /* as the kernel counts it */
	uint16_t lane;     /* of its entry, if it is `paired` */
	bool has_caller;
	bool returns;
	bool paired; /* its entry was seen, and nothing has been lost since */
};

enum tm_call_field {
	TM_CALL_FUNC,
	TM_CALL_DEPTH,
	TM_CALL_CALLTIME,
	TM_CALL_RETTIME,
	TM_CALL_FIELDS
};

/* What a record says. */
struct tm_call_step {
	uint64_t function, total;
	int32_t depth;
	bool is_short; /* and so says nothing */
};

struct tm_recent_stack {
	uint64_t tag;
	struct tm_buf *calls;
};

/* Set `set` and zero the rest. Lack of memory shows in `failed`. */
struct tm_calls {
	const struct tm_fileset *set;
	bool failed;
	struct tm_buf stacks;
	struct tm_map places;              /* in `stacks`, by task */
	size_t crowd;                      /* at this many stacks, the empty ones are dropped */
	struct tm_call loose;              /* what is on no stack */
	struct tm_recent_stack recent[64]; /* by lane */
};

/* The slow ways of tm_calls_take(). */
struct tm_buf *tm_calls_find_stack(struct tm_calls *calls, const struct tm_record *record);
struct tm_call_step tm_calls_read(const struct tm_record *record, const struct tm_bound *bound);

/* Never 0. */
static inline uint64_t tm_calls_tag(const struct tm_record *record)
{
	return (uint64_t)(record->lane + 1) << 32 | (uint32_t)record->pid;
}

static inline struct tm_call *tm_call_before(const struct tm_buf *stack, size_t len)
{
	return (struct tm_call *)((char *)stack->data + len) - 1;
}

TM_SPECIALIZE struct tm_call_step tm_calls_step(const struct tm_record *record,
                                                const struct tm_bound *bound, bool returns)
{
	if (!tm_bound_is(bound, record, (const uint8_t[]){8, 4, 8, 8},
	                 returns ? TM_CALL_FIELDS : TM_CALL_CALLTIME))
		return tm_calls_read(record, bound);
	return (struct tm_call_step){.function = tm_bound_bits(bound, TM_CALL_FUNC, record, 8),
	                             .total =
	                                 returns ? tm_bound_bits(bound, TM_CALL_RETTIME, record, 8) -
	                                               tm_bound_bits(bound, TM_CALL_CALLTIME, record, 8)
	                                         : 0,
	                             .depth = (int32_t)tm_bound_bits(bound, TM_CALL_DEPTH, record, 4)};
}

TM_SPECIALIZE struct tm_call *tm_calls_take_as(struct tm_calls *calls,
                                               const struct tm_record *record,
                                               const struct tm_bound *bound, bool returns,
                                               struct tm_call **caller)
{
	const struct tm_recent_stack *recent = &calls->recent[record->lane % TM_COUNT(calls->recent)];
	struct tm_buf *stack = TM_LIKELY(recent->tag == tm_calls_tag(record))
	                           ? recent->calls
	                           : tm_calls_find_stack(calls, record);
	struct tm_call_step step = tm_calls_step(record, bound, returns);

	if (TM_UNLIKELY(!stack || step.is_short))
		return NULL;
	size_t len = stack->len;
	struct tm_call *call = NULL;

	/* Whatever is as deep as this has ended, whether or not its return was recorded. */
	for (; len && tm_call_before(stack, len)->depth >= step.depth; len -= sizeof(*call))
		call = tm_call_before(stack, len);
	stack->len = len;
	if (!returns)
		call = len < TM_MAX_CALL_DEPTH * sizeof(*call) ? tm_buf_extend(stack, sizeof(*call)) : NULL;
	else if (TM_UNLIKELY(call && (call->depth != step.depth || call->function != step.function)))
		call = NULL;
	*caller = len ? tm_call_before(stack, len) : NULL;
	if (!returns || TM_UNLIKELY(!call)) {
		bool paired = call;

		if (TM_UNLIKELY(!paired)) {
			calls->failed |= stack->failed;
			call = &calls->loose;
		}
		*call = (struct tm_call){.function = step.function,
		                         .start = record->ts,
		                         .depth = step.depth,
		                         .lane = record->lane,
		                         .has_caller = len,
		                         .paired = paired};
	}
	if (returns) {
		call->returns = true;
		call->total = step.total;
		if (len && call->paired)
			(*caller)->children += step.total;
	}
	return call;
}

/*
 * Take the next record. Returns its call, and in *@caller the open call that made it, or NULL; both
 * are valid until the next use of @calls. NULL if the record is too short to be either.
 */
TM_SPECIALIZE struct tm_call *tm_calls_take(struct tm_calls *calls, const struct tm_record *record,
                                            const struct tm_bound *bound, struct tm_call **caller)
{
	return bound->role == TM_CALL_RETURNS ? tm_calls_take_as(calls, record, bound, true, caller)
	                                      : tm_calls_take_as(calls, record, bound, false, caller);
}

/* Forget all open calls. After a gap on any CPU, any task may have run there. */
void tm_calls_forget(struct tm_calls *calls);

/* The open call that made @call, which is open too; or NULL. */
static inline const struct tm_call *tm_call_caller(const struct tm_call *call)
{
	return call->has_caller ? call - 1 : NULL;
}

/* Whether all of it was seen at its return, @record. If @blind, that takes staying on one CPU. */
static inline bool tm_call_is_whole(const struct tm_call *call, const struct tm_record *record,
                                    bool blind)
{
	return call->paired && (!blind || call->lane == record->lane);
}

static inline uint64_t tm_call_self(const struct tm_call *call)
{
	return call->total - TM_MIN(call->children, call->total);
}

#endif

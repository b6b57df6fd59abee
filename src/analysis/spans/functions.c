/* functions: the calls of a function graph, with their total time and their own. */
#include <fnmatch.h>

#include "analysis/spans/spans.h"
#include "analysis/tally.h"
#include "event/symbols.h"

/* The low bit of a value of `known`, under the function's name. */
#define IS_TAKEN_OUT 1

enum column {
	FUNCTION_COLUMN,
	SELF_NS_COLUMN,
	DEPTH_COLUMN
};

struct functions {
	struct tm_calls calls;
	struct tm_pairing pairing;
	struct tm_map known; /* by address */
	const char *without;
};

static int start(struct tm_pass *pass, struct tm_error *err)
{
	struct functions *self = pass->state;

	(void)err;
	self->calls.set = pass->trace->set;
	self->without = tm_analysis_setting(pass->analysis, "without");
	return 0;
}

static bool is_listed(const char *globs, const char *name)
{
	char glob[TM_MAX_SYMBOL_NAME];

	for (size_t len; globs && *globs; globs += len + (globs[len] == ',')) {
		len = strcspn(globs, ",");
		*(char *)mempcpy(glob, globs, TM_MIN(len, sizeof(glob) - 1)) = '\0';
		if (!fnmatch(glob, name, 0))
			return true;
	}
	return false;
}

static __attribute__((noinline)) uint32_t learn(struct tm_pass *pass, uint64_t address)
{
	struct functions *self = pass->state;
	char room[64];
	uint32_t name = tm_pass_text(pass, tm_function_name(pass->source->catalog, address, room));
	uint32_t known = name << 1 | is_listed(self->without, tm_pass_text_of(pass, name).ptr);

	tm_map_set(&self->known, address, known);
	return known;
}

/* The `mark` of a call has this bit of its own and of each of its callers. */
static uint64_t bit_of(const struct tm_call *call)
{
	return (uint64_t)1 << (tm_hash_int(call->function) >> 58);
}

static bool recurs(const struct tm_call *call, const struct tm_call *caller)
{
	for (; caller && caller->mark & bit_of(call); caller = tm_call_caller(caller))
		if (caller->function == call->function)
			return true;
	return false;
}

/* The `carry` of a call is the time that is taken out of it. */
static inline int64_t duration_of(const struct tm_call *call)
{
	return (int64_t)(call->total - TM_MIN(call->carry, call->total));
}

static __attribute__((noinline)) void emit(struct tm_pass *pass, const struct tm_record *record,
                                           const struct tm_call *call, uint32_t name, bool is_inner)
{
	struct tm_interval interval;

	tm_interval_of_call(&interval, pass, call, record);
	interval.duration = duration_of(call);
	interval.is_inner = is_inner;
	interval.values[FUNCTION_COLUMN] = name;
	interval.values[SELF_NS_COLUMN] = (int64_t)tm_call_self(call);
	interval.values[DEPTH_COLUMN] = call->depth;
	tm_pass_emit_row(pass, &interval, name);
}

TM_SPECIALIZE void leave(struct tm_pass *pass, const struct tm_record *record,
                         const struct tm_call *call, struct tm_call *caller)
{
	const struct functions *self = pass->state;
	uint32_t known = tm_map_get(&self->known, call->function, UINT32_MAX);
	int64_t own = (int64_t)tm_call_self(call);
	bool is_inner = recurs(call, caller);

	if (TM_UNLIKELY(known == UINT32_MAX))
		known = learn(pass, call->function);
	if (TM_UNLIKELY(self->without) && caller)
		caller->carry += known & IS_TAKEN_OUT ? call->total : call->carry;
	if (!tm_pass_tally(pass, known >> 1, call->start, duration_of(call), is_inner, &own, 1))
		emit(pass, record, call, known >> 1, is_inner);
}

TM_SPECIALIZE void step(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	struct functions *self = pass->state;
	struct tm_call *caller, *call = tm_calls_take(&self->calls, record, bound, &caller);

	if (!call)
		return;
	if (!call->returns) {
		self->pairing.beginnings++;
		call->mark = bit_of(call) | (caller ? caller->mark : 0);
		return;
	}
	self->pairing.ends++;
	if (tm_call_is_whole(call, record, pass->blind)) {
		self->pairing.pairs++;
		leave(pass, record, call, caller);
	}
}

static TM_STEPS(steps, step);

static void forget(struct tm_pass *pass, const struct tm_record *gap)
{
	(void)gap;
	tm_calls_forget(&((struct functions *)pass->state)->calls);
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	const struct functions *self = pass->state;

	tm_pairing_note(pass, &self->pairing, "calls");
	if (self->calls.failed || self->known.failed)
		return tm_fail_memory(err);
	return self->known.count ? tm_symbols_check(tm_catalog_symbols(pass->source->catalog), err) : 0;
}

static void free_state(struct tm_pass *pass)
{
	struct functions *self = pass->state;

	tm_calls_forget(&self->calls);
	tm_map_free(&self->known);
}

const struct tm_analyzer tm_function_times = {
    .info = {.name = "functions",
             "the total and the own time of the kernel's functions",
             "-p function_graph",
             (const struct tm_analysis_setting[]){
                 {"without", "GLOB,...", "take the time in these out of their callers' totals"},
                 TM_SETTING_BY,
                 {0}}},
    .events = tm_call_events,
    .needs = {1 << TM_CALL_ENTERS, 1 << TM_CALL_RETURNS},
    .wants = TM_WANT_NAMES,
    .columns = {[FUNCTION_COLUMN] = {"function", TM_STRING, .uses = TM_KEY},
                [SELF_NS_COLUMN] = {"self_ns", TM_INT64, .uses = TM_SUMMED},
                [DEPTH_COLUMN] = {"depth", .type = TM_INT32}},
    .story = "{function}; {self_ns} of its own",
    .state_size = sizeof(struct functions),
    .choose = tm_choose_by,
    TM_USUAL_HOOKS,
};

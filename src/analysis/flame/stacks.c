/*
 * flamegraph: the stacks of one event, each with a weight. Unless the user chooses, that is the
 * first event that has a stack, as the weights of two do not add up.
 */
#include <inttypes.h>

#include "analysis/flame/flame.h"
#include "analysis/spans/spans.h"
#include "base/keyed.h"
#include "event/states.h"

/* The bits of common_flags for a softirq, an interrupt and an NMI. */
#define IN_SOFTIRQ 0x10
#define IN_HARDIRQ 0x08
#define IN_NMI 0x40
#define CONTEXTS 4

/* These follow the roles of tm_call_events. */
enum role {
	SWITCH = TM_CALL_RETURNS + 1,
	KERNEL_STACK,
	USER_STACK,
	OTHER
};

enum field {
	FLAGS,
	NEXT_PID
};

static const struct tm_wanted stack_events[] = {
    {NULL, "sched_switch", SWITCH, {"common_flags", "next_pid"}},
    {"ftrace", "kernel_stack", KERNEL_STACK, {"common_flags"}},
    {"ftrace", "user_stack", USER_STACK, {"common_flags"}},
    {NULL, "*", OTHER, {"common_flags"}},
    {0},
};

const char *const tm_flame_sources[] = {"samples", "stacks", "graph", "off-cpu", NULL};

/* By source. */
static const struct {
	const char *sought, *record;
} lacks[] = {
    {"CPU samples", "--profile 99"},
    {"events with stacks", "-e EVENT -T"},
    {"function graph", "-p function_graph"},
    {"sched_switch events with stacks", "-e sched:sched_switch -T"},
};

struct format {
	struct tm_stack_layout layout;
	struct tm_states states;
	bool is_known, has_stack, is_sample, is_kernel_stack;
	bool is_plain; /* it matters only as the owner of a stack that may follow */
};

/* An event, and the runs of frames that it has so far. */
struct sample {
	struct tm_opening opening;
	uint64_t weight;
	uint32_t event; /* TM_NO_EVENT if there is none */
	uint32_t kernel, user;
	uint8_t parts; /* a bit for each of ftrace's two records that has followed it */
	bool is_counted, is_switch, is_sample;
};

/* The last event of one context on a lane. Few get a stack, so a plain one stays as it came. */
struct latest {
	struct sample sample;
	struct tm_record plain;
	bool is_plain;
};

struct stacks {
	struct tm_flame_result result;
	uint32_t event;     /* whose stacks count, once it is known */
	bool any_owner;     /* just the records of stacks are selected, so all of them count */
	uint64_t *left_out; /* by event */
	struct format *formats;
	struct latest (*latest)[CONTEXTS]; /* by lane: ftrace logs a stack after its event */
	struct tm_keyed waiting;           /* struct sample, by the pid of a task that is off the CPU */
	struct tm_calls calls;
	struct tm_folder folder;
};

static enum tm_flame_source source_of(const struct tm_analysis *analysis)
{
	const char *name = tm_analysis_setting(analysis, "source");
	enum tm_flame_source source = 0;

	while (tm_flame_sources[source] && !(name && !strcmp(name, tm_flame_sources[source])))
		source++;
	return source;
}

static int choose(struct tm_analyzer *self, const struct tm_analysis *analysis,
                  const struct tm_trace *trace, struct tm_arena *arena, struct tm_error *err)
{
	struct tm_wanted *events =
	    tm_arena_alloc(arena, TM_CALL_EVENTS + TM_COUNT(stack_events), sizeof(*events));
	enum tm_flame_source source = source_of(analysis);

	(void)trace;
	if (!events)
		return tm_fail_memory(err);
	if (source == TM_FLAME_ANY && tm_analysis_setting(analysis, "source"))
		return tm_fail(err, TM_ERR_USAGE, "the source is samples, stacks, graph or off-cpu");
	memcpy(events, tm_call_events, TM_CALL_EVENTS * sizeof(*events));
	if (source != TM_FLAME_GRAPH)
		memcpy(events + TM_CALL_EVENTS, stack_events, sizeof(stack_events));
	/* Only a switch's stack counts then, and it comes before the next task logs anything. */
	if (source == TM_FLAME_OFF_CPU)
		events[OTHER] = (struct tm_wanted){0};
	self->events = events;
	self->traits |= source == TM_FLAME_OFF_CPU ? TM_CLIPS | TM_BIRTHS : 0;
	if (source != TM_FLAME_ANY) {
		self->sought = lacks[source].sought;
		self->info.record = lacks[source].record;
	}
	return 0;
}

static int start(struct tm_pass *pass, struct tm_error *err)
{
	struct stacks *self = pass->state;
	const struct tm_fileset *set = pass->trace->set;

	self->result.source = source_of(pass->analysis);
	self->event = TM_NO_EVENT;
	self->calls.set = set;
	self->folder = (struct tm_folder){.pass = pass, .tree = &self->result.tree};
	TM_TRY(tm_tree_init(&self->result.tree, err));
	self->left_out = tm_arena_alloc(pass->arena, set->event_count + 1, sizeof(uint64_t));
	self->formats = tm_arena_alloc(pass->arena, set->format_count, sizeof(*self->formats));
	self->latest = tm_arena_alloc(pass->arena, pass->source->lane_count + 1, sizeof(*self->latest));
	if (pass->arena->failed)
		return tm_fail_memory(err);
	for (size_t i = 0; i < pass->source->lane_count * CONTEXTS; i++)
		self->latest[i / CONTEXTS][i % CONTEXTS].sample.event = TM_NO_EVENT;
	self->any_owner = true;
	for (size_t i = 0; i < set->format_count; i++) {
		const struct tm_bound *bound = pass->bound[i];

		if (bound && bound->role != KERNEL_STACK && bound->role != USER_STACK)
			self->any_owner &= !pass->trace->events[set->formats[i].event];
	}
	return 0;
}

static __attribute__((noinline)) void learn_format(struct tm_pass *pass, struct format *format,
                                                   const struct tm_bound *bound)
{
	struct tm_error err;

	format->is_known = true;
	format->has_stack = tm_stack_layout_of(bound->format, &format->layout);
	format->is_sample = !strcmp(bound->format->system, TM_SAMPLE_SYSTEM);
	format->is_kernel_stack = !format->is_sample && format->layout.frames &&
	                          format->layout.frames->kind == TM_FIELD_KERNEL_STACK;
	format->is_plain = bound->role != KERNEL_STACK && bound->role != USER_STACK &&
	                   !format->has_stack && !format->is_sample &&
	                   ((struct stacks *)pass->state)->result.source != TM_FLAME_OFF_CPU;
	if (bound->role == SWITCH)
		pass->failed |= tm_states_find(&format->states, bound->format,
		                               pass->trace->set->opts.registry, &err) != 0;
}

static inline const struct format *format_of(struct tm_pass *pass, const struct tm_record *record,
                                             const struct tm_bound *bound)
{
	struct format *format = &((struct stacks *)pass->state)->formats[record->format];

	if (TM_UNLIKELY(!format->is_known))
		learn_format(pass, format, bound);
	return format;
}

/* Whether the stacks of @event count. The first that may, does. */
static bool counts(struct tm_pass *pass, uint32_t event, enum tm_flame_source source)
{
	struct stacks *self = pass->state;

	if (TM_LIKELY(event == self->event))
		return true;
	if (!pass->trace->events[event] && source < TM_FLAME_GRAPH)
		return false;
	if (self->event != TM_NO_EVENT ||
	    (self->result.source != TM_FLAME_ANY && self->result.source != source)) {
		self->left_out[event] += self->result.source != TM_FLAME_OFF_CPU;
		return false;
	}
	self->result.source = source;
	self->event = event;
	self->result.event = pass->trace->set->events[event].name;
	self->result.event_text = tm_pass_text(pass, tm_span_of(self->result.event));
	pass->seen |= TM_FOUND;
	return true;
}

static __attribute__((noinline)) void emit_sample(struct tm_pass *pass, const struct sample *sample,
                                                  int64_t end, uint64_t weight)
{
	struct tm_folder *folder = &((struct stacks *)pass->state)->folder;
	uint32_t stack = tm_fold_task(folder, sample->opening.comm);
	struct tm_interval interval;

	stack = tm_fold_run(folder, tm_fold_run(folder, stack, sample->user), sample->kernel);
	tm_interval_from(&interval, pass, &sample->opening, end);
	tm_flame_emit(pass, &interval, stack, weight);
}

static void emit_call(struct tm_pass *pass, const struct tm_call *call,
                      const struct tm_record *record)
{
	struct tm_interval interval;

	if (pass->keeps_all && !pass->lists && call->total <= INT64_MAX) {
		tm_tree_weigh(&((struct stacks *)pass->state)->result.tree, (uint32_t)call->mark,
		              tm_call_self(call));
		return;
	}
	tm_interval_of_call(&interval, pass, call, record);
	tm_flame_emit(pass, &interval, (uint32_t)call->mark, tm_call_self(call));
}

static bool takes_graph(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	const struct stacks *self = pass->state;
	uint32_t event = pass->trace->set->formats[record->format].event;
	bool is_asked = self->result.source == TM_FLAME_GRAPH || pass->trace->events[event];

	return bound->role == TM_CALL_ENTERS && is_asked && counts(pass, event, TM_FLAME_GRAPH);
}

/* The `mark` of a call is its frame, and the `carry` that of the last call that it made. */
static void step_graph(struct tm_pass *pass, const struct tm_record *record,
                       const struct tm_bound *bound)
{
	struct stacks *self = pass->state;
	struct tm_folder *folder = &self->folder;

	if (TM_UNLIKELY(self->result.source != TM_FLAME_GRAPH || !self->result.event) &&
	    !takes_graph(pass, record, bound))
		return;
	struct tm_call *caller, *call = tm_calls_take(&self->calls, record, bound, &caller);

	if (call && !call->returns) {
		uint32_t below =
		    caller ? (uint32_t)caller->mark : tm_fold_task(folder, tm_pass_comm(pass, record));

		call->mark =
		    tm_fold_call(folder, below, caller ? (uint32_t)caller->carry : 0, call->function);
		if (caller)
			caller->carry = call->mark;
	} else if (call && tm_call_is_whole(call, record, pass->blind)) {
		emit_call(pass, call, record);
	}
}

/* Returns the weight. */
static __attribute__((noinline)) uint64_t add_chain(struct tm_pass *pass, struct sample *sample,
                                                    const struct tm_record *record,
                                                    const struct format *format)
{
	struct tm_stack stack =
	    tm_stack_of(&format->layout, record->data, record->size, record->pid, record->ts);
	bool is_sampled = format->is_sample || format->layout.kernel_frames;

	*(stack.kernel_count ? &sample->kernel : &sample->user) =
	    tm_fold_chain(&((struct stacks *)pass->state)->folder, &stack, is_sampled);
	return stack.period;
}

/* Likewise. */
static inline uint64_t add_frames(struct tm_pass *pass, struct sample *sample,
                                  const struct tm_record *record, const struct format *format)
{
	if (!format->is_kernel_stack)
		return add_chain(pass, sample, record, format);
	sample->kernel =
	    tm_fold_kernel_stack(&((struct stacks *)pass->state)->folder, &format->layout, record);
	return 1;
}

/* No more of its stack can follow. */
static inline void close_sample(struct tm_pass *pass, struct sample *sample)
{
	if (sample->is_counted)
		emit_sample(pass, sample, sample->opening.ts, sample->weight);
	sample->event = TM_NO_EVENT;
	sample->is_counted = false;
}

static inline void open_sample(struct tm_pass *pass, struct sample *sample,
                               const struct tm_record *record)
{
	close_sample(pass, sample);
	*sample = (struct sample){.opening = tm_opening_at(pass, record),
	                          .event = pass->trace->set->formats[record->format].event,
	                          .weight = 1,
	                          .kernel = TM_NO_FRAMES,
	                          .user = TM_NO_FRAMES};
}

/* If @sample is a switch, where the task that it took off the CPU waits; or NULL. */
static struct sample *waiter_of(struct tm_pass *pass, const struct sample *sample)
{
	struct stacks *self = pass->state;
	struct sample *waiter =
	    tm_keyed_find(&self->waiting, (uint32_t)sample->opening.pid, sizeof(*waiter));

	if (!sample->is_switch || !counts(pass, sample->event, TM_FLAME_OFF_CPU))
		return NULL;
	return waiter && waiter->opening.ts == sample->opening.ts ? waiter : NULL;
}

static void switch_tasks(struct tm_pass *pass, struct sample *sample,
                         const struct tm_record *record, const struct tm_bound *bound,
                         const struct tm_states *states)
{
	struct stacks *self = pass->state;
	int32_t next = (int32_t)tm_bound_int(bound, NEXT_PID, record);
	struct sample *waiter = tm_keyed_remove(&self->waiting, (uint32_t)next, sizeof(*waiter));

	if (waiter && (waiter->kernel & waiter->user) != TM_NO_FRAMES && !pass->blind &&
	    waiter->opening.era == pass->era && waiter->opening.task == tm_pass_task(pass, next))
		emit_sample(pass, waiter, record->ts,
		            (uint64_t)tm_elapsed(tm_pass_clamp(pass, waiter->opening.ts),
		                                 tm_pass_clamp(pass, record->ts)));
	sample->is_switch = true;
	tm_keyed_remove(&self->waiting, (uint32_t)record->pid, sizeof(*waiter));
	if (!record->pid || !states->field || tm_field_end(states->field) > record->size ||
	    tm_state_of(states, tm_field_int(states->field, record->data)) &
	        (TM_STATE_DEAD | TM_STATE_ZOMBIE))
		return;
	waiter = tm_keyed_add(&self->waiting, (uint32_t)record->pid, sizeof(*waiter));
	pass->failed |= !waiter;
	if (waiter)
		*waiter = *sample;
}

static __attribute__((noinline)) void step_event(struct tm_pass *pass, struct sample *sample,
                                                 const struct tm_record *record,
                                                 const struct tm_bound *bound)
{
	const struct stacks *self = pass->state;
	const struct format *format = format_of(pass, record, bound);
	struct sample *waiter;

	open_sample(pass, sample, record);
	if (self->result.source == TM_FLAME_OFF_CPU) {
		if (bound->role == SWITCH)
			switch_tasks(pass, sample, record, bound, &format->states);
		if (format->has_stack && (waiter = waiter_of(pass, sample)))
			add_frames(pass, waiter, record, format);
	} else if (format->has_stack &&
	           counts(pass, sample->event,
	                  format->is_sample ? TM_FLAME_SAMPLES : TM_FLAME_STACKS)) {
		uint64_t weight = add_frames(pass, sample, record, format);

		emit_sample(pass, sample, record->ts, weight);
	} else if (format->is_sample) {
		/* In perf script, its stack is the next record. */
		sample->is_sample = true;
		sample->weight =
		    tm_stack_of(&format->layout, record->data, record->size, record->pid, record->ts)
		        .period;
	}
}

/* One that follows no event, as a trigger's may, is its own. */
static __attribute__((noinline)) void step_stack(struct tm_pass *pass, struct latest *latest,
                                                 const struct tm_record *record,
                                                 const struct tm_bound *bound)
{
	const struct stacks *self = pass->state;
	uint8_t part = bound->role == KERNEL_STACK ? 1 : 2;
	struct sample *sample = &latest->sample;

	if (latest->is_plain)
		open_sample(pass, sample, &latest->plain);
	latest->is_plain = false;
	if (sample->event == TM_NO_EVENT || sample->parts >= part || sample->opening.pid != record->pid)
		open_sample(pass, sample, record);
	if (self->result.source == TM_FLAME_OFF_CPU) {
		sample->parts |= part;
		sample = waiter_of(pass, sample);
	} else {
		uint32_t own = pass->trace->set->formats[record->format].event;

		if (!sample->parts)
			sample->is_counted = counts(pass, self->any_owner ? own : sample->event,
			                            sample->is_sample ? TM_FLAME_SAMPLES : TM_FLAME_STACKS);
		sample->parts |= part;
		sample = sample->is_counted ? sample : NULL;
	}
	if (sample)
		add_frames(pass, sample, record, format_of(pass, record, bound));
}

TM_SPECIALIZE void step(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	struct stacks *self = pass->state;

	if (bound->role <= TM_CALL_RETURNS) {
		step_graph(pass, record, bound);
		return;
	}
	/* An interrupt's events may come between an event and its stack. */
	uint64_t flags = tm_bound_is(bound, record, (const uint8_t[]){1}, 1)
	                     ? tm_bound_bits(bound, FLAGS, record, 1)
	                     : (uint64_t)tm_bound_int(bound, FLAGS, record);
	size_t context = flags & IN_NMI ? 3 : flags & IN_HARDIRQ ? 2 : (flags & IN_SOFTIRQ) != 0;
	struct latest *latest = &self->latest[record->lane - pass->source->first_lane][context];

	if (self->formats[record->format].is_plain) {
		latest->plain = *record;
		latest->is_plain = true;
	} else if (bound->role == KERNEL_STACK || bound->role == USER_STACK) {
		step_stack(pass, latest, record, bound);
	} else {
		latest->is_plain = false;
		step_event(pass, &latest->sample, record, bound);
	}
}

static TM_STEPS(steps, step);

static void close_lane(struct tm_pass *pass, size_t lane)
{
	struct latest *latest = ((struct stacks *)pass->state)->latest[lane];

	for (size_t i = 0; i < CONTEXTS; i++) {
		close_sample(pass, &latest[i].sample);
		latest[i].is_plain = false;
	}
}

static void forget(struct tm_pass *pass, const struct tm_record *gap)
{
	tm_calls_forget(&((struct stacks *)pass->state)->calls);
	if (gap)
		close_lane(pass, gap->lane - pass->source->first_lane);
}

/* A warning, as the documents have no place for a note. */
static void tell_left_out(struct tm_pass *pass)
{
	const struct stacks *self = pass->state;
	struct tm_fileset *set = pass->trace->set;
	uint64_t total = 0;
	size_t most = 0;

	for (size_t i = 0; i < set->event_count; i++) {
		total += self->left_out[i];
		most = self->left_out[i] > self->left_out[most] ? i : most;
	}
	if (total && self->event != TM_NO_EVENT)
		tm_warn(&set->warnings,
		        "these are the stacks of %s; %" PRIu64 " of other events are left out, and -e %s "
		        "selects the most frequent of those",
		        set->events[self->event].name, total, set->events[most].name);
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	struct stacks *self = pass->state;

	for (size_t i = 0; i < pass->source->lane_count; i++)
		close_lane(pass, i);
	tm_flame_settle(&self->result);
	tell_left_out(pass);
	tm_calls_forget(&self->calls);
	tm_folder_free(&self->folder);
	return self->calls.failed ? tm_fail_memory(err) : tm_tree_check(&self->result.tree, err);
}

static void free_state(struct tm_pass *pass)
{
	struct stacks *self = pass->state;

	tm_keyed_free(&self->waiting);
	tm_flame_result_free(&self->result);
	tm_calls_forget(&self->calls);
	tm_folder_free(&self->folder);
}

const struct tm_analyzer tm_flamegraph = {
    .info = {.name = "flamegraph",
             "stacks by their weight, folded or as a picture",
             "-e sched:sched_switch -T",
             (const struct tm_analysis_setting[]){{"source", "samples|stacks|graph|off-cpu",
                                                   "what to weigh; by default, the first found"},
                                                  {0}},
             (const char *const[]){"folded", "svg", NULL}},
    .needs = {TM_FOUND},
    .sought = "samples, stacks or function graph",
    .wants = TM_WANT_NAMES,
    .traits = TM_PICKS_EVENT,
    .columns = {[TM_FLAME_STACK] = {"stack", TM_STRING, .uses = TM_KEY},
                [TM_FLAME_SOURCE] = {"source", TM_STRING, TM_KEY, tm_flame_sources},
                [TM_FLAME_EVENT] = {"event", TM_STRING, .uses = TM_KEY},
                [TM_FLAME_WEIGHT] = {"weight", TM_INT64, .uses = TM_SUMMED}},
    .state_size = sizeof(struct stacks),
    .choose = choose,
    TM_USUAL_HOOKS,
    .summarize = tm_flame_summarize,
    .render = tm_flame_render,
};

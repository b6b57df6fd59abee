/* markers: the slices that programs write to trace_marker, or else their counters. */
#include "analysis/markers.h"
#include "analysis/spans/spans.h"
#include "analysis/tally.h"
#include "base/keyed.h"

/* A thread that nests more has forgotten its ends. */
#define MAX_DEPTH 512

enum kind {
	SLICE,
	ASYNC,
	INSTANT
};

static const char *const kinds[] = {"slice", "async", "instant", NULL};

struct slice {
	struct tm_opening opening;
	uint32_t name;
	int32_t tgid;
	int64_t value;   /* a cookie, a counter's value, or the time in a thread's slices within it */
	uint64_t around; /* has the name_bit() of each slice that holds it */
	bool is_open;
};

struct thread {
	struct tm_buf open; /* struct slice */
	uint64_t too_deep;
	struct tm_opening last; /* the `task`, `era` and `lane` of its last marker */
};

struct slices {
	struct tm_markers markers;
	struct tm_buf scratch;
	struct tm_keyed threads;
	struct tm_keyed tracks; /* struct slice: of processes, or else counters */
	struct tm_pairing pairing;
	bool counters;
	int64_t now;
};

static int choose(struct tm_analyzer *self, const struct tm_analysis *analysis,
                  const struct tm_trace *trace, struct tm_arena *arena, struct tm_error *err)
{
	static const struct tm_own_column columns[TM_MAX_OWN_COLUMNS] = {
	    {"name", TM_STRING, .uses = TM_KEY},
	    {"tgid", TM_INT32, .uses = TM_KEY},
	    {"value", TM_INT64, .uses = TM_OF_LONGEST}};

	if (tm_analysis_setting(analysis, "counters")) {
		memcpy(self->columns, columns, sizeof(columns));
		self->traits |= TM_CLIPS;
		self->sought = "markers such as C|pid|name|value";
		self->story = "{name} was {value}";
	}
	return tm_choose_by(self, analysis, trace, arena, err);
}

static int start(struct tm_pass *pass, struct tm_error *err)
{
	struct slices *self = pass->state;

	self->counters = tm_analysis_setting(pass->analysis, "counters");
	return tm_markers_init(&self->markers, pass->trace->set, err);
}

TM_SPECIALIZE void open_slice(struct tm_pass *pass, struct slice *slice,
                              const struct tm_record *record, const struct tm_marker *marker,
                              int64_t value)
{
	slice->opening = tm_opening_at(pass, record);
	slice->tgid = marker->tgid;
	slice->value = value;
	slice->around = UINT64_MAX;
	slice->is_open = true;
	slice->name = tm_pass_text(pass, marker->name);
}

static uint64_t name_bit(const struct slice *slice)
{
	return (uint64_t)1 << slice->name % 64;
}

static inline size_t row_of(const struct slice *slice, enum kind kind)
{
	return (size_t)slice->name * (INSTANT + 1) + kind;
}

static __attribute__((noinline)) void spell_out(struct tm_pass *pass, const struct slice *slice,
                                                enum kind kind, int64_t end, size_t depth,
                                                int64_t own, bool is_inner)
{
	struct tm_interval interval;

	tm_interval_from(&interval, pass, &slice->opening, end);
	interval.is_inner = is_inner;
	interval.values[0] = slice->name;
	interval.values[1] = kind;
	interval.values[2] = slice->tgid;
	interval.values[3] = (int64_t)depth;
	interval.values[4] = own;
	interval.values[5] = kind == ASYNC ? slice->value : TM_NULL;
	tm_pass_emit_row(pass, &interval, row_of(slice, kind));
}

/* @around are the @depth slices of its thread that hold it. */
TM_SPECIALIZE void emit(struct tm_pass *pass, const struct slice *slice, enum kind kind,
                        int64_t end, const struct slice *around, size_t depth)
{
	int64_t duration = tm_elapsed(slice->opening.ts, end);
	int64_t own = kind == ASYNC ? TM_NULL : tm_elapsed(slice->value, duration);
	bool is_inner = false;

	for (size_t i = 0; TM_UNLIKELY(slice->around & name_bit(slice)) && i < depth; i++)
		is_inner |= around[i].name == slice->name;
	if (!tm_pass_tally(pass, row_of(slice, kind), slice->opening.ts, duration, is_inner, &own, 1))
		spell_out(pass, slice, kind, end, depth, own, is_inner);
}

/* Without the slices of an earlier task that had its pid, or whose ends may have been lost. */
TM_SPECIALIZE struct thread *thread_of(struct tm_pass *pass, const struct tm_record *record)
{
	struct slices *self = pass->state;
	struct thread *thread =
	    tm_keyed_add(&self->threads, tm_thread_key(pass, record), sizeof(*thread));
	uint32_t task = tm_pass_task(pass, record->pid);

	if (!thread) {
		pass->failed = true;
		return NULL;
	}
	if (!tm_opening_reaches(pass, &thread->last, record) || thread->last.task != task)
		thread->open.len = thread->too_deep = 0;
	thread->last.task = task;
	thread->last.era = pass->era;
	thread->last.lane = record->lane;
	return thread;
}

/* Depths are hard to predict, so here and at its end, the outermost is its own parent. */
TM_SPECIALIZE void push(struct tm_pass *pass, struct thread *thread, const struct tm_record *record,
                        const struct tm_marker *marker)
{
	bool is_nested = thread->open.len;
	struct slice *slice = tm_buf_extend(&thread->open, sizeof(*slice));

	if (TM_UNLIKELY(!slice)) {
		pass->failed = true;
		return;
	}
	const struct slice *parent = slice - is_nested;

	open_slice(pass, slice, record, marker, 0);
	slice->around = (parent->around | name_bit(parent)) * is_nested;
}

TM_SPECIALIZE void begin_slice(struct tm_pass *pass, const struct tm_record *record,
                               const struct tm_marker *marker)
{
	struct thread *thread = thread_of(pass, record);

	((struct slices *)pass->state)->pairing.beginnings++;
	if (TM_UNLIKELY(!thread))
		return;
	if (TM_UNLIKELY(thread->open.len == MAX_DEPTH * sizeof(struct slice)))
		thread->too_deep++;
	else
		push(pass, thread, record, marker);
}

TM_SPECIALIZE void end_slice(struct tm_pass *pass, const struct tm_record *record)
{
	struct slices *self = pass->state;
	struct thread *thread = thread_of(pass, record);

	self->pairing.ends++;
	if (TM_UNLIKELY(!thread || !thread->open.len))
		return;
	if (TM_UNLIKELY(thread->too_deep)) {
		thread->too_deep--;
		return;
	}
	thread->open.len -= sizeof(struct slice);
	size_t depth = TM_BUF_COUNT(&thread->open, struct slice);
	struct slice *open = thread->open.data, *parent = &open[depth - (depth > 0)];

	self->pairing.pairs++;
	emit(pass, &open[depth], SLICE, record->ts, open, depth);
	parent->value = tm_sum(parent->value, tm_elapsed(open[depth].opening.ts, record->ts));
}

static void step_instant(struct tm_pass *pass, const struct tm_record *record,
                         const struct tm_marker *marker)
{
	const struct thread *thread = thread_of(pass, record);
	struct slice slice;

	if (!thread)
		return;
	open_slice(pass, &slice, record, marker, 0);
	emit(pass, &slice, INSTANT, record->ts, thread->open.data,
	     marker->track.len ? 0 : TM_BUF_COUNT(&thread->open, struct slice));
}

static uint64_t track_key(const struct tm_pass *pass, int32_t tgid, struct tm_span name,
                          int64_t cookie)
{
	uint64_t process = (uint64_t)tm_pass_task(pass, tgid) << 32 | (uint32_t)tgid;

	return tm_hash_int(tm_hash_int(tm_hash_bytes(name.ptr, name.len) + process)) + (uint64_t)cookie;
}

static struct slice *add_track(struct tm_pass *pass, uint64_t key)
{
	struct tm_keyed *tracks = &((struct slices *)pass->state)->tracks;

	if (tracks->places.count == TM_MAX_OPEN)
		tm_keyed_free(tracks);
	struct slice *slice = tm_keyed_add(tracks, key, sizeof(*slice));

	pass->failed |= !slice;
	return slice;
}

static void step_process(struct tm_pass *pass, const struct tm_record *record,
                         const struct tm_marker *marker)
{
	struct slices *self = pass->state;
	uint64_t key = track_key(pass, marker->tgid, marker->track, marker->value);
	bool starts = marker->kind == TM_MARKER_START;
	struct slice *slice =
	    starts ? add_track(pass, key) : tm_keyed_remove(&self->tracks, key, sizeof(*slice));
	bool is_open = slice && slice->is_open && !pass->blind && slice->opening.era == pass->era;

	/* Android ignores a second start with the same cookie. */
	if (starts && slice && !is_open)
		open_slice(pass, slice, record, marker, marker->value);
	if (starts || !slice)
		return;
	slice->is_open = false;
	if (is_open) {
		self->pairing.pairs++;
		emit(pass, slice, ASYNC, record->ts, NULL, 0);
	}
}

static void end_counter(struct tm_pass *pass, struct slice *counter, int64_t end)
{
	struct tm_interval interval;

	if (!counter->is_open)
		return;
	counter->is_open = false;
	tm_interval_from(&interval, pass, &counter->opening, end);
	interval.values[0] = counter->name;
	interval.values[1] = counter->tgid;
	interval.values[2] = counter->value;
	tm_pass_emit(pass, &interval);
}

static void end_counters(struct tm_pass *pass, int64_t end)
{
	struct slices *self = pass->state;
	const struct tm_buf *all = &self->tracks.items;

	for (size_t i = 0; self->counters && i < TM_BUF_COUNT(all, struct slice); i++)
		end_counter(pass, (struct slice *)all->data + i, end);
	if (self->counters)
		tm_keyed_free(&self->tracks);
}

static void step_counter(struct tm_pass *pass, const struct tm_record *record,
                         const struct tm_marker *marker)
{
	if (((struct slices *)pass->state)->tracks.places.count == TM_MAX_OPEN)
		end_counters(pass, record->ts);
	struct slice *counter =
	    pass->blind ? NULL : add_track(pass, track_key(pass, marker->tgid, marker->name, 0));

	if (counter) {
		end_counter(pass, counter, record->ts);
		open_slice(pass, counter, record, marker, marker->value);
	}
}

static __attribute__((noinline)) void step_any(struct tm_pass *pass, const struct tm_record *record)
{
	struct slices *self = pass->state;
	struct tm_marker marker;

	if (!tm_markers_read(&self->markers, record, &self->scratch, &marker) ||
	    self->counters != (marker.kind == TM_MARKER_COUNTER))
		return;
	pass->seen |= TM_FOUND;
	self->pairing.beginnings += marker.kind == TM_MARKER_START;
	self->pairing.ends += marker.kind == TM_MARKER_FINISH;
	if (self->counters)
		step_counter(pass, record, &marker);
	else if (marker.kind == TM_MARKER_BEGIN)
		begin_slice(pass, record, &marker);
	else if (marker.kind == TM_MARKER_END)
		end_slice(pass, record);
	else if (marker.kind == TM_MARKER_INSTANT)
		step_instant(pass, record, &marker);
	else
		step_process(pass, record, &marker);
}

TM_SPECIALIZE void step(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	struct slices *self = pass->state;
	struct tm_span text = tm_marker_text(bound, record);
	char letter = text.len && pass->seen & TM_FOUND && !self->counters ? *text.ptr : '\0';
	struct tm_marker marker;

	self->now = record->ts;
	if (letter == 'E') {
		if (tm_marker_parse('E', text, &marker))
			end_slice(pass, record);
	} else if (letter == 'B') {
		if (tm_marker_parse('B', text, &marker))
			begin_slice(pass, record, &marker);
	} else {
		step_any(pass, record);
	}
}

static TM_STEPS(steps, step);

static void forget(struct tm_pass *pass, const struct tm_record *gap)
{
	(void)gap;
	end_counters(pass, ((struct slices *)pass->state)->now);
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	const struct slices *self = pass->state;

	end_counters(pass, pass->end_ts);
	tm_pairing_note(pass, &self->pairing, "slices");
	return tm_buf_check(&self->scratch, err);
}

static void free_state(struct tm_pass *pass)
{
	struct slices *self = pass->state;

	for (size_t i = 0; i < TM_BUF_COUNT(&self->threads.items, struct thread); i++)
		tm_buf_free(&((struct thread *)self->threads.items.data)[i].open);
	tm_keyed_free(&self->threads);
	tm_keyed_free(&self->tracks);
	tm_buf_free(&self->scratch);
	tm_markers_free(&self->markers);
}

const struct tm_analyzer tm_marker_slices = {
    .info = {.name = "markers",
             "the slices that programs write to trace_marker, such as B|pid|name",
             "--top-level -e sched",
             (const struct tm_analysis_setting[]){
                 {"counters", NULL, "give the counters instead: how long each held each value"},
                 TM_SETTING_BY,
                 {0}}},
    .events = tm_marker_events,
    .needs = {TM_FOUND},
    .sought = "markers such as B|pid|name",
    .wants = TM_WANT_NAMES,
    .traits = TM_BIRTHS,
    .columns = {{"name", TM_STRING, .uses = TM_KEY},
                {"kind", TM_STRING, TM_KEY, kinds},
                {"tgid", .type = TM_INT32},
                {"depth", .type = TM_INT32},
                {"self_ns", TM_INT64, .uses = TM_SUMMED},
                {"cookie", .type = TM_INT64}},
    .story = "{name}; {self_ns} of its own; cookie {cookie}",
    .state_size = sizeof(struct slices),
    .choose = choose,
    TM_USUAL_HOOKS,
};

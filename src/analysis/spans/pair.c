/* pair: from any event to any other that has the same key. */
#include "analysis/spans/spans.h"
#include "base/keyed.h"
#include "stream/lines/lines.h"

#define MAX_KEYS 4
/* Fields are numbered like the keys, and this one follows them. */
#define GROUP MAX_KEYS

enum role {
	ENTRY,
	EXIT
};

/* A field, or what every record has. */
struct part {
	enum {
		ABSENT,
		FIELD,
		PID_FIELD,
		TASK,
		CPU
	} sort;
	bool is_text;
};

/* What the settings ask for. Names are by role. */
struct plan {
	uint32_t events[2];
	const char *names[GROUP + 1][2];
	struct part parts[GROUP + 1][2];
	enum tm_type types[GROUP + 1];
	size_t key_count;
};

struct entry {
	struct tm_opening opening;
	int64_t group;
};

struct pair {
	struct plan plan;
	bool listed[GROUP + 1];
	const struct tm_bound *const *exits; /* by format, as one event may have both roles */
	struct tm_keyed open;
	struct tm_pairing pairing;
};

static const struct tm_field *field_of(const struct tm_fileset *set, uint32_t event,
                                       const char *name)
{
	const struct tm_event_type *type = &set->events[event];

	for (uint32_t i = 0, at = type->first_format; i < type->format_count;
	     i++, at = set->formats[at].next) {
		const struct tm_layout *layout = tm_format_layout(set->formats[at].format);
		const struct tm_field *field = layout ? tm_layout_field(layout, name) : NULL;

		if (field)
			return field;
	}
	return NULL;
}

/* Leaves it ABSENT if the event has no such field. */
static int plan_part(struct plan *plan, const struct tm_fileset *set, size_t index, enum role role,
                     struct tm_error *err)
{
	const char *name = plan->names[index][role];
	const struct tm_field *field = field_of(set, plan->events[role], name);
	struct part *part = &plan->parts[index][role];
	size_t len = strlen(name);

	if (!strcmp(name, "common_pid") || !strcmp(name, "common_cpu")) {
		part->sort = strcmp(name, "common_pid") ? CPU : TASK;
		return 0;
	}
	if (!field)
		return 0;
	if (field->kind > TM_FIELD_STRING_REF || field->is_float)
		return tm_fail(err, TM_ERR_USAGE, "the field '%.100s' is neither an integer nor a string",
		               name);
	part->is_text =
	    field->kind == TM_FIELD_STRING || (field->kind != TM_FIELD_INT && index == GROUP);
	part->sort = !part->is_text && len >= 3 && !strcmp(name + len - 3, "pid") ? PID_FIELD : FIELD;
	plan->types[index] = part->is_text ? TM_STRING : field->is_signed ? TM_INT64 : TM_UINT64;
	return 0;
}

static int lacks_field(const struct plan *plan, const struct tm_fileset *set, size_t index,
                       enum role role, struct tm_error *err)
{
	return tm_fail(err, TM_ERR_USAGE, "%s has no field '%.100s'",
	               set->events[plan->events[role]].name, plan->names[index][role]);
}

static int plan_key(struct plan *plan, const struct tm_fileset *set, char *text,
                    struct tm_error *err)
{
	size_t index = plan->key_count++;

	if (index == MAX_KEYS)
		return tm_fail(err, TM_ERR_USAGE, "a key has at most %d fields", MAX_KEYS);
	plan->names[index][ENTRY] = strsep(&text, "=");
	plan->names[index][EXIT] = text ? text : plan->names[index][ENTRY];
	for (enum role role = ENTRY; role <= EXIT; role++) {
		TM_TRY(plan_part(plan, set, index, role, err));
		if (!plan->parts[index][role].sort)
			return lacks_field(plan, set, index, role, err);
	}
	if (plan->parts[index][ENTRY].is_text != plan->parts[index][EXIT].is_text)
		return tm_fail(err, TM_ERR_USAGE, "the key '%.100s' is a string in just one of the events",
		               plan->names[index][ENTRY]);
	return 0;
}

static int plan_group(struct plan *plan, const struct tm_fileset *set, const char *by,
                      struct tm_error *err)
{
	for (enum role role = ENTRY; role <= EXIT; role++) {
		plan->names[GROUP][role] = by;
		TM_TRY(plan_part(plan, set, GROUP, role, err));
		if (plan->parts[GROUP][role].sort)
			return 0;
	}
	return lacks_field(plan, set, GROUP, ENTRY, err);
}

static int make_plan(struct plan *plan, const struct tm_analysis *analysis,
                     const struct tm_trace *trace, struct tm_arena *arena, struct tm_error *err)
{
	const char *entry = tm_analysis_setting(analysis, "entry");
	const char *exit = tm_analysis_setting(analysis, "exit");
	const char *keys = tm_analysis_setting(analysis, "key");
	const char *by = tm_analysis_setting(analysis, "by");
	char *rest = tm_arena_printf(arena, "%s", keys ? keys : "common_pid");

	if (!rest)
		return tm_fail_memory(err);
	if (!entry || !exit)
		return tm_fail(err, TM_ERR_USAGE, "pair needs two events: --entry EVENT --exit EVENT");
	TM_TRY(tm_trace_find_event(trace, entry, &plan->events[ENTRY], err));
	TM_TRY(tm_trace_find_event(trace, exit, &plan->events[EXIT], err));
	if (!strcmp(rest, "none"))
		rest = NULL;
	for (char *key; (key = strsep(&rest, ","));)
		TM_TRY(plan_key(plan, trace->set, key, err));
	return by && !tm_trait_by(by) ? plan_group(plan, trace->set, by, err) : 0;
}

static struct tm_wanted wanted_as(const struct plan *plan, const struct tm_fileset *set,
                                  enum role role)
{
	const struct tm_format *format =
	    set->formats[set->events[plan->events[role]].first_format].format;
	struct tm_wanted wanted = {format->system, format->name, role, {0}};

	for (size_t i = 0; i <= GROUP; i++)
		wanted.fields[i] = plan->names[i][role];
	return wanted;
}

/* A field may be called like one of the columns that every result has. */
static const char *column_name(const char *field, struct tm_arena *arena)
{
	static const char *const taken[] = {"start_ts", "duration_ns", "cpu",   "pid",    "comm",
	                                    "count",    "total_ns",    "trace", "command"};

	for (size_t i = 0; i < TM_COUNT(taken); i++)
		if (!strcmp(field, taken[i]))
			return tm_arena_printf(arena, "key_%s", field);
	return field;
}

/* A key has a column unless it is the entry's task or CPU, or stands before or as the group. */
static bool has_column(const struct plan *plan, size_t index)
{
	const char *name = plan->names[index][ENTRY];

	if (index == GROUP)
		return name;
	if (index >= plan->key_count || plan->parts[index][ENTRY].sort >= TASK)
		return false;
	for (size_t i = 0; i <= GROUP; i++)
		if ((i < index || i == GROUP) && plan->names[i][ENTRY] &&
		    !strcmp(plan->names[i][ENTRY], name))
			return false;
	return true;
}

static bool names_lines(const struct tm_analysis *analysis, const char *setting)
{
	const char *event = tm_analysis_setting(analysis, setting);

	return event && strchr(event, '@');
}

static int choose(struct tm_analyzer *self, const struct tm_analysis *analysis,
                  const struct tm_trace *trace, struct tm_arena *arena, struct tm_error *err)
{
	struct tm_wanted *events = tm_arena_alloc(arena, 3, sizeof(*events));
	const char *by = tm_analysis_setting(analysis, "by");
	struct tm_own_column *column = self->columns + 2;
	struct plan plan = {.types[GROUP] = TM_INT64};

	if (!events)
		return tm_fail_memory(err);
	/* The trace is the analysis's own copy. */
	if (names_lines(analysis, "entry") || names_lines(analysis, "exit"))
		TM_TRY(tm_lines_attach((struct tm_trace *)trace, false, err));
	TM_TRY(make_plan(&plan, analysis, trace, arena, err));
	events[ENTRY] = wanted_as(&plan, trace->set, ENTRY);
	events[EXIT] = wanted_as(&plan, trace->set, EXIT);
	self->events = events;
	self->needs[1] = plan.events[ENTRY] == plan.events[EXIT] ? 0 : 1 << EXIT;
	self->traits |= by ? tm_trait_by(by) : 0;
	self->info.record =
	    tm_arena_printf(arena, "-e %s -e %s", trace->set->events[plan.events[0]].name,
	                    trace->set->events[plan.events[1]].name);
	for (size_t i = 0; i <= GROUP; i++)
		if (has_column(&plan, i))
			*column++ = (struct tm_own_column){column_name(plan.names[i][ENTRY], arena),
			                                   plan.types[i], i == GROUP ? TM_KEY : 0, NULL};
	return arena->failed ? tm_fail_memory(err) : 0;
}

static int start(struct tm_pass *pass, struct tm_error *err)
{
	struct pair *self = pass->state;

	TM_TRY(make_plan(&self->plan, pass->analysis, pass->trace, pass->arena, err));
	const struct tm_wanted exits[] = {wanted_as(&self->plan, pass->trace->set, EXIT), {0}};

	for (size_t i = 0; i <= GROUP; i++)
		self->listed[i] = has_column(&self->plan, i);
	return tm_bind(pass->trace->set, exits, pass->arena, &self->exits, err);
}

static int64_t number_in(const struct tm_pass *pass, struct part part, size_t index,
                         const struct tm_record *record, const struct tm_bound *bound)
{
	if (part.sort >= TASK)
		return part.sort == TASK ? record->pid : tm_pass_cpu(pass, record);
	return tm_bound_int(bound, (int)index, record);
}

static int64_t cell_in(struct tm_pass *pass, size_t index, enum role role,
                       const struct tm_record *record, const struct tm_bound *bound)
{
	struct part part = ((struct pair *)pass->state)->plan.parts[index][role];

	if (!part.sort || (part.sort < TASK && !bound->fields[index]))
		return TM_NULL;
	if (!part.is_text)
		return number_in(pass, part, index, record, bound);
	struct tm_span text = tm_field_text(bound->fields[index], bound, record);

	return text.ptr ? (int64_t)tm_pass_text(pass, text) : TM_NULL;
}

/* One integer is its own key, and anything more is hashed. False if the record lacks a field. */
static bool key_in(const struct tm_pass *pass, enum role role, const struct tm_record *record,
                   const struct tm_bound *bound, uint64_t *key)
{
	const struct plan *plan = &((struct pair *)pass->state)->plan;

	*key = 0;
	for (size_t i = 0; i < plan->key_count; i++) {
		struct part part = plan->parts[i][role], other = plan->parts[i][!role];
		const struct tm_field *field = bound->fields[i];
		uint64_t value;

		if (part.sort < TASK && (!field || tm_field_end(field) > record->size))
			return false;
		if (part.is_text) {
			struct tm_span text = tm_bound_text(bound, (int)i, record);

			value = tm_hash_bytes(text.ptr, text.len);
		} else {
			value = (uint64_t)number_in(pass, part, i, record, bound);
		}
		/* A pid stands for the task that has it now, and 0 for this CPU's idle task. */
		if ((part.sort == TASK || part.sort == PID_FIELD) &&
		    (other.sort == TASK || other.sort == PID_FIELD))
			value += (uint64_t)(value ? tm_pass_task(pass, (int32_t)value)
			                          : pass->cpu_places[record->lane])
			         << 32;
		*key = tm_hash_int(tm_hash_int(*key)) + value;
	}
	return true;
}

static void leave(struct tm_pass *pass, const struct tm_record *record,
                  const struct tm_bound *bound)
{
	struct pair *self = pass->state;
	struct tm_interval interval;
	int64_t *value = interval.values;
	uint64_t key;

	self->pairing.ends++;
	const struct entry *entry = key_in(pass, EXIT, record, bound, &key)
	                                ? tm_keyed_remove(&self->open, key, sizeof(*entry))
	                                : NULL;

	if (!entry || !tm_opening_reaches(pass, &entry->opening, record))
		return;
	self->pairing.pairs++;
	tm_interval_from(&interval, pass, &entry->opening, record->ts);
	*value++ = tm_pass_cpu(pass, record);
	*value++ = record->pid;
	for (size_t i = 0; i < self->plan.key_count; i++)
		if (self->listed[i])
			*value++ = cell_in(pass, i, EXIT, record, bound);
	*value = self->plan.parts[GROUP][ENTRY].sort ? entry->group
	                                             : cell_in(pass, GROUP, EXIT, record, bound);
	tm_pass_emit(pass, &interval);
}

/* An entry replaces an open one with its key, whose exit must be missing. */
static void enter(struct tm_pass *pass, const struct tm_record *record,
                  const struct tm_bound *bound)
{
	struct pair *self = pass->state;
	uint64_t key;

	self->pairing.beginnings++;
	if (!key_in(pass, ENTRY, record, bound, &key))
		return;
	if (self->open.places.count == TM_MAX_OPEN)
		tm_keyed_free(&self->open);
	struct entry *entry = tm_keyed_add(&self->open, key, sizeof(*entry));

	pass->failed |= !entry;
	if (entry)
		*entry =
		    (struct entry){tm_opening_at(pass, record), cell_in(pass, GROUP, ENTRY, record, bound)};
}

TM_SPECIALIZE void step(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	const struct tm_bound *exit = ((struct pair *)pass->state)->exits[record->format];

	if (exit)
		leave(pass, record, exit);
	if (bound->role == ENTRY)
		enter(pass, record, bound);
}

static TM_STEPS(steps, step);

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	(void)err;
	tm_pairing_note(pass, &((struct pair *)pass->state)->pairing, "intervals");
	return 0;
}

static void free_state(struct tm_pass *pass)
{
	tm_keyed_free(&((struct pair *)pass->state)->open);
}

const struct tm_analyzer tm_pair = {
    .info = {.name = "pair",
             "the time from any event to another that has the same key",
             "-e ENTRY -e EXIT",
             (const struct tm_analysis_setting[]){
                 {"entry", "EVENT", "what begins an interval"},
                 {"exit", "EVENT", "what ends it"},
                 {"key", "FIELD[=FIELD],...",
                  "what the two have in common; the task by default, or none"},
                 {"by", "FIELD|task|comm|cpu", "a row of the summary for each value"},
                 {0}},
             .needs_more = true},
    .needs = {1 << ENTRY},
    .wants = TM_WANT_NAMES,
    .traits = TM_FILTERS | TM_BIRTHS,
    .columns = {{"exit_cpu", .type = TM_INT32}, {"exit_pid", .type = TM_INT32}},
    .state_size = sizeof(struct pair),
    .choose = choose,
    .start = start,
    .steps = steps,
    .finish = finish,
    .free = free_state,
};

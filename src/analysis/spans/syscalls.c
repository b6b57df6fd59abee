/*
 * syscalls: from the entry to the return, sleep included. A trace may have each call twice, by its
 * number and by its name. The first then counts, and the second serves where the first is missing.
 */
#include "analysis/syscalls.h"

#include "analysis/spans/spans.h"
#include "analysis/syscall_names.h"
#include "base/text.h"

#define MAX_ERRNO 4095
/* On x86, execve() returns under its number in the table of the program that it has started. */
#define EXECVE_64 59
#define EXECVE_32 11

enum role {
	RAW_ENTER,
	RAW_EXIT,
	NAMED_ENTER,
	NAMED_EXIT,
	FORK
};

enum field {
	ID,
	RESULT,
	OLD_ID
};

/* What the `values` of an open call hold. */
enum value {
	NAME,
	COMM,
	TASK
};

static const struct tm_wanted events[] = {
    {NULL, "sys_enter", RAW_ENTER, {"id"}},
    {NULL, "sys_exit", RAW_EXIT, {"id", "ret"}},
    {NULL, "sys_enter_*", NAMED_ENTER, {"__syscall_nr", NULL, "nr"}},
    {NULL, "sys_exit_*", NAMED_EXIT, {NULL, "ret"}},
    {NULL, "sched_process_fork", FORK, {"child_pid"}},
    {0},
};

enum column {
	SYSCALL_COLUMN,
	ID_COLUMN,
	RET_COLUMN,
	ERRORS_COLUMN
};

struct syscalls {
	struct tm_syscalls raw, named;
	struct tm_pairing pairings[2]; /* likewise */
	const char *architecture;
	bool knows_architecture, is_x86_64;
	struct tm_map names;   /* by number and table */
	uint32_t *event_names; /* by format: 1 + the name of its call */
	struct tm_map narrow;  /* the threads that run 32-bit programs on a 64-bit kernel */
};

static int start(struct tm_pass *pass, struct tm_error *err)
{
	struct syscalls *self = pass->state;

	self->event_names =
	    tm_arena_alloc(pass->arena, pass->trace->set->format_count, sizeof(uint32_t));
	return self->event_names ? 0 : tm_fail_memory(err);
}

static uint32_t learn_name(struct tm_pass *pass, int32_t id, bool narrow)
{
	struct syscalls *self = pass->state;
	char room[2 * TM_INT_ROOM];

	if (!self->knows_architecture) {
		self->architecture = tm_source_architecture(pass->source);
		self->is_x86_64 = self->architecture && !strcmp(self->architecture, "x86_64");
		self->knows_architecture = true;
	}
	const char *name = tm_syscall_name(narrow ? "i686" : self->architecture, id, pass->arena);

	if (!name)
		*tm_put_int(stpcpy(room, "syscall_"), id) = '\0';
	return tm_pass_text(pass, tm_span_of(name ? name : room));
}

static uint32_t name_of_number(struct tm_pass *pass, int32_t id, int32_t pid)
{
	struct syscalls *self = pass->state;
	uint64_t narrow = tm_map_get(&self->narrow, (uint32_t)pid, false);
	uint64_t key = narrow << 32 | (uint32_t)id;
	uint32_t name = tm_map_get(&self->names, key, TM_INTERN_NONE);

	if (TM_UNLIKELY(name == TM_INTERN_NONE)) {
		name = learn_name(pass, id, narrow);
		tm_map_set(&self->names, key, name);
	}
	return name;
}

static uint32_t name_of_event(struct tm_pass *pass, const struct tm_record *record,
                              const struct tm_bound *bound)
{
	uint32_t *name = &((struct syscalls *)pass->state)->event_names[record->format];

	if (TM_UNLIKELY(!*name)) {
		size_t prefix = strlen(bound->role == NAMED_ENTER ? "sys_enter_" : "sys_exit_");

		*name = 1 + tm_pass_text(pass, tm_span_of(bound->format->name + prefix));
	}
	return *name - 1;
}

static void set_narrow(struct syscalls *self, int32_t pid, bool narrow)
{
	if (narrow)
		tm_map_set(&self->narrow, (uint32_t)pid, true);
	else
		tm_map_remove(&self->narrow, (uint32_t)pid, 0);
}

static void enter(struct tm_pass *pass, struct tm_syscalls *calls, const struct tm_record *record,
                  int64_t id, uint32_t name)
{
	struct tm_syscall *call = tm_syscalls_enter(calls, record, id);

	pass->failed |= !call;
	if (!call)
		return;
	call->values[NAME] = name;
	call->values[COMM] = tm_pass_comm(pass, record);
	call->values[TASK] = tm_pass_task(pass, record->pid);
}

static void emit(struct tm_pass *pass, const struct tm_syscall *call,
                 const struct tm_record *record, const struct tm_bound *bound)
{
	struct tm_opening opening = {.ts = call->start,
	                             .pid = record->pid,
	                             .task = (uint32_t)call->values[TASK],
	                             .comm = (uint32_t)call->values[COMM],
	                             .lane = call->lane};
	int64_t result = tm_bound_int(bound, RESULT, record);
	struct tm_interval interval;

	if (opening.task != tm_pass_task(pass, record->pid))
		return;
	((struct syscalls *)pass->state)->pairings[bound->role == NAMED_EXIT].pairs++;
	tm_interval_from(&interval, pass, &opening, record->ts);
	interval.values[SYSCALL_COLUMN] = call->values[NAME];
	interval.values[ID_COLUMN] = call->id;
	interval.values[RET_COLUMN] = result;
	interval.values[ERRORS_COLUMN] = result < 0 && result >= -MAX_ERRNO;
	tm_pass_emit(pass, &interval);
}

/* Whether a return under another number than the entry's is that of a program's start. */
static bool starts_program(struct tm_pass *pass, const struct tm_syscall *call, int64_t id,
                           const struct tm_record *record, const struct tm_bound *bound)
{
	struct syscalls *self = pass->state;
	struct tm_span name = tm_pass_text_of(pass, (uint32_t)call->values[NAME]);

	if (!self->is_x86_64 || (id != EXECVE_64 && id != EXECVE_32) ||
	    !tm_span_skip(&name, "execve") || tm_bound_int(bound, RESULT, record))
		return false;
	set_narrow(self, record->pid, id == EXECVE_32);
	return true;
}

static void leave_raw(struct tm_pass *pass, const struct tm_record *record,
                      const struct tm_bound *bound)
{
	struct syscalls *self = pass->state;
	const struct tm_syscall *call = tm_syscalls_exit(&self->raw, record->pid, record);
	int64_t id = (int32_t)tm_bound_int(bound, ID, record);

	if (!call || id == -1 || (id != call->id && !starts_program(pass, call, id, record, bound)))
		return;
	tm_syscalls_exit(&self->named, record->pid, record);
	emit(pass, call, record, bound);
}

static void leave_named(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	struct syscalls *self = pass->state;
	const struct tm_syscall *call = tm_syscalls_exit(&self->named, record->pid, record);

	if (!call || call->values[NAME] != name_of_event(pass, record, bound))
		return;
	struct tm_syscall *twin = tm_syscalls_current(&self->raw, record);

	if (twin && (twin->id == call->id || call->id == TM_NULL)) {
		if (!self->architecture)
			twin->values[NAME] = call->values[NAME];
		if (pass->seen & 1 << RAW_EXIT)
			return;
		tm_syscalls_exit(&self->raw, record->pid, record);
	}
	emit(pass, call, record, bound);
}

TM_SPECIALIZE void step(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	struct syscalls *self = pass->state;
	int field = bound->fields[ID] ? ID : OLD_ID;
	int64_t id = bound->fields[field] ? (int32_t)tm_bound_int(bound, field, record) : TM_NULL;

	switch (bound->role) {
	case RAW_ENTER:
		self->pairings[0].beginnings++;
		enter(pass, &self->raw, record, id, name_of_number(pass, (int32_t)id, record->pid));
		break;
	case NAMED_ENTER:
		self->pairings[1].beginnings++;
		enter(pass, &self->named, record, id, name_of_event(pass, record, bound));
		break;
	case RAW_EXIT:
		self->pairings[0].ends++;
		leave_raw(pass, record, bound);
		break;
	case NAMED_EXIT:
		self->pairings[1].ends++;
		leave_named(pass, record, bound);
		break;
	default:
		set_narrow(self, (int32_t)id, tm_map_get(&self->narrow, (uint32_t)record->pid, false));
	}
}

static TM_STEPS(steps, step);

static void forget(struct tm_pass *pass, const struct tm_record *gap)
{
	struct syscalls *self = pass->state;

	(void)gap;
	tm_syscalls_forget(&self->raw, pass->blind);
	tm_syscalls_forget(&self->named, pass->blind);
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	const struct syscalls *self = pass->state;

	tm_pairing_note(pass, &self->pairings[!self->pairings[0].pairs], "calls");
	if (self->knows_architecture && !self->architecture && !self->pairings[1].beginnings)
		tm_pass_note(pass,
		             "the trace does not tell its architecture, so calls go by their numbers");
	return self->names.failed || self->narrow.failed ? tm_fail_memory(err) : 0;
}

static void free_state(struct tm_pass *pass)
{
	struct syscalls *self = pass->state;

	tm_syscalls_free(&self->raw);
	tm_syscalls_free(&self->named);
	tm_map_free(&self->names);
	tm_map_free(&self->narrow);
}

const struct tm_analyzer tm_syscall_times = {
    .info = {.name = "syscalls",
             "the time in system calls, sleep included",
             "-e raw_syscalls -e sched:sched_process_fork",
             tm_by_settings},
    .events = events,
    .needs = {1 << RAW_ENTER | 1 << NAMED_ENTER, 1 << RAW_EXIT | 1 << NAMED_EXIT},
    .wants = TM_WANT_NAMES,
    .traits = TM_BIRTHS,
    .columns = {[SYSCALL_COLUMN] = {"syscall", TM_STRING, .uses = TM_KEY},
                [ID_COLUMN] = {"id", .type = TM_INT32},
                [RET_COLUMN] = {"ret", .type = TM_INT64},
                [ERRORS_COLUMN] = {"errors", TM_INT64, .uses = TM_SUMMED | TM_HIDDEN}},
    .story = "{syscall} returned {ret}",
    .state_size = sizeof(struct syscalls),
    .choose = tm_choose_by,
    TM_USUAL_HOOKS,
};

/* irq: the handlers of interrupts, which nest on their CPU. */
#include <inttypes.h>

#include "analysis/spans/handlers.h"

#define ENTRIES ((1 << TM_HANDLER_KINDS) - 1)

static const char *const kinds[] = {"irq", "softirq", "vector", "ipi", NULL};

enum column {
	KIND_COLUMN,
	NAME_COLUMN,
	NUMBER_COLUMN,
	SELF_NS_COLUMN
};

struct irq {
	struct tm_handlers *cpus;
	struct tm_pairing pairing;
	uint64_t unhandled;
};

static int start(struct tm_pass *pass, struct tm_error *err)
{
	struct irq *self = pass->state;

	self->cpus = tm_arena_alloc(pass->arena, pass->cpu_count + 1, sizeof(*self->cpus));
	return self->cpus ? 0 : tm_fail_memory(err);
}

TM_SPECIALIZE void step(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	struct irq *self = pass->state;
	struct tm_handlers *cpu = &self->cpus[pass->cpu_places[record->lane]];
	const struct tm_handler *handler = tm_handlers_step(pass, cpu, record, bound, bound->role);
	struct tm_interval interval;

	if (bound->role < TM_HANDLER_KINDS)
		cpu->open[cpu->depth - 1].opening = tm_opening_at(pass, record);
	self->pairing.beginnings += bound->role < TM_HANDLER_KINDS;
	self->pairing.ends += bound->role >= TM_HANDLER_KINDS;
	if (!handler)
		return;
	self->pairing.pairs++;
	/* On a shared line every handler is asked, and those of the other devices decline. */
	if (handler->kind == TM_HARD && bound->fields[TM_HANDLER_DETAIL] &&
	    !tm_bound_int(bound, TM_HANDLER_DETAIL, record)) {
		self->unhandled++;
		return;
	}
	tm_interval_from(&interval, pass, &handler->opening, record->ts);
	interval.values[KIND_COLUMN] = handler->kind;
	interval.values[NAME_COLUMN] = handler->name;
	interval.values[NUMBER_COLUMN] = handler->number;
	interval.values[SELF_NS_COLUMN] = tm_elapsed(handler->nested, interval.duration);
	tm_pass_emit(pass, &interval);
}

static TM_STEPS(steps, step);

static void forget(struct tm_pass *pass, const struct tm_record *gap)
{
	if (gap)
		((struct irq *)pass->state)->cpus[pass->cpu_places[gap->lane]].depth = 0;
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	const struct irq *self = pass->state;

	(void)err;
	tm_pairing_note(pass, &self->pairing, "handlers");
	if (self->unhandled)
		tm_pass_note(pass, "handlers left out: %" PRIu64 " that declined the interrupt",
		             self->unhandled);
	return 0;
}

const struct tm_analyzer tm_irq = {
    .info = {.name = "irq",
             "the time in the handlers of interrupts and softirqs",
             "-e irq",
             tm_by_settings},
    .events = (const struct tm_wanted[]){TM_HANDLER_EVENTS(0), {0}},
    .needs = {ENTRIES, ENTRIES << TM_HANDLER_KINDS},
    .wants = TM_WANT_NAMES,
    .columns = {[KIND_COLUMN] = {"kind", TM_STRING, TM_KEY | TM_SPLITS, kinds},
                [NAME_COLUMN] = {"name", TM_STRING, .uses = TM_KEY},
                [NUMBER_COLUMN] = {"number", .type = TM_INT32},
                [SELF_NS_COLUMN] = {"self_ns", TM_INT64, .uses = TM_SUMMED}},
    .story = "{kind} {name}; {self_ns} of its own",
    .state_size = sizeof(struct irq),
    .choose = tm_choose_by,
    .start = start,
    .steps = steps,
    .forget = forget,
    .finish = finish,
};

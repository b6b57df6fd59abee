/* idle and frequency. Their events say which CPU they are about, which need not have logged them.
 */
#include "analysis/spans/spans.h"
#include "base/keyed.h"

#define IDLE_EXIT UINT32_MAX

enum role {
	IDLE,
	FREQUENCY,
	MARKER
};

enum field {
	STATE,
	CPU_ID
};

enum activity {
	ACTIVE,
	ASLEEP,
	UNKNOWN
};

struct cpu {
	uint32_t id;
	bool knows_activity, is_idle, knows_frequency;
	uint32_t state, frequency;
	int64_t since;   /* the last change of what the analysis is about */
	int64_t counted; /* up to here, the time at this frequency is in `spent` */
	int64_t spent[UNKNOWN + 1];
};

struct power {
	struct tm_keyed cpus;
	struct tm_pairing pairing;
	int64_t now;
};

#define IDLE_EVENT {NULL, "cpu_idle", IDLE, {"state", "cpu_id"}}

static struct cpu *cpu_of(struct tm_pass *pass, uint64_t id)
{
	struct power *self = pass->state;
	struct cpu *cpu = id < TM_MAX_LANES ? tm_keyed_add(&self->cpus, id, sizeof(*cpu)) : NULL;

	pass->failed |= tm_keyed_failed(&self->cpus);
	if (cpu)
		cpu->id = (uint32_t)id;
	return cpu;
}

static struct cpu *cpu_in(struct tm_pass *pass, const struct tm_record *record,
                          const struct tm_bound *bound)
{
	const struct tm_field *id = bound->fields[CPU_ID];

	if (!bound->fields[STATE] || !id || tm_field_end(id) > record->size)
		return NULL;
	return cpu_of(pass, (uint64_t)tm_bound_int(bound, CPU_ID, record));
}

static struct tm_interval interval_until(const struct cpu *cpu, int64_t end, uint32_t value)
{
	return (struct tm_interval){.start = cpu->since,
	                            .duration = tm_elapsed(cpu->since, end),
	                            .cpu = cpu->id,
	                            .pid = TM_NULL,
	                            .comm = TM_NULL,
	                            .values = {value}};
}

static void free_cpus(struct tm_pass *pass)
{
	tm_keyed_free(&((struct power *)pass->state)->cpus);
}

TM_SPECIALIZE void idle_step(struct tm_pass *pass, const struct tm_record *record,
                             const struct tm_bound *bound)
{
	struct power *self = pass->state;
	struct cpu *cpu = cpu_in(pass, record, bound);
	uint32_t state = (uint32_t)tm_bound_int(bound, STATE, record);

	if (!cpu)
		return;
	if (state == IDLE_EXIT && cpu->is_idle) {
		struct tm_interval interval = interval_until(cpu, record->ts, cpu->state);

		self->pairing.pairs++;
		tm_pass_emit(pass, &interval);
	}
	cpu->is_idle = state != IDLE_EXIT;
	cpu->state = state;
	cpu->since = record->ts;
	self->pairing.beginnings += cpu->is_idle;
	self->pairing.ends += !cpu->is_idle;
}

static TM_STEPS(idle_steps, idle_step);

/* A CPU logs its own idle states, so only its own losses matter. */
static void idle_forget(struct tm_pass *pass, const struct tm_record *gap)
{
	struct cpu *cpu = gap ? cpu_of(pass, (uint64_t)tm_pass_cpu(pass, gap)) : NULL;

	if (cpu)
		cpu->is_idle = false;
}

static int idle_finish(struct tm_pass *pass, struct tm_error *err)
{
	(void)err;
	tm_pairing_note(pass, &((struct power *)pass->state)->pairing, "idle periods");
	return 0;
}

const struct tm_analyzer tm_idle = {
    .info = {.name = "idle", "how long each CPU stayed in each idle state", "-e power:cpu_idle"},
    .events = (const struct tm_wanted[]){IDLE_EVENT, {0}},
    .needs = {1 << IDLE},
    .traits = TM_BY_CPU | TM_CLIPS | TM_SHARES,
    .columns = {{"state", TM_UINT32, .uses = TM_KEY}},
    .story = "in state {state}",
    .state_size = sizeof(struct power),
    .steps = idle_steps,
    .forget = idle_forget,
    .finish = idle_finish,
    .free = free_cpus,
};

static void count_until(struct tm_pass *pass, struct cpu *cpu, int64_t ts)
{
	int64_t *spent = &cpu->spent[!cpu->knows_activity ? UNKNOWN : cpu->is_idle ? ASLEEP : ACTIVE];
	int64_t until = tm_pass_clamp(pass, ts);

	*spent = tm_sum(*spent, tm_elapsed(cpu->counted, until));
	cpu->counted = until;
}

static void end_frequency(struct tm_pass *pass, struct cpu *cpu, int64_t ts)
{
	struct tm_interval interval = interval_until(cpu, ts, cpu->frequency);

	count_until(pass, cpu, ts);
	interval.values[1] = cpu->knows_activity ? cpu->spent[ACTIVE] : TM_NULL;
	interval.values[2] = cpu->knows_activity ? cpu->spent[ASLEEP] : TM_NULL;
	if (cpu->knows_frequency)
		tm_pass_emit(pass, &interval);
	memset(cpu->spent, 0, sizeof(cpu->spent));
	cpu->knows_frequency = false;
}

static void set_frequency(struct tm_pass *pass, struct cpu *cpu, int64_t ts, uint32_t frequency)
{
	pass->seen |= TM_FOUND;
	if (!cpu || pass->blind || (cpu->knows_frequency && cpu->frequency == frequency))
		return;
	end_frequency(pass, cpu, ts);
	cpu->knows_frequency = true;
	cpu->frequency = frequency;
	cpu->since = ts;
}

/* The kernel logs only changes. ARM's devlib writes the frequencies at the start as markers. */
static void read_marker(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	const struct tm_field *field = bound->fields[0];
	struct tm_span text =
	    field ? tm_field_bytes(field, record->data, record->size) : (struct tm_span){0};
	uint64_t frequency, id;

	if (!text.len || *text.ptr != 'c')
		return;
	if (!tm_span_skip(&text, "cpu_frequency_devlib:") && !tm_span_skip(&text, "cpu_frequency:"))
		return;
	text = tm_span_trim(text);
	if (tm_span_skip(&text, "state=") && tm_span_number(&text, 10, &frequency) &&
	    tm_span_skip(&text, " cpu_id=") && tm_span_number(&text, 10, &id)) {
		set_frequency(pass, cpu_of(pass, id), record->ts, (uint32_t)frequency);
	}
}

TM_SPECIALIZE void frequency_step(struct tm_pass *pass, const struct tm_record *record,
                                  const struct tm_bound *bound)
{
	((struct power *)pass->state)->now = record->ts;
	if (bound->role == MARKER) {
		read_marker(pass, record, bound);
		return;
	}
	struct cpu *cpu = cpu_in(pass, record, bound);
	uint32_t state = (uint32_t)tm_bound_int(bound, STATE, record);

	if (bound->role == FREQUENCY) {
		set_frequency(pass, cpu, record->ts, state);
	} else if (cpu) {
		count_until(pass, cpu, record->ts);
		cpu->knows_activity = true;
		cpu->is_idle = state != IDLE_EXIT;
	}
}

static TM_STEPS(frequency_steps, frequency_step);

static void end_all(struct tm_pass *pass, int64_t ts)
{
	const struct tm_buf *cpus = &((struct power *)pass->state)->cpus.items;

	for (size_t i = 0; i < TM_BUF_COUNT(cpus, struct cpu); i++)
		end_frequency(pass, (struct cpu *)cpus->data + i, ts);
	free_cpus(pass);
}

/* The CPU that lost events may have changed the frequency of any. */
static void frequency_forget(struct tm_pass *pass, const struct tm_record *gap)
{
	(void)gap;
	end_all(pass, ((struct power *)pass->state)->now);
}

static int frequency_finish(struct tm_pass *pass, struct tm_error *err)
{
	(void)err;
	pass->last_ts = pass->end_ts;
	end_all(pass, pass->end_ts);
	if (!(pass->seen & 1 << IDLE))
		tm_pass_note(pass, "without power:cpu_idle, the active and idle parts are unknown");
	return 0;
}

const struct tm_analyzer tm_frequency = {
    .info = {.name = "frequency",
             "how long each CPU stayed at each frequency, active and idle",
             "-e power:cpu_frequency -e power:cpu_idle"},
    .events = (const struct tm_wanted[]){IDLE_EVENT,
                                         {NULL, "cpu_frequency", FREQUENCY, {"state", "cpu_id"}},
                                         {"ftrace", "print", MARKER, {"buf"}},
                                         {0}},
    .needs = {TM_FOUND},
    .sought = "cpu_frequency events",
    .traits = TM_BY_CPU | TM_CLIPS | TM_SHARES,
    .columns = {{"frequency_khz", TM_UINT32, .uses = TM_KEY},
                {"active_ns", TM_INT64, .uses = TM_SUMMED},
                {"idle_ns", TM_INT64, .uses = TM_SUMMED}},
    .story = "at {frequency_khz} kHz; active for {active_ns}",
    .state_size = sizeof(struct power),
    .steps = frequency_steps,
    .forget = frequency_forget,
    .finish = frequency_finish,
    .free = free_cpus,
};

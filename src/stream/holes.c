#include "stream/holes.h"

#include "base/span.h"

/* A page holds about a hundred records, and only those at its ends matter. */
#define STRIDE 16
/* After a switch, the task that leaves still logs a few events of the change itself. */
#define MAX_LINGERING 64

struct tm_lane_holes {
	bool drops, has_switches, has_records;
	int32_t pid, next_pid; /* of its last record, and of the last switch */
};

/* In any buffer. The text has a part for each, and in that a "CPU: N" before each CPU's lines. */
static void list_droppers(const char *stats, struct tm_map *cpus)
{
	uint64_t cpu = UINT64_MAX, count;

	for (struct tm_span rest = tm_span_of(stats); rest.len;) {
		struct tm_span line = tm_span_line(&rest);

		if (tm_span_skip(&line, "CPU:") && !tm_span_number(&line, 10, &cpu))
			cpu = UINT64_MAX;
		if (tm_span_skip(&line, "dropped events:") && tm_span_number(&line, 10, &count) && count)
			tm_map_set(cpus, cpu, true);
	}
}

int tm_holes_init(struct tm_holes *holes, const struct tm_fileset *set,
                  const struct tm_sched_rule *const *rules, struct tm_arena *arena,
                  struct tm_error *err)
{
	bool failed = !(holes->lanes = tm_arena_alloc(arena, set->lane_count, sizeof(*holes->lanes)));

	holes->set = set;
	holes->rules = rules;
	for (size_t i = 0; !failed && i < set->source_count; i++) {
		const struct tm_source *source = set->sources[i];
		struct tm_map droppers = {0};

		list_droppers(source->dropped ? source->cpu_stats : "", &droppers);
		for (size_t k = 0; k < source->lane_count; k++)
			holes->lanes[source->first_lane + k].drops =
			    tm_map_get(&droppers, (uint64_t)source->lanes[k].cpu, false);
		failed = droppers.failed;
		tm_map_free(&droppers);
	}
	return failed ? tm_fail_memory(err) : 0;
}

/* The field that names the next task, if @record is a switch. */
static const struct tm_field *next_pid_in(const struct tm_holes *holes,
                                          const struct tm_record *record)
{
	const struct tm_sched_rule *rule = tm_sched_rule_of(holes->rules, record);

	return rule && rule->kind == TM_SCHED_SWITCH ? rule->other_pid : NULL;
}

static bool has_switches(const struct tm_holes *holes, const struct tm_block *block)
{
	const struct tm_record *record = block->records.data, *end = record + tm_block_size(block);
	const struct tm_sched_rule *const *rules = holes->rules;

	for (; record < end; record++)
		if (TM_UNLIKELY(rules[record->format]) && next_pid_in(holes, record))
			return true;
	return false;
}

/* The first record after the page of record @first. A gap has no payload, and is on its own. */
static size_t end_of_page(const struct tm_holes *holes, const struct tm_block *block, size_t first)
{
	const struct tm_record *records = block->records.data;
	uintptr_t size = TM_MAX(holes->set->lanes[block->lane]->buffer->page_size, 1);
	uintptr_t start = (uintptr_t)records[first].data;
	size_t count = tm_block_size(block), end = first + 1;

	start -= (start - (uintptr_t)block->data.data) % size;
	while (end + STRIDE < count && (uintptr_t)records[end + STRIDE].data - start < size)
		end += STRIDE;
	while (end < count && (uintptr_t)records[end].data - start < size)
		end++;
	return end;
}

/* Bring `next_pid` up to before record @end, if the last switch is near. */
static void look_back(const struct tm_holes *holes, const struct tm_block *block, size_t end)
{
	const struct tm_record *records = block->records.data;

	for (size_t i = end; i && end - i < MAX_LINGERING; i--) {
		const struct tm_field *next = next_pid_in(holes, &records[i - 1]);

		if (next) {
			holes->lanes[block->lane].next_pid = tm_record_pid_in(&records[i - 1], next);
			return;
		}
	}
}

static void add_hole(struct tm_holes *holes, uint32_t lane, int64_t since, int64_t until)
{
	struct tm_gap hole = {since, until, -1, lane, .is_hole = true};

	tm_buf_add(&holes->news, &hole, sizeof(hole));
}

void tm_holes_search(struct tm_holes *holes, const struct tm_block *block, int64_t since)
{
	struct tm_lane_holes *lane = &holes->lanes[block->lane];
	const struct tm_record *records = block->records.data;

	if (!lane->drops)
		return;
	lane->has_switches = lane->has_switches || has_switches(holes, block);
	for (size_t first = 0, end; first < tm_block_size(block); first = end) {
		end = end_of_page(holes, block, first);
		if (lane->has_switches && lane->has_records && records[first].pid != lane->pid) {
			look_back(holes, block, first);
			if (records[first].pid != lane->next_pid)
				add_hole(holes, block->lane, since, records[first].ts);
		}
		lane->pid = records[end - 1].pid;
		lane->has_records = true;
		since = records[end - 1].ts;
	}
	look_back(holes, block, tm_block_size(block));
	if (lane->has_records && block->number + 1 == holes->set->lanes[block->lane]->block_count)
		add_hole(holes, block->lane, since, INT64_MAX);
}

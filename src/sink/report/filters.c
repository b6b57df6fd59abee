#include "sink/report/filters.h"

#include <inttypes.h>

#include "base/span.h"
#include "sink/report/style.h"
#include "stream/filter/filter.h"
#include "stream/lines/lines.h"

enum {
	WANTED,
	NOT_EXCLUDED,
	TEST_COUNT,
};

struct rp_file_filters {
	struct tm_trace *traces[TEST_COUNT];
	struct tm_filter *tests[TEST_COUNT]; /* NULL where all pass */
	bool by_task;
	struct tm_buf pids;  /* ranges */
	struct tm_map named; /* more pids */
};

/* What the format alone tells. */
struct rp_verdict {
	bool is_known, is_stack, may_pass[TEST_COUNT];
	const struct tm_field *flags, *pid, *next_pid;
};

static int compile(struct rp_filters *filters, size_t file, unsigned test, struct tm_error *err)
{
	struct rp_file_filters *own = &filters->files[file];
	const struct tm_report_filter *all = filters->report->opts.filters;
	struct tm_selection selection = {.size = sizeof(selection), .lenient_filters = true};
	size_t count = 0, used = 0;

	while (all && all[count].text)
		count++;
	const char **texts = tm_arena_alloc(&filters->arena, count + 1, sizeof(char *));

	if (!texts)
		return tm_fail_memory(err);
	for (size_t i = 0; i < count; i++) {
		if (all[i].file > filters->report->set->source_count)
			return tm_fail(err, TM_ERR_USAGE, "a filter is for a file that the trace lacks");
		if ((!all[i].file || all[i].file == file + 1) && all[i].excludes == (test == NOT_EXCLUDED))
			texts[used++] = all[i].text;
	}
	if (!used)
		return 0;
	*(test == WANTED ? &selection.any_of : &selection.none_of) = texts;
	TM_TRY(tm_trace_select(filters->report->trace, &selection, &own->traces[test], err));
	TM_TRY(tm_lines_refuse(own->traces[test], err));
	TM_TRY(tm_filter_create(own->traces[test], &own->tests[test], err));
	filters->needs_names |= tm_filter_reads_comm(own->tests[test]);
	filters->any = true;
	return 0;
}

static int find_named(struct rp_filters *filters, const char *name, struct tm_error *err)
{
	struct tm_fileset *set = filters->report->trace->set;
	bool found = false;

	for (size_t i = 0; i < set->source_count; i++) {
		const struct tm_catalog *catalog = set->sources[i]->catalog;
		const struct tm_map *comms = &catalog->comms;

		for (size_t j = 0; comms->count && j <= comms->mask; j++) {
			const struct tm_map_slot *slot = &comms->slots[j];

			if (!slot->used || !tm_span_is(tm_intern_get(&catalog->texts, slot->value), name))
				continue;
			tm_map_set(&filters->files[i].named, slot->key, true);
			found = true;
		}
		if (filters->files[i].named.failed)
			return tm_fail_memory(err);
	}
	if (!found)
		tm_warn(&set->warnings,
		        "the saved table of tasks has no '%.200s'; try -F 'COMM == \"...\"'", name);
	return 0;
}

int tm_rp_filters_init(struct rp_filters *filters, const struct rp_report *report,
                       struct tm_error *err)
{
	const struct tm_report_opts *opts = &report->opts;
	const struct tm_fileset *set = report->set;

	filters->report = report;
	filters->any = opts->pids || opts->comms || opts->no_irqs || opts->no_softirqs;
	filters->files = tm_arena_alloc(&filters->arena, set->source_count, sizeof(*filters->files));
	filters->formats =
	    tm_arena_alloc(&filters->arena, set->format_count, sizeof(*filters->formats));
	filters->last_passed = tm_arena_alloc(&filters->arena, set->lane_count, sizeof(bool));
	if (!filters->files || !filters->formats || !filters->last_passed)
		return tm_fail_memory(err);
	for (size_t i = 0; i < set->source_count; i++) {
		filters->files[i].by_task = opts->pids || opts->comms;
		if (opts->pids)
			TM_TRY(tm_ranges_parse(&filters->files[i].pids, opts->pids, "pids", err));
		for (unsigned test = 0; test < TEST_COUNT; test++)
			TM_TRY(compile(filters, i, test, err));
	}
	for (const char *const *name = opts->comms; name && *name; name++)
		TM_TRY(find_named(filters, *name, err));
	return 0;
}

static void judge_format(const struct rp_filters *filters, const struct rp_file_filters *file,
                         uint32_t index)
{
	const struct tm_format_entry *entry = &filters->report->set->formats[index];
	const struct tm_layout *layout = tm_format_layout(entry->format);
	const char *name = entry->format->name;
	struct rp_verdict *verdict = &filters->formats[index];

	verdict->is_known = true;
	verdict->is_stack = !strcmp(entry->format->system, "ftrace") &&
	                    (!strcmp(name, "kernel_stack") || !strcmp(name, "user_stack"));
	for (unsigned test = 0; test < TEST_COUNT; test++)
		verdict->may_pass[test] = file->tests[test]
		                              ? file->traces[test]->events[entry->event] &&
		                                    tm_filter_may_pass(file->tests[test], index)
		                              : test != WANTED || !file->by_task;
	if (!layout)
		return;
	verdict->flags = tm_layout_field_of(layout, "common_flags", TM_FIELD_INT);
	verdict->pid = tm_layout_field_of(layout, "pid", TM_FIELD_INT);
	verdict->next_pid = tm_layout_field_of(layout, "next_pid", TM_FIELD_INT);
}

static bool is_listed(const struct rp_file_filters *file, int64_t pid)
{
	return tm_ranges_have(&file->pids, pid) || tm_map_get(&file->named, (uint64_t)pid, false);
}

static bool passes_test(const struct rp_file_filters *file, const struct rp_verdict *verdict,
                        unsigned test, const struct tm_record *record, struct tm_span comm)
{
	return verdict->may_pass[test] &&
	       (!file->tests[test] || tm_filter_passes(file->tests[test], record, comm));
}

bool tm_rp_passes(struct rp_filters *filters, const struct tm_batch *batch,
                  const struct tm_record *record)
{
	const struct rp_report *report = filters->report;
	const struct rp_file_filters *file = &filters->files[report->lanes[record->lane].source];
	const struct rp_verdict *verdict = &filters->formats[record->format];
	struct tm_span comm =
	    filters->needs_names ? tm_intern_get(batch->names, record->name) : (struct tm_span){0};
	bool *last_passed = &filters->last_passed[record->lane];

	if (TM_UNLIKELY(!verdict->is_known))
		judge_format(filters, file, record->format);
	bool wanted = (verdict->is_stack && *last_passed) ||
	              passes_test(file, verdict, WANTED, record, comm) ||
	              (file->by_task && (is_listed(file, record->pid) ||
	                                 is_listed(file, rp_int_or(verdict->pid, record, -1)) ||
	                                 is_listed(file, rp_int_or(verdict->next_pid, record, -1))));
	bool passes = wanted && passes_test(file, verdict, NOT_EXCLUDED, record, comm);
	int64_t unwanted =
	    report->opts.no_irqs * RP_IN_HARDIRQ | report->opts.no_softirqs * RP_IN_SOFTIRQ;

	if (!verdict->is_stack)
		*last_passed = passes;
	return passes && !(unwanted && rp_int_or(verdict->flags, record, 0) & unwanted);
}

void tm_rp_filters_free(struct rp_filters *filters)
{
	for (size_t i = 0; filters->files && i < filters->report->set->source_count; i++) {
		struct rp_file_filters *file = &filters->files[i];

		for (unsigned test = 0; test < TEST_COUNT; test++) {
			tm_filter_destroy(file->tests[test]);
			tm_trace_close(file->traces[test]);
		}
		tm_buf_free(&file->pids);
		tm_map_free(&file->named);
	}
	tm_arena_free(&filters->arena);
}

#include "stream/match.h"

int tm_matcher_init(struct tm_matcher *matcher, const struct tm_trace *trace, bool gaps,
                    const struct tm_sched_rule *const *rules, struct tm_arena *arena,
                    struct tm_error *err)
{
	const struct tm_fileset *set = trace->set;
	bool *formats = tm_arena_alloc(arena, set->format_count, sizeof(bool));

	if (!formats)
		return tm_fail_memory(err);
	for (size_t i = 0; i < set->format_count; i++) {
		uint32_t event = set->formats[i].event;

		formats[i] = event == TM_NO_EVENT ? gaps : trace->events[event];
	}
	*matcher =
	    (struct tm_matcher){trace, rules, formats, trace->by_pid || trace->by_comm, NULL, NULL};
	return 0;
}

void tm_matcher_add_filter(struct tm_matcher *matcher, const struct tm_filter *filter,
                           const struct tm_intern *names)
{
	const struct tm_fileset *set = matcher->trace->set;

	if (!filter)
		return;
	for (uint32_t i = 0; i < set->format_count; i++)
		matcher->formats[i] &=
		    set->formats[i].event == TM_NO_EVENT || tm_filter_may_pass(filter, i);
	if (!tm_filter_reads_records(filter))
		return;
	matcher->asks_more = true;
	matcher->filter = filter;
	matcher->names = tm_filter_reads_comm(filter) ? names : NULL;
}

static bool passes_filter(const struct tm_matcher *matcher, const struct tm_record *record)
{
	struct tm_span comm =
	    matcher->names ? tm_intern_get(matcher->names, record->name) : (struct tm_span){0};

	return tm_filter_passes(matcher->filter, record, comm);
}

static bool concerns_pids(const struct tm_matcher *matcher, const struct tm_record *record)
{
	const struct tm_buf *pids = &matcher->trace->pids;
	const struct tm_sched_rule *rule = tm_sched_rule_of(matcher->rules, record);

	for (size_t i = 0; rule && i < TM_MAX_SUBJECTS && rule->subjects[i]; i++)
		if (tm_ranges_have(pids, tm_record_pid_in(record, rule->subjects[i])))
			return true;
	return tm_ranges_have(pids, record->pid);
}

bool tm_match_more(const struct tm_matcher *matcher, const struct tm_record *record)
{
	const struct tm_trace *trace = matcher->trace;

	/* What a gap lost may have been anyone's. */
	if (tm_record_is_gap(trace->set, record))
		return true;
	return (!trace->by_comm || record->name < trace->comms.count) &&
	       (!trace->by_pid || concerns_pids(matcher, record)) &&
	       (!matcher->filter || passes_filter(matcher, record));
}

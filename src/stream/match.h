/* A trace's selection, in the form that is quickest to ask about one record. */
#ifndef TM_STREAM_MATCH_H
#define TM_STREAM_MATCH_H

#include "stream/filter/filter.h"
#include "stream/sched.h"

struct tm_matcher {
	const struct tm_trace *trace;
	const struct tm_sched_rule *const *rules; /* needed only to select by pid */
	bool *formats;                            /* which are selected */
	bool asks_more;                           /* than the lane, the format and the time */
	const struct tm_filter *filter;           /* NULL unless it reads records */
	const struct tm_intern *names;            /* NULL unless the filter reads them */
};

int tm_matcher_init(struct tm_matcher *matcher, const struct tm_trace *trace, bool gaps,
                    const struct tm_sched_rule *const *rules, struct tm_arena *arena,
                    struct tm_error *err);
/* @filter may be NULL. */
void tm_matcher_add_filter(struct tm_matcher *matcher, const struct tm_filter *filter,
                           const struct tm_intern *names);
/* The part of the selection that `asks_more` stands for. */
bool tm_match_more(const struct tm_matcher *matcher, const struct tm_record *record);

/* For a record of a selected lane, whose source has the range @times, which is not empty. */
static inline bool tm_match_basics(const bool *formats, struct tm_range times,
                                   const struct tm_record *record)
{
	bool in_time = (uint64_t)record->ts - (uint64_t)times.first <=
	               (uint64_t)times.last - (uint64_t)times.first;

	return formats[record->format] & (in_time | record->overhangs);
}

static inline bool tm_match(const struct tm_matcher *matcher, const struct tm_record *record)
{
	const struct tm_trace *trace = matcher->trace;

	return trace->lanes[record->lane] &&
	       tm_match_basics(matcher->formats,
	                       trace->times[trace->set->lanes[record->lane]->source->index], record) &&
	       (!matcher->asks_more || tm_match_more(matcher, record));
}

#endif

/* The loop that takes an analyzer through records. It is compiled with each, to hold its step. */
#ifndef TM_ANALYSIS_STEPS_H
#define TM_ANALYSIS_STEPS_H

#include "analysis/analyzer.h"

/* All that may come before a step. Returns the record's binding, or NULL if it has none. */
const struct tm_bound *tm_pass_prepare(struct tm_pass *pass, const struct tm_record *record);

TM_SPECIALIZE void
tm_pass_steps(struct tm_pass *pass, const struct tm_record *const *records, size_t count,
              void (*step)(struct tm_pass *, const struct tm_record *, const struct tm_bound *))
{
	const struct tm_bound *const *familiar = pass->familiar;

	for (const struct tm_record *const *end = records + count; records < end; records++) {
		const struct tm_record *record = *records;
		const struct tm_bound *bound = familiar[record->format];

		/* Another core has loaded them, and most payloads lie in two cache lines. */
		__builtin_prefetch(records[TM_BATCH_SLACK]);
		__builtin_prefetch(records[TM_BATCH_SLACK / 2]->data);
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): a gap has any number there, so this wraps. */
		__builtin_prefetch((const void *)((uintptr_t)records[TM_BATCH_SLACK / 2]->data + 60));
		if (TM_UNLIKELY(!bound || record->ts >= pass->calm_until) &&
		    !(bound = tm_pass_prepare(pass, record)))
			continue;
		pass->last_ts = record->ts;
		step(pass, record, bound);
	}
}

/* Define the hook `steps`, which calls @step with each wanted record and its binding. */
#define TM_STEPS(name, step) \
	void name(struct tm_pass *pass, const struct tm_record *const *records, size_t count) \
	{ \
		tm_pass_steps(pass, records, count, step); \
	} \
	_Static_assert(true, "a semicolon follows")

#endif

#include "stream/source.h"

#include <stdlib.h>

#include "base/span.h"

uint64_t tm_stats_sum(const char *stats, const char *label)
{
	uint64_t total = 0, count;

	for (struct tm_span rest = tm_span_of(stats); rest.len;) {
		struct tm_span line = tm_span_line(&rest);

		if (tm_span_skip(&line, label) && tm_span_number(&line, 10, &count))
			total += count;
	}
	return total;
}

bool tm_source_wall_offset(const struct tm_source *source, int64_t *ret)
{
	const char *note = tm_catalog_note(source->catalog, TM_NOTE_WALL_OFFSET);

	*ret = note && !source->clock.date_offset ? strtoll(note, NULL, 10) : 0;
	return note || source->clock.date_offset;
}

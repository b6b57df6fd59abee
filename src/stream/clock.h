/* The corrections that turn a recorded timestamp into the trace's time. Zeroed, there are none. */
#ifndef TM_STREAM_CLOCK_H
#define TM_STREAM_CLOCK_H

#include "stream/record.h"

/* One measurement of a guest CPU's clock against its host's. */
struct tm_clock_sample {
	int64_t time, offset;
	uint64_t scaling, fraction;
};

struct tm_clock_samples {
	struct tm_clock_sample *samples;
	size_t count;
};

struct tm_clock {
	/* First, for the top buffer of a guest: by CPU, the shift to the host's clock. */
	struct tm_clock_samples *shifts;
	size_t shift_count;
	bool interpolate;
	/* Then cycles to nanoseconds: by the user's `hz`, or else by `mult`, unless that is 0 too. */
	uint64_t hz;
	uint32_t mult, shift;
	/* Then both of these are added. */
	int64_t offset, date_offset;
	uint64_t tsc_offset; /* recorded beside `mult`; trace-cmd does not apply it */
};

/* Sort by time, and keep one sample of each. */
void tm_clock_sort_samples(struct tm_clock_samples *cpu);
/* @shift_cpu is the records' CPU in the top buffer, and -1 in any other. */
void tm_clock_correct(const struct tm_clock *clock, int32_t shift_cpu, struct tm_record *records,
                      size_t count);
/* Whether a trace clock of this name counts nanoseconds. */
bool tm_clock_in_nanoseconds(const char *name);

#endif

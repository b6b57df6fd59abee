/* Every record of a trace through the C API, with one field of each: bench_loop FILE */
#include <err.h>
#include <stdio.h>

#include "clock.h"
#include "tracemill/tracemill.h"

int main(int argc, char **argv)
{
	double start = seconds_now();
	const struct tm_field *flags = NULL;
	const struct tm_event *event;
	struct tm_reader *reader;
	struct tm_trace *trace;
	struct tm_error error;
	unsigned long events = 0;

	if (argc != 2)
		errx(2, "usage: bench_loop FILE");
	if (tm_trace_open(argv[1], NULL, &trace, &error) || tm_reader_open(trace, &reader, &error))
		errx(1, "%s", error.message);
	do {
		int64_t value;

		if (tm_reader_next(reader, &event, &error))
			errx(1, "%s", error.message);
		if (event && event->name) {
			/* The common fields lie alike in every format of one kernel. */
			if (!flags)
				flags = tm_format_field(event->format, "common_flags");
			events += tm_event_int(event, flags, &value);
		}
	} while (event);
	tm_reader_close(reader);
	tm_trace_close(trace);
	printf("%f %lu\n", seconds_now() - start, events);
	return 0;
}

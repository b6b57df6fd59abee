/* Reading all of a trace, to say whether it is sound. */
#ifndef TRACEMILL_CHECK_H
#define TRACEMILL_CHECK_H

#include "tracemill/trace.h"

struct tm_finding {
	bool is_fault;    /**< the trace contradicts itself; otherwise this is only worth knowing */
	const char *text; /**< safe on a terminal */
};

/** Later versions may add members at the end. */
struct tm_check {
	const struct tm_finding *findings;
	size_t finding_count, fault_count;
	size_t formats, compiled_formats;
	uint64_t events;
};

/**
 * Read every part of the header, compile every format, and hold each selected record against its
 * format. Damage that stops the reading fails the call, unless the trace was opened with `salvage`.
 */
TM_API TM_MUST_CHECK int tm_trace_check(const struct tm_trace *trace, struct tm_check **ret,
                                        struct tm_error *err);
TM_API void tm_check_free(struct tm_check *check);

#endif

/*
 * Fetching the arguments of an exec with probes. A probe cannot stop at the last one, so it also
 * takes in the environment behind it, which is wiped out of each record before anything keeps it.
 *
 * "execsnoop_stack*" has `argc` and a copy of the new program's stack from the first argument on,
 * in `bytes0` and the fields after it. "execsnoop_argv*" has pairs of a pointer `pN` and its string
 * `sN`, and then one more pointer.
 */
#ifndef TM_SINK_TOOLS_ARGUMENTS_H
#define TM_SINK_TOOLS_ARGUMENTS_H

#include "sink/tools/tool.h"

#define TM_ARGUMENT_PROBES 2

/* The probes of a live run. Zeroed is none. */
struct tm_argument_probes {
	struct {
		uint64_t id;
		struct tm_layout layout;
	} list[TM_ARGUMENT_PROBES];
	size_t count;
};

/* Define and enable the best that the kernel takes, for @wanted strings. There may be none. */
int tm_arguments_probe(struct tm_argument_probes *probes, struct tm_tool *tool, int64_t wanted,
                       struct tm_error *err);
/* Wipe the environment out of any record. */
void tm_arguments_censor(const struct tm_argument_probes *probes, uint8_t *payload, size_t size);
/*
 * Append up to @wanted strings of such a record, each with a NUL after it. One that could not be
 * read is "[?]". Returns whether that is all of them, whole.
 */
bool tm_arguments_read(const struct tm_layout *layout, const struct tm_record *record,
                       int64_t wanted, struct tm_buf *out);

#endif

/*
 * The tools, such as iosnoop: each is the events that it needs and a consumer of their stream, so
 * it prints the same from the running kernel and from a file. docs/tools.md lists them.
 */
#ifndef TRACEMILL_TOOL_H
#define TRACEMILL_TOOL_H

#include "tracemill/session.h"

/** One run of a tool. */
struct tm_tool;

/** What it points to must outlive the tool. */
struct tm_tool_opts {
	size_t size; /**< sizeof(struct tm_tool_opts) */
	/** The tool's long flags without their dashes, as in "queued" or "min=5ms"; ends in NULL. */
	const char *const *settings;
	const char *const *command; /**< as in struct tm_session_opts, for a tool that takes one */
	const char *output;         /**< of the rows; the default is "-", standard output */
	bool json;                  /**< an object a row, and no banner or heading */
	const char *save;           /**< keep a live run in this trace.dat */
	bool force;                 /**< replace what is at the names of those two */
	/** Gets each warning when it arises, as text that is safe on a terminal. */
	void (*warn)(void *context, const char *text);
	int (*progress)(void *context, uint64_t done, uint64_t total); /**< of a live run's session */
	void *context;
};

/** Checks the settings, and touches no tracefs. */
TM_API TM_MUST_CHECK int tm_tool_open(const char *name, const struct tm_tool_opts *opts,
                                      struct tm_tool **ret, struct tm_error *err);
/** Run it on a trace. If that lacks the tool's events, the message says how to record them. */
TM_API TM_MUST_CHECK int tm_tool_replay(struct tm_tool *tool, const struct tm_trace *trace,
                                        struct tm_error *err);
/**
 * The first step of a live run. The session is the tool's: use it to interrupt the run, and for
 * its command's pid. It is NULL if the settings ask for no tracing, such as for a list.
 */
TM_API TM_MUST_CHECK int tm_tool_session(struct tm_tool *tool, struct tm_session **ret,
                                         struct tm_error *err);
/** The second: trace and print until the session ends, and save. */
TM_API TM_MUST_CHECK int tm_tool_run(struct tm_tool *tool, struct tm_error *err);
/** Undoes what it set up in the kernel. It is freed even if this fails. */
TM_API int tm_tool_close(struct tm_tool *tool, struct tm_error *err);

#endif

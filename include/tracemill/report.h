/* A trace as text, a line for each event. */
#ifndef TRACEMILL_REPORT_H
#define TRACEMILL_REPORT_H

#include "tracemill/trace.h"

enum tm_report_style {
	TM_REPORT_TRACECMD,  /**< `trace-cmd report` 3.1.6, except where it fails or is wrong */
	TM_REPORT_KERNEL,    /**< the same up to the time, and then as the kernel's `trace` file */
	TM_REPORT_TRACEDUMP, /**< `trace-dump human-readable`: nanoseconds, no heading, no dialects */
};

/** All but the first describe whole files, whatever is selected. */
enum tm_report_part {
	TM_REPORT_EVENTS,
	TM_REPORT_STATS,   /**< --stat: the kernel's counters, and where each CPU's data lies */
	TM_REPORT_UNAME,   /**< --uname: the kernel's and the recorder's versions */
	TM_REPORT_CPUS,    /**< --cpus: those with events in the top buffer */
	TM_REPORT_FORMATS, /**< --events: the `format` file of each event */
};

/**
 * -F. Unlike a filter of the selection, it keeps the stack traces that follow an event, and a
 * function's return. A record must match one of its file's filters, and none that excludes.
 */
struct tm_report_filter {
	const char *text;
	size_t file; /**< its place among the trace's files, from 1; 0 for all */
	bool excludes;
};

/** The flags are those of `tracemill report`. Lists of strings end in NULL. */
struct tm_report_opts {
	size_t size; /**< sizeof(struct tm_report_opts) */
	enum tm_report_style style;
	enum tm_report_part part;
	bool nanoseconds;             /**< -t */
	bool latency;                 /**< -l: show the interrupt and preemption state */
	bool ts_diff;                 /**< --ts-diff: show the time since the line before */
	bool wakeups;                 /**< -w: show how long each woken task waited, and a summary */
	bool raw;                     /**< -R: fields as name=value */
	bool plain;                   /**< -N: every event by its own print format */
	bool no_irqs, no_softirqs;    /**< -I, -S */
	bool first_event, last_event; /**< add these times to TM_REPORT_CPUS */
	bool force;                   /**< replace what is at the output's name */
	/** -r and -n: `raw` and `plain` for the events or systems that a regular expression matches. */
	const char *const *raw_events, *const *plain_events;
	const struct tm_report_filter *filters; /**< the last has no `text` */
	/**
	 * --pid and --comm, which are one more filter for each file: events of these tasks, or with one
	 * in their `pid` or `next_pid`. Names are looked up in the file's saved table.
	 */
	const char *pids, *const *comms;
};

/**
 * Write the report to @path, in bounded memory; "-" is standard output. Text from the trace is
 * escaped if that is a terminal, and otherwise keeps its bytes.
 */
TM_API TM_MUST_CHECK int tm_trace_report(const struct tm_trace *trace, const char *path,
                                         const struct tm_report_opts *opts, struct tm_error *err);

#endif

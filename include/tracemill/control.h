/*
 * Setting up the running kernel's tracing: buffers, events, tracers, probes and triggers. Recording
 * what they yield is the job of tracemill/session.h. Nothing else in the library touches tracefs.
 *
 * Whatever a control owns is undone when it is closed, in the order that the kernel needs. Each
 * change is noted in a state file first, so if the process is killed the next control undoes it.
 * A handle is owned if it was created, borrowed if it was found, and detached if its owner let go
 * of it; the last two stay in the kernel. All handles live until their control is closed.
 *
 * An event pattern is NAME, SYSTEM, SYSTEM:NAME or "all", with shell wildcards. Other people's
 * probes match only if they are named in full, as their owner cannot delete them while in use.
 */
#ifndef TRACEMILL_CONTROL_H
#define TRACEMILL_CONTROL_H

#include "tracemill/table.h"

struct tm_control;
/** A ring buffer with its own events, tracer and settings. */
struct tm_instance;
/** A kprobe, uprobe, event probe or synthetic event. */
struct tm_probe;
struct tm_trigger;

struct tm_control_opts {
	size_t size;         /**< sizeof(struct tm_control_opts) */
	const char *tracefs; /**< its folder; NULL: wherever it is mounted */
	bool keep_leftovers; /**< do not undo what killed runs left */
};

/** Fails if tracefs is not mounted: it is never mounted for you. */
TM_API TM_MUST_CHECK int tm_control_open(const struct tm_control_opts *opts,
                                         struct tm_control **ret, struct tm_error *err);
/**
 * Frees the control even if it fails; what could not be undone is then left to the next one. In a
 * child of fork() it undoes nothing.
 */
TM_API int tm_control_close(struct tm_control *control, struct tm_error *err);
/** The next warning that no one has taken, or NULL. Valid until the control is closed. */
TM_API const char *tm_control_warning(struct tm_control *control);
TM_API const char *tm_control_folder(const struct tm_control *control);
/**
 * Change a file that all instances share, such as tracing_thresh or options/sleep-time, until the
 * control is closed. Fails with EBUSY while someone else runs a tracer.
 */
TM_API TM_MUST_CHECK int tm_control_set(struct tm_control *control, const char *file,
                                        const char *value, struct tm_error *err);

enum tm_list {
	TM_LIST_EVENTS, /**< as SYSTEM:NAME; the pattern is an event pattern */
	TM_LIST_TRACERS,
	TM_LIST_FUNCTIONS,
	TM_LIST_OPTIONS,
	TM_LIST_CLOCKS,
	TM_LIST_INSTANCES,
};

/** The sorted names that match a shell @pattern (NULL: all), a line each. free() the text. */
TM_API TM_MUST_CHECK int tm_control_list(struct tm_control *control, enum tm_list what,
                                         const char *pattern, char **ret, struct tm_error *err);
/** The fields of the one event that @pattern means, a line of "TYPE NAME" each. free() it. */
TM_API TM_MUST_CHECK int tm_control_fields(struct tm_control *control, const char *pattern,
                                           char **ret, struct tm_error *err);

/** A new, owned instance with tracing off. A NULL @name is a unique one. */
TM_API TM_MUST_CHECK int tm_instance_create(struct tm_control *control, const char *name,
                                            struct tm_instance **ret, struct tm_error *err);
/**
 * The top buffer, as if it were a new instance: every change to it is undone. Fails with EBUSY if
 * it is set up for tracing, holds events, or is claimed.
 */
TM_API TM_MUST_CHECK int tm_instance_claim_top(struct tm_control *control, struct tm_instance **ret,
                                               struct tm_error *err);
/** An instance that exists, or with NULL the top one. Changes to its settings stay. */
TM_API TM_MUST_CHECK int tm_instance_borrow(struct tm_control *control, const char *name,
                                            struct tm_instance **ret, struct tm_error *err);
/** Empty for the top one. */
TM_API const char *tm_instance_name(const struct tm_instance *instance);
/** Detach it, or take it over. Its triggers go along. The top one cannot be owned this way. */
TM_API TM_MUST_CHECK int tm_instance_set_owned(struct tm_instance *instance, bool owned,
                                               struct tm_error *err);
/** Remove it from the kernel now, whoever owns it. Of a claimed top buffer, undo the changes. */
TM_API TM_MUST_CHECK int tm_instance_remove(struct tm_instance *instance, struct tm_error *err);

/** Only what is set is changed. Lists of strings end in NULL. */
struct tm_instance_opts {
	size_t size;        /**< sizeof(struct tm_instance_opts) */
	const char *cpus;   /**< the traced ones: a list such as "2-5,9", or a mask after "0x" */
	const char *clock;  /**< such as "mono" */
	uint64_t buffer_kb; /**< for each CPU; refused if memory is short */
	/** "function" if only `functions` or `notrace` is set; "function_graph" with the other two */
	const char *tracer;
	const char *const *functions; /**< the tracer's globs: trace only these */
	const char *const *notrace;   /**< ...and never these */
	const char *const *graph;     /**< trace these and whatever they call */
	unsigned max_depth;           /**< of a function graph */
	bool stacks, user_stacks;     /**< after each event */
	bool function_stacks;         /**< after each call; needs `functions` */
	const char *const *options;   /**< as in trace_options: "sym-offset", "nosleep-time" */
	const char *pids;             /**< such as "812,900"; a process stands for all its threads */
	bool follow;                  /**< also trace the children and later threads of those */
};

TM_API TM_MUST_CHECK int tm_instance_configure(struct tm_instance *instance,
                                               const struct tm_instance_opts *opts,
                                               struct tm_error *err);
/** Trace this one thread too; the first that is added ends the tracing of all others. */
TM_API TM_MUST_CHECK int tm_instance_add_thread(struct tm_instance *instance, int tid,
                                                struct tm_error *err);
/** @events is a pattern, perhaps followed by " if " and a filter in the kernel's language. */
TM_API TM_MUST_CHECK int tm_instance_enable(struct tm_instance *instance, const char *events,
                                            struct tm_error *err);
TM_API TM_MUST_CHECK int tm_instance_disable(struct tm_instance *instance, const char *pattern,
                                             struct tm_error *err);
/** Let events into the buffer, or not. */
TM_API TM_MUST_CHECK int tm_instance_set_tracing(struct tm_instance *instance, bool on,
                                                 struct tm_error *err);
/** Write a marker, which is a `print` event. Any thread may. */
TM_API TM_MUST_CHECK int tm_instance_mark(struct tm_instance *instance, const char *text,
                                          struct tm_error *err);

/** Any file below the instance's folder, for what has no call of its own. free() the text. */
TM_API TM_MUST_CHECK int tm_instance_read(struct tm_instance *instance, const char *file,
                                          char **ret, struct tm_error *err);
/** Without @append the old content goes. A failure quotes the kernel's error_log. */
TM_API TM_MUST_CHECK int tm_instance_write(struct tm_instance *instance, const char *file,
                                           const char *text, bool append, struct tm_error *err);

/**
 * Define an owned event, in the kernel's syntax. Unless @definition names a group, it is in one of
 * the control's own. It is not enabled.
 *
 *     p:open do_sys_openat2 path=+0($arg2):ustring     a kprobe; "r:" for its return
 *     p:alloc libc:malloc size=%di                     a uprobe: FILE:SYMBOL or FILE:0xOFFSET
 *     e:path syscalls.sys_enter_openat +0($filename):ustring
 *     s:latency u64 ns; pid_t pid                      synthetic; such names are global
 *
 * FILE is a path, a command in $PATH or a library's stem. "p:vfs_read" and "r:libc:malloc" are
 * named after their function, with "_return" added for the second.
 */
TM_API TM_MUST_CHECK int tm_probe_create(struct tm_control *control, const char *definition,
                                         struct tm_probe **ret, struct tm_error *err);
/** One that exists. @event is SYSTEM:NAME. */
TM_API TM_MUST_CHECK int tm_probe_borrow(struct tm_control *control, const char *event,
                                         struct tm_probe **ret, struct tm_error *err);
/** SYSTEM:NAME, for tm_instance_enable(). */
TM_API const char *tm_probe_event(const struct tm_probe *probe);
/** The line that the kernel was given, or that it shows for a borrowed one. */
TM_API const char *tm_probe_definition(const struct tm_probe *probe);
TM_API TM_MUST_CHECK int tm_probe_set_owned(struct tm_probe *probe, bool owned,
                                            struct tm_error *err);
/** Disables it in the control's instances first. The kernel empties those buffers. */
TM_API TM_MUST_CHECK int tm_probe_remove(struct tm_probe *probe, struct tm_error *err);
/** The functions in FILE that match @pattern, as tm_control_list() gives names. No tracefs. */
TM_API TM_MUST_CHECK int tm_probe_symbols(const char *file, const char *pattern, char **ret,
                                          struct tm_error *err);

/** An event that the kernel makes whenever `end` follows a `start` with the same key. */
struct tm_synthetic_opts {
	size_t size; /**< sizeof(struct tm_synthetic_opts) */
	const char *name;
	const char *start, *end;         /**< one event each, perhaps with " if FILTER" */
	const char *start_key, *end_key; /**< fields; `end_key` may be left out if it is the same */
	/**
	 * Its fields, ending in NULL: "NAME=start.FIELD", "NAME=end.FIELD", or a sum or difference
	 * of two such. The default is the key, and "delta=end.common_timestamp-start.common_timestamp".
	 */
	const char *const *fields;
};

/** Defines the event and its two triggers in @instance. It is not enabled. */
TM_API TM_MUST_CHECK int tm_synthetic_create(struct tm_instance *instance,
                                             const struct tm_synthetic_opts *opts,
                                             struct tm_probe **ret, struct tm_error *err);
/** The trigger that it was given on its start event, or its end. Empty for any other probe. */
TM_API const char *tm_synthetic_trigger(const struct tm_probe *probe, bool end);

/**
 * Put an owned trigger, such as "stacktrace if prev_state == 2" or "hist:keys=common_pid", on each
 * event that @pattern matches. @ret may be NULL; if not, @pattern must mean one event.
 */
TM_API TM_MUST_CHECK int tm_trigger_create(struct tm_instance *instance, const char *pattern,
                                           const char *text, struct tm_trigger **ret,
                                           struct tm_error *err);
TM_API TM_MUST_CHECK int tm_trigger_set_owned(struct tm_trigger *trigger, bool owned,
                                              struct tm_error *err);
TM_API TM_MUST_CHECK int tm_trigger_remove(struct tm_trigger *trigger, struct tm_error *err);
/**
 * What a histogram trigger has counted so far: a column for each key, then `hitcount` and the
 * values. A key with .sym, .execname or .syscall has its name in a second column, KEY_name; one
 * with .log2 or .buckets holds the bucket's upper end. Hits that found no room give a warning.
 */
TM_API TM_MUST_CHECK int tm_trigger_table(struct tm_trigger *trigger, struct tm_table **ret,
                                          struct tm_error *err);

#endif

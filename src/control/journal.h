/*
 * What has to be undone in tracefs. Each step is in a state file before the change is made, and the
 * file is locked for as long as its process lives: a file with no lock is that of a killed run.
 */
#ifndef TM_CONTROL_JOURNAL_H
#define TM_CONTROL_JOURNAL_H

#include <sys/types.h>

#include "base/arena.h"
#include "base/warnings.h"
#include "control/tracefs.h"

/* Steps are undone in this order, and those of one kind from the last to the first. */
enum tm_undo {
	TM_UNDO_STOP,     /* write `text` to `path`: tracing off, no events, no tracer */
	TM_UNDO_TRIGGER,  /* append it */
	TM_UNDO_SETTING,  /* write it */
	TM_UNDO_INSTANCE, /* remove the folder `path` */
	TM_UNDO_PROBE,    /* append `text` */
	TM_UNDO_GLOBAL,   /* write it */
	TM_UNDO_SPOOL,    /* nothing: the user is told of the recording at `path` */
	TM_UNDO_SIGN,     /* nothing: while `path` holds `text`, the top buffer is as we left it */
	TM_UNDO_COUNT,
};

struct tm_step {
	enum tm_undo kind;
	const char *path, *text;
	const void *owner; /* the handle that it goes with */
	off_t offset;      /* in the state file */
	bool pending;
};

/* Set `fs`, and zero the rest. The state file is made by the first step. */
struct tm_journal {
	const struct tm_tracefs *fs;
	struct tm_buf steps;
	const char *file;
	int fd;
	off_t size;
	struct tm_arena arena;
};

int tm_journal_add(struct tm_journal *journal, const void *owner, enum tm_undo kind,
                   const char *path, const char *text, struct tm_error *err);
bool tm_journal_has(const struct tm_journal *journal, enum tm_undo kind, const char *path);
/* Add a step that gives @path its present value again, unless there is one. */
int tm_journal_remember(struct tm_journal *journal, const void *owner, enum tm_undo kind,
                        const char *path, struct tm_error *err);
/* Drop the steps of @owner. */
void tm_journal_forget(struct tm_journal *journal, const void *owner);
/* Take the steps of @owner, or with NULL all. It goes on past a failure, and reports the first. */
int tm_journal_undo(struct tm_journal *journal, const void *owner, struct tm_error *err);
/* Take those of one kind ahead of time. They stay pending, so a failure can wait. */
void tm_journal_try(struct tm_journal *journal, const void *owner, enum tm_undo kind);
/* The state file stays if a step is pending, or with @keep. */
void tm_journal_close(struct tm_journal *journal, bool keep);

/* Undo what killed runs of this user left. */
void tm_journal_sweep(const struct tm_tracefs *fs, struct tm_warnings *warnings);

#endif

/* The command that a recording runs. It is forked early and held back, so that its pid is known. */
#ifndef TM_CONTROL_COMMAND_H
#define TM_CONTROL_COMMAND_H

#include <sys/types.h>

#include "base/error.h"
#include "tracemill/session.h"

/* Zeroed, there is none. */
struct tm_command {
	pid_t pid;
	int line;  /* to the child while it is held back; else -1 */
	int pidfd; /* readable once it has ended; -1 if the kernel has none */
	char name[256];
};

int tm_command_prepare(struct tm_command *command, const struct tm_session_opts *opts,
                       struct tm_error *err);
/* Let it go, and return once it has become the program. */
int tm_command_run(struct tm_command *command, struct tm_error *err);
/* Leaves it to be waited for. */
bool tm_command_has_ended(const struct tm_command *command);
/* One that is still held back never runs. */
void tm_command_close(struct tm_command *command);

#endif

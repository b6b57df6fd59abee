#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli.h"

static int check(const struct tm_trace *trace, void *faults, struct tm_error *err)
{
	struct tm_check *result;
	int rc = tm_trace_check(trace, &result, err);

	if (rc)
		return rc;
	clear_progress();
	for (size_t i = 0; i < result->finding_count; i++)
		printf("%s: %s\n", result->findings[i].is_fault ? "fault" : "note",
		       result->findings[i].text);
	printf("formats   %zu, of which %zu compile\nevents    %" PRIu64 "\nfaults    %zu\n",
	       result->formats, result->compiled_formats, result->events, result->fault_count);
	*(size_t *)faults = result->fault_count;
	tm_check_free(result);
	return 0;
}

static int run(const struct command *command, int argc, char **argv)
{
	struct input input = {0};
	size_t faults = 0;
	int status;

	if (parse_arguments(command, argc, argv, "", &(struct option){0}, NULL, NULL, &input,
	                    &status)) {
		input.open.each = !input.open.merge;
		status = with_trace(command, &input, check, &faults);
	}
	input_free(&input);
	return !status && faults ? EXIT_FAILURE : status;
}

const struct command check_command = {
    "check",
    "say whether a trace is sound",
    "Usage: tracemill check FILE... [FLAG]...\n"
    "\nReads the header and the options, compiles every format, and holds every record against "
    "its\n"
    "format. The exit status is 1 if there is a fault. With --salvage it goes on past damage.\n",
    run,
};

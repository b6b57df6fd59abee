#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum {
	SYMBOLS = FIRST_OWN_FLAG
};

struct request {
	enum tm_list what;
	const char *pattern, *file;
	bool fields;
};

static int print_fields(struct tm_control *control, const char *event, struct tm_error *err)
{
	char *text;
	int rc = tm_control_fields(control, event, &text, err);

	if (rc)
		return rc;
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
		printf("    %s\n", line);
	free(text);
	return 0;
}

static int list(const struct request *request, struct tm_error *err)
{
	struct tm_control_opts opts = {.size = sizeof(opts), .keep_leftovers = true};
	struct tm_control *control = NULL;
	char *names = NULL;
	int rc = request->file ? tm_probe_symbols(request->file, request->pattern, &names, err)
	                       : tm_control_open(&opts, &control, err);

	if (!rc && control)
		rc = tm_control_list(control, request->what, request->pattern, &names, err);
	for (char *rest = names, *name; !rc && (name = strsep(&rest, "\n")) && *name;) {
		puts(name);
		if (request->fields && control && request->what == TM_LIST_EVENTS)
			rc = print_fields(control, name, err);
	}
	free(names);
	tm_control_close(control, NULL);
	return rc;
}

static int run(const struct command *command, int argc, char **argv)
{
	static const struct option flags[] = {
	    {"events", no_argument, NULL, 'e'},    {"fields", no_argument, NULL, 'F'},
	    {"tracers", no_argument, NULL, 't'},   {"functions", no_argument, NULL, 'f'},
	    {"options", no_argument, NULL, 'o'},   {"clocks", no_argument, NULL, 'C'},
	    {"instances", no_argument, NULL, 'B'}, {"symbols", required_argument, NULL, SYMBOLS},
	    {"help", no_argument, NULL, 'h'},      {0},
	};
	static const char kinds[] = "etfoCB"; /* in the order of enum tm_list */
	struct request request = {0};
	struct tm_error err;

	for (int flag; (flag = getopt_long(argc, argv, ":eFtpfoCBh", flags, NULL)) != -1;) {
		if (flag == 'h') {
			fputs(command->help, stdout);
			return finish_output();
		}
		if (flag == '?' || flag == ':')
			return bad_flag(command, flag, argv[optind - 1]);
		if (flag == SYMBOLS)
			request.file = optarg;
		else if (flag == 'F')
			request.fields = true;
		else
			request.what = (enum tm_list)(strchr(kinds, flag == 'p' ? 't' : flag) - kinds);
	}
	if (argc - optind > 1)
		return usage_error(command, "give one pattern, and quote its wildcards");
	request.pattern = argv[optind];
	return list(&request, &err) ? report_error(&err) : finish_output();
}

const struct command list_command = {
    "list",
    "show what this kernel can trace",
    "Usage: tracemill list [FLAG] [PATTERN]\n"
    "\nPATTERN takes shell wildcards; for events it may be a system, or SYSTEM:NAME.\n"
    "\n  -e, --events         the default\n"
    "  -F, --fields         events with their fields\n"
    "  -t, --tracers\n"
    "  -f, --functions      those that the function tracers and kprobes can hook\n"
    "  -o, --options\n"
    "  -C, --clocks\n"
    "  -B, --instances\n"
    "  --symbols FILE       the functions of a program or library, for uprobes\n",
    run,
};

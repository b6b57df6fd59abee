/* Commands that also run under their own names, in place of the tools that they replace. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

/* A script, because a caller that resolves a symbolic link loses the name that it had. */
#define SCRIPT_START "#!/bin/sh\n# Made by `tracemill links`.\n"

const struct command *const linked_commands[] = {
    &trace_dump_command,
    NULL,
};

static int fail(const char *what, const char *folder, const char *name)
{
	fprintf(stderr, "tracemill: cannot %s %s%s%s: %s%s\n", what, folder, *name ? "/" : "", name,
	        strerror(errno), errno == EEXIST ? "; --force replaces it" : "");
	return EXIT_FAILURE;
}

static bool is_ours(int folder, const char *name)
{
	int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	char start[sizeof(SCRIPT_START)] = "";

	if (fd < 0)
		return false;
	bool ours = read(fd, start, sizeof(start) - 1) > 0 && !strcmp(start, SCRIPT_START);

	close(fd);
	return ours;
}

static bool write_script(int folder, const char *name, const char *program)
{
	int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0755);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

	if (!file)
		return false;
	fputs(SCRIPT_START "exec '", file);
	for (; *program; program++)
		fprintf(file, *program == '\'' ? "'\\%c'" : "%c", *program);
	fprintf(file, "' %s \"$@\"\n", name);
	if (fclose(file) == 0)
		return true;
	int number = errno;

	unlinkat(folder, name, 0);
	errno = number;
	return false;
}

static int make_links(const char *path, bool force)
{
	char program[PATH_MAX];
	int status = 0;

	if (!realpath("/proc/self/exe", program))
		return fail("resolve", "/proc/self/exe", "");
	int folder =
	    mkdir(path, 0777) == 0 || errno == EEXIST ? open(path, O_RDONLY | O_DIRECTORY) : -1;

	if (folder < 0)
		return fail("make the folder", path, "");
	for (const struct command *const *command = linked_commands; *command; command++) {
		const char *name = (*command)->name;

		if (force || is_ours(folder, name))
			unlinkat(folder, name, 0);
		if (write_script(folder, name, program))
			printf("%s/%s\n", path, name);
		else
			status = fail("write", path, name);
	}
	close(folder);
	return status ? status : finish_output();
}

static int run(const struct command *command, int argc, char **argv)
{
	static const struct option flags[] = {
	    {"force", no_argument, NULL, FIRST_OWN_FLAG}, {"help", no_argument, NULL, 'h'}, {0}};
	bool force = false;

	for (int flag; (flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1; force = true) {
		if (flag == 'h') {
			fputs(command->help, stdout);
			return finish_output();
		}
		if (flag != FIRST_OWN_FLAG)
			return bad_flag(command, flag, argv[optind - 1]);
	}
	return optind + 1 == argc ? make_links(argv[optind], force)
	                          : usage_error(command, "name one folder");
}

const struct command links_command = {
    "links",
    "install commands under the names of the tools that they replace",
    "Usage: tracemill links DIR [--force]\n"
    "\nPuts a small script for each such tool in DIR, which runs this program where it is now. Put "
    "DIR\n"
    "first in PATH to use them. --force replaces files that `links` did not make.\n",
    run,
};

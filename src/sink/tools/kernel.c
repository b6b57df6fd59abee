/* Short forms of the calls that tools set the kernel up with. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sink/tools/tool.h"

bool tm_tool_kernel_has(struct tm_tool *tool, const char *pattern)
{
	char *list = NULL;
	/* Listing the events takes long, so a whole name is looked for as a file. */
	const char *colon = strpbrk(pattern, "*?[") ? NULL : strchr(pattern, ':');
	const char *file = colon ? tm_arena_printf(&tool->arena, "events/%.*s/%s/id",
	                                           (int)(colon - pattern), pattern, colon + 1)
	                         : NULL;
	int rc = file ? tm_instance_read(tool->instance, file, &list, NULL)
	              : tm_control_list(tool->control, TM_LIST_EVENTS, pattern, &list, NULL);
	bool found = !rc && *list;

	free(list);
	return found;
}

static int enable(struct tm_tool *tool, bool is_probe, const char *fmt, va_list args,
                  struct tm_error *err)
{
	struct tm_probe *probe = NULL;
	char *text;

	if (vasprintf(&text, fmt, args) < 0)
		return tm_fail_memory(err);
	int rc = is_probe ? tm_probe_create(tool->control, text, &probe, err) : 0;

	if (!rc)
		rc = tm_instance_enable(tool->instance, probe ? tm_probe_event(probe) : text, err);
	free(text);
	return rc;
}

int tm_tool_enable(struct tm_tool *tool, struct tm_error *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	int rc = enable(tool, false, fmt, args, err);

	va_end(args);
	return rc;
}

int tm_tool_probe(struct tm_tool *tool, struct tm_error *err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	int rc = enable(tool, true, fmt, args, err);

	va_end(args);
	return rc;
}

bool tm_tool_forgoes(const char *feature)
{
	for (const char *list = getenv("TRACEMILL_WITHOUT"); list && *list;) {
		size_t len = strcspn(list, ",");

		if (len == strlen(feature) && !memcmp(list, feature, len))
			return true;
		list += len + (list[len] != '\0');
	}
	return false;
}

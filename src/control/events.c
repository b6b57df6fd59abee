/* Finding events by pattern, and switching them. */
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "base/intern.h"
#include "base/span.h"
#include "base/text.h"
#include "control/control.h"
#include "event/layout.h"

/* It is always on, so the kernel does not list it. It takes triggers. */
#define MARKER_EVENT "ftrace/print"

struct pattern {
	struct tm_path text;
	const char *system; /* NULL: `name` may be that of a system too */
	const char *name;
};

static void parse_pattern(const char *text, struct pattern *pattern)
{
	pattern->text = tm_path_of("%s", strcmp(text, "all") ? text : "*");
	char *colon = strpbrk(pattern->text.text, ":/");

	if (colon)
		*colon = '\0';
	pattern->system = colon ? pattern->text.text : NULL;
	pattern->name = !colon ? pattern->text.text : colon[1] ? colon + 1 : "*";
}

static bool matches(const struct pattern *pattern, const char *system, const char *name)
{
	if (pattern->system)
		return !fnmatch(pattern->system, system, 0) && !fnmatch(pattern->name, name, 0);
	return !fnmatch(pattern->name, name, 0) || !fnmatch(pattern->name, system, 0);
}

/* Whether the pattern asks for this probe in particular. */
static bool singles_out(const struct pattern *pattern, const char *system, const char *name)
{
	if (!strcmp(pattern->system ? pattern->system : pattern->name, system))
		return true;
	return !strcmp(pattern->name, name) &&
	       strncmp(system, TM_PRIVATE_PREFIX, strlen(TM_PRIVATE_PREFIX)) != 0;
}

static int find_others(struct tm_control *control, struct tm_intern *others, struct tm_error *err)
{
	struct tm_buf lines = {0};
	int rc = tm_probe_lines(control, &lines, err);

	for (struct tm_span rest = {lines.data, lines.len}; !rc && rest.len;) {
		struct tm_path event = tm_probe_line_event(tm_span_line(&rest));
		const struct tm_probe *ours = control->probes;

		while (ours && (ours->removed ||
		                strcmp(TM_PATH("%s/%s", ours->system, ours->name), event.text) != 0))
			ours = ours->next;
		if (!ours)
			tm_intern_add(others, event.text, strlen(event.text));
	}
	tm_buf_free(&lines);
	return !rc && others->arena.failed ? tm_fail_memory(err) : rc;
}

static void add_event(struct tm_buf *out, const char *system, const char *name)
{
	tm_buf_printf(out, "%s/%s%c", system, name, 0);
}

/* Spares the reading of all names. Our own probe hides whatever else has its name. */
static bool match_directly(struct tm_control *control, const struct pattern *pattern,
                           struct tm_buf *out)
{
	const char *system = pattern->system;

	for (const struct tm_probe *probe = control->probes; probe && !system; probe = probe->next)
		if (!probe->removed && !strcmp(probe->name, pattern->name))
			system = probe->system;
	if (!system && !strcmp(pattern->name, "print"))
		system = "ftrace";
	if (!system || !tm_is_plain_name(system) || !tm_is_plain_name(pattern->name) ||
	    !tm_tracefs_has(&control->fs, TM_PATH("events/%s/%s/format", system, pattern->name)))
		return false;
	add_event(out, system, pattern->name);
	return true;
}

static void match_names(const struct pattern *pattern, struct tm_buf *names,
                        const struct tm_intern *others, struct tm_buf *out)
{
	char *rest = names->data;

	for (char *system; (system = strsep(&rest, ":")) && rest;) {
		const char *name = strsep(&rest, "\n");

		if (!matches(pattern, system, name))
			continue;
		struct tm_path event = tm_path_of("%s/%s", system, name);

		if (tm_intern_find(others, event.text, strlen(event.text)) == TM_INTERN_NONE ||
		    singles_out(pattern, system, name))
			add_event(out, system, name);
	}
}

static int no_such_event(const char *text, const struct pattern *pattern, struct tm_buf *names,
                         struct tm_error *err)
{
	if (pattern->system && !strcmp(pattern->system, "syscalls") &&
	    !memmem(names->data, names->len, "\0syscalls\0", strlen("syscalls") + 2))
		return tm_fail_option(err, "events for each system call", "CONFIG_FTRACE_SYSCALLS");
	for (char *at = names->data; at < (char *)names->data + names->len; at++)
		*at = *at ? *at : ' ';
	return tm_fail(err, TM_ERR_NOT_FOUND,
	               "this kernel has no event '%.200s'%s. Load its module, or see: tracemill list",
	               text, tm_nearest_word(pattern->name, names).text);
}

int tm_events_match(struct tm_control *control, const char *text, bool with_others,
                    struct tm_buf *out, struct tm_error *err)
{
	struct tm_intern others = {0};
	struct tm_buf names = {0};
	struct pattern pattern;

	out->len = 0;
	parse_pattern(text, &pattern);
	if (match_directly(control, &pattern, out))
		return tm_buf_check(out, err);
	if (!tm_tracefs_has(&control->fs, "available_events"))
		return tm_fail_option(err, "trace events", "CONFIG_EVENT_TRACING");
	int rc = tm_tracefs_read(&control->fs, "available_events", &names, err);

	if (!rc && !with_others)
		rc = find_others(control, &others, err);
	if (!rc)
		match_names(&pattern, &names, &others, out);
	if (!rc)
		rc = out->len ? tm_buf_check(out, err) : no_such_event(text, &pattern, &names, err);
	tm_intern_free(&others);
	tm_buf_free(&names);
	return rc;
}

int tm_events_match_one(struct tm_control *control, const char *pattern, struct tm_path *ret,
                        struct tm_error *err)
{
	struct tm_buf events = {0};
	int rc = tm_events_match(control, pattern, false, &events, err);

	if (!rc && strlen(events.data) + 1 < events.len)
		rc = tm_fail(err, TM_ERR_USAGE, "'%.200s' means several events: name one, as SYSTEM:NAME",
		             pattern);
	if (!rc)
		*ret = tm_path_of("%s", (const char *)events.data);
	tm_buf_free(&events);
	return rc;
}

const char *tm_events_split(const char *text, struct tm_path *pattern)
{
	const char *word = strstr(text, " if ");
	struct tm_span head =
	    tm_span_trim((struct tm_span){text, word ? (size_t)(word - text) : strlen(text)});

	*pattern = tm_path_of("%.*s", (int)head.len, head.ptr);
	return word ? word + strlen(" if ") : NULL;
}

int tm_events_layout(struct tm_control *control, const char *event, struct tm_arena *arena,
                     struct tm_layout *ret, struct tm_error *err)
{
	struct tm_buf file = {0};
	int rc = tm_tracefs_read(&control->fs, TM_PATH("events/%s/format", event), &file, err);
	struct tm_span text = {tm_arena_copy(arena, file.data, file.len), file.len};

	tm_buf_free(&file);
	if (rc || !text.ptr)
		return rc ? rc : tm_fail_memory(err);
	tm_layout_parse(ret, "", "", text, (struct tm_abi){TM_HOST_BIG_ENDIAN, sizeof(long)}, arena);
	if (ret->problem)
		return tm_fail(err, TM_ERR_UNSUPPORTED, "the format of %s: %s", event, ret->problem);
	return arena->failed ? tm_fail_memory(err) : 0;
}

static void describe_field(const struct tm_field *field, struct tm_buf *out)
{
	tm_buf_printf(out, "%s %s", field->type, field->name);
	if (field->place != TM_PLACE_FIXED)
		tm_buf_add_str(out, "[]");
	else if (field->kind != TM_FIELD_INT && field->kind != TM_FIELD_STRING_REF)
		tm_buf_printf(out, "[%u]", field->size / field->width);
	tm_buf_add_char(out, '\n');
}

int tm_control_fields(struct tm_control *control, const char *pattern, char **ret,
                      struct tm_error *err)
{
	struct tm_arena arena = {0};
	struct tm_buf out = {0};
	struct tm_layout layout;
	struct tm_path event;

	TM_TRY(tm_events_match_one(control, pattern, &event, err));
	int rc = tm_events_layout(control, event.text, &arena, &layout, err);

	for (size_t i = 0; !rc && i < layout.field_count; i++)
		if (strncmp(layout.fields[i].name, "common_", strlen("common_")) != 0)
			describe_field(&layout.fields[i], &out);
	tm_arena_free(&arena);
	return tm_give_text(&out, rc, ret, err);
}

static int set_filter(struct tm_instance *instance, const char *event, const char *filter,
                      struct tm_error *err)
{
	struct tm_path file = tm_path_of("events/%s/filter", event);
	const struct tm_tracefs *fs = tm_instance_fs(instance);

	/* The top buffer may have one from its last user. */
	if (!filter && (instance->claim < 0 || !tm_tracefs_has(fs, file.text) ||
	                tm_tracefs_is(fs, file.text, "0") ||
	                tm_journal_has(&instance->control->journal, TM_UNDO_SETTING, file.text)))
		return 0;
	TM_TRY(tm_instance_remember(instance, file.text, err));
	return tm_tracefs_command(fs, TM_IN(instance, file.text), filter ? filter : "0", false,
	                          instance->prefix,
	                          TM_PATH("the filter for %s", strchr(event, '/') + 1), err);
}

/* As in the kernel, the filter of a whole system applies to the events that have its fields. */
static int set_filters(struct tm_instance *instance, const struct tm_buf *events,
                       const char *filter, struct tm_error *err)
{
	size_t taken = 0, refused = 0;
	struct tm_error cause;

	TM_EACH_NAME(event, events)
	++*(set_filter(instance, event, filter, refused ? NULL : &cause) ? &refused : &taken);
	if (refused && (!taken || !filter))
		return tm_fail_with(err, &cause);
	if (refused)
		tm_warn(&instance->control->warnings,
		        "the filter '%s' does not fit %zu of the events, which are recorded without it",
		        filter, refused);
	return 0;
}

static int switch_event(struct tm_instance *instance, const char *event, bool on,
                        struct tm_error *err)
{
	if (!strcmp(event, MARKER_EVENT))
		return 0;
	if (on && instance->on_enable)
		TM_TRY(instance->on_enable(instance->hook_context, event, err));
	return tm_tracefs_write(tm_instance_fs(instance),
	                        TM_PATH("%sevents/%s/enable", instance->prefix, event), on ? "1" : "0",
	                        false, err);
}

/* Among many, the few that the kernel cannot hook must not stop the rest. */
static int switch_events(struct tm_instance *instance, const struct tm_buf *events, bool on,
                         struct tm_error *err)
{
	bool several = strlen(events->data) + 1 < events->len;
	struct tm_error cause;

	TM_EACH_NAME(event, events)
	{
		if (!switch_event(instance, event, on, &cause))
			continue;
		if (!several || cause.code != TM_ERR_SYSTEM || cause.sys_errno == EACCES)
			return tm_fail_with(err, &cause);
		tm_warn(&instance->control->warnings, "%s", cause.message);
	}
	return 0;
}

static int switch_matching(struct tm_instance *instance, const char *pattern, const char *filter,
                           bool on, struct tm_error *err)
{
	struct tm_buf events = {0};

	TM_TRY(tm_instance_check(instance, err));
	int rc = tm_events_match(instance->control, pattern, false, &events, err);

	if (!rc && on)
		rc = set_filters(instance, &events, filter, err);
	if (!rc)
		rc = switch_events(instance, &events, on, err);
	if (!rc && tm_journal_has(&instance->control->journal, TM_UNDO_SIGN, "set_event"))
		rc = tm_instance_sign(instance, err);
	tm_buf_free(&events);
	return rc;
}

int tm_instance_enable(struct tm_instance *instance, const char *events, struct tm_error *err)
{
	struct tm_path pattern;
	const char *filter = tm_events_split(events, &pattern);

	return switch_matching(instance, pattern.text, filter, true, err);
}

int tm_instance_disable(struct tm_instance *instance, const char *pattern, struct tm_error *err)
{
	return switch_matching(instance, pattern, NULL, false, err);
}

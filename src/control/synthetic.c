/*
 * An event made of two others. A histogram on the first keeps its values in variables, by key; one
 * on the second works out the fields, and fires the event if it finds its key in the first.
 * Variables are named as libtracefs names them, since scripts take the triggers apart.
 */
#include <stdio.h>

#include "base/hash.h"
#include "base/options.h"
#include "base/span.h"
#include "control/control.h"
#include "event/layout.h"

#define TIMESTAMP "common_timestamp"

struct side {
	struct tm_path event; /* SYSTEM/NAME */
	const char *filter, *key;
	struct tm_layout layout;
	struct tm_buf trigger;
	unsigned variables;
};

struct builder {
	struct side start, end;
	struct tm_buf definition, arguments;
	struct tm_buf taken; /* "NAME=" for each name that a variable of the end cannot have */
	unsigned tag;        /* in the names of its variables, which other triggers can see */
	struct tm_arena arena;
};

static int open_side(struct tm_control *control, struct builder *builder, struct side *side,
                     const char *event, const char *key, struct tm_error *err)
{
	struct tm_path pattern;

	side->filter = tm_events_split(event, &pattern);
	side->key = key;
	tm_buf_printf(&side->trigger, "hist:keys=%s", key);
	TM_TRY(tm_events_match_one(control, pattern.text, &side->event, err));
	return tm_events_layout(control, side->event.text, &builder->arena, &side->layout, err);
}

/* The kernel wants a field's own type for its copy. */
static int type_of(const struct side *side, const char *name, struct tm_path *type,
                   struct tm_error *err)
{
	const struct tm_field *field = tm_layout_field(&side->layout, name);

	if (!strcmp(name, TIMESTAMP) || !strcmp(name, TIMESTAMP ".usecs"))
		*type = tm_path_of("u64 %%s");
	else if (!strcmp(name, "common_cpu"))
		*type = tm_path_of("int %%s");
	else if (!field)
		return tm_fail(err, TM_ERR_NOT_FOUND,
		               "%s has no field '%.200s'; see: tracemill list --fields",
		               strchr(side->event.text, '/') + 1, name);
	else if (field->kind == TM_FIELD_STRING && field->place == TM_PLACE_FIXED)
		*type = tm_path_of("char %%s[%u]", field->size);
	else if (field->kind == TM_FIELD_STRING)
		*type = tm_path_of("char %%s[]");
	else
		*type = tm_path_of("%c%u %%s", field->is_signed ? 's' : 'u', 8U * field->width);
	return 0;
}

/* Returns the reference to it. Unless it is to be called @stem @as_is, its name is made unique. */
static struct tm_path add_variable(struct builder *builder, struct side *side, const char *stem,
                                   bool as_is, const char *value)
{
	unsigned number = builder->start.variables + builder->end.variables;
	struct tm_path name =
	    as_is ? tm_path_of("$%s", stem) : tm_path_of("$__%s_%u_%u", stem, builder->tag, number);

	tm_buf_printf(&side->trigger, "%c%s=%s", side->variables++ ? ',' : ':', name.text + 1, value);
	return name;
}

/* Turn start.FIELD or end.FIELD into what the second trigger calls it. */
static int add_operand(struct builder *builder, struct tm_span text, struct tm_path *ret,
                       struct tm_path *type, struct tm_error *err)
{
	text = tm_span_trim(text);
	bool at_start = tm_span_skip(&text, "start.");

	if (!at_start && !tm_span_skip(&text, "end."))
		return tm_fail(err, TM_ERR_USAGE, "'%.*s' is not start.FIELD or end.FIELD", (int)text.len,
		               text.ptr);
	*ret = tm_path_of("%.*s", (int)text.len, text.ptr);
	TM_TRY(type_of(at_start ? &builder->start : &builder->end, ret->text, type, err));
	if (at_start)
		*ret = add_variable(builder, &builder->start, "arg", false, ret->text);
	return 0;
}

static int add_field(struct builder *builder, const char *text, struct tm_error *err)
{
	const char *value = strchr(text, '='), *sign = value ? strpbrk(value, "+-") : NULL;
	struct tm_path left, right, type, unused;

	if (!value++)
		return tm_fail(err, TM_ERR_USAGE, "'%.200s' is not a field such as pid=end.next_pid", text);
	struct tm_span name = tm_span_trim((struct tm_span){text, (size_t)(value - 1 - text)});

	TM_TRY(add_operand(builder,
	                   (struct tm_span){value, sign ? (size_t)(sign - value) : strlen(value)},
	                   &left, &type, err));
	if (sign) {
		/* The kernel gives a sum the type of its first operand. */
		TM_TRY(add_operand(builder, tm_span_of(sign + 1), &right, &unused, err));
		left = tm_path_of("%s%c%s", left.text, *sign, right.text);
	}
	const char *place = strstr(type.text, "%s");

	tm_buf_printf(&builder->definition, " %.*s%.*s%s;", (int)(place - type.text), type.text,
	              (int)name.len, name.ptr, place + 2);
	struct tm_path stem = tm_path_of("%.*s", (int)name.len, name.ptr);
	bool is_key = !builder->arguments.len && !strcmp(left.text, builder->end.key) &&
	              !strstr(builder->taken.data, TM_PATH("%s=", stem.text));

	left = add_variable(builder, &builder->end,
	                    is_key || strcmp(stem.text, left.text) != 0 ? stem.text : "arg", is_key,
	                    left.text);
	tm_buf_printf(&builder->arguments, "%s%s", builder->arguments.len ? "," : "", left.text);
	return 0;
}

static int add_fields(struct builder *builder, const char *const *fields, struct tm_error *err)
{
	if (!fields || !*fields) {
		const char *key = builder->start.key;

		TM_TRY(add_field(
		    builder,
		    TM_PATH("%s=end.%s", strcmp(key, "common_pid") ? key : "pid", builder->end.key), err));
		TM_TRY(add_field(builder, "delta=end." TIMESTAMP "-start." TIMESTAMP, err));
	}
	for (; fields && *fields; fields++)
		TM_TRY(add_field(builder, *fields, err));
	/* Only a variable that is read makes the second wait for the first. */
	if (!builder->start.variables)
		add_variable(builder, &builder->end, "started", false,
		             add_variable(builder, &builder->start, "arg", false, TIMESTAMP).text);
	return 0;
}

static int add_trigger(struct tm_instance *instance, struct side *side, struct tm_trigger **ret,
                       struct tm_error *err)
{
	if (side->filter)
		tm_buf_printf(&side->trigger, " if %s", side->filter);
	if (!tm_buf_string(&side->trigger))
		return tm_fail_memory(err);
	return tm_trigger_create(instance, side->event.text, side->trigger.data, ret, err);
}

/* Before Linux 5.1, the action had the name of the event. */
static bool has_trace_action(const struct tm_tracefs *fs)
{
	return tm_tracefs_mentions(fs, "trace(<synthetic_event>");
}

static int build(struct tm_instance *instance, const struct tm_synthetic_opts *opts,
                 struct builder *builder, struct tm_probe **probe, struct tm_error *err)
{
	struct tm_control *control = instance->control;

	TM_TRY(open_side(control, builder, &builder->start, opts->start, opts->start_key, err));
	TM_TRY(open_side(control, builder, &builder->end, opts->end,
	                 opts->end_key ? opts->end_key : opts->start_key, err));
	TM_TRY(tm_tracefs_read(
	    &control->fs, TM_PATH("%sevents/%s/trigger", instance->prefix, builder->end.event.text),
	    &builder->taken, err));
	tm_buf_add_str(&builder->taken, "key= keys= val= vals= values= sort= name= clock= size=");
	if (!tm_buf_string(&builder->taken))
		return tm_fail_memory(err);
	tm_buf_printf(&builder->definition, "s:%s", opts->name);
	TM_TRY(add_fields(builder, opts->fields, err));
	if (!tm_buf_string(&builder->definition) || !tm_buf_string(&builder->arguments))
		return tm_fail_memory(err);
	struct tm_path start = builder->start.event;

	*strchr(start.text, '/') = '.';
	/* The default of 2048 keys is soon used up by pids, and none is ever given back. */
	tm_buf_add_str(&builder->start.trigger, ":size=32768");
	tm_buf_printf(&builder->end.trigger, ":onmatch(%s).%s%s):size=32768", start.text,
	              TM_PATH(has_trace_action(&control->fs) ? "trace(%s," : "%s(", opts->name),
	              (const char *)builder->arguments.data);
	TM_TRY(tm_probe_create(control, builder->definition.data, probe, err));
	TM_TRY(add_trigger(instance, &builder->start, &(*probe)->triggers[0], err));
	return add_trigger(instance, &builder->end, &(*probe)->triggers[1], err);
}

int tm_synthetic_create(struct tm_instance *instance, const struct tm_synthetic_opts *opts,
                        struct tm_probe **ret, struct tm_error *err)
{
	struct tm_synthetic_opts ours;
	struct tm_probe *probe = NULL;

	TM_TRY(tm_options_copy(&ours, sizeof(ours), opts, err));
	if (!ours.name || !ours.start || !ours.end || !ours.start_key)
		return tm_fail(err, TM_ERR_USAGE, "a synthetic event needs a name, two events and a key");
	struct builder builder = {
	    .tag = (unsigned)(tm_hash_bytes(ours.name, strlen(ours.name)) % 1000000)};
	int rc = build(instance, &ours, &builder, &probe, err);

	if (!rc)
		*ret = probe;
	else if (probe && tm_probe_remove(probe, NULL))
		tm_warn(&instance->control->warnings, "%s stays until the end", probe->event);
	tm_buf_free(&builder.start.trigger);
	tm_buf_free(&builder.end.trigger);
	tm_buf_free(&builder.definition);
	tm_buf_free(&builder.arguments);
	tm_buf_free(&builder.taken);
	tm_arena_free(&builder.arena);
	return rc;
}

const char *tm_synthetic_trigger(const struct tm_probe *probe, bool end)
{
	return probe->triggers[end] ? probe->triggers[end]->text : "";
}

/* Triggers on events. */
#include <errno.h>

#include "base/span.h"
#include "control/control.h"

static struct tm_path file_of(const struct tm_trigger *trigger, const char *file)
{
	return tm_path_of("%sevents/%s/%s", trigger->instance->prefix, trigger->event, file);
}

/* The kernel fills in defaults, so the line that it has gained is how it names this trigger. */
static const char *new_line(struct tm_arena *arena, const struct tm_buf *before,
                            const struct tm_buf *after)
{
	for (struct tm_span rest = {after->data, after->len}; rest.len;) {
		struct tm_span line = tm_span_line(&rest);
		const char *state = memrchr(line.ptr, '[', line.len);

		if (!memmem(before->data, before->len, line.ptr, line.len))
			return tm_arena_copy(arena, line.ptr, state ? (size_t)(state - line.ptr) : line.len);
	}
	return "";
}

static int install(struct tm_trigger *trigger, struct tm_error *err)
{
	struct tm_instance *instance = trigger->instance;
	const struct tm_tracefs *fs = tm_instance_fs(instance);
	struct tm_path file = file_of(trigger, "trigger");
	struct tm_buf before = {0}, after = {0};

	if (!strncmp(trigger->text, "hist:", strlen("hist:")) &&
	    !tm_tracefs_has(fs, file_of(trigger, "hist").text))
		return tm_fail_option(err, "histogram triggers", "CONFIG_HIST_TRIGGERS");
	int rc = tm_tracefs_read(fs, file.text, &before, err);

	if (!rc)
		rc = tm_trigger_set_owned(trigger, true, err);
	if (!rc)
		rc = tm_tracefs_command(fs, file.text, trigger->text, true, instance->prefix,
		                        TM_PATH("the trigger on %s", strchr(trigger->event, '/') + 1), err);
	if (rc)
		tm_journal_forget(&instance->control->journal, trigger);
	else if (!tm_tracefs_read(fs, file.text, &after, NULL))
		trigger->shown = new_line(&instance->control->arena, &before, &after);
	tm_buf_free(&before);
	tm_buf_free(&after);
	return rc;
}

static int create(struct tm_instance *instance, const char *event, const char *text,
                  struct tm_trigger **ret, struct tm_error *err)
{
	struct tm_control *control = instance->control;
	struct tm_trigger *trigger = tm_arena_alloc(&control->arena, 1, sizeof(*trigger));

	if (!trigger)
		return tm_fail_memory(err);
	trigger->instance = instance;
	trigger->event = tm_arena_printf(&control->arena, "%s", event);
	trigger->text = tm_arena_printf(&control->arena, "%s", text);
	TM_TRY(control->arena.failed ? tm_fail_memory(err) : install(trigger, err));
	trigger->next = control->triggers;
	control->triggers = trigger;
	if (ret)
		*ret = trigger;
	return 0;
}

int tm_trigger_create(struct tm_instance *instance, const char *pattern, const char *text,
                      struct tm_trigger **ret, struct tm_error *err)
{
	struct tm_buf events = {0};
	struct tm_path one;

	TM_TRY(tm_instance_check(instance, err));
	text += strspn(text, " \t");
	if (!*text || *text == '!' || strchr(text, '\n'))
		return tm_fail(err, TM_ERR_USAGE, "'%.200s' is not a trigger such as 'stacktrace'", text);
	if (ret) {
		TM_TRY(tm_events_match_one(instance->control, pattern, &one, err));
		return create(instance, one.text, text, ret, err);
	}
	int rc = tm_events_match(instance->control, pattern, false, &events, err);

	TM_EACH_NAME(event, &events)
	rc = rc ? rc : create(instance, event, text, NULL, err);
	tm_buf_free(&events);
	return rc;
}

int tm_trigger_set_owned(struct tm_trigger *trigger, bool owned, struct tm_error *err)
{
	struct tm_control *control = trigger->instance->control;

	if (trigger->removed)
		return tm_fail(err, TM_ERR_USAGE, "the trigger '%.200s' has been removed", trigger->text);
	if (owned && !trigger->owned) {
		const char *removal = tm_arena_printf(&control->arena, "!%s", trigger->text);

		TM_TRY(removal ? tm_journal_add(&control->journal, trigger, TM_UNDO_TRIGGER,
		                                file_of(trigger, "trigger").text, removal, err)
		               : tm_fail_memory(err));
	}
	if (!owned)
		tm_journal_forget(&control->journal, trigger);
	trigger->owned = owned;
	return 0;
}

int tm_trigger_remove(struct tm_trigger *trigger, struct tm_error *err)
{
	if (trigger->removed)
		return 0;
	TM_TRY(tm_trigger_set_owned(trigger, true, err));
	int rc = tm_journal_undo(&trigger->instance->control->journal, trigger, err);

	/* The failed step is dropped, so it has to be noted again. */
	trigger->owned = false;
	if (rc && tm_trigger_set_owned(trigger, true, NULL))
		return rc;
	trigger->removed = !rc;
	return rc;
}

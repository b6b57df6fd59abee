#include "base/span.h"
#include "sink/tools/tool.h"
#include "stream/times.h"

static int take_pattern(struct tm_pattern *pattern, const char *name, const char *value,
                        struct tm_error *err)
{
	char reason[128];

	if (pattern->text)
		regfree(&pattern->compiled);
	int rc = regcomp(&pattern->compiled, value, REG_EXTENDED | REG_NOSUB);

	pattern->text = rc ? NULL : value;
	if (!rc)
		return 0;
	regerror(rc, &pattern->compiled, reason, sizeof(reason));
	return tm_fail(err, TM_ERR_USAGE, "the %s '%.100s' is no regular expression: %s", name, value,
	               reason);
}

static int take(void *place, const struct tm_setting *setting, const char *value,
                struct tm_error *err)
{
	if (!value != (setting->type == TM_SETTING_FLAG))
		return tm_fail(err, TM_ERR_USAGE, "%s %s", setting->name,
		               value ? "takes no value" : "needs a value");
	struct tm_span rest = tm_span_of(value ? value : "");
	int64_t *number = place;
	uint64_t parsed;

	switch (setting->type) {
	case TM_SETTING_FLAG:
		*(bool *)place = true;
		return 0;
	case TM_SETTING_TEXT:
		*(const char **)place = value;
		return 0;
	case TM_SETTING_NUMBER:
		if (!tm_span_number(&rest, 10, &parsed) || rest.len || !parsed || parsed > INT32_MAX)
			return tm_fail(err, TM_ERR_USAGE, "the %s is a number from 1 up, not '%.100s'",
			               setting->name, value);
		*number = (int64_t)parsed;
		return 0;
	case TM_SETTING_TIME:
		if (!tm_times_parse_span(rest.ptr, number) || *number <= 0 || *number > INT64_MAX / 4)
			return tm_fail(err, TM_ERR_USAGE,
			               "the %s is a time above 0, such as 2 or 300ms, not '%.100s'",
			               setting->name, rest.ptr);
		return 0;
	default:
		return take_pattern(place, setting->name, rest.ptr, err);
	}
}

int tm_tool_take_settings(struct tm_tool *tool, struct tm_error *err)
{
	for (const char *const *text = tool->opts.settings; text && *text; text++) {
		struct tm_span name = {*text, strcspn(*text, "=")};
		const struct tm_setting *setting = tool->kind->settings;

		while (setting && setting->name && !tm_span_is(name, setting->name))
			setting++;
		if (!setting || !setting->name)
			return tm_fail(err, TM_ERR_USAGE, "%s has no setting '%.100s'", tool->kind->name,
			               *text);
		TM_TRY(take((char *)tool + setting->offset, setting,
		            name.ptr[name.len] ? name.ptr + name.len + 1 : NULL, err));
	}
	return 0;
}

void tm_tool_free_settings(struct tm_tool *tool)
{
	for (const struct tm_setting *at = tool->kind->settings; at && at->name; at++) {
		if (at->type != TM_SETTING_PATTERN)
			continue;
		struct tm_pattern *pattern = (void *)((char *)tool + at->offset);

		if (pattern->text)
			regfree(&pattern->compiled);
	}
}

bool tm_tool_matches(struct tm_tool *tool, const struct tm_pattern *pattern, struct tm_span text)
{
	if (!pattern->text)
		return true;
	tool->scratch.len = 0;
	tm_buf_add(&tool->scratch, text.ptr, text.len);
	const char *string = tm_buf_string(&tool->scratch);

	if (!string)
		return false;
	/* A plain word is the usual pattern, and found far faster this way. */
	if (!strpbrk(pattern->text, "\\^$.[]|()*+?{}"))
		return strstr(string, pattern->text);
	return regexec(&pattern->compiled, string, 0, NULL, 0) == 0;
}

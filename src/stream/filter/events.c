/* The list of events that a filter may start with. */
#include <fnmatch.h>

#include "base/nearest.h"
#include "base/span.h"
#include "stream/filter/syntax.h"

struct pattern {
	const char *text;
	regex_t regex;
	bool is_regex;
};

static void compile(struct pattern *pattern, struct tm_span text, struct tm_arena *arena)
{
	text = tm_span_trim(text);
	const char *whole = tm_arena_printf(arena, "^%.*s$", (int)text.len, text.ptr);

	pattern->text = tm_arena_copy(arena, text.ptr, text.len);
	pattern->is_regex = whole && !regcomp(&pattern->regex, whole, REG_ICASE | REG_NOSUB);
}

static bool matches(const struct pattern *pattern, const char *name, bool as_glob)
{
	if (as_glob)
		return !fnmatch(pattern->text, name, 0);
	return pattern->is_regex && !regexec(&pattern->regex, name, 0, NULL, 0);
}

/* Without @system, @name may be a system's too. */
static bool mark(const struct tm_fileset *set, const struct pattern *system,
                 const struct pattern *name, bool as_glob, bool *marks)
{
	bool found = false;

	for (size_t i = 0; i < set->event_count; i++) {
		bool by_system = matches(system ? system : name, set->events[i].system, as_glob);
		bool by_name = matches(name, set->events[i].bare_name, as_glob);

		if (system ? by_system && by_name : by_system || by_name)
			found = marks[i] = true;
	}
	return found;
}

static int no_such_event(const struct tm_filter_tree *tree, struct tm_span item, const char *name,
                         const struct tm_fileset *set, struct tm_error *err)
{
	struct tm_nearest nearest = {.wanted = name};

	if (!item.len)
		return tm_filter_fail(tree, item.ptr, TM_ERR_USAGE, err, "an event is missing");
	for (size_t i = 1; i < set->event_count; i++)
		tm_nearest_offer(&nearest, set->events[i].name);
	return tm_filter_fail(tree, item.ptr, TM_ERR_NOT_FOUND, err, "no event matches '%.*s'%s",
	                      (int)TM_MIN(item.len, 100), item.ptr, tm_nearest_hint(&nearest));
}

/* A regular expression, as trace-cmd has it; if that matches nothing, a glob. */
static int find_item(struct tm_filter_tree *tree, struct tm_span item, const struct tm_fileset *set,
                     struct tm_error *err)
{
	size_t split = TM_MIN(strcspn(item.ptr, ":/"), item.len);
	struct pattern parts[2] = {0};
	const struct pattern *system = split < item.len ? &parts[0] : NULL;
	int rc = 0;

	if (system)
		compile(&parts[0], (struct tm_span){item.ptr, split}, &tree->arena);
	compile(&parts[1], system ? tm_span_after(item, split + 1) : item, &tree->arena);
	if (tree->arena.failed)
		rc = tm_fail_memory(err);
	else if (!mark(set, system, &parts[1], false, tree->events) &&
	         !mark(set, system, &parts[1], true, tree->events))
		rc = no_such_event(tree, item, parts[1].text, set, err);
	for (size_t i = 0; i < TM_COUNT(parts); i++)
		if (parts[i].is_regex)
			regfree(&parts[i].regex);
	return rc;
}

int tm_filter_find_events(struct tm_filter_tree *tree, struct tm_span list,
                          const struct tm_fileset *set, struct tm_error *err)
{
	tree->events = tm_arena_alloc(&tree->arena, set->event_count, sizeof(bool));
	if (!tree->events)
		return tm_fail_memory(err);
	for (;;) {
		size_t len = TM_MIN(strcspn(list.ptr, ","), list.len);

		TM_TRY(find_item(tree, tm_span_trim((struct tm_span){list.ptr, len}), set, err));
		if (len == list.len)
			return 0;
		list = tm_span_after(list, len + 1);
	}
}

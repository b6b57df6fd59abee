#include "event/printfmt/registry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/input.h"

#define MAX_BTF TM_MIB(256)

int tm_registry_create(struct tm_registry **ret, struct tm_error *err)
{
	struct tm_registry *registry = calloc(1, sizeof(*registry));

	if (!registry)
		return tm_fail_memory(err);
	*ret = registry;
	return 0;
}

void tm_registry_free(struct tm_registry *registry)
{
	if (!registry)
		return;
	tm_intern_free(&registry->names);
	tm_buf_free(&registry->entries);
	tm_arena_free(&registry->arena);
	tm_btf_free(&registry->btf);
	free(registry);
}

static size_t name_length(const char *text)
{
	size_t len = 0;

	while (pf_is_alnum(text[len]) || text[len] == '_')
		len++;
	return pf_is_digit(text[0]) ? 0 : len;
}

/* The name is the first @len bytes of that in @entry. */
static int add(struct tm_registry *registry, struct pf_entry entry, size_t len,
               struct tm_error *err)
{
	struct tm_arena *arena = &registry->arena;

	if (!len || len != name_length(entry.name))
		return tm_fail(err, TM_ERR_USAGE, "\"%s\" is not a name in C", entry.name);
	if (entry.text)
		entry.text = tm_arena_copy(arena, entry.text, strlen(entry.text));
	if (entry.parameters)
		entry.parameters = tm_arena_copy(arena, entry.parameters, strlen(entry.parameters));
	if (arena->failed || !tm_buf_reserve(&registry->entries, sizeof(entry)))
		return tm_fail_memory(err);
	uint32_t id = tm_intern_add(&registry->names, entry.name, len);

	if (id == TM_INTERN_NONE)
		return tm_fail_memory(err);
	if (id == TM_BUF_COUNT(&registry->entries, struct pf_entry))
		registry->entries.len += sizeof(entry);
	entry.name = tm_intern_get(&registry->names, id).ptr;
	entry.in_tracecmd = !entry.is_call;
	((struct pf_entry *)registry->entries.data)[id] = entry;
	return 0;
}

/* Nothing, or names between commas in parentheses. */
static bool are_parameters(const char *text)
{
	if (!*text || !strcmp(text, "()"))
		return true;
	for (char separator = '('; *text == separator; separator = ',') {
		text += 1 + strspn(text + 1, " ");
		if (!name_length(text))
			return false;
		text += name_length(text);
		text += strspn(text, " ");
		if (!strcmp(text, ")"))
			return true;
	}
	return false;
}

int tm_registry_define(struct tm_registry *registry, const char *head, const char *body,
                       struct tm_error *err)
{
	size_t len = strcspn(head, "(");
	struct pf_entry entry = {.name = head,
	                         .macro = tm_pf_expand_text,
	                         .text = body,
	                         .parameters = head + len,
	                         .is_call = head[len] != '\0'};
	struct tm_buf tokens = {0};
	const char *problem = tm_pf_lex(tm_span_of(body), &tokens);

	tm_buf_free(&tokens);
	if (!are_parameters(entry.parameters))
		return tm_fail(err, TM_ERR_USAGE, "\"%s\" is not like NAME or NAME(a, b)", head);
	if (problem)
		return tm_fail(err, TM_ERR_USAGE, "the body of %s is not C: %s", head, problem);
	return add(registry, entry, len, err);
}

int tm_registry_add_constant(struct tm_registry *registry, const char *name, int64_t value,
                             struct tm_error *err)
{
	char body[64];
	struct pf_entry entry = {
	    .name = name, .macro = tm_pf_expand_text, .text = body, .parameters = ""};

	snprintf(body, sizeof(body), "(%s)%#" PRIx64, value == (int32_t)value ? "int" : "long long",
	         (uint64_t)value);
	return add(registry, entry, strlen(name), err);
}

int tm_registry_add_function(struct tm_registry *registry, const char *name, const char *type,
                             tm_function function, void *context, struct tm_error *err)
{
	struct pf_entry entry = PF_FUNCTION(type, name, function, 0, false);

	if (!function || !type)
		return tm_fail(err, TM_ERR_USAGE, "%s needs a function and a type", name);
	entry.context = context;
	return add(registry, entry, strlen(name), err);
}

int tm_registry_add_macro(struct tm_registry *registry, const char *name, tm_macro macro,
                          void *context, struct tm_error *err)
{
	struct pf_entry entry = PF_MACRO(name, macro, 0, false);

	if (!macro)
		return tm_fail(err, TM_ERR_USAGE, "%s needs a function", name);
	entry.context = context;
	return add(registry, entry, strlen(name), err);
}

static int read_all(const struct tm_input *input, struct tm_buf *out, struct tm_error *err)
{
	if (input->size > MAX_BTF)
		return tm_fail(err, TM_ERR_LIMIT, "%s: too large for BTF", input->name);
	void *data = tm_buf_extend(out, (size_t)input->size);

	return data ? tm_input_read(input, 0, data, out->len, err) : tm_fail_memory(err);
}

int tm_registry_add_btf(struct tm_registry *registry, const char *path, struct tm_error *err)
{
	struct tm_progress progress = {0};
	struct tm_input input;
	struct tm_buf data = {0};
	int rc = tm_input_open(&input, path, &progress, err);

	if (!rc)
		rc = read_all(&input, &data, err);
	if (!rc)
		rc = tm_btf_add(&registry->btf, input.name, &data, err);
	tm_buf_free(&data);
	tm_input_close(&input);
	return rc;
}

const struct pf_entry *tm_pf_find_entry(const struct tm_registry *registry, struct tm_span name)
{
	const struct pf_entry *lists[] = {tm_pf_trace_helpers(), tm_pf_compiler_helpers(),
	                                  tm_pf_driver_helpers()};
	uint32_t id = registry ? tm_intern_find(&registry->names, name.ptr, name.len) : TM_INTERN_NONE;

	if (id != TM_INTERN_NONE)
		return (const struct pf_entry *)registry->entries.data + id;
	for (size_t i = 0; i < TM_COUNT(lists); i++)
		for (const struct pf_entry *entry = lists[i]; entry->name; entry++)
			if (tm_span_is(name, entry->name))
				return entry;
	return NULL;
}

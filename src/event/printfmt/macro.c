/* A call of a name in the registry: what its macro can ask, and how it answers. */
#include "event/printfmt/registry.h"

/* Split what the next parentheses enclose at its commas. */
static void split_arguments(struct pf_compiler *c, struct tm_buf *args)
{
	tm_pf_expect(c, '(');
	if (tm_pf_accept(c, ')'))
		return;
	do {
		struct pf_range range = {c->tokens.at, NULL};

		while (tm_pf_peek(c, 0)->kind != ',' && tm_pf_peek(c, 0)->kind != ')' && !c->problem)
			tm_pf_skip(c);
		range.end = c->tokens.at;
		tm_buf_add(args, &range, sizeof(range));
	} while (tm_pf_accept(c, ','));
	tm_pf_expect(c, ')');
}

struct pf_node *tm_pf_parse_call(struct pf_compiler *c, const struct pf_entry *entry)
{
	struct tm_buf args = {0};

	if (entry->is_call)
		split_arguments(c, &args);
	struct tm_macro_call call = {c, entry, args.data, TM_BUF_COUNT(&args, struct pf_range), NULL};

	c->defeats_tracecmd |= !entry->in_tracecmd;
	if (call.count < entry->least)
		tm_pf_fail(c, "%s() has too few arguments", entry->name);
	if (!c->problem && !args.failed)
		entry->macro(entry->context, &call);
	tm_pf_release(c, &args);
	return call.result && !c->problem ? call.result : tm_pf_fail(c, "%s has no value", entry->name);
}

struct pf_node *tm_pf_argument(struct tm_macro_call *call, size_t index)
{
	if (index >= call->count)
		return tm_pf_fail(call->compiler, "%s() has too few arguments", call->entry->name);
	return tm_pf_expression_in(call->compiler, call->args[index]);
}

static struct tm_span text_of(struct pf_range range)
{
	if (range.at == range.end)
		return tm_span_of("");
	struct tm_span first = range.at->text, last = range.end[-1].text;

	return (struct tm_span){first.ptr, (size_t)(last.ptr - first.ptr) + last.len};
}

size_t tm_macro_count(const struct tm_macro_call *call)
{
	return call->count;
}

const char *tm_macro_text(struct tm_macro_call *call, size_t index)
{
	return index < call->count ? tm_pf_string(call->compiler, text_of(call->args[index])) : "";
}

bool tm_macro_argument(struct tm_macro_call *call, size_t index, struct tm_macro_argument *ret)
{
	struct pf_compiler *c = call->compiler;

	if (c->problem)
		return false;
	const struct pf_node *node = tm_pf_argument(call, index);

	if (c->problem) {
		/* The macro may go on, unless the failure was one of resources. */
		if (!c->error.code && c->budget)
			c->problem = NULL;
		return false;
	}
	*ret = (struct tm_macro_argument){node->type.size, node->type.is_signed,
	                                  pf_is_pointer(node->type), node->op == PF_CONSTANT,
	                                  node->op == PF_CONSTANT ? node->value : 0};
	return true;
}

static void expand(struct tm_macro_call *call, struct tm_span text)
{
	struct pf_compiler *c = call->compiler;

	call->result = tm_pf_expression_in(c, tm_pf_tokens(c, tm_span_of(tm_pf_string(c, text))));
}

void tm_macro_expand(struct tm_macro_call *call, const char *expression)
{
	expand(call, tm_span_of(expression));
}

void tm_macro_fail(struct tm_macro_call *call, const char *reason)
{
	tm_pf_fail(call->compiler, "%s(): %s", call->entry->name, reason);
}

/* The parameters are the tokens of "(a, b)", so every second one is a name. */
static struct tm_span substitute(const struct tm_macro_call *call, struct pf_range parameters,
                                 struct tm_span word)
{
	for (size_t i = 0; i < call->count; i++) {
		struct tm_span name = parameters.at[2 * i + 1].text;

		if (name.len == word.len && !memcmp(name.ptr, word.ptr, word.len))
			return text_of(call->args[i]);
	}
	return word;
}

void tm_pf_expand_text(void *context, struct tm_macro_call *call)
{
	struct pf_compiler *c = call->compiler;
	struct pf_range parameters = tm_pf_tokens(c, tm_span_of(call->entry->parameters));
	struct pf_range body = tm_pf_tokens(c, tm_span_of(call->entry->text));
	size_t wanted = (size_t)(TM_MAX(parameters.end - parameters.at, 1) - 1) / 2;
	struct tm_buf text = {0};

	(void)context;
	if (call->count != wanted)
		tm_pf_fail(c, "%s() takes %zu arguments, not %zu", call->entry->name, wanted, call->count);
	for (; body.at < body.end && !c->problem && text.len <= PF_MAX_TEXT; body.at++) {
		struct tm_span word = substitute(call, parameters, body.at->text);

		tm_buf_add(&text, word.ptr, word.len);
		tm_buf_add_char(&text, ' ');
	}
	expand(call, (struct tm_span){text.data, text.len});
	tm_pf_release(c, &text);
}

void tm_pf_expand_function(void *context, struct tm_macro_call *call)
{
	struct pf_compiler *c = call->compiler;
	struct pf_type type = tm_pf_type_in(c, tm_pf_tokens(c, tm_span_of(call->entry->text)));
	struct pf_node *args[TM_MAX_ARGUMENTS];

	(void)context;
	if (type.kind > PF_POINTER) {
		tm_macro_fail(call, "its type is neither an integer nor `char *`");
		return;
	}
	if (call->count > TM_MAX_ARGUMENTS) {
		tm_macro_fail(call, "too many arguments");
		return;
	}
	for (size_t i = 0; i < call->count; i++) {
		/* `p` is the buffer that the kernel hands to helpers that print. */
		bool is_buffer =
		    tm_span_is(text_of(call->args[i]), "p") && !tm_pf_find_local(c, tm_span_of("p"));

		args[i] =
		    is_buffer ? tm_pf_constant(c, PF_INT, 0) : tm_pf_promote(c, tm_pf_argument(call, i));
	}
	call->result = tm_pf_fold_call(c, call->entry, type, args, call->count);
}

void tm_result_set_number(struct tm_result *result, uint64_t number)
{
	result->number = number;
}

void tm_result_add_text(struct tm_result *result, const char *text, size_t len)
{
	if (result->is_text)
		tm_buf_add(result->run->out, text, len);
}

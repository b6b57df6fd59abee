/* What may stand inside ({ ... }). There are no loops, so every format comes to an end. */
#include "event/printfmt/compiler.h"

static struct pf_node *parse_statement(struct pf_compiler *c);

static void append(struct tm_buf *list, struct pf_node *node)
{
	tm_buf_add(list, &node, sizeof(struct pf_node *));
}

/* Frees @list. */
static struct pf_node *gather(struct pf_compiler *c, enum pf_op op, struct pf_type type,
                              struct tm_buf *list)
{
	struct pf_node *node =
	    tm_pf_node(c, op, type, list->data, TM_BUF_COUNT(list, struct pf_node *));

	tm_pf_release(c, list);
	return node;
}

static struct pf_node *nothing(struct pf_compiler *c)
{
	return tm_pf_node(c, PF_BLOCK, PF_NO_TYPE, NULL, 0);
}

struct pf_node *tm_pf_find_local(struct pf_compiler *c, struct tm_span name)
{
	for (size_t slot = c->local_count; slot-- > 0;) {
		const struct pf_local *local = &c->locals[slot];

		if (local->name.len != name.len || memcmp(local->name.ptr, name.ptr, name.len) != 0)
			continue;
		if (local->items)
			return tm_pf_copy(c, local->items);
		struct pf_node *node = tm_pf_node(c, PF_LOCAL, local->type, NULL, 0);

		node->value = slot;
		node->has_bytes = pf_is_pointer(local->type);
		return node;
	}
	return NULL;
}

struct pf_node *tm_pf_assign(struct pf_compiler *c, struct pf_node *local, struct pf_node *value)
{
	if (local->op != PF_LOCAL)
		return tm_pf_fail(c, "it assigns to something other than a local number or pointer");
	uint64_t slot = local->value;
	struct pf_type type = local->type;
	struct pf_node *node = tm_pf_node(c, PF_ASSIGN, type, PF_KIDS(tm_pf_cast(c, value, type)));

	node->value = slot;
	node->has_bytes = pf_is_pointer(type);
	return node;
}

/* [] = {a, b, c}. Nothing can change the items, so they take the place of the name. */
static struct pf_node *parse_items(struct pf_compiler *c, struct pf_type item)
{
	struct pf_type type = tm_pf_pointer_to(c, item);
	struct tm_buf list = {0};

	tm_pf_skip(c);
	tm_pf_expect(c, '=');
	tm_pf_expect(c, '{');
	do {
		append(&list, tm_pf_cast(c, tm_pf_parse_assignment(c), item));
	} while (tm_pf_accept(c, ',') && tm_pf_peek(c, 0)->kind != '}');
	tm_pf_expect(c, '}');
	type.kind = type.target ? PF_ARRAY : type.kind;
	type.size = item.size * (uint32_t)TM_BUF_COUNT(&list, struct pf_node *);
	return gather(c, PF_LIST, type, &list);
}

/* With @is_automatic, or a typedef that nothing defines, the type is that of the first value. */
static struct pf_node *parse_declarator(struct pf_compiler *c, struct pf_type type,
                                        bool is_automatic)
{
	struct pf_local local = {.type = tm_pf_parse_pointers(c, type)};
	struct pf_node *value = NULL;

	local.name = tm_pf_peek(c, 0)->text;
	if (!tm_pf_accept(c, PF_NAME))
		return tm_pf_unexpected(c, "a name");
	if (local.type.kind == PF_STRUCT)
		return tm_pf_fail(c, "it needs the members of `%s`, which the kernel alone knows",
		                  local.type.name ? local.type.name : "a struct");
	if (tm_pf_peek(c, 0)->kind == '[' && local.type.kind <= PF_POINTER)
		local.items = parse_items(c, local.type);
	else if (tm_pf_accept(c, '='))
		value = tm_pf_parse_assignment(c);
	if (value && (is_automatic || local.type.kind == PF_TYPEDEF)) {
		value = value->type.kind > PF_POINTER ? tm_pf_promote(c, value) : value;
		local.type = value->type;
	}
	if (local.type.kind > PF_POINTER)
		return tm_pf_fail(c, "the type of a variable is not known");
	if (c->local_count == PF_MAX_LOCALS)
		return tm_pf_fail(c, "it has too many variables");
	c->locals[c->local_count++] = local;
	c->has_locals = true;
	return value ? tm_pf_assign(c, tm_pf_find_local(c, local.name), value) : nothing(c);
}

static struct pf_node *parse_declaration(struct pf_compiler *c)
{
	bool is_automatic = tm_pf_accept_word(c, "__auto_type");
	struct pf_type type = is_automatic ? PF_INT : tm_pf_parse_base_type(c);
	struct tm_buf list = {0};

	do {
		append(&list, parse_declarator(c, type, is_automatic));
	} while (tm_pf_accept(c, ','));
	tm_pf_expect(c, ';');
	return gather(c, PF_BLOCK, PF_NO_TYPE, &list);
}

static struct pf_node *parse_in_parentheses(struct pf_compiler *c)
{
	tm_pf_expect(c, '(');
	struct pf_node *node = tm_pf_parse_expression(c);

	tm_pf_expect(c, ')');
	return node;
}

static struct pf_node *parse_if(struct pf_compiler *c)
{
	struct pf_node *condition = parse_in_parentheses(c);
	struct pf_node *yes = tm_pf_cast(c, parse_statement(c), PF_NO_TYPE);
	struct pf_node *no = tm_pf_accept_word(c, "else") ? parse_statement(c) : nothing(c);

	return tm_pf_choice(c, condition, yes, tm_pf_cast(c, no, PF_NO_TYPE));
}

static struct pf_node *parse_case(struct pf_compiler *c, struct pf_type type)
{
	struct pf_node *node = tm_pf_cast(c, tm_pf_parse_assignment(c), type);

	tm_pf_expect(c, ':');
	if (node->op != PF_CONSTANT && node->op != PF_UNKNOWN)
		return tm_pf_fail(c, "a case is not constant");
	/* A case that is not known keeps a `missing`, and makes the whole switch unknown. */
	if (node->op == PF_CONSTANT)
		node->op = PF_CASE;
	return node;
}

static struct pf_node *parse_switch(struct pf_compiler *c)
{
	struct pf_node *value = tm_pf_promote(c, parse_in_parentheses(c));
	size_t outer_locals = c->local_count;
	struct tm_buf list = {0};

	append(&list, value);
	tm_pf_expect(c, '{');
	c->switches++;
	while (!c->problem && !tm_pf_accept(c, '}')) {
		if (tm_pf_accept_word(c, "case")) {
			append(&list, parse_case(c, value->type));
		} else if (tm_pf_accept_word(c, "default")) {
			tm_pf_expect(c, ':');
			append(&list, tm_pf_node(c, PF_DEFAULT, PF_NO_TYPE, NULL, 0));
		} else {
			append(&list, tm_pf_cast(c, parse_statement(c), PF_NO_TYPE));
		}
	}
	c->switches--;
	c->local_count = outer_locals;
	return gather(c, PF_SWITCH, PF_NO_TYPE, &list);
}

/* do ... while (0), in which macros wrap their statements. It is a switch with only a default. */
static struct pf_node *parse_do(struct pf_compiler *c)
{
	c->switches++;
	struct pf_node *body = tm_pf_cast(c, parse_statement(c), PF_NO_TYPE);

	c->switches--;
	if (!tm_pf_accept_word(c, "while"))
		return tm_pf_unexpected(c, "`while`");
	struct pf_node *again = parse_in_parentheses(c);

	tm_pf_expect(c, ';');
	if (again->op != PF_CONSTANT || again->value)
		return tm_pf_fail(c, "it has a loop");
	struct pf_node *label = tm_pf_node(c, PF_DEFAULT, PF_NO_TYPE, NULL, 0);

	return tm_pf_node(c, PF_SWITCH, PF_NO_TYPE, PF_KIDS(again, label, body));
}

/* These do nothing when the code runs. */
static bool skip_assertion(struct pf_compiler *c)
{
	if (!tm_pf_accept_word(c, "_Static_assert") && !tm_pf_accept_word(c, "extern") &&
	    !(tm_pf_accept_word(c, "__attribute__")))
		return false;
	while (tm_pf_peek(c, 0)->kind != ';' && tm_pf_peek(c, 0)->kind != '}' &&
	       tm_pf_peek(c, 0)->kind != PF_END)
		tm_pf_skip(c);
	return true;
}

static struct pf_node *parse_simple_statement(struct pf_compiler *c)
{
	struct pf_node *node;

	if (tm_pf_accept_word(c, "break"))
		node = c->switches ? tm_pf_node(c, PF_BREAK, PF_NO_TYPE, NULL, 0)
		                   : tm_pf_fail(c, "it has a break outside a switch");
	else if (skip_assertion(c) || tm_pf_peek(c, 0)->kind == ';')
		node = nothing(c);
	else
		node = tm_pf_parse_expression(c);
	tm_pf_expect(c, ';');
	return node;
}

static struct pf_node *parse_any_statement(struct pf_compiler *c)
{
	const struct pf_token *first = tm_pf_peek(c, 0);

	if (first->kind == '{')
		return tm_pf_parse_block(c);
	if (tm_pf_accept_word(c, "if"))
		return parse_if(c);
	if (tm_pf_accept_word(c, "switch"))
		return parse_switch(c);
	if (tm_pf_accept_word(c, "do"))
		return parse_do(c);
	if (tm_pf_accept_word(c, "for") || tm_pf_accept_word(c, "while") ||
	    tm_pf_accept_word(c, "goto"))
		return tm_pf_fail(c, "it has a loop");
	bool two_names = first->kind == PF_NAME && tm_pf_peek(c, 1)->kind == PF_NAME &&
	                 !tm_span_is(first->text, "extern") && !tm_span_is(first->text, "sizeof");

	return two_names || tm_pf_starts_type(c, 0) ? parse_declaration(c) : parse_simple_statement(c);
}

static struct pf_node *parse_statement(struct pf_compiler *c)
{
	if (!tm_pf_descend(c))
		return tm_pf_unexpected(c, "a statement");
	struct pf_node *node = parse_any_statement(c);

	c->depth--;
	return node;
}

struct pf_node *tm_pf_parse_block(struct pf_compiler *c)
{
	size_t outer_locals = c->local_count;
	struct pf_node *last = nothing(c);
	struct tm_buf list = {0};

	c->defeats_tracecmd = true;
	tm_pf_expect(c, '{');
	while (!c->problem && !tm_pf_accept(c, '}')) {
		last = parse_statement(c);
		append(&list, last);
	}
	c->local_count = outer_locals;
	struct pf_node *node = gather(c, PF_BLOCK, last->type, &list);

	node->has_bytes = last->has_bytes;
	return node;
}

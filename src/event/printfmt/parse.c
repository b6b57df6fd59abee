/* C's expressions, with GCC's additions. */
#include "event/printfmt/registry.h"

static struct pf_node *parse_unary(struct pf_compiler *c);

static bool take_digits(struct tm_span *text, unsigned base, uint64_t *ret)
{
	if (base >= 10)
		return tm_span_number(text, base, ret);
	for (*ret = 0; text->len && (unsigned)(*text->ptr - '0') < base;
	     *text = tm_span_after(*text, 1))
		if (__builtin_mul_overflow(*ret, base, ret) ||
		    __builtin_add_overflow(*ret, *text->ptr - '0', ret))
			return false;
	return true;
}

/* Its type is the first, from what its suffix asks for, that can hold it. */
static struct pf_node *number(struct pf_compiler *c, struct tm_span whole)
{
	struct tm_span text = whole;
	unsigned base = tm_span_skip(&text, "0x") || tm_span_skip(&text, "0X")   ? 16
	                : tm_span_skip(&text, "0b") || tm_span_skip(&text, "0B") ? 2
	                : text.ptr[0] == '0'                                     ? 8
	                                                                         : 10;
	unsigned longs = 0, unsigneds = 0;
	uint64_t value;
	bool is_valid = take_digits(&text, base, &value);

	for (size_t i = 0; i < text.len; i++) {
		longs += (text.ptr[i] | 0x20) == 'l';
		unsigneds += (text.ptr[i] | 0x20) == 'u';
	}
	if (!is_valid || longs + unsigneds != text.len || longs > 2 || unsigneds > 1)
		return tm_pf_fail(c, "`%.*s` is no integer", (int)TM_MIN(whole.len, 60), whole.ptr);
	unsigned size = longs == 2 ? 8 : longs ? c->target->abi.long_size : 4;

	if (value > (base == 10 && !unsigneds ? INT32_MAX : UINT32_MAX))
		size = 8;
	return tm_pf_constant(c, pf_integer(size, !unsigneds && value <= pf_ones(size) / 2), value);
}

/* A character, or strings in a row. */
static struct pf_node *parse_quoted(struct pf_compiler *c)
{
	bool is_string = tm_pf_peek(c, 0)->kind == PF_QUOTED;
	struct tm_buf text = {0};
	struct pf_node *node;

	do {
		struct tm_span quoted = tm_pf_next(c)->text;

		tm_pf_unescape((struct tm_span){quoted.ptr + 1, quoted.len - 2}, &text);
	} while (is_string && tm_pf_peek(c, 0)->kind == PF_QUOTED);
	if (is_string) {
		const char *bytes = text.len ? text.data : "";

		node = tm_pf_literal(c, (struct tm_span){bytes, strnlen(bytes, text.len)});
	} else if (text.len == 1) {
		node = tm_pf_constant(c, PF_INT, tm_load(text.data, 1, tm_pf_char(c).is_signed, false));
	} else {
		node = tm_pf_fail(c, "a character constant is not one character");
	}
	tm_pf_release(c, &text);
	return node;
}

static bool has_lower_case(struct tm_span name)
{
	for (size_t i = 0; i < name.len; i++)
		if (name.ptr[i] >= 'a')
			return true;
	return false;
}

/* A name that only the traced kernel defines. Of a variable, the trace cannot hold the value. */
static struct pf_node *kernel_name(struct pf_compiler *c, struct tm_span name)
{
	const struct tm_btf_name *found = tm_pf_find_btf(c, name, false);
	uint64_t address;

	if (found && found->kind == TM_BTF_CONSTANT)
		return tm_pf_constant(c, pf_integer(found->size, found->is_signed), found->value);
	if (has_lower_case(name) &&
	    tm_symbols_address(tm_catalog_symbols(c->target->catalog), name, &address))
		return tm_pf_constant(c, tm_pf_pointer_to(c, PF_NO_TYPE), address);
	const char *missing = tm_pf_string(c, name);

	return tm_pf_unknown(c, (struct pf_type){.kind = PF_TYPEDEF, .name = missing}, missing);
}

static struct pf_node *parse_name(struct pf_compiler *c)
{
	struct tm_span name = tm_pf_next(c)->text;
	bool is_call = tm_pf_peek(c, 0)->kind == '(';

	if (tm_span_is(name, "REC"))
		return tm_pf_node(c, PF_RECORD, PF_NO_TYPE, NULL, 0);
	struct pf_node *node = tm_pf_find_local(c, name);

	if (node)
		return node;
	const struct pf_entry *entry = tm_pf_find_entry(c->registry, name);

	if (entry && (is_call || !entry->is_call))
		return tm_pf_parse_call(c, entry);
	if (!is_call)
		return kernel_name(c, name);
	tm_pf_skip(c);
	node = tm_pf_unknown(c, tm_pf_long(c, false), tm_pf_string(c, name));
	node->needs_code = c->defeats_tracecmd = true;
	return node;
}

static struct pf_node *parse_primary(struct pf_compiler *c)
{
	switch (tm_pf_peek(c, 0)->kind) {
	case PF_NUMBER:
		return number(c, tm_pf_next(c)->text);
	case PF_CHARACTER:
	case PF_QUOTED:
		return parse_quoted(c);
	case PF_NAME:
		return parse_name(c);
	case '(':
		tm_pf_next(c);
		struct pf_node *node =
		    tm_pf_peek(c, 0)->kind == '{' ? tm_pf_parse_block(c) : tm_pf_parse_expression(c);

		tm_pf_expect(c, ')');
		return node;
	default:
		return tm_pf_unexpected(c, "a value");
	}
}

/* A field may be named like a.b, and the word behind a dynamic one is __data_loc_NAME. */
static struct pf_node *parse_field(struct pf_compiler *c, struct tm_span name)
{
	const struct tm_field *field = tm_pf_find_field(c, name);

	for (int dots = 0; !field && dots < 8 && tm_pf_accept(c, '.'); dots++) {
		struct tm_span member = tm_pf_peek(c, 0)->text;

		if (tm_pf_accept(c, PF_NAME))
			name.len = (size_t)(member.ptr - name.ptr) + member.len;
		field = tm_pf_find_field(c, name);
	}
	if (field && field->place >= TM_PLACE_DATA_LOC)
		return tm_pf_view(c, field, pf_integer(field->width, field->is_signed));
	if (!field && (tm_span_skip(&name, "__data_loc_") || tm_span_skip(&name, "__rel_loc_")))
		field = tm_pf_find_field(c, name);
	if (!field)
		return tm_pf_fail(c, "it has no field `%.*s`", (int)TM_MIN(name.len, 60), name.ptr);
	return tm_pf_field(c, field);
}

static struct pf_node *parse_member(struct pf_compiler *c, struct pf_node *node)
{
	struct tm_span name = tm_pf_peek(c, 0)->text;

	if (!tm_pf_accept(c, PF_NAME))
		return tm_pf_unexpected(c, "a member");
	if (node->op == PF_RECORD)
		return parse_field(c, name);
	if (node->op == PF_COMPOUND && tm_span_is(name, node->text.ptr))
		return &node->kids[0];
	const char *missing = node->missing;
	bool needs_code = node->needs_code;

	if (!missing)
		missing =
		    tm_arena_printf(&c->scratch, "the member %.*s", (int)TM_MIN(name.len, 60), name.ptr);
	node = tm_pf_unknown(c, tm_pf_long(c, false), missing);
	node->needs_code = needs_code;
	return node;
}

/* ++ or --, which is the assignment `+= 1` or `-= 1`. */
static struct pf_node *step(struct pf_compiler *c, uint32_t kind, struct pf_node *node)
{
	struct pf_node *sum =
	    tm_pf_binary(c, kind & 0xff, tm_pf_copy(c, node), tm_pf_constant(c, PF_INT, 1));

	return tm_pf_assign(c, node, sum);
}

static bool is_step(uint32_t kind)
{
	return kind == PF_PAIR('+', '+') || kind == PF_PAIR('-', '-');
}

static struct pf_node *parse_postfix(struct pf_compiler *c, struct pf_node *node)
{
	for (;;) {
		uint32_t kind = tm_pf_peek(c, 0)->kind;

		if (tm_pf_accept(c, '.') || tm_pf_accept(c, PF_PAIR('-', '>'))) {
			node = parse_member(c, node);
		} else if (tm_pf_accept(c, '[')) {
			node = tm_pf_index(c, node, tm_pf_parse_expression(c));
			tm_pf_expect(c, ']');
		} else if (is_step(kind) && tm_pf_accept(c, kind)) {
			struct pf_type type = node->type;
			struct pf_node *after = step(c, kind, node);
			uint32_t back = kind == PF_PAIR('+', '+') ? '-' : '+';

			node = tm_pf_cast(c, tm_pf_binary(c, back, after, tm_pf_constant(c, PF_INT, 1)), type);
		} else {
			return node;
		}
	}
}

/* {.member = value} or {value}, after its type. */
static struct pf_node *parse_compound(struct pf_compiler *c, struct pf_type type)
{
	struct tm_span member = {NULL, 0};

	c->defeats_tracecmd = true;
	tm_pf_expect(c, '{');
	if (tm_pf_accept(c, '.')) {
		member = tm_pf_next(c)->text;
		tm_pf_expect(c, '=');
	}
	struct pf_node *node = tm_pf_parse_assignment(c);

	tm_pf_accept(c, ',');
	tm_pf_expect(c, '}');
	if (!member.len)
		return tm_pf_cast(c, node, type);
	node = tm_pf_node(c, PF_COMPOUND, type, PF_KIDS(node));
	node->text = tm_span_of(tm_pf_string(c, member));
	return node;
}

/* Whether a type in parentheses comes next. For a name that is not known, what follows tells. */
static bool is_cast(struct pf_compiler *c)
{
	if (tm_pf_peek(c, 0)->kind != '(' || tm_pf_peek(c, 1)->kind != PF_NAME)
		return false;
	if (tm_pf_starts_type(c, 1))
		return true;
	size_t close = 2;

	while (close < 8 && tm_pf_peek(c, close)->kind == '*')
		close++;
	uint32_t next = tm_pf_peek(c, close + 1)->kind;
	bool starts_value = (next >= PF_NAME && next <= PF_QUOTED) || next == '(' || next == '{' ||
	                    next == '~' || next == '!';

	return tm_pf_peek(c, close)->kind == ')' && (close > 2 || starts_value);
}

static struct pf_type parse_cast_type(struct pf_compiler *c)
{
	tm_pf_expect(c, '(');
	struct pf_type type = tm_pf_parse_type(c);

	tm_pf_expect(c, ')');
	return type;
}

static struct pf_node *parse_sizeof(struct pf_compiler *c)
{
	struct tm_span first = tm_pf_peek(c, 1)->text;

	c->defeats_tracecmd |= !tm_span_is(first, "int") && !tm_span_is(first, "long") &&
	                       !tm_span_is(first, "unsigned") && !tm_span_is(first, "REC");
	return tm_pf_size_of(c, is_cast(c) ? parse_cast_type(c) : parse_unary(c)->type);
}

static struct pf_node *parse_prefixed(struct pf_compiler *c)
{
	uint32_t kind = tm_pf_peek(c, 0)->kind;

	if (tm_pf_accept_word(c, "sizeof"))
		return parse_sizeof(c);
	if (tm_pf_accept_word(c, "__extension__"))
		return parse_unary(c);
	if (kind > ' ' && kind < 0x7f && strchr("+-~!*&", (int)kind) && tm_pf_accept(c, kind))
		return tm_pf_unary(c, kind, parse_unary(c));
	if (is_step(kind) && tm_pf_accept(c, kind))
		return step(c, kind, parse_unary(c));
	if (!is_cast(c))
		return parse_postfix(c, parse_primary(c));
	struct pf_type type = parse_cast_type(c);

	if (tm_pf_peek(c, 0)->kind == '{')
		return parse_postfix(c, parse_compound(c, type));
	return tm_pf_cast(c, parse_unary(c), type);
}

static struct pf_node *nested(struct pf_compiler *c, struct pf_node *(*parse)(struct pf_compiler *))
{
	if (!tm_pf_descend(c))
		return tm_pf_unexpected(c, "a value");
	struct pf_node *node = parse(c);

	c->depth--;
	return node;
}

static struct pf_node *parse_unary(struct pf_compiler *c)
{
	return nested(c, parse_prefixed);
}

/* 0 for what is no binary operator. */
static int precedence(uint32_t kind)
{
	static const uint32_t levels[][4] = {
	    {PF_PAIR('|', '|')},
	    {PF_PAIR('&', '&')},
	    {'|'},
	    {'^'},
	    {'&'},
	    {PF_PAIR('=', '='), PF_PAIR('!', '=')},
	    {'<', '>', PF_PAIR('<', '='), PF_PAIR('>', '=')},
	    {PF_PAIR('<', '<'), PF_PAIR('>', '>')},
	    {'+', '-'},
	    {'*', '/', '%'},
	};

	for (size_t i = 0; kind != PF_END && i < TM_COUNT(levels); i++)
		for (size_t j = 0; j < TM_COUNT(levels[i]); j++)
			if (levels[i][j] == kind)
				return (int)i + 1;
	return 0;
}

static struct pf_node *parse_binary(struct pf_compiler *c, int above)
{
	struct pf_node *node = parse_unary(c);

	for (int level; (level = precedence(tm_pf_peek(c, 0)->kind)) > above;) {
		uint32_t op = tm_pf_next(c)->kind;

		node = tm_pf_binary(c, op, node, parse_binary(c, level));
	}
	return node;
}

static struct pf_node *parse_conditional(struct pf_compiler *c)
{
	struct pf_node *condition = parse_binary(c, 0);

	if (!tm_pf_accept(c, '?'))
		return condition;
	struct pf_node *yes = tm_pf_peek(c, 0)->kind == ':' ? tm_pf_copy(c, condition)
	                                                    : nested(c, tm_pf_parse_expression);

	tm_pf_expect(c, ':');
	return tm_pf_choice(c, condition, yes, nested(c, parse_conditional));
}

struct pf_node *tm_pf_parse_assignment(struct pf_compiler *c)
{
	struct pf_node *node = parse_conditional(c);
	uint32_t kind = tm_pf_peek(c, 0)->kind;
	/* The operator before the `=`. Comparisons are all taken by now. */
	uint32_t op = kind >> 16 == '=' ? kind & 0xffff : kind >> 8 == '=' ? kind & 0xff : 0;

	if (kind != '=' && !op)
		return node;
	tm_pf_next(c);
	struct pf_node *value = nested(c, tm_pf_parse_assignment);

	return tm_pf_assign(c, node, op ? tm_pf_binary(c, op, tm_pf_copy(c, node), value) : value);
}

struct pf_node *tm_pf_parse_expression(struct pf_compiler *c)
{
	struct pf_node *node = tm_pf_parse_assignment(c);

	while (tm_pf_accept(c, ',')) {
		struct pf_node *last = tm_pf_parse_assignment(c);

		node = tm_pf_node(c, PF_BLOCK, last->type, PF_KIDS(node, last));
		node->has_bytes = last->has_bytes;
	}
	return node;
}

struct pf_node *tm_pf_expression_in(struct pf_compiler *c, struct pf_range range)
{
	struct pf_range outer = c->tokens;

	c->tokens = range;
	struct pf_node *node = nested(c, tm_pf_parse_expression);

	if (tm_pf_peek(c, 0)->kind != PF_END)
		node = tm_pf_unexpected(c, "an operator");
	c->tokens = outer;
	return node;
}

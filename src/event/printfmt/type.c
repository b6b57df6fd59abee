/* The names of C's types and of the kernel's. */
#include "event/printfmt/compiler.h"

/* The size that stands for the kernel's long. */
#define LONG 0

static const struct {
	const char *names; /* each between spaces */
	uint8_t size;
	bool is_signed;
} typedefs[] = {
    {" u8 __u8 uint8_t u_int8_t u_char unchar blk_status_t ", 1, false},
    {" s8 __s8 int8_t ", 1, true},
    {" u16 __u16 uint16_t u_int16_t __le16 __be16 __sum16 u_short ushort umode_t ", 2, false},
    {" s16 __s16 int16_t ", 2, true},
    {" u32 __u32 uint32_t u_int32_t __le32 __be32 __wsum u_int uint gfp_t fmode_t dev_t uid_t "
     "gid_t blk_opf_t slab_flags_t vm_fault_t __poll_t ",
     4, false},
    {" s32 __s32 int32_t pid_t clockid_t rwf_t __kernel_rwf_t ", 4, true},
    {" u64 __u64 uint64_t u_int64_t __le64 __be64 ", 8, false},
    {" s64 __s64 int64_t loff_t ktime_t time64_t ", 8, true},
    {" size_t __kernel_size_t uintptr_t ulong u_long pgoff_t ", LONG, false},
    {" ssize_t ptrdiff_t intptr_t off_t ", LONG, true},
};

static const char qualifiers[] =
    " const volatile static register restrict __restrict __const "
    "__volatile__ __user __force __iomem __rcu __percpu __extension__ ";
static const char keywords[] = " void char short int long signed __signed__ unsigned bool _Bool "
                               "struct union enum typeof __typeof __typeof__ __typeof_unqual__ ";

static bool is_among(struct tm_span word, const char *list)
{
	const char *end = list + strlen(list);

	for (const char *at = list; word.len && at < end; at++) {
		at = memmem(at, (size_t)(end - at), word.ptr, word.len);
		if (!at)
			break;
		if (at > list && at[-1] == ' ' && at[word.len] == ' ')
			return true;
	}
	return false;
}

struct pf_type tm_pf_long(const struct pf_compiler *c, bool is_signed)
{
	return pf_integer(c->target->abi.long_size, is_signed);
}

/* Its sign depends on the machine, and since Linux 6.2 it has none. Only a field can tell. */
struct pf_type tm_pf_char(const struct pf_compiler *c)
{
	for (size_t i = 0; i < TM_MIN(c->layout->field_count, 64); i++)
		if (!strcmp(c->layout->fields[i].type, "char"))
			return pf_integer(1, c->layout->fields[i].is_signed);
	return pf_integer(1, false);
}

struct pf_type tm_pf_pointer_to(struct pf_compiler *c, struct pf_type target)
{
	struct pf_type *copy = tm_pf_alloc(c, 1, sizeof(*copy));

	if (!copy)
		return tm_pf_long(c, false);
	*copy = target;
	return (struct pf_type){.kind = PF_POINTER, .size = c->target->abi.long_size, .target = copy};
}

/* Of the type that a field's declaration names, which is looked at no sooner than it must be. */
static uint32_t declared_size(struct pf_compiler *c, const char *name)
{
	return tm_pf_type_in(c, tm_pf_tokens(c, tm_span_of(name))).size;
}

struct pf_node *tm_pf_size_of(struct pf_compiler *c, struct pf_type type)
{
	struct pf_type size_type = tm_pf_long(c, false);

	if (!type.size && type.kind == PF_STRUCT && type.name) {
		const struct tm_btf_name *found = tm_pf_find_btf(c, tm_span_of(type.name), true);

		type.size = found ? found->size : 0;
	}
	if (!type.size && type.kind == PF_TYPEDEF)
		type.size = declared_size(c, type.name);
	/* A struct without a name is the kernel's way to assert something and add 0. */
	if (type.size || (type.kind == PF_STRUCT && !type.name))
		return tm_pf_constant(c, size_type, type.size);
	const char *missing =
	    tm_arena_printf(&c->scratch, "sizeof(%s%.60s)", type.kind == PF_STRUCT ? "struct " : "",
	                    type.name ? type.name : "an array");

	return tm_pf_unknown(c, size_type, missing);
}

static struct pf_type from_btf(struct pf_compiler *c, const struct tm_btf_name *found,
                               struct tm_span name)
{
	struct pf_type opaque = {.kind = PF_TYPEDEF, .name = tm_pf_string(c, name)};

	switch (found ? found->kind : TM_BTF_AMBIGUOUS) {
	case TM_BTF_INTEGER:
		return pf_integer(found->size, found->is_signed);
	case TM_BTF_BOOL:
		return (struct pf_type){.kind = PF_BOOL, .size = 1};
	case TM_BTF_POINTER:
		return tm_pf_pointer_to(c, opaque);
	case TM_BTF_OTHER:
		opaque.size = found->size;
		return opaque;
	default:
		return opaque;
	}
}

/* The type of a field that is declared with just that name, or NULL. */
static const struct tm_field *field_of_type(const struct pf_compiler *c, struct tm_span name)
{
	for (size_t i = 0; i < TM_MIN(c->layout->field_count, 64); i++) {
		const struct tm_field *field = &c->layout->fields[i];

		if (field->kind == TM_FIELD_INT && tm_span_is(name, field->type))
			return field;
	}
	return NULL;
}

static bool find_typedef(struct pf_compiler *c, struct tm_span name, struct pf_type *ret)
{
	for (size_t i = 0; i < TM_COUNT(typedefs); i++) {
		if (is_among(name, typedefs[i].names)) {
			*ret = typedefs[i].size == LONG ? tm_pf_long(c, typedefs[i].is_signed)
			                                : pf_integer(typedefs[i].size, typedefs[i].is_signed);
			return true;
		}
	}
	const struct tm_field *field = field_of_type(c, name);

	if (field) {
		*ret = pf_integer(field->width, field->is_signed);
		return true;
	}
	const struct tm_btf_name *found = tm_pf_find_btf(c, name, false);

	*ret = from_btf(c, found, name);
	return found && found->kind != TM_BTF_CONSTANT;
}

bool tm_pf_starts_type(struct pf_compiler *c, size_t ahead)
{
	const struct pf_token *token = tm_pf_peek(c, ahead);
	uint32_t next = tm_pf_peek(c, ahead + 1)->kind;
	struct pf_type type;

	if (token->kind != PF_NAME)
		return false;
	if (is_among(token->text, keywords) || is_among(token->text, qualifiers))
		return true;
	return (next == ')' || next == '*' || next == PF_NAME || next == PF_END) &&
	       !tm_span_is(token->text, "REC") && !tm_pf_find_local(c, token->text) &&
	       find_typedef(c, token->text, &type);
}

static void skip_qualifiers(struct pf_compiler *c)
{
	for (;;) {
		if (tm_pf_accept_word(c, "__attribute__"))
			tm_pf_skip(c);
		else if (!is_among(tm_pf_peek(c, 0)->text, qualifiers) || !tm_pf_accept(c, PF_NAME))
			return;
	}
}

static struct pf_type parse_tagged(struct pf_compiler *c, bool is_enum)
{
	const struct pf_token *tag = tm_pf_peek(c, 0);

	if (tag->kind == '{' && !is_enum) {
		/* Only an assertion, whose one member has no name, is known to be empty. */
		bool is_empty =
		    tm_pf_peek(c, 2)->kind == ':' || tm_span_is(tm_pf_peek(c, 1)->text, "_Static_assert");

		tm_pf_skip(c);
		return (struct pf_type){.kind = PF_STRUCT, .name = is_empty ? NULL : "{...}"};
	}
	if (!tm_pf_accept(c, PF_NAME))
		tm_pf_unexpected(c, "a tag");
	if (!is_enum)
		return (struct pf_type){.kind = PF_STRUCT, .name = tm_pf_string(c, tag->text)};
	const struct tm_btf_name *found = tm_pf_find_btf(c, tag->text, true);

	return found ? from_btf(c, found, tag->text) : pf_integer(4, false);
}

static struct pf_type parse_typeof(struct pf_compiler *c)
{
	struct pf_type type = PF_INT;

	c->defeats_tracecmd = true;
	tm_pf_expect(c, '(');
	if (tm_pf_descend(c)) {
		type = tm_pf_starts_type(c, 0) ? tm_pf_parse_type(c) : tm_pf_parse_expression(c)->type;
		c->depth--;
	}
	tm_pf_expect(c, ')');
	return type;
}

/* Words such as "unsigned long int". False if there are none. */
static bool parse_arithmetic(struct pf_compiler *c, struct pf_type *ret)
{
	const struct pf_token *start = c->tokens.at;
	unsigned size = 4, longs = 0;
	bool is_signed = false, is_unsigned = false;

	for (;; skip_qualifiers(c)) {
		if (tm_pf_accept_word(c, "char"))
			size = 1;
		else if (tm_pf_accept_word(c, "short"))
			size = 2;
		else if (tm_pf_accept_word(c, "long"))
			size = longs++ ? 8 : c->target->abi.long_size;
		else if (tm_pf_accept_word(c, "unsigned"))
			is_unsigned = true;
		else if (tm_pf_accept_word(c, "signed") || tm_pf_accept_word(c, "__signed__"))
			is_signed = true;
		else if (!tm_pf_accept_word(c, "int"))
			break;
	}
	*ret = size == 1 && !is_signed && !is_unsigned ? tm_pf_char(c) : pf_integer(size, !is_unsigned);
	return c->tokens.at != start;
}

static struct pf_type parse_named(struct pf_compiler *c)
{
	struct tm_span word = tm_pf_peek(c, 0)->text;
	struct pf_type type = PF_NO_TYPE;

	if (!tm_pf_accept(c, PF_NAME))
		tm_pf_unexpected(c, "a type");
	else if (is_among(word, " bool _Bool "))
		type = (struct pf_type){.kind = PF_BOOL, .size = 1};
	else if (is_among(word, " struct union enum "))
		type = parse_tagged(c, tm_span_is(word, "enum"));
	else if (is_among(word, " typeof __typeof __typeof__ __typeof_unqual__ "))
		type = parse_typeof(c);
	else if (!tm_span_is(word, "void"))
		find_typedef(c, word, &type);
	return type;
}

struct pf_type tm_pf_parse_base_type(struct pf_compiler *c)
{
	struct pf_type type;

	skip_qualifiers(c);
	if (!parse_arithmetic(c, &type))
		type = parse_named(c);
	skip_qualifiers(c);
	return type;
}

struct pf_type tm_pf_parse_pointers(struct pf_compiler *c, struct pf_type type)
{
	for (; tm_pf_accept(c, '*'); skip_qualifiers(c))
		type = tm_pf_pointer_to(c, type);
	return type;
}

struct pf_type tm_pf_parse_type(struct pf_compiler *c)
{
	struct pf_type type = tm_pf_parse_pointers(c, tm_pf_parse_base_type(c));

	/* A pointer to a function: (*)(arguments). */
	if (tm_pf_peek(c, 0)->kind == '(' && tm_pf_peek(c, 1)->kind == '*') {
		tm_pf_skip(c);
		if (tm_pf_peek(c, 0)->kind != '(')
			tm_pf_unexpected(c, "`(`");
		tm_pf_skip(c);
		return tm_pf_pointer_to(c, PF_NO_TYPE);
	}
	return type;
}

struct pf_type tm_pf_type_in(struct pf_compiler *c, struct pf_range range)
{
	struct pf_range outer = c->tokens;

	c->tokens = range;
	struct pf_type type = tm_pf_parse_type(c);

	if (tm_pf_peek(c, 0)->kind != PF_END)
		tm_pf_unexpected(c, "the end of a type");
	c->tokens = outer;
	return type;
}

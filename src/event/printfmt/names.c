#include "event/printfmt/names.h"

#include <stdlib.h>

#include "base/text.h"
#include "event/printfmt/registry.h"

/* The flags that `needing` covers. Any others are tried one by one. */
#define INDEXED 64

struct name {
	uint64_t value;
	struct tm_span text; /* for a flag, with the delimiter before it */
	size_t order;
};

struct pf_names {
	const struct name *names; /* flags as they were listed; symbols by value */
	size_t count;
	size_t room;         /* for anything that it prints */
	uint64_t shown_bits; /* of a value that has no name */
	struct tm_span delimiter;
	/* For each four bits of a value, and each set of them: the flags that need one of the set. */
	uint64_t (*needing)[16];
	unsigned nibbles;
};

/* A table as it is read. */
struct listing {
	struct pf_compiler *compiler;
	struct pf_type type;
	struct tm_span delimiter;
	struct tm_buf names;
	const char *missing;
};

static void add_name(struct listing *listing, uint64_t value, struct tm_span text)
{
	struct name name = {value, text, TM_BUF_COUNT(&listing->names, struct name)};

	if (listing->delimiter.len) {
		struct tm_buf joined = {0};

		tm_buf_add(&joined, listing->delimiter.ptr, listing->delimiter.len);
		tm_buf_add(&joined, text.ptr, text.len);
		name.text = tm_pf_keep_text(listing->compiler, (struct tm_span){joined.data, joined.len});
		tm_pf_release(listing->compiler, &joined);
	}
	tm_buf_add(&listing->names, &name, sizeof(name));
}

/* {value, "name"}. Returns false for one without a name, which ends the table. */
static bool parse_pair(struct listing *listing)
{
	struct pf_compiler *c = listing->compiler;

	tm_pf_expect(c, '{');
	if (tm_pf_accept(c, '}'))
		return false;
	struct pf_node *value = tm_pf_cast(c, tm_pf_parse_assignment(c), listing->type);

	if (tm_pf_accept(c, '}'))
		return false;
	tm_pf_expect(c, ',');
	struct pf_node *name = tm_pf_parse_assignment(c);

	tm_pf_accept(c, ',');
	tm_pf_expect(c, '}');
	if (name->op == PF_CONSTANT && !name->value)
		return false;
	if (value->op == PF_CONSTANT && name->op == PF_LITERAL)
		add_name(listing, value->value, name->text);
	else if (value->op != PF_UNKNOWN && name->op != PF_UNKNOWN)
		tm_pf_fail(c, "a table of names is not constant");
	else if (!listing->missing)
		listing->missing = value->missing ? value->missing : name->missing;
	return !c->problem;
}

static struct pf_names *parse_table(struct tm_macro_call *call, size_t first,
                                    struct listing *listing)
{
	struct pf_compiler *c = call->compiler;
	struct pf_range outer = c->tokens;

	for (size_t i = first; i < call->count; i++) {
		c->tokens = call->args[i];
		if (c->tokens.at != c->tokens.end && !parse_pair(listing))
			break;
	}
	c->tokens = outer;
	struct pf_names *table = tm_arena_alloc(c->arena, 1, sizeof(*table));
	struct name *names = tm_arena_alloc(c->arena, listing->names.len, 1);

	if (table && names) {
		table->names = names;
		table->count = TM_BUF_COUNT(&listing->names, struct name);
		table->delimiter = listing->delimiter;
		table->room = listing->delimiter.len + TM_INT_ROOM + (size_t)2 * PF_PADDING;
		if (table->count)
			memcpy(names, listing->names.data, listing->names.len);
	}
	tm_pf_release(c, &listing->names);
	return names && !c->problem ? table : NULL;
}

static void index_flags(struct pf_compiler *c, struct pf_names *table)
{
	struct name *names = (struct name *)table->names;
	size_t kept = 0;
	uint64_t used = 0;

	for (size_t i = 0; i < table->count; i++) {
		/* To the kernel, a mask of 0 is present in every value. */
		if (names[i].value || c->target->style == TM_STYLE_KERNEL)
			names[kept++] = names[i];
		used |= names[i].value;
		table->room += names[i].text.len;
	}
	table->count = kept;
	table->nibbles = (tm_bit_width(used) + 3) / 4;
	table->needing = tm_arena_alloc(c->arena, table->nibbles, sizeof(*table->needing));
	for (size_t i = 0; table->needing && i < TM_MIN(kept, INDEXED); i++)
		for (unsigned nibble = 0; nibble < table->nibbles; nibble++)
			for (unsigned set = 0; set < 16; set++)
				if (names[i].value >> 4 * nibble & set)
					table->needing[nibble][set] |= 1ULL << i;
}

static int compare(const void *left, const void *right)
{
	const struct name *a = left, *b = right;

	if (a->value != b->value)
		return a->value < b->value ? -1 : 1;
	return (a->order > b->order) - (a->order < b->order);
}

static void index_symbols(struct pf_names *table)
{
	struct name *names = (struct name *)table->names;
	size_t kept = 0, longest = 0;

	qsort(names, table->count, sizeof(*names), compare);
	for (size_t i = 0; i < table->count; i++) {
		longest = TM_MAX(longest, names[i].text.len);
		if (!kept || names[kept - 1].value != names[i].value)
			names[kept++] = names[i];
	}
	table->count = kept;
	table->room += longest;
}

static void expand(struct tm_macro_call *call, enum pf_op op, struct tm_span delimiter)
{
	struct pf_compiler *c = call->compiler;
	struct pf_node *value = tm_pf_argument(call, 0);
	bool is_wide = strstr(call->entry->name, "_u64");
	struct listing listing = {.compiler = c,
	                          .type = is_wide ? pf_integer(8, false) : tm_pf_long(c, false),
	                          .delimiter = delimiter};
	struct pf_names *table = parse_table(call, op == PF_FLAGS ? 2 : 1, &listing);

	if (!table)
		return;
	table->shown_bits =
	    c->target->style == TM_STYLE_KERNEL ? UINT64_MAX : pf_ones(value->type.size);
	if (op == PF_FLAGS)
		index_flags(c, table);
	else
		index_symbols(table);
	struct pf_node *node = tm_pf_fold(c, op, tm_pf_pointer_to(c, tm_pf_char(c)),
	                                  PF_KIDS(tm_pf_cast(c, value, listing.type)));

	if (node->op == op) {
		node->names = table;
		node->has_bytes = true;
		node->has_names = table->count;
		node->missing = node->missing ? node->missing : listing.missing;
	}
	call->result = node;
}

void tm_pf_expand_flags(void *context, struct tm_macro_call *call)
{
	const struct pf_node *delimiter = tm_pf_argument(call, 1);

	(void)context;
	if (delimiter->op == PF_LITERAL)
		expand(call, PF_FLAGS, delimiter->text);
	else if (delimiter->op == PF_CONSTANT && !delimiter->value)
		expand(call, PF_FLAGS, tm_pf_keep_text(call->compiler, tm_span_of("")));
	else
		tm_macro_fail(call, "its delimiter is not constant");
}

void tm_pf_expand_symbolic(void *context, struct tm_macro_call *call)
{
	(void)context;
	expand(call, PF_SYMBOLIC, tm_span_of(""));
}

static char *put_nameless(char *out, const struct pf_names *table, uint64_t value)
{
	out[0] = '0';
	out[1] = 'x';
	return tm_put_hex(out + 2, value & table->shown_bits);
}

/* What is left of a value as its flags are printed. */
struct remainder {
	uint64_t value;
	size_t skip; /* the length of the delimiter until something is printed, and then 0 */
};

static inline char *put_flag(char *out, const struct name *name, struct remainder *left)
{
	if (name->value & ~left->value)
		return out;
	out = pf_put_padded(out, tm_span_after(name->text, left->skip));
	*left = (struct remainder){left->value & ~name->value, 0};
	return out;
}

void tm_pf_print_flags(const struct pf_names *names, uint64_t value, struct pf_run *run)
{
	struct remainder left = {value, names->delimiter.len};
	uint64_t possible = names->count >= INDEXED ? UINT64_MAX : (1ULL << names->count) - 1;
	char *out = tm_buf_reserve(run->out, names->room);

	if (!out)
		return;
	for (unsigned nibble = 0; nibble < names->nibbles; nibble++)
		possible &= ~names->needing[nibble][~value >> 4 * nibble & 15];
	for (; possible && left.value; possible &= possible - 1)
		out = put_flag(out, &names->names[__builtin_ctzll(possible)], &left);
	for (size_t i = INDEXED; i < names->count && left.value; i++)
		out = put_flag(out, &names->names[i], &left);
	if (left.value & names->shown_bits) {
		out = pf_put_padded(out, tm_span_after(names->delimiter, left.skip));
		out = put_nameless(out, names, left.value);
	}
	tm_buf_commit(run->out, out);
}

static const struct name *find(const struct pf_names *table, uint64_t value)
{
	const struct name *names = table->names;

	if (!table->count)
		return NULL;
	/* Most tables count up without a gap. */
	uint64_t guess = value - names[0].value;

	if (guess < table->count && names[guess].value == value)
		return &names[guess];
	for (size_t left = table->count; left > 1; left -= left / 2)
		names += names[left / 2].value <= value ? left / 2 : 0;
	return names->value == value ? names : NULL;
}

void tm_pf_print_symbolic(const struct pf_names *names, uint64_t value, struct pf_run *run)
{
	const struct name *name = find(names, value);
	char *out = tm_buf_reserve(run->out, names->room);

	if (!out)
		return;
	/* The kernel prints the number for an empty name too. */
	if (name && (name->text.len || run->target->style != TM_STYLE_KERNEL)) {
		tm_buf_commit(run->out, pf_put_padded(out, name->text));
		return;
	}
	run->unpadded = run->target->style == TM_STYLE_TRACECMD;
	tm_buf_commit(run->out, put_nameless(out, names, value));
}

/* Making nodes, and doing at once whatever does not depend on a record. */
#include "event/printfmt/compiler.h"

static struct pf_node *stand_in(struct pf_compiler *c)
{
	return tm_pf_fail(c, "it is nested too deeply");
}

static void inherit(struct pf_node *node, const struct pf_node *kid)
{
	node->depth = TM_MAX(node->depth, (uint16_t)(kid->depth + 1));
	node->many_fields |=
	    kid->many_fields || (node->field && kid->field && node->field != kid->field);
	node->has_names |= kid->has_names;
	if (!node->field)
		node->field = kid->field;
	if (!node->missing || (kid->needs_code && !node->needs_code)) {
		node->missing = kid->missing;
		node->needs_code = kid->needs_code;
	}
}

struct pf_node *tm_pf_node(struct pf_compiler *c, enum pf_op op, struct pf_type type,
                           struct pf_node *const *kids, size_t count)
{
	struct pf_node *node =
	    tm_pf_spend(c, count + 1) ? tm_pf_alloc(c, count + 1, sizeof(*node)) : NULL;

	if (!node)
		return stand_in(c);
	*node = (struct pf_node){.op = op, .type = type, .kids = node + 1, .count = (uint32_t)count};
	for (size_t i = 0; i < count; i++) {
		node->kids[i] = *kids[i];
		inherit(node, kids[i]);
	}
	return node->depth > PF_MAX_DEPTH ? stand_in(c) : node;
}

struct pf_node *tm_pf_copy(struct pf_compiler *c, const struct pf_node *node)
{
	struct pf_node *copy = tm_pf_node(c, PF_UNKNOWN, node->type, NULL, 0);

	if (!c->problem)
		*copy = *node;
	return copy;
}

struct pf_node *tm_pf_constant(struct pf_compiler *c, struct pf_type type, uint64_t value)
{
	struct pf_node *node = tm_pf_node(c, PF_CONSTANT, type, NULL, 0);

	node->value = pf_wrap(value, type.size, type.is_signed);
	return node;
}

struct pf_node *tm_pf_literal(struct pf_compiler *c, struct tm_span text)
{
	struct pf_type type = tm_pf_pointer_to(c, tm_pf_char(c));

	if (type.target) {
		type.kind = PF_ARRAY;
		type.size = (uint32_t)text.len + 1;
	}
	struct pf_node *node = tm_pf_node(c, PF_LITERAL, type, NULL, 0);

	node->text = tm_pf_keep_text(c, text);
	node->has_bytes = true;
	return node;
}

struct pf_node *tm_pf_unknown(struct pf_compiler *c, struct pf_type type, const char *missing)
{
	struct pf_node *node = tm_pf_node(c, PF_UNKNOWN, type, NULL, 0);

	node->missing = missing;
	return node;
}

struct pf_node *tm_pf_bits(struct pf_compiler *c, const struct tm_field *field, uint32_t offset,
                           struct pf_type type)
{
	struct pf_node *node = tm_pf_node(c, PF_BITS, type, NULL, 0);
	uint32_t end = offset + type.size, start = TM_MAX(end, 8) - 8;

	node->field = field;
	node->bits = (struct pf_bits){
	    .mask = type.is_signed ? UINT64_MAX : pf_ones(type.size),
	    .offset = start,
	    .end = end,
	    .left = (uint8_t)(8 * (field->big_endian ? offset - start : start + 8 - end)),
	    .right = (uint8_t)(64 - 8 * type.size),
	    .may_lack = field->kind >= TM_FIELD_KERNEL_STACK,
	};
	return node;
}

static bool fuse_cast(struct pf_bits *bits, struct pf_type type)
{
	unsigned wanted = 8 * type.size, held = 64U - bits->right;
	uint64_t ones = pf_ones(type.size);

	if (!type.is_signed) {
		bits->mask &= ones;
		return true;
	}
	if (wanted == 64 || bits->mask <= ones / 2)
		return true;
	if ((bits->mask & ones) != ones)
		return false;
	if (held > wanted) {
		if (bits->left + held - wanted > 63)
			return false;
		bits->left += held - wanted;
		bits->right += held - wanted;
	}
	bits->mask = UINT64_MAX;
	return true;
}

static bool fuse_shift(struct pf_bits *bits, struct pf_type type, uint64_t count)
{
	if (count >= 8ULL * type.size || bits->right + count > 63)
		return false;
	bits->right += count;
	bits->mask = type.is_signed ? (uint64_t)((int64_t)bits->mask >> count) : bits->mask >> count;
	return true;
}

/* Turn an operation on PF_BITS into other PF_BITS, if that can be done. */
static void fuse(struct pf_node *node)
{
	const struct pf_node *first = &node->kids[0], *second = &node->kids[node->count - 1];

	if (node->op == PF_AND && first->op == PF_CONSTANT) {
		first = second;
		second = &node->kids[0];
	}
	if (first->op != PF_BITS || (node->op != PF_CAST && second->op != PF_CONSTANT))
		return;
	struct pf_bits bits = first->bits;

	if (node->op == PF_AND)
		bits.mask &= second->value;
	else if (node->op == PF_CAST ? !fuse_cast(&bits, node->type)
	                             : !fuse_shift(&bits, node->type, second->value))
		return;
	*node = (struct pf_node){.op = PF_BITS, .bits = bits, .type = node->type, .field = node->field};
}

static struct pf_node *evaluate(struct pf_compiler *c, struct pf_node *node)
{
	struct tm_buf out = {0};
	struct pf_run run;

	run.target = c->target;
	run.out = &out;
	run.size = run.limit = run.scratch_len = 0;
	run.unknown = run.leaving = false;
	uint64_t value = tm_pf_eval(node, &run);

	tm_pf_release(c, &out);
	*node = (struct pf_node){
	    .op = run.unknown ? PF_UNKNOWN : PF_CONSTANT, .value = value, .type = node->type};
	return node;
}

struct pf_node *tm_pf_fold(struct pf_compiler *c, enum pf_op op, struct pf_type type,
                           struct pf_node *const *kids, size_t count)
{
	struct pf_node *node = tm_pf_node(c, op, type, kids, count);
	bool is_constant = true;

	if (c->problem)
		return node;
	for (size_t i = 0; i < count; i++) {
		if (kids[i]->op == PF_UNKNOWN) {
			node->op = PF_UNKNOWN;
			node->count = 0;
			return node;
		}
		is_constant &= kids[i]->op == PF_CONSTANT;
	}
	if (is_constant && op < PF_LITERAL && op != PF_LOAD)
		return evaluate(c, node);
	if (op == PF_CAST || op == PF_AND || op == PF_SHIFT_RIGHT)
		fuse(node);
	return node;
}

struct pf_node *tm_pf_fold_call(struct pf_compiler *c, const struct pf_entry *entry,
                                struct pf_type type, struct pf_node *const *kids, size_t count)
{
	struct pf_node *node = tm_pf_fold(c, PF_CALL, type, kids, count);
	bool is_constant = true;

	if (node->op != PF_CALL)
		return node;
	node->entry = entry;
	node->has_bytes = pf_is_pointer(type);
	for (size_t i = 0; i < count; i++)
		is_constant &= kids[i]->op == PF_CONSTANT && !pf_is_pointer(kids[i]->type);
	return is_constant && !node->has_bytes ? evaluate(c, node) : node;
}

void tm_pf_keep(struct pf_compiler *c, const struct pf_node *node, struct pf_node *ret)
{
	struct pf_node *kids = NULL;

	if (node->op >= PF_RECORD)
		tm_pf_fail(c, "it uses a struct or an array as a value");
	if (node->count && tm_pf_spend(c, node->count))
		kids = tm_arena_alloc(c->arena, node->count, sizeof(*kids));
	*ret = *node;
	ret->kids = kids;
	ret->type.target = NULL;
	ret->type.name = ret->missing = NULL;
	ret->address = NULL;
	for (size_t i = 0; kids && i < node->count; i++)
		tm_pf_keep(c, &node->kids[i], &kids[i]);
}

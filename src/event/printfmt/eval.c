#include "base/text.h"
#include "event/printfmt/names.h"
#include "event/printfmt/registry.h"

static uint64_t give_up(struct pf_run *run)
{
	run->unknown = true;
	return 0;
}

static struct tm_value number(uint64_t value)
{
	return (struct tm_value){.number = value};
}

static struct tm_value bytes_at(const char *bytes, size_t size)
{
	return (struct tm_value){.bytes = bytes, .size = size};
}

static uint64_t read_bits(const struct pf_bits *bits, struct pf_run *run)
{
	uint8_t padded[8] = {0};

	if (bits->end > run->size)
		return bits->may_lack ? 0 : give_up(run);
	const uint8_t *payload = run->size < 8 ? memcpy(padded, run->payload, run->size) : run->payload;

	return pf_load_bits(bits, payload, run->target->abi.big_endian);
}

/* Most operands are one of two kinds, which need no call. */
static inline uint64_t operand(const struct pf_node *node, struct pf_run *run)
{
	if (node->op == PF_CONSTANT)
		return node->value;
	if (node->op == PF_BITS && TM_LIKELY(node->bits.offset + 8 <= run->size))
		return pf_load_bits(&node->bits, run->payload, run->target->abi.big_endian);
	return tm_pf_eval(node, run);
}

/* The only kernel memory that a trace holds is the strings of the printk table. */
static struct tm_value follow(const struct pf_node *node, struct pf_run *run)
{
	struct tm_value value = tm_pf_eval_value(node, run);

	if (!value.bytes && node->type.kind == PF_POINTER) {
		struct tm_span text = tm_catalog_string(run->target->catalog, value.number);

		value.bytes = text.ptr;
		value.size = text.ptr ? text.len + 1 : 0;
	}
	return value;
}

static uint64_t load(const struct pf_node *node, struct pf_run *run)
{
	struct tm_value pointer = follow(&node->kids[0], run);

	if (!pointer.bytes || pointer.size < node->type.size)
		return give_up(run);
	return tm_load(pointer.bytes, node->type.size, node->type.is_signed,
	               run->target->abi.big_endian);
}

static uint64_t divide(const struct pf_node *node, uint64_t a, uint64_t b, struct pf_run *run)
{
	bool is_quotient = node->op == PF_DIVIDE;

	if (!b)
		return give_up(run);
	if (!node->type.is_signed)
		return is_quotient ? a / b : a % b;
	if (b == UINT64_MAX)
		return is_quotient ? 0 - a : 0;
	return (uint64_t)(is_quotient ? (int64_t)a / (int64_t)b : (int64_t)a % (int64_t)b);
}

static uint64_t shift(const struct pf_node *node, uint64_t a, uint64_t b, struct pf_run *run)
{
	/* Machines differ in what they make of this. */
	if (b >= 8ULL * node->type.size)
		return give_up(run);
	if (node->op == PF_SHIFT_LEFT)
		return a << b;
	return node->type.is_signed ? (uint64_t)((int64_t)a >> b) : a >> b;
}

static uint64_t binary(const struct pf_node *node, struct pf_run *run)
{
	uint64_t a = operand(&node->kids[0], run), b = operand(&node->kids[1], run);

	switch (node->op) {
	case PF_ADD:
		return a + b;
	case PF_SUBTRACT:
		return a - b;
	case PF_MULTIPLY:
		return a * b;
	case PF_AND:
		return a & b;
	case PF_OR:
		return a | b;
	case PF_XOR:
		return a ^ b;
	case PF_EQUAL:
		return a == b;
	case PF_LESS:
		return node->kids[0].type.is_signed ? (int64_t)a < (int64_t)b : a < b;
	case PF_SHIFT_LEFT:
	case PF_SHIFT_RIGHT:
		return shift(node, a, b, run);
	default:
		return divide(node, a, b, run);
	}
}

/* A text goes to run->out. */
static uint64_t call(const struct pf_node *node, struct pf_run *run)
{
	struct tm_value args[TM_MAX_ARGUMENTS];
	struct tm_result result = {.run = run, .is_text = node->has_bytes};

	for (size_t i = 0; i < node->count; i++) {
		args[i] = follow(&node->kids[i], run);
		args[i].is_signed = node->kids[i].type.is_signed;
	}
	if (run->unknown || !node->entry->function(node->entry->context, args, node->count, &result))
		return give_up(run);
	if (node->type.kind == PF_BOOL)
		return result.number != 0;
	return pf_wrap(result.number, node->type.size, node->type.is_signed);
}

uint64_t tm_pf_eval(const struct pf_node *node, struct pf_run *run)
{
	struct tm_value value;

	switch (node->op) {
	case PF_UNKNOWN:
		return give_up(run);
	case PF_CONSTANT:
		return node->value;
	case PF_BITS:
		return read_bits(&node->bits, run);
	case PF_LOAD:
		return load(node, run);
	case PF_CAST:
		return pf_wrap(operand(&node->kids[0], run), node->type.size, node->type.is_signed);
	case PF_TRUTH:
		value = tm_pf_eval_value(&node->kids[0], run);
		return value.bytes || value.number;
	case PF_NOT:
		return !operand(&node->kids[0], run);
	case PF_AND_THEN:
		return operand(&node->kids[0], run) && operand(&node->kids[1], run);
	case PF_OR_ELSE:
		return operand(&node->kids[0], run) || operand(&node->kids[1], run);
	case PF_EQUAL:
	case PF_LESS:
		return binary(node, run);
	case PF_CHOICE:
		return operand(&node->kids[operand(&node->kids[0], run) ? 1 : 2], run);
	default:
		if (node->op < PF_LITERAL)
			return pf_wrap(binary(node, run), node->type.size, node->type.is_signed);
		value = tm_pf_eval_value(node, run);
		return value.bytes ? give_up(run) : value.number;
	}
}

static struct tm_value view(const struct tm_field *field, struct pf_run *run)
{
	struct tm_span bytes = tm_field_bytes(field, run->payload, run->size);

	return bytes.ptr ? bytes_at(bytes.ptr, bytes.len) : number(give_up(run));
}

static struct tm_value advance(const struct pf_node *node, struct pf_run *run)
{
	struct tm_value pointer = tm_pf_eval_value(&node->kids[0], run);
	uint64_t distance = operand(&node->kids[1], run);

	if (!pointer.bytes)
		return number(pf_wrap(pointer.number + distance, run->target->abi.long_size, false));
	if (distance > pointer.size)
		return number(give_up(run));
	return bytes_at(pointer.bytes + distance, pointer.size - (size_t)distance);
}

/* A helper's text as a value, which moves out of the way of the output. */
static struct tm_value render(const struct pf_node *node, struct pf_run *run)
{
	size_t start = run->out->len;

	tm_pf_emit(node, run);
	size_t len = run->out->len - start;
	char *copy = run->scratch + run->scratch_len;

	pf_take_back(run, start);
	if (len >= sizeof(run->scratch) - run->scratch_len)
		return number(give_up(run));
	if (len)
		memcpy(copy, (const char *)run->out->data + start, len);
	copy[len] = '\0';
	run->scratch_len += len + 1;
	return bytes_at(copy, len + 1);
}

static struct tm_value run_from(const struct pf_node *node, size_t first, struct pf_run *run)
{
	struct tm_value value = {0};

	for (size_t i = first; i < node->count && !run->leaving && !run->unknown; i++)
		value = tm_pf_eval_value(&node->kids[i], run);
	return value;
}

static void run_switch(const struct pf_node *node, struct pf_run *run)
{
	uint64_t value = operand(&node->kids[0], run);
	size_t match = 0, fallback = node->count;
	bool is_complete = true;

	for (size_t i = 1; i < node->count && !match; i++) {
		const struct pf_node *kid = &node->kids[i];

		if (kid->op == PF_CASE && kid->value == value)
			match = i;
		else if (kid->op == PF_DEFAULT)
			fallback = i;
		is_complete &= kid->op != PF_UNKNOWN;
	}
	run->unknown |= !match && !is_complete;
	run_from(node, match ? match : fallback, run);
	run->leaving = false;
}

struct tm_value tm_pf_eval_value(const struct pf_node *node, struct pf_run *run)
{
	uint64_t index;

	switch (node->op) {
	case PF_LITERAL:
		return bytes_at(node->text.ptr, node->text.len + 1);
	case PF_VIEW:
		return view(node->field, run);
	case PF_ADVANCE:
		return advance(node, run);
	case PF_FLAGS:
	case PF_SYMBOLIC:
		return render(node, run);
	case PF_CALL:
		return node->has_bytes ? render(node, run) : number(call(node, run));
	case PF_CHOICE:
		return tm_pf_eval_value(&node->kids[operand(&node->kids[0], run) ? 1 : 2], run);
	case PF_PICK:
		index = operand(&node->kids[0], run);
		return index < node->count - 1 ? tm_pf_eval_value(&node->kids[index + 1], run)
		                               : number(give_up(run));
	case PF_LOCAL:
		return run->locals[node->value];
	case PF_ASSIGN:
		return run->locals[node->value] = tm_pf_eval_value(&node->kids[0], run);
	case PF_BLOCK:
		return run_from(node, 0, run);
	case PF_SWITCH:
		run_switch(node, run);
		return number(0);
	case PF_BREAK:
		run->leaving = true;
		return number(0);
	default:
		return number(node->op < PF_LITERAL ? operand(node, run) : 0);
	}
}

static void emit_address(uint64_t address, struct pf_run *run)
{
	struct tm_span text = tm_catalog_string(run->target->catalog, address);
	char digits[TM_INT_ROOM];

	if (run->target->style == TM_STYLE_TRACECMD) {
		run->unpadded = true;
		if (!text.ptr)
			text = (struct tm_span){digits, (size_t)(tm_put_hex(digits, address) - digits)};
		text.len -= text.len && text.ptr[text.len - 1] == '\n';
	} else if (!address) {
		text = tm_span_of("(null)");
	}
	if (text.ptr)
		tm_buf_add(run->out, text.ptr, text.len);
	else
		run->unknown = true;
}

void tm_pf_emit(const struct pf_node *node, struct pf_run *run)
{
	while (node->op == PF_CHOICE)
		node = &node->kids[operand(&node->kids[0], run) ? 1 : 2];
	if (node->op == PF_LITERAL) {
		char *out = tm_buf_reserve(run->out, node->text.len + PF_PADDING);

		if (out)
			tm_buf_commit(run->out, pf_put_padded(out, node->text));
	} else if (node->op == PF_FLAGS) {
		tm_pf_print_flags(node->names, operand(&node->kids[0], run), run);
	} else if (node->op == PF_SYMBOLIC) {
		tm_pf_print_symbolic(node->names, operand(&node->kids[0], run), run);
	} else if (node->op == PF_CALL && node->has_bytes) {
		call(node, run);
	} else {
		struct tm_value value = tm_pf_eval_value(node, run);

		/* For a literal NULL, trace-cmd prints nothing. */
		if (value.bytes)
			tm_buf_add(run->out, value.bytes, strnlen(value.bytes, value.size));
		else if (value.number || node->op != PF_CONSTANT || run->target->style == TM_STYLE_KERNEL)
			emit_address(value.number, run);
	}
}

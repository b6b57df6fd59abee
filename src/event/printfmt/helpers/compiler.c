/* GCC's built-in functions, and the small inline ones that kernel macros expand to. */
#include "event/printfmt/registry.h"

static void expect(void *context, struct tm_macro_call *call)
{
	(void)context;
	call->result =
	    tm_pf_cast(call->compiler, tm_pf_argument(call, 0), tm_pf_long(call->compiler, true));
}

static void constant_p(void *context, struct tm_macro_call *call)
{
	struct tm_macro_argument argument;

	(void)context;
	tm_macro_expand(call,
	                tm_macro_argument(call, 0, &argument) && argument.is_constant ? "1" : "0");
}

/* The side that is not chosen is never parsed, so it may hold anything. */
static void choose_expr(void *context, struct tm_macro_call *call)
{
	struct pf_node *condition = tm_pf_argument(call, 0);

	(void)context;
	if (condition->op == PF_CONSTANT)
		call->result = tm_pf_argument(call, condition->value ? 1 : 2);
	else if (condition->op == PF_UNKNOWN)
		call->result = condition;
	else
		tm_macro_fail(call, "its condition is not constant");
}

static void types_compatible_p(void *context, struct tm_macro_call *call)
{
	struct pf_type left = tm_pf_type_in(call->compiler, call->args[0]);
	struct pf_type right = tm_pf_type_in(call->compiler, call->args[1]);
	const struct pf_type *a = &left, *b = &right;

	(void)context;
	for (; a->target && a->kind == b->kind && tm_pf_spend(call->compiler, 1); b = b->target)
		a = a->target;
	bool is_same = a->kind == b->kind && a->size == b->size && a->is_signed == b->is_signed &&
	               (!a->name || !b->name || !strcmp(a->name, b->name));

	tm_macro_expand(call, is_same ? "1" : "0");
}

/* The result's type cuts the value to size. */
#define ARITHMETIC(name, expression) \
	static PF_HELPER(name) \
	{ \
		uint64_t x = args[0].number; \
\
		tm_result_set_number(result, (uint64_t)(expression)); \
		return true; \
	}

ARITHMETIC(same, x)
ARITHMETIC(swap16, __builtin_bswap16((uint16_t)x))
ARITHMETIC(swap32, __builtin_bswap32((uint32_t)x))
ARITHMETIC(swap64, __builtin_bswap64(x))
ARITHMETIC(width32, tm_bit_width((uint32_t)x))
ARITHMETIC(width64, tm_bit_width(x))
ARITHMETIC(log32, tm_bit_width((uint32_t)x) - 1)
ARITHMETIC(log64, tm_bit_width(x) - 1)
ARITHMETIC(order, x > 1 ? tm_bit_width(x - 1) : 0)
ARITHMETIC(leading32, 32 - tm_bit_width((uint32_t)x))
ARITHMETIC(leading64, 64 - tm_bit_width(x))
ARITHMETIC(first32, __builtin_ffs((int)x))
ARITHMETIC(first64, __builtin_ffsll((long long)x))
ARITHMETIC(trailing, __builtin_ffsll((long long)x) - 1)
ARITHMETIC(ones32, __builtin_popcount((uint32_t)x))
ARITHMETIC(ones64, __builtin_popcountll(x))

/* __le16_to_cpup() and its like, by their names. */
static void load_ordered(void *context, struct tm_macro_call *call)
{
	struct pf_compiler *c = call->compiler;
	const char *name = call->entry->name;
	bool is_native = (name[2] == 'b') == c->target->abi.big_endian;
	const char *text =
	    tm_arena_printf(&c->scratch, "%s%.2s%s(*(u%.2s *)(%s))", is_native ? "(u" : "__fswab",
	                    name + 4, is_native ? ")" : "", name + 4, tm_macro_text(call, 0));

	(void)context;
	if (text)
		tm_macro_expand(call, text);
}

static const struct pf_entry helpers[] = {
    PF_DEFINE("true", "", "1"),
    PF_DEFINE("false", "", "0"),
    PF_DEFINE("NULL", "", "(void *)0"),
    PF_DEFINE("TASK_COMM_LEN", "", "16"),
    PF_MACRO("__builtin_expect", expect, 2, true),
    PF_MACRO("__builtin_constant_p", constant_p, 1, false),
    PF_MACRO("__builtin_choose_expr", choose_expr, 3, false),
    PF_MACRO("__builtin_types_compatible_p", types_compatible_p, 2, false),
    PF_FUNCTION("u16", "__builtin_bswap16", swap16, 1, false),
    PF_FUNCTION("u32", "__builtin_bswap32", swap32, 1, false),
    PF_FUNCTION("u64", "__builtin_bswap64", swap64, 1, false),
    PF_FUNCTION("u16", "__fswab16", swap16, 1, false),
    PF_FUNCTION("u32", "__fswab32", swap32, 1, false),
    PF_FUNCTION("u64", "__fswab64", swap64, 1, false),
    PF_FUNCTION("int", "__builtin_clz", leading32, 1, false),
    PF_FUNCTION("int", "__builtin_clzll", leading64, 1, false),
    PF_DEFINE("__builtin_clzl", "(x)",
              "__builtin_clzll((ulong)(x)) - (int)(64 - 8 * sizeof(long))"),
    PF_FUNCTION("int", "__builtin_ctz", trailing, 1, false),
    PF_FUNCTION("int", "__builtin_ctzl", trailing, 1, false),
    PF_FUNCTION("int", "__builtin_ctzll", trailing, 1, false),
    PF_FUNCTION("int", "__builtin_ffs", first32, 1, false),
    PF_FUNCTION("int", "__builtin_ffsl", first64, 1, false),
    PF_FUNCTION("int", "__builtin_ffsll", first64, 1, false),
    PF_FUNCTION("int", "__builtin_popcount", ones32, 1, false),
    PF_FUNCTION("int", "__builtin_popcountll", ones64, 1, false),
    PF_DEFINE("__builtin_popcountl", "(x)", "__builtin_popcountll((ulong)(x))"),
    PF_FUNCTION("int", "fls", width32, 1, false),
    PF_FUNCTION("int", "fls64", width64, 1, false),
    PF_FUNCTION("int", "__ilog2_u32", log32, 1, false),
    PF_FUNCTION("int", "__ilog2_u64", log64, 1, false),
    PF_FUNCTION("int", "__order_base_2", order, 1, false),
    PF_FUNCTION("s64", "ktime_to_ns", same, 1, false),
    PF_MACRO("__le16_to_cpup", load_ordered, 1, true),
    PF_MACRO("__le32_to_cpup", load_ordered, 1, false),
    PF_MACRO("__le64_to_cpup", load_ordered, 1, false),
    PF_MACRO("__be16_to_cpup", load_ordered, 1, false),
    PF_MACRO("__be32_to_cpup", load_ordered, 1, false),
    PF_MACRO("__be64_to_cpup", load_ordered, 1, false),
    {0},
};

const struct pf_entry *tm_pf_compiler_helpers(void)
{
	return helpers;
}

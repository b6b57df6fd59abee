/* Names from single subsystems, whose meaning is fixed by a standard or has never changed. */
#include "event/printfmt/registry.h"
#include "event/printfmt/spec.h"

static void add_number(struct tm_result *result, const char *before, uint64_t value)
{
	char digits[TM_INT_ROOM];

	tm_result_add_text(result, before, strlen(before));
	tm_result_add_text(result, digits, (size_t)(tm_put_uint(digits, value) - digits));
}

static PF_HELPER(device_numbers)
{
	add_number(result, "", (uint32_t)args[0].number >> 20);
	add_number(result, ":", args[0].number & 0xfffff);
	return true;
}

/* No trace holds HZ, but the user may define it. trace-cmd leaves the value in jiffies. */
static void milliseconds(void *context, struct tm_macro_call *call)
{
	struct pf_compiler *c = call->compiler;
	struct pf_node *ticks = tm_pf_argument(call, 0);
	const struct pf_entry *entry = tm_pf_find_entry(c->registry, tm_span_of("HZ"));
	struct pf_type wide = pf_integer(8, false);

	(void)context;
	if (!entry && c->target->style == TM_STYLE_TRACECMD) {
		call->result = ticks;
		return;
	}
	ticks = tm_pf_cast(c, tm_pf_cast(c, ticks, tm_pf_long(c, false)), wide);
	struct pf_node *hz = entry ? tm_pf_parse_call(c, entry) : tm_pf_unknown(c, PF_INT, "HZ");
	struct pf_node *one = tm_pf_constant(c, wide, 1), *zero = tm_pf_constant(c, wide, 0);
	struct pf_node *ms = tm_pf_binary(c, '*', tm_pf_copy(c, ticks), tm_pf_constant(c, wide, 1000));

	/* Rounded up. */
	ms = tm_pf_binary(c, '/', tm_pf_binary(c, '-', ms, tm_pf_copy(c, one)), hz);
	ms = tm_pf_choice(c, ticks, tm_pf_binary(c, '+', ms, one), zero);
	call->result = tm_pf_cast(c, ms, pf_integer(4, false));
}

static const struct pf_entry helpers[] = {
    PF_MACRO("jiffies_to_msecs", milliseconds, 1, true),
    PF_FUNCTION("char *", "jbd2_dev_to_name", device_numbers, 1, true),
    PF_FUNCTION("char *", "scsi_trace_parse_cdb", tm_pf_scsi_command, 3, true),
    PF_DEFINE("is_writable_pte", "(pte)", "((pte) & 2) != 0"),
    PF_DEFINE("HI_SOFTIRQ", "", "0"),
    PF_DEFINE("TIMER_SOFTIRQ", "", "1"),
    PF_DEFINE("NET_TX_SOFTIRQ", "", "2"),
    PF_DEFINE("NET_RX_SOFTIRQ", "", "3"),
    PF_DEFINE("BLOCK_SOFTIRQ", "", "4"),
    PF_DEFINE("BLOCK_IOPOLL_SOFTIRQ", "", "5"),
    PF_DEFINE("IRQ_POLL_SOFTIRQ", "", "5"),
    PF_DEFINE("TASKLET_SOFTIRQ", "", "6"),
    PF_DEFINE("SCHED_SOFTIRQ", "", "7"),
    PF_DEFINE("HRTIMER_SOFTIRQ", "", "8"),
    PF_DEFINE("RCU_SOFTIRQ", "", "9"),
    PF_DEFINE("HRTIMER_NORESTART", "", "0"),
    PF_DEFINE("HRTIMER_RESTART", "", "1"),
    {0},
};

const struct pf_entry *tm_pf_driver_helpers(void)
{
	return helpers;
}

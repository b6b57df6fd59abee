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

static PF_HELPER(disk_name)
{
	if (args[1].size && args[1].bytes[0]) {
		tm_result_add_text(result, "disk=", 5);
		tm_result_add_text(result, args[1].bytes, strnlen(args[1].bytes, args[1].size));
		tm_result_add_text(result, ", ", 2);
	}
	return args[1].bytes != NULL;
}

static PF_HELPER(hypercall_name)
{
	static const char *const names[] = {
	    "set_trap_table",
	    "mmu_update",
	    "set_gdt",
	    "stack_switch",
	    "set_callbacks",
	    "fpu_taskswitch",
	    "sched_op_compat",
	    "dom0_op",
	    "set_debugreg",
	    "get_debugreg",
	    "update_descriptor",
	    [12] = "memory_op",
	    "multicall",
	    "update_va_mapping",
	    "set_timer_op",
	    "event_channel_op_compat",
	    "xen_version",
	    "console_io",
	    "physdev_op_compat",
	    "grant_table_op",
	    "vm_assist",
	    "update_va_mapping_otherdomain",
	    "iret",
	    "vcpu_op",
	    "set_segment_base",
	    "mmuext_op",
	    "xsm_op",
	    "nmi_op",
	    "sched_op",
	    "callback_op",
	    "xenoprof_op",
	    "event_channel_op",
	    "physdev_op",
	    "hvm_op",
	    "sysctl",
	    "domctl",
	    "kexec_op",
	    "tmem_op",
	    "argo_op",
	    "xenpmu_op",
	    "dm_op",
	    [48] = "arch_0",
	    "arch_1",
	    "arch_2",
	    "arch_3",
	    "arch_4",
	    "arch_5",
	    "arch_6",
	    "arch_7",
	};
	const char *name = args[0].number < TM_COUNT(names) ? names[args[0].number] : NULL;

	if (name) {
		tm_result_add_text(result, "(", 1);
		tm_result_add_text(result, name, strlen(name));
		tm_result_add_text(result, ")", 1);
	}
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
		ticks->is_field = false;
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
    PF_FUNCTION("char *", "xen_hypercall_name", hypercall_name, 1, true),
    PF_FUNCTION("char *", "nvme_trace_disk_name", disk_name, 2, false),
    PF_DEFINE("str_yes_no", "(v)", "(v) ? \"yes\" : \"no\""),
    PF_DEFINE("str_on_off", "(v)", "(v) ? \"on\" : \"off\""),
    PF_DEFINE("str_true_false", "(v)", "(v) ? \"true\" : \"false\""),
    PF_DEFINE("str_read_write", "(v)", "(v) ? \"read\" : \"write\""),
    PF_DEFINE("str_enabled_disabled", "(v)", "(v) ? \"enabled\" : \"disabled\""),
    PF_DEFINE("str_enable_disable", "(v)", "(v) ? \"enable\" : \"disable\""),
    PF_DEFINE("yesno", "(v)", "str_yes_no(v)"),
    PF_DEFINE("onoff", "(v)", "str_on_off(v)"),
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

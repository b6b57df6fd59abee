/* What the smaller plugins of libtraceevent print: timers, memory, futexes, TLBs and Wi-Fi. */
#include "sink/report/style.h"

#define ROOM (TM_SYMBOL_ROOM + 256)
#define FUTEX_PRIVATE 128
#define FUTEX_REALTIME 256
#define WIFI_INDENT 65

static void print_timer_function(const struct rp_style *style, const struct rp_line *line,
                                 struct tm_buf *out)
{
	uint64_t address = rp_bits(style, line->record, 0);
	char *p = tm_buf_reserve(out, ROOM);
	struct tm_symbol symbol;

	if (!p)
		return;
	if (tm_symbols_find_as_tracecmd(style->symbols, address, &symbol)) {
		p = rp_put_padded(p, symbol.name.ptr, symbol.name.len);
		p = tm_put_hex(RP_PUT(p, "/0x"), address - symbol.address);
	} else {
		p = rp_put_padded_hex(RP_PUT(p, "0x"), address, 8);
	}
	tm_buf_commit(out, p);
}

static void print_call_site(const struct rp_style *style, const struct rp_line *line,
                            struct tm_buf *out)
{
	uint64_t address = rp_bits(style, line->record, 0);
	char *p = tm_buf_reserve(out, ROOM);
	struct tm_symbol symbol;

	if (!p || !tm_symbols_find_as_tracecmd(style->symbols, address, &symbol))
		return;
	p = rp_put_padded(RP_PUT(p, "("), symbol.name.ptr, symbol.name.len);
	tm_buf_commit(out,
	              RP_PUT(tm_put_hex(RP_PUT(p, "+0x"), (uint32_t)(address - symbol.address)), ") "));
}

static int then_own(struct rp_style *style, struct tm_printer *printer, struct tm_error *err)
{
	(void)printer;
	(void)err;
	style->after = style->own;
	return 0;
}

/* For each operation, its name, and how it shows each argument: in hex, as a count, or not. */
static const struct futex_operation {
	const char *name, *shown;
} futex_operations[] = {
    {"WAIT", "xxx--"},           {"WAKE", "xc---"},        {"FD", "xc---"},
    {"REQUEUE", "xccx-"},        {"CMP_REQUEUE", "xccxx"}, {"WAKE_OP", "xccxx"},
    {"LOCK_PI", "x-x--"},        {"UNLOCK_PI", "x----"},   {"TRYLOCK_PI", "x----"},
    {"WAIT_BITSET", "xxx-x"},    {"WAKE_BITSET", "xc--x"}, {"WAIT_REQUEUE_PI", "xxxxx"},
    {"CMP_REQUEUE_PI", "xccxx"},
};

static void print_futex(const struct rp_style *style, const struct rp_line *line,
                        struct tm_buf *out)
{
	static const char *const labels[] = {" uaddr=", " val=", " utime=", " uaddr2=", " val3="};
	const struct tm_record *record = line->record;
	uint64_t op = rp_bits(style, record, TM_COUNT(labels));
	uint64_t code = op & ~(uint64_t)(FUTEX_PRIVATE | FUTEX_REALTIME);

	if (code >= TM_COUNT(futex_operations)) {
		tm_program_print(style->own, record->data, record->size, out);
		return;
	}
	const struct futex_operation *operation = &futex_operations[code];
	char *p = tm_buf_reserve(out, ROOM);

	if (!p)
		return;
	p = stpcpy(RP_PUT(p, "op=FUTEX_"), operation->name);
	if (op & FUTEX_PRIVATE)
		p = RP_PUT(p, "|FUTEX_PRIVATE_FLAG");
	if (op & FUTEX_REALTIME)
		p = RP_PUT(p, "|FUTEX_CLOCK_REALTIME");
	for (size_t i = 0; i < TM_COUNT(labels); i++) {
		uint64_t value = rp_bits(style, record, i);

		if (operation->shown[i] == 'x')
			p = rp_put_padded_hex(RP_PUT(stpcpy(p, labels[i]), "0x"), value, 8);
		else if (operation->shown[i] == 'c')
			p = tm_put_uint(stpcpy(p, i == 2 ? " val2=" : labels[i]), value);
	}
	tm_buf_commit(out, p);
}

/* Kernels differ in these fields, and the plugin shows those that it finds. */
static void compose_bss(const struct rp_style *style, struct tm_buf *text)
{
	static const struct {
		const char *name, *conversion, *after;
	} parts[] = {
	    {"assoc", "d", " "},
	    {"aid", "d", " "},
	    {"cts", "d", " "},
	    {"shortpre", "d", " "},
	    {"shortslot", "d", " "},
	    {"dtimper", "d", " \\n"},
	    {"bcnint", "d", " "},
	    {"assoc_cap", "#x", " "},
	    {"basic_rates", "#x", " "},
	    {"enable_beacon", "d", "\\n"},
	    {"ht_operation_mode", "d", ""},
	};
	const struct tm_field *name = style->fields[0];

	tm_buf_printf(text, "\"%%s vif:%%s(%%d)\\n%*s", WIFI_INDENT, "");
	for (size_t i = 0; i < TM_COUNT(parts); i++) {
		if (tm_layout_field_of(style->layout, parts[i].name, TM_FIELD_INT))
			tm_buf_printf(text, "%s:%%%s", parts[i].name, parts[i].conversion);
		tm_buf_printf(text, "%s%*s", parts[i].after, strchr(parts[i].after, 'n') ? WIFI_INDENT : 0,
		              "");
	}
	tm_buf_printf(text, "\", REC->wiphy_name, %s, REC->vif_type",
	              name->place == TM_PLACE_FIXED ? "REC->vif_name" : "__get_str(vif_name)");
	for (size_t i = 0; i < TM_COUNT(parts); i++)
		if (tm_layout_field_of(style->layout, parts[i].name, TM_FIELD_INT))
			tm_buf_printf(text, ", REC->%s", parts[i].name);
}

#define HRTIMER "\"hrtimer=0x%lx "
#define HRTIMER_VALUE "\", (unsigned long)REC->hrtimer"

const struct rp_dialect tm_rp_plugin_dialects[] = {
    {"timer", "hrtimer_start", "function", HRTIMER "function=" HRTIMER_VALUE,
     "\" expires=%llu softexpires=%llu\", REC->expires, REC->softexpires", print_timer_function,
     .needs_symbols = true},
    {"timer", "hrtimer_expire_entry", "function",
     HRTIMER "now=%llu function=" HRTIMER_VALUE ", REC->now", .print = print_timer_function,
     .needs_symbols = true},
    {"kmem", "kfree kmalloc kmalloc_node kmem_cache_alloc kmem_cache_alloc_node kmem_cache_free",
     "call_site", .print = print_call_site, .prepare = then_own, .needs_symbols = true},
    {"syscalls", "sys_enter_futex", "uaddr val utime uaddr2 val3 op", .print = print_futex},
    {"tlb", "tlb_flush",
     .before = "\"pages=%ld reason=%s (%d)\", REC->pages, REC->reason == 0 ? \"flush on task "
               "switch\" : REC->reason == 1 ? \"remote shootdown\" : REC->reason == 2 ? \"local "
               "shootdown\" : REC->reason == 3 ? \"local mm shootdown\" : \"\", REC->reason"},
    {"mac80211", "drv_bss_info_changed", "$vif_name", .compose = compose_bss},
    {0},
};

#include "sink/report/dialects/tracers.h"

#include "sink/report/calls.h"

#define ROOM (TM_SYMBOL_ROOM + 256)

/* Each duration above one of these has a mark. */
TM_SPECIALIZE char mark_of(uint64_t ns, bool as_kernel)
{
	unsigned rank = (ns > 10000) + (ns > 100000) + (ns > 1000000) + (ns > 10000000) +
	                (ns > 100000000) + (ns > 1000000000);

	return (as_kernel ? " +!#*@$" : " +!###$")[rank];
}

/* The kernel keeps to seven digits in all, and trace-cmd to seven before the point. */
TM_SPECIALIZE char *put_duration(char *out, const struct rp_report *report, uint64_t ns,
                                 bool as_kernel)
{
	char *number = out + 2;

	out[0] = mark_of(ns, as_kernel);
	out[1] = ' ';
	out = tm_put_uint(number, ns / 1000);
	ptrdiff_t len = out - number;

	if (TM_LIKELY(len < 7)) {
		*out = '.';
		memcpy(out + 1, report->digits[ns % 1000], 4);
		out += 1 + (as_kernel ? TM_MIN(3, 7 - len) : 3);
	}
	memcpy(out, (char[]){' ', 'u', 's', ' ', ' ', ' ', ' ', ' '}, 8);
	return TM_MAX(out, number + 7 + as_kernel) + 4;
}

char *tm_rp_put_duration(char *out, const struct rp_report *report, uint64_t ns)
{
	return put_duration(out, report, ns, true);
}

TM_SPECIALIZE char *put_function(char *out, const struct rp_style *style,
                                 const struct tm_record *record, bool as_kernel)
{
	uint64_t address = rp_bits(style, record, 0);
	struct tm_symbol symbol;

	if (as_kernel)
		return tm_put_symbol(out, style->symbols, address, TM_STYLE_KERNEL, false);
	if (!tm_symbols_find_as_tracecmd(style->symbols, address, &symbol))
		return tm_put_hex(out, address);
	return rp_put_padded(out, symbol.name.ptr, symbol.name.len);
}

TM_SPECIALIZE void print_graph(const struct rp_style *style, const struct rp_line *line,
                               struct tm_buf *out, bool as_kernel)
{
	const struct tm_record *record = line->record;
	int64_t depth = (int64_t)rp_int(style, record, 1);
	size_t indent = 2 * (size_t)TM_MIN(TM_MAX(depth, 0), RP_MAX_DEPTH);
	bool returns = style->role == RP_RETURN, is_leaf = line->flags & RP_LEAF;
	char *p = tm_buf_reserve(out, ROOM + indent);

	if (!p)
		return;
	if (returns || is_leaf)
		p = put_duration(p, style->report, returns ? rp_duration(style, record) : line->value,
		                 as_kernel);
	else
		p = (char *)memset(p, ' ', 16) + 13 + as_kernel;
	*p++ = '|';
	p = rp_put_spaces(p, 2 + indent);
	if (!returns) {
		p = put_function(p, style, record, as_kernel);
		memcpy(p, is_leaf ? "();" : "() {", 4);
		p += 4 - is_leaf;
	} else if (line->flags & RP_UNMATCHED) {
		p = RP_PUT(put_function(RP_PUT(p, "} /* "), style, record, as_kernel), " */");
	} else {
		*p++ = '}';
	}
	tm_buf_commit(out, p);
}

void tm_rp_print_graph(const struct rp_style *style, const struct rp_line *line, struct tm_buf *out)
{
	if (style->report->opts.style == TM_REPORT_KERNEL)
		print_graph(style, line, out, true);
	else
		print_graph(style, line, out, false);
}

void tm_rp_print_bytes(const struct rp_style *style, const struct rp_line *line, struct tm_buf *out)
{
	struct tm_span bytes = tm_field_bytes(style->fields[0], line->record->data, line->record->size);
	char *p = tm_buf_reserve(out, 3 * bytes.len + ROOM);

	if (!p)
		return;
	for (size_t i = 0; i < bytes.len; i++)
		p = rp_put_padded_hex(RP_PUT(p, " "), (uint8_t)bytes.ptr[i], 2);
	tm_buf_commit(out, p);
}

void tm_rp_add_last_repeat(const struct rp_style *style, const struct tm_record *record,
                           struct tm_buf *out)
{
	uint64_t ago = rp_bits(style, record, 3) << 32 | rp_bits(style, record, 4);
	char *p = tm_buf_reserve(out, RP_TIME_ROOM);

	if (p)
		tm_buf_commit(out, tm_rp_put_time(p, (int64_t)((uint64_t)record->ts - ago),
		                                  style->report->lanes[record->lane].unit));
}

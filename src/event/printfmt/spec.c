#include "event/printfmt/spec.h"

#include "base/span.h"
#include "event/printfmt/lex.h"

static bool take(struct tm_span *text, char c)
{
	if (!text->len || *text->ptr != c)
		return false;
	*text = tm_span_after(*text, 1);
	return true;
}

static void take_flags(struct tm_span *text, struct pf_spec *spec)
{
	for (;;) {
		if (take(text, '-'))
			spec->left = true;
		else if (take(text, '0'))
			spec->zeros = true;
		else if (take(text, '#'))
			spec->alternate = true;
		else if (take(text, '+'))
			spec->sign = '+';
		else if (take(text, ' '))
			spec->sign = spec->sign == '+' ? '+' : ' ';
		else
			return;
	}
}

static int32_t take_count(struct tm_span *text, int32_t absent)
{
	int64_t count = 0;

	if (!text->len || !pf_is_digit(*text->ptr))
		return absent;
	for (; text->len && pf_is_digit(*text->ptr); *text = tm_span_after(*text, 1))
		count = TM_MIN(count * 10 + (*text->ptr - '0'), INT32_MAX);
	return (int32_t)count;
}

static uint8_t take_size(struct tm_span *text, uint8_t long_size)
{
	if (take(text, 'h'))
		return take(text, 'h') ? 1 : 2;
	if (take(text, 'l'))
		return take(text, 'l') ? 8 : long_size;
	if (take(text, 'L'))
		return 8;
	return take(text, 'z') || take(text, 'Z') || take(text, 't') ? long_size : 4;
}

/* The kernel swallows every letter and digit after %p. trace-cmd keeps those after a MAC. */
static void take_form(struct tm_span *text, enum tm_style style, struct pf_spec *spec)
{
	for (size_t len = 0; text->len && pf_is_alnum(*text->ptr); len++) {
		char c = *text->ptr;

		if (style == TM_STYLE_TRACECMD && (spec->form[0] | 0x20) == 'm' &&
		    (len > 1 || (c != 'R' && c != 'F')))
			break;
		if (len + 1 < sizeof(spec->form))
			spec->form[len] = c;
		*text = tm_span_after(*text, 1);
	}
}

static bool take_spec(struct tm_span *text, const struct pf_target *target, struct pf_spec *spec)
{
	*spec = (struct pf_spec){.precision = -1};
	take_flags(text, spec);
	spec->takes_width = take(text, '*');
	spec->width = spec->takes_width ? -1 : take_count(text, -1);
	if (take(text, '.')) {
		spec->takes_precision = take(text, '*');
		spec->precision = spec->takes_precision ? -1 : take_count(text, 0);
	}
	spec->size = take_size(text, target->abi.long_size);
	if (!text->len || !*text->ptr || !strchr("diuoxXcsp", *text->ptr))
		return false;
	spec->conversion = (char)(*text->ptr == 'i' ? 'd' : *text->ptr);
	*text = tm_span_after(*text, 1);
	if (spec->conversion == 'c')
		spec->size = 1;
	if (spec->conversion == 'p') {
		spec->size = target->abi.long_size;
		take_form(text, target->style, spec);
	}
	return true;
}

enum pf_found tm_pf_next_spec(struct tm_span *format, const struct pf_target *target,
                              struct tm_buf *before, struct pf_spec *ret)
{
	while (format->len) {
		struct tm_span rest = tm_span_after(*format, 1);

		if (*format->ptr != '%' || take(&rest, '%')) {
			tm_buf_add_char(before, *format->ptr);
		} else if (rest.len) {
			if (!take_spec(&rest, target, ret))
				return PF_FOUND_BAD;
			*format = rest;
			return PF_FOUND_SPEC;
		}
		*format = rest;
	}
	return PF_FOUND_END;
}

void tm_pf_set_width(struct pf_spec *spec, int32_t width)
{
	spec->left |= width < 0;
	spec->width = width < 0 ? -TM_MAX(width, -INT32_MAX) : width;
}

char *tm_pf_put_hex_digits(char *out, uint64_t value, unsigned count)
{
	char digits[16 + TM_INT_ROOM];

	memset(digits, '0', 16);
	memcpy(out, tm_put_hex(digits + 16, value) - count, 16);
	return out + count;
}

static char *put_digits(char *out, char conversion, uint64_t value)
{
	if (conversion == 'd' || conversion == 'u')
		return tm_put_uint(out, value);
	if (conversion == 'o') {
		for (int shift = (int)(tm_bit_width(value | 1) - 1) / 3 * 3; shift >= 0; shift -= 3)
			*out++ = (char)('0' + (value >> shift & 7));
		return out;
	}
	char *end = tm_put_hex(out, value);

	for (; conversion == 'X' && out < end; out++)
		*out = (char)(*out >= 'a' ? *out - 'a' + 'A' : *out);
	return end;
}

static inline char *put_many(char *out, char c, int count)
{
	if (count > 16)
		return (char *)memset(out, c, (size_t)count) + count;
	memset(out, c, 16);
	return out + TM_MAX(count, 0);
}

char *tm_pf_put_number(char *out, const struct pf_spec *spec, uint64_t value, enum tm_style style)
{
	char digits[TM_INT_ROOM] = {0}, prefix[2] = {0}, conversion = spec->conversion;
	bool is_kernel = style == TM_STYLE_KERNEL,
	     is_negative = conversion == 'd' && (int64_t)value < 0;
	int len = (int)(put_digits(digits, conversion, is_negative ? 0 - value : value) - digits);
	int precision = TM_MIN(TM_MAX(spec->precision, -1), PF_MAX_WIDTH), prefix_len = 0;

	if (!is_kernel && !value && !precision && !(conversion == 'o' && spec->alternate))
		len = 0;
	if (is_negative || (conversion == 'd' && spec->sign)) {
		prefix[prefix_len++] = (char)(is_negative ? '-' : spec->sign);
	} else if (spec->alternate && conversion == 'o' && value && (is_kernel || precision <= len)) {
		prefix[prefix_len++] = '0';
	} else if (spec->alternate && (conversion | 0x20) == 'x' && (value || is_kernel)) {
		prefix[prefix_len++] = '0';
		prefix[prefix_len++] = conversion;
	}
	int zeros = TM_MAX(precision - len, 0);
	int spaces = TM_MAX(TM_MIN(spec->width, PF_MAX_WIDTH) - prefix_len - zeros - len, 0);

	if (spec->zeros && !spec->left && (is_kernel || precision < 0)) {
		zeros += spaces;
		spaces = 0;
	}
	out = put_many(out, ' ', spec->left ? 0 : spaces);
	memcpy(out, prefix, sizeof(prefix));
	out = put_many(out + prefix_len, '0', zeros);
	memcpy(out, digits, sizeof(digits));
	return put_many(out + len, ' ', spec->left ? spaces : 0);
}

void tm_pf_fit_text(struct pf_run *run, size_t start, const struct pf_spec *spec)
{
	struct tm_buf *out = run->out;

	if (spec->precision >= 0)
		pf_take_back(run, TM_MIN(out->len, start + (size_t)spec->precision));
	size_t len = out->len - start, width = (size_t)TM_MIN(TM_MAX(spec->width, 0), PF_MAX_WIDTH);

	if (len >= width || !tm_buf_fill(out, ' ', width - len) || spec->left)
		return;
	char *text = (char *)out->data + start;

	memmove(text + width - len, text, len);
	memset(text, ' ', width - len);
}

void tm_pf_print_scalar(const struct pf_spec *spec, struct tm_value value, struct pf_run *run)
{
	size_t start = run->out->len;

	if (spec->conversion == 'p') {
		tm_pf_print_pointer(spec, value, run);
	} else if (spec->conversion == 'c') {
		if (value.number || run->target->style == TM_STYLE_KERNEL)
			tm_buf_add_char(run->out, (char)value.number);
		if (spec->width > 0)
			tm_pf_fit_text(
			    run, start,
			    &(struct pf_spec){.left = spec->left, .width = spec->width, .precision = -1});
	} else {
		char *out = tm_buf_reserve(run->out, pf_number_room(spec));

		if (out)
			tm_buf_commit(run->out, tm_pf_put_number(out, spec, value.number, run->target->style));
	}
}

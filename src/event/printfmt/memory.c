/* The forms of %p that print the bytes that the pointer leads to. */
#include <time.h>

#include "event/printfmt/spec.h"

/* The kernel's limit for %ph. */
#define MAX_HEX_BYTES 64

static char *put_byte(char *out, uint8_t byte, bool upper_case)
{
	const char *digits = upper_case ? "0123456789ABCDEF" : "0123456789abcdef";

	out[0] = digits[byte >> 4];
	out[1] = digits[byte & 15];
	return out + 2;
}

void tm_pf_print_hex(struct tm_buf *out, const char *bytes, size_t len, char separator)
{
	char *p = len ? tm_buf_reserve(out, 3 * len) : NULL;

	if (!p)
		return;
	for (size_t i = 0; i < len; i++) {
		p = put_byte(p, (uint8_t)bytes[i], false);
		*p = separator;
		p += separator && i + 1 < len;
	}
	tm_buf_commit(out, p);
}

static bool print_hex(const struct pf_spec *spec, struct tm_value value, struct pf_run *run)
{
	char kind = spec->form[1];
	size_t len = spec->width < 0 ? 1 : (size_t)spec->width;

	len = TM_MIN(len, run->target->style == TM_STYLE_KERNEL ? MAX_HEX_BYTES : value.size);
	if (len > value.size)
		return false;
	tm_pf_print_hex(run->out, value.bytes, len,
	                (char)(kind == 'C'   ? ':'
	                       : kind == 'D' ? '-'
	                       : kind == 'N' ? '\0'
	                                     : ' '));
	return true;
}

/* Bits 32 * @index and up. */
static uint32_t mask_word(struct tm_value mask, size_t index, struct tm_abi abi)
{
	bool is_swapped = abi.big_endian && abi.long_size == 8 && mask.size % 8 == 0;
	size_t at = 4 * (index ^ is_swapped);
	uint8_t word[4] = {0};

	memcpy(word, mask.bytes + at, TM_MIN(mask.size - at, 4));
	return tm_load32(word, abi.big_endian);
}

static bool has_bit(struct tm_value mask, size_t bit, struct tm_abi abi)
{
	return mask_word(mask, bit / 32, abi) >> bit % 32 & 1;
}

static void print_ranges(struct pf_run *run, struct tm_value mask, size_t bits)
{
	size_t start = run->out->len;

	for (size_t bit = 0; bit < bits; bit++) {
		size_t first = bit;

		if (!has_bit(mask, bit, run->target->abi))
			continue;
		while (bit + 1 < bits && has_bit(mask, bit + 1, run->target->abi))
			bit++;
		char *out = tm_buf_reserve(run->out, (size_t)2 * TM_INT_ROOM);

		if (!out)
			return;
		*out = ',';
		out = tm_put_uint(out + (run->out->len > start), first);
		*out = '-';
		tm_buf_commit(run->out, bit > first ? tm_put_uint(out + 1, bit) : out);
	}
}

bool tm_pf_print_bitmap(struct pf_run *run, struct tm_value mask, size_t bits, bool as_list)
{
	if ((bits + 7) / 8 > mask.size)
		return false;
	if (as_list) {
		print_ranges(run, mask, bits);
		return true;
	}
	char *out = tm_buf_reserve(run->out, bits / 3 + TM_INT_ROOM);

	for (size_t index = (bits + 31) / 32; out && index-- > 0;) {
		unsigned count = (unsigned)TM_MIN(bits - 32 * index, 32);
		uint64_t word = mask_word(mask, index, run->target->abi) & ((1ULL << count) - 1);

		out = tm_pf_put_hex_digits(out, word, (count + 3) / 4);
		*out = ',';
		out += index > 0;
		tm_buf_commit(run->out, out);
	}
	return true;
}

static char *put_uuid(char *out, char kind, struct tm_value value)
{
	static const uint8_t little_endian[] = {3, 2, 1, 0, 5, 4, 7, 6};

	if (value.size < 16)
		return NULL;
	for (size_t i = 0; i < 16; i++) {
		size_t at = (kind | 0x20) == 'l' && i < 8 ? little_endian[i] : i;

		if (i == 4 || i == 6 || i == 8 || i == 10)
			*out++ = '-';
		out = put_byte(out, (uint8_t)value.bytes[at], kind == 'L' || kind == 'B');
	}
	return out;
}

/* The flags of %pE. Without any, all escapes apply, and only to what is not printable. */
static char *put_escaped(char *out, uint8_t c, const char *flags)
{
	static const char spaces[] = "\n\r\t\v\f", specials[] = "\\\a\033\"";
	bool all = !*flags || strchr(flags, 'a');
	const char *found = NULL;

	if ((!*flags || strchr(flags, 'p')) && c >= ' ' && (c < 0x7f || c >= 0xa0)) {
		*out = (char)c;
		return out + 1;
	}
	*out = '\\';
	if (c && (all || strchr(flags, 's')) && (found = strchr(spaces, c)))
		out[1] = "nrtvf"[found - spaces];
	else if (c && (all || strchr(flags, 'c')) && (found = strchr(specials, c)))
		out[1] = "\\ae\""[found - specials];
	else if (!c && (all || strchr(flags, 'n')))
		return stpcpy(out + 1, "0");
	else if (all || strchr(flags, 'o'))
		return mempcpy(out + 1, (uint8_t[]){'0' + (c >> 6), '0' + (c >> 3 & 7), '0' + (c & 7)}, 3);
	else if (strchr(flags, 'h'))
		return put_byte(stpcpy(out + 1, "x"), c, false);
	else
		*out = (char)c;
	return out + (found ? 2 : 1);
}

static bool print_escaped(const struct pf_spec *spec, struct tm_value value, struct tm_buf *out)
{
	size_t len = spec->width < 0 ? 1 : (size_t)spec->width;

	if (len > value.size)
		return false;
	char *p = tm_buf_reserve(out, 4 * len + 1);

	for (size_t i = 0; p && i < len; i++) {
		p = put_escaped(p, (uint8_t)value.bytes[i], spec->form + 1);
		tm_buf_commit(out, p);
	}
	return true;
}

/* A physical address or a set of device features, with all its digits. */
static char *put_whole(char *out, struct tm_value value, unsigned size, bool big_endian)
{
	if (value.size < size)
		return NULL;
	return tm_pf_put_hex_digits(stpcpy(out, "0x"), tm_load(value.bytes, size, false, big_endian),
	                            2 * size);
}

static char *put_fourcc(char *out, struct tm_value value, bool big_endian)
{
	if (value.size < 4)
		return NULL;
	uint32_t code = tm_load32(value.bytes, big_endian);

	for (int i = 0; i < 4; i++) {
		uint8_t c = (uint8_t)((code & INT32_MAX) >> 8 * i);

		*out++ = (char)(c >= ' ' && c < 0x7f ? c : '.');
	}
	out = stpcpy(out, code >> 31 ? " big-endian (" : " little-endian (");
	return stpcpy(put_whole(out, value, 4, big_endian), ")");
}

static char *put_three(char *out, const int64_t parts[3], int first_width, char separator)
{
	for (int i = 0; i < 3; i++) {
		struct pf_spec spec = {'d', .zeros = true, .width = i ? 2 : first_width, .precision = -1};

		*out = separator;
		out = tm_pf_put_number(out + (i > 0), &spec, (uint64_t)parts[i], TM_STYLE_KERNEL);
	}
	return out;
}

/* %ptT takes seconds; %ptR a struct rtc_time, whose first six ints are those of a struct tm. */
static char *put_time(char *out, const char *form, struct tm_value value, bool big_endian)
{
	struct tm t;
	int *members[] = {&t.tm_sec, &t.tm_min, &t.tm_hour, &t.tm_mday, &t.tm_mon, &t.tm_year};

	if (form[1] == 'R' && value.size >= 4 * TM_COUNT(members)) {
		for (size_t i = 0; i < TM_COUNT(members); i++)
			*members[i] = (int)tm_load32(value.bytes + 4 * i, big_endian);
	} else if (form[1] != 'T' || value.size < 8 ||
	           !gmtime_r(&(time_t){(time_t)tm_load64(value.bytes, big_endian)}, &t)) {
		return NULL;
	}
	int64_t cooked = !strchr(form + 2, 'r');

	if (form[2] != 't')
		out = put_three(out, (int64_t[]){t.tm_year + 1900 * cooked, t.tm_mon + cooked, t.tm_mday},
		                4, '-');
	if (form[2] != 't' && form[2] != 'd')
		*out++ = strchr(form + 2, 's') ? ' ' : 'T';
	return form[2] == 'd' ? out
	                      : put_three(out, (int64_t[]){t.tm_hour, t.tm_min, t.tm_sec}, 2, ':');
}

/* The forms whose text is short. NULL for one that needs more than the trace holds. */
static char *put_short(char *out, const char *form, struct tm_value value, struct tm_abi abi)
{
	switch (form[0]) {
	case 'U':
		return put_uuid(out, form[1], value);
	case 'a':
		/* The field's size tells that of the type, unless it is an array. */
		return put_whole(out, value, value.size == 8 ? 8 : abi.long_size, abi.big_endian);
	case 'N':
		return form[1] == 'F' ? put_whole(out, value, 8, abi.big_endian) : NULL;
	case '4':
		return strcmp(form, "4cc") == 0 ? put_fourcc(out, value, abi.big_endian) : NULL;
	case 't':
		return put_time(out, form, value, abi.big_endian);
	default:
		return NULL;
	}
}

bool tm_pf_print_memory(const struct pf_spec *spec, struct tm_value value, struct pf_run *run)
{
	char text[256], *end;

	if (!value.bytes) {
		tm_buf_add_str(run->out, "(null)");
		return !value.number;
	}
	switch (spec->form[0]) {
	case 'h':
		return print_hex(spec, value, run);
	case 'b':
		return tm_pf_print_bitmap(run, value, (size_t)TM_MAX(spec->width, 0), spec->form[1] == 'l');
	case 'E':
		return print_escaped(spec, value, run->out);
	case 'M':
	case 'm':
	case 'I':
	case 'i':
		return tm_pf_print_network(spec->form, value, run);
	default:
		end = put_short(text, spec->form, value, run->target->abi);
		tm_buf_add(run->out, text, end ? (size_t)(end - text) : 0);
		return end != NULL;
	}
}

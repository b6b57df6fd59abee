/* A print format as a whole: its string, and the argument for each conversion in it. */
#include "event/printfmt/program.h"

static bool ends_string(struct tm_span rest)
{
	rest = tm_span_trim(rest);
	return !rest.len || *rest.ptr == ',';
}

/* Literals in a row, as C has them. */
static bool take_literals(struct tm_span *text, struct tm_buf *out)
{
	while ((*text = tm_span_trim(*text)).len && *text->ptr == '"') {
		size_t len = tm_pf_quoted_length(*text);

		if (!len)
			return false;
		tm_pf_unescape((struct tm_span){text->ptr + 1, len - 2}, out);
		*text = tm_span_after(*text, len);
	}
	return ends_string(*text);
}

/* Some kernels show the string as it is in memory, so that quotes inside it are not escaped. */
static bool take_verbatim(struct tm_span *text, struct tm_buf *out)
{
	for (size_t i = 1; i < text->len; i++) {
		if (text->ptr[i] == '"' && (i + 1 == text->len || text->ptr[i + 1] == ',')) {
			tm_buf_add(out, text->ptr + 1, i - 1);
			*text = tm_span_after(*text, i + 1);
			return true;
		}
	}
	return false;
}

static void take_string(struct pf_compiler *c, struct tm_span *text, struct tm_buf *out)
{
	struct tm_span whole = *text = tm_span_trim(*text);

	if (!whole.len || *whole.ptr != '"') {
		tm_pf_fail(c, whole.len ? "it does not start with a string" : "it is missing");
	} else if (whole.len > PF_MAX_TEXT) {
		tm_pf_fail(c, "it is too long");
	} else if (!take_literals(text, out)) {
		c->defeats_tracecmd = true;
		out->len = 0;
		*text = whole;
		if (!take_verbatim(text, out))
			tm_pf_fail(c, "its string does not end");
	}
	if (out->len)
		out->len = strnlen(out->data, out->len);
}

static struct pf_node *next_argument(struct pf_compiler *c)
{
	if (!tm_pf_accept(c, ','))
		return tm_pf_peek(c, 0)->kind == PF_END ? tm_pf_fail(c, "it has too few arguments")
		                                        : tm_pf_unexpected(c, "an operator");
	return tm_pf_promote(c, tm_pf_parse_assignment(c));
}

/* What printf() makes of an argument. One that is too narrow has zeros above it. */
static struct pf_node *convert(struct pf_compiler *c, struct pf_node *value,
                               const struct pf_spec *spec)
{
	bool is_signed = spec->conversion == 'd';

	if (spec->conversion == 's' || (spec->conversion == 'p' && value->has_bytes))
		return value;
	if (!is_signed && value->type.size < spec->size)
		value = tm_pf_cast(c, value, pf_integer(value->type.size, false));
	return tm_pf_cast(c, value, pf_integer(spec->size, is_signed));
}

static void take_arguments(struct pf_compiler *c, struct pf_piece *piece)
{
	if (piece->spec.takes_width)
		piece->width = tm_pf_cast(c, next_argument(c), PF_INT);
	if (piece->spec.takes_precision)
		piece->precision = tm_pf_cast(c, next_argument(c), PF_INT);
	piece->value = convert(c, next_argument(c), &piece->spec);
	if (piece->width && piece->width->op == PF_CONSTANT) {
		tm_pf_set_width(&piece->spec, (int32_t)piece->width->value);
		piece->width = NULL;
	}
}

void tm_pf_parse_format(struct pf_compiler *c, struct tm_span text, struct tm_buf *pieces)
{
	struct tm_buf string = {0}, before = {0};
	enum pf_found found = PF_FOUND_SPEC;

	c->defeats_tracecmd |= text.len && memchr(text.ptr, '\t', text.len);
	take_string(c, &text, &string);
	c->tokens = tm_pf_tokens(c, text);
	for (struct tm_span rest = {string.data, string.len}; found == PF_FOUND_SPEC && !c->problem;) {
		struct pf_piece piece = {0};

		before.len = 0;
		found = tm_pf_next_spec(&rest, c->target, &before, &piece.spec);
		piece.before = tm_pf_keep_text(c, (struct tm_span){before.data, before.len});
		if (found == PF_FOUND_SPEC)
			take_arguments(c, &piece);
		else if (found == PF_FOUND_BAD)
			tm_pf_fail(c, "the kernel has no conversion like `%.*s`", (int)TM_MIN(rest.len, 8),
			           rest.ptr);
		if (TM_BUF_COUNT(pieces, struct pf_piece) >= PF_MAX_STEPS)
			tm_pf_fail(c, "it has too many conversions");
		tm_buf_add(pieces, &piece, sizeof(piece));
	}
	/* Arguments that are left over do no harm. */
	if (tm_pf_peek(c, 0)->kind != PF_END && tm_pf_peek(c, 0)->kind != ',')
		tm_pf_unexpected(c, "an operator");
	tm_pf_release(c, &string);
	tm_pf_release(c, &before);
}

struct pf_piece tm_pf_piece(struct pf_compiler *c, struct tm_span before, const char *spec,
                            struct pf_node *value)
{
	struct pf_piece piece = {.before = tm_pf_keep_text(c, before)};
	struct tm_span text = tm_span_of(spec);
	struct tm_buf none = {0};

	if (tm_pf_next_spec(&text, c->target, &none, &piece.spec) == PF_FOUND_SPEC)
		piece.value = convert(c, tm_pf_promote(c, value), &piece.spec);
	return piece;
}

#include "event/printfmt/lex.h"

#include "base/span.h"

#define NO_BRACKET UINT32_MAX

size_t tm_pf_quoted_length(struct tm_span text)
{
	for (size_t i = 1; i < text.len; i += text.ptr[i] == '\\' ? 2 : 1)
		if (text.ptr[i] == text.ptr[0])
			return i + 1;
	return 0;
}

static size_t operator_length(struct tm_span text)
{
	char first = text.ptr[0];

	if (text.len < 2)
		return 1;
	if (text.ptr[1] == first && strchr("<>", first))
		return text.len > 2 && text.ptr[2] == '=' ? 3 : 2;
	if (text.ptr[1] == first && strchr("&|+-", first))
		return 2;
	if (text.ptr[1] == '=' && strchr("=!<>+-*/%&|^", first))
		return 2;
	return first == '-' && text.ptr[1] == '>' ? 2 : 1;
}

/* The token that starts @text, which is empty if there is none. */
static struct pf_token scan(struct tm_span text)
{
	struct pf_token token = {.text = {text.ptr, 0}};
	char first = text.ptr[0];
	size_t len = 0;

	while (len < text.len && (pf_is_alnum(text.ptr[len]) || text.ptr[len] == '_'))
		len++;
	if (len) {
		token.kind = pf_is_digit(first) ? PF_NUMBER : PF_NAME;
	} else if (first == '"' || first == '\'') {
		token.kind = first == '"' ? PF_QUOTED : PF_CHARACTER;
		len = tm_pf_quoted_length(text);
	} else if (first > ' ' && first < 0x7f) {
		len = operator_length(text);
		for (size_t i = 0; i < len; i++)
			token.kind |= (uint32_t)text.ptr[i] << 8 * i;
	}
	token.text.len = len;
	return token;
}

/* While a bracket is open, its `reach` is the index of the one around it. */
static bool pair_brackets(struct pf_token *tokens, uint32_t count)
{
	uint32_t open = NO_BRACKET;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t kind = tokens[i].kind;

		if (kind == '(' || kind == '[' || kind == '{') {
			tokens[i].reach = open;
			open = i;
		} else if (kind == ')' || kind == ']' || kind == '}') {
			if (open == NO_BRACKET || tokens[open].kind != (kind == ')' ? '(' : kind - 2))
				return false;
			uint32_t outer = tokens[open].reach;

			tokens[open].reach = i - open;
			open = outer;
		}
	}
	return open == NO_BRACKET;
}

const char *tm_pf_lex(struct tm_span text, struct tm_buf *out)
{
	while ((text = tm_span_trim(text)).len) {
		struct pf_token token = scan(text);

		if (!token.text.len)
			return token.kind ? "a quote is not closed" : "it has a character that C does not";
		tm_buf_add(out, &token, sizeof(token));
		text = tm_span_after(text, token.text.len);
	}
	if (!out->failed && !pair_brackets(out->data, (uint32_t)TM_BUF_COUNT(out, struct pf_token)))
		return "its brackets do not match";
	return NULL;
}

/* The character for the escape that starts *@text, after its backslash. */
static char take_escape(struct tm_span *text)
{
	static const char letters[] = "abefnrtv", codes[] = "\a\b\033\f\n\r\t\v";
	struct tm_span digits = {text->ptr + 1, TM_MIN(text->len - 1, 2)};
	char c = text->ptr[0];
	const char *letter = c ? strchr(letters, c) : NULL;
	uint64_t value = 0;
	size_t len = 0;

	if (c == 'x' && digits.len && pf_is_alnum(*digits.ptr) && tm_span_number(&digits, 16, &value)) {
		len = (size_t)(digits.ptr - text->ptr);
	} else {
		for (; len < 3 && len < text->len && (text->ptr[len] & ~7) == '0'; len++)
			value = value * 8 + (uint64_t)(text->ptr[len] - '0');
	}
	*text = tm_span_after(*text, TM_MAX(len, 1));
	return (char)(len ? (char)value : letter ? codes[letter - letters] : c);
}

void tm_pf_unescape(struct tm_span text, struct tm_buf *out)
{
	while (text.len) {
		char c = text.ptr[0];

		text = tm_span_after(text, 1);
		if (c == '\\' && text.len)
			c = take_escape(&text);
		tm_buf_add_char(out, c);
	}
}

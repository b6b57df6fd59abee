/*
 * The slices and counters that programs write to trace_marker, in Android's notation. Drivers write
 * the same through trace_printk(), or through events of their own with the parts as fields.
 */
#ifndef TM_ANALYSIS_MARKERS_H
#define TM_ANALYSIS_MARKERS_H

#include "analysis/bind.h"
#include "base/span.h"

enum tm_marker_kind {
	TM_MARKER_BEGIN,   /* B|tgid|name opens a slice on the thread that writes it */
	TM_MARKER_END,     /* E closes that thread's innermost */
	TM_MARKER_START,   /* S|tgid|name|cookie, or G|tgid|track|name|cookie, opens one on a process */
	TM_MARKER_FINISH,  /* F|tgid|name|cookie, or H|tgid|track|cookie, closes that, on any thread */
	TM_MARKER_COUNTER, /* C|tgid|name|value */
	TM_MARKER_INSTANT, /* I|tgid|name, or N|tgid|track|name */
};

/* No span's pointer is NULL. A start and its finish have the same `tgid`, `track` and `value`. */
struct tm_marker {
	enum tm_marker_kind kind;
	int32_t tgid;         /* 0 in an end that gives none */
	struct tm_span name;  /* raw bytes; may be empty */
	struct tm_span track; /* for S and F it is the name; empty if the marker has none */
	int64_t value;        /* of a counter, or the cookie */
};

/* The events that may carry markers. In one of this role, the first field is the text. */
#define TM_MARKER_TEXT_ROLE 0
extern const struct tm_wanted tm_marker_events[];

/* Once it is set up, any threads may read with it. */
struct tm_markers {
	const struct tm_bound *const *bound; /* by format; NULL for one that carries none */
	const struct tm_program **messages;  /* likewise, for trace_printk() */
	struct tm_printer **printers;        /* by source */
	size_t printer_count;
	struct tm_arena arena;
};

/* @markers is zeroed. Free it after a failure too. */
int tm_markers_init(struct tm_markers *markers, const struct tm_fileset *set, struct tm_error *err);
void tm_markers_free(struct tm_markers *markers);
/* Whether @record is a marker, and which. The spans point into it, or into @scratch. */
bool tm_markers_read(const struct tm_markers *markers, const struct tm_record *record,
                     struct tm_buf *scratch, struct tm_marker *ret);

/* What follows are parts of tm_markers_read(), for a loop that takes the usual markers itself. */

/* What was written to trace_marker, with whatever follows its NUL; empty for other events. */
static inline struct tm_span tm_marker_text(const struct tm_bound *bound,
                                            const struct tm_record *record)
{
	if (TM_UNLIKELY(bound->role != TM_MARKER_TEXT_ROLE || !bound->fields[0]))
		return (struct tm_span){0};
	return tm_field_bytes(bound->fields[0], record->data, record->size);
}

/* Cut off the bar after the first @len bytes, with them. The line may also end there. */
static inline bool tm_marker_skip_part(struct tm_span *text, size_t len)
{
	bool has_bar = len < text->len && text->ptr[len] == '|';

	*text = tm_span_after(*text, len + has_bar);
	while (!has_bar && text->len && *text->ptr == '\n')
		*text = tm_span_after(*text, 1);
	return has_bar || !text->len || !*text->ptr;
}

/* Every marker has one, so it is read without a call. */
static inline bool tm_marker_skip_tgid(struct tm_span *text, int32_t *ret)
{
	uint64_t tgid = 0;
	size_t len = 0;

	for (; len < text->len && (uint8_t)(text->ptr[len] - '0') < 10 && tgid <= INT32_MAX; len++)
		tgid = tgid * 10 + (uint8_t)(text->ptr[len] - '0');
	if (!len || tgid > INT32_MAX || !tm_marker_skip_part(text, len))
		return false;
	*ret = (int32_t)tgid;
	return true;
}

/*
 * Of a text that starts with @letter: `tgid`, and all after it as the `name`, unless it is an end.
 * False if it is no marker. The text counts up to its first NUL.
 */
TM_SPECIALIZE bool tm_marker_parse(char letter, struct tm_span text, struct tm_marker *ret)
{
	*ret = (struct tm_marker){.name = {"", 0}, .track = {"", 0}};
	if (!letter || !tm_marker_skip_part(&text, 1))
		return false;
	bool has_tgid = tm_marker_skip_tgid(&text, &ret->tgid);

	if (letter == 'E' || !has_tgid)
		return letter == 'E';
	text.len = strnlen(text.ptr, text.len);
	while (text.len && text.ptr[text.len - 1] == '\n')
		text.len--;
	ret->name = text;
	return true;
}

#endif

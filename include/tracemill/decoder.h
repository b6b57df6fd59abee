/* Raw ring-buffer pages and single records, decoded against formats that the caller has. */
#ifndef TRACEMILL_DECODER_H
#define TRACEMILL_DECODER_H

#include "tracemill/printfmt.h"
#include "tracemill/reader.h"

struct tm_raw_decoder;

/** Each text is the content of the file of that name in tracefs or /proc, or NULL. */
struct tm_raw_decoder_opts {
	size_t size; /**< sizeof(struct tm_raw_decoder_opts) */
	enum tm_style style;
	bool big_endian;
	unsigned long_size; /**< of the kernel: 4, or 8 by default; `header_page` overrules it */
	const char *header_page;
	const char *kallsyms;
	const char *printk_formats;
	const char *saved_cmdlines;
	const struct tm_registry *registry; /**< must outlive the decoder */
};

/**
 * @formats are the texts of `format` files, and end in NULL. All texts are copied. Nothing in one
 * marks a synthetic event, so TM_STYLE_KERNEL keeps the commas that the kernel leaves out there.
 */
TM_API TM_MUST_CHECK int tm_raw_decoder_create(const char *const *formats,
                                               const struct tm_raw_decoder_opts *opts,
                                               struct tm_raw_decoder **ret, struct tm_error *err);
TM_API void tm_raw_decoder_free(struct tm_raw_decoder *decoder);

/**
 * The records of one page, as a read of trace_pipe_raw gives it, after a gap if it says that events
 * were lost. They point into @page, and the array is valid until the next page. Their `cpu` is -1,
 * and one whose id has no format is named "unknown".
 */
TM_API TM_MUST_CHECK int tm_raw_decoder_page(struct tm_raw_decoder *decoder, const void *page,
                                             size_t size, const struct tm_event **ret,
                                             size_t *count, struct tm_error *err);
/** One record, from its `common_type` on, as perf and BPF give it. Its `ts` is 0. */
TM_API TM_MUST_CHECK int tm_raw_decoder_record(struct tm_raw_decoder *decoder, const void *payload,
                                               size_t size, struct tm_event *ret,
                                               struct tm_error *err);
/**
 * The body of one of this decoder's events, by its print format, with a NUL after it; valid until
 * the next call of this. A format that cannot be compiled prints its raw fields, and warns.
 */
TM_API TM_MUST_CHECK int tm_raw_decoder_print(struct tm_raw_decoder *decoder,
                                              const struct tm_event *event, const char **ret,
                                              size_t *len, struct tm_error *err);
/** The next warning that no one has taken, or NULL. Valid as long as the decoder. */
TM_API const char *tm_raw_decoder_warning(struct tm_raw_decoder *decoder);
/**
 * A name that the print format of the event needs and nothing defines, such as "vmemmap_base"; or
 * NULL. What depends on it is printed as "?".
 */
TM_API const char *tm_raw_decoder_missing(struct tm_raw_decoder *decoder,
                                          const struct tm_event *event);

#endif

#include "tracemill/check.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "event/btf.h"
#include "event/printfmt/printfmt.h"
#include "stream/stream.h"

/* What the records of one format were like. */
struct tally {
	uint64_t misfits;
	int64_t first_ts;
	uint32_t first_lane;
};

struct lane {
	int64_t last_ts;
	uint64_t steps_back;
};

struct checker {
	struct tm_check check; /* first, so that the caller's pointer is ours */
	struct tm_fileset *set;
	struct tally *tallies; /* by format */
	struct lane *lanes;
	struct tm_buf findings, text;
	struct tm_arena arena;
};

/* Make a finding of what was put in `text`. */
static void add_finding(struct checker *checker, bool is_fault)
{
	char *safe = tm_arena_alloc(&checker->arena, checker->text.len + 1, TM_ESCAPE_GROWTH);
	struct tm_finding finding = {is_fault, safe};

	if (safe && !checker->text.failed)
		tm_put_terminal(safe, checker->text.data, checker->text.len);
	tm_buf_add(&checker->findings, &finding, sizeof(finding));
	checker->check.fault_count += is_fault;
	checker->text.len = 0;
}

#define FIND(checker, is_fault, ...) \
	(tm_buf_printf(&(checker)->text, __VA_ARGS__), add_finding(checker, is_fault))

static int check_format(struct checker *checker, const struct tm_source *source,
                        struct tm_printer *printer, struct tm_format *format, struct tm_error *err)
{
	const struct tm_layout *layout = tm_format_layout(format);
	const struct tm_program *program;

	if (!layout)
		return tm_fail_memory(err);
	checker->check.formats++;
	if (layout->problem) {
		FIND(checker, true, "%s: the format of %s:%s cannot be parsed: %s", source->name,
		     format->system, format->name, layout->problem);
		return 0;
	}
	TM_TRY(tm_printer_get(printer, format, TM_PRINT_BODY, &program, err));
	if (tm_program_problem(program))
		FIND(checker, false, "%s: %s:%s prints its raw fields: %s", source->name, format->system,
		     format->name, tm_program_problem(program));
	else
		checker->check.compiled_formats++;
	return 0;
}

/* Opening left these parts unread. */
static int check_blobs(struct checker *checker, struct tm_catalog *catalog, struct tm_error *err)
{
	const struct tm_btf *btf;
	int rc = 0;

	for (enum tm_blob blob = 0; blob < TM_BLOB_COUNT && !rc; blob++)
		rc = tm_catalog_read(catalog, blob, &checker->text, err);
	checker->text.len = 0;
	return rc ? rc : tm_catalog_btf(catalog, &btf, err);
}

static int check_header(struct checker *checker, const struct tm_source *source,
                        struct tm_error *err)
{
	struct tm_catalog *catalog = source->catalog;
	struct tm_printer *printer;
	struct tm_error problem;
	int rc = check_blobs(checker, catalog, &problem);

	if (rc == TM_ERR_DAMAGED && source->salvage) {
		FIND(checker, true, "%s", problem.message);
		return 0;
	}
	if (rc)
		return tm_fail_with(err, &problem);
	TM_TRY(tm_printer_create(catalog, TM_STYLE_KERNEL, checker->set->opts.registry, &printer, err));
	for (size_t i = TM_FORMAT_FIRST; i < tm_catalog_size(catalog) && !rc; i++)
		rc = check_format(checker, source, printer, tm_catalog_format(catalog, i), err);
	tm_printer_destroy(printer);
	return rc;
}

/* Readers cut a dynamic field at the end of its record; here that counts against it. */
static bool overruns(const struct tm_field *field, const struct tm_record *record)
{
	struct tm_span bytes = tm_field_bytes(field, record->data, record->size);

	return !bytes.ptr ||
	       (field->size == 4 &&
	        bytes.len < tm_load32(record->data + field->offset, field->big_endian) >> 16);
}

static bool fits(const struct tm_layout *layout, const struct tm_record *record)
{
	if (record->size < layout->min_size)
		return false;
	for (size_t i = 0; i < layout->field_count; i++)
		if (layout->fields[i].place >= TM_PLACE_DATA_LOC && overruns(&layout->fields[i], record))
			return false;
	return true;
}

static int check_records(void *context, const struct tm_batch *batch, struct tm_error *err)
{
	struct checker *checker = context;

	for (size_t i = 0; i < batch->count; i++) {
		const struct tm_record *record = batch->records[i];
		const struct tm_format_entry *entry = &checker->set->formats[record->format];
		const struct tm_layout *layout = tm_format_layout(entry->format);
		struct tally *tally = &checker->tallies[record->format];
		struct lane *lane = &checker->lanes[record->lane];

		if (!layout)
			return tm_fail_memory(err);
		lane->steps_back += record->ts < lane->last_ts;
		lane->last_ts = record->ts;
		if ((entry->format->index == TM_FORMAT_UNKNOWN || !fits(layout, record)) &&
		    !tally->misfits++)
			*tally = (struct tally){1, record->ts, record->lane};
	}
	checker->check.events += batch->count;
	return 0;
}

static void report_records(struct checker *checker, const struct tm_losses *losses)
{
	const struct tm_fileset *set = checker->set;

	for (size_t i = 0; i < set->format_count; i++) {
		const struct tally *tally = &checker->tallies[i];
		const struct tm_format *format = set->formats[i].format;

		if (!tally->misfits)
			continue;
		const struct tm_lane *lane = set->lanes[tally->first_lane];
		bool is_unknown = format->index == TM_FORMAT_UNKNOWN;

		FIND(checker, true,
		     "%s: %" PRIu64 " of the records %s%s; the first is at %" PRId64 " on CPU %d",
		     lane->source->name, tally->misfits,
		     is_unknown ? "have an id with no format" : "do not hold the fields of ",
		     is_unknown ? "" : format->name, tally->first_ts, lane->cpu);
	}
	for (size_t i = 0; i < set->lane_count; i++)
		if (checker->lanes[i].steps_back)
			FIND(checker, false, "%s: time steps back at %" PRIu64 " of the records on CPU %d%s%s",
			     set->lanes[i]->source->name, checker->lanes[i].steps_back, set->lanes[i]->cpu,
			     *set->lanes[i]->buffer->name ? " of " : "", set->lanes[i]->buffer->name);
	if (losses->left_out)
		FIND(checker, true, "salvaging left out %" PRIu64 " of the pages or chunks; the first: %s",
		     losses->left_out, losses->damage.message);
}

/* What salvaging passed over while it opened the files is known only as warnings. */
static void report_salvaged(struct checker *checker)
{
	const char *text;

	for (uint32_t i = 0; (text = tm_warnings_get(&checker->set->warnings, i)); i++)
		if (!strncmp(text, TM_SALVAGED_PART, strlen(TM_SALVAGED_PART)))
			FIND(checker, true, "%s", text);
}

static int run(struct checker *checker, const struct tm_trace *trace, struct tm_error *err)
{
	const struct tm_fileset *set = checker->set = trace->set;
	struct tm_stream_opts opts = {
	    .wants = TM_WANT_ANY_ORDER, .context = checker, .order = check_records};
	struct tm_stream *stream;

	checker->tallies = tm_arena_alloc(&checker->arena, set->format_count, sizeof(struct tally));
	checker->lanes = tm_arena_alloc(&checker->arena, set->lane_count, sizeof(struct lane));
	if (!checker->tallies || !checker->lanes)
		return tm_fail_memory(err);
	for (size_t i = 0; i < set->lane_count; i++)
		checker->lanes[i].last_ts = INT64_MIN;
	report_salvaged(checker);
	for (size_t i = 0; i < set->source_count; i++)
		TM_TRY(check_header(checker, set->sources[i], err));
	TM_TRY(tm_stream_run(trace, &opts, &stream, err));
	report_records(checker, tm_stream_losses(stream));
	tm_stream_close(stream);
	checker->check.findings = checker->findings.data;
	checker->check.finding_count = TM_BUF_COUNT(&checker->findings, struct tm_finding);
	return checker->arena.failed || checker->text.failed ? tm_fail_memory(err)
	                                                     : tm_buf_check(&checker->findings, err);
}

int tm_trace_check(const struct tm_trace *trace, struct tm_check **ret, struct tm_error *err)
{
	struct checker *checker = calloc(1, sizeof(*checker));

	if (!checker)
		return tm_fail_memory(err);
	int rc = run(checker, trace, err);

	if (rc)
		tm_check_free(&checker->check);
	else
		*ret = &checker->check;
	return rc;
}

void tm_check_free(struct tm_check *check)
{
	struct checker *checker = (struct checker *)check;

	if (!checker)
		return;
	tm_buf_free(&checker->findings);
	tm_buf_free(&checker->text);
	tm_arena_free(&checker->arena);
	free(checker);
}

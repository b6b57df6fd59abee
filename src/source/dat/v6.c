/* Version 6: one part after another, then a table of the CPUs' data for each buffer. */
#include "source/dat/internal.h"

#define WORD_SIZE 10
#define MAX_CLOCK_TEXT 1024

static bool next_word_is(struct tm_cursor *cursor, const char *word)
{
	const char *found = tm_cursor_bytes(cursor, WORD_SIZE);

	if (found && !memcmp(found, word, WORD_SIZE))
		return true;
	if (found)
		tm_cursor_seek(cursor, cursor->pos - WORD_SIZE);
	return false;
}

/* The text of trace_clock follows the table, except from recorders that had no such file. */
static const char *read_clock(struct tm_dat *dat, struct tm_cursor *cursor)
{
	uint64_t size = tm_cursor_left(cursor) >= 8 ? tm_cursor_u64(cursor) : 0;
	const char *text = size <= TM_MIN(MAX_CLOCK_TEXT, tm_cursor_left(cursor))
	                       ? tm_cursor_bytes(cursor, size)
	                       : NULL;

	return text ? tm_dat_active_clock(dat, (struct tm_span){text, (size_t)size}) : NULL;
}

static int read_cpu_table(struct tm_dat *dat, struct tm_cursor *cursor, size_t buffer)
{
	cursor->what = "the table of CPUs";
	if (next_word_is(cursor, "latency  ")) {
		dat->parts[TM_DAT_BUFFER_TEXT] = cursor->pos;
		return 0;
	}
	if (!next_word_is(cursor, "flyrecord"))
		return tm_cursor_damage(cursor, "the word flyrecord should be here");
	for (uint32_t cpu = 0; cpu < dat->source.cpus && !cursor->rc; cpu++) {
		uint64_t offset = tm_cursor_u64(cursor);

		tm_dat_add_extent(dat, cursor, buffer, cpu, offset, tm_cursor_u64(cursor));
	}
	if (dat->source.names_clock)
		tm_dat_buffer(dat, buffer)->buffer.clock = read_clock(dat, cursor);
	return tm_dat_check_memory(dat, cursor);
}

static int read_instance(struct tm_dat *dat, size_t buffer, struct tm_error *err)
{
	struct tm_error problem;
	struct tm_cursor cursor =
	    tm_dat_cursor(dat, tm_dat_buffer(dat, buffer)->offset, "an instance", &problem);
	int rc = read_cpu_table(dat, &cursor, buffer);

	tm_cursor_free(&cursor);
	return rc ? tm_dat_tolerate(dat, &problem, err) : 0;
}

int tm_dat_read_v6(struct tm_dat *dat, struct tm_cursor *cursor)
{
	static const enum tm_dat_id texts[] = {TM_DAT_KALLSYMS, TM_DAT_PRINTK, TM_DAT_CMDLINES};
	struct tm_dat_buffer top = {.buffer = {.name = "", .page_size = dat->page_size}};
	uint64_t next;

	TM_TRY(tm_dat_add_buffer(dat, cursor, top));
	TM_TRY(tm_dat_read_header_info(dat, cursor));
	TM_TRY(tm_dat_read_ftrace_events(dat, cursor));
	TM_TRY(tm_dat_read_event_formats(dat, cursor));
	for (size_t i = 0; i < TM_COUNT(texts); i++) {
		dat->parts[texts[i]] = cursor->pos;
		tm_cursor_skip(cursor, tm_dat_part_size(cursor, texts[i]));
	}
	cursor->what = "the header";
	uint32_t cpus = tm_cursor_u32(cursor);

	TM_TRY(tm_cursor_limit(cursor, cpus, TM_DAT_MAX_CPUS, "CPUs"));
	dat->source.cpus = cpus;
	if (next_word_is(cursor, "options  "))
		TM_TRY(tm_dat_read_options(dat, cursor, &next));
	/* An option may have corrected the count. */
	TM_TRY(read_cpu_table(dat, cursor, 0));
	for (size_t i = 1; i < tm_dat_buffer_count(dat); i++)
		TM_TRY(read_instance(dat, i, cursor->err));
	return 0;
}

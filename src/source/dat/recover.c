/*
 * Version 7 writes the table of a buffer's CPUs after their data, so a file that is cut has lost
 * it. What still holds: the CPUs come in order, each starts on a page boundary, and those that
 * recorded nothing are left out.
 */
#include "base/span.h"
#include "source/dat/internal.h"

static uint64_t round_up(uint64_t offset, uint32_t page_size)
{
	return (offset + page_size - 1) / page_size * page_size;
}

/* The first CPU from @cpu on that the top buffer's statistics do not show to be empty. */
static uint32_t next_busy_cpu(struct tm_span *stats, uint32_t cpu)
{
	uint64_t number = 0, entries = 0, read;

	while (stats->len) {
		struct tm_span line = tm_span_line(stats);

		if (tm_span_skip(&line, "Buffer:"))
			stats->len = 0;
		else if (tm_span_skip(&line, "CPU:"))
			tm_span_number(&line, 10, &number);
		else if (tm_span_skip(&line, "entries:"))
			tm_span_number(&line, 10, &entries);
		else if (tm_span_skip(&line, "read events:") && tm_span_number(&line, 10, &read) &&
		         (read || entries) && number >= cpu && number < TM_DAT_MAX_CPUS)
			return (uint32_t)number;
	}
	return cpu;
}

static bool read_at(const struct tm_dat *dat, uint64_t offset, uint64_t end, void *out, size_t len)
{
	return offset <= end && len <= end - offset &&
	       !tm_input_read(&dat->input, offset, out, len, NULL);
}

/* Where the chunks that start at @offset end; past @end if they are cut. */
static uint64_t end_of_chunks(const struct tm_dat *dat, uint64_t offset, uint64_t end)
{
	bool big_endian = dat->ring.abi.big_endian;
	uint8_t word[4];

	if (!read_at(dat, offset, end, word, sizeof(word)))
		return offset;
	uint32_t count = tm_load32(word, big_endian);

	for (offset += count ? 4 : 0; count; count--) {
		if (!read_at(dat, offset, end, word, sizeof(word)) || !tm_load32(word, big_endian))
			return end + 8 * (uint64_t)count;
		offset += 8 + (uint64_t)tm_load32(word, big_endian);
	}
	return offset;
}

/* Plain pages have no frame around them, but time steps back where the next CPU starts. */
static uint64_t end_of_pages(const struct tm_dat *dat, uint64_t offset, uint64_t end)
{
	uint8_t header[TM_MAX_PAGE_HEADER];

	for (int64_t latest = INT64_MIN; read_at(dat, offset, end, header, sizeof(header));
	     offset += dat->page_size) {
		int64_t time = tm_page_time(&dat->ring, header);

		if (time < latest)
			break;
		latest = time == INT64_MAX ? latest : time;
	}
	return offset;
}

int tm_dat_recover_buffer(struct tm_dat *dat, uint64_t start, uint64_t end, bool compressed,
                          struct tm_error *err)
{
	struct tm_cursor cursor = tm_dat_cursor(dat, start, "a buffer's section", err);
	size_t index = tm_dat_buffer_count(dat);
	struct tm_span stats = {dat->stats.data, index ? 0 : dat->stats.len};
	/* An instance's name went with the table. */
	const char *name = index ? tm_arena_printf(&dat->arena, "salvaged-%zu", index) : "";

	TM_TRY(tm_dat_add_buffer(
	    dat, &cursor, (struct tm_dat_buffer){{name, NULL, dat->page_size}, start, compressed}));
	tm_warn(dat->warnings,
	        "%s: the table of CPUs is lost; their numbers are inferred from the order of the data",
	        dat->input.name);
	for (uint32_t cpu = 0; !cursor.rc && (start = round_up(start, dat->page_size)) < end; cpu++) {
		uint64_t stop = (compressed ? end_of_chunks : end_of_pages)(dat, start, end);

		if (stop == start)
			break;
		cpu = next_busy_cpu(&stats, cpu);
		tm_dat_add_extent(dat, &cursor, index, cpu, start, stop - start);
		start = stop;
	}
	return cursor.rc;
}

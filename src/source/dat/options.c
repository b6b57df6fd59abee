/* The options of a trace.dat. Each reader gets a cursor on the payload alone. */
#include <errno.h>
#include <stdlib.h>

#include "source/dat/internal.h"

/* The rest of the payload as text, whether it ends in a NUL or not. */
static struct tm_span rest_as_text(struct tm_cursor *cursor)
{
	size_t len = (size_t)tm_cursor_left(cursor);
	const char *text = tm_cursor_bytes(cursor, len);

	return (struct tm_span){text, text ? strnlen(text, len) : 0};
}

static const char *keep_text(struct tm_dat *dat, struct tm_cursor *cursor)
{
	struct tm_span text = rest_as_text(cursor);

	return tm_arena_copy(&dat->arena, text.ptr, TM_MIN(text.len, TM_DAT_MAX_NAME));
}

static const char *keep_name(struct tm_dat *dat, struct tm_cursor *cursor)
{
	const char *name = tm_cursor_string(cursor, TM_DAT_MAX_NAME);

	return tm_arena_copy(&dat->arena, name, strlen(name));
}

const char *tm_dat_active_clock(struct tm_dat *dat, struct tm_span text)
{
	const char *open = text.len ? memchr(text.ptr, '[', text.len) : NULL;
	const char *close = open ? memchr(open, ']', text.len - (size_t)(open - text.ptr)) : NULL;

	return close ? tm_arena_copy(&dat->arena, open + 1, (size_t)(close - open) - 1) : NULL;
}

static void add_time(struct tm_dat *dat, struct tm_cursor *cursor, uint64_t unit, int64_t *sum)
{
	const char *text = keep_text(dat, cursor);
	char *end;

	if (!text)
		return;
	errno = 0;
	/* Unsigned, because a negative offset may be written as its 64 bits in hexadecimal. */
	uint64_t value = strtoull(text, &end, 0);

	if (errno || end == text)
		tm_cursor_damage(cursor, "the time offset '%.40s' is not a number", text);
	*sum = (int64_t)((uint64_t)*sum + value * unit);
}

static void read_buffer(struct tm_dat *dat, struct tm_cursor *cursor)
{
	struct tm_dat_buffer buffer = {.offset = tm_cursor_u64(cursor)};
	size_t index = tm_dat_buffer_count(dat);

	buffer.buffer.name = keep_name(dat, cursor);
	buffer.buffer.page_size = dat->page_size;
	if (dat->source.version == 6) {
		tm_dat_add_buffer(dat, cursor, buffer);
		return;
	}
	buffer.buffer.clock = keep_name(dat, cursor);
	buffer.buffer.page_size = tm_cursor_u32(cursor);
	uint32_t count = tm_cursor_u32(cursor);

	tm_dat_add_buffer(dat, cursor, buffer);
	for (uint32_t i = 0; i < count && !cursor->rc; i++) {
		uint32_t cpu = tm_cursor_u32(cursor);
		uint64_t offset = tm_cursor_u64(cursor);

		tm_dat_add_extent(dat, cursor, index, cpu, offset, tm_cursor_u64(cursor));
	}
}

static void read_cpu_count(struct tm_dat *dat, struct tm_cursor *cursor)
{
	struct tm_cursor probe = *cursor;
	uint32_t count = tm_cursor_left(cursor) == 4 ? tm_cursor_u32(&probe) : UINT32_MAX;

	/* Under the same id, the recorder of gpuvis keeps the text of saved_tgids. */
	if (count <= TM_DAT_MAX_CPUS)
		dat->source.cpus = count;
	else
		cursor->rc = tm_catalog_add_tgids(dat->source.catalog, rest_as_text(cursor), cursor->err);
}

static void read_samples(struct tm_dat *dat, struct tm_cursor *cursor, struct tm_clock_samples *cpu)
{
	uint32_t count = tm_cursor_u32(cursor);
	struct tm_cursor values = tm_cursor_take(cursor, (uint64_t)count * 24);

	if (cursor->rc || !(cpu->samples = tm_arena_alloc(&dat->arena, count, sizeof(*cpu->samples))))
		return;
	cpu->count = count;
	for (uint32_t i = 0; i < count; i++)
		cpu->samples[i].time = (int64_t)tm_cursor_u64(&values);
	for (uint32_t i = 0; i < count; i++)
		cpu->samples[i].offset = (int64_t)tm_cursor_u64(&values);
	for (uint32_t i = 0; i < count; i++)
		cpu->samples[i].scaling = tm_cursor_u64(&values);
}

static void read_time_shift(struct tm_dat *dat, struct tm_cursor *cursor)
{
	struct tm_clock *clock = &dat->source.clock;

	dat->source.host_id = tm_cursor_u64(cursor);
	clock->interpolate = tm_cursor_u32(cursor) & 1;
	uint32_t count = tm_cursor_u32(cursor);

	clock->shift_count = 0;
	if (count > tm_cursor_left(cursor) / 4)
		tm_cursor_damage(cursor, "a guest's time shift has no room for %u CPUs", count);
	if (cursor->rc || !(clock->shifts = tm_arena_alloc(&dat->arena, count, sizeof(*clock->shifts))))
		return;
	clock->shift_count = count;
	for (uint32_t i = 0; i < count; i++)
		read_samples(dat, cursor, &clock->shifts[i]);
	bool has_fractions = tm_cursor_left(cursor) > 0;

	for (struct tm_clock_samples *cpu = clock->shifts; cpu < clock->shifts + count; cpu++) {
		for (size_t i = 0; has_fractions && i < cpu->count; i++)
			cpu->samples[i].fraction = tm_cursor_u64(cursor);
		if (cpu->count)
			tm_clock_sort_samples(cpu);
	}
}

static void read_guest(struct tm_dat *dat, struct tm_cursor *cursor)
{
	tm_cursor_string(cursor, TM_DAT_MAX_NAME);
	uint64_t id = tm_cursor_u64(cursor);
	uint32_t place = (uint32_t)TM_BUF_COUNT(&dat->guests, uint64_t);

	tm_buf_add(&dat->guests, &id, sizeof(id));
	/* A count, then the number and the thread of each CPU. */
	tm_cursor_skip(cursor, TM_MIN(tm_cursor_left(cursor), 4));
	while (tm_cursor_left(cursor) >= 8) {
		tm_cursor_skip(cursor, 4);
		tm_map_set(&dat->source.guest_threads, tm_cursor_u32(cursor), place);
	}
	dat->guests.failed |= dat->source.guest_threads.failed;
}

/* Our own recorder keeps its notes after the NUL. */
static void read_version(struct tm_dat *dat, struct tm_cursor *cursor)
{
	size_t size = (size_t)tm_cursor_left(cursor);
	struct tm_span text = rest_as_text(cursor);

	dat->source.recorder = tm_arena_copy(&dat->arena, text.ptr, TM_MIN(text.len, TM_DAT_MAX_NAME));
	if (text.ptr && text.len < size)
		cursor->rc = tm_catalog_add_notes(
		    dat->source.catalog, (struct tm_span){text.ptr + text.len + 1, size - text.len - 1},
		    cursor->err);
}

/* Keep an option that means something to trace-cmd alone, for when the file is written again. */
static void pass_on(struct tm_dat *dat, unsigned id, struct tm_cursor payload)
{
	size_t size = (size_t)tm_cursor_left(&payload);
	uint8_t header[6];

	if (id != TM_DAT_HOOK && id != TM_DAT_PROCMAPS && id != TM_DAT_GUEST &&
	    id != TM_DAT_LAST_BOOT_INFO)
		return;
	tm_store(header, id, 2, payload.big_endian);
	tm_store(header + 2, size, 4, payload.big_endian);
	tm_buf_add(&dat->passed_on, header, sizeof(header));
	tm_buf_add(&dat->passed_on, tm_cursor_bytes(&payload, size), size);
}

static void read_option(struct tm_dat *dat, unsigned id, struct tm_cursor *cursor)
{
	struct tm_source *source = &dat->source;
	struct tm_span text;

	pass_on(dat, id, *cursor);
	switch (id) {
	case TM_DAT_DATE:
		add_time(dat, cursor, 1000, &source->clock.date_offset);
		break;
	case TM_DAT_OFFSET:
		add_time(dat, cursor, 1, &source->clock.offset);
		break;
	case TM_DAT_CPUSTAT:
		text = rest_as_text(cursor);
		tm_buf_add(&dat->stats, text.ptr, text.len);
		tm_buf_add_char(&dat->stats, '\n');
		break;
	case TM_DAT_BUFFER:
		read_buffer(dat, cursor);
		break;
	case TM_DAT_TRACECLOCK:
		dat->source.names_clock = true;
		source->clock_option = dat->clock = tm_dat_active_clock(dat, rest_as_text(cursor));
		break;
	case TM_DAT_UNAME:
		source->uname = keep_text(dat, cursor);
		break;
	case TM_DAT_VERSION:
		read_version(dat, cursor);
		break;
	case TM_DAT_CPUCOUNT:
		read_cpu_count(dat, cursor);
		break;
	case TM_DAT_TRACEID:
		if (tm_cursor_left(cursor) == 8)
			source->trace_id = tm_cursor_u64(cursor);
		break;
	case TM_DAT_TIME_SHIFT:
		read_time_shift(dat, cursor);
		break;
	case TM_DAT_GUEST:
		read_guest(dat, cursor);
		break;
	case TM_DAT_TSC2NSEC:
		source->clock.mult = tm_cursor_u32(cursor);
		source->clock.shift = tm_cursor_u32(cursor);
		source->clock.tsc_offset = tm_cursor_left(cursor) >= 8 ? tm_cursor_u64(cursor) : 0;
		break;
	default:
		if (source->version == 7 && id > TM_DAT_STRINGS && id < TM_DAT_ID_COUNT &&
		    id != TM_DAT_LAST_BOOT_INFO)
			dat->parts[id] = tm_cursor_u64(cursor);
	}
}

int tm_dat_read_options(struct tm_dat *dat, struct tm_cursor *cursor, uint64_t *next)
{
	cursor->what = "the options";
	for (*next = 0; !cursor->rc;) {
		unsigned id = (unsigned)tm_cursor_uint(cursor, 2);

		if (id == TM_DAT_DONE && dat->source.version == 6)
			break;
		uint32_t size = tm_cursor_u32(cursor);

		tm_cursor_limit(cursor, size, TM_DAT_MAX_PART, "bytes in one option");
		struct tm_cursor payload = tm_cursor_take(cursor, size);

		if (id == TM_DAT_DONE)
			*next = tm_cursor_u64(&payload);
		else if (!payload.rc)
			read_option(dat, id, &payload);
		cursor->rc = tm_dat_check_memory(dat, &payload);
		if (id == TM_DAT_DONE)
			break;
	}
	return cursor->rc;
}

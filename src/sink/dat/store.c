#include "sink/dat/store.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "base/input.h"

#define NAME "the temporary copy of the events"
/* Larger chunks compress better, but a reader holds one for each lane. */
#define CHUNK_BUDGET TM_MIB(8)
#define MIN_CHUNK TM_KIB(40)
#define MAX_CHUNK TM_KIB(128)
#define COPY_STEP TM_KIB(512)

struct extent {
	int fd;
	uint64_t offset, size;
};

struct lane {
	struct tm_buf extents;
	uint64_t size;
	uint32_t chunks;
};

struct chunk {
	struct tm_job job;
	struct tm_dat_store *store;
	size_t lane;
	struct extent from; /* where `pages` are still to be read, if its size is not 0 */
	struct tm_buf pages, packed;
};

struct tm_dat_store {
	struct tm_dat_store_opts opts;
	struct lane *lanes;
	struct tm_coder *coders; /* by worker */
	struct chunk *chunks;    /* a ring */
	size_t workers, chunk_count, submitted, written;
	int fd; /* -1 until it is needed */
	uint64_t size;
	struct tm_buf copy;
	struct tm_arena arena;
};

int tm_dat_store_create(const struct tm_dat_store_opts *opts, struct tm_dat_store **ret,
                        struct tm_error *err)
{
	struct tm_dat_store *store = calloc(1, sizeof(*store));

	if (!store)
		return tm_fail_memory(err);
	store->opts = *opts;
	store->fd = -1;
	store->workers = tm_pool_size(opts->pool);
	store->chunk_count = store->workers == 1 ? 1 : 16 * store->workers;
	store->lanes = tm_arena_alloc(&store->arena, opts->lane_count, sizeof(*store->lanes));
	store->coders = tm_arena_alloc(&store->arena, store->workers, sizeof(*store->coders));
	store->chunks = tm_arena_alloc(&store->arena, store->chunk_count, sizeof(*store->chunks));
	if (store->arena.failed) {
		tm_arena_free(&store->arena);
		free(store);
		return tm_fail_memory(err);
	}
	for (size_t i = 0; i < store->workers; i++)
		store->coders[i].hurried = opts->hurried;
	*ret = store;
	return 0;
}

void tm_dat_store_destroy(struct tm_dat_store *store)
{
	if (!store)
		return;
	for (size_t i = 0; i < store->opts.lane_count; i++)
		tm_buf_free(&store->lanes[i].extents);
	for (size_t i = 0; i < store->workers; i++)
		tm_coder_free(&store->coders[i]);
	for (size_t i = 0; i < store->chunk_count; i++) {
		tm_buf_free(&store->chunks[i].pages);
		tm_buf_free(&store->chunks[i].packed);
	}
	if (store->fd >= 0)
		close(store->fd);
	tm_buf_free(&store->copy);
	tm_arena_free(&store->arena);
	free(store);
}

size_t tm_dat_store_chunk_size(const struct tm_dat_store *store, size_t page_size)
{
	size_t share = CHUNK_BUDGET / TM_MAX(store->opts.lane_count, 1);

	return TM_MAX(TM_MAX(MIN_CHUNK, TM_MIN(share, MAX_CHUNK)) / page_size, 1) * page_size;
}

static int read_extent(struct extent extent, struct tm_buf *out, struct tm_error *err)
{
	struct tm_input input = {.name = NAME, .fd = extent.fd, .size = extent.offset + extent.size};
	void *room = tm_buf_extend(out, (size_t)extent.size);

	return room ? tm_input_read(&input, extent.offset, room, (size_t)extent.size, err)
	            : tm_fail_memory(err);
}

static int add_extent(struct lane *lane, struct extent extent, struct tm_error *err)
{
	struct extent *last =
	    lane->extents.len ? (struct extent *)((char *)lane->extents.data + lane->extents.len) - 1
	                      : NULL;

	if (last && last->fd == extent.fd && last->offset + last->size == extent.offset)
		last->size += extent.size;
	else
		tm_buf_add(&lane->extents, &extent, sizeof(extent));
	lane->size += extent.size;
	lane->chunks++;
	return tm_buf_check(&lane->extents, err);
}

static int keep(struct tm_dat_store *store, size_t lane, struct tm_buf *bytes, struct tm_error *err)
{
	if (store->fd < 0)
		TM_TRY(tm_temporary_file_in(store->opts.folder, &store->fd, err));
	TM_TRY(tm_write_all(store->fd, NAME, bytes->data, bytes->len, NULL, err));
	struct extent extent = {store->fd, store->size, bytes->len};

	store->size += bytes->len;
	bytes->len = 0;
	return add_extent(&store->lanes[lane], extent, err);
}

static int pack(struct tm_job *job, unsigned worker, struct tm_error *err)
{
	struct chunk *chunk = (struct chunk *)job;
	struct tm_buf *packed = &chunk->packed;

	if (chunk->from.size)
		TM_TRY(read_extent(chunk->from, &chunk->pages, err));
	tm_dat_pack(&chunk->store->coders[worker], chunk->store->opts.big_endian, &chunk->pages,
	            packed);
	chunk->pages.len = 0;
	return tm_buf_check(packed, err);
}

void tm_dat_pack(struct tm_coder *coder, bool big_endian, const struct tm_buf *plain,
                 struct tm_buf *out)
{
	size_t start = out->len;

	tm_buf_extend(out, 8);
	tm_compress(coder, TM_CODEC_ZSTD, plain->data, plain->len, out);
	if (out->failed)
		return;
	tm_store((char *)out->data + start, out->len - start - 8, 4, big_endian);
	tm_store((char *)out->data + start + 4, plain->len, 4, big_endian);
}

static int keep_oldest(struct tm_dat_store *store, struct tm_error *err)
{
	struct chunk *chunk = &store->chunks[store->written++ % store->chunk_count];

	TM_TRY(tm_pool_wait(store->opts.pool, &chunk->job, err));
	return keep(store, chunk->lane, &chunk->packed, err);
}

static int submit(struct tm_dat_store *store, size_t lane, struct tm_buf *pages, struct extent from,
                  struct tm_error *err)
{
	if (store->submitted - store->written == store->chunk_count)
		TM_TRY(keep_oldest(store, err));
	struct chunk *chunk = &store->chunks[store->submitted++ % store->chunk_count];

	if (pages) {
		struct tm_buf spare = chunk->pages;

		chunk->pages = *pages;
		*pages = spare;
	}
	chunk->job.run = pack;
	chunk->store = store;
	chunk->lane = lane;
	chunk->from = from;
	tm_pool_submit(store->opts.pool, &chunk->job);
	return 0;
}

int tm_dat_store_add(struct tm_dat_store *store, size_t lane, struct tm_buf *pages,
                     struct tm_error *err)
{
	TM_TRY(tm_buf_check(pages, err));
	if (!pages->len)
		return 0;
	return store->opts.compress ? submit(store, lane, pages, (struct extent){0}, err)
	                            : keep(store, lane, pages, err);
}

int tm_dat_store_add_file(struct tm_dat_store *store, size_t lane, int fd, uint64_t size,
                          size_t page_size, struct tm_progress *progress, struct tm_error *err)
{
	size_t step = tm_dat_store_chunk_size(store, page_size);

	if (size && !store->opts.compress)
		return add_extent(&store->lanes[lane], (struct extent){fd, 0, size}, err);
	for (uint64_t at = 0; at < size; at += step) {
		TM_TRY(tm_progress_report(progress, 0, 0, err));
		TM_TRY(submit(store, lane, NULL, (struct extent){fd, at, TM_MIN(step, size - at)}, err));
	}
	return 0;
}

int tm_dat_store_finish(struct tm_dat_store *store, struct tm_error *err)
{
	while (store->written < store->submitted)
		TM_TRY(keep_oldest(store, err));
	return 0;
}

bool tm_dat_store_compresses(const struct tm_dat_store *store)
{
	return store->opts.compress;
}

struct tm_coder *tm_dat_store_coder(struct tm_dat_store *store)
{
	return store->coders;
}

uint64_t tm_dat_store_size(const struct tm_dat_store *store, size_t lane)
{
	uint64_t size = store->lanes[lane].size;

	return size && store->opts.compress ? size + 4 : size;
}

static int write_copy(struct tm_dat_store *store, struct tm_output *output, struct tm_error *err)
{
	TM_TRY(tm_buf_check(&store->copy, err));
	TM_TRY(tm_output_write(output, store->copy.data, store->copy.len, err));
	store->copy.len = 0;
	return tm_progress_report(output->progress, 0, 0, err);
}

int tm_dat_store_copy(struct tm_dat_store *store, size_t index, struct tm_output *output,
                      struct tm_error *err)
{
	const struct lane *lane = &store->lanes[index];
	uint8_t count[4];

	tm_store(count, lane->chunks, 4, store->opts.big_endian);
	if (store->opts.compress)
		tm_buf_add(&store->copy, count, sizeof(count));
	for (size_t i = 0; i < TM_BUF_COUNT(&lane->extents, struct extent); i++) {
		struct extent all = ((const struct extent *)lane->extents.data)[i];

		for (uint64_t at = 0; at < all.size; at += COPY_STEP) {
			struct extent part = {all.fd, all.offset + at, TM_MIN(COPY_STEP, all.size - at)};

			TM_TRY(read_extent(part, &store->copy, err));
			if (store->copy.len >= COPY_STEP)
				TM_TRY(write_copy(store, output, err));
		}
	}
	return write_copy(store, output, err);
}

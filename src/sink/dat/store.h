/*
 * The CPUs' data of a trace.dat in the making. Each lane must be in one piece in the file, but they
 * arrive mixed; so they wait in a temporary file, compressed, and their sizes are known before the
 * first byte of the output is written. That is what lets the output be a pipe.
 */
#ifndef TM_SINK_DAT_STORE_H
#define TM_SINK_DAT_STORE_H

#include "base/codec.h"
#include "base/output.h"
#include "base/pool.h"

struct tm_dat_store;

struct tm_dat_store_opts {
	size_t lane_count;
	bool compress, big_endian;
	struct tm_pool *pool; /* must outlive the last addition, and be canceled after a failure */
	const char *folder;   /* for the temporary file; NULL: $TMPDIR */
	bool hurried;         /* as in struct tm_coder */
};

int tm_dat_store_create(const struct tm_dat_store_opts *opts, struct tm_dat_store **ret,
                        struct tm_error *err);
void tm_dat_store_destroy(struct tm_dat_store *store);

/* How many bytes of pages to add at a time. */
size_t tm_dat_store_chunk_size(const struct tm_dat_store *store, size_t page_size);
/* Take the content of @pages as one chunk, and leave it empty. */
int tm_dat_store_add(struct tm_dat_store *store, size_t lane, struct tm_buf *pages,
                     struct tm_error *err);
/* Take @size bytes of pages from a file, which must stay open until the store is destroyed. */
int tm_dat_store_add_file(struct tm_dat_store *store, size_t lane, int fd, uint64_t size,
                          size_t page_size, struct tm_progress *progress, struct tm_error *err);
/* After the last addition. */
int tm_dat_store_finish(struct tm_dat_store *store, struct tm_error *err);

bool tm_dat_store_compresses(const struct tm_dat_store *store);
/* For the caller's thread, once the store is finished. */
struct tm_coder *tm_dat_store_coder(struct tm_dat_store *store);
/* In the file; 0 if it is empty. */
uint64_t tm_dat_store_size(const struct tm_dat_store *store, size_t lane);
int tm_dat_store_copy(struct tm_dat_store *store, size_t index, struct tm_output *output,
                      struct tm_error *err);

/* Append @plain as the format compresses anything: its two sizes, then a zstd frame. */
void tm_dat_pack(struct tm_coder *coder, bool big_endian, const struct tm_buf *plain,
                 struct tm_buf *out);

#endif

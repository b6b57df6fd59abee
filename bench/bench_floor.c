/*
 * The least that any reader pays: reading a trace's data, and decompressing it, on every core.
 *
 *   bench_floor FILE [OFFSET]...
 *
 * Each offset is that of one CPU's little-endian zstd chunks. With none, the file is only read.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#include "clock.h"

enum {
	PLAIN_PIECE = 128 << 10,
	MAX_PIECE = 1 << 20,
	MAX_PIECES = 1 << 20,
	MAX_THREADS = 8,
};

struct piece {
	off_t offset;
	size_t size;
};

static struct piece pieces[MAX_PIECES];
static size_t piece_count;
static atomic_size_t next_piece;
static int file, compressed;

static void add_piece(off_t offset, size_t size)
{
	if (piece_count == MAX_PIECES || size > MAX_PIECE)
		errx(1, "the trace is too large");
	pieces[piece_count++] = (struct piece){offset, size};
}

static uint32_t word_at(off_t offset)
{
	uint32_t word;

	if (pread(file, &word, sizeof(word), offset) != sizeof(word))
		errx(1, "the trace is cut short");
	return word;
}

static void add_chunks(off_t at)
{
	uint32_t count = word_at(at);

	for (at += 4; count > 0; count--) {
		uint32_t size = word_at(at);

		add_piece(at + 8, size);
		at += 8 + size;
	}
}

static void *work(void *unused)
{
	char *packed = malloc(MAX_PIECE), *plain = malloc(MAX_PIECE);
	ZSTD_DCtx *zstd = ZSTD_createDCtx();

	if (!packed || !plain || !zstd)
		errx(1, "out of memory");
	for (size_t i = next_piece++; i < piece_count; i = next_piece++) {
		ssize_t size = pread(file, packed, pieces[i].size, pieces[i].offset);

		if (size < 0)
			err(1, "read");
		if (compressed && ZSTD_isError(ZSTD_decompressDCtx(zstd, plain, MAX_PIECE, packed, size)))
			errx(1, "a chunk is damaged");
	}
	ZSTD_freeDCtx(zstd);
	free(packed);
	free(plain);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	int started = 0;
	cpu_set_t cpus;
	double start;

	if (argc < 2)
		errx(2, "usage: bench_floor FILE [OFFSET]...");
	file = open(argv[1], O_RDONLY);
	if (file < 0 || sched_getaffinity(0, sizeof(cpus), &cpus))
		err(1, "%s", argv[1]);
	compressed = argc > 2;
	for (int i = 2; i < argc; i++)
		add_chunks(strtoll(argv[i], NULL, 10));
	for (off_t at = 0, end = lseek(file, 0, SEEK_END); !compressed && at < end; at += PLAIN_PIECE)
		add_piece(at, PLAIN_PIECE);

	start = seconds_now();
	for (; started + 1 < CPU_COUNT(&cpus) && started + 1 < MAX_THREADS; started++)
		if (pthread_create(&threads[started], NULL, work, NULL))
			errx(1, "cannot start a thread");
	work(NULL);
	while (started > 0)
		pthread_join(threads[--started], NULL);
	printf("%f 0\n", seconds_now() - start);
	return 0;
}

#include "stream/seek.h"

/* The last block that begins before @start, or the first. */
static int find_block(const struct tm_fileset *set, uint32_t lane, int64_t start,
                      struct tm_loader *loader, uint64_t *ret, struct tm_error *err)
{
	uint64_t low = 0, high = set->lanes[lane]->block_count;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		int64_t ts;

		TM_TRY(tm_fileset_peek(set, lane, middle, loader, &ts, err));
		*(ts < start ? &low : &high) = middle;
	}
	*ret = low;
	return 0;
}

int tm_seek(const struct tm_fileset *set, uint32_t lane, int64_t start,
            const struct tm_names *names, struct tm_block *scratch, struct tm_loader *loader,
            uint64_t *ret, struct tm_error *err)
{
	struct tm_record later;
	const struct tm_record *next = NULL;

	TM_TRY(find_block(set, lane, start, loader, ret, err));
	/* At least one record before @start is read: a gap at the start needs its time. */
	for (; *ret; --*ret) {
		TM_TRY(tm_fileset_load(set, lane, *ret, scratch, loader, err));
		const struct tm_record *records = scratch->records.data;

		for (size_t i = tm_block_size(scratch); i--;) {
			if (records[i].ts >= start)
				continue;
			if (!names || tm_names_settle_at(names, &records[i], next))
				return 0;
			later = records[i];
			next = &later;
		}
	}
	return 0;
}

/* The layout of the kernel's ring-buffer pages, for whoever reads or writes them. */
#ifndef TM_EVENT_RING_H
#define TM_EVENT_RING_H

#include "event/field.h"

#define TM_RING_LENGTH_MASK ((1U << 27) - 1)
#define TM_RING_EVENTS_LOST (1U << 31)
#define TM_RING_COUNT_STORED (1U << 30)
#define TM_RING_DELTA_BITS 27

/* The five bits that start a record. Up to TM_RING_SHORT_MAX they are its length in words. */
enum {
	TM_RING_LONG,
	TM_RING_SHORT_MAX = 28,
	TM_RING_PADDING,
	TM_RING_TIME_EXTEND,
	TM_RING_TIME_STAMP,
};

/* Every page starts with a 64-bit time and a kernel long that holds its length and flags. */
struct tm_ring {
	struct tm_abi abi;
	uint32_t data_offset;
	uint32_t page_size; /* as header_page says; 0 if it does not */
};

static inline uint32_t tm_ring_commit(const struct tm_ring *ring, const uint8_t *page)
{
	return (uint32_t)tm_load(page + 8, ring->abi.long_size, false, ring->abi.big_endian);
}

#endif

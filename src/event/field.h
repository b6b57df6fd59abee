/* One field of an event, and how to read it out of a record's payload. */
#ifndef TM_EVENT_FIELD_H
#define TM_EVENT_FIELD_H

#include "base/bytes.h"

/* What the traced kernel's integers look like. */
struct tm_abi {
	bool big_endian;
	uint8_t long_size;
};

/* Where the value is. */
enum tm_field_place {
	TM_PLACE_FIXED,    /* `size` bytes at `offset` */
	TM_PLACE_TAIL,     /* from `offset` to the end of the record, padding included */
	TM_PLACE_DATA_LOC, /* wherever the word at `offset` says */
	TM_PLACE_REL_LOC,  /* the same, counted from the end of that word */
};

/* What the value is. */
enum tm_field_kind {
	TM_FIELD_INT,          /* one integer or pointer */
	TM_FIELD_STRING,       /* characters, up to a NUL if there is one */
	TM_FIELD_STRING_REF,   /* the address of a string, which the printk table may hold */
	TM_FIELD_ARRAY,        /* integers; the bytes of a struct too */
	TM_FIELD_CPUMASK,      /* kernel longs, the lowest first */
	TM_FIELD_KERNEL_STACK, /* addresses, as many as the record's `size` field says */
	TM_FIELD_USER_STACK,   /* addresses, up to a null one */
};

struct tm_field {
	const char *name;
	const char *type; /* as declared, without __data_loc, __rel_loc and array bounds */
	uint32_t offset, size;
	uint32_t count_offset; /* of a kernel stack's 32-bit count; 0 if it has none */
	uint8_t place, kind;
	uint8_t width; /* of the integer or of each element: 1, 2, 4 or 8 */
	bool is_signed, big_endian;
	bool is_float; /* the integer, or each element, is the bits of a float or a double */
};

/* The length of payload that the field needs to be there at all. */
static inline uint32_t tm_field_end(const struct tm_field *field)
{
	return field->offset + (field->place == TM_PLACE_TAIL ? 0 : field->size);
}

/* An integer or an address, extended by its sign. The payload must reach tm_field_end(). */
static inline uint64_t tm_field_int(const struct tm_field *field, const uint8_t *payload)
{
	return tm_load(payload + field->offset, field->width, field->is_signed, field->big_endian);
}

/* The bytes of a field's value, or a NULL pointer if they lie outside the payload. */
static inline struct tm_span tm_field_bytes(const struct tm_field *field, const uint8_t *payload,
                                            size_t size)
{
	size_t at = field->offset, len = field->size;

	if (TM_UNLIKELY(tm_field_end(field) > size))
		return (struct tm_span){NULL, 0};
	if (field->place == TM_PLACE_TAIL) {
		len = size - at;
	} else if (field->place != TM_PLACE_FIXED) {
		/* The oldest kernels store an offset alone, in two bytes. */
		uint32_t word = len == 2 ? tm_load16(payload + at, field->big_endian) | 0xffff0000
		                         : tm_load32(payload + at, field->big_endian);

		at = (word & 0xffff) + (field->place == TM_PLACE_REL_LOC ? at + len : 0);
		if (TM_UNLIKELY(at > size))
			return (struct tm_span){NULL, 0};
		len = TM_MIN(word >> 16, size - at);
	}
	return (struct tm_span){(const char *)payload + at, len};
}

/* The same, cut at the first NUL. */
static inline struct tm_span tm_field_string(const struct tm_field *field, const uint8_t *payload,
                                             size_t size)
{
	struct tm_span text = tm_field_bytes(field, payload, size);

	if (text.ptr)
		text.len = strnlen(text.ptr, text.len);
	return text;
}

/* The bytes before the first address that is 0 or -1, as it is in either byte order. */
TM_SPECIALIZE size_t tm_stack_length(struct tm_span items, unsigned width)
{
	size_t at = 0;

	while (at < items.len && tm_load(items.ptr + at, width, true, TM_HOST_BIG_ENDIAN) + 1 > 1)
		at += width;
	return at;
}

/* The bytes of a value, cut to whole elements, and those of a stack to the count that it gives. */
static inline struct tm_span tm_field_counted(const struct tm_field *field, const uint8_t *payload,
                                              size_t size)
{
	struct tm_span items = tm_field_bytes(field, payload, size);

	items.len &= ~(size_t)(field->width - 1);
	if (items.ptr && field->kind >= TM_FIELD_KERNEL_STACK && field->count_offset) {
		uint64_t count = tm_load32(payload + field->count_offset, field->big_endian);

		/* Older kernels leave the count 0 when they fill the declared array. */
		if (count)
			items.len = (size_t)TM_MIN(items.len, count * field->width);
	}
	return items;
}

/* The bytes of a value, cut to the elements of an array, mask or stack that count. */
static inline struct tm_span tm_field_items(const struct tm_field *field, const uint8_t *payload,
                                            size_t size)
{
	struct tm_span items = tm_field_counted(field, payload, size);
	unsigned width = field->width;

	if (items.ptr && field->kind >= TM_FIELD_KERNEL_STACK)
		items.len = width == 8 ? tm_stack_length(items, 8) : tm_stack_length(items, width);
	return items;
}

#endif

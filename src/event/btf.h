/* What print formats need of a kernel's BTF: enum constants, and the sizes of named types. */
#ifndef TM_EVENT_BTF_H
#define TM_EVENT_BTF_H

#include "event/catalog.h"

enum tm_btf_kind {
	TM_BTF_CONSTANT,
	TM_BTF_INTEGER, /* enums too */
	TM_BTF_BOOL,
	TM_BTF_POINTER, /* its `size` is 0: BTF does not tell */
	TM_BTF_OTHER,
	TM_BTF_AMBIGUOUS, /* two source files give the name different meanings */
};

struct tm_btf_name {
	uint64_t value; /* of a constant */
	uint32_t size;
	uint8_t kind;
	bool is_signed;
};

/* Zeroed is empty. */
struct tm_btf {
	struct tm_intern names[2]; /* constants and typedefs; tags of structs, unions and enums */
	struct tm_buf meanings[2]; /* a struct tm_btf_name for each */
	/* The kernel's own part, which the parts of modules refer to. */
	struct tm_buf base, base_offsets;
	struct tm_span base_types, base_strings;
};

/* Add the BTF of a kernel, or then of one of its modules, in either byte order. Takes @data. */
int tm_btf_add(struct tm_btf *btf, const char *file, struct tm_buf *data, struct tm_error *err);
/* NULL if the name is missing or ambiguous. */
const struct tm_btf_name *tm_btf_find(const struct tm_btf *btf, struct tm_span name, bool is_tag);
void tm_btf_free(struct tm_btf *btf);

/* The trace's own BTF, read on first use; empty if it has none. */
int tm_catalog_btf(struct tm_catalog *catalog, const struct tm_btf **ret, struct tm_error *err);

#endif

/*
 * A typed C expression as a tree, and its evaluation against a record.
 *
 * An integer is always kept in 64 bits, extended by the sign of its type. A pointer is either an
 * address in the traced kernel, or leads to bytes that the trace holds: those of a field, of a
 * literal or of a helper's text. It then has no address, and cannot move outside them.
 */
#ifndef TM_EVENT_PRINTFMT_NODE_H
#define TM_EVENT_PRINTFMT_NODE_H

#include "event/printfmt/printfmt.h"

#define PF_MAX_LOCALS 64
/* This many bytes can be read past the end of a program's texts, and written past its output. */
#define PF_PADDING 32

enum pf_kind {
	PF_INTEGER,
	PF_BOOL,
	PF_POINTER,
	PF_ARRAY,
	PF_VOID,
	PF_STRUCT,  /* or a union */
	PF_TYPEDEF, /* one that nothing defines */
};

/* Only the compiler may follow its pointers. */
struct pf_type {
	uint8_t kind;
	bool is_signed;
	uint32_t size;                /* 0 if it is unknown, or has not been looked up yet */
	const struct pf_type *target; /* of a pointer or an array */
	const char *name;             /* of a struct or a typedef */
};

enum pf_op {
	PF_UNKNOWN,
	PF_CONSTANT, /* `value` */
	PF_BITS,     /* `bits` */
	PF_LOAD,     /* the integer that a pointer leads to */
	PF_CAST,
	PF_TRUTH,
	PF_NOT,
	PF_AND_THEN,
	PF_OR_ELSE,
	/* Both operands have one type, except in shifts. */
	PF_ADD,
	PF_SUBTRACT,
	PF_MULTIPLY,
	PF_DIVIDE,
	PF_REMAINDER,
	PF_AND,
	PF_OR,
	PF_XOR,
	PF_SHIFT_LEFT,
	PF_SHIFT_RIGHT,
	PF_EQUAL,
	PF_LESS,
	/* Pointers to bytes. */
	PF_LITERAL,  /* `text` */
	PF_VIEW,     /* the bytes of `field` */
	PF_ADVANCE,  /* a pointer, and a number of bytes */
	PF_FLAGS,    /* `names` */
	PF_SYMBOLIC, /* `names` */
	/* Any type. */
	PF_CALL,   /* `entry` */
	PF_CHOICE, /* a ? b : c, and `if` */
	PF_PICK,   /* an index, then the items of a local array */
	PF_LOCAL,  /* slot `value` */
	PF_ASSIGN, /* to slot `value` */
	PF_BLOCK,  /* has the value of its last part */
	PF_SWITCH, /* a value, then statements */
	PF_CASE,   /* `value` */
	PF_DEFAULT,
	PF_BREAK,
	/* These exist only while a format is compiled. */
	PF_RECORD,   /* REC */
	PF_COMPOUND, /* (type){.text = the one operand} */
	PF_LIST,     /* {a, b, c} */
};

/*
 * A field, and any casts, right shifts and masks on top of it, as one load without branches: the
 * eight bytes at `offset`, shifted left, then right with their sign, then masked.
 */
struct pf_bits {
	uint64_t mask;
	uint32_t offset;
	uint32_t end; /* of the field */
	uint8_t left, right;
	bool may_lack; /* a stack may end before it, and it is then 0 */
};

struct pf_node {
	uint8_t op;
	bool has_bytes;   /* it may be a pointer to bytes */
	bool is_field;    /* it is `field`, perhaps under casts */
	bool many_fields; /* it reads more than `field` */
	bool has_names;   /* it has names for the values of `field` */
	bool needs_code;  /* `missing` is a function */
	uint16_t depth;
	uint32_t count;
	struct pf_node *kids; /* its operands */
	union {
		uint64_t value;
		struct pf_bits bits;
		struct tm_span text; /* padded, with a NUL after it */
		const struct pf_names *names;
		const struct pf_entry *entry;
	};
	struct pf_type type;
	const struct tm_field *field; /* one that it reads */
	const char *missing;          /* a name in it that nothing defines */
	struct pf_node *address;      /* what & gives; only for the compiler */
};

/* What the programs of one printer have in common. */
struct pf_target {
	struct tm_catalog *catalog;
	struct tm_abi abi;
	enum tm_style style;
};

/* The printing of one record. */
struct pf_run {
	const struct pf_target *target;
	const uint8_t *payload;
	size_t size;
	struct tm_buf *out;
	bool unknown;  /* sticky: the value in hand cannot be known */
	bool unpadded; /* trace-cmd would ignore the width for the text in hand */
	bool leaving;  /* a `break` is under way */
	size_t limit;  /* for out->len; it falls by whatever is printed and then taken back */
	size_t scratch_len;
	struct tm_value locals[PF_MAX_LOCALS];
	char scratch[4096]; /* texts that are used as values; the kernel has as much */
};

struct tm_result {
	struct pf_run *run;
	uint64_t number;
	bool is_text;
};

/* Each of these sets run->unknown if it has no answer. */
uint64_t tm_pf_eval(const struct pf_node *node, struct pf_run *run);
struct tm_value tm_pf_eval_value(const struct pf_node *node, struct pf_run *run);
/* Append a string to run->out. */
void tm_pf_emit(const struct pf_node *node, struct pf_run *run);

/* Cut the output back to @len. */
static inline void pf_take_back(struct pf_run *run, size_t len)
{
	run->limit -= TM_MIN(run->limit, run->out->len - len);
	run->out->len = len;
}

static inline uint64_t pf_ones(unsigned size)
{
	return size >= 8 ? UINT64_MAX : (1ULL << 8 * size) - 1;
}

/* Convert to an integer of @size bytes, which is not 0. */
static inline uint64_t pf_wrap(uint64_t value, unsigned size, bool is_signed)
{
	unsigned shift = (64 - 8 * size) & 63;

	return is_signed ? (uint64_t)((int64_t)(value << shift) >> shift) : value << shift >> shift;
}

static inline uint64_t pf_load_bits(const struct pf_bits *bits, const uint8_t *payload,
                                    bool big_endian)
{
	uint64_t word = tm_load64(payload + bits->offset, big_endian);

	return (uint64_t)((int64_t)(word << bits->left) >> bits->right) & bits->mask;
}

/* Copy a text that has padding after it, to where there is room for that too. */
static inline char *pf_put_padded(char *out, struct tm_span text)
{
	memcpy(out, text.ptr, PF_PADDING);
	for (size_t at = PF_PADDING; TM_UNLIKELY(at < text.len); at += PF_PADDING)
		memcpy(out + at, text.ptr + at, PF_PADDING);
	return out + text.len;
}

#endif

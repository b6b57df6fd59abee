/* One filter as a tree, which all formats share, and what its names mean in one format. */
#ifndef TM_STREAM_FILTER_SYNTAX_H
#define TM_STREAM_FILTER_SYNTAX_H

#include <regex.h>

#include "event/symbols.h"
#include "stream/fileset.h"

enum tm_filter_op {
	/* Conditions. */
	TM_OP_OR,
	TM_OP_AND,
	TM_OP_NOT,
	TM_OP_EQUAL,
	TM_OP_UNEQUAL,
	TM_OP_LESS,
	TM_OP_AT_MOST,
	TM_OP_MORE,
	TM_OP_AT_LEAST,
	TM_OP_REGEX,
	TM_OP_NOT_REGEX,
	TM_OP_GLOB,
	/* Values. */
	TM_OP_BIT_OR,
	TM_OP_BIT_XOR,
	TM_OP_BIT_AND,
	TM_OP_LEFT,
	TM_OP_RIGHT,
	TM_OP_ADD,
	TM_OP_SUBTRACT,
	TM_OP_MULTIPLY,
	TM_OP_DIVIDE,
	TM_OP_REMAINDER,
	TM_OP_NEGATE,
	TM_OP_INVERT,
	TM_OP_NUMBER,
	TM_OP_STRING,
	TM_OP_NAME,
};

/* What the place of a name in the expression asks of its field. */
enum tm_filter_use {
	TM_USE_NUMBER,
	TM_USE_TEXT,
	TM_USE_EITHER,  /* it is compared with another name, or with one character */
	TM_USE_ELEMENT, /* NAME[number] */
};

struct tm_filter_node {
	enum tm_filter_op op;
	struct tm_filter_node *left, *right;
	uint64_t number;     /* also the index of an element, and the code of a character */
	struct tm_span text; /* of a name or a string, with a NUL after it */
	const char *at;      /* in the filter's text */
	bool is_character;   /* a string such as 'x' */
	enum tm_filter_use use;
	uint32_t slot;  /* a name's place in `names`, and among a format's operands */
	regex_t *regex; /* of a string */
};

/* Set `text`, zero the rest. */
struct tm_filter_tree {
	const char *text;
	bool *events;                /* by event type, those that it names; NULL if it names none */
	struct tm_filter_node *root; /* NULL if it has no expression */
	struct tm_buf names;         /* struct tm_filter_node *, for each time that a name occurs */
	struct tm_buf regexes;       /* regex_t * */
	struct tm_arena arena;
};

enum tm_operand_kind {
	TM_OPERAND_ABSENT,
	TM_OPERAND_TS,
	TM_OPERAND_CPU,
	TM_OPERAND_PID,
	TM_OPERAND_INT,
	TM_OPERAND_ELEMENT,
	/* The rest are text. */
	TM_OPERAND_COMM,
	TM_OPERAND_STRING,
	TM_OPERAND_STRING_REF,
	TM_OPERAND_SYMBOL,
};

struct tm_operand {
	enum tm_operand_kind kind;
	const struct tm_field *field;
};

/* A record, and what it takes to evaluate a tree on it. */
struct tm_filter_scope {
	const struct tm_fileset *set;
	const struct tm_operand *operands;
	const struct tm_record *record;
	struct tm_span comm;
};

/* Free @tree after a failure too. */
int tm_filter_parse(struct tm_filter_tree *tree, const struct tm_fileset *set,
                    struct tm_error *err);
void tm_filter_tree_free(struct tm_filter_tree *tree);
/* Fill `events` from a list, which is a part of the tree's text. */
int tm_filter_find_events(struct tm_filter_tree *tree, struct tm_span list,
                          const struct tm_fileset *set, struct tm_error *err);
/* Say why, and show the text with a caret under @at. Returns @code. */
TM_PRINTF(5, 6)
int tm_filter_fail(const struct tm_filter_tree *tree, const char *at, int code,
                   struct tm_error *err, const char *fmt, ...);

bool tm_filter_holds(const struct tm_filter_node *node, const struct tm_filter_scope *scope);

#endif

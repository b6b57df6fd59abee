/* Stacks merged into a tree of frames. Memory follows the distinct frames, not their texts. */
#ifndef TM_ANALYSIS_FLAME_TREE_H
#define TM_ANALYSIS_FLAME_TREE_H

#include "base/buf.h"
#include "base/intern.h"
#include "base/map.h"
#include "stream/times.h"

/* Frames past this depth are left out, and their weight goes to the last one. */
#define TM_MAX_TREE_DEPTH 2048
/* The frame that all stacks rest on. As a child or a sibling, it stands for none. */
#define TM_TREE_ROOT 0

enum tm_frame_kind {
	TM_FRAME_TASK,
	TM_FRAME_USER,
	TM_FRAME_KERNEL
};

struct tm_tree_frame {
	int64_t weight, count; /* of the stacks that end in it */
	uint32_t parent, name;
	uint32_t len; /* of the text of its stack */
	uint16_t depth;
	uint8_t kind;
	/* Its first few children are chained through `sibling`, the newest first. */
	uint8_t chained;
	uint32_t child, sibling;
	uint64_t child_names; /* a bit for each name among all its children */
	/* For a function graph: the frames last entered right after its entry and after its return. */
	uint32_t successors[2];
	uint64_t address;
};

/* Where a frame is drawn. Children are in the order of their names, and none weighs 0. */
struct tm_tree_link {
	int64_t total;
	uint32_t first_child, next;
};

/* Lack of memory is sticky. */
struct tm_tree {
	struct tm_intern names; /* safe text, without semicolons or line ends */
	struct tm_buf frames;   /* struct tm_tree_frame, each after its parent */
	struct tm_map children; /* by parent and name: those that are not chained */
	struct tm_buf scratch;
};

/* @tree is zeroed. Free it after a failure too. */
int tm_tree_init(struct tm_tree *tree, struct tm_error *err);
void tm_tree_free(struct tm_tree *tree);
int tm_tree_check(const struct tm_tree *tree, struct tm_error *err);
/* The number of a name, which may be any bytes. */
uint32_t tm_tree_name(struct tm_tree *tree, struct tm_span text);
/* The frame of that name on top of @parent, which is added if it is new. */
uint32_t tm_tree_child(struct tm_tree *tree, uint32_t parent, uint32_t name,
                       enum tm_frame_kind kind);
/* Append the names from the task up to @frame, joined by semicolons. */
void tm_tree_spell(const struct tm_tree *tree, uint32_t frame, struct tm_buf *out);

/* Fill the empty @out with a struct tm_tree_link for each frame. */
int tm_tree_link(const struct tm_tree *tree, struct tm_buf *out, struct tm_error *err);
/* The frame after @frame, with parents before their children; TM_TREE_ROOT after the last. */
uint32_t tm_tree_next(const struct tm_tree *tree, const struct tm_tree_link *links, uint32_t frame,
                      bool skip_children);

static inline uint32_t tm_tree_size(const struct tm_tree *tree)
{
	return (uint32_t)TM_BUF_COUNT(&tree->frames, struct tm_tree_frame);
}

static inline struct tm_tree_frame *tm_tree_at(const struct tm_tree *tree, uint32_t frame)
{
	return (struct tm_tree_frame *)tree->frames.data + frame;
}

/* Add a stack that ends in @frame. */
static inline void tm_tree_weigh(struct tm_tree *tree, uint32_t frame, uint64_t weight)
{
	struct tm_tree_frame *top = tm_tree_at(tree, frame);

	top->weight = tm_add_clamped(top->weight, (int64_t)TM_MIN(weight, INT64_MAX));
	top->count++;
}

#endif

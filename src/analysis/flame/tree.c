#include "analysis/flame/tree.h"

#include <stdlib.h>

#include "base/text.h"

/* Most frames have fewer children, which lie near them in memory. A table's slots would not. */
#define MAX_CHAINED 6

int tm_tree_init(struct tm_tree *tree, struct tm_error *err)
{
	struct tm_tree_frame root = {.name = tm_intern_add(&tree->names, "all", strlen("all"))};

	tm_buf_add(&tree->frames, &root, sizeof(root));
	return tm_tree_check(tree, err);
}

void tm_tree_free(struct tm_tree *tree)
{
	tm_intern_free(&tree->names);
	tm_buf_free(&tree->frames);
	tm_map_free(&tree->children);
	tm_buf_free(&tree->scratch);
}

int tm_tree_check(const struct tm_tree *tree, struct tm_error *err)
{
	if (tree->frames.failed || tree->children.failed || tree->names.arena.failed)
		return tm_fail_memory(err);
	return tm_buf_check(&tree->scratch, err);
}

uint32_t tm_tree_name(struct tm_tree *tree, struct tm_span text)
{
	/* With the limit on depth, this keeps the length of a stack within 32 bits. */
	size_t len = TM_MIN(text.len, TM_KIB(64));
	struct tm_buf *safe = &tree->scratch;

	safe->len = 0;
	tm_buf_add_terminal(safe, len ? text.ptr : "[unnamed]", len ? len : strlen("[unnamed]"));
	if (safe->failed)
		return 0;
	for (char *c = safe->data, *end = c + safe->len; c < end; c++) {
		if (*c == ';')
			*c = ':';
		else if (*c == '\n' || *c == '\t')
			*c = ' ';
	}
	uint32_t name = tm_intern_add(&tree->names, safe->data, safe->len);

	return name == TM_INTERN_NONE ? 0 : name;
}

static uint64_t bit_of(uint32_t name)
{
	return (uint64_t)1 << name % 64;
}

static uint32_t add_child(struct tm_tree *tree, uint32_t parent, uint32_t name,
                          enum tm_frame_kind kind)
{
	uint32_t child = tm_tree_size(tree), len = (uint32_t)tm_intern_get(&tree->names, name).len;

	if (tm_tree_at(tree, parent)->depth == TM_MAX_TREE_DEPTH ||
	    !tm_buf_extend(&tree->frames, sizeof(struct tm_tree_frame)))
		return parent;
	struct tm_tree_frame *below = tm_tree_at(tree, parent);

	*tm_tree_at(tree, child) =
	    (struct tm_tree_frame){.parent = parent,
	                           .name = name,
	                           .len = below->depth ? below->len + 1 + len : len,
	                           .depth = below->depth + 1,
	                           .kind = kind,
	                           .sibling = below->child};
	below->child_names |= bit_of(name);
	if (below->chained < MAX_CHAINED) {
		below->chained++;
		below->child = child;
	} else {
		tm_map_set(&tree->children, (uint64_t)parent << 32 | name, child);
	}
	return child;
}

uint32_t tm_tree_child(struct tm_tree *tree, uint32_t parent, uint32_t name,
                       enum tm_frame_kind kind)
{
	const struct tm_tree_frame *below = tm_tree_at(tree, parent);
	uint32_t child = TM_TREE_ROOT;

	if (!(below->child_names & bit_of(name)))
		return add_child(tree, parent, name, kind);
	for (child = below->child; child && tm_tree_at(tree, child)->name != name;)
		child = tm_tree_at(tree, child)->sibling;
	if (!child && below->chained == MAX_CHAINED)
		child = tm_map_get(&tree->children, (uint64_t)parent << 32 | name, TM_TREE_ROOT);
	return child ? child : add_child(tree, parent, name, kind);
}

void tm_tree_spell(const struct tm_tree *tree, uint32_t frame, struct tm_buf *out)
{
	const struct tm_tree_frame *at = tm_tree_at(tree, frame);
	char *start = tm_buf_extend(out, at->len);

	for (; start && at->depth; at = tm_tree_at(tree, at->parent)) {
		struct tm_span name = tm_intern_get(&tree->names, at->name);

		memcpy(start + at->len - name.len, name.ptr, name.len);
		if (at->depth > 1)
			start[at->len - name.len - 1] = ';';
	}
}

/* The frames that have one name, chained through `next` until they are linked. */
struct namesakes {
	const char *name;
	uint32_t first;
};

static int by_falling_name(const void *left, const void *right)
{
	return strcmp(((const struct namesakes *)right)->name, ((const struct namesakes *)left)->name);
}

int tm_tree_link(const struct tm_tree *tree, struct tm_buf *out, struct tm_error *err)
{
	const struct tm_tree_frame *frames = tree->frames.data;
	struct tm_tree_link *links = tm_buf_fill(out, 0, tm_tree_size(tree) * sizeof(*links));
	struct namesakes *names = links ? calloc(tree->names.count, sizeof(*names)) : NULL;

	if (!names)
		return tm_fail_memory(err);
	for (uint32_t i = tm_tree_size(tree) - 1; i; i--) {
		links[i].total = tm_add_clamped(links[i].total, frames[i].weight);
		if (!links[i].total)
			continue;
		links[frames[i].parent].total =
		    tm_add_clamped(links[frames[i].parent].total, links[i].total);
		links[i].next = names[frames[i].name].first;
		names[frames[i].name].first = i;
	}
	for (uint32_t i = 0; i < tree->names.count; i++)
		names[i].name = tm_intern_get(&tree->names, i).ptr;
	qsort(names, tree->names.count, sizeof(*names), by_falling_name);
	for (uint32_t i = 0; i < tree->names.count; i++) {
		for (uint32_t at = names[i].first, namesake; at; at = namesake) {
			namesake = links[at].next;
			links[at].next = links[frames[at].parent].first_child;
			links[frames[at].parent].first_child = at;
		}
	}
	free(names);
	return 0;
}

uint32_t tm_tree_next(const struct tm_tree *tree, const struct tm_tree_link *links, uint32_t frame,
                      bool skip_children)
{
	if (links[frame].first_child && !skip_children)
		return links[frame].first_child;
	while (frame && !links[frame].next)
		frame = tm_tree_at(tree, frame)->parent;
	return links[frame].next;
}

/* The analysis `flamegraph`: from records to a tree of frames, and from that to its results. */
#ifndef TM_ANALYSIS_FLAME_H
#define TM_ANALYSIS_FLAME_H

#include "analysis/analyzer.h"
#include "analysis/flame/tree.h"
#include "event/stack.h"

#define TM_NO_FRAMES UINT32_MAX

enum tm_flame_source {
	TM_FLAME_SAMPLES,
	TM_FLAME_STACKS,
	TM_FLAME_GRAPH,
	TM_FLAME_OFF_CPU,
	TM_FLAME_ANY
};

extern const char *const tm_flame_sources[];

enum tm_flame_column {
	TM_FLAME_STACK,
	TM_FLAME_SOURCE,
	TM_FLAME_EVENT,
	TM_FLAME_WEIGHT
};

struct tm_flame_weighing {
	uint32_t frame;
	uint64_t weight;
};

/* What a pass has found. Its state starts with this. */
struct tm_flame_result {
	struct tm_tree tree;
	enum tm_flame_source source;
	const char *event; /* whose stacks they are; NULL while there are none */
	uint32_t event_text;
	struct tm_map texts; /* of the frames that are listed */
	struct tm_buf scratch;
	struct tm_flame_weighing pending[32]; /* put off while their frames are fetched */
	size_t pending_count;
};

/* In place of tm_pass_emit(). The tree has all weights after tm_flame_settle(). */
void tm_flame_emit(struct tm_pass *pass, struct tm_interval *interval, uint32_t frame,
                   uint64_t weight);
void tm_flame_settle(struct tm_flame_result *result);
void tm_flame_result_free(struct tm_flame_result *result);

struct tm_chains {
	struct tm_intern keys; /* addresses, as records have them */
	struct tm_buf runs;    /* uint32_t, by those */
};

/*
 * Names what records hold, and puts it into a tree; each thing is worked out once. The frames of
 * one record are a run, which has a number. Set the first two members, and zero the rest.
 */
struct tm_folder {
	struct tm_pass *pass;
	struct tm_tree *tree;
	struct tm_intern runs; /* each a uint32_t for a frame: its name, and a bit for the kernel */
	struct tm_chains chains, kernel_stacks;
	struct tm_map functions; /* address to name */
	struct tm_map tasks;     /* name to frame */
	struct tm_map tops;      /* frame and run to frame */
	struct tm_frame_cache cache;
	struct tm_buf scratch;
};

/* The slow ways of the inline functions below. */
uint32_t tm_fold_new_task(struct tm_folder *folder, uint32_t comm);
uint32_t tm_fold_new_run(struct tm_folder *folder, uint32_t frame, uint32_t run);
uint32_t tm_fold_new_call(struct tm_folder *folder, uint32_t caller, uint32_t before,
                          uint64_t address);

/* The run of @stack; TM_NO_FRAMES if it is empty. */
uint32_t tm_fold_chain(struct tm_folder *folder, const struct tm_stack *stack, bool is_sampled);
/* The same for one of ftrace's kernel stacks, whose bytes alone decide it. */
uint32_t tm_fold_kernel_stack(struct tm_folder *folder, const struct tm_stack_layout *layout,
                              const struct tm_record *record);
void tm_folder_free(struct tm_folder *folder);

/* The frame of a task, whose name is an id of tm_pass_text(). */
static inline uint32_t tm_fold_task(struct tm_folder *folder, uint32_t comm)
{
	uint32_t frame = tm_map_get(&folder->tasks, comm, TM_TREE_ROOT);

	return TM_LIKELY(frame) ? frame : tm_fold_new_task(folder, comm);
}

/* The last frame of @run on top of @frame. */
static inline uint32_t tm_fold_run(struct tm_folder *folder, uint32_t frame, uint32_t run)
{
	if (run == TM_NO_FRAMES)
		return frame;
	uint32_t top = tm_map_get(&folder->tops, (uint64_t)frame << 32 | run, TM_TREE_ROOT);

	return TM_LIKELY(top) ? top : tm_fold_new_run(folder, frame, run);
}

/*
 * The frame of a call of the function at @address. @before is that of the call that @caller made
 * last, or the root. Code mostly runs as it did last time, which saves a look-up.
 */
static inline uint32_t tm_fold_call(struct tm_folder *folder, uint32_t caller, uint32_t before,
                                    uint64_t address)
{
	uint32_t guess = tm_tree_at(folder->tree, before ? before : caller)->successors[before != 0];
	const struct tm_tree_frame *frame = tm_tree_at(folder->tree, guess);

	if (TM_LIKELY(frame->address == address && frame->parent == caller))
		return guess;
	return tm_fold_new_call(folder, caller, before, address);
}

/* The hooks of these names. */
int tm_flame_summarize(const struct tm_pass *pass, size_t rows, struct tm_table *table,
                       struct tm_error *err);
int tm_flame_render(const struct tm_analysis *analysis, const char *form, size_t rows,
                    struct tm_buf *out, struct tm_error *err);

struct tm_flame_style {
	const char *title;
	const char *unit; /* of a weight; NULL for nanoseconds */
	bool is_waiting;
};

/* A picture that needs no other file, alone or inside a page. Its script zooms and searches. */
void tm_flame_write_svg(const struct tm_tree *tree, const struct tm_tree_link *links,
                        const struct tm_flame_style *style, struct tm_buf *out);

#endif

#include <stdio.h>

#include "analysis/flame/flame.h"
#include "analysis/spans/spans.h"

/* Samples differ in their innermost address, so the chains that are remembered have a limit. */
#define MAX_CHAIN_BYTES TM_MIB(32)
#define IN_KERNEL 1

static uint32_t remember(struct tm_folder *folder, struct tm_map *map, uint64_t key, uint32_t value)
{
	tm_map_set(map, key, value);
	folder->pass->failed |= map->failed;
	return value;
}

uint32_t tm_fold_new_task(struct tm_folder *folder, uint32_t comm)
{
	uint32_t name = tm_tree_name(folder->tree, tm_pass_text_of(folder->pass, comm));

	return remember(folder, &folder->tasks, comm,
	                tm_tree_child(folder->tree, TM_TREE_ROOT, name, TM_FRAME_TASK));
}

uint32_t tm_fold_new_call(struct tm_folder *folder, uint32_t caller, uint32_t before,
                          uint64_t address)
{
	uint32_t name = tm_map_get(&folder->functions, address, TM_INTERN_NONE);
	char room[64];

	if (TM_UNLIKELY(name == TM_INTERN_NONE)) {
		struct tm_span text = tm_function_name(folder->pass->source->catalog, address, room);

		name = remember(folder, &folder->functions, address, tm_tree_name(folder->tree, text));
	}
	uint32_t frame = tm_tree_child(folder->tree, caller, name, TM_FRAME_KERNEL);

	tm_tree_at(folder->tree, frame)->address = address;
	tm_tree_at(folder->tree, before ? before : caller)->successors[before != 0] = frame;
	return frame;
}

/* Samples with no symbol go together by their file. ftrace's stacks have only the address. */
static uint32_t name_frame(struct tm_tree *tree, struct tm_frame frame, bool is_sampled)
{
	char text[320];

	if (frame.name.len)
		return tm_tree_name(tree, frame.name);
	const char *slash = memrchr(frame.module.ptr, '/', frame.module.len);
	struct tm_span file =
	    tm_span_after(frame.module, slash ? (size_t)(slash + 1 - frame.module.ptr) : 0);

	file = file.len ? file : tm_span_of("unknown");
	if (!is_sampled)
		snprintf(text, sizeof(text), "0x%llx", (unsigned long long)frame.address);
	else
		snprintf(text, sizeof(text), *file.ptr == '[' ? "%.*s" : "[%.*s]",
		         (int)TM_MIN(file.len, 300), file.ptr);
	return tm_tree_name(tree, tm_span_of(text));
}

static uint32_t number_of(struct tm_folder *folder, struct tm_intern *set, struct tm_span bytes)
{
	uint32_t id =
	    folder->scratch.failed ? TM_INTERN_NONE : tm_intern_add(set, bytes.ptr, bytes.len);

	folder->pass->failed |= id == TM_INTERN_NONE;
	return id;
}

/* Its content, which stays until something is added. */
static struct tm_span take_scratch(struct tm_folder *folder)
{
	struct tm_span content = {folder->scratch.data, folder->scratch.len};

	folder->scratch.len = 0;
	return content;
}

/* NULL if it is new. Then learn_chain() must follow. */
static inline const uint32_t *find_chain(struct tm_folder *folder, struct tm_chains *chains,
                                         struct tm_span key)
{
	if (TM_UNLIKELY(chains->keys.arena.total > MAX_CHAIN_BYTES)) {
		tm_intern_free(&chains->keys);
		chains->runs.len = 0;
	}
	uint32_t chain = number_of(folder, &chains->keys, key);

	return chain < TM_BUF_COUNT(&chains->runs, uint32_t) ? (uint32_t *)chains->runs.data + chain
	                                                     : NULL;
}

static uint32_t learn_chain(struct tm_folder *folder, struct tm_chains *chains,
                            const struct tm_stack *stack, bool is_sampled)
{
	for (size_t i = stack->count; i--;) {
		struct tm_frame frame = tm_stack_frame(stack, i, &folder->cache);
		uint32_t item = name_frame(folder->tree, frame, is_sampled) << 1 | frame.is_kernel;

		tm_buf_add(&folder->scratch, &item, sizeof(item));
	}
	uint32_t run =
	    stack->count ? number_of(folder, &folder->runs, take_scratch(folder)) : TM_NO_FRAMES;

	tm_buf_add(&chains->runs, &run, sizeof(run));
	folder->pass->failed |= chains->runs.failed;
	return run;
}

uint32_t tm_fold_chain(struct tm_folder *folder, const struct tm_stack *stack, bool is_sampled)
{
	uint64_t head[] = {stack->space,
	                   stack->kernel_count << 2 | stack->is_foreign << 1 | is_sampled};

	if (!stack->count)
		return TM_NO_FRAMES;
	tm_buf_add(&folder->scratch, head, sizeof(head));
	tm_buf_add(&folder->scratch, stack->addresses, stack->count * stack->width);
	const uint32_t *run = find_chain(folder, &folder->chains, take_scratch(folder));

	return TM_LIKELY(run) ? *run : learn_chain(folder, &folder->chains, stack, is_sampled);
}

uint32_t tm_fold_kernel_stack(struct tm_folder *folder, const struct tm_stack_layout *layout,
                              const struct tm_record *record)
{
	struct tm_span bytes = tm_field_counted(layout->frames, record->data, record->size);

	if (!bytes.len)
		return TM_NO_FRAMES;
	const uint32_t *run = find_chain(folder, &folder->kernel_stacks, bytes);

	if (TM_LIKELY(run))
		return *run;
	struct tm_stack stack =
	    tm_stack_of(layout, record->data, record->size, record->pid, record->ts);

	return learn_chain(folder, &folder->kernel_stacks, &stack, false);
}

uint32_t tm_fold_new_run(struct tm_folder *folder, uint32_t frame, uint32_t run)
{
	uint64_t key = (uint64_t)frame << 32 | run;
	struct tm_span items = tm_intern_get(&folder->runs, run);

	for (size_t at = 0; at < items.len; at += sizeof(uint32_t)) {
		uint32_t item = tm_load32(items.ptr + at, TM_HOST_BIG_ENDIAN);

		frame = tm_tree_child(folder->tree, frame, item >> 1,
		                      item & IN_KERNEL ? TM_FRAME_KERNEL : TM_FRAME_USER);
	}
	return remember(folder, &folder->tops, key, frame);
}

void tm_folder_free(struct tm_folder *folder)
{
	tm_intern_free(&folder->runs);
	tm_intern_free(&folder->chains.keys);
	tm_buf_free(&folder->chains.runs);
	tm_intern_free(&folder->kernel_stacks.keys);
	tm_buf_free(&folder->kernel_stacks.runs);
	tm_map_free(&folder->functions);
	tm_map_free(&folder->tasks);
	tm_map_free(&folder->tops);
	tm_buf_free(&folder->cache.entries);
	tm_buf_free(&folder->scratch);
}

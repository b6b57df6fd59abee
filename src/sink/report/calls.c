#include "sink/report/calls.h"

/* How deep the kernel keeps track of calls when it prints a graph. */
#define KERNEL_DEPTH 50
#define MAX_KNOWN (1 << 18)
#define NOT_ASKED (TM_INTERN_NONE - 1)

struct stacks {
	struct tm_buf guessed; /* uint32_t names; those past the current depth stay */
	struct tm_buf open;    /* uint64_t functions, by depth */
};

/* Item @index of a list that grows by zeros as needed; or NULL. */
static inline void *item(struct rp_calls *calls, struct tm_buf *list, size_t index, size_t size)
{
	if (TM_UNLIKELY(list->len <= index * size) &&
	    !tm_buf_fill(list, 0, (index + 1) * size - list->len)) {
		calls->failed = true;
		return NULL;
	}
	return (char *)list->data + index * size;
}

/* Functions of one name count as one. TM_INTERN_NONE if the address has no symbol. */
static uint32_t look_up(struct rp_calls *calls, struct tm_map *known, const struct rp_style *style,
                        uint64_t address)
{
	struct tm_symbol symbol;
	uint32_t name = tm_symbols_find_as_tracecmd(style->symbols, address, &symbol)
	                    ? tm_intern_add(&calls->names, symbol.name.ptr, symbol.name.len)
	                    : TM_INTERN_NONE;

	if (known->count == MAX_KNOWN)
		tm_map_free(known);
	tm_map_set(known, address, name);
	calls->failed |= calls->names.arena.failed || known->failed;
	return name;
}

static inline uint32_t name_at(struct rp_calls *calls, struct tm_map *known,
                               const struct rp_style *style, uint64_t address)
{
	uint32_t name = tm_map_get(known, address, NOT_ASKED);

	return TM_LIKELY(name != NOT_ASKED) ? name : look_up(calls, known, style, address);
}

static inline void guess(struct rp_calls *calls, struct tm_buf *stack, size_t depth, uint32_t name)
{
	if (name == TM_INTERN_NONE || depth > RP_MAX_DEPTH)
		return;
	uint32_t *place = item(calls, stack, depth, sizeof(name));

	if (place)
		*place = name;
}

uint32_t tm_rp_guess_depth(struct rp_calls *calls, const struct rp_style *style,
                           const struct tm_record *record)
{
	struct stacks *stacks = item(calls, &calls->lanes, record->lane, sizeof(*stacks));
	struct tm_map *known =
	    item(calls, &calls->sources, style->report->lanes[record->lane].source, sizeof(*known));

	if (!stacks || !known)
		return 0;
	uint32_t caller = name_at(calls, known, style, rp_bits(style, record, 1)), depth = 0;

	if (caller == TM_INTERN_NONE)
		return 0;
	const uint32_t *names = stacks->guessed.data;
	size_t count = TM_BUF_COUNT(&stacks->guessed, uint32_t);

	while (depth < count && names[depth] != caller)
		depth++;
	if (depth == count) {
		depth = 0;
		guess(calls, &stacks->guessed, 0, caller);
	}
	guess(calls, &stacks->guessed, depth + 1,
	      name_at(calls, known, style, rp_bits(style, record, 0)));
	return depth;
}

bool tm_rp_match_call(struct rp_calls *calls, const struct rp_style *style,
                      const struct tm_record *record)
{
	struct stacks *stacks = item(calls, &calls->lanes, record->lane, sizeof(*stacks));
	uint64_t function = rp_bits(style, record, 0), depth = rp_int(style, record, 1);
	uint64_t *open =
	    stacks && depth < KERNEL_DEPTH ? item(calls, &stacks->open, depth, sizeof(*open)) : NULL;

	if (!open)
		return true;
	bool matches = style->role == RP_CALL || *open == function;

	*open = style->role == RP_CALL ? function : 0;
	return matches;
}

void tm_rp_calls_free(struct rp_calls *calls)
{
	struct stacks *stacks = calls->lanes.data;

	for (size_t i = 0; i < TM_BUF_COUNT(&calls->lanes, struct stacks); i++) {
		tm_buf_free(&stacks[i].guessed);
		tm_buf_free(&stacks[i].open);
	}
	for (size_t i = 0; i < TM_BUF_COUNT(&calls->sources, struct tm_map); i++)
		tm_map_free((struct tm_map *)calls->sources.data + i);
	tm_buf_free(&calls->sources);
	tm_buf_free(&calls->lanes);
	tm_intern_free(&calls->names);
}

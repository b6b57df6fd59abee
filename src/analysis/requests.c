#include "analysis/requests.h"

#include "base/noise.h"
#include "base/span.h"
#include "base/text.h"

/* No machine has this many under way; a trace without completions would. */
#define MAX_NODES (1 << 18)
#define MAX_UNDER_ONE_KEY 1024
/* Lists stay this much more numerous than nodes, so that most have one or none. */
#define SPARSENESS 8
#define FIRST_LIST_BITS 8
#define NO_SECTOR UINT64_MAX
/* Otherwise it waits to be issued. */
#define IN_FLIGHT 1

enum field {
	DEV,
	SECTOR,
	SECTORS,
	TYPE,
	COMM,
	ERROR,
	OLD_ERROR
};

#define FIELDS {"dev", "sector", "nr_sector", "rwbs", "comm", "error", "errors"}

const struct tm_wanted tm_request_events[] = {
    {"block", "block_rq_issue", TM_REQUEST_ISSUE, FIELDS},
    {"block", "block_rq_complete", TM_REQUEST_COMPLETE, FIELDS},
    {"block", "block_rq_requeue", TM_REQUEST_REQUEUE, FIELDS},
    {"block", "block_getrq", TM_REQUEST_GET, FIELDS},
    {"block", "block_rq_merge", TM_REQUEST_MERGE, FIELDS},
    {"block", "block_bio_frontmerge", TM_REQUEST_FRONT_MERGE, FIELDS},
    {"block", "block_rq_insert", TM_REQUEST_INSERT, FIELDS},
    {0},
};

struct key {
	uint64_t sector; /* the first that has not completed */
	uint64_t kind;   /* from the top: the disk, the operation's letter, and IN_FLIGHT */
	uint64_t hash;   /* of all but IN_FLIGHT */
};

/* Nodes are numbered from 1. In a list, the oldest is first. */
struct node {
	struct key key;
	uint32_t next, sectors_left;
	bool inserted, was_issued;
	struct tm_request request;
};

/* What a record says. */
struct step {
	const struct tm_record *record;
	struct tm_span comm;
	struct key key;
	uint32_t sectors;
	int32_t error;
};

static inline struct node *node_at(const struct tm_requests *requests, uint32_t number)
{
	return (struct node *)requests->nodes.data + (number - 1);
}

/* The factors are random, so no choice of keys makes the lists long. */
static inline struct key key_of(const struct tm_requests *requests, uint64_t sector, uint64_t kind)
{
	return (struct key){sector, kind,
	                    sector * requests->factors[0] + (kind | IN_FLIGHT) * requests->factors[1]};
}

static inline char operation_in(struct key key)
{
	return (char)(key.kind >> 8);
}

static inline uint32_t *list_of(const struct tm_requests *requests, struct key key)
{
	return (uint32_t *)requests->lists.data + (key.hash >> requests->shift);
}

/* The link to the next node under @key, from @link on. It holds 0 if there is none. */
static inline uint32_t *seek(const struct tm_requests *requests, struct key key, uint32_t *link)
{
	for (struct node *node; *link; link = &node->next) {
		node = node_at(requests, *link);
		if (TM_LIKELY(node->key.sector == key.sector && node->key.kind == key.kind))
			break;
	}
	return link;
}

static inline uint32_t *oldest(const struct tm_requests *requests, struct key key)
{
	return seek(requests, key, list_of(requests, key));
}

static inline uint32_t *next_of(const struct tm_requests *requests, struct key key,
                                const uint32_t *link)
{
	return seek(requests, key, &node_at(requests, *link)->next);
}

/* Returns the node's number. */
static inline uint32_t detach(struct tm_requests *requests, uint32_t *link)
{
	uint32_t number = *link;
	const struct node *node = node_at(requests, number);

	*link = node->next;
	requests->in_flight -= node->key.kind & IN_FLIGHT;
	return number;
}

static inline void drop(struct tm_requests *requests, uint32_t *link)
{
	uint32_t number = detach(requests, link);

	node_at(requests, number)->next = requests->spare;
	requests->spare = number;
}

/* The end of a list, which has room there for one more like @like. */
static __attribute__((noinline)) uint32_t *end_of(struct tm_requests *requests,
                                                  const struct node *like)
{
	uint32_t *link = list_of(requests, like->key), *first = NULL, count = 0;

	for (struct node *node; *link; link = &node->next) {
		node = node_at(requests, *link);
		if (node->key.hash == like->key.hash && !count++)
			first = link;
	}
	if (count == MAX_UNDER_ONE_KEY)
		drop(requests, first);
	return link;
}

static inline void attach(struct tm_requests *requests, uint32_t number, struct key key)
{
	uint32_t *link = list_of(requests, key);
	struct node *node = node_at(requests, number);

	node->key = key;
	node->next = 0;
	requests->in_flight += key.kind & IN_FLIGHT;
	*(TM_UNLIKELY(*link) ? end_of(requests, node) : link) = number;
}

/* Each list becomes two, by the next bit of the hash. */
static void split_lists(struct tm_requests *requests)
{
	size_t count = TM_BUF_COUNT(&requests->lists, uint32_t);

	if (!tm_buf_extend(&requests->lists, requests->lists.len))
		return;
	uint32_t *lists = requests->lists.data;

	requests->shift--;
	while (count--) {
		uint32_t *ends[] = {&lists[2 * count], &lists[2 * count + 1]};

		for (uint32_t number = lists[count]; number; number = node_at(requests, number)->next) {
			struct node *node = node_at(requests, number);
			uint32_t **end = &ends[node->key.hash >> requests->shift & 1];

			**end = number;
			*end = &node->next;
		}
		*ends[0] = *ends[1] = 0;
	}
}

static __attribute__((noinline)) bool start_lists(struct tm_requests *requests)
{
	if (!*requests->factors) {
		requests->factors[0] = tm_noise() | 1;
		requests->factors[1] = tm_noise() | 1;
	}
	requests->shift = 64 - FIRST_LIST_BITS;
	return tm_buf_fill(&requests->lists, 0, sizeof(uint32_t) << FIRST_LIST_BITS);
}

/* False if memory ran out. No link is valid after it. */
static __attribute__((noinline)) bool add_spare(struct tm_requests *requests)
{
	if (TM_BUF_COUNT(&requests->nodes, struct node) == MAX_NODES) {
		tm_requests_forget(requests);
		if (!start_lists(requests))
			return false;
	}
	if (!tm_buf_fill(&requests->nodes, 0, sizeof(struct node)))
		return false;
	requests->spare = TM_BUF_COUNT(&requests->nodes, struct node);
	if ((size_t)requests->spare * SPARSENESS > TM_BUF_COUNT(&requests->lists, uint32_t))
		split_lists(requests);
	return true;
}

/* With whatever follows its NUL. */
static inline struct tm_span bytes_of(const struct tm_record *record, const struct tm_field *field)
{
	return field ? tm_field_bytes(field, record->data, record->size) : (struct tm_span){0};
}

static inline void copy_text(char to[TM_MEMO_KEY_SIZE], struct tm_span text)
{
	uint64_t words[2] = {0};

	/* The two usual sizes need no call. */
	if (text.len >= sizeof(words))
		memcpy(words, text.ptr, sizeof(words));
	else if (text.len == sizeof(*words))
		memcpy(words, text.ptr, sizeof(*words));
	else if (text.len)
		return (void)memcpy(memset(to, 0, sizeof(words)), text.ptr, text.len);
	words[1] &= TM_HOST_BIG_ENDIAN ? UINT64_MAX << 8 : UINT64_MAX >> 8;
	memcpy(to, words, sizeof(words));
}

/* A new one under @key, or NULL if memory ran out. No link is valid after it. */
TM_SPECIALIZE struct node *create(struct tm_requests *requests, const struct step *step,
                                  struct key key)
{
	if (TM_UNLIKELY(!requests->spare) && !add_spare(requests))
		return NULL;
	uint32_t number = requests->spare;
	struct node *node = node_at(requests, number);

	requests->spare = node->next;
	/* The rest is set when it is issued, and when it completes. */
	node->inserted = node->was_issued = false;
	node->request.queued = step->record->ts;
	node->request.dev = (uint32_t)(key.kind >> 16);
	node->request.pid = step->record->pid;
	node->request.error = 0;
	node->request.lane = step->record->lane;
	node->request.operation = operation_in(key);
	copy_text(node->request.comm, step->comm);
	attach(requests, number, key);
	return node;
}

TM_SPECIALIZE struct node *start_waiting(struct tm_requests *requests, const struct step *step)
{
	uint32_t *stale = oldest(requests, step->key);

	/* Without merges in view, one that waits here has more likely been merged away than not. */
	if (TM_UNLIKELY(*stale) && !requests->sees_merges)
		drop(requests, stale);
	return create(requests, step, step->key);
}

static inline void insert(struct tm_requests *requests, const struct step *step)
{
	const uint32_t *link = oldest(requests, step->key);

	/* A requeued one is inserted once more, and its wait still counts from the first time. */
	for (; *link && node_at(requests, *link)->inserted; link = next_of(requests, step->key, link))
		if (node_at(requests, *link)->was_issued)
			return;
	struct node *node = *link ? node_at(requests, *link) : start_waiting(requests, step);

	if (node) {
		node->inserted = true;
		node->request.queued = node->request.inserted = step->record->ts;
	}
}

static inline enum tm_request_step issue(struct tm_requests *requests, const struct step *step)
{
	uint32_t *link = oldest(requests, step->key);
	struct key key = step->key;
	struct node *node;

	key.kind |= IN_FLIGHT;
	if (*link) {
		node = node_at(requests, *link);
		/* Its list stays the same, and it is mostly the last there. */
		if (TM_UNLIKELY(node->next)) {
			attach(requests, detach(requests, link), key);
		} else {
			node->key.kind = key.kind;
			requests->in_flight++;
		}
	} else if (!(node = create(requests, step, key))) {
		return TM_STEP_NONE;
	}
	bool again = node->was_issued;

	if (!node->inserted)
		node->request.inserted = step->record->ts;
	node->inserted = node->was_issued = true;
	node->sectors_left = step->sectors;
	node->request.issued = step->record->ts;
	if (!again) {
		node->request.sector = key.sector == NO_SECTOR ? 0 : key.sector;
		node->request.sectors = step->sectors;
	}
	requests->result = &node->request;
	return again ? TM_STEP_NONE : TM_STEP_ISSUED;
}

/* A driver gives back the one that it was just handed, so the newest. */
static inline void requeue(struct tm_requests *requests, const struct step *step)
{
	struct key key = step->key;
	uint32_t *newest = NULL;

	key.kind |= IN_FLIGHT;
	for (uint32_t *link = oldest(requests, key); *link; link = next_of(requests, key, link))
		newest = link;
	if (newest)
		attach(requests, detach(requests, newest), step->key);
}

static inline void merge(struct tm_requests *requests, const struct step *step, bool in_front)
{
	uint64_t sector = step->key.sector + (in_front ? step->sectors : 0);
	uint32_t *link = oldest(requests, key_of(requests, sector, step->key.kind));

	requests->sees_merges |= !in_front;
	if (*link && in_front)
		attach(requests, detach(requests, link), step->key);
	else if (*link)
		drop(requests, link);
}

/* The oldest that this would end, or else the oldest that it is a part of; or NULL. */
static inline uint32_t *completed_by(const struct tm_requests *requests, struct key key,
                                     uint32_t sectors)
{
	uint32_t *larger = NULL;

	for (uint32_t *link = oldest(requests, key); *link; link = next_of(requests, key, link)) {
		uint32_t left = node_at(requests, *link)->sectors_left;

		if (TM_LIKELY(left == sectors || key.sector == NO_SECTOR))
			return link;
		if (left > sectors && !larger)
			larger = link;
	}
	return larger;
}

static inline enum tm_request_step complete(struct tm_requests *requests, const struct step *step)
{
	struct key key = step->key;

	key.kind |= IN_FLIGHT;
	uint32_t *link = completed_by(requests, key, step->sectors);

	/* A write that needed a flush completes once more, with no length, when that is done. */
	if (TM_UNLIKELY(!link || (!step->sectors && key.sector != NO_SECTOR))) {
		requests->orphans += step->sectors || operation_in(key) == 'F';
		return TM_STEP_NONE;
	}
	struct node *node = node_at(requests, *link);

	if (!node->request.error)
		node->request.error = step->error;
	if (TM_UNLIKELY(node->sectors_left > step->sectors && key.sector != NO_SECTOR)) {
		node->sectors_left -= step->sectors;
		attach(requests, detach(requests, link),
		       key_of(requests, key.sector + step->sectors, key.kind));
		return TM_STEP_NONE;
	}
	requests->result = &node->request;
	drop(requests, link);
	return TM_STEP_DONE;
}

/* An F before the operation asks for a flush first, and is gone by the time of the issue. */
static inline char operation_of(struct tm_span type)
{
	if (type.len > 1 && TM_UNLIKELY(*type.ptr == 'F') && type.ptr[1] &&
	    strchr("WRDFNZ", type.ptr[1]))
		return type.ptr[1];
	return type.len && *type.ptr ? *type.ptr : 'N';
}

/* @step lacks its key. */
TM_SPECIALIZE enum tm_request_step take(struct tm_requests *requests, struct step step, int role,
                                        uint32_t dev, uint64_t sector, char operation)
{
	/* One without a sector is issued at 0, and may complete at -1. */
	if (TM_UNLIKELY(operation == 'F' || !(sector | step.sectors)))
		sector = NO_SECTOR;
	step.key = key_of(requests, sector, (uint64_t)dev << 16 | (uint64_t)(uint8_t)operation << 8);
	if (role == TM_REQUEST_COMPLETE)
		return complete(requests, &step);
	if (role == TM_REQUEST_ISSUE)
		return issue(requests, &step);
	if (role == TM_REQUEST_GET) {
		/* An empty one only asks for a flush, and is never issued itself. */
		if (step.sectors)
			start_waiting(requests, &step);
	} else if (role == TM_REQUEST_INSERT) {
		insert(requests, &step);
	} else if (role == TM_REQUEST_REQUEUE) {
		requeue(requests, &step);
	} else {
		merge(requests, &step, role == TM_REQUEST_FRONT_MERGE);
	}
	return TM_STEP_NONE;
}

static __attribute__((noinline)) enum tm_request_step
take_any(struct tm_requests *requests, const struct tm_record *record, const struct tm_bound *bound)
{
	uint64_t sector = (uint64_t)tm_bound_int(bound, SECTOR, record);
	struct step step = {
	    record, bytes_of(record, bound->fields[COMM]),
	    .sectors = (uint32_t)tm_bound_int(bound, SECTORS, record),
	    .error = (int32_t)tm_bound_int(bound, bound->fields[ERROR] ? ERROR : OLD_ERROR, record)};

	if (!requests->lists.len && !start_lists(requests))
		return TM_STEP_NONE;
	if (sector == UINT32_MAX && bound->fields[SECTOR]->width == 4)
		sector = NO_SECTOR;
	return take(requests, step, bound->role, (uint32_t)tm_bound_int(bound, DEV, record), sector,
	            operation_of(bytes_of(record, bound->fields[TYPE])));
}

/* Nearly all are in the usual layout, have a length, and ask for no flush. */
TM_SPECIALIZE enum tm_request_step take_as(struct tm_requests *requests,
                                           const struct tm_record *record,
                                           const struct tm_bound *bound, int role)
{
	bool ends = role == TM_REQUEST_COMPLETE;
	const uint8_t forms[] = {4, 8, 4, TM_CHARS, ends ? 0 : TM_MORE_CHARS, 4};

	if (!tm_bound_is(bound, record, forms, (ends ? ERROR : COMM) + 1))
		return take_any(requests, record, bound);
	struct step step = {record,
	                    {(const char *)record->data + bound->offsets[COMM], TM_MEMO_KEY_SIZE},
	                    .sectors = (uint32_t)tm_bound_bits(bound, SECTORS, record, 4),
	                    .error = ends ? (int32_t)tm_bound_bits(bound, ERROR, record, 4) : 0};
	char operation = (char)tm_bound_bits(bound, TYPE, record, 1);

	if (TM_UNLIKELY(!step.sectors || !operation || operation == 'F' || !requests->lists.len))
		return take_any(requests, record, bound);
	return take(requests, step, role, (uint32_t)tm_bound_bits(bound, DEV, record, 4),
	            tm_bound_bits(bound, SECTOR, record, 8), operation);
}

#define TAKER(name, role) \
	static __attribute__((noinline, flatten)) enum tm_request_step name( \
	    struct tm_requests *requests, const struct tm_record *record, \
	    const struct tm_bound *bound) \
	{ \
		return take_as(requests, record, bound, role); \
	}

TAKER(take_completion, TM_REQUEST_COMPLETE)
TAKER(take_issue, TM_REQUEST_ISSUE)
TAKER(take_allocation, TM_REQUEST_GET)
TAKER(take_insertion, TM_REQUEST_INSERT)

enum tm_request_step tm_requests_step(struct tm_requests *requests, const struct tm_record *record,
                                      const struct tm_bound *bound)
{
	if (bound->role == TM_REQUEST_COMPLETE)
		return take_completion(requests, record, bound);
	if (bound->role == TM_REQUEST_ISSUE)
		return take_issue(requests, record, bound);
	if (bound->role == TM_REQUEST_GET)
		return take_allocation(requests, record, bound);
	if (bound->role == TM_REQUEST_INSERT)
		return take_insertion(requests, record, bound);
	return take_any(requests, record, bound);
}

void tm_request_type(const struct tm_record *record, const struct tm_bound *bound,
                     char ret[TM_MEMO_KEY_SIZE])
{
	copy_text(ret, bytes_of(record, bound->fields[TYPE]));
}

void tm_requests_forget(struct tm_requests *requests)
{
	tm_buf_free(&requests->lists);
	tm_buf_free(&requests->nodes);
	requests->spare = 0;
	requests->in_flight = 0;
}

bool tm_next_partition(struct tm_span *table, uint32_t *dev, struct tm_span *name)
{
	uint64_t high, low, size;

	while (table->len) {
		struct tm_span line = tm_span_line(table);

		if (tm_span_number(&line, 10, &high) && tm_span_number(&line, 10, &low) &&
		    tm_span_number(&line, 10, &size)) {
			*dev = (uint32_t)(high << TM_MINOR_BITS | low);
			*name = tm_span_trim(line);
			return true;
		}
	}
	return false;
}

struct tm_span tm_disk_number(char *out, uint32_t dev)
{
	char *end = tm_put_uint(out, dev >> TM_MINOR_BITS);

	*end++ = ',';
	end = tm_put_uint(end, dev & ((1U << TM_MINOR_BITS) - 1));
	return (struct tm_span){out, (size_t)(end - out)};
}

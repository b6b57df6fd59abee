/* block-latency: requests from their issue to their completion, and the wait before that. */
#include "analysis/requests.h"
#include "analysis/spans/spans.h"
#include "analysis/tally.h"
#include "base/keyed.h"
#include "base/text.h"

static const char *const operations[] = {"read", "write", "flush", "discard", "other", NULL};

enum column {
	DEV_COLUMN,
	DISK_COLUMN,
	OPERATION_COLUMN,
	RWBS_COLUMN,
	SECTOR_COLUMN,
	BYTES_COLUMN,
	QUEUE_NS_COLUMN,
	DEVICE_NS_COLUMN,
	ERROR_COLUMN,
	ERRORS_COLUMN
};

struct disk {
	int64_t number, name;
	bool is_known;
};

struct block {
	struct tm_requests requests;
	struct tm_pairing pairing;
	bool with_queue;
	struct tm_keyed disks;
	struct tm_map names;           /* by device */
	uint32_t last_dev, last_place; /* the place is from 1 */
};

static int start(struct tm_pass *pass, struct tm_error *err)
{
	struct block *self = pass->state;
	const char *note = tm_catalog_note(pass->source->catalog, TM_NOTE_PARTITIONS);
	struct tm_span table = tm_span_of(note ? note : ""), name;

	self->with_queue = tm_analysis_setting(pass->analysis, "queued");
	for (uint32_t dev; tm_next_partition(&table, &dev, &name);)
		tm_map_set(&self->names, dev, tm_pass_text(pass, name));
	return self->names.failed ? tm_fail_memory(err) : 0;
}

static struct disk learn_disk(struct tm_pass *pass, uint32_t dev)
{
	uint32_t name = tm_map_get(&((struct block *)pass->state)->names, dev, TM_INTERN_NONE);
	char room[2 * TM_INT_ROOM];

	return (struct disk){tm_pass_text(pass, tm_disk_number(room, dev)),
	                     name == TM_INTERN_NONE ? TM_NULL : (int64_t)name, true};
}

/* Its place among `operations`. */
static int64_t operation_of(char letter)
{
	static const uint8_t from_last[UINT8_MAX + 1] = {['R'] = 4, ['W'] = 3, ['F'] = 2, ['D'] = 1};

	return 4 - from_last[(uint8_t)letter];
}

/* That of a new disk is past all rows. */
static inline size_t row_of(struct block *self, const struct tm_request *request)
{
	const struct tm_map *places = &self->disks.places;

	if (TM_UNLIKELY(request->dev != self->last_dev || !self->last_place)) {
		self->last_dev = request->dev;
		self->last_place = tm_map_get(places, request->dev, (uint32_t)places->count) + 1;
	}
	return (self->last_place - 1) * TM_COUNT(operations) + (size_t)operation_of(request->operation);
}

static __attribute__((noinline)) void emit(struct tm_pass *pass, const struct tm_request *request,
                                           const struct tm_record *record, int64_t start,
                                           const int64_t *sums)
{
	struct block *self = pass->state;
	struct disk *disk = tm_keyed_add(&self->disks, request->dev, sizeof(*disk));
	struct tm_opening opening = {.ts = start,
	                             .pid = request->pid,
	                             .task = tm_pass_task(pass, request->pid),
	                             .comm = tm_pass_padded(pass, request->comm),
	                             .lane = request->lane};
	struct tm_interval interval;
	char type[TM_MEMO_KEY_SIZE];

	pass->failed |= !disk;
	if (!disk)
		return;
	if (!disk->is_known)
		*disk = learn_disk(pass, request->dev);
	tm_request_type(record, pass->bound[record->format], type);
	tm_interval_from(&interval, pass, &opening, record->ts);
	interval.values[DEV_COLUMN] = disk->number;
	interval.values[DISK_COLUMN] = disk->name;
	interval.values[OPERATION_COLUMN] = operation_of(request->operation);
	interval.values[RWBS_COLUMN] = tm_pass_padded(pass, type);
	interval.values[SECTOR_COLUMN] = (int64_t)request->sector;
	interval.values[BYTES_COLUMN] = sums[0];
	interval.values[QUEUE_NS_COLUMN] = sums[1];
	interval.values[DEVICE_NS_COLUMN] = sums[2];
	interval.values[ERROR_COLUMN] = request->error;
	interval.values[ERRORS_COLUMN] = sums[3];
	tm_pass_emit_row(pass, &interval, row_of(self, request));
}

static inline void complete(struct tm_pass *pass, const struct tm_request *request,
                            const struct tm_record *record)
{
	struct block *self = pass->state;
	int64_t start = self->with_queue ? request->inserted : request->issued, end = record->ts;
	const int64_t sums[] = {(int64_t)request->sectors * TM_SECTOR_SIZE,
	                        tm_elapsed(request->inserted, request->issued),
	                        tm_elapsed(request->issued, end), request->error != 0};

	if (!tm_pass_tally(pass, row_of(self, request), start, tm_elapsed(start, end), false, sums,
	                   TM_COUNT(sums)))
		emit(pass, request, record, start, sums);
}

TM_SPECIALIZE void step(struct tm_pass *pass, const struct tm_record *record,
                        const struct tm_bound *bound)
{
	struct block *self = pass->state;

	/* A request completes on any CPU, so none can be followed while one is losing events. */
	if (pass->blind)
		return;
	enum tm_request_step result = tm_requests_step(&self->requests, record, bound);

	self->pairing.beginnings += result == TM_STEP_ISSUED;
	if (result == TM_STEP_DONE) {
		self->pairing.pairs++;
		complete(pass, self->requests.result, record);
	}
}

static TM_STEPS(steps, step);

static void free_state(struct tm_pass *pass)
{
	struct block *self = pass->state;

	tm_requests_forget(&self->requests);
	tm_keyed_free(&self->disks);
	tm_map_free(&self->names);
}

static void forget(struct tm_pass *pass, const struct tm_record *gap)
{
	struct tm_requests *requests = &((struct block *)pass->state)->requests;

	(void)gap;
	pass->failed |= tm_requests_failed(requests);
	tm_requests_forget(requests);
}

static int finish(struct tm_pass *pass, struct tm_error *err)
{
	struct block *self = pass->state;

	self->pairing.ends = self->pairing.pairs + self->requests.orphans;
	tm_pairing_note(pass, &self->pairing, "requests");
	if (!(pass->seen & (1 << TM_REQUEST_GET | 1 << TM_REQUEST_INSERT)))
		tm_pass_note(pass,
		             "without block:block_getrq, the task is the one that issued the request");
	return tm_requests_failed(&self->requests) ? tm_fail_memory(err) : 0;
}

const struct tm_analyzer tm_block_latency = {
    .info = {.name = "block-latency",
             "the time that disk requests spent in the queue and on the device",
             "-e block",
             (const struct tm_analysis_setting[]){
                 {"queued", NULL, "count the time in the queue as part of the latency"},
                 TM_SETTING_BY,
                 {0}}},
    .events = tm_request_events,
    .needs = {1 << TM_REQUEST_ISSUE, 1 << TM_REQUEST_COMPLETE},
    .columns = {[DEV_COLUMN] = {"dev", TM_STRING, .uses = TM_KEY},
                [DISK_COLUMN] = {"disk", TM_STRING, .uses = TM_KEY},
                [OPERATION_COLUMN] = {"operation", TM_STRING, TM_KEY, operations},
                [RWBS_COLUMN] = {"rwbs", .type = TM_STRING},
                [SECTOR_COLUMN] = {"sector", .type = TM_UINT64},
                [BYTES_COLUMN] = {"bytes", TM_INT64, .uses = TM_SUMMED},
                [QUEUE_NS_COLUMN] = {"queue_ns", TM_INT64, .uses = TM_SUMMED},
                [DEVICE_NS_COLUMN] = {"device_ns", TM_INT64, .uses = TM_SUMMED},
                [ERROR_COLUMN] = {"error", .type = TM_INT32},
                [ERRORS_COLUMN] = {"errors", TM_INT64, .uses = TM_SUMMED | TM_HIDDEN}},
    .story = "{operation} of {bytes} bytes at sector {sector} of {dev}; queued for {queue_ns}",
    .state_size = sizeof(struct block),
    .choose = tm_choose_by,
    TM_USUAL_HOOKS,
};

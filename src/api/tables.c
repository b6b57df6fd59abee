/* The calls that give tables. */
#include <stdlib.h>

#include "base/options.h"
#include "table/collect.h"
#include "table/facts.h"

enum shape {
	WHOLE_TABLES,
	TIMELINE,
	BATCHES
};

/* @event is a name, or NULL for all that are selected; *@index becomes its number, or 0. */
static int open_collector(const struct tm_trace *trace, const char *event,
                          const struct tm_table_opts *opts, enum shape shape, uint32_t *index,
                          struct tm_collector **ret, struct tm_error *err)
{
	struct tm_table_opts ours;
	struct tm_trace *narrower;

	TM_TRY(tm_options_copy(&ours, sizeof(ours), opts, err));
	struct tm_collect_opts collect = {
	    .plan = {.columns = ours.columns, .timeline = shape == TIMELINE, .labels = ours.labels}};

	if (shape == BATCHES) {
		collect.max_rows = ours.batch_rows ? ours.batch_rows : TM_BATCH_ROWS;
		collect.budget = TM_BATCH_BUDGET;
		collect.prompt = true;
	}
	*index = 0;
	if (!event)
		return tm_collector_open(trace, &collect, ret, err);
	/* The tables of structured lines exist only once they are selected. */
	const char *names[] = {event, NULL};
	struct tm_selection lines = {.size = sizeof(lines),
	                             .events = strchr(event, '@') ? names : NULL};

	TM_TRY(tm_trace_select(trace, &lines, &narrower, err));
	int rc = tm_trace_find_event(narrower, event, index, err);

	if (!rc) {
		tm_trace_keep_event(narrower, *index);
		rc = tm_collector_open(narrower, &collect, ret, err);
	}
	tm_trace_close(narrower);
	return rc;
}

static int one_table(const struct tm_trace *trace, const char *event,
                     const struct tm_table_opts *opts, enum shape shape, struct tm_table **ret,
                     struct tm_error *err)
{
	struct tm_collector *collector;
	struct tm_table *table;
	uint32_t index;

	TM_TRY(open_collector(trace, event, opts, shape, &index, &collector, err));
	int rc = tm_collector_next(collector, &table, err);

	if (!rc && !table)
		rc = tm_collector_empty(collector, index, &table, err);
	if (!rc)
		*ret = table;
	tm_collector_close(collector);
	return rc;
}

int tm_trace_table(const struct tm_trace *trace, const char *event,
                   const struct tm_table_opts *opts, struct tm_table **ret, struct tm_error *err)
{
	if (!event)
		return tm_fail(err, TM_ERR_USAGE, "a table needs the name of an event");
	return one_table(trace, event, opts, WHOLE_TABLES, ret, err);
}

int tm_trace_timeline(const struct tm_trace *trace, const struct tm_table_opts *opts,
                      struct tm_table **ret, struct tm_error *err)
{
	return one_table(trace, NULL, opts, TIMELINE, ret, err);
}

static int by_name(const void *left, const void *right)
{
	return strcmp((*(struct tm_table *const *)left)->name,
	              (*(struct tm_table *const *)right)->name);
}

int tm_trace_tables(const struct tm_trace *trace, const struct tm_table_opts *opts,
                    struct tm_table ***ret, size_t *count, struct tm_error *err)
{
	struct tm_collector *collector;
	uint32_t index;
	size_t found = 0;

	TM_TRY(open_collector(trace, NULL, opts, WHOLE_TABLES, &index, &collector, err));
	struct tm_table **tables = calloc(trace->set->event_count + 1, sizeof(struct tm_table *));
	int rc = tables ? 0 : tm_fail_memory(err);

	while (!rc && !(rc = tm_collector_next(collector, &tables[found], err)) && tables[found])
		found++;
	tm_collector_close(collector);
	if (rc) {
		while (found)
			tm_table_free(tables[--found]);
		free(tables);
		return rc;
	}
	qsort(tables, found, sizeof(struct tm_table *), by_name);
	*ret = tables;
	*count = found;
	return 0;
}

/* The public handle is a collector under another name. */
int tm_batches_open(const struct tm_trace *trace, const char *event,
                    const struct tm_table_opts *opts, struct tm_batches **ret, struct tm_error *err)
{
	struct tm_collector *collector;
	uint32_t index;

	TM_TRY(open_collector(trace, event, opts, BATCHES, &index, &collector, err));
	*ret = (struct tm_batches *)collector;
	return 0;
}

int tm_batches_next(struct tm_batches *batches, struct tm_table **ret, struct tm_error *err)
{
	return tm_collector_next((struct tm_collector *)batches, ret, err);
}

void tm_batches_close(struct tm_batches *batches)
{
	tm_collector_close((struct tm_collector *)batches);
}

static int table_of_facts(const struct tm_trace *trace, unsigned wants,
                          int (*make)(const struct tm_fileset *, const struct tm_stream *,
                                      struct tm_table **, struct tm_error *),
                          struct tm_table **ret, struct tm_error *err)
{
	struct tm_stream *stream;

	TM_TRY(tm_stream_run(trace, &(struct tm_stream_opts){.wants = wants}, &stream, err));
	int rc = make(trace->set, stream, ret, err);

	tm_stream_close(stream);
	return rc;
}

int tm_trace_losses(const struct tm_trace *trace, struct tm_table **ret, struct tm_error *err)
{
	return table_of_facts(trace, TM_WANT_ANY_ORDER, tm_losses_table, ret, err);
}

int tm_trace_tasks(const struct tm_trace *trace, struct tm_table **ret, struct tm_error *err)
{
	return table_of_facts(trace, TM_WANT_HISTORY, tm_tasks_table, ret, err);
}

/* What an analyzer calls while it works. */
#include <stdarg.h>
#include <stdio.h>

#include "analysis/frame/run.h"
#include "analysis/tally.h"

bool tm_pass_selects(const struct tm_pass *pass, int64_t pid, int64_t comm)
{
	const struct tm_trace *trace = pass->trace;

	return (!trace->by_pid || tm_ranges_have(&trace->pids, pid)) &&
	       (!trace->by_comm || (uint64_t)comm < trace->comms.count);
}

/* Whether any of it is in the selected times, after any cutting. */
static inline bool fit_in_time(struct tm_interval *interval, struct tm_range times, bool clips)
{
	int64_t end;

	if (interval->duration < 0 || __builtin_add_overflow(interval->start, interval->duration, &end))
		return false;
	if (TM_LIKELY(interval->start >= times.first && end <= times.last))
		return true;
	if (!clips || !interval->duration)
		return interval->start >= times.first && interval->start <= times.last;
	interval->start = TM_MAX(interval->start, times.first);
	end = end > times.last ? times.last + 1 : end;
	if (end <= interval->start)
		return false;
	interval->duration = end - interval->start;
	return true;
}

/* That of a deadline task is -1. It counts as 0, the highest that a list can name. */
static inline bool has_priority(const struct tm_analysis *analysis,
                                const struct tm_interval *interval)
{
	int64_t prio = tm_value_in(&analysis->shape.priority, 0, interval);

	return tm_ranges_have(&analysis->prios, prio == -1 ? 0 : prio);
}

static inline bool is_selected(const struct tm_file_pass *file, const struct tm_interval *interval)
{
	const struct tm_analysis *analysis = file->pass.analysis;

	return interval->duration >= analysis->min &&
	       (!file->by_cpu || tm_map_get(&file->cpus, (uint64_t)interval->cpu, false)) &&
	       (!file->by_task || tm_pass_selects(&file->pass, interval->pid, interval->comm)) &&
	       (!analysis->by_prio || has_priority(analysis, interval));
}

bool tm_pass_keeps(struct tm_pass *pass, struct tm_interval *interval)
{
	const struct tm_file_pass *file = (struct tm_file_pass *)pass;

	return fit_in_time(interval, file->times, pass->analysis->shape.traits & TM_CLIPS) &&
	       (pass->keeps_all || is_selected(file, interval));
}

void tm_pass_list(struct tm_pass *pass, const struct tm_interval *interval)
{
	struct tm_analysis *analysis = pass->analysis;
	struct tm_interval *kept = tm_buf_reserve(analysis->emitted, sizeof(*kept));

	if (!kept)
		return;
	*kept = *interval;
	kept->task = pass->source->index;
	analysis->emitted->len += analysis->shape.size;
}

void tm_pass_emit(struct tm_pass *pass, struct tm_interval *interval)
{
	struct tm_totals *totals = pass->totals;

	if (!tm_pass_keeps(pass, interval))
		return;
	if (TM_UNLIKELY(!totals->add(totals, interval)))
		pass->failed = true;
	pass->worst_above = totals->worst_above;
	if (pass->lists && !interval->unlisted)
		tm_pass_list(pass, interval);
}

void tm_pass_emit_row(struct tm_pass *pass, struct tm_interval *interval, size_t row)
{
	struct tm_totals *totals = pass->totals;

	totals->latest = NULL;
	tm_pass_emit(pass, interval);
	if (totals->latest && pass->keeps_all && !pass->lists &&
	    (totals->shape->pivots || !(totals->shape->traits & (TM_BY_TASK | TM_BY_COMM | TM_BY_CPU))))
		pass->failed |= !tm_totals_number_latest(totals, row);
}

const struct tm_pass *tm_analysis_pass(const struct tm_analysis *analysis, size_t file)
{
	return file < analysis->trace->set->source_count ? &analysis->files[file].pass : NULL;
}

static uint32_t intern(struct tm_pass *pass, struct tm_span text)
{
	uint32_t id = tm_intern_add(&pass->analysis->texts, text.ptr ? text.ptr : "", text.len);

	pass->failed |= id == TM_INTERN_NONE;
	return id == TM_INTERN_NONE ? 0 : id;
}

uint32_t tm_pass_text(struct tm_pass *pass, struct tm_span text)
{
	uint32_t *id;

	if (text.len > TM_MEMO_KEY_SIZE)
		return intern(pass, text);
	if (!tm_memo_find(&pass->analysis->memo, 0, text.ptr, text.len, &id))
		*id = intern(pass, text);
	return *id;
}

struct tm_span tm_pass_text_of(const struct tm_pass *pass, uint32_t id)
{
	return pass->failed ? (struct tm_span){"", 0} : tm_intern_get(&pass->analysis->texts, id);
}

uint32_t tm_pass_padded(struct tm_pass *pass, const char *bytes)
{
	uint32_t *id;

	if (!tm_memo_find(&pass->analysis->memo, 1, bytes, TM_MEMO_KEY_SIZE, &id))
		*id = intern(pass, (struct tm_span){bytes, strnlen(bytes, TM_MEMO_KEY_SIZE)});
	return *id;
}

uint32_t tm_pass_new_comm(struct tm_pass *pass, uint32_t name)
{
	size_t end = ((size_t)name + 1) * sizeof(uint32_t);
	uint32_t id = intern(pass, tm_intern_get(pass->analysis->names, name));

	if (end > pass->comms.len && !tm_buf_fill(&pass->comms, 0, end - pass->comms.len))
		pass->failed = true;
	else
		((uint32_t *)pass->comms.data)[name] = id + 1;
	return id;
}

void tm_pass_note(struct tm_pass *pass, const char *fmt, ...)
{
	char line[512];
	va_list args;

	va_start(args, fmt);
	vsnprintf(line, sizeof(line), fmt, args);
	va_end(args);
	tm_buf_printf(&((struct tm_file_pass *)pass)->notes, "%s\n", line);
}

/* Opening an analysis: its options, the evidence that it reads, and a pass for each file. */
#include <stdlib.h>

#include "analysis/frame/run.h"
#include "base/nearest.h"
#include "base/options.h"
#include "base/span.h"
#include "stream/times.h"
#include "table/collect.h"

/* For `hints`, the first block of so many is read. */
#define LOOKED_AT_LANES 8

const struct tm_analysis_info *tm_analysis_at(size_t index)
{
	for (size_t i = 0; tm_analyzers[i]; i++)
		if (i == index)
			return &tm_analyzers[i]->info;
	return NULL;
}

int tm_analyzer_find(const char *name, const struct tm_analyzer **ret, struct tm_error *err)
{
	struct tm_nearest nearest = {.wanted = name};

	for (const struct tm_analyzer *const *at = tm_analyzers; *at; at++) {
		if (!strcmp(name, (*at)->info.name)) {
			*ret = *at;
			return 0;
		}
		tm_nearest_offer(&nearest, (*at)->info.name);
	}
	return tm_fail(err, TM_ERR_USAGE, "there is no analysis '%.100s'%s", name,
	               tm_nearest_hint(&nearest));
}

int tm_analysis_find(const char *name, const struct tm_analysis_info **ret, struct tm_error *err)
{
	const struct tm_analyzer *analyzer;

	TM_TRY(tm_analyzer_find(name, &analyzer, err));
	*ret = &analyzer->info;
	return 0;
}

static const char *value_of(const char *setting, const char *name)
{
	struct tm_span rest = tm_span_of(setting);

	if (!tm_span_skip(&rest, name) || (rest.len && !tm_span_skip(&rest, "=")))
		return NULL;
	return rest.ptr;
}

const char *tm_analysis_setting(const struct tm_analysis *analysis, const char *name)
{
	const char *last = NULL;

	for (const char *const *at = analysis->opts.settings; *at; at++)
		last = value_of(*at, name) ? value_of(*at, name) : last;
	return last;
}

static int check_setting(const struct tm_analysis_info *info, const char *setting,
                         struct tm_error *err)
{
	for (const struct tm_analysis_setting *known = info->settings; known && known->name; known++) {
		const char *value = value_of(setting, known->name);

		if (value && !known->value == !*value)
			return 0;
		if (value)
			return tm_fail(err, TM_ERR_USAGE, "the setting '%s' takes %s", known->name,
			               known->value ? known->value : "no value");
	}
	return tm_fail(err, TM_ERR_USAGE, "%s has no setting '%.*s'", info->name,
	               (int)TM_MIN(strcspn(setting, "="), 100), setting);
}

static int take_settings(struct tm_analysis *analysis, struct tm_error *err)
{
	const char *const *settings = analysis->opts.settings;
	size_t count = 0;

	for (; settings && settings[count]; count++)
		TM_TRY(check_setting(&analysis->analyzer.info, settings[count], err));
	const char **copies = tm_arena_alloc(&analysis->arena, count + 1, sizeof(char *));

	for (size_t i = 0; copies && i < count; i++)
		copies[i] = tm_arena_copy(&analysis->arena, settings[i], strlen(settings[i]));
	analysis->opts.settings = copies;
	return analysis->arena.failed ? tm_fail_memory(err) : 0;
}

static int take_limits(struct tm_analysis *analysis, struct tm_error *err)
{
	struct tm_analysis_opts *opts = &analysis->opts;

	opts->batch_rows = opts->batch_rows ? opts->batch_rows : TM_BATCH_ROWS;
	opts->top = TM_MIN(opts->top, SIZE_MAX / sizeof(struct tm_worst_case));
	if (opts->min && !tm_times_parse_span(opts->min, &analysis->min))
		return tm_fail(err, TM_ERR_USAGE, "'%.100s' is not a length of time such as 250us or 2ms",
		               opts->min);
	if (!opts->prios)
		return 0;
	if (!analysis->shape.priority.count)
		return tm_fail(err, TM_ERR_USAGE, "%s has no priorities to select by",
		               analysis->analyzer.info.name);
	analysis->by_prio = true;
	return tm_ranges_parse(&analysis->prios, opts->prios, "priorities", err);
}

static uint32_t roles_of(const struct tm_pass *pass)
{
	const struct tm_source *source = pass->source;
	uint32_t roles = TM_FOUND;

	for (size_t i = 0; i < pass->trace->set->format_count; i++) {
		const struct tm_bound *bound = pass->bound[i];
		/* The formats of structured lines come last, and are every file's. */
		bool is_line = pass->trace->set->base && i >= pass->trace->set->base->format_count;

		if (bound && (is_line || bound->format->catalog == source->catalog))
			roles |= 1U << bound->role;
	}
	return roles;
}

/* Fill @lack, unless the file has what is needed. */
static int find_lack(const struct tm_analyzer *analyzer, const struct tm_pass *pass, uint32_t roles,
                     struct tm_error *lack)
{
	const uint32_t *need = analyzer->needs, *end = need + TM_COUNT(analyzer->needs);
	struct tm_buf names = {0};

	while (need < end && (!*need || *need & roles))
		need++;
	if (need == end)
		return 0;
	for (const struct tm_wanted *event = analyzer->events; event->name; event++)
		if (*need >> event->role & 1)
			tm_buf_printf(&names, "%s%s", names.len ? " or " : "", event->name);
	const char *listed = tm_buf_string(&names) ? names.data : "such";

	tm_error_set(lack, TM_ERR_NOT_FOUND,
	             "%.400s has no %.200s%s, which %s needs; to get them, run: tracemill record %s",
	             pass->source->name, analyzer->sought ? analyzer->sought : listed,
	             analyzer->sought ? "" : " events", analyzer->info.name, analyzer->info.record);
	tm_buf_free(&names);
	return TM_ERR_NOT_FOUND;
}

int tm_analysis_check_events(struct tm_analysis *analysis, bool read, struct tm_error *err)
{
	struct tm_fileset *set = analysis->trace->set;
	struct tm_error lack = {0};
	size_t lacking = 0;

	for (size_t i = set->source_count; i--;) {
		const struct tm_pass *pass = &analysis->files[i].pass;

		if (!find_lack(&analysis->analyzer, pass, read ? pass->seen : roles_of(pass), &lack))
			continue;
		if (++lacking == set->source_count)
			return tm_fail_with(err, &lack);
	}
	for (size_t i = 0; read && lacking && i < set->source_count; i++)
		if (find_lack(&analysis->analyzer, &analysis->files[i].pass, analysis->files[i].pass.seen,
		              &lack))
			tm_warn(&set->warnings, "%s", lack.message);
	return 0;
}

static int number_cpus(struct tm_file_pass *file, uint32_t *places, struct tm_error *err)
{
	const struct tm_source *source = file->pass.source;
	struct tm_map numbers = {0};

	for (size_t i = 0; i < source->lane_count; i++) {
		uint32_t cpu = (uint32_t)source->lanes[i].cpu;
		uint32_t place = tm_map_get(&numbers, cpu, (uint32_t)numbers.count);

		tm_map_set(&numbers, cpu, place);
		places[source->first_lane + i] = place;
		file->pass.analysis->lane_files[source->first_lane + i] = file;
		if (file->pass.trace->lanes[source->first_lane + i])
			tm_map_set(&file->cpus, cpu, true);
		else
			file->by_cpu = true;
	}
	bool failed = numbers.failed || file->cpus.failed;

	file->pass.cpu_count = numbers.count;
	tm_map_free(&numbers);
	return failed ? tm_fail_memory(err) : 0;
}

static int prepare_files(struct tm_analysis *analysis, struct tm_error *err)
{
	const struct tm_trace *trace = analysis->trace;
	struct tm_fileset *set = trace->set;
	struct tm_arena *arena = &analysis->arena;
	uint32_t *places = tm_arena_alloc(arena, set->lane_count, sizeof(*places));
	const struct tm_bound **familiar = tm_arena_alloc(arena, set->format_count, sizeof(void *));

	analysis->lane_files = tm_arena_alloc(arena, set->lane_count, sizeof(struct tm_file_pass *));
	analysis->files = tm_arena_alloc(arena, set->source_count, sizeof(*analysis->files));
	if (!places || !familiar || !analysis->lane_files || !analysis->files)
		return tm_fail_memory(err);
	for (size_t i = 0; i < set->source_count; i++) {
		struct tm_file_pass *file = &analysis->files[i];

		file->pass =
		    (struct tm_pass){.state = tm_arena_alloc(arena, 1, analysis->analyzer.state_size),
		                     .trace = trace,
		                     .source = set->sources[i],
		                     .bound = analysis->bound,
		                     .arena = arena,
		                     .cpu_places = places,
		                     .end_ts = INT64_MIN,
		                     .worst_above = -1,
		                     .analysis = analysis,
		                     .totals = &file->totals,
		                     .familiar = familiar};
		tm_totals_init(&file->totals, &analysis->shape,
		               analysis->opts.top ? analysis->opts.top : TM_DEFAULT_TOP);
		file->times = trace->times[i];
		file->by_task =
		    (trace->by_pid || trace->by_comm) && !(analysis->shape.traits & TM_PICKS_TASK);
		TM_TRY(number_cpus(file, places, err));
		file->pass.lists = analysis->opts.intervals;
		file->pass.keeps_all = !file->by_task && !file->by_cpu && !analysis->by_prio &&
		                       !analysis->min && file->times.first == INT64_MIN &&
		                       file->times.last == INT64_MAX;
		if (!tm_source_in_nanoseconds(set->sources[i]))
			tm_warn(&set->warnings, "%s: the clock %s counts ticks, so all lengths are in ticks",
			        set->sources[i]->name, tm_source_clock(set->sources[i]));
	}
	return arena->failed ? tm_fail_memory(err) : 0;
}

static int find_births(struct tm_analysis *analysis, struct tm_error *err)
{
	const struct tm_fileset *set = analysis->trace->set;
	bool wanted = analysis->shape.traits & (TM_BY_TASK | TM_BIRTHS);

	TM_TRY(tm_sched_rules(set, &analysis->arena, &analysis->births, err));
	for (size_t i = 0; i < set->format_count; i++) {
		const struct tm_sched_rule *rule = analysis->births[i];

		if (!wanted || !rule || rule->kind < TM_SCHED_NEWTASK || rule->kind > TM_SCHED_WAKEUP_NEW ||
		    !rule->other_pid)
			analysis->births[i] = NULL;
	}
	return 0;
}

/* A filter that names some events leaves out all others. Let those pass that are needed too. */
static int spare_from_filters(const struct tm_analysis *analysis, struct tm_trace *evidence,
                              struct tm_error *err)
{
	const struct tm_fileset *set = evidence->set;
	const struct tm_filter_text *filters = analysis->trace->filters.data;
	const char *spared = "";

	for (size_t i = 0; spared && i < set->format_count; i++) {
		uint32_t event = set->formats[i].event;

		if (analysis->bound[i] ? !analysis->trace->events[event] : analysis->births[i] != NULL)
			spared = tm_arena_printf(&evidence->arena, "%s%s%s/%s", spared, *spared ? "," : "",
			                         set->events[event].system, set->events[event].bare_name);
	}
	if (!spared)
		return tm_fail_memory(err);
	evidence->filters.len = 0;
	for (size_t i = 0; i < TM_BUF_COUNT(&analysis->trace->filters, *filters); i++) {
		if (*spared && !filters[i].negated && !filters[i].or_next)
			TM_TRY(tm_trace_add_filter(evidence, (struct tm_filter_text){spared, .or_next = true},
			                           err));
		TM_TRY(tm_trace_add_filter(evidence, filters[i], err));
	}
	return 0;
}

/* Widen a copy of the user's selection to all that the analyzer wants to see. */
static int widen(const struct tm_analysis *analysis, struct tm_trace *evidence,
                 struct tm_error *err)
{
	struct tm_fileset *set = evidence->set;
	const char *name = analysis->analyzer.info.name;
	bool filters = analysis->shape.traits & TM_FILTERS;
	uint32_t spared = UINT32_MAX;

	if (evidence->filters.len && !filters)
		return tm_fail(err, TM_ERR_USAGE,
		               "%s takes no filter, as it would pair events across those left out", name);
	for (size_t i = 0; i < set->source_count; i++)
		spared &= analysis->files[i].pass.spared;
	memset(evidence->events, false, set->event_count);
	for (size_t i = 0; i < set->format_count; i++) {
		uint32_t event = set->formats[i].event;
		bool chosen = analysis->bound[i] && analysis->trace->events[event];

		if (analysis->bound[i] && !chosen && !filters && !(analysis->shape.traits & TM_PICKS_EVENT))
			tm_warn(&set->warnings, "%s reads the events that it needs, whichever are selected",
			        name);
		if (analysis->births[i] ||
		    (analysis->bound[i] && !(spared >> analysis->bound[i]->role & 1)))
			evidence->events[event] = true;
	}
	memset(evidence->lanes, true, set->lane_count);
	for (size_t i = 0; i < set->source_count; i++)
		evidence->times[i] = (struct tm_range){INT64_MIN, INT64_MAX};
	evidence->by_pid = evidence->by_comm = false;
	return evidence->filters.len ? spare_from_filters(analysis, evidence, err) : 0;
}

static int look_ahead(struct tm_pass *pass, uint32_t hints, struct tm_error *err)
{
	const struct tm_source *source = pass->source;
	struct tm_loader loader = {0};
	struct tm_block block = {0};
	struct tm_error cause = {0};

	for (uint32_t i = 0, left = LOOKED_AT_LANES;
	     i < source->lane_count && left && hints & ~pass->early && !cause.code; i++) {
		if (!source->lanes[i].block_count ||
		    tm_fileset_load(pass->trace->set, source->first_lane + i, 0, &block, &loader, &cause))
			continue;
		left--;
		for (size_t k = 0; k < tm_block_size(&block); k++) {
			const struct tm_bound *bound =
			    pass->bound[((struct tm_record *)block.records.data)[k].format];

			pass->early |= bound ? 1U << bound->role : 0;
		}
	}
	tm_block_free(&block);
	tm_loader_free(&loader);
	return cause.code ? tm_fail_with(err, &cause) : 0;
}

static int start_reading(struct tm_analysis *analysis, struct tm_error *err)
{
	struct tm_trace *evidence;

	for (size_t i = 0; i < analysis->trace->set->source_count; i++) {
		TM_TRY(look_ahead(&analysis->files[i].pass, analysis->analyzer.hints, err));
		analysis->files[i].started = true;
		if (analysis->analyzer.start)
			TM_TRY(analysis->analyzer.start(&analysis->files[i].pass, err));
	}
	TM_TRY(tm_trace_copy(analysis->trace, &evidence, err));
	int rc = widen(analysis, evidence, err);

	if (!rc)
		rc = tm_analysis_open_stream(analysis, evidence, err);
	tm_trace_close(evidence);
	return rc;
}

static int set_up(struct tm_analysis *analysis, const struct tm_trace *trace,
                  const struct tm_analysis_opts *opts, struct tm_error *err)
{
	struct tm_analyzer *analyzer = &analysis->analyzer;

	TM_TRY(tm_options_copy(&analysis->opts, sizeof(analysis->opts), opts, err));
	TM_TRY(take_settings(analysis, err));
	TM_TRY(tm_trace_copy(trace, &analysis->trace, err));
	if (analyzer->choose)
		TM_TRY(analyzer->choose(analyzer, analysis, analysis->trace, &analysis->arena, err));
	tm_shape_init(&analysis->shape, analyzer);
	TM_TRY(take_limits(analysis, err));
	for (uint32_t i = 0; i < trace->comms.count; i++) {
		struct tm_span comm = tm_intern_get(&trace->comms, i);

		tm_intern_add(&analysis->texts, comm.ptr, comm.len);
	}
	TM_TRY(
	    tm_bind(analysis->trace->set, analyzer->events, &analysis->arena, &analysis->bound, err));
	TM_TRY(find_births(analysis, err));
	TM_TRY(prepare_files(analysis, err));
	TM_TRY(tm_analysis_check_events(analysis, false, err));
	return start_reading(analysis, err);
}

int tm_analysis_open(const struct tm_trace *trace, const char *name,
                     const struct tm_analysis_opts *opts, struct tm_analysis **ret,
                     struct tm_error *err)
{
	const struct tm_analyzer *analyzer;

	TM_TRY(tm_analyzer_find(name, &analyzer, err));
	struct tm_analysis *analysis = calloc(1, sizeof(*analysis));

	if (!analysis)
		return tm_fail_memory(err);
	analysis->analyzer = *analyzer;
	analysis->emitted = &analysis->last_emitted;
	int rc = set_up(analysis, trace, opts, err);

	if (rc)
		tm_analysis_close(analysis);
	else
		*ret = analysis;
	return rc;
}

void tm_analysis_close(struct tm_analysis *analysis)
{
	if (!analysis)
		return;
	tm_stream_close(analysis->stream);
	for (size_t i = 0; analysis->files && i < analysis->trace->set->source_count; i++) {
		struct tm_file_pass *file = &analysis->files[i];

		if (file->started && analysis->analyzer.free)
			analysis->analyzer.free(&file->pass);
		tm_totals_free(&file->totals);
		tm_map_free(&file->pass.births);
		tm_buf_free(&file->pass.comms);
		tm_map_free(&file->cpus);
		tm_buf_free(&file->gaps.ahead);
		tm_buf_free(&file->holes);
		tm_buf_free(&file->notes);
	}
	tm_table_free(tm_lister_take(&analysis->lister));
	tm_buf_free(&analysis->prios);
	tm_buf_free(&analysis->last_emitted);
	tm_intern_free(&analysis->texts);
	tm_trace_close(analysis->trace);
	tm_arena_free(&analysis->arena);
	free(analysis);
}

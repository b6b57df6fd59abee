/* The part that tpoint, kprobe, uprobe and functrace share: each event is a line of kernel text. */
#ifndef TM_SINK_TOOLS_LISTING_H
#define TM_SINK_TOOLS_LISTING_H

#include "sink/report/pipe.h"
#include "sink/tools/target.h"

enum {
	TM_LISTED_EVENT,
	TM_LISTED_STACK,
	TM_LISTED_OTHER
};

/* A tool's state starts with it. */
struct tm_listing {
	struct tm_tool tool;
	struct tm_target target;
	bool headers, stacks, view;

	struct tm_wanted events[5];
	struct tm_pipe pipe;
	uint8_t *shown; /* by lane, a bit for each context: its last event was, so its stack is too */
	struct tm_buf room;
	struct tm_error failure;
};

#define TM_LISTING_SETTINGS \
	TM_TARGET_SETTINGS(offsetof(struct tm_listing, target)), \
	{ \
		"headers", TM_SETTING_FLAG, offsetof(struct tm_listing, headers) \
	}
#define TM_LISTING_EVENT_SETTINGS \
	TM_LISTING_SETTINGS, {"stacks", TM_SETTING_FLAG, offsetof(struct tm_listing, stacks)}, \
	    {"view", TM_SETTING_FLAG, offsetof(struct tm_listing, view)}, \
	{ \
		"filter", TM_SETTING_TEXT, offsetof(struct tm_listing, target.filter) \
	}

/* For `init`, after the first one or two of `events` are set. */
int tm_listing_init(struct tm_listing *listing, bool user_stacks, struct tm_error *err);
/* For `start`, before the banner; and after it. */
int tm_listing_start(struct tm_listing *listing, struct tm_error *err);
void tm_listing_print_heading(struct tm_listing *listing, const char *tracer);
/* For an `action`: print the `format` file of SYSTEM:NAME. */
int tm_listing_print_format(struct tm_tool *tool, const char *event, struct tm_error *err);

/* Hooks. */
void tm_listing_record(struct tm_tool *tool, const struct tm_record *record,
                       const struct tm_bound *bound);
void tm_listing_gap(struct tm_tool *tool, bool blind);
int tm_listing_report(struct tm_tool *tool, struct tm_span sample, struct tm_error *err);
void tm_listing_free(struct tm_tool *tool);

#endif

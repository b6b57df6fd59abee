/* What the lines of the function tracers owe to earlier ones. */
#ifndef TM_SINK_REPORT_CALLS_H
#define TM_SINK_REPORT_CALLS_H

#include "sink/report/style.h"

/* No line is indented by more levels. */
#define RP_MAX_DEPTH 1024

/* Zeroed is ready. Lack of memory shows in `failed`. */
struct rp_calls {
	struct tm_buf lanes;    /* struct stacks */
	struct tm_intern names; /* of functions */
	struct tm_buf sources;  /* struct tm_map: the number of the name, by address */
	bool failed;
};

/* For RP_FUNCTION: the depth that trace-cmd guesses from the callers that it has seen. */
uint32_t tm_rp_guess_depth(struct rp_calls *calls, const struct rp_style *style,
                           const struct tm_record *record);
/* For RP_CALL and RP_RETURN: false for a return that the kernel would find no call for. */
bool tm_rp_match_call(struct rp_calls *calls, const struct rp_style *style,
                      const struct tm_record *record);
void tm_rp_calls_free(struct rp_calls *calls);

#endif

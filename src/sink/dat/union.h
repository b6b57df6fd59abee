/*
 * One trace.dat has one catalog and one set of buffers. This makes them out of a file set's: files
 * of one boot share their buffers, those of another get their own, and formats keep their ids
 * unless two differ under the same one.
 */
#ifndef TM_SINK_DAT_UNION_H
#define TM_SINK_DAT_UNION_H

#include "event/ring.h"
#include "stream/fileset.h"

#define TM_KEEP_ID UINT32_MAX

struct tm_union {
	struct tm_source source;
	struct tm_ring ring;
	uint32_t *lane_of; /* by lane of the file set */
	uint32_t *id_of;   /* by format of the file set: the id to write, or TM_KEEP_ID */

	struct tm_fileset *set;
	bool one_boot;
	struct tm_buf buffers;
	struct tm_arena arena;
};

/* @all is zeroed. Free it after a failure too. */
int tm_union_init(struct tm_union *all, struct tm_fileset *set, struct tm_error *err);
void tm_union_free(struct tm_union *all);
/* Take in the files' tables of tasks; a live source has them only at its end. */
int tm_union_add_tasks(struct tm_union *all, struct tm_error *err);

#endif

/*
 * One buffer of a trace.dat as KernelShark sees it: its rows, and its records by their places in
 * the file. A trace's selection does not apply, as KernelShark reads whole files.
 */
#ifndef TRACEMILL_ENTRIES_H
#define TRACEMILL_ENTRIES_H

#include "tracemill/reader.h"
#include "tracemill/table.h"

struct tm_entries;

/** The `event` of a row that stands for lost events. */
#define TM_ENTRY_LOST (-75)

/** The columns, in their order. */
enum tm_entry_column {
	TM_ENTRY_EVENT = 1 << 0,  /**< int16: the id of the format */
	TM_ENTRY_CPU = 1 << 1,    /**< int16 */
	TM_ENTRY_PID = 1 << 2,    /**< int32 */
	TM_ENTRY_OFFSET = 1 << 3, /**< int64: in the file; if that is compressed, in its plain data */
	TM_ENTRY_TIME = 1 << 4,   /**< uint64 */
};

/** @file is its place among the trace's, from 0. @buffer is an instance, or "" for the top one. */
TM_API TM_MUST_CHECK int tm_entries_open(const struct tm_trace *trace, size_t file,
                                         const char *buffer, struct tm_entries **ret,
                                         struct tm_error *err);
/**
 * A row for each record, with @shift added to its time. Lost events have a row 10 ns before their
 * CPU's next record, with its pid, and their count or -1 as `offset`. Any threads may call this.
 */
TM_API TM_MUST_CHECK int tm_entries_load(const struct tm_entries *entries, unsigned columns,
                                         int64_t shift, struct tm_table **ret,
                                         struct tm_error *err);
/** The record at an `offset`, without `ts` and `comm`. It is valid until the next call of this. */
TM_API TM_MUST_CHECK int tm_entries_find(struct tm_entries *entries, int64_t offset,
                                         struct tm_event *ret, struct tm_error *err);
/** The name that the file's table has for a pid, or NULL. */
TM_API const char *tm_entries_comm(const struct tm_entries *entries, int32_t pid);
TM_API void tm_entries_close(struct tm_entries *entries);

#endif

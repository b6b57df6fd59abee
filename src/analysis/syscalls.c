#include "analysis/syscalls.h"

struct tm_syscall *tm_syscalls_enter(struct tm_syscalls *calls, const struct tm_record *record,
                                     int64_t id)
{
	struct tm_syscall *call = tm_keyed_add(&calls->open, (uint32_t)record->pid, sizeof(*call));

	if (!call)
		return NULL;
	*call = (struct tm_syscall){
	    .start = record->ts, .id = id, .text = call->text, .era = calls->era, .lane = record->lane};
	call->text.len = 0;
	return call;
}

static struct tm_syscall *if_sure(const struct tm_syscalls *calls, struct tm_syscall *call,
                                  const struct tm_record *record)
{
	return call && call->era == calls->era && (!calls->blind || call->lane == record->lane) ? call
	                                                                                        : NULL;
}

struct tm_syscall *tm_syscalls_current(const struct tm_syscalls *calls,
                                       const struct tm_record *record)
{
	return if_sure(calls,
	               tm_keyed_find(&calls->open, (uint32_t)record->pid, sizeof(struct tm_syscall)),
	               record);
}

struct tm_syscall *tm_syscalls_exit(struct tm_syscalls *calls, int32_t pid,
                                    const struct tm_record *record)
{
	return if_sure(calls, tm_keyed_remove(&calls->open, (uint32_t)pid, sizeof(struct tm_syscall)),
	               record);
}

void tm_syscalls_free(struct tm_syscalls *calls)
{
	for (size_t i = 0; i < TM_BUF_COUNT(&calls->open.items, struct tm_syscall); i++)
		tm_buf_free(&((struct tm_syscall *)calls->open.items.data)[i].text);
	tm_keyed_free(&calls->open);
}

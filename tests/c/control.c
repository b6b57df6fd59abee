/* Owned, borrowed and detached handles, and a session on them. It runs only in the test guest. */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"
#include "tracemill/tracemill.h"

#define EVENT "sys_enter_sched_get_priority_min"
#define TRACEFS "/sys/kernel/tracing/"

static struct tm_error err;

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

static void leave_things_behind(void)
{
	struct tm_instance *kept, *gone;
	struct tm_control *control;
	struct tm_probe *probe, *other;

	CHECK(!tm_control_open(NULL, &control, &err));
	CHECK(!tm_instance_create(control, "kept", &kept, &err));
	CHECK(!tm_instance_create(control, "gone", &gone, &err));
	CHECK(tm_instance_create(control, "kept", &gone, &err) && err.sys_errno == EEXIST);
	CHECK(!tm_probe_create(control, "p:mine/kept vfs_read", &probe, &err));
	CHECK(!tm_probe_create(control, "p:mine/gone vfs_write", &other, &err));
	CHECK(!tm_instance_enable(gone, tm_probe_event(other), &err));
	CHECK(!tm_instance_enable(kept, EVENT, &err));
	CHECK(!tm_trigger_create(kept, EVENT, "hist:keys=policy", NULL, &err));
	CHECK(!tm_instance_set_owned(kept, false, &err));
	CHECK(!tm_probe_set_owned(probe, false, &err));
	CHECK(!tm_control_set(control, "tracing_thresh", "7", &err));
	CHECK(!tm_control_close(control, &err));
	CHECK(exists(TRACEFS "instances/kept") && !exists(TRACEFS "instances/gone"));
	CHECK(exists(TRACEFS "events/mine/kept") && !exists(TRACEFS "events/mine/gone"));
}

static void record_borrowed(struct tm_control *control, struct tm_instance *instance)
{
	struct tm_session_opts opts = {.size = sizeof(opts), .control = control, .stream_only = true};
	const struct tm_event *event;
	struct tm_session *session;
	struct tm_reader *reader;
	struct tm_trace *trace;
	int64_t value;

	CHECK(!tm_session_open(&opts, &session, &err));
	CHECK(!tm_session_add(session, instance, NULL, &err));
	CHECK(!tm_session_start(session, &err));
	CHECK(!tm_session_stream(session, &trace, &err));
	CHECK(!tm_reader_open(trace, &reader, &err));
	for (int64_t i = 0; i < 3; i++) {
		syscall(SYS_sched_get_priority_min, i);
		/* The last one is still in the kernel when the session goes. */
		if (i == 2)
			CHECK(!tm_session_close(session, &err));
		CHECK(!tm_reader_next(reader, &event, &err) && event);
		CHECK(tm_event_int(event, tm_format_field(event->format, "policy"), &value) && value == i);
		CHECK(!strcmp(event->comm, "control"));
	}
	CHECK(!tm_reader_next(reader, &event, &err) && !event);
	tm_reader_close(reader);
	tm_trace_close(trace);
}

static void take_them_back(void)
{
	struct tm_control *control;
	struct tm_instance *instance;
	struct tm_probe *probe;
	char *text;

	CHECK(!tm_control_open(NULL, &control, &err));
	CHECK(tm_instance_borrow(control, "gone", &instance, &err) == TM_ERR_NOT_FOUND);
	CHECK(!tm_instance_borrow(control, "kept", &instance, &err));
	record_borrowed(control, instance);
	CHECK(!tm_instance_read(instance, "events/syscalls/" EVENT "/hist", &text, &err));
	CHECK(strstr(text, "Hits: 3"));
	free(text);
	CHECK(!tm_instance_read(instance, "buffer_percent", &text, &err) && !strcmp(text, "50\n"));
	free(text);
	CHECK(!tm_probe_borrow(control, "mine:kept", &probe, &err));
	CHECK(!strcmp(tm_probe_definition(probe), "p:mine/kept vfs_read"));
	CHECK(!tm_instance_enable(instance, "mine:kept", &err));
	CHECK(!tm_probe_remove(probe, &err) && !exists(TRACEFS "events/mine"));
	CHECK(!tm_instance_set_owned(instance, true, &err));
	CHECK(!tm_instance_borrow(control, NULL, &instance, &err));
	CHECK(tm_instance_write(instance, "kprobe_events", "", false, &err) == TM_ERR_USAGE);
	CHECK(tm_instance_remove(instance, &err) == TM_ERR_USAGE);
	CHECK(!tm_control_close(control, &err));
	CHECK(!exists(TRACEFS "instances/kept"));
}

int main(void)
{
	CHECK(getenv("TRACEMILL_IN_GUEST"));
	leave_things_behind();
	take_them_back();
	return 0;
}

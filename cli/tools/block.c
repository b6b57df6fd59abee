/* iosnoop, iolatency and bitesize. */
#include "tools/tools.h"

#define DEVICE_FLAG \
	{'d', "device", "DEVICE", \
	 "only this disk or partition: `8,0`, `sda1`, a mount point or another path on it; for LVM " \
	 "or RAID, all I/O of the devices below it"}
#define TYPE_FLAG {'i', "type", "TYPE", "only types that match this glob, such as `'*R*'`"}
#define QUEUED_FLAG \
	{'Q', "queued", NULL, \
	 "add the time in the queue: from the request's insertion, or if it has none its allocation"}
#define MIN_FLAG {0, "min", "TIME", "only requests that take at least this long, such as `5ms`"}
#define PER_DISK_FLAG {'D', "per-disk", NULL, "a histogram for each disk that was used"}
#define PAIRING \
	"Latency runs from a request's last issue to the device until its last part completes, so " \
	"one that is merged, requeued or completed in parts counts once."
#define NEEDS "The `block` events, which every kernel with tracing has."

const struct tool_command iosnoop_tool = {
    .command = {"iosnoop", "show each block I/O and its latency", NULL, run_tool},
    .synopsis = "[-hQstu] [-d DEVICE] [-i TYPE] [-p PID] [-n NAME] [--min TIME] [DURATION]",
    .description =
        "Prints a row for each request that completes: the task that submitted it (COMM, PID), "
        "its TYPE (R read, W write, D discard, F flush, S synchronous, M metadata, A read-ahead), "
        "the disk (DEV), its first sector (BLOCK), its size and its latency.\n" PAIRING
        " A flush has block 0, and belongs to the task that issues it.",
    .needs = NEEDS,
    .flags =
        (const struct tool_flag[]){
            DEVICE_FLAG,
            TYPE_FLAG,
            {'n', "name", "NAME", "only tasks whose name matches this regular expression"},
            {'p', "pid", "PID", "only this process or thread"},
            QUEUED_FLAG,
            {'s', "start-time", NULL, "add the start, in seconds on the trace's clock"},
            {'t', "end-time", NULL, "add the completion, likewise"},
            {'u', "microseconds", NULL, "show the latency in microseconds"},
            MIN_FLAG,
            {OPERAND, "duration", "DURATION", "end after this many seconds"},
            {0},
        },
    .examples =
        (const struct tool_example[]){
            {"", "watch block I/O"},
            {"-Qts 10", "for 10 seconds, with queueing and times"},
            {"-d /var --min 5ms", "slow requests to the disk of /var"},
            {"-i '*R*' -n postgres", "the reads of postgres"},
            {0},
        },
};

const struct tool_command iolatency_tool = {
    .command = {"iolatency", "show histograms of block I/O latency", NULL, run_tool},
    .synopsis = "[-hDQTu] [-d DEVICE] [-i TYPE] [--min TIME] [INTERVAL [COUNT]]",
    .description =
        "Prints a histogram for each interval, and for what is left at the end. A request counts "
        "in the interval in which it completes, however long before that it began. A bucket "
        "includes its lower edge.\n" PAIRING,
    .needs = NEEDS,
    .flags =
        (const struct tool_flag[]){
            DEVICE_FLAG,
            PER_DISK_FLAG,
            TYPE_FLAG,
            QUEUED_FLAG,
            {'T', "time", NULL, "add the time of day"},
            {'u', "microseconds", NULL, "buckets of microseconds"},
            MIN_FLAG,
            {OPERAND, "interval", "INTERVAL", "seconds between histograms; the default is 1"},
            {OPERAND, "count", "COUNT", "end after this many"},
            {0},
        },
    .examples =
        (const struct tool_example[]){
            {"", "a histogram each second"},
            {"-QT 5 2", "two of 5 seconds, with queueing"},
            {"-uD", "in microseconds, for each disk"},
            {0},
        },
};

const struct tool_command bitesize_tool = {
    .command = {"bitesize", "show a histogram of block I/O sizes", NULL, run_tool},
    .synopsis = "[-hD] [-b BUCKETS] [-d DEVICE] [SECONDS]",
    .description = "Counts the requests that are issued to disks, by size, and prints a histogram "
                   "at the end. One that is requeued counts once.",
    .needs = NEEDS " With histogram triggers (`CONFIG_HIST_TRIGGERS`, the feature `hist`) the "
                   "kernel counts, except for a partition, and `--save` keeps only the counts.",
    .flags =
        (const struct tool_flag[]){
            {'b', "buckets", "BUCKETS", "their edges in KiB; the default is `\"1 8 64 128\"`"},
            DEVICE_FLAG,
            PER_DISK_FLAG,
            {OPERAND, "duration", "SECONDS", "end after this long"},
            {0},
        },
    .examples =
        (const struct tool_example[]){
            {"", "count until Ctrl-C"},
            {"-b '4 16 256' 10", "for 10 seconds, in these buckets"},
            {0},
        },
};

"""What is measured. A job is one of our programs beside a peer, on some inputs."""

import os
from dataclasses import dataclass

import perfetto

from . import fronts, writer
from .inputs import (
    BLOCK,
    LARGE,
    MIXED,
    PERF_DATA,
    PERF_PROFILE,
    SHORT_TEXTS,
    SMALL,
    TEXTS,
    USUAL,
    V6,
    ZSTD,
    Input,
)
from .programs import Program, babeltrace_copy, c_program, cli, command, compressed_cpus, python


@dataclass(frozen=True)
class Job:
    name: str
    inputs: list[Input]
    ours: Program
    peer: Program | None = None
    must: float | None = None  # The least that the peer's time divided by ours may be.
    aim: float | None = None
    most_mib: int | None = None
    no_larger: bool = False  # Our output may be no larger than the peer's.


KSHARK = python(
    "libkshark",
    setup="""\
import ctypes, ctypes.util
kshark = ctypes.CDLL(ctypes.util.find_library("kshark"))
kshark.kshark_load_matrix.restype = ctypes.c_ssize_t
context, *columns = (ctypes.c_void_p() for _ in range(6))
kshark.kshark_instance(ctypes.byref(context))""",
    code="""\
stream = kshark.kshark_open(context, path.encode())
assert stream >= 0
events = kshark.kshark_load_matrix(context, stream, *map(ctypes.byref, columns))""",
)
TRACE_CMD = command("trace-cmd report", "trace-cmd", "report -i {trace}")
DUMP_PATH = os.path.abspath(os.environ.get("TRACE_DUMP", ""))
DUMP_INPUT = "--trace {trace} --trace-format tracedat"
TRACE_DUMP = command("trace-dump", DUMP_PATH, f"parquet {DUMP_INPUT} --compression zstd")
FLOOR = c_program("read, decompress", "bench_floor", compressed_cpus)

TIMELINE = python("timeline", "table = tracemill.open(path).timeline(); events = len(table)")
TABLES = python(
    "tables", "tables = tracemill.open(path).tables(); events = sum(map(len, tables.values()))"
)
BATCHES = python("batches", "events = sum(map(len, tracemill.open(path).batches()))")
LOAD = python(
    "tracecruncher load",
    "events = ks_utils.size(ks_utils.open_file(path).load())",
    setup="from tracecruncher import ks_utils",
)
FIELDS = """\
common = numpy.bincount(rows["event"][rows["event"] >= 0]).argmax().item()
offsets = rows["offset"][rows["event"] == common][::{step}][:{most}].tolist()
start = time.perf_counter()
events = len([read(offset, common, "common_pid") for offset in offsets])"""


def field_loops(most: int, step: int = 1) -> tuple[Program, Program]:
    """Ours and libkshark's, over every so many records of the most frequent event."""
    ours = "f = ks_utils.open_file(path); rows, read = f.load(), f.read_event_field\n"
    peer = "s = kshark.open(path)[0]; rows, read = kshark.load(s), kshark.field_reader(s)\n"
    loop = FIELDS.format(most=most, step=step)
    return (
        python("read_event_field", ours + loop, "import numpy; from tracecruncher import ks_utils"),
        python("libkshark", peer + loop, "import numpy, kshark"),
    )


INFO = cli("info {trace}")
PARQUET = cli("convert {trace} --to parquet -o out")
PARQUET_CUT = cli("convert {trace} --to parquet -o out --around {middle},1ms")
REPORT = cli("report {trace}")
CTF = cli("convert {trace} --to ctf -o out")
PERFETTO = cli("convert {trace} --to perfetto -o out")
PERFETTO_CUT = cli("convert {trace} --to perfetto -o out --around {middle},1ms")

JOBS = [
    Job("timeline", V6, TIMELINE, KSHARK, must=10, aim=20),
    Job("timeline", ZSTD, TIMELINE, KSHARK, must=6),
    Job("timeline", V6, TIMELINE, FLOOR),
    Job("timeline", ZSTD, TIMELINE, FLOOR, aim=1 / 1.3),
    Job("timeline", SMALL, TIMELINE, KSHARK),
    Job("ks-load", V6 + ZSTD + SMALL, LOAD, KSHARK, must=10),
    Job("ks-field", V6, *field_loops(500_000), must=1),
    Job("ks-field", ZSTD, *field_loops(500_000), must=10),
    Job("ks-field-short", ZSTD, *field_loops(20_000), must=10),
    Job("ks-field-sparse", V6 + ZSTD, *field_loops(20_000, step=500)),
    Job("tables", V6, TABLES, KSHARK, must=4, aim=8),
    Job("tables", ZSTD + SMALL, TABLES, KSHARK),
    Job("batches", USUAL + LARGE, BATCHES, most_mib=256),
    Job("c-loop", USUAL + SMALL, c_program("record loop", "bench_loop"), KSHARK),
    Job("info", USUAL + SMALL + LARGE, INFO, FLOOR),
    Job("parquet", USUAL, PARQUET, TRACE_CMD, must=12, aim=25, most_mib=256),
    Job("parquet", SMALL, PARQUET, TRACE_CMD),
    Job("parquet", LARGE, PARQUET, most_mib=256),
    Job("report", USUAL, REPORT, TRACE_CMD, must=20, aim=40, most_mib=256),
    Job("report", SMALL, REPORT, TRACE_CMD, must=1),
    Job("report", LARGE, REPORT, most_mib=256),
    Job("report-kernel", V6, cli("report --kernel {trace}"), TRACE_CMD, most_mib=256),
    Job("csv", V6, cli("convert {trace} --to csv -o out"), TRACE_CMD, most_mib=256),
    Job("jsonl", V6, cli("convert {trace} --to jsonl -o out"), TRACE_CMD, most_mib=256),
    Job("ctf", USUAL, CTF, TRACE_CMD, must=10, aim=30, most_mib=256),
    Job("ctf", SMALL, CTF, TRACE_CMD),
    Job("ctf", LARGE, CTF, most_mib=256),
    Job("ctf-writing", V6, CTF, Program("babeltrace2", babeltrace_copy), must=15),
    Job("perfetto", USUAL, PERFETTO, TRACE_CMD, must=10, aim=30, most_mib=256),
    Job("perfetto", SMALL, PERFETTO, TRACE_CMD),
    Job("perfetto", LARGE, PERFETTO, most_mib=256),
    Job("1ms-perfetto", LARGE[:2], PERFETTO_CUT, PERFETTO, aim=50),
    Job("1ms-parquet", LARGE[:2], PARQUET_CUT, PARQUET, must=50),
    Job("1ms-parquet", LARGE[2:], PARQUET_CUT, PARQUET),
    Job("1ms-info", LARGE[:2], cli("info {trace} --around {middle},1ms"), INFO, aim=50),
]
for tools, traces in [
    ("iosnoop iolatency bitesize", BLOCK),
    ("iosnoop execsnoop syscount", MIXED),
]:
    for tool in tools.split():
        replay = cli(f"{tool} --input {{trace}}")
        JOBS.append(Job(tool, traces, replay, TRACE_CMD, must=20, most_mib=256))
for arguments, shape in [
    ("tpoint sched:sched_switch", "sched"),
    ("tpoint syscalls", "mixed"),
    ("perf-stat-hist raw_syscalls:sys_exit ret", "mixed"),
    ("functrace *", "function"),
    ("funccount *", "function"),
    ("funcgraph *", "graph"),
    ("funcslower * 100", "graph"),
    ("kprobe p:__x64_sys_kill", "kprobe"),
    ("uprobe p:/scratch/workload:workload_step", "uprobe"),
    *((tool, tool) for tool in ("opensnoop", "killsnoop", "tcpretrans", "cachestat")),
]:
    ours = cli(f"{arguments} --input {{trace}}")
    JOBS.append(Job(arguments.split()[0], [Input(shape, "v6")], ours, TRACE_CMD, 20, most_mib=256))
SCHED, LONG_SCHED = [Input("sched", "v6")], [Input("sched55m", "zstd")]
for name, ours in [
    ("sql", fronts.SQL_EVENTS),
    ("sql-analysis", fronts.SQL_ANALYSIS),
    ("plot", fronts.PLOT),
    ("plot-latency", fronts.PLOT_LATENCY),
    ("summary", fronts.SUMMARY),
]:
    JOBS.append(Job(name, SCHED + SMALL, ours, TRACE_CMD, most_mib=256))
    JOBS.append(Job(name, LONG_SCHED, ours, INFO, most_mib=256))
JOBS.append(Job("fleet", [Input("sched", "zstd")], fronts.FLEET, fronts.ONE_BY_ONE))
PROFILE = command("trace-cmd profile", "trace-cmd", "report --profile -i {trace}")
SCHED_V6 = [*SCHED, Input("cpus64", "v6"), MIXED[0]]
PATH = "critical-path --comm rcu_preempt"
for arguments in "wakeup-latency", "task-states", "cpu-usage", f"{PATH} --around {{middle}},1s":
    name, ours = arguments.split()[0], cli(f"analyze {arguments} {{trace}}")
    JOBS.append(Job(name, SCHED_V6, ours, TRACE_CMD, must=25, most_mib=128))
    JOBS.append(Job(name, SCHED, ours, PROFILE, must=10))
    JOBS.append(Job(name, [Input("sched", "zstd"), *SMALL], ours, TRACE_CMD))
    JOBS.append(Job(name, LARGE, ours, most_mib=256))
LATENCY = command("perf sched latency", "perf", "sched latency --force -i {trace}")
for name in "wakeup-latency", "task-states", "cpu-usage":
    ours = cli(f"analyze {name} {{trace}}")
    JOBS.append(Job(name, PERF_DATA[:1], ours, LATENCY, must=10, most_mib=128))
    JOBS.append(Job(name, PERF_DATA[1:], ours, LATENCY))
WHOLE_PATH = cli(f"analyze {PATH} {{trace}}")
JOBS.append(Job("whole-path", SCHED, WHOLE_PATH, TRACE_CMD, must=25))
JOBS.append(Job("whole-path", SCHED, WHOLE_PATH, PROFILE))
TIMERS = cli("analyze timer-latency {trace}")
JOBS.append(Job("timer-latency", MIXED[:1], TIMERS, TRACE_CMD, must=25, most_mib=128))
JOBS.append(Job("timer-latency", MIXED[:1], TIMERS, PROFILE, must=10))
WAITS = 'events = len(tracemill.open(path).analyze("wakeup-latency", intervals=True).intervals)'
JOBS.append(Job("wakeup-intervals", SCHED, python("intervals", WAITS), TRACE_CMD))
for items, flags in (PERF_DATA, ""), (PERF_PROFILE, "--kallsyms {trace.parent}/profile.kallsyms"):
    ours = cli(f"convert {{trace}} --to parquet -o out {flags}")
    peer = command("perf script", "perf", f"script --force -i {{trace}} {flags}")
    JOBS.append(Job("perf-parquet", items, ours, peer, must=10, most_mib=256))
JOBS.append(Job("perf-tables", PERF_DATA + PERF_PROFILE, TABLES))
JOBS.append(Job("text-tables", TEXTS, TABLES))
JOBS.append(Job("text-info", TEXTS, INFO, most_mib=256))
JOBS.append(Job("text-parquet", TEXTS, PARQUET, most_mib=256))
if perfetto.PROGRAM:
    QUERY = Program("Perfetto (WASM)", lambda trace: perfetto.command(trace, "select 1"))
    JOBS.append(Job("text-load", SHORT_TEXTS, TABLES, QUERY, must=30))
    JOBS.append(Job("text-convert", SHORT_TEXTS, PARQUET, QUERY, must=30, most_mib=256))
PAIR = "pair --entry kmem_cache_alloc --exit kmem_cache_free --key ptr"
for name, arguments, shapes in [
    ("idle", "idle", "mixed phone"),
    ("frequency", "frequency", "phone"),
    ("irq", "irq", "mixed"),
    ("block-latency", "block-latency", "mixed block"),
    ("syscalls", "syscalls", "mixed"),
    ("functions", "functions", "graph"),
    ("markers", "markers", "phone"),
    ("flamegraph", "flamegraph --form svg", "graph phone"),
    ("flamegraph-folded", "flamegraph", "graph"),
    ("flamegraph-off-cpu", "flamegraph --source off-cpu", "phone"),
    ("pair", PAIR, "mixed"),
]:
    ours = cli(f"analyze {arguments} {{trace}}")
    traces = [Input(shape, "v6") for shape in shapes.split()]
    JOBS.append(
        Job(name, traces, ours, TRACE_CMD, must=25, most_mib=128 + 128 * ("folded" in name))
    )
    JOBS.append(Job(name, traces, ours, PROFILE, must=10))
    JOBS.append(Job(name, LARGE[:2] if "mixed" in shapes else [], ours, most_mib=128))
for to in "ctf", "parquet", "dat":
    JOBS.append(Job(f"writer-{to}", SMALL, writer.in_c(to), most_mib=256))
JOBS.append(Job("writer-arrays", SMALL, *writer.arrays(20_000)))
JOBS.append(Job("writer-shuffled", SMALL, *writer.arrays(10**12)))
JOBS.append(Job("writer-ctypes", SMALL, *writer.one_by_one("e, cpu=1"), most_mib=256))
JOBS.append(Job("writer-keywords", SMALL, *writer.one_by_one(writer.KEYWORDS), most_mib=256))
if "TRACE_DUMP" in os.environ:
    JOBS.append(Job("parquet", USUAL, PARQUET, TRACE_DUMP, must=2, aim=4, no_larger=True))
    for name, words, must in [
        ("human-readable", f"human-readable {DUMP_INPUT}", 3),
        ("lisa-parquet", f"parquet {DUMP_INPUT} --compression lz4 --unique-timestamps", None),
    ]:
        ours, peer = cli(f"trace-dump {words}"), command("trace-dump", DUMP_PATH, words)
        JOBS.append(Job(name, USUAL + SMALL, ours, peer, must=must, most_mib=256))

"""Reports of real traces, against trace-cmd and against the kernel's own text."""

import re

import pytest

import reports
import support

pytestmark = pytest.mark.debian12

# trace-cmd 3.1.6 lacks zlib, and takes another recorder's option for a count of CPUs.
UNREADABLE = ("x86_64-6.1-zlib.dat", "x86_64-4.11-amdgpu-option8.dat")
ALL_EVENTS = support.SHIPPED / "x86_64-6.12-all-events.dat"
GRAPH = support.SHIPPED / "x86_64-6.1-function-graph.dat"
NAMES = support.SHIPPED / "x86_64-6.1-odd-names-pid-reuse.dat"
STACKS = support.SHIPPED / "x86_64-6.12-probes-stacks.dat"


def real(paths):
    return [
        pytest.param(
            path,
            id=f"{path.parent.name}/{path.name}",
            marks=[] if path.parent == support.SHIPPED else [pytest.mark.slow],
        )
        for path in paths
    ]


def text_beside(path):
    return path.with_name(path.name.removesuffix(".zst").removesuffix(".dat") + ".txt.zst")


READABLE = [
    p for p in support.corpus_files(".dat") if p.name.removesuffix(".zst") not in UNREADABLE
]
WITH_TEXT = [path for path in support.corpus_files(".dat") if text_beside(path).exists()]


@pytest.mark.parametrize("path", real(READABLE))
@pytest.mark.parametrize("flags", ["", "-N -t -l --ts-diff", "-R --nodate"])
def test_every_trace_reads_as_in_trace_cmd(path, unpack, flags):
    assert reports.assert_same(*flags.split(), unpack(path)).count("\n") > 5


@pytest.mark.parametrize("path", real(READABLE))
def test_what_it_says_of_a_file(path, unpack):
    for flags in "--stat", "--uname", "--cpus", "--first-event -t", "--first-event --last-event":
        assert reports.ours(*flags.split(), unpack(path)) == reports.theirs(
            *flags.split(), unpack(path)
        )


@pytest.mark.parametrize(
    ("path", "flags"),
    [
        (NAMES, ["-w"]),
        (NAMES, ["-w", "-N", "-t"]),
        (NAMES, ["--ts-diff"]),
        (NAMES, ["--raw-ts", "--ts-diff"]),
        (NAMES, ["--align-ts"]),
        (NAMES, ["--ts2secs", "2500000000", "--ts-diff"]),
        (NAMES, ["-l", "-R"]),
        (NAMES, ["-I"]),
        (NAMES, ["-S"]),
        (NAMES, ["--cpu", "1"]),
        (NAMES, ["--pid", "131,15"]),
        (NAMES, ["--comm", "bash,rcu_preempt"]),
        (NAMES, ["-F", "sched_switch: prev_state == 0", "-F", "task"]),
        (NAMES, ["-F", "sched", "-v", "-F", "sched_stat_runtime", "-F", "sched_waking: pid > 99"]),
        (NAMES, ["-n", "SCHED_W.*"]),
        (ALL_EVENTS, ["-r", "kmem", "-r", "sys_e.*", "-n", "timer"]),
        (ALL_EVENTS, ["-l"]),
        (GRAPH, ["--cpu", "0"]),
        (GRAPH, ["-F", "funcgraph_entry"]),
        (GRAPH, ["-F", "funcgraph_exit"]),
        (GRAPH, ["-r", "funcgraph_exit"]),
        (GRAPH, ["-n", "funcgraph_entry"]),
        (GRAPH, ["-I", "--ts-diff"]),
        (STACKS, ["-v", "-F", "user_stack"]),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else value.stem,
)
def test_flags(path, flags):
    text = reports.assert_same(*flags, path)
    assert text.count("\n") > 20 and text != reports.ours(path)


def test_files_merge_as_in_trace_cmd():
    reports.assert_same("-i", NAMES, "-i", STACKS, "--ts-offset", "-13000000000", "-i", GRAPH)
    reports.assert_same("-F", "task", "-i", NAMES, "-i", GRAPH, "-F", "funcgraph_exit")
    reports.assert_same("-i", NAMES, "--ts2secs", 7 * 10**8, "-i", GRAPH, "--ts2secs", 3 * 10**9)
    reports.assert_same("--ts2secs", 7 * 10**8, "-i", NAMES, "-i", GRAPH, "--align-ts", "-t")


def kernel_bodies(text):
    """What follows each time; in a graph, what follows the task."""
    if text.startswith("# tracer: function_graph"):
        return re.findall(r"(?m)^ *\d+\.\d+ \|[^|]*\| (.*\n)", text)
    return re.split(r"(?m)^.*? \d+\.\d{6}: ", text)[1:]


# What the file does not hold: (events, the kernel's text, ours).
NOT_IN_THE_FILE = [
    ("mm_page_", r"page=[0-9a-f]*[1-9a-f][0-9a-f]* ", r"page=\? "),
    ("writeback_single_inode", r"age=\d+", r"age=\?"),
    ("jbd2_run_stats", r"(?<=running )\d+|(?<=logging )\d+", r"\?"),
    ("hrtimer_", r"(?<=mode=)[A-Z|]+", r"0x\w"),
    ("fscache_active", r"(?:UN)?USE +", r"0x[02] "),
    ("block_", r"(?<= )(?:none|be)(?=,\d)", r"0x[02]"),
    ("openat", r"\(syscalls\.sys_enter_openat\)", ""),
]


@pytest.mark.parametrize("path", real(WITH_TEXT))
def test_the_kernels_style_is_its_text(path, unpack):
    wanted = kernel_bodies(unpack(text_beside(path)).read_bytes().decode("latin1"))
    found = kernel_bodies(reports.ours("--kernel", unpack(path)))
    assert wanted
    for our_body, body in zip(found, wanted, strict=True):
        if our_body != body:
            rules = [rule for rule in NOT_IN_THE_FILE if body.startswith(rule[0])]
            assert rules, f"{our_body!r} is not {body!r}"
            _, known, unknown = rules[0]
            assert re.fullmatch(unknown.join(map(re.escape, re.split(known, body))), our_body)

"""The filter language: against trace-cmd where that is right, and against Python elsewhere."""

import json
import random

import pytest

import support
import trace_cmd
import tracemill
from tracebuilder import Trace

REAL = support.SHIPPED / "x86_64-6.12-all-events.dat"
FIELDS = (
    "int n; u64 big; s8 tiny; char name[8]; __data_loc char[] path; const char * ref;"
    "unsigned long ip; u16 items[3]"
)
ROWS = [
    {"n": -5, "big": 2**64 - 1, "tiny": 65, "name": "bash", "path": "/bin/bash", "ref": 0x100},
    {"n": 0, "big": 7, "name": "12345678", "path": 'a"b', "ref": 0x200, "ip": 0x1010},
    {"n": 12, "big": 2**63, "name": "A", "path": "A", "items": [1, 2, 3], "ip": 0x2000},
]


@pytest.fixture(scope="module", params=[False, True], ids=["little", "big"])
def path(request, tmp_path_factory):
    """Row i of `sample` is at time i, and `other` at 3."""
    trace = Trace(big_endian=request.param)
    trace.define("demo:sample", FIELDS)
    trace.define("demo:other", "int m; int name")
    trace.strings[0x100], trace.comms[2] = "known", "two"
    trace.symbols |= {0x1000: "vfs_read", 0x2000: "vfs_write", 0x3000: "_etext"}
    for ts, row in enumerate(ROWS):
        trace.add("sample", ts, cpu=ts % 2, pid=ts + 1, fields=row)
    trace.add("other", 3, pid=9, m=1, name=4)
    return trace.write(tmp_path_factory.mktemp("filters") / "t.dat")


def times(path, **selection):
    return tracemill.open(path).timeline(**selection)["common_ts"].tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sample", [0, 1, 2]),
        ("demo", [0, 1, 2, 3]),
        ("demo:other", [3]),
        ("demo/OTH.*", [3]),
        ("oth*", [3]),
        ("other, sample : common_pid > 2", [2, 3]),
        ("demo:sample: n == 0", [1]),
        ("sample: n", [0, 2]),
        ("n < 0", [0]),
        ("n == -5", [0]),
        ("n / 2 == -2 && n % 2 == -1 && n >> 1 == -3", [0]),
        ("big > n", [0, 1, 2]),
        ("big == -1 || big == 07", [0, 1]),
        ("big >= 0x8000000000000000", [0, 2]),
        ("n & 4 == 4", [2]),
        ("sample: !n == 0", [0, 2]),
        ("n == 0 || n == 12 && big == 0", [1]),
        ("10 - 3 - 2 == 5 && 60 / n == 5", [2]),
        ("1 / n != 7", [0, 2]),
        ("n << 64 == 0 && ~n == 4", [0]),
        ('name == "bash"', [0]),
        ("'12345678' == name", [1]),
        ("name == 'A'", [2]),
        ("tiny == 'A'", [0]),
        ('name != "bash"', [1, 2]),
        ("name == 4", [3]),
        ("name == path", [2]),
        (r'path == "a\"b"', [1]),
        ('path ~ "/*/b[a-c]s?"', [0]),
        ('path ~ "a"', []),
        ('path =~ "^a"', [1, 2]),
        (r'path !~ "bin\|:"', [1, 2]),
        ('ref == "known" || ref == "0x200"', [0, 1]),
        ("ref == 0x200", [1]),
        ('ip ~ "vfs_*"', [1, 2]),
        ('sample: ip == "vfs_read"', [1]),
        ("items[2] == 3", [2]),
        ("items[3] == 0", []),
        ('COMM == "two"', [1]),
        ("CPU == 1 || common_ts == 3", [1, 3]),
        ("demo: m == 1 || n == 12", [2, 3]),
        ("demo: !(m == 1)", [0, 1, 2]),
        ("!(n == 0)", [0, 2]),
    ],
)
def test_matches(path, text, expected):
    assert times(path, filter=text) == expected
    assert times(path, exclude=text) == sorted({0, 1, 2, 3} - set(expected))


def test_several_filters(path, cli):
    assert times(path, filter=["n < 0", "other", "n > 0"], exclude=["big == -1"]) == [2, 3]
    narrower = tracemill.open(path).select(filter="n >= 0")
    assert narrower.table("sample", filter="n <= 0")["common_ts"].tolist() == [1]
    flags = "--filter", "n < 0", "--filter", "other", "--exclude", "CPU == 1"
    lines = cli("convert", path, "--to", "jsonl", "-o", "-", *flags).stdout.splitlines()
    assert [json.loads(line)["common_ts"] for line in lines] == [0, 3]


def test_a_short_record_lacks_its_fields(tmp_path):
    trace = Trace()
    format = trace.define("demo:sample", "int n; int m; __data_loc char[] s")
    trace.ring().event(5, format.payload(1, 0, 0, {"n": 1, "m": 0, "s": ""})[:12])
    path = trace.write(tmp_path / "t.dat")
    assert times(path, filter="sample: n == 1") == [5]
    assert times(path, filter="sample: m == 0 || m != 0 || s != 'x' || s ~ '*'") == []


@pytest.mark.parametrize(
    ("text", "under", "says"),
    [
        ("sample: n = 1", "= 1", "=="),
        ("sample: n == ", "", "missing"),
        ("sample: (n == 1", "", "')'"),
        ("sample: n == 1)", ")", "closes no"),
        ("sample: n == 1 big", "big", "operator"),
        ("sample: 0 < n < 5", "< 5", "&&"),
        ("n == 1.5", "1.5", "whole number"),
        ("n == 99999999999999999999", "99999999999999999999", "64 bits"),
        ('name == "é" && path == "x', '"x', "does not end"),
        ('name < "x"', '"x"', "string"),
        ('name =~ "["', '"["', "expression"),
        ("name ~ bash", "bash", "quotes"),
        ("sample: name == bash", "bash", "no field 'bash'"),
        ("sample: n == 1 || bgi == 2", "bgi == 2", "nearest: big"),
        ("sample: name == 1", "name == 1", "no number"),
        ('sample: n == "one"', 'n == "one"', "no text"),
        ("sample: n[0] == 1", "n[0] == 1", "no array"),
        ("other, sampel: n == 1", "sampel: n == 1", "nearest: sample"),
        ("sampel", "sampel", "nearest: sample"),
        (": n == 1", ": n == 1", "event is missing"),
        ("", "", "empty"),
    ],
)
def test_a_caret_marks_the_fault(path, cli, text, under, says):
    stderr = cli("info", path, "--filter", text, status=(1, 2)).stderr
    why, shown, caret = stderr.splitlines()
    assert says in why
    assert shown == f"  {text}" and caret.strip() == "^"
    assert shown[caret.index("^") :] == under


def test_fields_are_those_of_the_table(path):
    with pytest.raises(tracemill.Error, match="other has no field 'n'"):
        tracemill.open(path).table("other", filter="n == 1")


@pytest.mark.parametrize("text", ["(" * 50_000, "!" * 50_000 + "n", "n + " * 30_000 + "n == 1"])
def test_huge_filters_are_refused(path, text):
    with pytest.raises(tracemill.Error, match=r"too (deeply|long)\n  \.\.\..{120}\.\.\.\n {65}\^$"):
        times(path, filter=text)


def test_any_text_is_a_filter_or_an_error(path):
    words = "n big name ip items[1] sample : , ( ) ! - ~ =~ == < && | / % << 0 1 'a' \"b*\" \\ ' ["
    rng, accepted = random.Random(1), 0
    trace = tracemill.open(path)
    for _ in range(5000):
        try:
            trace.timeline(filter=" ".join(rng.choices(words.split(), k=rng.randint(1, 5))))
            accepted += 1
        except tracemill.Error as error:
            assert str(error).endswith("^")
    assert accepted > 100


@pytest.mark.parametrize(
    ("keep", "drop"),
    [
        (["sched"], []),
        (["sys_enter_.*,irq/softirq_entry"], []),
        (["sched/sched_switch : prev_state==0"], []),
        (['sched: next_comm =~ "^SWAP" || pid > 20'], []),
        (["sched_switch: !(prev_pid == 0) && next_prio <= 120", "timer"], []),
        (["sched_switch: prev_state & 1"], []),
        (["kmem: CPU == 1"], ["kfree"]),
        (['kmalloc: call_site =~ "alloc"'], []),
        ([], ["sched: common_pid != 0", "kmem"]),
    ],
)
def test_equals_trace_cmd(keep, drop):
    flags = [word for text in keep for word in ("-F", text)] + ["-v"]
    flags += [word for text in drop for word in ("-F", text)]
    text = support.run("trace-cmd", "report", "-t", "-R", "-N", *flags, "-i", REAL).stdout
    theirs = [int(line["ts"].replace(".", "")) for line in trace_cmd.LINE.finditer(text)]
    assert 0 < len(theirs) < len(times(REAL))
    assert times(REAL, filter=keep, exclude=drop) == theirs

"""A selection gives what filtering the whole result gives."""

import json
import random

import numpy as np
import pyarrow
import pyarrow.compute as pc
import pytest

import support
import tracemill
from compare import arrow_tables, assert_same_tables, column
from tracebuilder import Trace, random_trace

# The task that a scheduler event is about.
SUBJECTS = {"sched_switch": ["prev_pid", "next_pid"], "sched_waking": ["pid"]}


def filtered(tables, events=None, start=None, end=None, cpus=None, pids=None, comms=None):
    def among(table, name, values):
        return pc.is_in(table[name], pyarrow.array(values)).to_numpy()

    result = {}
    for name, table in tables.items():
        ts = table["common_ts"].to_numpy()
        keep = np.full(len(table), not events or name in events)
        keep &= (start is None or ts >= start) & (end is None or ts < end)
        if cpus:
            keep &= among(table, "common_cpu", cpus)
        if pids:
            keep &= np.any(
                [among(table, c, pids) for c in ["common_pid", *SUBJECTS.get(name, [])]], 0
            )
        if comms:
            keep &= among(table, "common_comm", comms)
        if keep.any():
            result[name] = table.filter(keep)
    return result


def random_selection(rng, tables, keys):
    def some(name):
        table = rng.choice(list(tables.values()))
        return table[name][rng.randrange(len(table))].as_py()

    start, end = sorted([some("common_ts"), some("common_ts")])
    choices = {
        "events": rng.sample(list(tables), rng.randint(1, len(tables))),
        "start": start,
        "end": rng.choice([end, start + 50_000]) + 1,
        "cpus": [some("common_cpu"), some("common_cpu")],
        "pids": [some("common_pid"), some("common_pid")],
        "comms": [some("common_comm"), some("common_comm")],
    }
    return {key: choices[key] for key in rng.sample(keys, rng.randint(1, 3))}


def check_selections(trace, seed, count, keys, columns=("*",)):
    rng, whole = random.Random(seed), arrow_tables(trace, columns=list(columns))
    for _ in range(count):
        selection = random_selection(rng, whole, keys)
        print(selection)
        expected = filtered(whole, **selection)
        narrow = trace.select(**selection)
        assert_same_tables(arrow_tables(narrow, columns=list(columns)), expected)
        assert narrow.info["counts"] == {name: len(table) for name, table in expected.items()}
        assert len(trace.timeline(**selection)) == sum(map(len, expected.values()))


KEYS = ["events", "start", "end", "cpus", "comms", "pids"]


@pytest.mark.parametrize("columns", [["*"], ["*", "common_seq", "common_task"]], ids=" ".join)
def test_across_many_blocks(busy, columns):
    check_selections(tracemill.open(busy), 0, 25, KEYS, columns)


@pytest.mark.parametrize("seed", range(20))
def test_with_corrected_times_and_instances(seed):
    built = random_trace(seed, events=1500, page_size=4096)
    data = built.to_bytes(compression=["none", "zstd"][seed % 2], chunk_pages=2)
    check_selections(tracemill.open(data), seed, 10, KEYS)


def test_on_real_traces(corpus_dat):
    check_selections(tracemill.open(corpus_dat), 0, 6, KEYS[:-1])


@pytest.mark.parametrize("layout", [{"version": 6}, {"compression": "zstd"}], ids=str)
def test_one_wild_time_does_not_end_a_range(layout):
    built = Trace()
    for i in range(20_000):
        built.add("function", 1 << 40 if i == 500 else 1000 + i, ip=i)
        built.add("function", 1000 + i, 1)
    assert len(tracemill.open(built.to_bytes(**layout)).timeline(end=20_000)) == 2 * 19_000 - 1


def test_seq_is_the_row_in_the_timeline(busy):
    trace = tracemill.open(busy)
    timeline, tables = trace.timeline(), trace.tables(columns=["common_seq", "common_ts"])
    for name, table in tables.items():
        where = np.flatnonzero(timeline["event"] == trace.info["event_ids"][name])
        assert np.array_equal(table["common_seq"], where)


@pytest.fixture(scope="module")
def ticks(tmp_path_factory):
    """An event each half second from 100 s to 104.5 s, on CPU and pid 0 to 9."""
    built = Trace(cpus=10)
    for i in range(10):
        built.add("function", 100_000_000_000 + i * 500_000_000, i, i, ip=i)
    return built.write(tmp_path_factory.mktemp("ticks") / "t.dat")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--start 101 --end 102", [2, 3]),
        ("--start 101.000000001 --end 102.000000001", [3, 4]),
        ("--start +4s", [8, 9]),
        ("--end +500ms", [0]),
        ("--end +500001us", [0, 1]),
        ("--start 104500000000ns", [9]),
        ("--around 102,2s", [2, 3, 4, 5]),
        ("--around +1,1ms", [2]),
        ("--start 200", []),
        ("--cpu 2-4,9", [2, 3, 4, 9]),
        ("--pid 1,3 --cpu 3-9", [3]),
        ("--comm <idle>", [0]),
    ],
)
def test_flags(cli, ticks, flags, expected):
    lines = cli("convert", ticks, "--to", "jsonl", "-o", "-", *flags.split()).stdout.splitlines()
    assert [json.loads(line)["ip"] for line in lines] == expected


@pytest.mark.parametrize(
    "flags",
    [
        "--start soon",
        "--start 1e3",
        "--start 1.5h",
        "--start 99999999999999999999",
        "--start 102 --end 101",
        "--around 101",
        "--cpu 3-1",
        "--cpu 1,,2",
        "--pid x",
    ],
)
def test_malformed_flags(cli, ticks, flags):
    assert cli("info", ticks, *flags.split(), status=2).stderr


def test_a_selection_of_a_selection_meets_both(ticks):
    narrow = tracemill.open(ticks).select(start="+1s", cpus=[1, 2, 3, 4, 5])
    assert column(narrow.table("function", start="+0s", cpus=[0, 1, 2, 5, 6]), "ip") == [2, 5]
    assert column(narrow.table("function", end="+2s"), "ip") == [2, 3]


def test_times_are_never_floats(ticks):
    with pytest.raises(TypeError):
        tracemill.open(ticks).select(start=101.5)


def test_an_empty_list_never_means_everything(ticks):
    for key in "events", "cpus", "pids", "comms":
        try:
            assert len(tracemill.open(ticks).timeline(**{key: []})) == 0
        except (tracemill.Error, ValueError):
            continue


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("sched:sched_switch", {"sched_switch"}),
        ("sched", {"sched_switch", "sched_waking"}),
        ("*w*k*", {"sched_waking", "work"}),
        ("demo:*", {"work"}),
        ("print", set()),
    ],
)
def test_event_patterns(small, pattern, expected):
    assert set(tracemill.open(small).tables(events=[pattern])) == expected


def test_columns(small):
    trace = tracemill.open(small)
    assert list(trace.table("work", columns=["level", "common_ts"]).columns) == [
        "level",
        "common_ts",
    ]
    tables = trace.tables(columns=["common_ts", "next_pid"])
    assert list(tables["sched_switch"].columns) == ["common_ts", "next_pid"]
    assert list(tables["work"].columns) == ["common_ts"]


def test_unknown_names_get_the_nearest(cli, tmp_path):
    path = support.SHIPPED / "x86_64-6.12-all-events.dat"
    trace = tracemill.open(path)
    with pytest.raises(tracemill.Error, match="sched_switch"):
        trace.table("sched_swich")
    with pytest.raises(tracemill.Error, match="next_pid"):
        trace.table("sched_switch", columns=["nxt_pid"])
    with pytest.raises(tracemill.Error, match="next_pid"):
        trace.tables(columns=["nxt_pid"])
    assert "sched_switch" in cli("info", path, "-e", "shed_switch", status=1).stderr
    convert = "convert", path, "--to", "parquet", "-o", tmp_path / "out"
    assert "common_ts" in cli(*convert, "--columns", "comon_ts", status=1).stderr
    assert list(tmp_path.iterdir()) == []

"""Whatever the builder writes, in any layout, reads back as it was written."""

import pytest

import tracemill
from compare import arrow_tables, assert_holds, assert_same_tables, column, expected_row, rows
from tracebuilder import LAYOUTS, Option, Trace, random_trace

every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@every_layout
@pytest.mark.parametrize("seed", range(24))
def test_random_traces(layout, seed):
    built = random_trace(f"{seed}{layout}", layout["version"])
    assert_holds(tracemill.open(built.to_bytes(**layout)), built)


@every_layout
@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize("longs", [(4, 4), (4, 8), (8, 4), (8, 8)], ids=str)
def test_every_machine(tmp_path, layout, big_endian, longs):
    machine = {"big_endian": big_endian, "long_size": longs[0], "recorder_long_size": longs[1]}
    built = random_trace(5, layout["version"], 300, **machine)
    assert_holds(tracemill.open(built.write(tmp_path / "t.dat", **layout)), built)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_traces_of_many_blocks(seed):
    layout = list(LAYOUTS.values())[seed % len(LAYOUTS)]
    built = random_trace(seed, layout["version"], 40_000, cpus=2)
    assert_holds(tracemill.open(built.to_bytes(**layout), threads=1 + seed % 3), built)


@pytest.mark.parametrize("page_size", [1024, 4096, 16384, 1 << 18, 1 << 20])
@pytest.mark.parametrize("layout", ["v6", "zstd"])
def test_page_sizes(layout, page_size):
    built = Trace(page_size=page_size)
    for i in range(3000):
        built.add("print", 1000 + i, i % 2, buf="x" * (i % 900))
    assert_holds(tracemill.open(built.to_bytes(**LAYOUTS[layout])), built)


@every_layout
def test_many_cpus_most_of_them_empty(layout):
    built = Trace(cpus=1024)
    for i in range(500):
        built.add("function", 1000 + i // 7, 1023 - 5 * (i % 200), ip=i)
    trace = tracemill.open(built.to_bytes(**layout))
    assert_holds(trace, built)
    assert trace.info["cpus"] == 1024


@every_layout
def test_no_events_is_no_error(layout):
    built = Trace()
    trace = tracemill.open(built.to_bytes(**layout))
    assert_holds(trace, built)
    assert len(trace.table("sched_switch")) == 0
    assert "next_pid" in trace.table("sched_switch").columns
    assert list(trace.batches()) == []


@every_layout
def test_events_in_an_instance_alone(layout):
    built = Trace()
    built.instance("gfx")
    built.add("function", 5, 1, buffer="gfx")
    assert_holds(tracemill.open(built.to_bytes(**layout)), built)


def test_version_6_without_options():
    built = Trace(clock=None)
    built.add("function", 5)
    assert_holds(tracemill.open(built.to_bytes(version=6)), built)


@pytest.mark.parametrize(
    ("id", "payload"),
    [
        (Option.CPUCOUNT, "12 12\n13 12\n"),  # One recorder took this id for thread groups.
        (Option.TRACECLOCK, b""),
        (Option.HOOK, "sched_waking,pid/sched_switch,next_pid"),
        (Option.PROCMAPS, "2a 1 sh\n400000 401000 /bin/sh\n"),
        (Option.LAST_BOOT_INFO, "boot:ffffffff81000000\t[kernel]\n"),
        (0xFFFF, bytes(100_000)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_options_that_change_nothing(id, payload):
    built = Trace(clock=None)
    built.option(id, payload)
    built.add("function", 5, 1)
    trace = tracemill.open(built.to_bytes(version=6))
    assert_holds(trace, built)
    assert trace.info["cpus"] == 2


def test_a_record_that_fills_its_page():
    built = Trace()
    for i in range(3):
        built.add("print", i, buf="x" * (4080 - 8 - 16 - 1))
    assert_holds(tracemill.open(built.to_bytes()), built)


@pytest.mark.parametrize("seed", range(8))
def test_each_offset_names_its_record(seed):
    built = random_trace(seed, events=200)
    trace = tracemill.open(built.to_bytes(compression=["none", "zstd"][seed % 2]))
    offsets = trace.timeline()["offset"].tolist()
    for offset, event in zip(offsets, built.events(), strict=True):
        found = trace.event(offset)
        assert found.pop("event") == event.name
        assert found.pop("common_buffer", "") == event.buffer
        del found["common_comm"]
        assert found == expected_row(event)


def test_gaps():
    built = Trace()
    built.add("function", 100, 0)
    built.add("function", 150, 1)
    built.gap(0, 318)
    built.add("function", 200, 0)
    built.gap(1)
    built.add("function", 300, 1, absolute=True)
    with pytest.warns(tracemill.TraceWarning, match="318"):
        trace = tracemill.open(built.to_bytes())
        assert column(trace.table("function"), "common_ts") == [100, 150, 200, 300]
    assert rows(trace.losses()) == [
        {"cpu": 0, "buffer": "", "start_ts": 100, "end_ts": 200, "count": 318},
        {"cpu": 1, "buffer": "", "start_ts": 150, "end_ts": 300, "count": None},
    ]
    assert column(trace.select(cpus=[1]).losses(), "cpu") == [1]
    assert column(trace.select(start=110, end=120).losses(), "cpu") == [0]
    assert column(trace.select(events=["print"], pids=[9]).losses(), "cpu") == [0, 1]


def test_a_gap_with_no_event_after_it_is_still_a_loss():
    built = Trace()
    built.add("function", 100)
    built.gap(0, 9)
    assert tracemill.open(built.to_bytes()).info["lost"] == 9


@pytest.mark.parametrize("threads", [2, 3, 8])
def test_threads_change_no_table(busy, threads):
    one, many = (tracemill.open(busy, threads=count) for count in (1, threads))
    columns = ["*", "common_seq", "common_task"]
    assert_same_tables(arrow_tables(many, columns=columns), arrow_tables(one, columns=columns))
    for name in one.timeline().columns:
        assert (one.timeline()[name] == many.timeline()[name]).all()
    assert many.info == one.info

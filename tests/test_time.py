"""Time records and corrections, with times worked out by hand, and several files on one clock."""

import pytest

import trace_cmd
import tracemill
from compare import assert_holds, column, rows, timeline_rows
from tracebuilder import Option, Trace


def times(built, *stamps, **layout):
    for ts in stamps:
        built.add("function", ts)
    return tracemill.open(built.to_bytes(**layout)).timeline()["common_ts"].tolist()


@pytest.mark.parametrize("big_endian", [False, True])
def test_time_records(big_endian):
    built = Trace(big_endian=big_endian)
    built.add("function", 10)
    built.add("function", 10 + (1 << 27) - 1)
    built.add("function", 10 + (1 << 50))
    built.ring().discard(500 + (1 << 50))
    built.add("function", 600 + (1 << 50))
    built.add("function", 1 << 58, absolute=True)
    assert_holds(tracemill.open(built.to_bytes()), built)


def test_absolute_times_take_their_top_bits_from_the_page():
    built = Trace(clock="tai")
    for ts in (3 << 59) + 5, (3 << 59) + 99, (4 << 59) - 1, (4 << 59) + 3:
        built.add("function", ts, absolute=True)
    assert_holds(tracemill.open(built.to_bytes()), built)


def test_a_cpu_keeps_its_order_when_its_clock_steps_back():
    built = Trace()
    for ts in 100, 300, 200, 400:
        built.add("function", ts, 0)
    built.add("function", 250, 1)
    trace = tracemill.open(built.to_bytes())
    assert trace.timeline()["common_ts"].tolist() == [100, 250, 300, 200, 400]
    assert trace.timeline(start=150, end=260)["common_ts"].tolist() == [250, 200]


def test_ties_go_to_the_earlier_buffer_then_cpu():
    built = Trace(cpus=3)
    built.instance("z")
    built.instance("a")
    for buffer in "a", "z", "":
        for cpu in 2, 0, 1:
            for ip in range(400):
                built.add("function", 7, cpu, buffer=buffer, ip=ip)
    assert_holds(tracemill.open(built.to_bytes()), built)


def test_offsets_and_dates_add_up():
    built = Trace()
    built.date(1_700_000_000_000_000)
    built.offset(-30)
    built.option(Option.OFFSET, "0x10")
    assert times(built, 100) == [1_700_000_000_000_000_086]


def test_tsc_needs_96_bits_and_ignores_its_offset():
    built = Trace(clock="x86-tsc")
    built.tsc2nsec(3 << 30, 33, offset=12345)
    assert times(built, 1 << 60) == [3 << 57]


@pytest.mark.parametrize(
    ("samples", "interpolate", "expected"),
    [
        ([(1000, 50, 7, 1)], True, [550, 1550, 2550, 4050]),
        ([(1000, 10, 1, 0), (2000, 20, 1, 0), (3000, 60, 1, 0)], False, [510, 1510, 2520, 4020]),
        ([(1000, 10, 1, 0), (2000, 20, 1, 0), (3000, 60, 1, 0)], True, [506, 1515, 2540, 4100]),
        ([(2000, 20, 1, 0), (1000, 10, 1, 0), (1000, 10, 1, 0)], True, [506, 1515, 2525, 4040]),
        ([(1000, -100, 3, 1), (2000, -100, 3, 1)], True, [650, 2150, 3650, 5900]),
    ],
)
def test_guest_time_shift(tmp_path, samples, interpolate, expected):
    built = Trace()
    built.time_shift(1, [samples], interpolate)
    assert times(built, 500, 1500, 2500, 4000) == expected
    assert [line.ts for line in trace_cmd.report(built.write(tmp_path / "t.dat"))] == expected


@pytest.mark.parametrize("version", [6, 7])
def test_a_counter_clock_keeps_its_unit(version):
    built = Trace(clock="counter")
    assert times(built, 5, 81234567) == [5, 81234567]
    trace = tracemill.open(built.to_bytes(version=version))
    assert trace.info["clock"] == "counter"
    assert trace.timeline(start="81234567")["common_ts"].tolist() == [81234567]


@pytest.mark.parametrize("version", [6, 7])
def test_buffers_on_different_clocks_get_a_warning(version):
    built = Trace()
    built.instance("other", clock="counter")
    built.add("function", 5)
    built.add("function", 3, buffer="other")
    with pytest.warns(tracemill.TraceWarning, match="other.*counter"):
        tracemill.open(built.to_bytes(version=version)).timeline()


@pytest.fixture
def host_and_guest(tmp_path):
    host, guest = Trace(), Trace(big_endian=True, long_size=4)
    host.trace_id(11)
    host.guest("vm", 22, [500, 501])
    guest.trace_id(22)
    guest.time_shift(11, [[(0, 1000, 1, 0)], [(0, 2000, 1, 0)]])
    host.comms[7], guest.comms[7] = "qemu", "init"
    for ts in 1050, 1100, 3000:
        host.add("function", ts, 1, pid=7, ip=1 << 40)
    guest.add("function", 100, 0, pid=7, ip=1)
    guest.add("function", 100, 1, pid=7, ip=2)
    return [host.write(tmp_path / "host.dat"), guest.write(tmp_path / "guest.dat", version=6)]


def test_a_host_and_its_guest_share_a_clock(host_and_guest):
    table = tracemill.open(host_and_guest).table("function")
    assert column(table, "common_ts") == [1050, 1100, 1100, 2100, 3000]
    assert column(table, "ip") == [1 << 40, 1 << 40, 1, 2, 1 << 40]
    assert column(table, "common_comm") == ["qemu", "qemu", "init", "init", "qemu"]
    assert len(set(column(table, "common_buffer"))) == 2
    assert tracemill.open(host_and_guest[::-1]).info["events"] == 5


@pytest.fixture
def strangers(tmp_path):
    """Two kernels that give one event different ids and fields."""
    old, new = Trace(long_size=4), Trace(big_endian=True)
    old.define("t:e", "int both; u8 old; long wide; u32 sign", id=300)
    new.define("t:e", "char new[4]; long wide; int both; int sign", id=400)
    new.define("t:other", "int x", id=300)
    old.add("e", 10, both=1, old=2, wide=-3, sign=4_000_000_000)
    old.add("e", 30, both=4, old=5, wide=-6)
    new.add("e", 20, both=7, new="n", wide=1 << 40, sign=-1)
    new.add("other", 25)
    return [old.write(tmp_path / "old.dat"), new.write(tmp_path / "new.dat", compression="zstd")]


def test_unrelated_files_need_a_choice(strangers, host_and_guest, cli):
    for files in strangers, [*host_and_guest, strangers[0]]:
        with pytest.raises(tracemill.Error, match="merge"):
            tracemill.open(files)
    message = cli("info", *strangers, status=(1, 2)).stderr
    assert "--merge" in message and "--each" in message
    cli("info", *strangers, "--merge", "--each", status=2)


def test_merging_unites_events_by_name(strangers):
    trace = tracemill.open(strangers, merge=True)
    assert [name for *_, name in timeline_rows(trace)] == ["e", "e", "other", "e"]
    assert rows(trace.table("e", columns=["both", "old", "new", "wide", "sign"])) == [
        {"both": 1, "old": 2, "new": None, "wide": -3, "sign": 4_000_000_000},
        {"both": 7, "old": None, "new": "n", "wide": 1 << 40, "sign": -1},
        {"both": 4, "old": 5, "new": None, "wide": -6, "sign": 0},
    ]
    assert [trace.event(at).get("both") for at in trace.timeline()["offset"]] == [1, 7, None, 4]


def test_merging_loses_no_value_whose_kind_differs():
    files = []
    for ts, (declaration, value) in enumerate([("int x", -5), ("char x[8]", "five")]):
        built = Trace()
        built.define("t:e", declaration)
        built.add("e", ts, x=value)
        files.append(built.to_bytes())
    first, second = rows(tracemill.open(files, merge=True).table("e"))
    assert {-5, "-5"} & set(first.values())
    assert "five" in second.values()


def test_each_takes_the_files_in_turn(strangers):
    table = tracemill.open(strangers, each=True).table("e")
    assert column(table, "common_ts") == [10, 30, 20]
    first, second, third = column(table, "trace")
    assert first == second != third

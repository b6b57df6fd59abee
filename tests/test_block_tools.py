"""iosnoop, iolatency and bitesize: on built traces, and against the kernel's own text."""

import random
import re

import pyarrow
import pytest

import support
from snooping import MS, column, lines, replay, rows
from tracebuilder import Trace

SDA, SDB = 8 << 20, 8 << 20 | 16
NONE = 2**64 - 1
NAMES = {"get": "getrq", "front": "bio_frontmerge"}


class Block(Trace):
    def __init__(self, events="get front insert merge issue requeue complete", **options):
        super().__init__(**options)
        for event in events.split():
            last = "int error" if event in ("requeue", "complete") else "char comm[16]"
            fields = f"dev_t dev; sector_t sector; unsigned int nr_sector; char rwbs[8]; {last}"
            self.define(f"block:block_{NAMES.get(event, f'rq_{event}')}", fields)

    def at(self, ms, event, sector, size=8, rwbs="R", by=(7, "app"), dev=SDA, cpu=0, **more):
        if event not in ("requeue", "complete"):
            more["comm"] = by[1]
        more |= {"dev": dev, "sector": sector, "nr_sector": size, "rwbs": rwbs}
        self.add(f"block_{NAMES.get(event, f'rq_{event}')}", round(ms * MS), cpu, by[0], **more)
        return self

    def io(self, start, end, *what, **more):
        return self.at(start, "issue", *what, **more).at(end, "complete", *what, **more)


def found(trace, *flags):
    return [
        (row["block"], row["bytes"], row["latency_ns"] / MS)
        for row in rows(trace, "iosnoop", *flags)
    ]


WORKER = 56, "kworker/0:1H"


@pytest.mark.parametrize("layout", [{}, {"big_endian": True, "long_size": 4}])
def test_iosnoop_has_the_columns_of_the_original(layout):
    trace = Block(**layout).io(1000, 1001.255, 64, 16, "WS", (7, "a very long name"))
    row = "{:<15} {:<15} {:<12} {:<6} {:<4} {:<8} {:<12} {:<6} {:>8}".format
    assert lines(trace, "iosnoop", "-ts") == [
        "Tracing block I/O. Ctrl-C to end.",
        row("STARTs", "ENDs", "COMM", "PID", "TYPE", "DEV", "BLOCK", "BYTES", "LATms"),
        row("1.000000", "1.001255", "a very long", 7, "WS", "8,0", 64, 8192, "1.26"),
        "",
        "Ending tracing...",
    ]
    assert [line.split()[-1] for line in lines(trace, "iosnoop", "-u")[1:3]] == ["LATus", "1255"]


def test_merges_keep_the_submitter_and_the_first_wait():
    trace = Block().at(1, "get", 16).at(2, "insert", 16).at(3, "front", 8)
    trace.at(4, "get", 24, by=(8, "other")).at(4, "insert", 24).at(5, "merge", 24)
    trace.io(6, 7, 8, 24, by=WORKER)
    trace.at(20, "get", 24).io(21, 23, 24, by=WORKER)
    trace.io(30, 34, 16)
    assert found(trace) == [(8, 12288, 1), (24, 4096, 2), (16, 4096, 4)]
    assert found(trace, "-Q") == [(8, 12288, 5), (24, 4096, 3), (16, 4096, 4)]
    assert column("comm", trace, "iosnoop") == ["app"] * 3


def test_a_merge_that_is_not_in_the_trace_invents_no_wait():
    trace = Block("insert issue complete").at(1, "insert", 8).at(2, "insert", 16).io(3, 4, 8, 16)
    assert found(trace.at(900, "insert", 16).io(901, 902, 16), "-Q")[1] == (16, 4096, 2)


def test_a_requeued_request_counts_once():
    trace = Block().at(1, "insert", 8).at(2, "issue", 8).at(3, "requeue", 8)
    trace.at(4, "insert", 8, by=WORKER).io(10, 12, 8, by=WORKER).io(50, 51, 8)
    assert found(trace) == [(8, 4096, 2), (8, 4096, 1)]
    assert found(trace, "-Q") == [(8, 4096, 11), (8, 4096, 1)]
    assert column("pid", trace, "iosnoop") == [7, 7]
    assert column("count", trace, "bitesize") == [0, 2, 0, 0, 0]


def test_flushes():
    trace = Block().at(1, "get", 80, rwbs="FWFSM").at(1, "get", 0, 0, "FWS")
    trace.at(2, "issue", 0, 0, "FF", WORKER).at(3, "complete", NONE, 0, "FF")
    trace.at(3, "complete", 0, 0, "WS").io(4, 6, 80, rwbs="WSM", by=WORKER)
    trace.at(7, "issue", 0, 0, "FF", WORKER).at(7, "issue", 80, rwbs="W").at(8, "issue", 0, 0, "N")
    trace.at(10, "complete", NONE, 0, "FF").at(10, "complete", 80, 0, "WSM")
    trace.at(12, "complete", 80, rwbs="W").at(14, "complete", NONE, 1, "N")
    assert found(trace) == [(0, 0, 1), (80, 4096, 2), (0, 0, 3), (80, 4096, 5), (0, 0, 6)]
    assert column("pid", trace, "iosnoop") == [56, 7, 56, 7, 7]
    assert not replay(trace, "iosnoop").stderr


def test_partial_completions_make_one_row():
    trace = Block().at(1, "issue", 0, 32).at(2, "complete", 0, 8, error=-5).at(3, "requeue", 8, 24)
    trace.at(4, "issue", 8, 24).at(5, "complete", 8, 8).at(7, "complete", 16, 16)
    assert found(trace) == [(0, 16384, 3)]
    assert column("error", trace, "iosnoop") == [-5]


def test_requests_on_one_sector():
    trace = Block().at(1, "issue", 8).at(2, "issue", 8).at(3, "issue", 8, 16)
    trace.at(4, "issue", 8, dev=SDB).at(5, "complete", 8, dev=SDB)
    trace.at(10, "complete", 8, 16).at(20, "complete", 8).at(30, "complete", 8)
    assert found(trace) == [(8, 4096, 1), (8, 8192, 7), (8, 4096, 19), (8, 4096, 28)]


def test_a_write_is_not_paired_with_a_read():
    trace = Block().at(1, "issue", 64, rwbs="W").at(40_000, "complete", 64)
    assert not found(trace)
    assert "1 whose issue was not seen, 1 unfinished" in replay(trace, "iosnoop").stderr


def test_nothing_is_paired_across_a_loss():
    trace = Block().io(1, 2, 0, cpu=1).at(1, "issue", 8)
    # Its completion was lost on the other CPU, so the next one on this CPU is not its own.
    trace.at(50, "issue", 8).at(51, "complete", 8).at(52, "issue", 16)
    trace.gap(cpu=1, count=3)
    trace.at(60, "complete", 16, cpu=1).io(70, 73, 8)
    assert found(trace) == [(0, 4096, 1), (8, 4096, 3)]


@pytest.mark.parametrize("count", [200, 30_000])
def test_random_requests(count):
    rng, trace, events, wanted = random.Random(5), Block(), [], {}
    for number in range(count):
        start, wait, took = number + 1, rng.randrange(1, 300), rng.randrange(1, 300)
        times = start, start + wait, start + wait + took
        for ms, event in zip(times, ("insert", "issue", "complete"), strict=True):
            events.append((ms, event, 8 * number, rng.randrange(2)))
        wanted[8 * number] = wait + took
    for ms, event, sector, cpu in sorted(events):
        trace.at(ms, event, sector, cpu=cpu)
    assert {block: ms for block, _, ms in found(trace, "-Q")} == wanted


@pytest.fixture
def mixed():
    trace = Block().io(1000, 1000.05, 0).io(1001, 1002, 8, 16, "W", (8, "db"))
    trace.io(1100, 1106, 16, 256, "RA", dev=SDB).io(1900, 3400, 24, 1)
    partitions = "major minor #blocks name\n\n8 0 99 sda\n8 1 9 sda1\n8 16 99 sdb\n"
    trace.option(9, f"tracemill 0\0partitions\0{partitions}")
    return trace


@pytest.mark.parametrize(
    ("flags", "blocks"),
    [
        ("-d 8,16", [16]),
        ("-d sdb", [16]),
        ("-d /dev/sda", [0, 8, 24]),
        ("-i *R*", [0, 16, 24]),
        ("-p 8", [8]),
        ("-n ^d", [8]),
        ("--min 6ms", [16, 24]),
        ("1", [0, 8, 16]),
    ],
)
def test_iosnoop_narrows(mixed, flags, blocks):
    assert column("block", mixed, "iosnoop", *flags.split()) == blocks


@pytest.mark.parametrize(
    "line",
    [
        *("iosnoop -d sdz", "iosnoop -d sda1", "iosnoop --min soon", "iosnoop 1 2"),
        *("iolatency 0", "iolatency 1 0", "bitesize -b 8x", "bitesize -b 0"),
    ],
)
def test_wrong_arguments(mixed, line):
    replay(mixed, *line.split(), status=2)


def test_iolatency_carries_requests_over_intervals(mixed):
    heading = f"  >=(ms) .. <(ms)   : I/O      |{'Distribution':<38}|"

    def row(low, high, count):
        return f"{low:>8} -> {high:<8}: {count:<8} |{'#' * 38 * count:<38}|"

    assert lines(mixed, "iolatency", "1", "2") == [
        "Tracing block I/O. Output every 1 seconds.",
        *("", heading, row(0, 1, 1), row(1, 2, 1), row(2, 4, 0), row(4, 8, 1)),
        *("", heading, row(0, 1, 0)),
        *("", "Ending tracing..."),
    ]
    used = [tuple(row.values()) for row in rows(mixed, "iolatency", "-uD") if row["count"]]
    assert used == [
        (2000 * MS, "8,0", "sda", 32_000, 64_000, 1),
        (2000 * MS, "8,0", "sda", 512_000, 1_024_000, 1),
        (2000 * MS, "8,16", "sdb", 4_096_000, 8_192_000, 1),
        (3400 * MS, "8,0", "sda", 1000 << 20, 1000 << 21, 1),
    ]


def test_a_wild_time_does_not_make_endless_intervals():
    trace = Block().io(1, 2, 0).io(10**12, 10**12 + 1, 0)
    assert sum(column("count", trace, "iolatency")) == 2


def test_bitesize(mixed):
    assert lines(mixed, "bitesize", "-b", "4 8", "5") == [
        "Tracing block I/O size (bytes), for 5 seconds...",
        "",
        "            Kbytes         : I/O      Distribution",
        f"              -> 3.9       : 1        |{'#' * 19:<38}|",
        f"          4.0 -> 7.9       : 1        |{'#' * 19:<38}|",
        f"          8.0 ->           : 2        |{'#' * 38}|",
    ]
    assert "Disk 8,16 sdb:" in lines(mixed, "bitesize", "-D")


@pytest.mark.parametrize("tool", ["iosnoop", "iolatency", "bitesize"])
def test_a_file_without_the_events_says_what_to_record(small, tool):
    assert re.search("tracemill record -e '?block_rq_", replay(small, tool, status=1).stderr)


def test_a_recording_against_the_text_of_its_kernel():
    path = support.SHIPPED / "x86_64-6.1-block-io.dat"
    text = pyarrow.input_stream(path.with_suffix(".txt.zst"), "zstd").read().decode()
    pattern = r"([\d.]+): block_rq_issue: (\S+) (\w+) (\d+) \(\) (\d+) "
    wanted = sorted(
        (dev, int(sector), rwbs, int(size), float(ts))
        for ts, dev, rwbs, size, sector in re.findall(pattern, text)
    )
    got = sorted(
        (row["dev"], row["block"], row["type"], row["bytes"], row["start_ts"] / 1e9)
        for row in rows(path, "iosnoop")
    )
    assert len(wanted) == 705
    assert got == [(*row[:4], pytest.approx(row[4], abs=1e-6)) for row in wanted]
    assert sum(column("count", path, "iolatency")) == sum(column("count", path, "bitesize")) == 705

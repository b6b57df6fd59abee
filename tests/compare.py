"""Comparing what tracemill read with what the builder wrote."""

from collections import Counter, defaultdict

import pyarrow

COMMON = ["common_ts", "common_cpu", "common_pid", "common_flags", "common_preempt_count"]


def rows(table):
    arrow = pyarrow.table(table)
    arrow.validate(full=True)
    return arrow.to_pylist()


def column(table, name):
    return pyarrow.table(table)[name].to_pylist()


def arrow_tables(trace, **options):
    return {name: pyarrow.table(table) for name, table in trace.tables(**options).items()}


def assert_same(found, expected):
    """For long lists, which pytest is slow to tell apart."""
    for index, (a, b) in enumerate(zip(found, expected, strict=False)):
        assert a == b, f"at {index}: {a} != {b}"
    assert len(found) == len(expected)


def assert_same_tables(found, expected):
    assert sorted(found) == sorted(expected)
    for name, table in expected.items():
        if not found[name].equals(table):
            assert found[name].schema == table.schema, name
            assert_same(found[name].to_pylist(), table.to_pylist())


def expected_row(event):
    common = event.ts, event.cpu, event.pid, event.flags, event.preempt_count
    return dict(zip(COMMON, common, strict=True)) | event.fields


def timeline_rows(trace):
    """(time, CPU, pid, event's name) of each event."""
    names = {id: name for name, id in trace.info["event_ids"].items()}
    table = trace.timeline()
    columns = [table[name].tolist() for name in ("common_ts", "common_cpu", "common_pid")]
    return list(zip(*columns, (names[id] for id in table["event"].tolist()), strict=True))


def assert_holds(trace, built):
    """The open trace has the events and gaps of the built one, and nothing else."""
    events = built.events()
    assert_same(timeline_rows(trace), [(e.ts, e.cpu, e.pid, e.name) for e in events])

    by_name = defaultdict(list)
    for event in events:
        by_name[event.name].append(event)
    tables = trace.tables()
    assert list(tables) == sorted(by_name)
    for name, table in tables.items():
        found = rows(table)
        for row, event in zip(found, by_name[name], strict=True):
            comm = row.pop("common_comm")
            assert event.comm in (None, comm), event
            assert row.pop("common_buffer", "") == event.buffer
        assert_same(found, [expected_row(event) for event in by_name[name]])

    gaps = [(e.cpu, e.buffer, e.lost) for e in events if e.lost != 0]
    losses = [(row["cpu"], row["buffer"], row["count"]) for row in rows(trace.losses())]
    assert Counter(losses) == Counter(gaps)

    info = trace.info
    assert info["events"] == len(events)
    assert info["counts"] == {name: len(found) for name, found in by_name.items()}
    assert info["lost"] == sum(lost or 0 for *_, lost in gaps)
    if events:
        assert (info["first_ts"], info["last_ts"]) == (events[0].ts, events[-1].ts)

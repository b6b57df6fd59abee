"""Thousands of random intervals, against what the builder of each trace knows them to be."""

import random
from collections import Counter

import pytest

import tracemill
from scheduling import D, S, Schedule, X, pick
from spans import Graph, Spans, intervals

LAYOUTS = {"64": {}, "32-big": {"big_endian": True, "long_size": 4}}
OPERATIONS = {"R": "read", "RA": "read", "W": "write", "FWS": "write", "D": "discard"}


def length(rng):
    return int(10 ** rng.uniform(0, 6))


def requests(layout):
    """Thousands are under way at once, on disks that turn up one by one."""
    rng, trace, events, expected = random.Random(1), Spans(**layout), [], []
    for i in range(6000):
        start, took, rwbs = 100 + 10 * i, length(rng), rng.choice([*OPERATIONS])
        fields = {"dev": 8 << 20 | rng.randrange(1 + i // 200), "sector": 8 * i, "rwbs": rwbs}
        fields["nr_sector"] = rng.randrange(1, 9)
        events.append((start, "block_rq_issue", fields | {"comm": "app"}))
        events.append((start + took, "block_rq_complete", fields | {"error": -5 * (i % 7 == 0)}))
        expected.append((start, took, f"8,{fields['dev'] & 0xFF}", OPERATIONS[rwbs]))
    for ts, name, fields in sorted(events, key=lambda event: event[0]):
        trace.add(name, ts, rng.randrange(2), 7, **fields)
    return trace, "dev operation", expected


def nested(rng, names, ts, stack, found):
    """Append (start, duration, own time, stack) for a call and all within it. Returns its end."""
    stack, end, inner = (*stack, rng.choice(names)), ts + length(rng), 0
    while len(stack) < 4 and rng.random() < 0.6:
        start, end = end, nested(rng, names, end, stack, found) + 1
        inner += end - 1 - start
    found.append((ts, end - ts, end - ts - inner, stack))
    return end


def calls(names):
    rng, found, ts = random.Random(2), [], 100
    while len(found) < 6000:
        ts = nested(rng, names[: 2 + len(found) // 40], ts, (), found) + 1
    edges = [(call[0], True, call) for call in found]
    edges += [(call[0] + call[1], False, call) for call in found]
    return found, sorted(edges)


NAMES = [f"f{i}" for i in range(150)]


def graph(layout):
    symbols = {0xC1000000 + 0x100 * i: name for i, name in enumerate([*NAMES, "_etext"])}
    trace, (found, edges) = Graph(symbols, **layout), calls(NAMES)
    for ts, enters, (_, took, _, stack) in edges:
        if enters:
            trace.enter(ts, stack[-1], len(stack) - 1)
        else:
            trace.leave(ts, stack[-1], len(stack) - 1, took)
    return trace, "self_ns function", [(*call[:3], call[3][-1]) for call in found]


def markers(layout):
    trace, (found, edges) = Spans(**layout), calls(NAMES)
    for ts, enters, (*_, stack) in edges:
        trace.add("print", ts, 0, 7, buf=f"B|7|{stack[-1]}\n" if enters else "E|7\n")
    return trace, "self_ns name", [(*call[:3], call[3][-1]) for call in found]


@pytest.fixture(params=LAYOUTS.values(), ids=LAYOUTS)
def layout(request):
    return request.param


ANALYSES = {"block-latency": requests, "functions": graph, "markers": markers}


@pytest.mark.parametrize("name", ANALYSES)
def test_each_is_found(name, layout):
    trace, columns, expected = ANALYSES[name](layout)
    assert intervals(trace, name, columns) == sorted(expected)


@pytest.mark.parametrize("name", ANALYSES)
@pytest.mark.parametrize("options", [{}, {"by": "cpu"}, {"min": 300}, {"end": 40_000}])
def test_a_summary_alone_is_that_of_the_listed_intervals(name, options):
    trace = tracemill.open(ANALYSES[name]({})[0].to_bytes())
    alone, kept = (trace.analyze(name, intervals=keep, **options) for keep in (False, True))
    assert sum(alone.summary["count"]) == len(kept.intervals) > 0
    for part in "summary", "worst", "histogram":
        assert getattr(alone, part).to_arrow() == getattr(kept, part).to_arrow()


@pytest.mark.parametrize("keep", [False, True])
def test_a_frame_keeps_its_many_children_apart(layout, keep):
    weights = Counter()
    for _, _, own, stack in calls(NAMES)[0]:
        weights[";".join(["seven", *stack])] += own
    result = tracemill.open(graph(layout)[0].to_bytes()).analyze("flamegraph", intervals=keep)
    assert sorted(result.folded.splitlines()) == sorted(f"{s} {n}" for s, n in weights.items())


def lives():
    """Tasks are renamed, and end, and others get their pids. Returns the row of each as well."""
    rng, trace, ts, living, rows = random.Random(1), Schedule(), 100, {}, []
    for i in range(3000):
        pid, state = rng.randrange(1, 40), rng.choices([S, D, X], [20, 10, 1])[0]
        waits, runs = length(rng), length(rng)
        trace.names[pid] = f"t{i // 500}"
        if pid in living:
            row, since, column = living.pop(pid)
            row[column] += ts - since
            trace.wake(ts, 0, pid)
        else:
            rows.append(row := Counter(pid=pid))
            trace.bear(ts, 0, pid)
        trace.run(ts + waits, 0, pid)
        trace.run(ts := ts + waits + runs, 0, 0, state)
        row.update(runnable_ns=waits, running_ns=runs)
        row["comm"] = trace.names[pid]
        if state != X:
            living[pid] = row, ts, "sleeping_ns" if state == S else "blocked_ns"
        ts += 1
    return trace, rows


@pytest.mark.parametrize("keep", [False, True])
def test_each_life_of_a_pid_has_its_own_times_and_last_name(keep):
    (trace, rows), columns = lives(), "pid comm running_ns runnable_ns sleeping_ns blocked_ns"
    result = tracemill.open(trace.to_bytes()).analyze("task-states", intervals=keep)
    expected = [tuple(row[name] for name in columns.split()) for row in rows]
    assert sorted(pick(result.summary, columns)) == sorted(expected)


@pytest.mark.parametrize("options", [{}, {"min": 300}, {"end": 40_000_000}])
def test_the_states_alone_are_those_of_the_listed_intervals(options):
    trace = tracemill.open(lives()[0].to_bytes())
    alone, kept = (trace.analyze("task-states", intervals=k, **options) for k in (False, True))
    assert sum(alone.histogram["count"]) == len(kept.intervals) > 0
    for part in "summary", "worst", "histogram":
        assert getattr(alone, part).to_arrow() == getattr(kept, part).to_arrow()

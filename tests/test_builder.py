"""The builder is what most tests trust, so trace-cmd checks it."""

import pytest

import trace_cmd
from tracebuilder import LAYOUTS, random_trace, read_dat, scheduler_trace, stretch

pytestmark = pytest.mark.unsanitized

# Debian's trace-cmd is built without zlib, and takes the kernel's long to be the recorder's.
READABLE = [name for name in LAYOUTS if name != "zlib"]


def check_fields(line, event, format):
    shown = trace_cmd.split_fields(line.body, [field.name for field in format.fields])
    for field in format.fields:
        text, value = shown[field.name], event.fields[field.name]
        if field.kind == "int":
            assert trace_cmd.shows_integer(text, value, field.width), field
        elif field.kind == "string" and not text.startswith("ARRAY["):
            # It reads past the end of an array that has no NUL.
            assert text.startswith(value) if len(value) == field.size else text == value
        elif field.kind == "array" and text.startswith("ARRAY[") and field.place != "tail":
            assert trace_cmd.shown_bytes(text) == trace_cmd.packed(value, field.width, format.order)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("layout", READABLE)
def test_trace_cmd_reads_what_was_written(tmp_path, layout, seed):
    trace = random_trace(seed, plain=True, recorder_long_size=None)
    lines = trace_cmd.report(trace.write(tmp_path / "t.dat", **LAYOUTS[layout]))
    events = trace.events()

    def row(event):
        return event.ts, event.cpu, event.buffer, event.name, event.pid, event.lost

    assert [row(line) for line in lines] == [row(event) for event in events]
    for line, event in zip(lines, events, strict=True):
        check_fields(line, event, trace.formats[event.name])


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("seed", range(3))
def test_reading_a_file_and_writing_it_again_changes_nothing(tmp_path, layout, seed):
    trace = random_trace(seed, version=6)
    path = trace.write(tmp_path / "t.dat", **layout)
    assert read_dat(path).to_bytes(version=6) == trace.to_bytes(version=6)


def test_stretching_moves_every_time(tmp_path):
    trace = scheduler_trace(2, events=3000, cpus=2)
    trace.add("print", 1_100_000_000, absolute=True)
    path = stretch(trace.dat(), cpus=8, times=3).write(tmp_path / "t.dat", compression="zstd")
    lines = trace_cmd.report(path)
    assert len(lines) == 3 * 3001
    assert {line.cpu for line in lines} == set(range(8))
    assert [line.ts for line in lines] == sorted(line.ts for line in lines)
    first, second, third = (line.ts for line in lines if line.name == "print")
    assert third - second == second - first > 0

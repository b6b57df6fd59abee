"""tracemill check."""

import pytest

import tracemill
from tracebuilder import Trace


def test_real_traces_are_sound(cli, corpus_dat, recwarn):
    events = tracemill.open(corpus_dat).info["events"]
    assert cli("check", corpus_dat).stdout.endswith(f"events    {events}\nfaults    0\n")


def test_notes_are_no_faults(cli, tmp_path):
    trace = Trace()
    trace.define("demo:odd", "int n", '"%d", REC->n +')
    trace.add("odd", 500)
    trace.add("odd", 100, absolute=True)
    lines = cli("check", trace.write(tmp_path / "t.dat")).stdout.splitlines()
    assert lines[0].startswith("note: ") and "demo:odd prints its raw fields" in lines[0]
    assert "time steps back at 1 of the records on CPU 0" in lines[1]
    assert lines[2] == "formats   16, of which 15 compile"


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda payload: payload[:12], "do not hold the fields of sample"),
        (lambda payload: payload[:20], "do not hold the fields of sample"),
        (lambda payload: b"\xff\x7f" + payload[2:], "have an id with no format"),
    ],
)
def test_records_against_their_formats(cli, tmp_path, spoil, says):
    trace = Trace()
    format = trace.define("demo:sample", "int n; __data_loc char[] s")
    payload = format.payload(1, 0, 0, {"n": 1, "s": "some text"})
    for ts, data in enumerate([payload, spoil(payload), spoil(payload)]):
        trace.ring(1).event(ts, data)
    path = trace.write(tmp_path / "t.dat")
    first = cli("check", path, status=1).stdout.splitlines()[0]
    assert first == f"fault: {path}: 2 of the records {says}; the first is at 1 on CPU 1"


def test_a_format_that_no_record_uses(cli, tmp_path):
    trace = Trace()
    format = trace.define("demo:sa\x1bmple", "int n")
    format.text = format.text.replace("offset:8", "offset:x")
    text = cli("check", trace.write(tmp_path / "t.dat"), status=1).stdout
    assert r"the format of demo:sa\x1bmple cannot be parsed" in text


def test_parts_that_opening_leaves_unread(cli, tmp_path):
    trace = Trace()
    trace.symbols[0x1000] = "some_function"
    data = trace.to_bytes(version=7, compression="zlib")
    intact, path = tracemill.open(data).info["events"], tmp_path / "t.dat"
    caught = 0
    for at in range(len(data) // 2, len(data), 7):
        spoiled = data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]
        try:
            assert tracemill.open(spoiled).info["events"] == intact
        except tracemill.Error:
            continue
        path.write_bytes(spoiled)
        caught += cli("check", path, status=(0, 1)).returncode
    assert caught


def test_damage(cli, tmp_path, small):
    path = tmp_path / "cut.dat"
    path.write_bytes(small.read_bytes()[:-100])
    assert "damaged at offset" in cli("check", path, status=1).stderr
    assert "fault: salvaging left out" in cli("check", path, "--salvage", status=1).stdout

"""Real traces: counts, times and values equal trace-cmd's, and the kernel's own text."""

import re
from collections import Counter

import pyarrow
import pytest

import support
import trace_cmd
import tracemill
from compare import arrow_tables, assert_same, rows
from tracebuilder import read_dat

BY_STEM = {str(path).rpartition(".dat")[0]: path for path in support.corpus_files(".dat")}
TEXTS = {
    path: BY_STEM[stem]
    for path in support.corpus_files(".txt")
    if (stem := str(path).rpartition(".txt")[0]) in BY_STEM
}
KERNEL_LINE = re.compile(
    r"^.{16}-(?P<pid>\d+) +(?:\(.{7}\) )?\[(?P<cpu>\d+)\] (?P<irqs>.)..(?P<depth>.). "
    r"*(?P<time>\d+\.\d{6}): (?P<body>.*)",
    re.MULTILINE,
)
GRAPH_LINE = re.compile(r"^ *(\d+\.\d{6}) \| +(\d+)\) .*?-(\d+) +\|", re.MULTILINE)


def all_rows(path):
    """(event's name, row) in the order of the timeline."""
    tables = tracemill.open(path).tables(columns=["*", "common_seq"])
    found = [(name, row) for name, table in tables.items() for row in rows(table)]
    return sorted(found, key=lambda item: item[1]["common_seq"])


def without_print_formats(dat, path):
    """With them, -R shows a field as its specifier says, and an address may be just a name."""
    for texts in dat.systems.values():
        for i, text in enumerate(texts):
            # Old kernels declare a marker's text as one `char`, so that needs its specifier.
            if not text.startswith(b"name: print\n"):
                texts[i] = text.partition(b"print fmt: ")[0] + b'print fmt: ""\n'
    return dat.write(path, version=6)


def printk_table(dat):
    lines = re.findall(r'^(0x\w+) : "(.*)"$', dat.printk.decode(errors="backslashreplace"), re.M)
    return {
        int(address, 16): text.replace("\\n", "\n").replace("\\t", "\t").replace('\\"', '"')
        for address, text in lines
    }


def agrees(text, value, type, name, dat, strings):
    if pyarrow.types.is_integer(type):
        return trace_cmd.shows_integer(text, value, type.byte_width)
    is_array = text.startswith("ARRAY[")
    if type == pyarrow.utf8():
        if is_array:
            return value == trace_cmd.shown_bytes(text).split(b"\0")[0].decode(
                errors="backslashreplace"
            )
        if text != value and re.fullmatch("0x[0-9a-f]+", text):
            text = strings.get(int(text, 16), text)
        return text.rstrip("\n") == value.rstrip("\n")
    data = trace_cmd.packed(value, type.value_type.byte_width, dat.order)
    if not is_array:
        # It takes bytes for text if they look like it, and cannot show an array of no fixed size.
        shown = data.split(b"\0")[0].decode(errors="backslashreplace")
        return text.rstrip("\n") == shown.rstrip("\n") or (name == "buf" and text == "0")
    shown = trace_cmd.shown_bytes(text)
    if name == "caller":
        # It shows the declared length, whatever the stack's.
        return shown[: len(data)] == data[: len(shown)] and (data or not any(shown))
    if "mask" in name and dat.order == "<" and shown != data:
        return int.from_bytes(shown, "little") == sum(1 << cpu for cpu in value)
    return shown == data


def test_trace_cmd_finds_the_same_events(corpus_dat, tmp_path):
    # It cannot read zlib, nor one recorder's private option; then it gets the pages repacked.
    if support.run("trace-cmd", "report", "--cpus", "-i", corpus_dat, status=range(256)).returncode:
        lines = trace_cmd.report(read_dat(corpus_dat).write(tmp_path / "t.dat", version=6))
    else:
        lines = trace_cmd.report(corpus_dat)
    assert lines
    found = [
        (row["common_ts"], row["common_cpu"], row.get("common_buffer", ""), name, row["common_pid"])
        for name, row in all_rows(corpus_dat)
    ]
    assert_same(found, [(line.ts, line.cpu, line.buffer, line.name, line.pid) for line in lines])

    trace = tracemill.open(corpus_dat)
    assert trace.info["counts"] == Counter(line.name for line in lines)
    gaps = Counter((gap["cpu"], gap["end_ts"], gap["count"]) for gap in rows(trace.losses()))
    assert gaps == Counter((line.cpu, line.ts, line.lost) for line in lines if line.lost != 0)


def test_trace_cmd_finds_the_same_values(corpus_dat, tmp_path):
    dat = read_dat(corpus_dat)
    lines = trace_cmd.report(without_print_formats(dat, tmp_path / "t.dat"))
    strings, wrong = printk_table(dat), {}
    types = {
        name: {field.name: field.type for field in table.schema if field.name[:7] != "common_"}
        for name, table in arrow_tables(tracemill.open(corpus_dat)).items()
    }
    for name in types.keys() & {"bprint", "bputs"}:
        del types[name]["message"]  # not a field
    for line, (name, row) in zip(lines, all_rows(corpus_dat), strict=True):
        shown = trace_cmd.split_fields(line.body, list(types[name]))
        assert shown is not None, (line, row)
        for field, text in shown.items():
            if (name, field) == ("print", "ip") and not text.startswith("0x"):
                continue  # shown as a symbol
            if not agrees(text, row[field], types[name][field], field, dat, strings):
                wrong[name, field] = text, row[field]
    assert not wrong


def microseconds(ts):
    return "{}.{:06}".format(*divmod((ts + 500) // 1000, 1_000_000))


@pytest.mark.parametrize("path", TEXTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_kernel_printed_the_same(path, unpack):
    text = unpack(path).read_bytes().decode("latin-1")
    events = all_rows(unpack(TEXTS[path]))
    places = [(microseconds(r["common_ts"]), r["common_cpu"], r["common_pid"]) for _, r in events]
    if graph := GRAPH_LINE.findall(text):
        # The graph joins a leaf's entry and exit, and cuts times where the other text rounds.
        cut = {(r["common_ts"] // 1000, r["common_cpu"], r["common_pid"]) for _, r in events}
        assert {(int(t.replace(".", "")), int(cpu), int(pid)) for t, cpu, pid in graph} <= cut
        return
    lines = list(KERNEL_LINE.finditer(text))
    assert_same(places, [(line["time"], int(line["cpu"]), int(line["pid"])) for line in lines])
    for line, (name, row) in zip(lines, events, strict=True):
        assert (line["irqs"] in "dD") == bool(row["common_flags"] & 1)
        assert int(line["depth"].replace(".", "0"), 16) == row["common_preempt_count"] & 15
        if name == "sched_switch":
            body = line["body"].encode("latin-1").decode(errors="backslashreplace")
            assert body.startswith("sched_switch: prev_comm={prev_comm} ".format(**row))
            assert "==> next_comm={next_comm} next_pid={next_pid} ".format(**row) in body


def test_a_task_that_switches_out_has_the_name_in_that_event(corpus_dat):
    """Unless it was renamed unseen, which only a trace without task_rename allows."""
    trace = tracemill.open(corpus_dat)
    for name, row in all_rows(corpus_dat):
        if name == "sched_switch" and row["common_pid"] == row["prev_pid"] != 0:
            assert (
                row["common_comm"] == row["prev_comm"] or "task_rename" not in trace.info["counts"]
            )

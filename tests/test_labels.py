"""Columns that come from print formats: labels and messages."""

import json
import re
import struct

import pyarrow
import pyarrow.parquet

import support
import tracemill
from tracebuilder import Trace

COLORS = '"%s %d", __print_symbolic(REC->color, {1, "red"}, {2, "green"}), REC->n'


def column(table, name):
    return pyarrow.table(table)[name].to_pylist()


def test_labels_equal_the_kernels_text(unpack):
    name = "x86_64-6.1-odd-names-pid-reuse"
    text = unpack(support.SHIPPED / f"{name}.txt.zst").read_text(errors="replace")
    states = re.findall(r"prev_state=(\S+) ==>", text)
    table = tracemill.open(support.SHIPPED / f"{name}.dat").table("sched_switch", labels=True)
    assert len(set(states)) > 3
    assert column(table, "prev_state") == states


def test_labels_change_nothing_else(corpus_dat, recwarn):
    trace = tracemill.open(corpus_dat)
    labeled = trace.tables(labels=True)
    for name, table in trace.tables().items():
        before, after = pyarrow.table(table), pyarrow.table(labeled[name])
        assert before.column_names == after.column_names
        for values, labels in zip(before.columns, after.columns, strict=True):
            if values != labels:
                pairs = set(zip(values.to_pylist(), labels.to_pylist(), strict=True))
                assert pyarrow.types.is_integer(values.type)
                assert len(pairs) == len(values.unique())


def test_labels_through_every_call(tmp_path, cli):
    trace = Trace(big_endian=True)
    trace.define("demo:paint", "int color; int n", COLORS)
    for color in 1, 2, 7, 1:
        trace.add("paint", 10, color=color, n=color)
    path, names = trace.write(tmp_path / "t.dat"), ["red", "green", "0x7", "red"]
    opened = tracemill.open(path)
    assert column(opened.table("paint"), "color") == [1, 2, 7, 1]
    assert column(opened.table("paint", labels=True), "n") == [1, 2, 7, 1]
    assert column(next(opened.batches("paint", labels=True)), "color") == names
    assert column(opened.table("paint", labels=True, filter="color == 2"), "color") == ["green"]
    opened.convert(tmp_path / "out", labels=True)
    assert column(pyarrow.parquet.read_table(tmp_path / "out/paint.parquet"), "color") == names
    flags = "--labels", "-e", "paint", "--columns", "color", "-o", "-"
    assert cli("convert", path, "--to", "csv", *flags).stdout.split() == ["color", *names]
    lines = cli("convert", path, "--to", "jsonl", *flags).stdout.splitlines()
    assert [json.loads(line)["color"] for line in lines] == names


def test_a_kernel_without_names_gives_numbers(tmp_path):
    paths = []
    for print_fmt in COLORS, None:
        trace = Trace()
        trace.define("demo:paint", "int color; int n", print_fmt)
        trace.add("paint", 10, color=1 if print_fmt else -1)
        paths.append(trace.write(tmp_path / f"{len(paths)}.dat"))
    table = tracemill.open(paths, each=True).table("paint", labels=True)
    assert column(table, "color") == ["red", "-1"]


def test_messages(tmp_path):
    trace = Trace()
    trace.strings |= {0x100: "%d%% of %s\n", 0x200: "plain %d\n"}
    trace.add("bprint", 1, fmt=0x100, buf=struct.unpack("<2I", struct.pack("<i4s", -3, b"a\xff")))
    trace.add("bprint", 2, fmt=0x999)
    trace.add("bputs", 3, str=0x200)
    trace.add("bputs", 4, str=0x999)
    tables = tracemill.open(trace.write(tmp_path / "t.dat")).tables()
    assert column(tables["bprint"], "message") == ["-3% of a\\xff", None]
    assert column(tables["bputs"], "message") == ["plain %d", None]

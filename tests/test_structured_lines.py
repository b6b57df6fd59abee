"""The tables marker@NAME and trace_printk@NAME."""

import json
import struct

import pyarrow
import pyarrow.parquet
import pytest

import tracemill
from tracebuilder import Trace


def own_columns(table):
    table = pyarrow.table(table)
    names = [name for name in table.column_names if not name.startswith("common_")]
    return {name: (str(table[name].type), table[name].to_pylist()) for name in names}


def markers(path, *lines):
    trace = Trace()
    for ts, line in enumerate(lines):
        trace.add("print", ts, cpu=ts % 2, pid=7, common_flags=1, buf=line + "\n")
    return trace.write(path / "t.dat")


def printk(trace, ts, text, codes, *values):
    address = next((a for a, t in trace.strings.items() if t == text), 0x100 + len(trace.strings))
    trace.strings[address] = text
    data = struct.pack(trace.order + codes, *values)
    data += bytes(-len(data) % 4)
    trace.add("bprint", ts, fmt=address, buf=struct.unpack(f"{trace.order}{len(data) // 4}I", data))


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        (["1", "-2", "0x1F", "0"], "int64", [1, -2, 31, 0]),
        ([str(-(2**63)), str(2**63 - 1)], "int64", [-(2**63), 2**63 - 1]),
        (["1", str(2**64 - 1)], "uint64", [1, 2**64 - 1]),
        *(
            (["1", "0x10", odd], "string", None)
            for odd in ["1.5", "007", "-0", "", "+1", "1 2", "0x", str(2**64), str(-(2**63) - 1)]
        ),
        (["-1", str(2**63)], "string", None),
    ],
)
def test_a_type_holds_every_value(tmp_path, values, dtype, expected):
    path = markers(tmp_path, *(f"m: a={value} z=1" for value in values))
    assert own_columns(tracemill.open(path).table("marker@m"))["a"] == (dtype, expected or values)


def test_keys_unite(tmp_path):
    path = markers(tmp_path, "m: a=1 b=two words", "m:b=x=y, c=3", "m: c=4  a=5")
    table = tracemill.open(path).table("marker@m")
    assert own_columns(table) == {
        "a": ("int64", [1, None, 5]),
        "b": ("string", ["two words", "x=y", None]),
        "c": ("int64", [None, 3, 4]),
    }
    assert [table[f"common_{name}"].tolist() for name in ("ts", "cpu", "pid", "flags")] == [
        [0, 1, 2],
        [0, 1, 0],
        [7] * 3,
        [1] * 3,
    ]


def test_a_late_value_decides_for_streaming_writers(tmp_path, cli):
    path = markers(tmp_path, *["m: a=1"] * 140_000, "m: a=late b=2")
    cli("convert", path, "-e", "marker@*", "--to", "parquet", "-o", tmp_path / "out")
    table = pyarrow.parquet.read_table(tmp_path / "out/marker@m.parquet")
    assert table["a"].to_pylist() == ["1"] * 140_000 + ["late"]
    assert table["b"].null_count == 140_000
    trace = tracemill.open(path)
    assert pyarrow.concat_tables(map(pyarrow.table, trace.batches("marker@m", rows=9000))) == table
    assert pyarrow.table(trace.table("marker@m", end=1)) == table[:1]


def test_each_line_is_in_one_table(tmp_path, cli):
    others = ["hello", "m: text a=1", "two words: a=1", "m: common_pid=3", "../x: a=1", "m:"]
    path = markers(tmp_path, "m: a=1", "n: a=2", "m: a=3", *others)
    trace = tracemill.open(path)

    def counts(**selection):
        return {name: len(table) for name, table in trace.tables(**selection).items()}

    assert counts(events="*@*") == {"marker@m": 2, "marker@n": 1}
    assert counts() == counts(events="*") == {"print": 9}
    assert counts(events=["*", "*@*"]) == {"marker@m": 2, "marker@n": 1, "print": 6}
    assert counts(events=["print", "marker@n"]) == {"marker@n": 1, "print": 8}
    assert counts(filter="marker@m: a > 1") == {"marker@m": 1}
    assert counts(events="trace_printk@*") == {}
    assert trace.table("marker@m", filter="a < 3")["a"].tolist() == [1]
    assert not len(trace.select(events="sched").table("marker@m"))
    lines = cli("convert", path, "-e", "print,marker@n", "--to", "jsonl", "-o", "-").stdout
    assert [json.loads(line)["event"] for line in lines.splitlines()[:3]] == [
        "print",
        "marker@n",
        "print",
    ]
    for words in ["report", "-F"], ["convert", "--to", "dat", "-o", tmp_path / "out.dat", "-e"]:
        assert "select print" in cli(*words, "marker@m", path, status=2).stderr
    with pytest.raises(tracemill.Error, match="nearest: marker@m"):
        trace.table("marker@mm")


@pytest.mark.parametrize("big_endian", [False, True])
def test_trace_printk(tmp_path, big_endian):
    trace = Trace(big_endian=big_endian)
    printk(trace, 1, "p: a=%d b=0x%llx, s=%s c=%c\n", "iQ4sc", -1, 2**63, b"1 2", b"R")
    printk(trace, 2, "p: a=%u b=%d\n", "Ii", 2**32 - 1, -5)
    printk(trace, 3, "p: a=%d.%d\n", "ii", 1, 5)
    printk(trace, 4, "q: a=%d b=%lld\n", "i", 1)
    trace.strings[0x999] = "p: a=9\n"
    trace.add("bputs", 5, str=0x999)
    tables = tracemill.open(trace.write(tmp_path / "t.dat")).tables(events=["ftrace", "*@*"])
    assert own_columns(tables.pop("trace_printk@p")) == {
        "a": ("int64", [-1, 2**32 - 1, 9]),
        "b": ("string", [str(2**63), "-5", None]),
        "s": ("string", ["1 2", None, None]),
        "c": ("string", ["R", None, None]),
    }
    assert {name: table["message"].tolist() for name, table in tables.items()} == {
        "bprint": ["p: a=1.5", "q: a=1 b=?"]
    }


def test_lines_past_the_limits_stay(tmp_path):
    wide = "wide: " + " ".join(f"k{i}=1" for i in range(65))
    path = markers(tmp_path, wide, *(f"m{i}: a=1" for i in range(5000)))
    with pytest.warns(tracemill.TraceWarning, match="past the limit"):
        tables = tracemill.open(path).tables(events=["print", "marker@*"])
    assert (len(tables.pop("print")), len(tables)) == (905, 4096)


def test_real_traces_lose_no_line(corpus_dat, recwarn):
    trace = tracemill.open(corpus_dat)
    columns = ["common_ts", "common_cpu", "common_pid", "common_comm"]
    split = trace.timeline(events=["*", "*@*"], columns=columns)
    assert pyarrow.table(split) == pyarrow.table(trace.timeline(columns=columns))

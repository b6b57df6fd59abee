"""Raw pages and records, and the print formats of real kernels."""

import collections
import re
import tarfile
import warnings

import pyarrow
import pytest

import support
import tracemill
from tracebuilder import Trace, read_dat

# Their text comes from code of the kernel's, not from their print formats.
OWN_CODE = re.compile(r"sys_(enter|exit)_|(kernel|user)_stack|func|print$")
KERNEL_LINE = re.compile(r"^.*?-\d+ +(?:\(.{7}\) )?\[(\d+)\] [\w.]+ +\d+\.\d+: (?:\w+: )?", re.M)
# What a format may need that no file holds.
NEEDS_KERNEL = re.compile(r"it calls \w+\(\), which only the kernel has")


def decoder_for(dat, **options):
    return tracemill.Decoder(
        [text for texts in dat.systems.values() for text in texts],
        header_page=dat.header_page,
        big_endian=dat.order == ">",
        kallsyms=dat.kallsyms,
        printk_formats=dat.printk,
        saved_cmdlines=dat.cmdlines,
        **options,
    )


def records_of(decoder, buffer, cpu):
    data, size = b"".join(buffer.cpus[cpu]), buffer.page_size
    return [row for at in range(0, len(data), size) for row in decoder.page(data[at : at + size])]


@pytest.mark.parametrize("long_size", [4, 8])
@pytest.mark.parametrize("big_endian", [False, True])
def test_a_page(big_endian, long_size):
    built = Trace(big_endian=big_endian, long_size=long_size)
    built.define(
        "demo:sample",
        "s16 n; __data_loc char[] s; s16 w[2]; __data_loc cpumask_t m; const char * ref",
    )
    built.comms[7], built.strings[0x50] = "seven", "listed"
    values = {"n": -3, "s": "x", "w": [1, -2], "m": [0, 70]}
    built.gap(0, 12)
    built.add("sample", 100, 0, 7, ref=0x50, **values)
    built.switch(1 << 40, 0, (7, "seven"), (0, "swapper"), state=0x102)
    dat = built.dat()
    gap, sample, switch = records_of(decoder_for(dat), dat.buffers[0], 0)
    assert gap == tracemill.Gap(100, 12)
    assert (sample.ts, sample.name, sample.pid, sample.comm) == (100, "sample", 7, "seven")
    assert sample.fields.items() >= (values | {"ref": "listed", "common_pid": 7}).items()
    assert sample.text == "n=-3 s=x ref=listed"
    assert switch.ts == 1 << 40
    assert "prev_state=D+ ==> next_comm=swapper" in switch.text


def test_bad_input():
    text = Trace().formats["print"].text
    decoder = tracemill.Decoder(text)
    with pytest.warns(tracemill.TraceWarning, match="unknown shows its raw fields"):
        assert decoder.record(b"\x99\0\0\0\1\0\0\0AB").name == "unknown"
    with pytest.raises(tracemill.Error, match="too short"):
        decoder.record(b"\5\0")
    with pytest.raises(tracemill.Error, match="claims 4000 bytes"):
        decoder.page(bytes(8) + (4000).to_bytes(8, "little") + bytes(100))
    for formats in ["no format"], [text, text]:
        with pytest.raises(tracemill.Error, match="a name and an ID of its own"):
            tracemill.Decoder(formats)
    with pytest.raises(tracemill.Error, match="4 or 8"):
        tracemill.Decoder(text, long_size=2)


def failures(texts, **options):
    """Why each format that does not compile does not."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for text in texts:
            order = "big" if options.get("big_endian") else "little"
            start = int(re.search(rb"ID: (\d+)", text)[1]).to_bytes(2, order)
            tracemill.Decoder(text, **options).record(start + bytes(100))
    return [str(warning.message) for warning in caught]


def test_real_formats_compile_unless_they_need_the_kernel(corpus_dat):
    dat = read_dat(corpus_dat)
    texts = [text for texts in dat.systems.values() for text in texts]
    reasons = failures(texts, header_page=dat.header_page, big_endian=dat.order == ">")
    assert [reason for reason in reasons if not NEEDS_KERNEL.search(reason)] == []
    assert len(reasons) <= len(texts) // 50


def test_archives_of_formats():
    """Each of the corpus's archives of `format` files, and the shipped trace's formats."""
    systems = read_dat(support.SHIPPED / "x86_64-6.12-all-events.dat").systems
    texts = [text for texts in systems.values() for text in texts]
    for path in support.corpus_files("formats.tar"):
        with tarfile.open(fileobj=pyarrow.input_stream(path), mode="r|") as archive:
            texts += [archive.extractfile(m).read() for m in archive if m.name.endswith("/format")]
    reasons = failures(text for text in texts if re.match(rb"name: .+\nID: ", text))
    # Two of Android's are broken: one has no print format, and one lacks a field.
    others = [reason for reason in reasons if not NEEDS_KERNEL.search(reason)]
    assert {reason.split()[0] for reason in others} <= {"sched_switch_end", "sde_evtlog"}
    assert len(reasons) <= len(texts) // 50


def beside_text():
    for path in support.corpus_files(".dat"):
        text = path.with_name(path.name.partition(".dat")[0] + ".txt.zst")
        if text.exists() and "-function" not in path.name:
            marks = [] if path.parent == support.SHIPPED else [pytest.mark.slow]
            yield pytest.param(path, text, marks=marks, id=f"{path.parent.name}/{path.name}")


def pattern_for(record):
    """The text, where each value that the file lacks may be anything."""
    pattern = re.escape(record.text.rstrip("\n"))
    if record.missing:
        pattern = re.sub(r"\\\?|0x[0-9a-f]+", ".*", pattern)
    # An event probe's first words name the event that it is on, which its format does not.
    return r"(\(\w+\.\w+\))?" + pattern


@pytest.mark.parametrize(("source", "text"), list(beside_text()))
def test_bodies_equal_the_kernels(source, text, unpack):
    dat = read_dat(unpack(source))
    decoder, wanted, exact = decoder_for(dat, kernel=True), collections.defaultdict(list), 0
    synthetic = b"".join(dat.systems.get("synthetic", []))
    parts = KERNEL_LINE.split(unpack(text).read_bytes().decode(errors="backslashreplace"))
    for cpu, line in zip(parts[1::2], parts[2::2], strict=True):
        wanted[int(cpu)].append(line.rstrip("\n"))
    for cpu, lines in wanted.items():
        for record, line in zip(records_of(decoder, dat.buffers[0], cpu), lines, strict=True):
            if record.text.rstrip("\n") == line:
                exact += 1
            elif f"name: {record.name}\n".encode() in synthetic:
                assert record.text.replace(",", "") == line
            elif not OWN_CODE.match(record.name):
                assert re.fullmatch(pattern_for(record), line), record
    assert exact

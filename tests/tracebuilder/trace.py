"""A trace under construction, and what a reader must find in it."""

import heapq
import struct
from dataclasses import dataclass, replace

from .container import Buffer, DatFile, Option
from .formats import FTRACE_IDS, STOCK, Format, to_bytes
from .pages import HEADER_EVENT, Ring, header_page


@dataclass(slots=True)
class Event:
    ts: int
    cpu: int
    buffer: str
    name: str
    pid: int
    flags: int
    preempt_count: int
    fields: dict
    comm: str | None = None  # what the test says that the task was called; not in the record
    lost: int | None = 0  # events lost just before it; None if the kernel did not count them


class Trace:
    def __init__(
        self,
        cpus=2,
        big_endian=False,
        long_size=8,
        recorder_long_size=None,
        page_size=4096,
        clock="local",
        filler=b"\0",
    ):
        """With `clock` None, the file names none. `filler` is the byte after a page's data."""
        self.cpus, self.order, self.filler = cpus, ">" if big_endian else "<", filler
        self.long_size, self.recorder_long_size = long_size, recorder_long_size or long_size
        self.buffers = {"": Buffer("", clock or "local", page_size)}
        self.formats = {}  # by "name" and by "system:name"
        self.comms = {}  # pid: name, the saved table
        self.strings = {}  # address: text, the printk table
        self.symbols = {}  # address: name
        self.options = []
        self._rings, self._events, self._lost = {}, {}, {}
        self._offset, self._tsc, self._shifts = 0, (1, 0), []
        if clock:
            self.option(Option.TRACECLOCK, f"[{clock}] other\n")
        for name, declarations in STOCK.items():
            self.define(name, declarations, id=FTRACE_IDS.get(name.partition(":")[2]))

    def define(self, name, declarations, print_fmt=None, id=None):
        """An event "system:name", from C such as "u32 a; char b[16]; __data_loc u8[] c"."""
        system, short = name.split(":", 1)
        id = id or max((known.id for known in self.formats.values()), default=0) + 1
        format = Format(system, short, id, declarations, print_fmt, self.order, self.long_size)
        self.formats[name] = self.formats[short] = format
        return format

    def instance(self, name, page_size=None, clock=None):
        top = self.buffers[""]
        self.buffers[name] = Buffer(name, clock or top.clock, page_size or top.page_size)

    def ring(self, cpu=0, buffer=""):
        """For what is no event: discard(), end_page(), empty_page(), and event() with any bytes."""
        if (buffer, cpu) not in self._rings:
            page_size = self.buffers[buffer].page_size
            self._rings[buffer, cpu] = Ring(self.order, self.long_size, page_size, self.filler)
        return self._rings[buffer, cpu]

    def add(self, name, /, ts, cpu=0, pid=1, *, buffer="", fields=(), **more):
        """Append an event to its CPU. A field that is not given is zero or empty.

        Other keywords are its fields (use `fields` for one called `pid` or `cpu`), or else
        common_flags, common_preempt_count, common_comm, long_form or absolute.
        """
        format = self.formats[name]
        flags, preempt = more.pop("common_flags", 0), more.pop("common_preempt_count", 0)
        comm = more.pop("common_comm", None)
        encoding = more.pop("long_form", False), more.pop("absolute", False)
        values = {field.name: field.default for field in format.fields} | dict(fields) | more
        assert len(values) == len(format.fields), f"{name} lacks one of {list(values)}"
        self.ring(cpu, buffer).event(ts, format.payload(pid, flags, preempt, values), *encoding)
        expected = {f.name: f.expected(values[f.name], self.strings) for f in format.fields}
        lost = self._lost.pop((buffer, cpu), 0)
        event = Event(ts, cpu, buffer, format.name, pid, flags, preempt, expected, comm, lost)
        self._events.setdefault((buffer, cpu), []).append(event)

    def switch(self, ts, cpu, prev, next, state=1, **more):
        """`prev` and `next` are each (pid, name)."""
        fields = {"prev_pid": prev[0], "prev_comm": prev[1], "prev_prio": 120, "prev_state": state}
        fields |= {"next_pid": next[0], "next_comm": next[1], "next_prio": 120}
        self.add("sched_switch", ts, cpu, prev[0], fields=fields, **more)

    def rename(self, ts, cpu, pid, old, new, by=None, **more):
        fields = {"pid": pid, "oldcomm": old, "newcomm": new}
        self.add("task_rename", ts, cpu, pid if by is None else by, fields=fields, **more)

    def gap(self, cpu=0, count=None, buffer=""):
        """Events are lost before the CPU's next one."""
        self.ring(cpu, buffer).gap(count)
        self._lost[buffer, cpu] = count

    def option(self, id, payload):
        """Text gets its NUL; bytes go in as they are."""
        self.options.append((id, to_bytes(payload) + b"\0" * isinstance(payload, str)))

    def _pack(self, codes, *values):
        return struct.pack(self.order + codes, *values)

    def date(self, microseconds):
        self.option(Option.DATE, hex(microseconds))
        self._offset += 1000 * microseconds

    def offset(self, nanoseconds):
        self.option(Option.OFFSET, str(nanoseconds))
        self._offset += nanoseconds

    def tsc2nsec(self, mult, shift, offset=0):
        self.option(Option.TSC2NSEC, self._pack("IIQ", mult, shift, offset))
        self._tsc = mult, shift

    def trace_id(self, id):
        self.option(Option.TRACEID, self._pack("Q", id))

    def guest(self, name, trace_id, pids):
        """`pids` are the host's threads for the guest's CPUs."""
        cpus = b"".join(self._pack("II", *pair) for pair in enumerate(pids))
        self.option(
            Option.GUEST, f"{name}\0".encode() + self._pack("QI", trace_id, len(pids)) + cpus
        )

    def time_shift(self, peer_id, cpus, interpolate=True, fractions=True):
        """`cpus` holds, for each CPU, samples of (time, offset, scaling, fraction)."""

        def column(samples, index):
            return self._pack(f"{len(samples)}q", *(sample[index] for sample in samples))

        data = self._pack("QII", peer_id, interpolate, len(cpus))
        for samples in cpus:
            data += self._pack("I", len(samples)) + b"".join(column(samples, i) for i in range(3))
        if fractions:
            data += b"".join(column(samples, 3) for samples in cpus)
        self.option(Option.TIME_SHIFT, data)
        self._shifts, self._interpolate = [sorted(samples) for samples in cpus], interpolate

    def _shifted(self, ts, samples):
        if len(samples) < 2:
            return ts + sum(sample[1] for sample in samples)
        at = max((i for i, sample in enumerate(samples[:-1]) if sample[0] <= ts), default=0)
        (time, offset, scaling, fraction), (next_time, next_offset, *_) = samples[at : at + 2]
        if self._interpolate:
            span = next_time - time
            rise = (ts - time) * (next_offset - offset) + span // 2
            offset += rise // span if rise >= 0 else -(-rise // span)
        return (ts * scaling >> fraction) + offset

    def corrected(self, ts, cpu=0, buffer=""):
        if not buffer and cpu < len(self._shifts):
            ts = self._shifted(ts, self._shifts[cpu])
        return (ts * self._tsc[0] >> self._tsc[1]) + self._offset

    def events(self, name=None):
        """By corrected time; ties go to the earlier buffer, then CPU; a CPU keeps its order."""
        keys = [(buffer, cpu) for buffer in self.buffers for cpu in range(self.cpus)]
        runs = [
            [
                replace(e, ts=self.corrected(e.ts, e.cpu, e.buffer))
                for e in self._events.get(key, [])
            ]
            for key in keys
        ]
        return [e for e in heapq.merge(*runs, key=lambda e: e.ts) if name in (None, e.name)]

    def dat(self):
        systems = {}
        for name, format in self.formats.items():
            if name == f"{format.system}:{format.name}":
                systems.setdefault(format.system, []).append(to_bytes(format.text))
        buffers = {name: replace(buffer, cpus={}) for name, buffer in self.buffers.items()}
        for (name, cpu), ring in self._rings.items():
            buffers[name].cpus[cpu] = [b"".join(ring.pages())]

        def table(line, items):
            return b"".join(line % (key, to_bytes(value)) for key, value in sorted(items.items()))

        escapes = str.maketrans({"\n": "\\n", "\t": "\\t", '"': '\\"'})
        return DatFile(
            self.order,
            self.recorder_long_size,
            self.cpus,
            header_page(self.long_size, buffers[""].page_size).encode(),
            HEADER_EVENT.encode(),
            systems,
            table(b"%%0%dx T %%s\n" % (2 * self.long_size), self.symbols),
            table(b'0x%x : "%s"\n', {k: v.translate(escapes) for k, v in self.strings.items()}),
            table(b"%d %s\n", self.comms),
            list(self.options),
            list(buffers.values()),
        )

    def to_bytes(self, **layout):
        """The layout is version (6, 7), compression (none, zlib, zstd), chunk_pages, short_size."""
        return self.dat().to_bytes(**layout)

    def write(self, path, **layout):
        return self.dat().write(path, **layout)

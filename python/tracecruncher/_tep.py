"""Events' formats, and the records that callbacks get."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import struct
import sys
from pathlib import Path

import tracemill
from tracecruncher import _kernel
from tracecruncher._kernel import builtin, failing, tc_error, tep_error

NIL = "(nil)"


@functools.cache
def _table(path: str) -> bytes:
    """Without it, addresses stay numbers."""
    with contextlib.suppress(OSError):
        return Path(path).read_bytes()
    return b""


class tep_record:
    """One record. It stays valid for as long as it is kept."""

    def __init__(self, raw: tracemill.RawRecord) -> None:
        self._raw = raw
        self._decoded: tracemill.Record | None = None

    def time(self) -> int:
        return self._raw.ts

    def CPU(self) -> int:
        return self._raw.cpu


class tep_event:
    """One type of event. An unknown one has the id -1."""

    def __init__(self, format: tracemill.Format | None = None) -> None:
        self._format = format or tracemill.Format(-1, NIL, NIL, b"")

    def name(self) -> str:
        return self._format.name

    def id(self) -> int:
        return self._format.id

    @functools.cached_property
    def _decoder(self) -> tracemill.Decoder:
        text = self._format.text
        return tracemill.Decoder(
            text,
            long_size=8 if "64" in os.uname().machine or sys.maxsize >> 32 else 4,
            big_endian=sys.byteorder == "big",
            kallsyms=_table("/proc/kallsyms") if re.search(rb"%p[sSfFB]", text) else b"",
            printk_formats=_table(f"{_kernel.dir()}/printk_formats") if b"char *" in text else b"",
        )

    def field_names(self) -> list[str]:
        """The common ones come first."""
        if self.id() < 0:
            return []
        return list(self._decoder.record(struct.pack("=H6x", self.id())).fields)

    def _decode(self, record: tep_record) -> tracemill.Record:
        if not isinstance(record, tep_record):
            raise tc_error(f"The record has the incompatible type {type(record).__name__}.")
        if record._raw.id != self.id():
            raise tep_error(f"The record is not one of the event '{self.name()}'.")
        record._decoded = record._decoded or self._decoder.record(record._raw.data)
        return record._decoded

    def _has_no_bytes(self, record: tep_record, field: str) -> bool:
        """A probe that cannot fetch a string stores not even its NUL."""
        declared = rb"__(?:data|rel)_loc [^;]* %s;\s*offset:(\d+);" % re.escape(field.encode())
        found = re.search(declared, self._format.text)
        return bool(
            found and not struct.unpack_from("=I", record._raw.data, int(found[1]))[0] >> 16
        )

    @builtin
    def parse_record_field(self, record: tep_record, field: str) -> int | str | list[int]:
        fields = self._decode(record).fields
        if field not in fields:
            raise tep_error(f"Failed to find field '{field}' in event '{self.name()}'.")
        value = fields[field]
        return (
            NIL if value is None or (value == "" and self._has_no_bytes(record, field)) else value
        )

    @builtin
    def get_pid(self, record: tep_record) -> int:
        return self._decode(record).pid


def load_event(folder: str, system: str, name: str) -> tep_event:
    with failing(f"Failed to read the format of '{system}/{name}'.", tep_error):
        try:
            text = Path(f"{folder}/events/{system}/{name}/format").read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return tep_event()
    found = re.search(rb"^ID: (\d+)", text, re.MULTILINE)
    return tep_event(found and tracemill.Format(int(found[1]), system, name, text))


def _decode(event: tep_event, record: tep_record) -> tracemill.Record:
    if not isinstance(event, tep_event):
        raise tc_error(f"The event has the incompatible type {type(event).__name__}.")
    return event._decode(record)


class tep_handle:
    """The formats of a tracefs folder. Each is read when it is asked for."""

    def __init__(self) -> None:
        self._folder: str | None = None
        self._systems: list[str] | None = None
        self._short: set[tuple[str, str]] = set()

    @builtin
    def init_local(self, dir: str, systems: list[str] | None = None) -> None:
        if not os.path.isdir(os.path.join(dir, "events")):
            raise tep_error(f"Failed to get local 'tep' event from {dir}")
        self._folder, self._systems = dir, None if systems is None else list(systems)

    @builtin
    def get_event(self, system: str, name: str) -> tep_event:
        if self._folder is None or (self._systems and system not in self._systems):
            return tep_event()
        return load_event(self._folder, system, name)

    @builtin
    def process(self, event: tep_event, record: tep_record) -> str:
        """``comm-pid``"""
        _decode(event, record)
        return f"{record._raw.comm}-{record._raw.pid}"

    @builtin
    def info(self, event: tep_event, record: tep_record) -> str:
        """The event's name, and the record by its print format."""
        text = _decode(event, record).text
        if (event._format.system, event.name()) in self._short:
            text = re.sub(r"^\(.*?\) ?", "", text)
        return f" {event.name()}: {text}"

    @builtin
    def event_record(self, event: tep_event, record: tep_record) -> str:
        """The time, the task and the CPU, and then `info`."""
        task = self.process(event, record)
        seconds, micro = divmod((record.time() + 500) // 1000, 1_000_000)
        return f"{seconds}.{micro:06} {task} cpu={record.CPU()} {self.info(event, record)}"

    @builtin
    def short_kprobe_print(self, system: str, event: str, id: int = -1) -> None:
        """Leave the probe's address out of `info`."""
        self._short.add((system, event))

"""Raw ring-buffer pages and single records, decoded against formats that the caller has."""

from __future__ import annotations

import struct
import threading
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from tracemill import _core
from tracemill._records import Gap
from tracemill._registry import Registry, handle_of
from tracemill._trace import TraceWarning

Text: TypeAlias = str | bytes
Data: TypeAlias = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Record:
    ts: int
    """As the page has it; 0 for a single record."""
    name: str
    pid: int
    comm: str
    fields: dict[str, int | str | list[int] | None]
    """None for one that lies outside the record."""
    text: str
    """The body, by the print format."""
    missing: str | None
    """A name that the print format needs and nothing defines. What depends on it shows as ?."""


def _encode(text: Text) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


class Decoder:
    """Decodes by the texts of `format` files.

    The other texts are those of the files of the same name in tracefs and /proc. `header_page`
    overrules `long_size`. With `kernel`, bodies are printed as the kernel does, not as trace-cmd.
    """

    def __init__(
        self,
        formats: Text | Iterable[Text],
        *,
        header_page: Text = "",
        long_size: int = 8,
        big_endian: bool = False,
        kallsyms: Text = "",
        printk_formats: Text = "",
        saved_cmdlines: Text = "",
        kernel: bool = False,
        registry: Registry | None = None,
    ) -> None:
        self._order = ">" if big_endian else "<"
        self._lock = threading.Lock()
        self._handle = _core.open_decoder(
            handle_of(registry),
            tuple(map(_encode, [formats] if isinstance(formats, str | bytes) else formats)),
            kernel,
            big_endian,
            long_size,
            *map(_encode, (header_page, kallsyms, printk_formats, saved_cmdlines)),
        )

    def page(self, data: Data) -> list[Record | Gap]:
        """The records of one page, as a read of trace_pipe_raw gives it."""
        with self._lock:
            rows = _core.decode_page(self._handle, bytes(memoryview(data)))
        self._warn()
        return [
            self._record(row) if len(row) > 2 else Gap(row[0], None if row[1] < 0 else row[1])
            for row in rows
        ]

    def record(self, data: Data) -> Record:
        """One record, from its `common_type` on, as perf and BPF give it."""
        with self._lock:
            row = _core.decode_record(self._handle, bytes(memoryview(data)))
        self._warn()
        return self._record(row)

    def _warn(self) -> None:
        while (text := _core.decoder_warning(self._handle)) is not None:
            warnings.warn(text, TraceWarning, stacklevel=3)

    def _record(self, row: tuple[Any, ...]) -> Record:
        record = Record(*row)
        for name, value in row[4].items():
            if isinstance(value, tuple):
                record.fields[name] = self._array(*value)
        return record

    def _array(self, data: bytes, width: int, signed: bool, is_mask: bool) -> list[int]:
        code = {1: "b", 2: "h", 4: "i", 8: "q"}[width]
        layout = f"{self._order}{len(data) // width}{code if signed else code.upper()}"
        items, bits = list(struct.unpack(layout, data)), 8 * width
        if not is_mask:
            return items
        return [cpu for cpu in range(bits * len(items)) if items[cpu // bits] >> cpu % bits & 1]

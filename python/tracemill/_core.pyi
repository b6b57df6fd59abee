from typing import Any, NewType, TypeAlias

TraceHandle = NewType("TraceHandle", object)
TableHandle = NewType("TableHandle", object)
BatchesHandle = NewType("BatchesHandle", object)
FinderHandle = NewType("FinderHandle", object)
RegistryHandle = NewType("RegistryHandle", object)
DecoderHandle = NewType("DecoderHandle", object)
Strings: TypeAlias = tuple[bytes, ...] | None

version: str

class Error(Exception): ...

def open(
    files: tuple[tuple[bytes, bytes | None], ...],
    threads: int,
    merge: bool,
    each: bool,
    salvage: bool,
    registry: RegistryHandle | None,
    /,
) -> TraceHandle: ...
def select(
    trace: TraceHandle,
    events: Strings,
    start: str | None,
    end: str | None,
    around: str | None,
    cpus: str | None,
    pids: str | None,
    comms: Strings,
    any_of: Strings,
    none_of: Strings,
    /,
) -> TraceHandle: ...
def registry(items: tuple[tuple[str, bytes, str, object], ...], /) -> RegistryHandle: ...
def open_decoder(
    registry: RegistryHandle | None,
    formats: Strings,
    kernel: bool,
    big_endian: bool,
    long_size: int,
    /,
    *texts: bytes,
) -> DecoderHandle: ...
def decode_page(decoder: DecoderHandle, page: bytes, /) -> list[tuple[Any, ...]]: ...
def decode_record(decoder: DecoderHandle, payload: bytes, /) -> tuple[Any, ...]: ...
def decoder_warning(decoder: DecoderHandle, /) -> str | None: ...
def next_warning(trace: TraceHandle, /) -> str | None: ...
def info(trace: TraceHandle, /) -> str: ...
def convert(
    trace: TraceHandle,
    path: bytes,
    to: str,
    codec: str | None,
    columns: Strings,
    labels: bool,
    force: bool,
    version: int,
    /,
) -> None: ...
def report(trace: TraceHandle, path: bytes, /, *flags: bool) -> None: ...
def table(
    trace: TraceHandle, event: str | None, columns: Strings, rows: int, labels: bool, /
) -> TableHandle: ...
def tables(
    trace: TraceHandle, event: None, columns: Strings, rows: int, labels: bool, /
) -> list[TableHandle]: ...
def open_batches(
    trace: TraceHandle, event: str | None, columns: Strings, rows: int, labels: bool, /
) -> BatchesHandle: ...
def next_batch(batches: BatchesHandle, /) -> TableHandle | None: ...
def losses(trace: TraceHandle, /) -> TableHandle: ...
def tasks(trace: TraceHandle, /) -> TableHandle: ...
def open_finder(trace: TraceHandle, /) -> FinderHandle: ...
def find_event(finder: FinderHandle, offset: int, /) -> TableHandle: ...
def describe(table: TableHandle, /) -> tuple[str, int, list[tuple[str, str, bool]]]: ...
def column(
    table: TableHandle, index: int, /
) -> tuple[memoryview, memoryview | None, memoryview | None, list[str]]: ...
def first_row(table: TableHandle, /) -> dict[str, Any]: ...
def arrow_schema(table: TableHandle, /) -> object: ...
def arrow_stream(table: TableHandle, /) -> object: ...

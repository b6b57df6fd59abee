"""Records and formats as a trace stores them, which a `Decoder` makes sense of."""

from dataclasses import dataclass
from typing import NamedTuple


class Format(NamedTuple):
    id: int
    system: str
    name: str
    text: bytes
    """The `format` file."""


class RawRecord(NamedTuple):
    ts: int
    cpu: int
    pid: int
    comm: str
    id: int
    """That of its format."""
    data: bytes


@dataclass(frozen=True)
class Gap:
    """Events were lost before `ts`."""

    ts: int
    count: int | None

"""Teaching print formats the names that a trace does not hold."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from tracemill import _core

Function: TypeAlias = Callable[..., int | str | bytes | None]


@dataclass(frozen=True)
class Argument:
    """What a macro is told of one argument. In an f-string it gives its text."""

    text: str
    size: int
    """As by sizeof; 0 if that is unknown, or if the text is no expression."""
    signed: bool
    pointer: bool
    value: int | None
    """None unless it is a constant."""

    def __str__(self) -> str:
        return self.text


def _constant(value: int) -> str:
    if not -(1 << 63) <= value < 1 << 64:
        raise OverflowError(f"the constant {value} does not fit in 64 bits")
    ctype = "int" if -(1 << 31) <= value < 1 << 31 else "u64" if value >= 1 << 63 else "s64"
    return f"({ctype}){value % (1 << 64):#x}"


def _guard_function(name: str, ctype: str, function: Function) -> Callable[..., int | bytes | None]:
    def call(*args: int | bytes) -> int | bytes | None:
        try:
            result: Any = function(*args)
            if result is None:
                return None
            if not ctype.rstrip().endswith("*"):
                return operator.index(result)
            return result if isinstance(result, bytes) else str(result).encode()
        except Exception as error:
            # It may run on one of the library's threads, where nothing could catch it.
            warnings.warn(f"{name}() raised {error!r}", RuntimeWarning, stacklevel=1)
            return None

    return call


def _guard_macro(macro: Callable[..., str]) -> Callable[..., tuple[bool, bytes]]:
    def call(*args: tuple[bytes, int, bool, bool, int | None]) -> tuple[bool, bytes]:
        try:
            arguments = [Argument(os.fsdecode(arg[0]), *arg[1:]) for arg in args]
            return True, os.fsencode(macro(*arguments))
        except Exception as error:
            return False, repr(error).encode()

    return call


class Registry:
    """Names for print formats, for `tracemill.open` and `Decoder`. They hide the built-in ones.

    `constants` are integers. A macro is either C, as in ``{"MAJOR(dev)": "(dev) >> 20"}``, or a
    callable that gets an `Argument` for each one of a call and returns C for it; that runs once
    for a format. A function runs for each record, on any thread. It gets an int for a number or an
    address, and bytes for an array or a string, and returns text, or None for unknown; one that
    returns a number is given with its C type, as in ``("unsigned long", function)``. `btf` names
    files from /sys/kernel/btf of the traced kernel: vmlinux, then any modules.
    """

    def __init__(
        self,
        *,
        constants: Mapping[str, int] | None = None,
        macros: Mapping[str, str | Callable[..., str]] | None = None,
        functions: Mapping[str, Function | tuple[str, Function]] | None = None,
        btf: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        paths = [btf] if isinstance(btf, str | os.PathLike) else btf
        items: list[tuple[str, bytes, str, object]] = [
            ("btf", os.fsencode(path), "", None) for path in paths
        ]
        for name, value in (constants or {}).items():
            items.append(("define", name.encode(), _constant(operator.index(value)), None))
        for name, macro in (macros or {}).items():
            if isinstance(macro, str):
                items.append(("define", name.encode(), macro, None))
            else:
                items.append(("macro", name.encode(), "", _guard_macro(macro)))
        for name, entry in (functions or {}).items():
            ctype, function = entry if isinstance(entry, tuple) else ("char *", entry)
            items.append(("function", name.encode(), ctype, _guard_function(name, ctype, function)))
        self._handle = _core.registry(tuple(items))


def handle_of(registry: Registry | None) -> _core.RegistryHandle | None:
    return None if registry is None else registry._handle

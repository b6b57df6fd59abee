"""Instances and probes of the running kernel that need no recording, and may outlive the program.

What a `Control` creates it owns, and removes when it is closed: at the latest on exit, SIGTERM or
SIGHUP. After a kill, the next control does. What it finds, or is told not to own, stays.
"""

from __future__ import annotations

import contextlib
import os
import warnings
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from tracemill import _cleanup, _core
from tracemill._selection import names
from tracemill._trace import TraceWarning

PID_FILES = "set_event_pid", "set_event_notrace_pid", "set_ftrace_pid", "set_ftrace_notrace_pid"


def symbols(file: str, pattern: str = "*") -> list[str]:
    """The functions of a program or library that match a glob."""
    return _core.symbols(os.fsencode(file), os.fsencode(pattern)).splitlines()


class Part:
    """An instance or a probe."""

    def __init__(self, control: Control, handle: _core.PartHandle, owned: bool) -> None:
        self.control, self._handle, self._owned = control, handle, owned

    @property
    def owned(self) -> bool:
        """Whether it goes with its control. Set it to let go of it, or to take it over."""
        return self._owned and self.control.is_ours

    @owned.setter
    def owned(self, owned: bool) -> None:
        _core.set_owned(self._handle, owned)
        self._owned = owned

    def remove(self) -> None:
        """Remove it from the kernel now, whoever owns it."""
        _core.remove(self._handle)
        self._owned = False


class Instance(Part):
    """A ring buffer with its own events and settings. The top one's `name` is empty."""

    def __init__(self, control: Control, name: str, create: bool) -> None:
        handle, given = _core.get_instance(control._handle, os.fsencode(name), create)
        super().__init__(control, handle, create)
        self.name = os.fsdecode(given)
        self.folder = f"{control.folder}/instances/{self.name}" if self.name else control.folder
        control._instances.add(self)

    def read(self, file: str) -> str:
        return _core.read_file(self._handle, os.fsencode(file))

    def write(self, file: str, text: str, *, append: bool = False) -> None:
        """A failure quotes the kernel's error log."""
        _core.write_file(self._handle, os.fsencode(file), os.fsencode(text), append)

    def synthetic(
        self, name: str, start: str, end: str, key: tuple[str, str], fields: Iterable[str] = ()
    ) -> Probe:
        """As `Buffer.synthetic`, with its triggers in this instance. It is not enabled."""
        details = _core.create_synthetic(self._handle, name, start, end, *key, names(fields))
        return Probe(self.control, True, *details)

    def remove(self) -> None:
        super().remove()
        # They must not take a later instance of this name for theirs.
        for other in list(self.control._instances):
            if other.name == self.name and other.owned:
                other.owned = False

    def reset(self) -> None:
        """Clear its tracer, events, filters, triggers, pids, clock and buffer, and turn it on."""
        top = Path(self.folder)
        settings = {"tracing_on": "0", "current_tracer": "nop", "trace_clock": "local"}
        lists = "set_event", *PID_FILES, "set_ftrace_filter", "set_ftrace_notrace", "trace"
        for file, text in (settings | dict.fromkeys(lists, "")).items():
            if (top / file).exists():
                self.write(file, text)
        triggers = []
        for path in top.glob("events/*/*/enable"):
            event = path.parent.relative_to(top)
            if self.read(f"{event}/filter") != "none\n":
                self.write(f"{event}/filter", "0")
            lines = self.read(f"{event}/trigger").splitlines()
            triggers += [(f"{event}/trigger", line) for line in lines if not line.startswith("#")]
        # One that reads another's variables has to go first.
        for file, line in sorted(triggers, key=lambda trigger: "$" not in trigger[1]):
            command = line.removesuffix(" [active]").removesuffix(" [paused]")
            self.write(file, "!" + command.replace(":unlimited", ""), append=True)
        self.write("tracing_on", "1")


class Probe(Part):
    """A kprobe, uprobe, event probe or synthetic event; only the last has `triggers`."""

    def __init__(
        self, control: Control, owned: bool, handle: _core.PartHandle, *texts: bytes
    ) -> None:
        super().__init__(control, handle, owned)
        event, self.definition, *self.triggers = map(os.fsdecode, texts)
        self.system, _, self.name = event.partition(":")
        control._probes.append(self)

    def remove(self) -> None:
        """It is disabled in every instance first."""
        if self in self.control._probes:
            file = f"events/{self.system}/{self.name}/enable"
            for prefix in "", *(f"instances/{name}/" for name in self.control.instances()):
                with contextlib.suppress(FileNotFoundError):
                    self.control.top.write(prefix + file, "0")
            super().remove()
            self.control._probes.remove(self)


class Control:
    """Opens tracefs in `folder`, or wherever it is mounted. It is never mounted for you."""

    def __init__(self, folder: str = "") -> None:
        self._handle, self.folder = _core.open_control(os.fsencode(folder))
        self._instances: weakref.WeakSet[Instance] = weakref.WeakSet()
        self._probes: list[Probe] = []
        _cleanup.watch(self)
        self.top = self.instance("")
        while (text := _core.control_warning(self._handle)) is not None:
            warnings.warn(text, TraceWarning, 2)

    @property
    def is_ours(self) -> bool:
        """False once it is closed, and in a forked child."""
        return self in _cleanup.watched

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def instances(self) -> list[str]:
        return sorted(os.listdir(f"{self.folder}/instances"))

    def instance(self, name: str) -> Instance:
        """One that exists."""
        return Instance(self, name, create=False)

    def create_instance(self, name: str = "") -> Instance:
        """A new one, with tracing off. Without a name it gets a unique one."""
        return Instance(self, name, create=True)

    def probe(self, event: str) -> Probe:
        """One that exists, by ``SYSTEM:NAME``."""
        return Probe(self, False, *_core.get_probe(self._handle, os.fsencode(event), False))

    def create_probe(self, definition: str) -> Probe:
        """As `Buffer.probe`. It is not enabled."""
        return Probe(self, True, *_core.get_probe(self._handle, os.fsencode(definition), True))

    def close(self) -> None:
        if not self.is_ours:
            return
        # Probes may be enabled in instances that stay. What fails here is tried again by closing.
        for part in *self._instances, *reversed(self._probes):
            if part.owned:
                with contextlib.suppress(_core.Error, OSError):
                    part.remove()
        with _cleanup.closing(self):
            _core.close_control(self._handle)

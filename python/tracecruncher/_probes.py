"""Events that are defined at run time: probes and synthetic events."""

from __future__ import annotations

import operator
import weakref

from tracecruncher import _kernel
from tracecruncher._kernel import Owner, Where, builtin, control, failing, given, tc_error
from tracecruncher._tep import NIL, load_event, tep_event
from tracemill.control import Probe

SYSTEM = "tcrunch"
TIMESTAMP = "common_timestamp"
KINDS = "kprobe", "kretprobe", "uprobe", "uretprobe", "eprobe", "synthetic"

_registered: weakref.WeakValueDictionary[str, Event] = weakref.WeakValueDictionary()


def tc_event_system() -> str:
    """The system of every probe."""
    return SYSTEM


class Event(Owner):
    def __init__(self, system: str, name: str) -> None:
        self._system, self._name = system, name
        self._needs: list[object] = []

    def _adopt(self, probe: Probe, *sources: str) -> None:
        """The kernel wants it gone before the events that it is made from, so it keeps them."""
        self._parts, self._needs = (probe,), [_registered.get(source) for source in sources]
        _registered[f"{self._system}.{self._name}"] = self

    def unregister(self) -> None:
        self._remove()
        self._needs = []

    def _write(self, instance: Where, file: str, text: str, failure: str) -> None:
        path = f"events/{self._system}/{self._name}/{file}"
        _kernel.write(instance, path, text, f"Failed to {failure} event '{self._name}'.")

    def enable(self, instance: Where = None) -> None:
        self._write(instance, "enable", "1", "enable/disable")

    def disable(self, instance: Where = None) -> None:
        self._write(instance, "enable", "0", "enable/disable")

    def is_enabled(self, instance: Where = None) -> str:
        return _kernel.read(instance, f"events/{self._system}/{self._name}/enable")[:1]

    @builtin
    def set_filter(self, filter: str, instance: Where = None) -> None:
        self._write(instance, "filter", filter, "set the filter of")

    def get_filter(self, instance: Where = None) -> str:
        return _kernel.read(instance, f"events/{self._system}/{self._name}/filter").strip()

    def clear_filter(self, instance: Where = None) -> None:
        self._write(instance, "filter", "0", "clear the filter of")


class tracefs_dynevent(Event):
    """A probe. The kernel has it from `register` to `unregister`."""

    def __init__(self, kind: str, system: str, name: str, address: str, fetch: str) -> None:
        super().__init__(system, name)
        self._kind, self._address, self._fetch = kind, address, fetch

    def event(self) -> str:
        return self._name

    def system(self) -> str:
        return self._system

    def address(self) -> str:
        return self._address or NIL

    def probe(self) -> str:
        return self._fetch or NIL

    def register(self) -> None:
        definition = f"{self._kind}:{self._system}/{self._name} {self._address} {self._fetch}"
        with failing(f"Failed to register dynamic event '{self._name}'."):
            self._adopt(control().create_probe(definition), self._address)


@builtin
def kprobe(event: str, function: str, probe: str) -> tracefs_dynevent:
    """`probe` is what to fetch, in the kernel's syntax."""
    return tracefs_dynevent("p", SYSTEM, event, function, probe)


@builtin
def kretprobe(event: str, function: str, probe: str = "$retval") -> tracefs_dynevent:
    return tracefs_dynevent("r", SYSTEM, event, function, probe)


@builtin
def eprobe(
    event: str, target_system: str, target_event: str, fetch_fields: str
) -> tracefs_dynevent:
    return tracefs_dynevent("e", SYSTEM, event, f"{target_system}.{target_event}", fetch_fields)


@builtin
def uprobe(event: str, file: str, offset: int, fetch_args: str = "") -> tracefs_dynevent:
    return tracefs_dynevent("p", SYSTEM, event, f"{file}:{operator.index(offset):#x}", fetch_args)


@builtin
def uretprobe(event: str, file: str, offset: int, fetch_args: str = "") -> tracefs_dynevent:
    return tracefs_dynevent("r", SYSTEM, event, f"{file}:{operator.index(offset):#x}", fetch_args)


def _kind_of(letter: str, address: str) -> str | None:
    space = "u" if address.startswith("/") else "k"
    kinds = {"p": f"{space}probe", "r": f"{space}retprobe", "e": "eprobe", "s": "synthetic"}
    return kinds.get(letter)


def available_dynamic_events(type: str | None = None) -> list[tracefs_dynevent]:
    """Everyone's, detached. `type` may name kinds, such as ``"kprobe uretprobe"``."""
    wanted, found = [kind for kind in KINDS if kind in given(type).lower()] or KINDS, []
    for line in _kernel.read(None, "dynamic_events").splitlines():
        head, *words = line.split()
        kind, _, event = head.partition(":")
        address = "" if kind == "s" or not words else words.pop(0)
        if _kind_of(kind[0], address) in wanted:
            system, _, name = event.rpartition("/")
            found.append(tracefs_dynevent(kind, system, name, address, " ".join(words)))
            with failing(f"Failed to find dynamic event '{name}'."):
                found[-1]._parts = (control().probe(event),)
    return found


class tracefs_synth(Event):
    """An event that the kernel makes when an end follows a start with the same key."""

    def __init__(self, name: str, start: tep_event, end: tep_event, key: tuple[str, str]) -> None:
        super().__init__("synthetic", name)
        self._sides, self._key = {"start": start, "end": end}, key
        self._fields: list[str] = []
        self._operand("start", key[0])
        self._operand("end", key[1])

    def _operand(self, side: str, field: str) -> str:
        event = self._sides[side]
        if field not in (*event.field_names(), "common_cpu", TIMESTAMP, f"{TIMESTAMP}.usecs"):
            raise tc_error(f"Failed to find field '{field}' in event '{event.name()}'.")
        return f"{side}.{field}"

    def _add_fields(self, side: str, fields: list[str], names: list[str | None] | None) -> None:
        if not isinstance(fields, list) or (names is not None and len(names) != len(fields)):
            raise tc_error('Inconsistent "fields" and "names": they are lists of one length.')
        for field, name in zip(fields, names or fields, strict=True):
            self._fields.append(f"{name or field}={self._operand(side, field)}")

    @builtin
    def add_start_fields(self, fields: list[str], names: list[str | None] | None = None) -> None:
        self._add_fields("start", fields, names)

    @builtin
    def add_end_fields(self, fields: list[str], names: list[str | None] | None = None) -> None:
        self._add_fields("end", fields, names)

    def _combine(self, name: str, formula: str, start_field: str, end_field: str) -> None:
        start, end = self._operand("start", start_field), self._operand("end", end_field)
        self._fields.append(f"{name}={formula.format(start=start, end=end)}")

    @builtin
    def add_delta_start(self, name: str, start_field: str, end_field: str) -> None:
        self._combine(name, "{start}-{end}", start_field, end_field)

    @builtin
    def add_delta_end(self, name: str, start_field: str, end_field: str) -> None:
        self._combine(name, "{end}-{start}", start_field, end_field)

    @builtin
    def add_sum(self, name: str, start_field: str, end_field: str) -> None:
        self._combine(name, "{start}+{end}", start_field, end_field)

    def add_delta_T(self, name: str = "delta_T", hd: bool = False) -> None:
        """The time between the two, in microseconds, or with `hd` in nanoseconds."""
        time = TIMESTAMP if hd else f"{TIMESTAMP}.usecs"
        self.add_delta_end(name, time, time)

    def register(self, instance: Where = None) -> None:
        """Its triggers go to `instance`."""
        start, end = (f"{side._format.system}:{side.name()}" for side in self._sides.values())
        with failing(f"Failed to register synth. event '{self._name}'."):
            home = _kernel.instance_of(instance)
            probe = home.synthetic(self._name, start, end, self._key, self._fields)
        self._adopt(probe, start.replace(":", "."), end.replace(":", "."))
        self._needs.append(instance)

    def repr(self, event: bool = True, hist_start: bool = True, hist_end: bool = True) -> str:
        """What the kernel was given, once it is registered."""
        texts = [NIL] * 3
        if self._parts and isinstance(probe := self._parts[0], Probe):
            texts = [probe.definition.partition(" ")[2], *probe.triggers]
        labels = "synth. event", "hist. start", "hist. end"
        lines = zip(labels, texts, (event, hist_start, hist_end), strict=True)
        return "\n".join(f"{label}: {text}" for label, text, wanted in lines if wanted)


@builtin
def synth(
    name: str,
    start_sys: str,
    start_evt: str,
    end_sys: str,
    end_evt: str,
    start_match: str,
    end_match: str,
    match_name: str | None = None,
) -> tracefs_synth:
    """With `match_name`, the key is a field of that name."""
    start = load_event(_kernel.dir(), start_sys, start_evt)
    end = load_event(_kernel.dir(), end_sys, end_evt)
    if min(start.id(), end.id()) < 0:
        raise tc_error(f"Failed to find event '{start_evt if start.id() < 0 else end_evt}'.")
    made = tracefs_synth(name, start, end, (start_match, end_match))
    if given(match_name):
        made.add_end_fields([end_match], [match_name])
    return made

"""Events, probes, histograms and synthetic events as objects."""

import itertools
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from tracecruncher import ftracepy as ft
from tracecruncher._kernel import NO_ARG, Where, bare

Fields: TypeAlias = dict[str, str]
Choices: TypeAlias = Mapping[str, int | str]
ARRAY_SIZE = 10


def local_tep() -> ft.tep_handle:
    tep = ft.tep_handle()
    tep.init_local(ft.dir())
    return tep


def find_event_id(system: str, event: str) -> int:
    """-1 if there is no such event."""
    return local_tep().get_event(system, event).id()


class tc_event:
    """An event of the kernel. Unless it is `static`, it need not exist yet."""

    def __init__(self, system: str, name: str, static: bool = True) -> None:
        self.system, self.name = system, name
        self.evt_id = find_event_id(system, name) if static else -1
        if static and self.evt_id < 0:
            raise ValueError(f"Failed to find event {system}/{name}")

    def id(self) -> int:
        return self.evt_id

    def enable(self, instance: Where = NO_ARG) -> None:
        ft.enable_event(instance, self.system, self.name)

    def disable(self, instance: Where = NO_ARG) -> None:
        ft.disable_event(instance, self.system, self.name)

    def set_filter(self, filter: str, instance: Where = NO_ARG) -> None:
        ft.set_event_filter(self.system, filter, self.name, instance)

    def clear_filter(self, instance: Where = NO_ARG) -> None:
        ft.clear_event_filter(self.system, self.name, instance)


class _Probe(tc_event):
    def __init__(self, evt: ft.tracefs_dynevent, fields: Fields) -> None:
        super().__init__(evt.system(), evt.event(), static=False)
        self.evt, self.fields = evt, fields
        self.register()

    def register(self) -> None:
        self.evt.register()
        self.evt_id = find_event_id(self.system, self.name)


def _joined(fields: Fields) -> str:
    return " ".join(f"{name}={fetch}" for name, fetch in fields.items())


class tc_kprobe(_Probe):
    def __init__(self, name: str, func: str, fields: Fields) -> None:
        self.func = func
        super().__init__(ft.kprobe(name, func, _joined(fields)), fields)


class tc_kretval_probe(_Probe):
    def __init__(self, name: str, func: str) -> None:
        self.func = func
        super().__init__(ft.kretprobe(name, func), {})


class tc_eprobe(_Probe):
    def __init__(self, name: str, target_event: tc_event, fields: Fields) -> None:
        self.target_event = target = target_event
        super().__init__(ft.eprobe(name, target.system, target.name, _joined(fields)), fields)


def short_kprobe_print(tep: ft.tep_handle, events: Iterable[_Probe]) -> None:
    for event in events:
        if event.fields:
            tep.short_kprobe_print(event.system, event.name)


def kprobe_add_raw_field(name: str, probe: str, fields: Fields | None = None) -> Fields:
    """Like all that add a field, it changes and returns `fields`, or else a new dict."""
    fields = {} if fields is None else fields
    fields[str(name)] = str(probe)
    return fields


def _string(usr_space: bool) -> str:
    return "ustring" if usr_space else "string"


def _indices(size: int) -> range:
    return range(ARRAY_SIZE if size < 0 else size)


def kprobe_add_arg(
    name: str, param_id: int, param_type: str, fields: Fields | None = None
) -> Fields:
    return kprobe_add_raw_field(name, f"$arg{param_id}:{param_type}", fields)


def kprobe_add_ptr_arg(
    name: str, param_id: int, param_type: str, offset: int = 0, fields: Fields | None = None
) -> Fields:
    return eprobe_add_ptr_field(name, f"arg{param_id}", param_type, offset, fields)


def kprobe_add_string_arg(
    name: str, param_id: int, offset: int = 0, usr_space: bool = False, fields: Fields | None = None
) -> Fields:
    return kprobe_add_ptr_arg(name, param_id, _string(usr_space), offset, fields)


def kprobe_add_array_arg(
    name: str,
    param_id: int,
    param_type: str,
    offset: int = 0,
    size: int = -1,
    fields: Fields | None = None,
) -> Fields:
    """What an array of pointers points to, as ``name0``, ``name1`` and so on."""
    fields = {} if fields is None else fields
    for i in _indices(size):
        pointer = f"+{i * struct.calcsize('P')}($arg{param_id})"
        fields[f"{name}{i}"] = f"+{offset}({pointer}):{param_type}"
    return fields


def kprobe_add_string_array_arg(
    name: str,
    param_id: int,
    offset: int = 0,
    usr_space: bool = False,
    size: int = -1,
    fields: Fields | None = None,
) -> Fields:
    return kprobe_add_array_arg(name, param_id, _string(usr_space), offset, size, fields)


def eprobe_add_ptr_field(
    name: str, target_field: str, field_type: str, offset: int = 0, fields: Fields | None = None
) -> Fields:
    return kprobe_add_raw_field(name, f"+{offset}(${target_field}):{field_type}", fields)


def eprobe_add_string_field(
    name: str,
    target_field: str,
    offset: int = 0,
    usr_space: bool = False,
    fields: Fields | None = None,
) -> Fields:
    return eprobe_add_ptr_field(name, target_field, _string(usr_space), offset, fields)


def kprobe_parse_record_array_field(
    event: ft.tep_event, record: ft.tep_record, field: str, size: int = -1
) -> list[Any]:
    """The elements before the first that could not be fetched."""
    values = (event.parse_record_field(record, f"{field}{i}") for i in _indices(size))
    return list(itertools.takewhile(lambda value: value != "(nil)", values))


class tc_hist:
    """A histogram in the instance ``NAME_inst``: new and paused, or with `find` as it is."""

    def __init__(
        self,
        name: str,
        event: tc_event,
        axes: Choices,
        weights: list[str] | None,
        sort_keys: list[str] | None,
        sort_dir: Choices | None,
        find: bool = False,
    ) -> None:
        self.name = name
        self.hist = ft.hist(event.system, event.name, axes=axes, name=name)
        for weight in weights or ():
            self.hist.add_value(weight)
        self.hist.sort_keys(sort_keys or [])
        for key, direction in (sort_dir or {}).items():
            self.hist.sort_key_direction(key, direction)
        self.inst = ft.find_instance(f"{name}_inst") if find else ft.create_instance(f"{name}_inst")
        self.trigger = f"{self.inst.dir()}/events/{event.system}/{event.name}/trigger"
        if not find:
            self.stop()

    def resume(self) -> None:
        self.hist.resume(self.inst)

    start = resume

    def stop(self) -> None:
        self.hist.stop(self.inst)

    def clear(self) -> None:
        self.hist.clear(self.inst)

    def data(self) -> str:
        return self.hist.read(self.inst)

    __str__ = data

    def attach(self) -> None:
        ft.attach(self.inst)

    def detach(self) -> None:
        ft.detach(self.inst)

    def is_attached(self) -> bool:
        return ft.is_attached(self.inst)

    attached = property(is_attached)

    def __repr__(self) -> str:
        return Path(self.trigger).read_text().rstrip()


def _hist(action: str, name: str, *arguments: Any) -> tc_hist:
    try:
        return tc_hist(name, *arguments)
    except Exception as error:
        raise RuntimeError(f"Failed to {action} histogram '{name}'") from bare(error)


def create_hist(
    name: str,
    event: tc_event,
    axes: Choices,
    weights: list[str] | None = None,
    sort_keys: list[str] | None = None,
    sort_dir: Choices | None = None,
) -> tc_hist:
    return _hist("create", name, event, axes, weights, sort_keys, sort_dir)


def find_hist(
    name: str,
    event: tc_event,
    axes: Choices,
    weights: list[str] | None = None,
    sort_keys: list[str] | None = None,
    sort_dir: Choices | None = None,
) -> tc_hist:
    return _hist("find", name, event, axes, weights, sort_keys, sort_dir, True)


def synth_event_item(
    event: tc_event, match: str, fields: list[str] | None = None
) -> dict[str, Any]:
    """One side of a synthetic event."""
    fields = [] if fields is None else fields
    return {"event": event, "fields": fields, "field_names": [None] * len(fields), "match": match}


def synth_field_rename(event: dict[str, Any], field: str, name: str) -> dict[str, Any]:
    event["field_names"][event["fields"].index(field)] = name
    return event


def synth_field_deltaT(name: str = "delta_T", hd: bool = False) -> str:
    return f"delta_t {name}{' hd' if hd else ''}"


def synth_field_delta_start(name: str, start_field: str, end_field: str) -> str:
    return f"delta_start {name} {start_field} {end_field}"


def synth_field_delta_end(name: str, start_field: str, end_field: str) -> str:
    return f"delta_end {name} {start_field} {end_field}"


def synth_field_sum(name: str, start_field: str, end_field: str) -> str:
    return f"sum {name} {start_field} {end_field}"


class tc_synth(tc_event):
    """A registered synthetic event of two `synth_event_item`s."""

    def __init__(
        self,
        name: str,
        start_event: dict[str, Any],
        end_event: dict[str, Any],
        synth_fields: list[str] | None = None,
        match_name: str | None = NO_ARG,
    ) -> None:
        super().__init__("synthetic", name, static=False)
        start, end = start_event["event"], end_event["event"]
        keys = start_event["match"], end_event["match"]
        self.synth = ft.synth(
            name, start.system, start.name, end.system, end.name, *keys, match_name
        )
        self.synth.add_start_fields(start_event.get("fields", []), start_event.get("field_names"))
        self.synth.add_end_fields(end_event.get("fields", []), end_event.get("field_names"))
        for text in synth_fields or ():
            self._compute(text)
        self.synth.register()
        self.evt_id = find_event_id(self.system, name)

    def _compute(self, text: str) -> None:
        match text.split():
            case ["delta_t"] | ["delta_t", "hd"] as words:
                self.synth.add_delta_T(hd="hd" in words)
            case ["delta_t", name, *rest] if rest in ([], ["hd"]):
                self.synth.add_delta_T(name, hd=bool(rest))
            case ["delta_start" | "delta_end" | "sum" as kind, name, start, end]:
                getattr(self.synth, f"add_{kind}")(name, start, end)
            case _:
                raise ValueError(f"Invalid synth. field '{text}'")

    def __repr__(self) -> str:
        return self.synth.repr()

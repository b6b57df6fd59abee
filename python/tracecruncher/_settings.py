"""An instance's tracer, events, filters, options and pids."""

import operator
import os
import re

from tracecruncher._kernel import (
    Where,
    bare,
    builtin,
    failing,
    given,
    instance_of,
    read,
    tfs_error,
    write,
)


def available_tracers(instance: Where = None) -> list[str]:
    return read(instance, "available_tracers").split()


def get_current_tracer(instance: Where = None) -> str:
    return read(instance, "current_tracer").strip()


def set_current_tracer(tracer: str | None = None, instance: Where = None) -> None:
    """Without one, ``nop``."""
    tracer = given(tracer) or "nop"
    if tracer not in available_tracers(instance):
        raise tfs_error(f"Tracer '{tracer}' is not available.")
    write(instance, "current_tracer", tracer, f"Failed to enable tracer '{tracer}'.")


def _folders(instance: Where, path: str, sort: bool = False) -> list[str]:
    """Those that can be enabled."""
    folder = f"{instance_of(instance).folder}/events/{path}"
    with failing(f"Failed to list the events of '{path or 'all'}'."):
        found = [name for name in os.listdir(folder) if os.path.exists(f"{folder}/{name}/enable")]
    return sorted(found) if sort else found


def available_event_systems(instance: Where = None, sort: bool = False) -> list[str]:
    return _folders(instance, "", sort)


@builtin
def available_system_events(system: str, instance: Where = None, sort: bool = False) -> list[str]:
    return _folders(instance, system, sort)


def _matching(instance: Where, path: str, pattern: str) -> list[str]:
    """The folders in `path` that a POSIX basic expression matches, in any case."""
    events = f"{instance_of(instance).folder}/events"
    if re.fullmatch(r"[\w-]+", pattern) and os.path.isdir(f"{events}/{path}{pattern}"):
        return [path + pattern]
    # There, these signs are operators only after a backslash.
    swapped = re.sub(r"(\\?)([+?(){}|])", lambda m: m[2] if m[1] else "\\" + m[2], pattern or ".*")
    try:
        matches = re.compile(swapped, re.IGNORECASE).fullmatch
    except re.error as error:
        raise tfs_error(f"Failed to enable/disable event '{pattern}': {error}") from bare(error)
    return [path + name for name in _folders(instance, path) if matches(name)]


def _switch(instance: Where, system: str | None, event: str | None, value: str) -> None:
    system, event = given(system), given(event)
    failure = f"Failed to enable/disable event '{system or 'all'}/{event or 'all'}'."
    paths = _matching(instance, "", system) if system or event else [""]
    if event:
        paths = [path for each in paths for path in _matching(instance, f"{each}/", event)]
    if not paths:
        raise tfs_error(f"{failure} Nothing matches.")
    for path in paths:
        write(instance, f"events/{path}/enable", value, failure)


def enable_event(
    instance: Where = None, system: str | None = None, event: str | None = None
) -> None:
    """Both names are regular expressions. One that is left out matches all."""
    _switch(instance, system, event, "1")


def disable_event(
    instance: Where = None, system: str | None = None, event: str | None = None
) -> None:
    _switch(instance, system, event, "0")


def _switch_all(events: dict[str, list[str]], instance: Where, value: str) -> None:
    if not isinstance(events, dict) or not all(
        isinstance(names, list) and all(isinstance(name, str) for name in (system, *names))
        for system, names in events.items()
    ):
        raise tfs_error('Inconsistent "events" argument: it maps systems to lists of names.')
    for system, names in events.items():
        for name in names or [""]:
            _switch(instance, system, name, value)


@builtin
def enable_events(events: dict[str, list[str]], instance: Where = None) -> None:
    """`events` maps systems to names; no names, or ``"all"``, are the whole system."""
    _switch_all(events, instance, "1")


@builtin
def disable_events(events: dict[str, list[str]], instance: Where = None) -> None:
    _switch_all(events, instance, "0")


def event_is_enabled(
    instance: Where = None, system: str | None = None, event: str | None = None
) -> str:
    """``"0"``, ``"1"``, or ``"X"`` if only some are."""
    if given(event) and not given(system):
        raise tfs_error(f"Failed to locate the event '{event}': its system is needed.")
    return read(instance, f"events/{given(system)}/{given(event)}/enable")[:1]


@builtin
def set_event_filter(
    system: str, filter: str, event: str | None = None, instance: Where = None
) -> None:
    write(instance, f"events/{system}/{given(event)}/filter", filter, "Failed to set event filter.")


@builtin
def clear_event_filter(system: str, event: str | None = None, instance: Where = None) -> None:
    set_event_filter(system, "0", event, instance)


def tracing_ON(instance: Where = None) -> None:
    write(instance, "tracing_on", "1", "Failed to start tracing.")


def tracing_OFF(instance: Where = None) -> None:
    write(instance, "tracing_on", "0", "Failed to stop tracing.")


def is_tracing_ON(instance: Where = None) -> bool:
    return read(instance, "tracing_on").strip() == "1"


def _add_pids(instance: Where, file: str, pid: int | list[int]) -> None:
    pids = " ".join(str(operator.index(each)) for each in (pid if isinstance(pid, list) else [pid]))
    write(instance, file, pids, f"Failed to add {pids} to {file}.", append=True)


@builtin
def set_event_pid(pid: int | list[int], instance: Where = None) -> None:
    """Add to the tasks whose events are traced."""
    _add_pids(instance, "set_event_pid", pid)


@builtin
def set_ftrace_pid(pid: int | list[int], instance: Where = None) -> None:
    """Add to the tasks whose functions are traced."""
    _add_pids(instance, "set_ftrace_pid", pid)


@builtin
def hook2pid(pid: int | list[int], fork: bool | None = None, instance: Where = None) -> None:
    """Both of those. `fork` says whether their children are traced too."""
    set_event_pid(pid, instance)
    set_ftrace_pid(pid, instance)
    if fork is not None:
        follow_forks(instance, fork)


def follow_forks(instance: Where, follow: bool) -> None:
    for option in "event-fork", "function-fork":
        (enable_option if follow else disable_option)(option, instance)


@builtin
def enable_option(option: str, instance: Where = None) -> None:
    write(instance, f"options/{option}", "1", f'Failed to set option "{option}".')


@builtin
def disable_option(option: str, instance: Where = None) -> None:
    write(instance, f"options/{option}", "0", f'Failed to set option "{option}".')


@builtin
def option_is_set(option: str, instance: Where = None) -> bool:
    return option in supported_options(instance) and read(instance, f"options/{option}") == "1\n"


def supported_options(instance: Where = None) -> list[str]:
    with failing("Failed to list the options."):
        return sorted(os.listdir(f"{instance_of(instance).folder}/options"))


def enabled_options(instance: Where = None) -> list[str]:
    options = supported_options(instance)
    return [option for option in options if read(instance, f"options/{option}") == "1\n"]


def error_log(instance: Where = None) -> str:
    return read(instance, "error_log") or "(nil)"


def clear_error_log(instance: Where = None) -> None:
    write(instance, "error_log", "", "Failed to clear the error log.")

"""Histograms that the kernel fills."""

from collections.abc import Mapping
from typing import TypeAlias, TypeVar

from tracecruncher._kernel import Owner, Where, builtin, given, read, tc_error, tfs_error, write

Choice: TypeAlias = int | str
Item = TypeVar("Item")

# What the kernel calls each choice, and then its names. Its place is its number.
AXES = (
    ("", "normal", "n"),
    (".hex", "hex", "h"),
    (".sym", "sym"),
    (".sym-offset", "sym_offset", "so"),
    (".syscall", "syscall", "sc"),
    (".execname", "execname", "e"),
    (".log2", "log", "l"),
    (".usecs", "users", "usecs", "u"),
)
DIRECTIONS = ("", "ascending", "asc", "a"), (".descending", "descending", "desc", "d")


def _suffix(choices: tuple[tuple[str, ...], ...], choice: Choice) -> str:
    for number, (suffix, *names) in enumerate(choices):
        if str(choice).lower() in (str(number), *names):
            return suffix
    raise tc_error(f"{choice!r} is none of {', '.join(each[1] for each in choices)}.")


def _listed(value: Item | list[Item]) -> list[Item]:
    return value if isinstance(value, list) else [value]


class tracefs_hist(Owner):
    """The definition of a trigger, which leaves the kernel by `close` or with its instance."""

    def __init__(self, system: str, event: str, axes: Mapping[str, Choice], name: str) -> None:
        self._folder, self._name = f"events/{system}/{event}", name
        self._axes = {key: _suffix(AXES, choice) for key, choice in axes.items()}
        self._values: list[str] = []
        self._sort: dict[str, str] = {}

    @builtin
    def add_value(self, value: str) -> None:
        self._values.append(value)

    @builtin
    def sort_keys(self, keys: str | list[str]) -> None:
        for key in _listed(keys):
            if key not in ("hitcount", *self._axes, *self._values):
                raise tfs_error(f"Failed to add sort key '{key}': it is no axis and no value.")
            self._sort.setdefault(key, "")

    @builtin
    def sort_key_direction(self, sort_key: str, direction: Choice) -> None:
        if sort_key not in self._sort:
            raise tfs_error(f"Failed to set the direction of '{sort_key}': it is no sort key.")
        self._sort[sort_key] = _suffix(DIRECTIONS, direction)

    def _send(self, instance: Where, command: str, action: str) -> None:
        members = {
            "keys": ",".join(map("".join, self._axes.items())),
            "vals": ",".join(self._values),
            "sort": ",".join(map("".join, self._sort.items())),
            "name": self._name,
        }
        trigger = "hist" + "".join(f":{name}={text}" for name, text in members.items() if text)
        failure = f"Failed to {action} the histogram of {self._folder}."
        write(instance, f"{self._folder}/trigger", command.format(trigger), failure, append=True)

    def start(self, instance: Where = None) -> None:
        self._send(instance, "{}", "start filling")

    def stop(self, instance: Where = None) -> None:
        """A new one is installed, and paused."""
        self._send(instance, "{}:pause", "stop filling")

    def resume(self, instance: Where = None) -> None:
        self._send(instance, "{}:cont", "resume filling")

    def clear(self, instance: Where = None) -> None:
        self._send(instance, "{}:clear", "clear")

    def close(self, instance: Where = None) -> None:
        self._send(instance, "!{}", "close")

    def read(self, instance: Where = None) -> str:
        if text := read(instance, f"{self._folder}/hist"):
            return text
        raise tfs_error(f"Failed read data from histogram of {self._folder}: there is none.")


@builtin
def hist(
    system: str,
    event: str,
    key: str | list[str] | None = None,
    type: Choice | list[Choice] | None = None,
    axes: Mapping[str, Choice] | None = None,
    name: str | None = None,
) -> tracefs_hist:
    """By `key`, with a `type` for each, or by `axes`, which maps the one to the other."""
    if key is not None and axes is None:
        keys = _listed(key)
        types: list[Choice] = [0] * len(keys) if type is None else _listed(type)
        axes = dict(zip(keys, types, strict=True)) if len(keys) == len(types) else None
    elif key is not None or type is not None:
        axes = None
    if not axes or not isinstance(axes, Mapping):
        raise tc_error("A histogram needs either 'key', with a 'type' for each, or 'axes'.")
    return tracefs_hist(system, event, axes, given(name))

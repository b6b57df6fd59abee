"""What all of ftracepy shares: its errors, the control, ownership and instances."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import os
import secrets
import warnings
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeAlias, TypeVar

import tracemill
from tracemill.control import Control, Instance, Part

NO_ARG = "/NONE/"
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_folder = ""
_controls: dict[str, Control] = {}


class tfs_error(Exception):
    """The kernel refuses something, or does not have it."""


class tep_error(Exception):
    """An event's format cannot be had, or lacks a field."""


class tc_error(Exception):
    """An argument makes no sense."""


def bare(error: BaseException) -> BaseException:
    """For a cause. Its frames would keep the caller's objects alive, and so in the kernel."""
    return error.with_traceback(None)


@contextlib.contextmanager
def failing(message: str, kind: type[Exception] = tfs_error) -> Iterator[None]:
    try:
        yield
    except (tracemill.Error, OSError) as error:
        raise kind(f"{message}\ntfs_error: {error}") from bare(error)


def builtin(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Report a missing argument in the words of a function written in C, which scripts match."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except TypeError:
            rest = list(inspect.signature(function).parameters.values())[len(args) :]
            missing = [p.name for p in rest if p.name not in kwargs and p.default is p.empty]
            if not missing:
                raise
        raise TypeError(f"function missing required argument '{missing[0]}'")

    return call


def control() -> Control:
    """Opened on first use, so that importing touches nothing."""
    if _folder not in _controls or not _controls[_folder].is_ours:
        with failing("Failed to open tracefs."):
            _controls[_folder] = Control(_folder)
    return _controls[_folder]


def given(name: str | None) -> str:
    """A name, or nothing if it stands for all or none."""
    if name is not None and not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    return "" if name is None or name == NO_ARG or name.lower() == "all" else name


def dir() -> str:
    """The folder of tracefs."""
    return _folder or control().folder


def set_dir(path: str = "") -> None:
    """Use this folder from now on; without one, wherever tracefs is mounted."""
    global _folder
    _folder = os.fsdecode(path)


def no_arg() -> str:
    """Stands for an argument that is left out."""
    return NO_ARG


@builtin
def set_ftrace_loglevel(level: int) -> None:
    """Changes nothing: every failure is an exception, and nothing is printed."""
    operator.index(level)


class Owner:
    """While it is attached, its parts leave the kernel with its last reference."""

    _parts: tuple[Part, ...] = ()

    def _remove(self) -> None:
        with failing("Failed to remove an object from the kernel."):
            for part in reversed(self._parts):
                part.remove()
        self._parts = ()

    def __del__(self) -> None:
        if any(part.owned for part in self._parts):
            try:
                self._remove()
            except tfs_error as error:
                warnings.warn(f"{error}\nIt is tried again at exit.", RuntimeWarning, 2)


def _parts_of(object: Owner) -> tuple[Part, ...]:
    if not isinstance(object, Owner):
        raise tc_error(f"An object of incompatible type {type(object).__name__} has no owner.")
    return object._parts


def _set_owned(object: Owner, owned: bool) -> None:
    with failing("Failed to change the owner of an object."):
        for part in _parts_of(object):
            part.owned = owned


@builtin
def attach(object: Owner) -> None:
    """Make it leave the kernel with its last reference."""
    _set_owned(object, True)


@builtin
def detach(object: Owner) -> None:
    """Make it stay in the kernel."""
    _set_owned(object, False)


@builtin
def is_attached(object: Owner) -> bool:
    return any(part.owned for part in _parts_of(object))


class tracefs_instance(Owner):
    """A ring buffer with its own events and settings."""

    def __init__(self, instance: Instance) -> None:
        self._instance, self._parts = instance, (instance,)

    def dir(self) -> str:
        return self._instance.folder

    def reset(self) -> None:
        with failing("Failed to reset the trace instance."):
            self._instance.reset()

    def delete(self) -> None:
        self._remove()


Where: TypeAlias = tracefs_instance | str | None


def instance_of(instance: Where) -> Instance:
    if isinstance(instance, tracefs_instance):
        return instance._instance
    if instance is None or (isinstance(instance, str) and instance == NO_ARG):
        return control().top
    raise tc_error(f"The argument 'instance' has the incompatible type {type(instance).__name__}.")


def read(instance: Where, file: str) -> str:
    with failing(f"Failed to read from {file}."):
        return instance_of(instance).read(file)


def write(instance: Where, file: str, text: str, failure: str, append: bool = False) -> None:
    with failing(failure):
        instance_of(instance).write(file, text, append=append)


def create_instance(name: str | None = None, tracing_on: bool = True) -> tracefs_instance:
    """A new, attached instance."""
    name = given(name) or secrets.token_hex(8)[:15]
    with failing(f"Failed to create the trace instance '{name}'."):
        instance = tracefs_instance(control().create_instance(name))
        instance._instance.write("tracing_on", "1" if tracing_on else "0")
    return instance


@builtin
def find_instance(name: str) -> tracefs_instance:
    """One that exists. It is detached."""
    with failing(f"Failed to find trace instance '{name}'."):
        if name == "":
            raise tracemill.Error("the top instance has no name")
        return tracefs_instance(control().instance(name))


def available_instances() -> list[tracefs_instance]:
    with failing("Failed to list the trace instances."):
        return [find_instance(name) for name in control().instances()]

"""Probes on the functions of one program."""

import os
import re
import shutil
import subprocess
import warnings
import zlib
from pathlib import Path

import tracemill
from tracecruncher import _readers, _settings
from tracecruncher._kernel import (
    Owner,
    Where,
    bare,
    builtin,
    control,
    failing,
    instance_of,
    tc_error,
    tracefs_instance,
)
from tracemill.control import symbols

MAX_NAME = 63


def _libraries(pid: int, program: str) -> list[str]:
    if pid:
        lines = Path(f"/proc/{pid}/maps").read_text(errors="surrogateescape")
        found = re.findall(r"^\S+ ..x. \S+ \S+ \d+ +(/.*)$", lines, re.MULTILINE)
    else:
        # The system's loader lists them, and does not run the program.
        lines = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        found = re.findall(r"(/.*) \(0x", lines)
    return [os.path.realpath(path) for path in found if os.path.isfile(path)]


class py_utrace_context(Owner):
    """The functions to trace in a process, or in a command that `enable` starts."""

    def __init__(self, pid: int, argv: list[str], program: str, follow_libs: bool) -> None:
        self._pid, self._argv, self._program, self._follow_libs = pid, argv, program, follow_libs
        self._system = f"tc_uprobes_{pid or format(zlib.crc32(os.fsencode(program)), 'x')}"
        self._patterns: list[tuple[str, str]] = []
        self._events: dict[tuple[str, str, str], str] = {}

    @builtin
    def add_function(self, fname: str) -> None:
        """A name or a glob."""
        self._patterns.append(("p", fname))

    @builtin
    def add_ret_function(self, fname: str) -> None:
        self._patterns.append(("r", fname))

    def _name(self, kind: str, file: str, function: str) -> str:
        name = f"{'r_' if kind == 'r' else ''}{os.path.basename(file)[:10]}_{function[:50]}"
        name = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
        if name in self._events.values():
            name = f"{name[: MAX_NAME - 7]}_{len(self._events)}"
        return name

    def _add_probe(self, kind: str, file: str, function: str) -> None:
        name = self._name(kind, file, function)
        try:
            probe = control().create_probe(f"{kind}:{self._system}/{name} {file}:{function}")
        except (tracemill.Error, OSError) as error:
            warnings.warn(f"{function} is not traced: {error}", RuntimeWarning, 1)
        else:
            self._parts += (probe,)
            self._events[kind, file, function] = name

    def _add_probes(self) -> None:
        libraries = _libraries(self._pid, self._program) if self._follow_libs else []
        for file in dict.fromkeys([self._program, *libraries]):
            for kind, pattern in self._patterns:
                for function in symbols(file, pattern):
                    if (kind, file, function) not in self._events:
                        self._add_probe(kind, file, function)

    def _hook(self, pid: int, instance: Where) -> None:
        _settings.hook2pid(pid, True, instance)
        _settings.enable_event(instance, self._system)

    def enable(self, instance: Where = None, wait: bool = False, time: int = 0) -> None:
        """With `wait`, until the process ends, SIGINT comes or `time` milliseconds have passed."""
        # A forked child would open a control of its own for the top instance.
        instance = tracefs_instance(control().instance(instance_of(instance).name))
        with failing(f"Failed to read the functions of {self._program}.", tc_error):
            self._add_probes()
        if not self._parts:
            raise tc_error(f"No function of {self._program} to trace was found.")
        pid = self._pid or self._start(instance)
        if self._pid:
            self._hook(pid, instance)
        if wait:
            _readers.wait(["SIGINT"], [pid], time=time)
            self.disable(instance)

    def _start(self, instance: Where) -> int:
        """The child hooks itself, so that no call is missed."""
        try:
            child = subprocess.Popen(
                self._argv, preexec_fn=lambda: self._hook(os.getpid(), instance)
            )
        except (OSError, subprocess.SubprocessError) as error:
            raise tc_error(f"Failed to start {self._argv[0]}: {error}") from bare(error)
        # It may outlive this object, and is then no leak to warn of.
        child.returncode = 0
        return child.pid

    def disable(self, instance: Where = None) -> None:
        _settings.disable_event(instance, self._system)


def user_trace(
    pid: int = 0, argv: list[str] | None = None, follow_libs: bool = False
) -> py_utrace_context:
    """Of the process `pid`, or of the command `argv`; with `follow_libs`, of its libraries too."""
    if bool(pid) == bool(argv) or not isinstance(argv or [], list):
        raise tc_error("A user trace needs either a 'pid' or the list 'argv'.")
    program = shutil.which(argv[0]) if argv else f"/proc/{pid}/exe"
    if not program or not os.path.exists(program):
        raise tc_error(f"Failed to find the program of {argv or pid}.")
    return py_utrace_context(pid, argv or [], os.path.realpath(program), follow_libs)

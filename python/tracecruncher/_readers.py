"""The calls that block: reading an instance, and waiting."""

import contextlib
import importlib
import os
import select
import signal
import threading
import time as clock
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn, TypeAlias

import tracemill
from tracecruncher import _settings
from tracecruncher._kernel import Where, bare, builtin, failing, instance_of, read, tc_error, write
from tracecruncher._tep import tep_event, tep_record

Callback: TypeAlias = Callable[[tep_event, tep_record], object]
SIGNALS = "SIGINT", "SIGTERM", "SIGABRT", "SIGALRM", "SIGUSR1", "SIGUSR2"
HIDDEN_PIDS = "set_event_notrace_pid", "set_ftrace_notrace_pid"


class _Signaled(BaseException):
    pass


def _leave() -> NoReturn:
    raise _Signaled


@contextlib.contextmanager
def _on_signals(numbers: Iterable[int], action: Callable[[], None] = _leave) -> Iterator[None]:
    """By default a signal ends the block. Only the main thread can have signals."""
    is_main = threading.current_thread() is threading.main_thread()
    with contextlib.suppress(_Signaled), contextlib.ExitStack() as stack:
        for number in numbers if is_main else ():
            before = signal.signal(number, lambda *_: action())
            stack.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
        yield


def _hide_reader(instance: Where, stack: contextlib.ExitStack) -> None:
    """Or it would trace its own reading. A later command would inherit this, so it is undone."""
    for file in HIDDEN_PIDS:
        if os.path.exists(f"{instance_of(instance).folder}/{file}"):
            before = " ".join(word for word in read(instance, file).split() if word.isdigit())
            stack.callback(write, instance, file, before, f"Failed to restore {file}.")
            write(instance, file, str(os.getpid()), f"Failed to add to {file}.", append=True)


def _find_callback(plugin: str, name: str) -> Callback:
    try:
        callback: Callback = getattr(importlib.import_module(plugin), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise tc_error(f"Failed to import the callback '{name}' from '{plugin}'.") from bare(error)
    if not callable(callback):
        raise tc_error(f"'{name}' in '{plugin}' cannot be called.")
    return callback


def _records(session: tracemill.Session) -> Iterator[tuple[tep_event, tep_record]]:
    with failing("Failed to read the trace."):
        trace = session.stream()
        events = {format.id: tep_event(format) for format in trace.formats()}
        for raw in trace.raw_records():
            if isinstance(raw, tracemill.Gap):
                lost = f"{raw.count or 'some'} events were lost before {raw.ts}"
                warnings.warn(lost, tracemill.TraceWarning, 1)
            else:
                yield events.get(raw.id) or tep_event(), tep_record(raw)


def _call_back(session: tracemill.Session, callback: Callback) -> bool:
    """False if the callback has had enough."""
    for event, record in _records(session):
        result = callback(event, record)
        if type(result) is int and result:
            return False
    return True


@contextlib.contextmanager
def _recording(instance: Where, argv: list[str] | None = None) -> Iterator[tracemill.Session]:
    name = instance_of(instance).name
    with contextlib.ExitStack() as afterwards, contextlib.ExitStack() as stack:
        with failing("Failed to start tracing."):
            session = tracemill.record(
                instance=name, keep=False, command=argv, only_command=bool(argv)
            )
            stack.callback(session.close)
            _hide_reader(instance, afterwards)
            if argv:
                _settings.follow_forks(instance, True)
            afterwards.callback(_settings.tracing_ON, instance)
            session.start()
        yield session


@builtin
def trace_process(
    argv: list[str], plugin: str = "__main__", callback: str = "callback", instance: Where = None
) -> None:
    """Run a command, and call back for each event of it and its children until it ends."""
    if not isinstance(argv, list) or not argv:
        raise tc_error("Failed to parse 'argv': it is a list of the command's words.")
    function = _find_callback(plugin, callback)
    with _recording(instance, argv) as session:
        if _call_back(session, function):
            session.wait()
    if session.ended_by == "command" and session.returncode:
        warnings.warn(f"{argv[0]} ended with status {session.returncode}", RuntimeWarning, 3)


@builtin
def trace_shell_process(
    process: str, plugin: str = "__main__", callback: str = "callback", instance: Where = None
) -> None:
    trace_process([os.environ.get("SHELL") or "/bin/sh", "-c", process], plugin, callback, instance)


def iterate_trace(
    plugin: str = "__main__", callback: str = "callback", instance: Where = None
) -> None:
    """Call back for each event until SIGINT. What is left is read too, unless a second comes."""
    function = _find_callback(plugin, callback)
    with (
        _on_signals([signal.SIGINT]),
        _recording(instance) as session,
        _on_signals([signal.SIGINT], lambda: _leave() if session.ended_by else session.stop()),
    ):
        _call_back(session, function)


def read_trace(instance: Where = None) -> None:
    """Print the kernel's text of each event until SIGINT."""
    with contextlib.ExitStack() as stack, _on_signals([signal.SIGINT]):
        _hide_reader(instance, stack)
        with failing("Failed to open trace_pipe."):
            path = f"{instance_of(instance).folder}/trace_pipe"
            pipe = stack.enter_context(open(path, "rb", buffering=0))
        _settings.tracing_ON(instance)
        while text := pipe.read(1 << 16):
            print(text.decode(errors="backslashreplace"), end="", flush=True)


def wait(
    signals: list[str] | None = None,
    pids: list[int] | None = None,
    kill: bool = False,
    time: int = 0,
) -> None:
    """Until one of `signals` comes, all of `pids` have ended, or `time` milliseconds have passed.

    The default signals are SIGINT and SIGTERM. With `kill`, those that still run get SIGTERM.
    """
    names = SIGNALS[:2] if signals is None else [str(name).upper() for name in signals]
    if not set(names) <= set(SIGNALS):
        raise tc_error(f"The signals to wait for are among {', '.join(SIGNALS)}, not {signals}.")
    deadline, running, poll = clock.monotonic() + time / 1000, {}, select.poll()
    with contextlib.ExitStack() as stack:
        for pid in pids or ():
            with (
                failing(f"Failed to wait for {pid}.", tc_error),
                contextlib.suppress(ProcessLookupError),
            ):
                running[fd := os.pidfd_open(pid)] = pid
                stack.callback(os.close, fd)
                poll.register(fd, select.POLLIN)
        with _on_signals(signal.Signals[name] for name in names):
            while (running or not pids) and (not time or clock.monotonic() < deadline):
                for fd, _ in poll.poll(
                    max(deadline - clock.monotonic(), 0) * 1000 if time else None
                ):
                    poll.unregister(fd)
                    with contextlib.suppress(ChildProcessError):
                        os.waitpid(running.pop(fd), os.WNOHANG)
        for fd in running if kill else ():
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(fd, signal.SIGTERM)

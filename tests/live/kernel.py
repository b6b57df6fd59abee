"""The guest's kernel, and running programs on it."""

import contextlib
import os
import shlex
import subprocess
import time
from pathlib import Path

import tracemill

T = Path("/sys/kernel/tracing")
BIN = Path("/tmp/bin")
EVENT = "sys_enter_sched_get_priority_min"  # what `workload` makes, with its number as `policy`
FUNCTION = "__x64_sys_sched_get_priority_min"
GRAPHS_IN_INSTANCES = tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 11)
SETTINGS = [
    *("current_tracer", "tracing_on", "set_event", "trace_options", "trace_clock", "error_log"),
    *("dynamic_events", "buffer_size_kb", "buffer_percent", "tracing_cpumask", "tracing_thresh"),
    *("set_event_pid", "set_ftrace_pid", "set_ftrace_notrace_pid", "saved_cmdlines_size"),
    *("set_ftrace_filter", "set_ftrace_notrace", "set_graph_function", "set_graph_notrace"),
    *("max_graph_depth", "options/func_stack_trace", "options/sleep-time"),
    *(f"events/syscalls/{EVENT}/filter", f"events/syscalls/{EVENT}/trigger"),
]
started = []


def read(name):
    return (T / name).read_text()


def write(name, text, mode="w"):
    flags = os.O_WRONLY | (os.O_APPEND if mode == "a" else os.O_TRUNC)
    with open(os.open(T / name, flags), "w") as file:
        file.write(text)


def instances():
    return sorted(os.listdir(T / "instances"))


def state():
    entries = [path.read_text().split("\n")[0] for path in sorted(T.glob("per_cpu/*/stats"))]
    files = {"state files": list(Path("/run/tracemill").glob("*"))}
    files["spools"] = list(Path("/var/tmp").iterdir())
    return {name: read(name) for name in SETTINGS} | files | {"in": instances(), "top": entries}


def run(command, status=0, **options):
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    result = subprocess.run(shlex.split(command), **options)
    assert result.returncode == status, f"{command}: {result.stdout} {result.stderr}"
    return result


def record(flags, path="trace.dat"):
    """Record with no complaint, and open the result."""
    assert not run(f"tracemill record --force -o {path} {flags}").stderr
    return tracemill.open(path)


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def threads(pid):
    """The ids of a process's threads, by name."""
    found = {}
    for path in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            found.setdefault((path / "comm").read_text().strip(), []).append(int(path.name))
    return found


def start(flags, program="tracemill record", **options):
    """Returns once tracing is on."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    process = subprocess.Popen(shlex.split(f"{program} {flags}"), **options)
    started.append(process)
    until(lambda: process.poll() is not None or "tracemill-watch" in threads(process.pid))
    assert process.poll() is None, process.communicate()
    return process


def finish(process, number=None, status=0):
    """Returns its standard error."""
    if number:
        process.send_signal(number)
    errors = process.communicate(timeout=60)[1]
    started.remove(process)
    assert process.returncode == status, errors
    return errors


def emit(number):
    """Make one event, from this thread."""
    with contextlib.suppress(OSError):
        os.sched_get_priority_min(number)


def numbers(trace, **selection):
    return trace.table(EVENT, **selection)["policy"].tolist()


@contextlib.contextmanager
def mounted(arguments, place):
    run(f"/busybox mount {arguments} {place}")
    try:
        yield
    finally:
        run(f"/busybox umount -l {place}")

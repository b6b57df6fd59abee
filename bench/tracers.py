"""CPU time of tpoint and functrace beside the scripts of perf-tools, in one guest.

    python -m bench.tracers [KERNEL_SERIES]

It needs Debian's perf-tools-unstable and gawk. The load comes in bursts, each after the last has
been printed, so that no tool loses events. A tool's time includes its start and its end.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BURSTS, BURST = 15, 20_000
CALL = "sched_get_priority_min"
TOOLS = {"tpoint": f"syscalls:sys_enter_{CALL}", "functrace": f"__x64_sys_{CALL}"}


def burst(count: int) -> float:
    start = time.perf_counter()
    subprocess.run(["/tmp/workload", str(count)], check=True)
    return time.perf_counter() - start


def measure(command: list[str]) -> tuple[float, float]:
    """The tool's CPU seconds, and the load's seconds."""
    with open("/tmp/out", "wb") as out, open("/tmp/out", "rb") as printed:
        tool = subprocess.Popen(command, stdout=out, start_new_session=True)
        while CALL.encode() + b"(" not in (text := printed.read()) and b" <-" not in text:
            burst(1)
            time.sleep(0.5)
        load, lines = 0.0, 0
        for done in range(1, BURSTS + 1):
            load += burst(BURST)
            while (lines := lines + printed.read().count(b"\n")) < done * BURST:
                time.sleep(0.1)
        os.killpg(tool.pid, signal.SIGINT)
        usage = os.wait4(tool.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, load


def in_guest() -> None:
    print(f"{BURSTS * BURST} events on {os.uname().release}; seconds")
    print(f"{'':10} {'CPU':>8} {'original':>8} {'ratio':>6} {'load':>8} {'original':>8}")
    for name, target in TOOLS.items():
        cpu, load = measure(["/tmp/tracemill", name, target])
        their_cpu, their_load = measure([f"{name}-perf", target])
        figures = (
            f"{cpu:8.2f} {their_cpu:8.2f} {their_cpu / cpu:6.1f} {load:8.2f} {their_load:8.2f}"
        )
        print(f"{name:10} {figures}", flush=True)


def boot(series: list[str]) -> None:
    import support

    with tempfile.TemporaryDirectory() as folder:
        for path in support.COMMAND, support.BUILD / "tests/c/workload", Path(__file__):
            shutil.copy(path, folder)
        script = Path(folder, "script")
        script.write_text("cp tracemill workload /tmp && python3 tracers.py --in-guest\n")
        kernel = ["-k", *series] if series else []
        guest = [support.ROOT / "tools/guest", *kernel, "-t", "300", folder, script]
        subprocess.run(guest, check=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["--in-guest"] and "\njob /job 9p" in Path("/proc/mounts").read_text():
        in_guest()
    else:
        boot(sys.argv[1:2])

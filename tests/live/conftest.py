"""After each test, tracefs must be as it was before."""

import os
import shutil
from pathlib import Path

import pytest

# Before anything else is imported: these tests must never touch a real machine's kernel.
if (
    "TRACEMILL_IN_GUEST" not in os.environ
    or "\njob /job 9p" not in Path("/proc/mounts").read_text()
):
    pytest.exit("these tests run only in the guest that tests/test_guest.py boots", 1)

import kernel


def pytest_sessionstart(session):
    # Copies start faster than the host's files, and any user may run them.
    kernel.BIN.mkdir()
    build = Path(os.environ["TRACEMILL_BUILD"])
    for program in "bin/tracemill", "tests/c/workload":
        shutil.copy(build / program, kernel.BIN)
    os.environ["PATH"] = f"{kernel.BIN}:{os.environ['PATH']}"
    os.environ.pop("LD_PRELOAD", None)
    # The top buffer grows to its size at its first use, and the kernel has no way back.
    kernel.write("buffer_size_kb", "1408")


@pytest.fixture(autouse=True)
def unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = kernel.state()
    yield
    for process in kernel.started:
        process.kill()
        process.communicate()
    kernel.started.clear()
    assert kernel.state() == before
    assert not [path for path in tmp_path.rglob("*") if "partial" in path.name]


@pytest.fixture(scope="module")
def few_symbols():
    """Reading and packing them all is half the time of a short recording."""
    few = Path("/tmp/kallsyms")
    if not few.exists():
        few.write_text(kernel.run("grep -E '_stext|sched_get_priority' /proc/kallsyms").stdout)
    with kernel.mounted(f"--bind {few}", "/proc/kallsyms"):
        yield

"""The examples that trace. They run in this process, as starting Python is slow here."""

import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    def example(line):
        monkeypatch.setattr(sys, "argv", line.split())
        runpy.run_path(str(EXAMPLES / sys.argv[0]))
        return capsys.readouterr().out

    return example


def test_opened_files(example):
    assert re.search(r"0x8\d00 '/dev/null'", example("opened_files.py /busybox cat /dev/null"))


def test_allocation_sizes(example):
    rows = re.findall(r"(\d+) bytes in +\d+ calls from \w+", example("allocation_sizes.py true"))
    assert rows[1:] and rows == sorted(rows, key=int, reverse=True)


def test_slow_opens(example):
    text = example("slow_opens.py /busybox cat /dev/null /none /dev/null")
    assert re.match(r"3 calls, of which 1 failed\n 50% took at most [1-9]", text)


def test_program_calls(example):
    text = example("program_calls.py workload_* workload 7")
    assert re.fullmatch(r"workload_step: 7 calls, [1-9]\d* ns\n", text)

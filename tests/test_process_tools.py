"""killsnoop, opensnoop, execsnoop and syscount, on built traces."""

import pytest

from snooping import MS, column, lines, replay, rows, with_syscalls


def kill(trace, ts, pid, target, signal, ret=0, cpu=0):
    trace.add("sys_enter_kill", ts, cpu, pid, fields={"pid": target % 2**32, "sig": signal})
    trace.add("sys_exit_kill", ts + 1000, cpu, pid, ret=ret)


@pytest.fixture
def kills():
    trace = with_syscalls(kill="pid sig")
    trace.comms = {7: "a shell", 8: "\x1b[2Jevil"}
    kill(trace, 1000 * MS, 7, 900, 15)
    kill(trace, 1500 * MS, 8, -900, 5, ret=-3)
    kill(trace, 3000 * MS, 7, 901, 40)
    return trace


def test_killsnoop_has_the_columns_of_the_original(kills):
    row = "{:<16} {:<16} {:<6} {:<8} {:<10} {:<4}".format
    assert lines(kills, "killsnoop", "-st") == [
        "Tracing kill()s. Ctrl-C to end.",
        row("TIMEs", "COMM", "PID", "TPID", "SIGNAL", "RETURN"),
        row("1.000001", "a shell", 7, 900, "SIGTERM", 0),
        row("1.500001", "\\x1b[2Jevil", 8, -900, "SIGTRAP", -3),
        row("3.000001", "a shell", 7, 901, 40, 0),
        "",
        "Ending tracing...",
    ]
    assert rows(kills, "killsnoop", "-s")[1] == {
        "ts": 1500 * MS + 1000,
        "comm": "\x1b[2Jevil",
        "pid": 8,
        "tpid": -900,
        "signal": 5,
        "return": -3,
    }


@pytest.mark.parametrize(
    ("flags", "banner", "targets"),
    [
        (["-p", "901"], " issued to PID 901. Ctrl-C to end.", [901]),
        (["-n", "^a s.*l$"], ' issued by process name "^a s.*l$". Ctrl-C to end.', [900, 901]),
        (["-n", "vil"], ' issued by process name "vil". Ctrl-C to end.', [-900]),
        (["-d", "1.5"], " for 1.5 seconds...", [900, -900]),
    ],
)
def test_killsnoop_narrows(kills, flags, banner, targets):
    assert lines(kills, "killsnoop", *flags)[0] == f"Tracing kill()s{banner}"
    assert column("tpid", kills, "killsnoop", *flags) == targets


@pytest.mark.parametrize("flags", ["-p x", "-p 0", "-d 0", "-d -1", "-n (", "-p 1 -n a", "x", "-p"])
def test_wrong_arguments(cli, small, flags):
    assert "Usage:" in cli("killsnoop", "--input", small, *flags.split(), status=2).stderr


def test_a_file_without_the_events_says_what_to_record(small):
    for trace in small, with_syscalls(kill="pid sig"):
        result = replay(trace, "killsnoop", status=1)
        assert "tracemill record -e sys_enter_kill -e sys_exit_kill" in result.stderr
        assert not result.stdout


def test_calls_are_not_paired_across_a_loss():
    trace = with_syscalls(kill="pid sig")
    trace.add("sys_enter_kill", 100, 0, 7, fields={"pid": 1, "sig": 9})
    kill(trace, 200, 8, 2, 9, cpu=1)
    trace.gap(cpu=1, count=2)
    trace.add("sys_exit_kill", 5000, 0, 7)  # perhaps of a later call that began on the other CPU
    kill(trace, 6000, 7, 3, 9)
    trace.add("sys_enter_kill", 8000, 0, 7, fields={"pid": 4, "sig": 9})
    trace.add("sys_exit_kill", 9000, 1, 7)
    kill(trace, 10_000, 8, 5, 9, cpu=1)
    assert column("tpid", trace, "killsnoop") == [2, 3, 5]
    assert "2 events were lost" in replay(trace, "killsnoop").stderr

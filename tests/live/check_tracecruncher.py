"""ftracepy and ft_utils."""

import functools
import gc
import os
import re
import signal
import subprocess
import sys
import threading
import time
import unittest

import kernel
import pytest
from kernel import EVENT, emit, instances, read, until

from tracecruncher import _kernel
from tracecruncher import ft_utils as tc
from tracecruncher import ftracepy as ft

EXIT = EVENT.replace("enter", "exit")
THROUGH = {"plugin": __name__, "callback": "callback"}
callback = None


@pytest.fixture(autouse=True)
def at_exit(unchanged):
    yield
    _kernel.control().close()


@pytest.fixture
def calls(monkeypatch):
    """The (event, record) of each callback."""
    calls = []
    monkeypatch.setitem(globals(), "callback", lambda *both: calls.append(both))
    return calls


def values(calls, name, field):
    return [e.parse_record_field(record, field) for e, record in calls if e.name() == name]


def interrupt_when(condition):
    def interrupt():
        try:
            until(condition)
        finally:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()


def test_what_is_attached_goes_with_its_last_reference():
    made, kept = ft.create_instance(), ft.create_instance("kept", tracing_on=False)
    assert ft.is_tracing_ON(made) and not ft.is_tracing_ON(kept) and ft.is_attached(kept)
    with pytest.raises(ft.tfs_error, match="kept"):
        ft.create_instance("kept")
    probe = ft.kretprobe("back", kernel.FUNCTION)
    probe.register()
    probe.enable(kept)
    ft.detach(kept)
    ft.detach(probe)
    if not (child := os.fork()):
        del made
        os._exit(0)
    os.waitpid(child, 0)
    assert len(instances()) == 2
    del made, kept, probe
    (found,), (probe,) = ft.available_instances(), ft.available_dynamic_events("kretprobe")
    assert not ft.available_dynamic_events("kprobe eprobe") and not ft.is_attached(found)
    assert (probe.system(), probe.address()) == ("tcrunch", kernel.FUNCTION)
    assert probe.is_enabled(found) == "1"
    ft.attach(probe)
    del probe
    assert not read("dynamic_events") and instances() == ["kept"]
    found.delete()
    with pytest.raises(ft.tfs_error, match="removed"):
        ft.tracing_ON(found)


def test_settings_and_their_reset():
    where = ft.create_instance("settings", tracing_on=False)
    ft.enable_event(where, "SCHED", r"sched_wak\(ing\|eup\)")
    ft.enable_events({"irq": []}, where)
    ft.disable_events({"irq": ["softirq_.*"]}, where)
    assert [ft.event_is_enabled(where, "sched", name) for name in ("sched_waking", "all")] == [
        "1",
        "X",
    ]
    assert ft.event_is_enabled(where, "sched", "sched_wakeup_new") == "0"
    assert ft.event_is_enabled(where, "irq") == "X" and ft.event_is_enabled(where, "kmem") == "0"
    ft.set_event_filter("sched", "prio < 9", "sched_waking", where)
    ft.hook2pid([1, 2], True, where)
    ft.set_event_pid(os.getpid(), where)
    assert read("instances/settings/set_event_pid").split() == ["1", "2", str(os.getpid())]
    assert "event-fork" in ft.enabled_options(where) and not ft.option_is_set("none", where)
    assert "softirq_exit" in ft.available_system_events("irq", where)
    ft.hist("sched", "sched_waking", ["pid", "prio"], ["hex", 0]).start(where)
    where.reset()
    files = ["set_event", "set_event_pid", "events/sched/sched_waking/hist", "tracing_on"]
    assert [read(f"instances/settings/{file}") for file in files] == ["", "", "", "1\n"]
    assert read("instances/settings/events/sched/sched_waking/filter") == "none\n"


def test_bad_arguments_raise():
    where, tep = ft.create_instance(), tc.local_tep()
    unknown, event = tep.get_event("no", "such"), tep.get_event("syscalls", EVENT)
    assert (unknown.id(), unknown.name(), unknown.field_names()) == (-1, "(nil)", [])
    bad_filter, kfree = ("sched", "no == 1", "sched_switch", where), tc.tc_event("kmem", "kfree")
    pair = "s", "syscalls", EVENT, "syscalls", EXIT
    for error, message, call, *arguments in [
        (TypeError, "function missing required argument 'dir'", tep.init_local),
        (TypeError, "missing", ft.tracefs_instance),
        (ValueError, "null", ft.create_instance, "a\0b"),
        (ft.tc_error, "incompatible type", ft.tracing_ON, "top"),
        (ft.tc_error, "incompatible type", ft.detach, tep),
        (ft.tc_error, "incompatible type", tep.info, event, event),
        (ft.tc_error, "no_field", ft.synth, *pair, "no_field", "ret"),
        (ft.tc_error, "none of", ft.hist, "kmem", "kmalloc", "ptr", "max"),
        (ft.tc_error, "argv", ft.trace_process, "true"),
        (ft.tc_error, "no_callback", ft.iterate_trace, __name__, "no_callback"),
        (ft.tc_error, "SIGKILL", ft.wait, ["SIGKILL"]),
        (ft.tc_error, "either", ft.user_trace, 1, ["true"]),
        (ft.tep_error, "Failed to get local", tep.init_local, "/none"),
        (ft.tfs_error, "name of an instance", ft.create_instance, "x" * 5000),
        (ft.tfs_error, "name of an instance", ft.find_instance, "../events"),
        (ft.tfs_error, "Failed to enable/disable", ft.enable_event, where, "sched", "["),
        (ft.tfs_error, "Inconsistent", ft.enable_events, {"sched": "all"}),
        (ft.tfs_error, "not available", ft.set_current_tracer, "é"),
        (ft.tfs_error, "Failed to add", ft.set_event_pid, -5, where),
        (ft.tfs_error, "error: Field not found", ft.set_event_filter, *bad_filter),
        (ft.tfs_error, "Failed to register", ft.kprobe("bad", "vfs_read", "$nothing").register),
        (RuntimeError, "Failed to find histogram", tc.find_hist, "no", kfree, {"ptr": "n"}),
    ]:
        with pytest.raises(error, match=message):
            call(*arguments)


def test_a_kept_exception_keeps_no_instance():
    def fail(call):
        where = ft.create_instance()
        with unittest.TestCase().assertRaises((TypeError, ft.tfs_error)) as caught:
            call(instance=where)
        return caught

    kept = fail(ft.enable_option), fail(functools.partial(ft.enable_option, "none"))
    assert kept and not instances()


def test_probes_call_back_with_records_that_can_be_kept(calls):
    where, tep = ft.create_instance(tracing_on=False), tc.local_tep()
    argv = tc.kprobe_add_string_array_arg("argv", 3, usr_space=True, size=6)
    assert list(argv.items())[1] == ("argv1", "+0(+8($arg3)):ustring")
    # A system call's wrapper gets the registers; its second argument is at 104.
    fields = {f"argv{i}": f"+0(+{8 * i}(+104($arg1))):ustring" for i in range(5)}
    probes = [
        tc.tc_kprobe("run", "__x64_sys_execve", fields),
        tc.tc_kretval_probe("back", kernel.FUNCTION),
        tc.tc_eprobe("on", tc.tc_event("syscalls", EVENT), {"n": "$policy:s32"}),
    ]
    tc.short_kprobe_print(tep, probes)
    for probe in probes:
        probe.enable(where)
    ft.trace_process(["workload", "5", "1"], instance=where, **THROUGH)
    event, record = next(call for call in calls if call[0].name() == "on")
    line, info = tep.event_record(event, record), tep.info(*calls[0])
    del tep, probes, probe, where
    gc.collect()
    assert re.fullmatch(r"\d+\.\d{6} workload-\d+ cpu=\d  on: .* n=0", line)
    assert info.startswith(' run: argv0="workload" argv1="5"')
    assert tc.kprobe_parse_record_array_field(*calls[0], "argv") == ["workload", "5", "1"]
    assert values(calls, "on", "n") == [0, 1, 2, 3, 4]
    # A kernel that knows the function's type gives the value a sign.
    assert [n % 2**64 for n in values(calls, "back", "arg1")] == [0, 1, 1, 0, 2**64 - 22]
    assert [r.time() for _, r in calls] == sorted(r.time() for _, r in calls)
    assert event.get_pid(record) != os.getpid() and event.field_names()[-1] == "n"
    with pytest.raises(ft.tep_error):
        event.parse_record_field(record, "none")


def test_how_a_traced_command_ends(calls, monkeypatch):
    where = ft.create_instance("ends")
    ft.enable_event(where, "syscalls", EVENT)
    monkeypatch.delenv("SHELL", raising=False)
    monkeypatch.setenv("COUNT", "3")
    with pytest.warns(RuntimeWarning, match="status 4"):
        ft.trace_shell_process("workload $COUNT; exit 4", instance=where, **THROUGH)
    assert values(calls, EVENT, "policy") == [0, 1, 2]
    with pytest.raises(ft.tfs_error, match="cannot run"):
        ft.trace_process(["/none"], instance=where, **THROUGH)

    def fail(event, record):
        calls.append(event.get_pid(record))
        raise FileNotFoundError("from the callback")

    monkeypatch.setitem(globals(), "callback", fail)
    with pytest.raises(FileNotFoundError, match="from the callback"):
        ft.trace_process(["workload", "9999", "1", "100000"], instance=where, **THROUGH)
    assert not os.path.exists(f"/proc/{calls[-1]}")
    monkeypatch.setitem(globals(), "callback", lambda *both: calls.append(0) or calls.count(0) - 1)
    ft.trace_process(["workload", "9999", "1", "10000"], instance=where, **THROUGH)
    assert calls.count(0) == 2 and not read("instances/ends/set_event_notrace_pid")
    del where
    assert not instances()


def test_readers_return_on_sigint(calls, capsys):
    where = ft.create_instance()
    ft.enable_event(where, "syscalls", EVENT)
    kernel.run("workload 3")
    interrupt_when(lambda: calls)
    ft.iterate_trace(instance=where, **THROUGH)
    assert values(calls, EVENT, "policy") == [0, 1, 2]
    emit(7)
    interrupt_when(lambda: "policy: 7" in sys.stdout.getvalue())
    ft.read_trace(where)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_synthetic_event_outlives_the_probe_on_it(calls):
    where = ft.create_instance(tracing_on=False)
    start = tc.synth_event_item(tc.tc_event("syscalls", EVENT), "common_pid", ["policy"])
    end = tc.synth_event_item(tc.tc_event("syscalls", EXIT), "common_pid", ["ret"])
    sums = [tc.synth_field_sum("both", "__syscall_nr", "__syscall_nr"), "delta_t hd"]
    sums.append(tc.synth_field_delta_start("less", "policy", "ret"))
    synth = tc.tc_synth("pair", tc.synth_field_rename(start, "policy", "n"), end, sums, "pid")
    assert re.match(
        r"synth. event: s32 pid; u64 n; s64 ret; .*\n"
        r"hist. start: hist:keys=common_pid:(__arg_\d+_\d)=policy,.*\n"
        r"hist. end: hist:keys=common_pid:pid=common_pid,__n_\d+_\d=\$\1,.*\.trace\(pair,\$pid,",
        repr(synth),
    )
    bare = ft.synth("bare", "syscalls", EVENT, "syscalls", EXIT, "common_pid", "common_pid", "pid")
    bare.register()
    bare.enable(where)
    probe = tc.tc_eprobe(
        "on", synth, {name: f"${name}:s32" for name in ("less", "both", "delta_T")}
    )
    synth.enable(where)
    probe.enable(where)
    del synth
    ft.trace_process(["workload", "3"], instance=where, **THROUGH)
    assert values(calls, "on", "less") == [0, 0, 1] and set(values(calls, "on", "both")) == {294}
    assert min(values(calls, "on", "delta_T")) > 0 and len(values(calls, "bare", "pid")) == 3
    del probe, bare
    # The kernel changes it for a trigger that reads the time.
    kernel.write("trace_clock", "local")
    assert not read("dynamic_events")


def test_a_histogram_is_found_again():
    definition = "counts", tc.tc_event("syscalls", EVENT), {"policy": "n"}, [], ["policy"]
    made = tc.create_hist(*definition, {"policy": "desc"})
    emit(1)
    made.start()
    emit(2), emit(3), emit(3)
    made.detach()
    del made
    found = tc.find_hist(*definition, {"policy": "desc"})
    assert re.findall(r"policy: +(\d) } hitcount: +(\d)", str(found)) == [("3", "2"), ("2", "1")]
    found.stop()
    found.clear()
    assert "Hits: 0" in found.data() and repr(found).endswith("[paused]") and not found.attached
    found.attach()


def test_a_user_trace_has_calls_and_returns():
    where = ft.create_instance("user")
    user = ft.user_trace(argv=["workload", "3"], follow_libs=True)
    user.add_function("workload_s?ep")
    user.add_ret_function("workload_step")
    user.add_function("sched_setaffinity")
    user.enable(where, wait=True)
    names = re.findall(r"\d: (\w+): \(", read("instances/user/trace"))
    step = "workload_workload_step"
    assert names == ["libc_so_6_sched_setaffinity", *[step, f"r_{step}"] * 3]
    nothing = ft.user_trace(pid=os.getpid())
    nothing.add_function("no_such_function")
    with pytest.raises(ft.tc_error, match="No function"):
        nothing.enable(where)


def test_uprobes_by_pid_and_by_offset(calls):
    where = ft.create_instance("running")
    kernel.started.append(process := subprocess.Popen(["workload", "9999", "1", "5000"]))
    user = ft.user_trace(pid=process.pid)
    user.add_function("workload_step")
    user.enable(where, wait=True, time=200)
    assert f"workload-{process.pid} " in read("instances/running/trace")
    (found,) = ft.available_dynamic_events("uprobe")
    assert (found.system(), found.is_enabled(where)) == (f"tc_uprobes_{process.pid}", "0")
    file, offset = found.address().split(":")
    where = ft.create_instance(tracing_on=False)
    probes = [ft.uprobe("in", file, int(offset, 16), "n=%di:s64")]
    probes.append(ft.uretprobe("out", file, int(offset, 16), "n=$retval:s64"))
    for probe in probes:
        probe.register()
        probe.enable(where)
    ft.trace_process(["workload", "3"], instance=where, **THROUGH)
    assert (values(calls, "in", "n"), values(calls, "out", "n")) == ([0, 1, 2], [0, 2, 4])


def test_the_function_tracer_calls_back(calls):
    where, tep = ft.create_instance("calls", tracing_on=False), tc.local_tep()
    kernel.write("instances/calls/set_ftrace_filter", kernel.FUNCTION)
    ft.set_current_tracer("function", where)
    assert ft.get_current_tracer(where) == "function" in ft.available_tracers(where)
    ft.trace_process(["workload", "2"], instance=where, **THROUGH)
    assert [tep.info(*call).split()[:2] for call in calls] == [["function:", kernel.FUNCTION]] * 2


def test_the_error_log_and_another_folder():
    assert ft.error_log() == "(nil)"
    with pytest.raises(OSError):
        kernel.write("kprobe_events", "p:bad vfs_read $nothing", "a")
    assert "$nothing" in ft.error_log()
    ft.clear_error_log()
    ft.set_dir("/tmp")
    with pytest.raises(ft.tfs_error, match="/tmp is not tracefs"):
        ft.tracing_OFF()
    assert ft.dir() == "/tmp"
    ft.set_dir()
    assert ft.dir() == str(kernel.T)


def test_waiting():
    quick, slow = subprocess.Popen(["true"]), subprocess.Popen(["sleep", "60"])
    kernel.started += [quick, slow]
    start = time.monotonic()
    ft.wait([], [quick.pid])
    assert not os.path.exists(f"/proc/{quick.pid}")
    interrupt_when(lambda: signal.getsignal(signal.SIGINT) is not signal.default_int_handler)
    ft.wait(["sigint"], [slow.pid])
    assert slow.poll() is None
    ft.wait(pids=[slow.pid], kill=True, time=200)
    assert slow.wait() == -signal.SIGTERM and 0.2 < time.monotonic() - start < 30


def test_sigterm_leaves_nothing_behind():
    code = f"""
import signal, tracecruncher.ftracepy as ft, tracecruncher.ft_utils as tc
kept = ft.create_instance(), tc.tc_kretval_probe("ended", "{kernel.FUNCTION}")
kept[1].enable()
signal.raise_signal(signal.SIGTERM)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (result.returncode, result.stderr) == (128 + signal.SIGTERM, b"")

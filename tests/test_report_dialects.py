"""Built traces for the dialects of a report that no recording has."""

import random
import struct

import pytest

import reports
from tracebuilder import Trace

pytestmark = pytest.mark.debian12

KERNEL = 0xFFFFFFFF81000000
FUNCTIONS = ["alpha", "beta", "gamma", "delta", "alpha", "epsilon", "end"]
LONG = "unsigned long"
GRAPH_EXIT = f"{LONG} func; int depth; unsigned int overrun; u64 calltime; u64 rettime"
REPEATS = f"{LONG} ip; {LONG} parent_ip; u16 count; u16 top_delta_ts; u32 bottom_delta_ts"
NESTED = "u32 exit_code; u64 exit_info1; u64 exit_info2; u32 exit_int_info; u32 exit_int_info_err"
MMU_PAGE = "u64 gfn; u32 role; u32 root_count; bool unsync"


def with_symbols(**options):
    trace = Trace(**options)
    base = KERNEL % (1 << 8 * trace.long_size)
    trace.symbols = {base + 0x100 * i: name for i, name in enumerate(FUNCTIONS)}
    trace.comms = {1: "init"}
    return trace, base


def same(trace, tmp_path, *flags):
    """The report, which must be trace-cmd's to the last byte."""
    path = trace.write(tmp_path / "t.dat", version=6)
    text = reports.ours(*flags, path)
    assert text == reports.theirs(*flags, path)
    return text


def after_times(trace, tmp_path, *flags):
    text = reports.ours(*flags, trace.write(tmp_path / "t.dat"))
    return [line.partition(": ")[2] or line for line in text.splitlines()[1:]]


@pytest.mark.parametrize(("long_size", "big_endian"), [(8, False), (4, False), (8, True)])
def test_tracers(tmp_path, long_size, big_endian):
    trace, base = with_symbols(long_size=long_size, big_endian=big_endian)
    trace.define("ftrace:func_repeats", REPEATS, id=20)
    trace.define("ftrace:raw_data", "unsigned int id; char buf[]", id=21)
    rng = random.Random(1)
    for i in range(600):
        ip, parent = (rng.choice([base + rng.randrange(0x600)] * 9 + [0x40]) for _ in range(2))
        if i % 7:
            trace.add("function", 10**9 + i * 999, i % 2, ip=ip, parent_ip=parent)
        else:
            counts = {"count": i, "bottom_delta_ts": 12345}
            trace.add(
                "func_repeats", 10**9 + i * 999, i % 2, fields=counts, ip=ip, parent_ip=parent
            )
    trace.add("kernel_stack", 2 * 10**9, size=9, caller=[base + 0x104, 0x1234] * 4 + [base])
    if long_size == 8:  # For a smaller one, trace-cmd prints bytes twice.
        trace.add("raw_data", 2 * 10**9, id=42, buf=b"\x01\xfe\x03\x04\x05\x06\x07\x08\x09\x0a\x0b")
    same(trace, tmp_path, "-t")
    assert "function:" + " " * (13 + 2 * 3) + "gamma\n" in same(trace, tmp_path)


def test_timers_memory_futexes_and_tlbs(tmp_path):
    trace, base = with_symbols()
    trace.define(
        "timer:hrtimer_start", "void * hrtimer; void * function; s64 expires; s64 softexpires"
    )
    trace.define("timer:hrtimer_expire_entry", "void * hrtimer; s64 now; void * function")
    trace.define("tlb:tlb_flush", f"int reason; {LONG} pages")
    arguments = "; ".join(
        f"u64 {name}" for name in ["uaddr", "op", "val", "utime", "uaddr2", "val3"]
    )
    trace.define("syscalls:sys_enter_futex", f"int __syscall_nr; {arguments}")
    for name in ["kfree", "kmalloc", "kmalloc_node", "kmem_cache_alloc", "kmem_cache_alloc_node"]:
        trace.define(f"kmem:{name}", f"{LONG} call_site; int bytes")
        trace.add(name, 1, call_site=base + 0x11C, bytes=8)
        trace.add(name, 1, call_site=5)
    for function in base + 0x200, 0x77:
        trace.add("hrtimer_start", 2, hrtimer=0xC0DE, function=function, expires=90, softexpires=8)
        trace.add("hrtimer_expire_entry", 2, now=90, function=function)
    for reason in range(6):
        trace.add("tlb_flush", 3, reason=reason, pages=2**64 - 1 if reason else 1)
    for op in [*range(16), 129, 256 + 9, 128 + 256]:
        trace.add("sys_enter_futex", 4, op=op, uaddr=0x601040, val=1, utime=2**40, uaddr2=3, val3=4)
    assert "op=FUTEX_WAKE|FUTEX_PRIVATE_FLAG uaddr=0x00601040 val=1" in same(trace, tmp_path)


def kvm_trace():
    trace = Trace()
    trace.define("kvm:kvm_entry", f"unsigned int vcpu_id; {LONG} rip")
    trace.define(
        "kvm:kvm_exit", f"u32 exit_reason; {LONG} guest_rip; u32 isa; u64 info1; u64 info2"
    )
    trace.define("kvm:kvm_nested_vmexit", f"u64 rip; {NESTED}; u32 isa")
    trace.define("kvm:kvm_nested_vmexit_inject", f"{NESTED}; u32 isa")
    trace.define(
        "kvm:kvm_emulate_insn", "u64 rip; u32 csbase; u8 len; u8 insn[15]; u8 flags; u8 failed"
    )
    for pid, rip in (7, KERNEL + 0x104), (7, KERNEL), (7, 0xFFF0), (8, KERNEL):
        trace.add("kvm_entry", 1, 0, pid, vcpu_id=3, rip=rip)
        trace.add("kvm_exit", 1, 0, pid, exit_reason=12, isa=1, guest_rip=rip, info1=10, info2=11)
        trace.add("kvm_nested_vmexit", 1, 0, pid, rip=rip, exit_code=0x78, isa=2, exit_info2=255)
        trace.add("kvm_nested_vmexit_inject", 1, 0, pid, exit_code=1, isa=1, exit_int_info=17)
        trace.add("kvm_emulate_insn", 1, 0, pid, rip=rip, len=2, insn=[15, 48], failed=pid - 7)
    return trace


def test_kvm(tmp_path):
    trace, rng = kvm_trace(), random.Random(2)
    for isa in range(4):
        for reason in [*range(0xA0), *range(0x3FF, 0x405), 0xFFFFFFFF]:
            trace.add("kvm_exit", 2, exit_reason=reason, isa=isa)
    trace.define("kvmmmu:kvm_mmu_get_page", f"{MMU_PAGE}; bool created")
    for name in "sync", "unsync", "zap", "prepare_zap":
        trace.define(f"kvmmmu:kvm_mmu_{name}_page", MMU_PAGE)
        for i in range(20):
            page = {"gfn": 31, "role": rng.getrandbits(rng.choice([16, 32])), "unsync": i % 2}
            trace.add(f"kvm_mmu_{name}_page", 3, root_count=i, **page)
            trace.add("kvm_mmu_get_page", 3, created=i // 2 % 2, **page)
    assert "reason HLT rip 0xfff0 info a b" in same(trace, tmp_path)


def test_kvm_names_the_functions_of_a_traced_guest(tmp_path):
    host, (guest, _) = kvm_trace(), with_symbols()
    host.trace_id(1)
    host.guest("guest", 2, [6, 7])
    guest.trace_id(2)
    guest.add("function", 5, ip=KERNEL)
    inputs = "-i", host.write(tmp_path / "host.dat"), "-i", guest.write(tmp_path / "guest.dat")
    assert " rip 0xffffffff81000104 beta+0x4 info" in reports.assert_same(*inputs)


def test_kvm_of_older_kernels(tmp_path):
    trace = Trace()
    trace.define("kvm:kvm_exit", f"u32 exit_reason; {LONG} guest_rip")
    trace.add("kvm_exit", 1, exit_reason=10, guest_rip=16)
    assert reports.bodies(same(trace, tmp_path)) == ["reason CPUID rip 0x10"]
    trace.define("kvm:kvm_entry", "unsigned int vcpu_id", '"vcpu %u", REC->vcpu_id')
    trace.add("kvm_entry", 2, vcpu_id=1)
    assert after_times(trace, tmp_path)[1].split() == ["kvm_entry:", "vcpu", "1"]


@pytest.mark.parametrize("fields", ["bool assoc; u16 aid; u8 dtimper; u32 basic_rates", "u32 cts"])
def test_wifi(tmp_path, fields):
    trace = Trace()
    names = "char wiphy_name[32]; int vif_type; __data_loc char[] vif_name"
    event = trace.define("mac80211:drv_bss_info_changed", f"{names}; {fields}")
    values = {field.name: 1 + i for i, field in enumerate(event.fields[3:])}
    trace.add(event.name, 1, wiphy_name="phy0", vif_name="wlan0", vif_type=2, **values)
    assert " phy0 vif:wlan0(2)\n" in same(trace, tmp_path)


def test_scheduler_values_that_trace_cmd_gets_wrong(tmp_path):
    trace = Trace()
    for state in 0, 0x100, 0x80, 0x10, 0x20, 0x40, 3:
        trace.switch(1, 0, (4194303, "sixteen-letters!"), (9, "b"), state)
    trace.add("sched_wakeup", 2, fields={"pid": 9, "comm": "b", "prio": -1, "target_cpu": 1024})
    found = reports.bodies(reports.ours(trace.write(tmp_path / "t.dat")))
    assert found == [
        *(
            f"sixteen-letters!:4194303 [120] {s} ==> b:9 [120]"
            for s in ["R", "R", "I", "X", "Z", "P", "S|D"]
        ),
        "b:9 [-1] CPU:1024",
    ]


def test_a_stack_ends_where_its_size_says(tmp_path):
    trace, base = with_symbols()
    trace.add("kernel_stack", 1, size=1, caller=[base, base + 0x100])
    found = reports.bodies(reports.ours(trace.write(tmp_path / "t.dat")))
    assert found == ["<stack trace >\n=> alpha (ffffffff81000000)"]


def graph(**options):
    trace, base = with_symbols(**options)
    trace.define("ftrace:funcgraph_entry", f"{LONG} func; int depth", id=11)
    trace.define("ftrace:funcgraph_exit", GRAPH_EXIT, id=10)
    return trace, base


def test_graph_durations(tmp_path):
    trace, base = graph()
    durations = [7, 1234, *(10**power + more for power in range(4, 12) for more in (0, 1))]
    for duration in durations:
        trace.add("funcgraph_entry", 1, func=base, depth=1)
        trace.add("funcgraph_exit", 1, func=base, depth=1, calltime=5, rettime=5 + duration)
    trace.add("funcgraph_entry", 1, func=0x1234, depth=40)
    trace.add("funcgraph_exit", 1, func=base + 0x100, rettime=10**7)
    same(trace, tmp_path)
    found = after_times(trace, tmp_path, "--kernel")
    assert found[0:2] == ["  0.007 us    |    alpha();", "  1.234 us    |    alpha();"]
    assert [line[:14] for line in found[3:15:2]] == [
        "+ 10.001 us   ",
        "! 100.001 us  ",
        "# 1000.001 us ",
        "* 10000.00 us ",
        "@ 100000.0 us ",
        "$ 1000000 us  ",
    ]
    assert found[-1] == "# 10000.00 us |  } /* beta */"


@pytest.fixture(scope="module")
def long_graph(tmp_path_factory):
    """Enough for many batches, in two buffers. Nearly every call is a leaf."""
    trace, base = graph(cpus=3)
    trace.instance("other")
    rng, ts = random.Random(3), 0
    for i in range(150_000):
        cpu, buffer = i % 3, "other" if i % 1000 == 0 else ""
        call = {"buffer": buffer, "func": base + 0x100 * rng.randrange(6), "depth": i % 5}
        ts += 10
        trace.add("funcgraph_entry", ts, cpu, 1 + cpu, **call)
        # The other buffer's calls stay open for many lines, and some overlap another CPU's next.
        length = 9000 if buffer else rng.choice([5] * 9 + [15])
        trace.add("funcgraph_exit", ts + length, cpu, 1 + cpu, rettime=i, **call)
    return trace.write(tmp_path_factory.mktemp("graph") / "graph.dat", version=6)


@pytest.mark.parametrize("flags", [[], ["--ts-diff", "-t"]])
def test_leaves_fold_across_batches(long_graph, flags):
    text = reports.theirs(*flags, long_graph)
    assert text.count("();") > 100_000 and text.count("() {") > 100
    for threads in 1, 3:
        assert reports.ours(*flags, long_graph, "--threads", threads) == text


def test_the_kernel_folds_whatever_other_cpus_do(long_graph):
    text = reports.ours("--kernel", long_graph)
    assert text.count("();\n") == 150_000 == text.count("\n") - 1


def test_a_call_is_not_folded_across_cpus_or_a_gap(tmp_path):
    trace, base = graph()
    trace.add("funcgraph_entry", 1, 0, 0, func=base)
    trace.add("funcgraph_exit", 2, 1, 0, func=base)
    trace.add("funcgraph_entry", 3, 1, 0, func=base)
    trace.gap(1, 5)
    trace.add("funcgraph_exit", 4, 1, 0, func=base)
    trace.add("funcgraph_entry", 5, 1, 0, func=base)
    ends = [line.rpartition("  ")[2] for line in after_times(trace, tmp_path)]
    assert ends == ["alpha() {", "}", "alpha() {", "CPU:1 [5 EVENTS DROPPED]", "}", "alpha() {"]


def test_what_the_kernel_prints_by_code_of_its_own(tmp_path):
    """The wanted lines follow kernel/trace/trace_output.c of Linux 6.12."""
    trace, base = with_symbols()
    trace.strings = {0x5000: "%d apples\n", 0x6000: "plain\n"}
    handover = "u32 prev_pid; u32 next_pid; u32 next_cpu; u8 prev_prio; u8 prev_state; u8 next_prio"
    counts = "; ".join(f"u32 {name}_count" for name in ["hw", "nmi", "irq", "softirq", "thread"])
    hwlat = "u64 duration; u64 outer_duration; u64 nmi_total_ts; s64 tv_sec; long tv_nsec"
    for name, fields in {
        "func_repeats": REPEATS,
        "raw_data": "unsigned int id; char buf[]",
        "wakeup": f"{handover}; u8 next_state",
        "context_switch": f"{handover}; u8 next_state",
        "hwlat": f"{hwlat}; u32 nmi_count; u32 seqnum; u32 count",
        "osnoise": f"u64 noise; u64 runtime; u64 max_sample; {counts}",
        "timerlat": "u32 seqnum; int context; u64 timer_latency",
        "branch": "u32 line; char func[31]; char file[21]; char correct; char constant",
    }.items():
        trace.define(f"ftrace:{name}", fields)
    cases = [
        ("function", {"ip": base + 4, "parent_ip": base + 0x104}, "alpha <-beta"),
        ("function", {"ip": 0x12}, "0x00000012"),
        (
            "func_repeats",
            {"ip": base, "parent_ip": base, "count": 3, "bottom_delta_ts": 1000},
            "alpha <-alpha (repeats: 3, last_ts:     0.999999)",
        ),
        ("bprint", {"ip": base, "fmt": 0x5000, "buf": [3]}, "alpha: 3 apples"),
        ("bputs", {"ip": 0, "str": 0x6000}, "0: plain"),
        ("raw_data", {"id": 42, "buf": b"\x01\xfe\x03"}, "# 2a buf: 01 fe 03 00"),
        (
            "wakeup",
            {"prev_pid": 5, "prev_prio": 120, "next_pid": 1, "next_cpu": 2, "next_state": 2},
            "       5:120:R   + [002]       1:  0:D init",
        ),
        ("context_switch", {"prev_state": 8}, "       0:  0:I ==> [000]       0:  0:R <idle>"),
        (
            "hwlat",
            {"seqnum": 1, "duration": 12, "outer_duration": 14, "tv_sec": 9, "count": 2},
            "#1     inner/outer(us):   12/14    ts:9.000000000 count:2",
        ),
        (
            "hwlat",
            {"nmi_count": 2, "nmi_total_ts": 7},
            "#0     inner/outer(us):    0/0     ts:0.000000000 count:0 nmi-total:7 nmi-count:2",
        ),
        (
            "osnoise",
            {"runtime": 10**6, "noise": 190, "max_sample": 9, "irq_count": 1007},
            "1000000        190  99.98100       9      0      0   1007      0      0",
        ),
        (
            "timerlat",
            {"seqnum": 1, "context": 1, "timer_latency": 11700},
            "#1     context thread timer_latency     11700 ns",
        ),
        ("branch", {"line": 7, "func": "f", "file": "a.c"}, "[ MISS ] f:a.c:7"),
    ]
    for name, fields, _ in cases:
        trace.add(name, 10**9, fields=fields)
    assert after_times(trace, tmp_path, "--kernel") == [wanted for _, _, wanted in cases]


@pytest.mark.parametrize("flags", ["", "--kernel", "-l -w -R", "-w -I --pid 1"])
def test_records_that_are_cut_or_random_print_a_line_each(tmp_path, flags):
    trace, rng = kvm_trace(), random.Random(4)
    trace.symbols = with_symbols()[0].symbols
    trace.define("ftrace:funcgraph_entry", f"{LONG} func; int depth")
    trace.define("ftrace:funcgraph_exit", GRAPH_EXIT)
    trace.define("ftrace:func_repeats", REPEATS)
    trace.define("ftrace:raw_data", "unsigned int id; char buf[]")
    trace.define(
        "syscalls:sys_enter_futex", "u64 uaddr; u8 op; u8 val; u8 utime; u8 uaddr2; u8 val3"
    )
    trace.define("kmem:kfree", "char call_site[8]")
    ids = sorted({format.id for format in trace.formats.values()} | {999})
    for id in ids:
        for size in [*range(0, 72, 4)] * 3:
            noise = rng.choice([rng.randbytes(size), b"\xff" * size, b"\x7f" * size])
            trace.ring(1).event(10, struct.pack("<HBBi", id, 0, 0, 1) + noise)
    text = reports.ours(*flags.split(), trace.write(tmp_path / "t.dat"))
    assert text.count("     0.000000: ") >= len(ids) * 54

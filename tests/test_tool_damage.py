"""Payloads and notes of any content give rows or an error, and never a control code."""

import random
import re
import struct

import pytest

from snooping import replay
from tracebuilder import Option, Trace

BLOCK = "dev_t dev; u8 sector; u8 nr_sector; char rwbs[2]; __data_loc char[] comm"
EVENTS = {
    **{f"block:block_rq_{step}": BLOCK for step in ("insert", "issue", "requeue", "complete")},
    **{f"block:block_{step}": BLOCK for step in ("getrq", "rq_merge", "bio_frontmerge")},
    **{f"syscalls:sys_enter_{call}": "u8 pid; char sig[3]" for call in ("kill", "openat")},
    **{f"syscalls:sys_exit_{call}": "int ret" for call in ("kill", "openat")},
    "raw_syscalls:sys_enter": "long id",
    "p:opensnoop_path": "__data_loc char[] path",
    "p:execsnoop_stack": "u8 argc; u64 bytes0[2]",
    "p:execsnoop_argv": "u8 p0; __data_loc char[] s0; u8 p1; char s1[4]",
    "p:tcpretrans_tlp": "u8 skaddr; u8 dport; u32 saddr; int state",
    "p:tcpretrans_tlp_end": "int nothing",
    "tcp:tcp_retransmit_skb": "u8 skaddr; __data_loc u8[] saddr_v6; u8 daddr[4]; long state",
}
TOOLS = ["iosnoop -Qst", "iolatency -uDT", "bitesize -D", "opensnoop", "killsnoop -s"]
TOOLS += ["execsnoop -r", "syscount -cv", "tcpretrans -ls"]


def noise(seed, tool):
    rng, trace = random.Random(seed), Trace()
    for name, fields in EVENTS.items():
        trace.define(name, fields)
    ids = sorted({format.id for format in trace.formats.values()})
    for ts in range(1, 6000):
        body = bytes(rng.choices(b"\0\0\0\0\0\0\1\10\14\33\n\xffR", k=4 * rng.randrange(12)))
        head = struct.pack("<HHi", rng.choice(ids), 0, rng.randrange(3))
        trace.ring(rng.randrange(2)).event(ts * 10**6, head + body)
    pieces = ["1 ", "3 ", "2 ", "0 ", "4294967296 ", "\n", "\x1b", "9223372036854775807 "]
    notes = ["tracemill 0", "tool", tool]
    for name in ("threads", "partitions", "tool_samples", "tool_disks")[: 2 * seed]:
        notes += [name, "60\n" + "".join(rng.choices(pieces, [9, 9, 9, 9, 1, 1, 1, 1], k=200))]
    trace.option(Option.VERSION, "\0".join(notes))
    return trace


@pytest.mark.parametrize("line", TOOLS)
def test_noise(line):
    for seed in range(3):
        trace = noise(seed, line.split()[0])
        for form in [], ["--json"]:
            result = replay(trace, *line.split(), *form, status=(0, 1) if seed else 0)
            assert result.stdout or seed
            assert not re.search(
                "[\0-\t\v-\x1f\x7f-\x9f\udc80-\udcff]", result.stdout + result.stderr
            )

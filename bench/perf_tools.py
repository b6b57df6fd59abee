"""The tools beside Debian's perf-tools-unstable with gawk, in a guest with Linux 6.1.

A tool's CPU time is that of its control group, from its start to its exit; `start s` is the part
before the workload, and `work s` is how long that took. Under QEMU the ratios mean more than the
times.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import support

READS = "dd if=/dev/vdb of=/dev/null iflag=direct bs=4k count=60000"
KILLS = "perl -e 'for (1..40) { kill 0, 1 for 1..25000; select undef, undef, undef, 0.03 }'"
# A tool with its flags, its workload, and the least that the ratio of CPU times may be.
CASES = [
    ("iosnoop", READS, 5),
    ("iolatency", READS, 5),
    ("opensnoop", "perl -e 'open F, q(/etc/passwd) for 1..20000'", 5),
    ("killsnoop", "perl -e 'kill 0, 1 for 1..50000'", 5),
    ("tpoint syscalls:sys_enter_kill", KILLS, 5),
    ("functrace __x64_sys_kill", KILLS, 5),
]
SCRIPT = """
cp /job/tracemill /scratch; cd /scratch; mount -t cgroup2 none /sys/fs/cgroup; set -m
ln -sf /usr/bin/gawk /etc/alternatives/awk; cat /usr/bin/{gawk,perl,dd} >/dev/null
# The scripts use the top buffer, and would save time by losing events.
echo 65536 > /sys/kernel/tracing/buffer_size_kb
work() { local start=$EPOCHREALTIME; eval "$1" 2>/dev/null; took=$start,$EPOCHREALTIME; }
used() { sed -n 's/^usage_usec //p' $group/cpu.stat; }
measure() {
  group=$(mktemp -d -p /sys/fs/cgroup); rm -f out
  (echo 0 > $group/cgroup.procs; exec $2 > out 2>errors) 2>/dev/null &
  until [ -s out ]; do sleep 0.1; done; sleep 1; before=$(used); work "$3"
  # Until it has caught up.
  last=0; while now=$(used); ((now - last > 100000)); do last=$now; sleep 0.5; done
  kill -INT -- -$!; wait 2>/dev/null
  echo "$1,$(used),$before,$took,$(wc -l < out)" >> /job/results
}
alone() { work "$2"; echo "$1,0,0,$took,0" >> /job/results; }
"""
ROW = "{:<10} {:>7}  {:>6} {:>7} {:>7} {:>7}  {:>16} {:>7} {:>7} {:>7}  {:>6}  {}"
HEADINGS = "tool,alone s,cpu s,start s,work s,lines,perf-tools cpu s,start s,work s,lines,ratio,"


def measure(folder: Path, cases: list[tuple[str, str, int]]) -> list[tuple[float, ...]]:
    """A row's four cells: for the workload alone, with ours and with theirs in turn."""
    shutil.copy(support.COMMAND, folder)
    lines = []
    for tool, workload, _ in cases:
        name, _, flags = tool.partition(" ")
        lines.append(f'alone {name} "{workload}"')
        for program in f"./tracemill {name}", f"{name}-perf":
            lines.append(f'measure {name} "{program} {flags}" "{workload}"')
    (folder / "script").write_text(SCRIPT + "\n".join(lines))
    subprocess.run([support.ROOT / "tools/setup", "record"], check=True)
    subprocess.run(
        [support.ROOT / "tools/guest", "-t", "900", folder, folder / "script"], check=True
    )
    results = [line.split(",") for line in (folder / "results").read_text().splitlines()]
    return [
        (int(cpu) / 1e6, int(before) / 1e6, float(end) - float(start), int(count))
        for _, cpu, before, start, end, count in results
    ]


def run() -> bool:
    """Returns whether a "must" was missed. PERF_TOOLS, such as "iosnoop,killsnoop", picks some."""
    names = os.environ.get("PERF_TOOLS")
    cases = [case for case in CASES if not names or case[0].split()[0] in names.split(",")]
    with tempfile.TemporaryDirectory() as folder:
        results = measure(Path(folder), cases)
    print(ROW.format(*HEADINGS.split(",")).rstrip())
    missed = False
    for place, (tool, _, must) in enumerate(cases):
        alone, ours, theirs = results[3 * place : 3 * place + 3]
        cells = [
            cell
            for *seconds, lines in (ours, theirs)
            for cell in (*(f"{value:.2f}" for value in seconds), lines)
        ]
        ratio = theirs[0] / ours[0]
        misses = ["MISSED: CPU time"] * (ratio < must)
        misses += ["MISSED: slows the workload more"] * (ours[2] > theirs[2])
        missed |= bool(misses)
        notes = f"{ratio:.1f}", "; ".join(misses)
        print(ROW.format(tool.split()[0], f"{alone[2]:.2f}", *cells, *notes).rstrip())
    return missed

"""`tracemill record` beside `trace-cmd record`, in a guest: CPU time, and events lost.

Each recorder runs a command that only waits, so its time leaves out the workload's. Under QEMU the
ratios mean more than the times.
"""

import shutil
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import support

RUNS = 5
EVENT = "syscalls:sys_enter_sched_get_priority_min"
# A name, the flags of both recorders, the workload, and the events that it is known to make.
CASES = [
    ("idle", f"-e {EVENT}", "true", 0),
    ("syscalls", f"-b 8192 -e {EVENT}", "./workload 1000000 2", 2_000_000),
    ("scheduler", "-b 8192 -e sched", "hackbench -g 2 -f 10 -l 300", 0),
    ("small buffer", f"-b 32 -e {EVENT}", "./workload 100000 8", 800_000),
]
SCRIPT = """
cp /job/{tracemill,workload} /scratch; cd /scratch; mkfifo ready done; TIMEFORMAT='%U %S'
measure() {
  rm -f t.dat
  { time $2 record -o t.dat $3 sh -c 'echo > ready; read line < done' >/dev/null 2>&1; } 2>time &
  read < ready; $4 >/dev/null; echo > done; wait
  events=$(./tracemill info t.dat 2>/dev/null | awk '$1 == "events" {print $2}')
  echo "$1,${2#./},$(tr ' ' , < time),$events,$(stat -c %s t.dat)" >> /job/results
}
trace-cmd record -e sched_switch -o t.dat true >/dev/null 2>&1
"""
ROW = "{:<13} {:>6} {:>9} {:>7} {:>6}   {:>15} {:>9} {:>7} {:>6}   {:>5}  {}"
HEADINGS = "record,cpu s,events,lost,MB,trace-cmd cpu s,events,lost,MB,ratio,"


def measure(folder: Path) -> dict[tuple[str, str], list[float]]:
    """By case and program, the medians of CPU time, events and bytes."""
    shutil.copy(support.COMMAND, folder)
    shutil.copy(support.BUILD / "tests/c/workload", folder)
    lines = [
        f"measure '{name}' {program} '{flags}' '{workload}'"
        for name, flags, workload, _ in CASES
        for program in ["./tracemill", "trace-cmd"] * RUNS
    ]
    (folder / "script").write_text(SCRIPT + "\n".join(lines))
    subprocess.run([support.ROOT / "tools/setup", "record"], check=True)
    subprocess.run(
        [support.ROOT / "tools/guest", "-t", "1800", folder, folder / "script"], check=True
    )
    runs = defaultdict(list)
    for line in (folder / "results").read_text().splitlines():
        name, program, user, system, events, size = line.split(",")
        runs[name, program].append((float(user) + float(system), float(events), float(size)))
    return {key: [*map(statistics.median, zip(*rows, strict=True))] for key, rows in runs.items()}


def run() -> bool:
    """Returns whether a "must" was missed: no more CPU time, and no more lost."""
    with tempfile.TemporaryDirectory() as folder:
        results = measure(Path(folder))
    print(ROW.format(*HEADINGS.split(",")).rstrip())
    missed = False
    for name, _, _, written in CASES:
        ours, theirs = results[name, "tracemill"], results[name, "trace-cmd"]
        cells = [
            cell
            for seconds, events, size in (ours, theirs)
            for cell in (
                *(f"{seconds:.2f}", f"{events:.0f}"),
                *(f"{written - events:.0f}" * bool(written), f"{size / 1e6:.1f}"),
            )
        ]
        ratio = theirs[0] / ours[0]
        misses = ["MISSED: speed"] * (ratio < 1)
        misses += ["MISSED: loss"] * bool(written and ours[1] < theirs[1])
        missed |= bool(misses)
        notes = "; ".join(misses + ["below the aim"] * (ratio < 2))
        print(ROW.format(name, *cells, f"{ratio:.2f}", notes).rstrip())
    return missed

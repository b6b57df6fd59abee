"""Plot how long woken tasks wait for a CPU, and point KernelShark at the longest wait.

tracemill record -e sched_waking -e sched_switch -o trace.dat sleep 5
python worst_wakeup.py trace.dat [COMM]
kernelshark -s worst_wakeup.json
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tracemill

trace = tracemill.open(sys.argv[1])
wakings = trace.table("sched_waking", columns=["common_ts", "common_cpu", "pid", "comm"])
switches = trace.table("sched_switch", columns=["common_ts", "common_cpu", "prev_pid", "next_pid"])
woken = wakings.to_pandas().set_axis(["woken", "waker_cpu", "pid", "comm"], axis=1)
changes = switches.to_pandas().set_axis(["ts", "cpu", "prev", "next"], axis=1)

# A wait lasts until the task's next switch. If that takes it off a CPU, it was running already.
moves = pd.concat(
    changes.assign(pid=changes[side], runs=side == "next") for side in ("prev", "next")
)
moves = moves.sort_values("ts", kind="stable").astype({"ts": "Int64", "cpu": "Int32"})
moves["key"] = moves.ts.astype("int64")
waits = pd.merge_asof(woken, moves, left_on="woken", right_on="key", by="pid", direction="forward")
waits = waits[waits.runs.eq(True)].drop_duplicates(["pid", "ts"], keep="last")
if len(sys.argv) > 2:
    waits = waits[waits.comm == sys.argv[2]]
# Where events were lost, the true end may be missing.
losses = trace.losses()
for start, end in zip(np.ma.filled(losses["start_ts"], 0), losses["end_ts"], strict=True):
    waits = waits[(waits.ts <= start) | (waits.woken >= end)]
if waits.empty:
    sys.exit("no task was woken and then ran")

waits["ns"] = (waits.ts - waits.woken).astype("int64")
worst = waits.loc[waits.ns.idxmax()]
print(f"{len(waits)} wake-ups; {worst.comm}-{worst.pid} waited longest: {worst.ns} ns")

figure = Figure()
axes = figure.subplots(subplot_kw={"xlabel": "wait (µs)", "ylabel": "wake-ups"})
axes.hist(waits.ns / 1000, bins=100, log=True)
figure.savefig("worst_wakeup.png")

trace.kernelshark_session(
    "worst_wakeup.json",
    start=worst.woken - worst.ns,
    end=worst.ts + worst.ns + 1,
    cpu_plots=[worst.waker_cpu, worst.cpu],
    task_plots=[worst.pid],
    markers=[worst.woken, worst.ts],
    force=True,
)

"""What `make demo` shows: demo.py COMMAND OUT"""

import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np

import tracemill

TRACE = "tests/traces/x86_64-6.12-all-events.dat"
QUERY = """\
select comm as task, count(*) as runs, round(sum(ns) / 1e6, 2) as cpu_ms
from (select next_comm as comm, next_pid as pid,
             lead(common_ts) over (partition by common_cpu order by common_ts) - common_ts as ns
      from '{folder}/sched_switch.parquet')
where pid != 0 group by task order by cpu_ms desc limit 8"""


def run(command: str, *arguments: str, lines: int = 16) -> None:
    print(f"\n$ tracemill {' '.join(arguments)}", flush=True)
    output = subprocess.check_output([command, *arguments], text=True).splitlines()
    for line in output[:lines] + ["..."] * (len(output) > lines):
        print(line)


def main(command: str, folder: str) -> None:
    run(command, "info", TRACE)
    run(command, "convert", TRACE, "--to", "parquet", "-o", folder, "--force")
    print(f"{len(list(Path(folder).glob('*.parquet')))} Parquet files, one for each event")

    query = QUERY.format(folder=folder)
    print(f"\nWho had the CPU? DuckDB, on those files:\n\n{query}")
    duckdb.sql(query).show()

    print("Who asked the kernel for most memory? NumPy, straight from the trace:\n")
    print('>>> table = tracemill.open(TRACE).table("kmalloc")')
    with tracemill.open(TRACE) as trace:
        table = trace.table("kmalloc")
    tasks, task_of_row = np.unique(table["common_comm"], return_inverse=True)
    sizes = np.bincount(task_of_row, weights=table["bytes_alloc"])
    for i in np.argsort(-sizes)[:5]:
        bar = "#" * round(40 * sizes[i] / sizes.max())
        print(f"{tasks[i]:>16} {sizes[i] / 1024:7.0f} KiB {bar}")


if __name__ == "__main__":
    main(*sys.argv[1:])

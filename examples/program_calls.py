"""Count and time the calls of a program's own functions, with uprobes. Run it as root.

python program_calls.py 'parse_*' ./program ARGUMENT...
"""

import sys

import numpy as np

import tracemill
from tracemill.control import symbols

pattern, *command = sys.argv[1:]
functions = symbols(command[0], pattern)
probes = [
    f"{kind}:{kind}{number} {command[0]}:{function}"
    for number, function in enumerate(functions)
    for kind in "pr"
]
with tracemill.record(probes=probes, command=command, only_command=True, follow=True) as session:
    session.wait()

for number, function in enumerate(functions):
    calls, returns = (session.trace.table(f"{kind}{number}")["common_ts"] for kind in "pr")
    # However they nest, the durations add up to this, if every call has returned.
    total = f"{np.sum(returns - calls)} ns" if len(calls) == len(returns) else "unfinished"
    print(f"{function}: {len(calls)} calls, {total}")

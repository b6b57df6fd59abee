"""Time a command's openat() calls with a synthetic event, which the kernel makes. Run it as root.

python slow_opens.py ls /tmp
"""

import sys

import numpy as np

import tracemill

session = tracemill.record(command=sys.argv[1:], only_command=True, follow=True)
session.synthetic(
    "open_time",
    start="sys_enter_openat",
    end="sys_exit_openat",
    key="common_pid",
    fields=["ns=end.common_timestamp-start.common_timestamp", "result=end.ret"],
)
with session:
    session.wait()

opens = session.trace.table("open_time")
print(f"{len(opens)} calls, of which {(opens['result'] < 0).sum()} failed")
for percent in (50, 99, 100) if len(opens) else ():
    print(f"{percent:3}% took at most {np.percentile(opens['ns'], percent):.0f} ns")

"""Print the files that a command opens, as it does, with a kprobe. Run it as root.

python opened_files.py ls /tmp
"""

import sys

import tracemill

PROBE = "p:open do_sys_openat2 path=+0($arg2):ustring flags=+0($arg3):x64"

session = tracemill.record(
    probes=PROBE, command=sys.argv[1:], only_command=True, follow=True, keep=False
)
with session:
    for opens in session.batches("open"):
        for pid, flags, path in zip(
            opens["common_pid"], opens["flags"], opens["path"], strict=True
        ):
            print(f"{pid:7} {flags:#10x} {path!r}")

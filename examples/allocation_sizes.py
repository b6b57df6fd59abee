"""Let the kernel count who allocates most while a command runs; no event is recorded. Run as root.

python allocation_sizes.py sleep 1
"""

import subprocess
import sys

import tracemill

with tracemill.record() as session:
    histogram = session.histogram("kmem:kmalloc", "call_site.sym", values="bytes_alloc")
    subprocess.run(sys.argv[1:], check=True)

callers = histogram.table()
for row in callers["bytes_alloc"].argsort()[::-1][:10]:
    size, count = callers["bytes_alloc"][row], callers["hitcount"][row]
    print(f"{size:10} bytes in {count:6} calls from {callers['call_site_name'][row]}")

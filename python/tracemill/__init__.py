"""Linux kernel traces as data.

>>> with tracemill.open("trace.dat") as trace:
...     trace.table("sched_switch")["next_pid"]
"""

from tracemill._core import Error
from tracemill._core import version as __version__
from tracemill._selection import Selection
from tracemill._table import Table
from tracemill._trace import Trace, TraceWarning, open

__all__ = ["Error", "Selection", "Table", "Trace", "TraceWarning", "__version__", "open"]

"""Writes trace.dat files in every layout, and knows what a reader must find in them.

    trace = Trace(big_endian=True, long_size=4)
    trace.define("demo:sample", "int count; __data_loc char[] name")
    trace.add("sample", ts=100, cpu=1, pid=7, count=-3, name="x")
    trace.switch(ts=200, cpu=1, prev=(7, "sh"), next=(0, "swapper/1"))
    trace.gap(cpu=1, count=12)
    trace.add("print", ts=300, cpu=1, buf="hello\\n")
    path = trace.write(tmp_path / "t.dat", version=7, compression="zstd")
    trace.events()  # in a reader's order, with corrected times and a reader's values

formats.py lays out payloads, pages.py the ring buffer, container.py the file, and trace.py joins
them. generate.py makes seeded random traces, and stretch.py large ones out of small ones.
reading.py takes a real file apart, so that it can be written another way.
"""

from .container import DatFile, Option
from .generate import LAYOUTS, random_trace, scheduler_trace
from .reading import read_dat
from .stretch import stretch
from .trace import Event, Trace

__all__ = [
    "LAYOUTS",
    "DatFile",
    "Event",
    "Option",
    "Trace",
    "random_trace",
    "read_dat",
    "scheduler_trace",
    "stretch",
]

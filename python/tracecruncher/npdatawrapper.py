"""The rows of a stream as NumPy arrays."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracecruncher import ksharkpy
from tracemill import kernelshark

data_columns = list(kernelshark.COLUMNS)
data_column_types = {
    name: np.dtype(kind).num
    for name, kind in zip(data_columns, ("i2", "i2", "i4", "i8", "u8"), strict=True)
}


class KsDataWrapper:
    """Only a name: the arrays own their memory."""


def columns() -> list[str]:
    return data_columns


def load(
    stream_id: int,
    evt_data: bool = True,
    cpu_data: bool = True,
    pid_data: bool = True,
    ofst_data: bool = True,
    ts_data: bool = True,
) -> dict[str, NDArray[Any]]:
    """The columns that are switched on, in the order of time. They outlive the stream."""
    switches = evt_data, cpu_data, pid_data, ofst_data, ts_data
    with ksharkpy._failing("Failed to load the data"):
        data = ksharkpy._stream(stream_id).load(itertools.compress(kernelshark.COLUMNS, switches))
    if not all(map(len, data.values())):
        raise ksharkpy.ks_error("No data has been loaded.")
    return data

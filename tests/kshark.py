"""Debian's libkshark, through ctypes. Use it in a child, which cannot mount tracefs."""

import ctypes
import ctypes.util
from ctypes import byref, c_char_p, c_int, c_int64, c_ssize_t, c_void_p

import numpy as np

TYPES = {"event": "i2", "cpu": "i2", "pid": "i4", "offset": "i8", "time": "u8"}

library = ctypes.CDLL(ctypes.util.find_library("kshark"))
library.kshark_load_matrix.restype = library.kshark_get_task_pids.restype = c_ssize_t
library.kshark_comm_from_pid.restype = library.kshark_event_from_id.restype = c_char_p
library.kshark_read_event_field_int.argtypes = c_void_p, c_char_p, c_void_p
context = c_void_p()
library.kshark_instance(byref(context))


class Entry(ctypes.Structure):
    _fields_ = (
        *(("next", c_void_p), ("visible", ctypes.c_uint16), ("stream", ctypes.c_int16)),
        *(("event", ctypes.c_int16), ("cpu", ctypes.c_int16), ("pid", ctypes.c_int32)),
        *(("offset", c_int64), ("time", c_int64)),
    )


def open(path):
    """The ids of its buffers' streams; none if it cannot be read."""
    top = library.kshark_open(context, path.encode())
    return range(
        top, top + 1 + library.kshark_tep_init_all_buffers(context, top) if top >= 0 else top
    )


def load(stream):
    columns = [c_void_p() for _ in TYPES]
    rows = max(library.kshark_load_matrix(context, stream, *map(byref, columns)), 0)
    return {
        name: np.frombuffer(ctypes.string_at(column, rows * np.dtype(kind).itemsize), kind)
        for (name, kind), column in zip(TYPES.items(), columns, strict=True)
    }


def tasks(stream):
    pids, found = ctypes.POINTER(c_int)(), {}
    count = library.kshark_get_task_pids(context, stream, byref(pids))
    for pid in sorted(pids[:count]):
        name = library.kshark_comm_from_pid(stream, pid).decode(errors="backslashreplace")
        found.setdefault(name, []).append(pid)
    return found


def event_name(stream, id):
    return library.kshark_event_from_id(stream, id).decode()


def field_reader(stream):
    entry, value = Entry(stream=stream), c_int64()
    call, at, out = library.kshark_read_event_field_int, byref(entry), byref(value)

    def read(offset, event, field):
        entry.offset, entry.event = offset, event
        assert call(at, field.encode(), out) == 0
        return value.value

    return read


def session_rows(path):
    """The time and pid of each row of a session, which is loaded as KernelShark does it."""
    library.kshark_open_config_file.restype = c_void_p
    library.kshark_import_all_dstreams.restype = c_ssize_t
    session = c_void_p(library.kshark_open_config_file(path.encode(), b"kshark.config.session"))
    rows = ctypes.POINTER(ctypes.POINTER(Entry))()
    count = library.kshark_import_all_dstreams(context, session, byref(rows))
    assert count > 0
    return [(row.contents.time, row.contents.pid) for row in rows[:count]]

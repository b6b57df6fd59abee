"""The kernel's ring buffer: records in, sub-buffers out."""

import struct

PADDING, TIME_EXTEND, TIME_STAMP = 29, 30, 31
DELTA_BITS, ABSOLUTE_BITS, MAX_SHORT = 27, 59, 112
MISSED, MISSED_STORED = 1 << 31, 1 << 30

HEADER_EVENT = """\
# compressed entry header
\ttype_len    :    5 bits
\ttime_delta  :   27 bits
\tarray       :   32 bits

\tpadding     : type == 29
\ttime_extend : type == 30
\ttime_stamp : type == 31
\tdata max type_len  == 28
"""


def header_page(long_size, page_size):
    data = 8 + long_size
    return (
        "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
        f"\tfield: local_t commit;\toffset:8;\tsize:{long_size};\tsigned:1;\n"
        "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
        f"\tfield: char data;\toffset:{data};\tsize:{page_size - data};\tsigned:1;\n"
    )


class Ring:
    """One CPU of one buffer."""

    def __init__(self, order, long_size, page_size, filler):
        self.order, self.long_size, self.page_size = order, long_size, page_size
        self.filler = filler
        self.long = struct.Struct(order + ("Q" if long_size == 8 else "I"))
        self.full = []
        self.body = bytearray()
        self.base = self.now = 0
        self.flags, self.count = 0, b""

    def _header(self, type, delta, *words):
        first = type << DELTA_BITS | delta if self.order == ">" else delta << 5 | type
        return struct.pack(f"{self.order}{1 + len(words)}I", first, *words)

    def _time(self, type, time):
        return self._header(type, time % (1 << DELTA_BITS), time >> DELTA_BITS & 0xFFFFFFFF)

    def _room(self):
        return self.page_size - 8 - self.long_size - len(self.count) - len(self.body)

    def _page(self):
        commit = len(self.body) | self.flags
        if self.flags and self.long_size == 8:
            commit |= 0xFFFFFFFF << 32  # The kernel adds the flag as a negative int.
        page = struct.pack(self.order + "Q", self.base) + self.long.pack(commit)
        return (page + self.body + self.count).ljust(self.page_size, self.filler)

    def _append(self, ts, absolute, type, words, data):
        if not self.body:
            self.base = self.now = ts
        delta, stamp = ts - self.now, b""
        if absolute or delta < 0:
            delta, stamp = 0, self._time(TIME_STAMP, ts % (1 << ABSOLUTE_BITS))
        elif delta >> DELTA_BITS:
            delta, stamp = 0, self._time(TIME_EXTEND, delta)
        if type == PADDING and not delta:
            # With a delta of 0 it would end the page, so the kernel makes that 1.
            delta, ts = 1, ts + 1
        record = stamp + self._header(type, delta, *words) + data
        if len(record) <= self._room():
            self.body += record
            self.now = ts
        else:
            assert self.body, "the record is larger than a page"
            self.end_page()
            self._append(ts, absolute, type, words, data)

    def event(self, ts, payload, long_form=False, absolute=False):
        payload += bytes(-len(payload) % 4)
        if long_form or len(payload) > MAX_SHORT:
            self._append(ts, absolute, 0, [len(payload) + 4], payload)
        else:
            self._append(ts, absolute, len(payload) // 4, [], payload)

    def discard(self, ts, size=16):
        """An event that a filter took back. It moves the clock to `now`: ts, or just after."""
        self._append(ts, False, PADDING, [size], b"\xdd" * (size - 4))

    def end_page(self, padded=False):
        """With `padded`, the commit covers a padding record that stands for the rest."""
        if padded and self.body and self._room() >= 4:
            self.body += self._header(PADDING, 0).ljust(self._room(), b"\0")
        if self.body:
            self.full.append(self._page())
            self.body, self.flags, self.count = bytearray(), 0, b""

    def empty_page(self):
        self.end_page()
        self.full.append(struct.pack(self.order + "Q", self.now).ljust(self.page_size, b"\0"))

    def gap(self, count=None):
        """Events are lost before the next one."""
        self.end_page()
        self.flags = MISSED if count is None else MISSED | MISSED_STORED
        self.count = b"" if count is None else self.long.pack(count)

    def pages(self):
        return self.full + ([self._page()] if self.body or self.flags else [])

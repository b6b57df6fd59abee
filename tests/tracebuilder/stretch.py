"""Large and wide traces out of the pages of a small one, with every time moved to fit."""

import re
from dataclasses import replace

import numpy as np

from .container import Option
from .pages import ABSOLUTE_BITS, DELTA_BITS, PADDING, TIME_EXTEND, TIME_STAMP


class Pages:
    """A run of little-endian pages that can be copied to another time."""

    def __init__(self, words, first):
        """`words` has a row of 32-bit words for each page, with records from column `first`."""
        self.words = words
        clock = words[:, :2].copy().view("<u8")[:, 0].astype(np.int64)
        self.start = int(clock[0])
        ends = first + (words[:, 2] & (1 << 27) - 1).astype(np.int64) // 4
        rows, at, stamps = np.arange(len(words)), np.full(len(words), first), []
        # All pages take a step at once, to find their absolute times and their ends.
        while (live := at < ends[rows]).any():
            rows, at = rows[live], at[live]
            head = words[rows, at].astype(np.int64)
            word = words[rows, np.minimum(at + 1, words.shape[1] - 1)].astype(np.int64)
            type, delta = head & 31, head >> 5
            time, stamp = (
                np.where(type >= TIME_EXTEND, word << DELTA_BITS, 0) + delta,
                type == TIME_STAMP,
            )
            clock[rows] = np.where(stamp, time, clock[rows] + time)
            stamps.append(np.stack([rows[stamp], at[stamp], time[stamp]]))
            at = at + np.select(
                [(type == PADDING) & (delta == 0), (type == PADDING) | (type == 0), type > PADDING],
                [words.shape[1], 1 + (word + 3) // 4, 2],
                1 + type,
            )
        self.stamps = np.concatenate(stamps, axis=1)
        self.length = int(clock.max()) - self.start
        assert self.start >> ABSOLUTE_BITS == 0

    def starting_at(self, start):
        words, shift = self.words.copy(), start - self.start
        words.view("<i8")[:, 0] += shift
        rows, at, time = self.stamps
        words[rows, at] = (time + shift) % (1 << DELTA_BITS) << 5 | TIME_STAMP
        words[rows, at + 1] = (time + shift) >> DELTA_BITS
        return memoryview(words).cast("B")


def stretch(dat, cpus=None, times=1):
    """A DatFile that holds the top buffer `times` times over, to be written once.

    With more `cpus`, each CPU's pages are cut in runs that go side by side.
    """
    assert dat.order == "<"
    top = dat.buffers[0]
    first = int(re.search(rb"data;\s*offset:(\d+)", dat.header_page)[1]) // 4
    sources = [np.frombuffer(runs[0], "<u4") for runs in top.cpus.values() if len(runs[0])]
    share = (cpus or len(sources)) // len(sources)
    runs = [
        Pages(part, first)
        for words in sources
        for part in np.array_split(words.reshape(-1, top.page_size // 4), share)
    ]
    start, period = min(run.start for run in runs), max(run.length for run in runs) + 1000

    def repeated(run):
        return (run.starting_at(start + period * i) for i in range(times))

    return replace(
        dat,
        cpus=len(runs),
        options=[option for option in dat.options if option[0] != Option.CPUSTAT],
        buffers=[replace(top, cpus={cpu: repeated(run) for cpu, run in enumerate(runs)})],
    )

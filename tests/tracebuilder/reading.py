"""Taking a sound trace.dat apart, down to its pages."""

import io
import mmap
import struct
import zlib

import pyarrow

from .container import MAGIC, Buffer, DatFile, Option

SECTIONS = range(Option.HEADER_INFO, Option.CMDLINES + 1)
# Writing makes these anew, or drops the section that they point to.
STRUCTURAL = {*SECTIONS, Option.BUFFER, Option.CPUCOUNT, Option.BTF_FILE, Option.MODULES_FILE}


class Cursor:
    def __init__(self, file, order):
        self.file, self.order, self.read = file, order, file.read

    def at(self, offset):
        self.file.seek(offset)
        return self

    def over(self, data):
        return Cursor(io.BytesIO(data), self.order)

    def number(self, code):
        return struct.unpack(self.order + code, self.read(struct.calcsize(code)))[0]

    def sized(self, code):
        return self.read(self.number(code))

    def string(self):
        return b"".join(iter(lambda: self.read(1), b"\0")).decode()

    def chunk(self, compression):
        size, plain_size = self.number("I"), self.number("I")
        if compression == "zlib":
            return zlib.decompress(self.read(size))
        return pyarrow.decompress(self.read(size), plain_size, "zstd", asbytes=True)

    def description(self):
        """The members of DatFile from header_page to cmdlines."""

        def formats():
            return [self.sized("Q") for _ in range(self.number("I"))]

        headers = [self.sized("Q") for _ in range(2) if self.string()]
        systems = {"ftrace": formats()} | {
            self.string(): formats() for _ in range(self.number("I"))
        }
        return [*headers, systems, *(self.sized(code) for code in "IIQ")]

    def pages(self, offset, size):
        return [memoryview(self.file)[offset : offset + size]]


def read_version6(file, page_size):
    description, cpus, options = file.description(), file.number("I"), []
    if file.string() == "options  ":
        while id := file.number("H"):
            options.append((id, file.sized("I")))
        file.string()

    def buffer(name):
        pages = {cpu: file.pages(file.number("Q"), file.number("Q")) for cpu in range(cpus)}
        clock = file.sized("Q").decode() if Option.TRACECLOCK in dict(options) else "[local]"
        return Buffer(name, clock.partition("[")[2].partition("]")[0], page_size, pages)

    buffers = [buffer("")]
    for option in (file.over(data) for id, data in options if id == Option.BUFFER):
        file.at(option.number("Q")).string()
        buffers.append(buffer(option.string()))
    return cpus, description, options, buffers


def read_version7(file):
    compression, _, offset, options = file.string(), file.string(), file.number("Q"), []

    def is_compressed(offset):
        return file.at(offset + 2).number("H") & 1

    def section(offset):
        if is_compressed(offset):
            return file.at(offset + 16).chunk(compression)
        return file.at(offset + 8).sized("Q")

    def buffer(option):
        compressed = is_compressed(option.number("Q"))
        result = Buffer(option.string(), option.string(), option.number("I"))
        for _ in range(option.number("I")):
            cpu, start, size = map(option.number, "IQQ")
            if compressed:
                chunks = range(file.at(start).number("I"))
                result.cpus[cpu] = [b"".join(file.chunk(compression) for _ in chunks)]
            else:
                result.cpus[cpu] = file.pages(start, size)
        return result

    while offset:
        part = file.over(section(offset))
        while id := part.number("H"):
            options.append((id, part.sized("I")))
        offset = file.over(part.sized("I")).number("Q")
    by_id = {id: file.over(data) for id, data in options}
    description = file.over(b"".join(section(by_id[id].number("Q")) for id in SECTIONS))
    buffers = [buffer(file.over(data)) for id, data in options if id == Option.BUFFER]
    buffers.sort(key=lambda buffer: buffer.name != "")
    return by_id[Option.CPUCOUNT].number("I"), description.description(), options, buffers


def read_dat(path):
    """Pages that are not compressed stay on disk."""
    with open(path, "rb") as opened:
        data = mmap.mmap(opened.fileno(), 0, prot=mmap.PROT_READ)
    assert data.read(len(MAGIC)) == MAGIC
    version, order, long_size = data.read(2), "<>"[data.read_byte()], data.read_byte()
    file = Cursor(data, order)
    page_size = file.number("I")
    parts = read_version6(file, page_size) if version == b"6\0" else read_version7(file)
    cpus, description, options, buffers = parts
    options = [(id, payload) for id, payload in options if id not in STRUCTURAL]
    return DatFile(order, long_size, cpus, *description, options, buffers)

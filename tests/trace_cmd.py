"""What trace-cmd finds in a file, read from `trace-cmd report -t -R`."""

import re
import struct
from dataclasses import dataclass

import support

LINE = re.compile(
    r"^(?:CPU:(?P<gap>\d+) \[(?:(?P<lost>-?\d+) )?EVENTS DROPPED\]"
    r"|(?: *(?P<buffer>\w+): )? *.{0,64}?-(?P<pid>\d+) +\[(?P<cpu>\d+)\]"
    r"(?:-0x[0-9a-f]+| ?[a-zA-Z.][\w.]{3,5} )? *(?P<ts>\d+(?:\.\d{9})?): (?P<name>[\w-]+): *)",
    re.MULTILINE,
)


@dataclass(slots=True)
class Line:
    ts: int
    cpu: int
    buffer: str
    name: str
    pid: int
    body: str
    lost: int | None  # as in tracebuilder.Event


def report(*paths):
    inputs = [word for path in paths for word in ("-i", path)]
    text = support.run("trace-cmd", "report", "-t", "-R", "-N", *inputs, text=False).stdout
    text = text.decode(errors="backslashreplace")
    # A gap in an instance has the instance's name before it, and the next line has none.
    text = re.sub(r"(?m)^( *\w+: | ) *(CPU:\d+ \[[^]]*DROPPED\]\n)", r"\2\1", text)
    matches, lines, lost = list(LINE.finditer(text)), [], 0
    ends = [match.start() for match in matches[1:]] + [len(text)]
    for match, end in zip(matches, ends, strict=False):
        if match["gap"]:
            lost = match["lost"] and int(match["lost"])
            continue
        ts, body = int(match["ts"].replace(".", "")), text[match.end() : end].removesuffix("\n")
        place = int(match["cpu"]), match["buffer"] or ""
        lines.append(Line(ts, *place, match["name"], int(match["pid"]), body, lost))
        lost = 0
    return lines


def split_fields(body, names):
    """The text of each field, or None if the body does not name them all in this order."""
    match = re.fullmatch(" ".join(f"{name}=(.*?)" for name in names), body, re.DOTALL)
    return match and dict(zip(names, match.groups(), strict=True))


def shows_integer(text, value, width):
    """It prints longs and pointers in hex, whatever their sign."""
    return int(text, 0) == (value % (1 << 8 * width) if text.startswith("0x") else value)


def shown_bytes(text):
    return bytes.fromhex(text.removeprefix("ARRAY[").removesuffix("]").replace(",", ""))


def packed(values, width, order):
    code = {1: "B", 2: "H", 4: "I", 8: "Q"}[width]
    return struct.pack(f"{order}{len(values)}{code}", *(v % (1 << 8 * width) for v in values))

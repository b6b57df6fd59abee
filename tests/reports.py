"""Compares `tracemill report` with `trace-cmd report`. Each difference has one right value."""

import functools
import re

import support

START = re.compile(r"(?m)^(?=.*\d: )")
LINE = re.compile(r"(.*?\d: +(?:\(\+-?\d+\) +)?([\w-]+): +)(.*)", re.DOTALL)
FAILED = "[FAILED TO PARSE]"
MAPLE_TREE = {
    "ma_op": "Node: {node:#x} ({min} {max}) range: {index}-{last}\n",
    "ma_read": "Node: {node:#x} ({min} {max}) range: {index}-{last}\n",
    "ma_write": "Node {node:#x} ({min} {max}) range:{index}-{last} piv ({piv}) val {val:#x}\n",
}
# A probe's array, as in the kernel's text; other files are opened with 0x8000.
OPENED = [("/dev/null", (0x8241, 0o666)), ("tracing_on", (0x8241, 0o666)), (".so.", (0x88000, 0))]


def ours(*arguments, **options):
    return support.run_tracemill("report", *arguments, text=False, **options).stdout.decode(
        "latin1"
    )


def theirs(*arguments):
    return support.run("trace-cmd", "report", *arguments, text=False).stdout.decode("latin1")


def bodies(text):
    return [match[3].removesuffix("\n") for match in map(LINE.match, START.split(text)) if match]


def states(*arguments):
    """The letters of each sched_switch by its print format, which the plugin does not read."""
    found = re.findall(r"prev_state=(\S+) ==>", theirs("-N", *arguments))
    yield from (letters.removesuffix("+") for letters in found)


def timer_flags(*arguments):
    """The letters of each timer_start, from its raw field. trace-cmd always prints D|P|I."""
    for bits in re.findall(r" timer_start: .* flags=(\d+)", theirs("-R", *arguments)):
        yield "|".join(letter for i, letter in enumerate("MDPI") if int(bits) >> 18 + i & 1)


@functools.cache
def with_plugins(event, *arguments):
    """The bodies of an event whose format calls a function that only a plugin supplies."""
    text = theirs(*(argument for argument in arguments if argument != "-N"))
    return re.findall(rf"\d: +(?:\S+ +)?{event}: +(.*\n)", text)


def right_body(event, body, our_body):
    """What trace-cmd should have printed."""
    if event in MAPLE_TREE and body.startswith(FAILED):
        fields = {name: int(value, 16) for name, value in re.findall(r"(\w+)=(\w+)", body)}
        function = re.match(r"m\w+\t", our_body)[0]
        return function + re.sub(r"0x0\b", "(nil)", MAPLE_TREE[event].format(**fields))
    if event.startswith("thermal_power_"):
        return body.removeprefix(FAILED)
    if event == "mm_page_alloc_extfrag":
        body = re.sub(
            r"(fallback_order=(\d+) pageblock_order=(\d+) .*fragmenting=)\d+",
            lambda match: f"{match[1]}{int(match[2]) < int(match[3]):d}",
            body,
        )
    if event.startswith("mm_page_"):
        return re.sub(r"^page=0x\w+", "page=?", body)
    if event.startswith("writeback_single_inode"):
        return re.sub(r" age=\d+", " age=?", body)
    if event == "open":
        flags, mode = next((how for path, how in OPENED if path in body), (0x8000, 0))
        return body.replace("how={0x0,0x0}", f"how={{{flags:#x},{mode:#x}}}")
    return body


def array(text):
    return bytes.fromhex(text.removeprefix("ARRAY[").rstrip("]").replace(",", ""))


def raw_field_is_right(event, name, their_value, our_value):
    if their_value == our_value:
        return True
    if (event, name) == ("bprint", "buf"):
        return their_value in ("0", "") and our_value.startswith("ARRAY[")
    if (event, name) == ("kernel_stack", "caller"):  # It reads past the end of the record.
        return array(their_value).startswith(array(our_value))
    if their_value.startswith("ARRAY["):  # Some earlier value was not ASCII.
        return array(their_value).partition(b"\0")[0].decode("latin1") == our_value
    return array(our_value).partition(b"\0")[0].decode("latin1") == their_value  # It stops at a 0.


def raw_body_is_right(event, body, our_body):
    fields = [re.split(r"(?:^| )(\w+)=", text.removesuffix("\n")) for text in (body, our_body)]
    return fields[0][1::2] == fields[1][1::2] and all(
        raw_field_is_right(event, *values)
        for values in zip(fields[0][1::2], fields[0][2::2], fields[1][2::2], strict=True)
    )


def assert_same(*arguments):
    """Returns our text."""
    our_text, their_text = ours(*arguments), theirs(*arguments)
    if our_text == their_text:
        return our_text
    letters, flags = states(*arguments), timer_flags(*arguments)
    for our_line, line in zip(START.split(our_text), START.split(their_text), strict=True):
        match = LINE.match(line)
        if match and match[2] == "sched_switch" and "prev_comm=" not in line:
            line = re.sub(r"\] [\w|]+ ==> ", f"] {next(letters)} ==> ", line)
        elif match and match[2] == "timer_start" and line.endswith("flags=D|P|I\n"):
            line = line.replace("D|P|I", next(flags))
        elif match and line != our_line:
            head, event, body = match.groups()
            our_body = LINE.match(our_line)[3]
            if "-R" in arguments and raw_body_is_right(event, body, our_body):
                line = head + our_body
            elif event.startswith("jbd2_") and body.startswith(FAILED):
                assert our_body in with_plugins(event, *arguments)
                line = head + our_body
            elif "-R" not in arguments:
                line = head + right_body(event, body, our_body)
        assert our_line == line, f"{our_line!r} is not {line!r}"
    return our_text

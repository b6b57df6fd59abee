"""Event formats: C declarations in, a `format` file and payloads out."""

import re
import struct
from dataclasses import dataclass

# Each type's size, where 0 is the kernel's long, and its sign.
TYPES = {
    **{f"{sign}{8 * size}": (size, sign == "s") for sign in "us" for size in (1, 2, 4, 8)},
    "bool": (1, False),
    "char": (1, True),
    "unsigned char": (1, False),
    "short": (2, True),
    "unsigned short": (2, False),
    "int": (4, True),
    "pid_t": (4, True),
    "unsigned int": (4, False),
    "dev_t": (4, False),
    "long": (0, True),
    "unsigned long": (0, False),
    "size_t": (0, False),
    "cpumask_t": (0, False),
    "long long": (8, True),
    "unsigned long long": (8, False),
    "sector_t": (8, False),
}
COMMON = (
    "unsigned short common_type; unsigned char common_flags;"
    "unsigned char common_preempt_count; int common_pid"
)
DECLARATION = re.compile(r"(?:(__data_loc|__rel_loc) )?(.+?)(\[\])? ?(\w+)(?:\[(\d*)\])?")

# Events that every Trace has, as Linux 6.1 declares them.
STOCK = {
    "ftrace:function": "unsigned long ip; unsigned long parent_ip",
    "ftrace:kernel_stack": "int size; unsigned long caller[8]",
    "ftrace:user_stack": "unsigned int tgid; unsigned long caller[8]",
    "ftrace:print": "unsigned long ip; char buf[]",
    "ftrace:bprint": "unsigned long ip; const char * fmt; u32 buf[]",
    "ftrace:bputs": "unsigned long ip; const char * str",
    "sched:sched_switch": "char prev_comm[16]; pid_t prev_pid; int prev_prio; long prev_state;"
    "char next_comm[16]; pid_t next_pid; int next_prio",
    "sched:sched_waking": "char comm[16]; pid_t pid; int prio; int target_cpu",
    "sched:sched_wakeup": "char comm[16]; pid_t pid; int prio; int target_cpu",
    "sched:sched_wakeup_new": "char comm[16]; pid_t pid; int prio; int target_cpu",
    "sched:sched_process_fork": "char parent_comm[16]; pid_t parent_pid; char child_comm[16];"
    "pid_t child_pid",
    "sched:sched_process_exec": "__data_loc char[] filename; pid_t pid; pid_t old_pid",
    "sched:sched_process_exit": "char comm[16]; pid_t pid; int prio",
    "task:task_newtask": "pid_t pid; char comm[16]; unsigned long clone_flags; short oom_score_adj",
    "task:task_rename": "pid_t pid; char oldcomm[16]; char newcomm[16]; short oom_score_adj",
}
# The kernel's own; trace-cmd takes the id after user_stack's for blktrace.
FTRACE_IDS = {
    "function": 1,
    "kernel_stack": 4,
    "print": 5,
    "bprint": 6,
    "user_stack": 12,
    "bputs": 14,
}
STATES = ", ".join(f'{{ {1 << i:#x}, "{letter}" }}' for i, letter in enumerate("SDTtXZPI"))
PRINT_FORMATS = {
    "print": '"%ps: %s", (void *)REC->ip, REC->buf',
    "bprint": '"%ps: %s", (void *)REC->ip, REC->fmt',
    "bputs": '"%ps: %s", (void *)REC->ip, REC->str',
    "sched_switch": '"prev_comm=%s prev_pid=%d prev_prio=%d prev_state=%s%s ==> next_comm=%s '
    'next_pid=%d next_prio=%d", REC->prev_comm, REC->prev_pid, REC->prev_prio, '
    f'(REC->prev_state & 0xff) ? __print_flags(REC->prev_state & 0xff, "|", {STATES}) : "R", '
    'REC->prev_state & 0x100 ? "+" : "", REC->next_comm, REC->next_pid, REC->next_prio',
}


def to_bytes(text):
    return text.encode() if isinstance(text, str) else bytes(text)


def to_text(data):
    """A kernel string as a reader gives it: up to the NUL, with \\xNN for what is not UTF-8."""
    return to_bytes(data).partition(b"\0")[0].decode(errors="backslashreplace")


@dataclass
class Field:
    declaration: str
    name: str
    kind: str  # int, string, string_ref, array, cpumask or stack
    place: str  # fixed, tail, __data_loc or __rel_loc
    width: int  # of the integer, or of one element
    signed: bool
    size: int
    offset: int = 0

    @classmethod
    def parse(cls, declaration, long_size):
        place, ctype, _, name, bound = DECLARATION.fullmatch(declaration).groups()
        ctype = ctype.removeprefix("const ").strip()
        width, signed = (0, False) if ctype.endswith("*") else TYPES[ctype]
        width = width or long_size
        if ctype == "cpumask_t":
            kind = "cpumask"
        elif place or bound is not None:
            kind = "string" if ctype == "char" else "array"
        else:
            kind = "string_ref" if ctype == "char *" else "int"
        place = place or ("tail" if bound == "" else "fixed")
        size = {"fixed": width * int(bound or 1), "tail": 0}.get(place, 4)
        return cls(declaration, name, kind, place, width, signed, size)

    @property
    def dynamic(self):
        return self.place.endswith("_loc")

    @property
    def default(self):
        return {"int": 0, "string_ref": 0, "string": ""}.get(self.kind, [])

    @property
    def dtype(self):
        """NumPy's and Arrow's name for the integer, or for one element."""
        return f"{'' if self.signed else 'u'}int{8 * self.width}"

    def encode(self, value, order):
        if self.kind == "string":
            return to_bytes(value) + b"\0"
        if self.kind == "cpumask":
            bits, mask = 8 * self.width, sum(1 << cpu for cpu in value)
            value = [mask >> at & (1 << bits) - 1 for at in range(0, mask.bit_length() + 1, bits)]
        items = [value] if isinstance(value, int) else value
        code = {1: "b", 2: "h", 4: "i", 8: "q"}[self.width]
        return struct.pack(f"{order}{len(items)}{code if self.signed else code.upper()}", *items)

    def expected(self, value, strings):
        """What a reader gives for a value that was written."""
        if self.kind == "string":
            return to_text(to_bytes(value)[: self.size] if self.place == "fixed" else value)
        if self.kind == "string_ref":
            return to_text(strings[value]) if value in strings else hex(value)
        if self.kind == "cpumask":
            return sorted(value)
        if self.kind == "array" and self.place == "fixed":
            return [*value, *[0] * (self.size // self.width - len(value))]
        return value

    def printed(self):
        """A specifier and its argument, for a print format that shows the field."""
        if self.kind == "string" and self.dynamic:
            return "%s", f"__get_{'rel_' if self.place == '__rel_loc' else ''}str({self.name})"
        if self.kind in ("string", "string_ref"):
            return "%s", f"REC->{self.name}"
        length = "ll" if self.width == 8 else ""
        return f"%{length}{'d' if self.signed else 'u'}", f"REC->{self.name}"


class Format:
    def __init__(self, system, name, id, declarations, print_fmt, order, long_size):
        self.system, self.name, self.id, self.order = system, name, id, order
        declared = [text.strip() for text in f"{COMMON};{declarations}".split(";") if text.strip()]
        self.all_fields = [Field.parse(text, long_size) for text in declared]
        self.fields = self.all_fields[4:]
        self.size = 0
        for field in self.all_fields:
            self.size += -self.size % (4 if field.dynamic else min(field.width, long_size))
            field.offset = self.size
            self.size += field.size
            if name.endswith("_stack") and field.name == "caller":
                field.kind = "stack"
        # Tests may replace this, to damage it.
        self.text = self._text(print_fmt or PRINT_FORMATS.get(name) or self._plain_print_format())

    def _plain_print_format(self):
        shown = [f for f in self.fields if f.kind in ("int", "string", "string_ref")]
        text = " ".join(f"{f.name}={f.printed()[0]}" for f in shown)
        return ", ".join([f'"{text}"', *(f.printed()[1] for f in shown)])

    def _text(self, print_fmt):
        lines = [
            f"\tfield:{f.declaration};\toffset:{f.offset};\tsize:{f.size};\tsigned:{f.signed:d};\n"
            for f in self.all_fields
        ]
        common, own = "".join(lines[:4]), "".join(lines[4:])
        head = f"name: {self.name}\nID: {self.id}\nformat:\n"
        return f"{head}{common}\n{own}\nprint fmt: {print_fmt}\n"

    def payload(self, pid, flags, preempt_count, values):
        out = bytearray(struct.pack(f"{self.order}HBBi", self.id, flags, preempt_count, pid))
        out += bytes(self.size - len(out))
        for field in self.fields:
            data = field.encode(values[field.name], self.order)
            at, end = field.offset, field.offset + field.size
            if field.dynamic:
                start = len(out) - (end if field.place == "__rel_loc" else 0)
                out[at:end] = struct.pack(f"{self.order}I", len(data) << 16 | start)
                out += data
            elif field.place == "tail" or (field.kind == "stack" and self.name == "kernel_stack"):
                out[at:] = data
            else:
                out[at:end] = data[: field.size].ljust(field.size, b"\0")
        return bytes(out)

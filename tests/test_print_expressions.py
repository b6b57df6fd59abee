"""Seeded random expressions must have the value and the size that a C compiler gives them."""

import random
import re

import pytest

import support
from printing import body
from tracebuilder.formats import TYPES

FIELDS = ["u8", "s8", "u16", "s16", "u32", "s32", "u64", "s64", "long", "unsigned long"]
CASTS = [*FIELDS, "signed char", "unsigned char", "short", "unsigned", "long long", "_Bool"]
BINARY = ["+", "-", "*", "&", "|", "^", "<", ">", "<=", ">=", "==", "!=", "&&", "||"]
EDGES = [
    0,
    1,
    2,
    127,
    128,
    255,
    32767,
    32768,
    65535,
    *(2**n + d for n in (31, 32) for d in (-1, 0)),
]
PRELUDE = """
typedef unsigned char u8; typedef signed char s8; typedef unsigned short u16; typedef short s16;
typedef unsigned u32; typedef int s32; typedef unsigned long long u64; typedef long long s64;
"""
TARGETS = {"x86_64": (8, False), "i686": (4, False), "s390x": (8, True), "powerpc": (4, True)}
COUNT = 600


class Expressions:
    """C leaves no result of these undefined, given that signed integers wrap as in the kernel."""

    def __init__(self, seed):
        self.random, self.serial = random.Random(seed), 0

    def number(self):
        r = self.random
        value = r.choice([r.choice(EDGES), r.getrandbits(r.randint(1, 63))])
        digits = r.choice([str(value), hex(value), f"0{value:o}"])
        return digits + r.choice(["", "", "", "U", "L", "UL", "LL", "ull"])

    def leaf(self, names):
        r = self.random
        field = f"REC->f{r.randrange(len(FIELDS))}"
        others = [self.number(), self.number(), f"REC->items[{r.randrange(4)}]", r"'\n'", *names]
        return field if r.random() < 0.5 else r.choice(others)

    def block(self, depth, names):
        self.serial += 1
        name, r = f"v{self.serial}", self.random
        a, b, c = (self.any(depth, names) for _ in range(3))
        ctype = r.choice([*CASTS, f"typeof(+({a}))", "__auto_type"])
        middle = r.choice(
            [
                f"{name} {r.choice('+-*&|^')}= {b};",
                f"if ({b}) {name} = {c}; else {name}++;",
                f"switch (({b}) & 3) {{ case 0: {name} = 5; case 1: {name} ^= {c}; break; "
                f"default: {name} >>= 1; }}",
            ]
        )
        return f"({{ {ctype} {name} = {a}; {middle} {self.any(depth, [*names, name])}; }})"

    def any(self, depth, names=()):
        r = self.random
        if depth == 0:
            return self.leaf(names)

        def sub():
            return self.any(r.randrange(depth), names)

        return r.choice(
            [
                lambda: f"{sub()} {r.choice(BINARY)} {sub()}",
                lambda: f"{sub()} {r.choice(BINARY)} {sub()} {r.choice(BINARY)} {sub()}",
                lambda: f"({sub()})",
                lambda: f"{r.choice('-~!+')} {sub()}",
                lambda: f"({r.choice(CASTS)})({sub()})",
                lambda: f"({r.choice(CASTS)}){sub()}",
                lambda: f"({r.choice(CASTS)})(({sub()}) >> {r.randrange(32)} & {self.number()})",
                lambda: f"(({sub()}) >> {r.randrange(32)})",
                lambda: f"(({sub()}) {r.choice(['<<', '>>'])} (({sub()}) & 31))",
                lambda: f"{sub()} {r.choice('/%')} (({sub()}) & 0x7fff | 1)",
                lambda: f"{sub()} {r.choice('/%')} (-2 - (int)(({sub()}) & 7))",
                lambda: f"{sub()} ? {sub()} : {sub()}",
                lambda: f"(({sub()}) ?: {sub()})",
                lambda: f"({sub()}, {sub()})",
                lambda: f"sizeof({sub()})",
                lambda: f"(typeof({sub()}))({sub()})",
                lambda: f"REC->items[({sub()}) & 3]",
                lambda: f"__builtin_bswap{r.choice([16, 32, 64])}({sub()})",
                lambda: f"__builtin_choose_expr({r.randrange(2)}, {sub()}, {sub()})",
                lambda: self.block(r.randrange(depth), names),
            ]
        )()

    def values(self, long_size):
        values = {"items": [self.random.randrange(-(2**15), 2**15) for _ in range(4)]}
        for i, ctype in enumerate(FIELDS):
            size, signed = TYPES[ctype]
            bits = 8 * (size or long_size)
            values[f"f{i}"] = self.random.getrandbits(bits) - (signed << bits - 1)
        return values


def by_compiler(expressions, declarations, values, target):
    """The optimizer reduces each function to a constant, so that no target's code need run."""
    initial = ", ".join(
        f".{name} = {f'{{{str(value)[1:-1]}}}' if isinstance(value, list) else f'{value}ULL'}"
        for name, value in values.items()
    )
    source = [PRELUDE, f"static const struct {{ {declarations}; }} r = {{ {initial} }}, *REC = &r;"]
    source += [f"s64 e{i}(void) {{ return {text}; }}" for i, text in enumerate(expressions)]
    flags = [f"--target={target}-linux-gnu", "-O1", "-fwrapv", "-w", "-S", "-emit-llvm"]
    code = support.run("clang", *flags, "-xc", "-o-", "-", input="\n".join(source)).stdout
    return [int(value) for value in re.findall(r"ret i64 (-?\d+)", code)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("target", TARGETS)
def test_random_expressions(target, seed):
    long_size, big_endian = TARGETS[target]
    maker = Expressions(f"{target}{seed}")
    declarations = "; ".join([*(f"{t} f{i}" for i, t in enumerate(FIELDS)), "s16 items[4]"])
    values = maker.values(long_size)
    texts = [maker.any(4) for _ in range(COUNT)]
    texts = [form for text in texts for form in (f"(s64)({text})", f"(s64)sizeof({text})")]
    wanted = by_compiler(texts, declarations, values, target)
    for text, value in zip(texts, wanted, strict=True):
        options = {"long_size": long_size, "big_endian": big_endian}
        assert body(f'"%lld", {text}', declarations, values, **options) == str(value), text

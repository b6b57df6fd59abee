"""No format may crash, loop, blow up or read outside its record."""

import random
import re
import warnings

import pytest

import support
import tracemill
from printing import body, make, payload, refusal
from tracebuilder import read_dat

DEEP = 50_000


@pytest.mark.parametrize(
    "expression",
    [
        "(" * DEEP + "1" + ")" * DEEP,
        "~" * DEEP + "REC->a",
        "(int)" * DEEP + "REC->a",
        "REC->a" + "+REC->a" * DEEP,
        "REC->a" + ",1" * DEEP + ")",
        "1?" * DEEP + "1" + ":1" * DEEP,
        "0?1:" * DEEP + "1",
        "sizeof " * DEEP + "1",
        "sizeof(" + "typeof(" * DEEP + "int" + ")" * (DEEP + 1),
        "(" + "{" * DEEP + "1;" + "}" * DEEP + ")",
        "({" + "if (1) " * DEEP + ";1;})",
        "({int x;" + "x=" * DEEP + "1;})",
        "fls(" * DEEP + "1" + ")" * DEEP,
        "(" * 60 + "REC->a" + " ?: 1)" * 60,
        "({" + "".join(f"int v{i};" for i in range(100)) + "1;})",
        "1" + " " * 600_000 + "+1",
    ],
    ids=lambda text: text[:12],
)
def test_too_deep_or_too_large(expression):
    expression = "(" * (expression.count(")") - expression.count("(")) + expression
    assert re.search("too (deeply|much|many|long)", refusal(f'"%d", {expression}'))


@pytest.mark.parametrize(
    "expression",
    ["1 / 0", "1 % REC->a", "1 << 32", "1 >> (REC->a - 1)", "REC->b[4]", "REC->b[REC->a - 1]",
     "*(u64 *)REC->b", "*(int *)REC->a", "REC->b[1ULL << 62]", "(long)REC->b", "((u8 *)REC)[900]",
     "({ int n[] = {1}; n[REC->a + 1]; })", "({ u8 n[] = {1, 2, 3}; **(typeof(n) *)REC->b; })"],
)  # fmt: skip
def test_what_has_no_value_is_unknown(expression):
    assert body(f'"%d ok", {expression}', "int a; u8 b[4]") == "? ok"


def test_the_quotient_that_overflows():
    values = {"a": -(2**63), "b": -1}
    text = body('"%lld %lld", REC->a / REC->b, REC->a % REC->b', "s64 a; s64 b", values)
    assert text == f"{-(2**63)} 0"


@pytest.mark.parametrize("spec", ["%99999999999d", "%.99999999999x", "%*d", "%.*d", "%*s", "%*p"])
@pytest.mark.parametrize("value", [2**31 - 1, -(2**31)])
def test_huge_widths_are_cut(spec, value):
    assert 0 < len(body(f'"{spec}", REC->a, REC->a', "int a", {"a": value})) <= 8192


def test_a_huge_body_is_cut():
    text = body('"' + "%8000d" * 1000 + '"' + ", 1" * 1000)
    assert text.endswith("1...")
    assert len(text) < 1.1 * 2**20


def test_a_record_that_is_cut_short():
    declarations = "int a; char s[16]; __data_loc char[] d"
    layout, decoder = make('"%d %s %s", REC->a, REC->s, __get_str(d)', declarations)
    whole = payload(layout, {"a": 1, "s": "x", "d": "yz"})
    texts = [decoder.record(whole[:size]).text for size in (8, 12, 27, 28, 33, 35)]
    assert texts == ["? ? ?", "1 ? ?", "1 ? ?", "1 x ?", "1 x y", "1 x yz"]


WORDS = """
( ) [ ] { } , ; ? : * & - ~ . -> << / % = ++ 0 -1 64 0x7fffffff REC p sizeof typeof (char*) (void)
(bool) "%s" ({ }) break " %*pb %*ph %*pE %pISpc %pU %ptT %s %.*s %.*d %c %pS __print_hex
""".split()  # noqa: SIM905


def mutate(r, text):
    head, _, print_fmt = text.partition("print fmt: ")
    tokens = re.findall(r"\w+|%[\w*.#-]+|\s+|.", print_fmt)
    for _ in range(r.choice([0, 1, 1, 2, 5]) if tokens else 0):
        at = r.randrange(len(tokens))
        tokens[at : at + r.randrange(2)] = [r.choice([r.choice(WORDS), r.choice(tokens)])]
    if r.random() < 0.2:
        head = re.sub(r"(?<=size:|fset:)\d+", lambda m: r.choice([m[0], m[0], "0", "3", "8"]), head)
    return f"{head}print fmt: {''.join(tokens)}"


def fuzz(texts, seed, rounds):
    """Changed formats over random records. Returns how many compiled."""
    r, compiled = random.Random(seed), 0
    for _ in range(rounds):
        text = mutate(r, r.choice(texts))
        decoder = tracemill.Decoder(text, kernel=r.random() < 0.5, long_size=r.choice([4, 8]))
        start = int(re.search(r"ID: (\d+)", text)[1]).to_bytes(2, "little")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for size in 6, r.randrange(6, 64), 200:
                decoder.record(start + bytes(r.choices([0, 0, 1, 2, 40, 255], k=size)))
        compiled += not caught
    return compiled


def test_changed_formats_over_random_records():
    systems = read_dat(support.SHIPPED / "x86_64-6.12-all-events.dat").systems
    texts = [text.decode() for name in systems if name != "syscalls" for text in systems[name]]
    assert 1000 < fuzz(texts, seed=0, rounds=4000) < 3500

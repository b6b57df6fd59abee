"""The user's constants, macros, functions and BTF."""

import gc

import pytest

import tracemill
from printing import Btf, body, make, payload, refusal
from tracebuilder import Option, Trace
from tracemill import Registry

PAGE = '"%p", (struct page *)vmemmap_base + REC->pfn'


def test_constants_have_c_types():
    registry = Registry(constants={"SMALL": -1, "BIG": 1 << 40, "TOP": 2**64 - 1, "true": 7})
    print_fmt = '"%d %zu %lld %d %d", SMALL, sizeof(SMALL), BIG, TOP > 0, true'
    assert body(print_fmt, registry=registry) == "-1 4 1099511627776 1 7"


def test_milliseconds_need_hz():
    arguments = '"%u %u", jiffies_to_msecs(REC->a), jiffies_to_msecs(0)', "long a", {"a": 7}
    assert body(*arguments) == "? 0"
    assert body(*arguments, kernel=False) == "7 0"
    assert body(*arguments, registry=Registry(constants={"HZ": 300})) == "24 0"


def test_macros_in_c():
    macros = {"MAJOR(dev)": "(dev) >> BITS", "BITS": "20", "as(type, x)": "(type)(x)", "z()": "0"}
    print_fmt = '"%u %d", MAJOR(REC->a + z()), as(s8, REC->a)'
    assert (
        body(print_fmt, "u32 a", {"a": 8 << 20 | 255}, registry=Registry(macros=macros)) == "8 -1"
    )
    assert "takes 1 arguments, not 2" in refusal(
        '"%d", MAJOR(1, 2)', registry=Registry(macros=macros)
    )


def test_a_polymorphic_macro():
    seen = []

    def widest(a, b):
        seen.append((a, b))
        return f"{a if a.size >= b.size else b}"

    print_fmt = '"%s %d", widest(REC->s, -3), widest(unsigned long, REC->a)'
    registry = Registry(macros={"widest": widest})
    assert body(print_fmt, "char s[6]; s16 a", {"s": "x", "a": 4}, registry=registry) == "x 4"
    assert seen == [
        (
            tracemill.Argument("REC->s", 6, False, True, None),
            tracemill.Argument("-3", 4, True, False, -3),
        ),
        (
            tracemill.Argument("unsigned long", 0, False, False, None),
            tracemill.Argument("REC->a", 2, True, False, None),
        ),
    ]


def test_a_macro_that_raises_or_never_ends():
    registry = Registry(macros={"bad": lambda a: str(1 / 0), "LOOP": "LOOP + 1", "two(x)": "x + x"})
    assert "bad(): ZeroDivisionError" in refusal('"%d", bad(1)', registry=registry)
    assert "nested too deeply" in refusal('"%d", LOOP', registry=registry)
    assert "too much" in refusal(f'"%d", {"two(" * 60}1{")" * 60}', registry=registry)


def test_functions():
    functions = {
        "describe": lambda number, data: f"{number}:{data!r}",
        "low": ("u8", lambda number: number + 256),
        "nothing": lambda number: None,
    }
    layout, decoder = make(
        '"%-12s|%d|%s|%s", describe(REC->a, REC->b), low(REC->a), nothing(REC->a), '
        'describe(1, __print_symbolic(REC->a, {-2, "x"}))',
        "int a; u8 b[2]",
        registry=Registry(functions=functions),
    )
    del functions
    gc.collect()
    text = decoder.record(payload(layout, {"a": -2, "b": [65, 66]})).text
    assert text == r"-2:b'AB'    |254|?|1:b'x\x00'"


def test_a_function_that_raises_is_unknown_and_warns():
    registry = Registry(functions={"f": ("int", lambda a: 1 // a)})
    with pytest.warns(RuntimeWarning, match=r"f\(\) raised ZeroDivisionError"):
        assert body('"%d", f(REC->a)', "int a", registry=registry) == "?"


@pytest.mark.parametrize(
    "options",
    [{"constants": {"1x": 1}}, {"macros": {"f(a,)": "a"}}, {"macros": {"f": "(1"}},
     {"functions": {"a b": str}}],
)  # fmt: skip
def test_bad_entries_are_refused(options):
    with pytest.raises(tracemill.Error):
        Registry(**options)


def kernel_btf(order):
    btf = Btf(order)
    btf.struct("page", 64)
    btf.typedef("outer_t", btf.typedef("tiny_t", btf.integer("signed char", 1, True)))
    btf.enum("mode", MODE_A=0, MODE_B=-2, TWICE=1)
    btf.enum("wide", 8, WIDE=1 << 40, TWICE=2)
    return btf


@pytest.mark.parametrize("order", "<>")
def test_btf(order, tmp_path):
    kernel = kernel_btf(order)
    module = Btf(order, kernel)
    module.enum("own", IN_MODULE=9)
    module.typedef("module_t", 4)
    paths = [kernel.write(tmp_path / "vmlinux"), module.write(tmp_path / "module")]
    registry = Registry(btf=paths, constants={"vmemmap_base": 0xFFFFEA0000000000})
    assert body(PAGE, "long pfn", {"pfn": 2}, registry=registry) == "ffffea0000000080"
    print_fmt = (
        '"%s %d %d %llu %d %d", __print_symbolic(REC->a, {MODE_A, "a"}, {MODE_B, "b"}), '
        "(outer_t)255, (module_t)254, WIDE, IN_MODULE, TWICE"
    )
    assert body(print_fmt, "int a", {"a": -2}, registry=registry) == "b -1 -2 1099511627776 9 ?"
    with pytest.raises(tracemill.Error, match="needs that of vmlinux first"):
        Registry(btf=paths[1])


def test_damaged_btf_is_refused_or_harmless(tmp_path):
    whole, path, refused = kernel_btf("<").to_bytes(), tmp_path / "btf", 0
    variants = [whole[:size] for size in range(len(whole))]
    variants += [
        whole[:i] + byte + whole[i + 1 :] for i in range(len(whole)) for byte in (b"\3", b"\xff")
    ]
    for data in variants:
        path.write_bytes(data)
        try:
            registry = Registry(btf=path)
        except tracemill.Error as error:
            assert str(path) in str(error)
            refused += 1
        else:
            assert body('"%d %d", MODE_B, sizeof(outer_t)', registry=registry)
    assert len(whole) <= refused < len(variants)


@pytest.fixture
def modes(request):
    built = Trace(big_endian=getattr(request, "param", False))
    print_fmt = '"mode=%s ms=%u", __print_symbolic(REC->a, {MODE_B, "b"}), jiffies_to_msecs(3)'
    built.define("demo:sample", "int a", print_fmt)
    built.add("sample", 100, a=-2)
    return built.dat()


def with_btf(dat, data, path):
    sections = dat.sections() | {Option.BTF_FILE: data}
    dat.sections = lambda: sections
    return dat.write(path, version=7, compression="zstd")


@pytest.mark.parametrize("modes", [False, True], ids=["little", "big"], indirect=True)
def test_btf_in_the_trace(cli, modes, tmp_path):
    data = kernel_btf(modes.order).to_bytes()
    assert "mode=b " in cli("report", with_btf(modes, data, tmp_path / "t.dat")).stdout
    cut = with_btf(modes, data[:-30], tmp_path / "cut.dat")
    assert "BTF" in cli("report", cut, status=1).stderr


def test_btf_and_constants_on_the_command_line(cli, modes, tmp_path):
    path, btf = modes.write(tmp_path / "t.dat"), kernel_btf("<").write(tmp_path / "vmlinux")
    assert "mode=0xfffffffffffffffe ms=?" in cli("report", "--kernel", path).stdout
    named = cli("report", "--kernel", "--btf", btf, "--define", "HZ=250", path)
    assert "mode=b ms=12" in named.stdout
    assert "not BTF" in cli("report", "--btf", path, path, status=1).stderr
    assert "NAME=VALUE" in cli("report", "--define", "HZ", path, status=2).stderr

"""Seeded random traces."""

import random

from .container import Option
from .formats import TYPES
from .trace import Trace

LAYOUTS = {
    "v6": {"version": 6},
    "v7": {"version": 7},
    "zlib": {"version": 7, "compression": "zlib", "chunk_pages": 3},
    "zstd": {"version": 7, "compression": "zstd"},
    "zstd-short": {"version": 7, "compression": "zstd", "chunk_pages": 1, "short_size": True},
}
INTEGERS = [name for name in TYPES if name not in ("char", "cpumask_t", "bool")]
# A format does not give the size of a dynamic array's elements, so their type's name must.
KNOWN = [name for name in INTEGERS if name not in ("dev_t", "sector_t")]
PLAIN_WORDS = ["", "a", "sh", "kworker/0:1", "exactly-16-bytes", "x" * 40, "cut\0junk"]
ODD_WORDS = ["two words", "café", "日本", b"caf\xe9", b"\xff\xfe", 'q"uo,te', "a\nb", "\t\x1b[0m\\"]
STRINGS = {0xC0001000: "Start context switch", 0xC0001040: 'say "hi"\n', 0xC0001080: "idle"}


def random_declarations(rng, plain):
    kinds = ["{int} {name}"] * 6 + [
        "void * {name}",
        "char {name}[16]",
        "char {name}[{count}]",
        "{int} {name}[{count}]",
        "__data_loc char[] {name}",
        "__rel_loc char[] {name}",
        "__data_loc {known}[] {name}",
        "__rel_loc {known}[] {name}",
    ]
    if not plain:
        kinds += [
            "const char * {name}",
            "__data_loc cpumask_t {name}",
            "char {name}",
            "bool {name}",
        ]
    chosen = rng.choices(kinds, k=rng.randrange(9))
    if rng.random() < 0.2 and not any("_loc" in kind for kind in chosen):
        chosen.append(rng.choice(["char {name}[]", "u32 {name}[]"]))
    return ";".join(
        kind.format(
            int=rng.choice(INTEGERS), known=rng.choice(KNOWN), name=f"f{i}", count=rng.randint(1, 6)
        )
        for i, kind in enumerate(chosen)
    )


def random_value(rng, field, plain):
    def integer():
        bits = 8 * field.width
        low = -(1 << bits - 1) if field.signed else 0
        high = low + (1 << bits) - 1
        return rng.choice([low, high, 0, 1, rng.randrange(100), rng.randint(low, high)])

    match field.kind:
        case "int":
            return integer()
        case "string":
            return rng.choice(
                [*PLAIN_WORDS, f"w{rng.randrange(999)}", *([] if plain else ODD_WORDS)]
            )
        case "string_ref":
            return rng.choice([*STRINGS, 0xC0DE0000 + rng.randrange(9)])
        case "cpumask":
            return rng.sample(range(rng.choice([8, 200])), rng.randrange(5))
    count = field.size // field.width if field.place == "fixed" else rng.randrange(7)
    return [integer() for _ in range(count)]


def add_time_options(rng, trace, start):
    if rng.random() < 0.3:
        trace.date(rng.randrange(1 << 50))
    if rng.random() < 0.3:
        trace.offset(rng.randint(-1000, 1 << 40))
    if rng.random() < 0.3:
        trace.tsc2nsec(rng.randrange(1 << 29, 1 << 31), rng.choice([30, 31]), rng.randrange(999))
    if rng.random() < 0.3:
        # Offsets that only rise keep each CPU in order, even without interpolation.
        cpus = [
            [(start + (i << 28), 5000 + 999 * i + cpu, 1, 0) for i in range(rng.randint(1, 5))]
            for cpu in range(rng.randint(1, trace.cpus))
        ]
        trace.time_shift(77, cpus, interpolate=rng.random() < 0.5, fractions=rng.random() < 0.5)


def random_trace(seed, version=7, events=600, plain=False, **machine):
    """Any machine, options, formats and records. `plain` keeps to what trace-cmd prints plainly."""
    rng = random.Random(seed)
    machine = {
        "cpus": rng.choice([1, 2, 3, 8, 33]),
        "big_endian": rng.random() < 0.5,
        "long_size": rng.choice([4, 8]),
        "recorder_long_size": rng.choice([None, None, 4, 8]),
        "page_size": rng.choice([4096, 4096, 8192, 16384, 65536]),
        "filler": rng.choice([b"\0", b"\0" if plain else b"\xa5"]),
    } | machine
    trace = Trace(**machine)
    trace.strings |= STRINGS
    trace.comms |= {pid: f"task{pid}" for pid in range(1, 6)}
    for i in range(rng.choice([0, 0, 1, 2])):
        own_size = version == 7 and not plain
        trace.instance(f"inst{i}", rng.choice([4096, 32768]) if own_size else None)
    for id in rng.sample([Option.HOOK + 900, 26, 0x7FFF, 0xFFFF], rng.randrange(3)):
        trace.option(id, rng.randbytes(rng.randrange(30)))
    now = rng.choice([1 << 20, 1 << 40, 3 << 59])
    if now >> 59 == 0:
        add_time_options(rng, trace, now)
    print_fmt = '""' if plain else None
    formats = [
        trace.define(f"sys{i % 2}:event{i}", random_declarations(rng, plain), print_fmt, id)
        for i, id in enumerate(rng.sample(range(100, 65536), rng.randint(1, 8)))
    ]
    places = [(cpu, buffer) for cpu in range(trace.cpus) for buffer in trace.buffers]
    places = rng.sample(places, rng.randint(1, len(places)))
    for _ in range(events):
        cpu, buffer = rng.choice(places)
        ring, chance = trace.ring(cpu, buffer), rng.random()
        now += rng.choice([0, 0, 1, 50, 4000, 4000, (1 << 27) - 1, 1 << 27, rng.randrange(1 << 31)])
        if chance < 0.01:
            trace.gap(cpu, rng.choice([None, 1, rng.randrange(1, 1 << 30)]), buffer)
        elif chance < 0.02:
            ring.end_page(padded=not plain and rng.random() < 0.5)
        elif chance < 0.025 and not plain:
            ring.empty_page()
        elif chance < 0.06:
            ring.discard(now, rng.choice([4, 16, 200]))
            now = ring.now + rng.randrange(3)
        format = rng.choice(formats)
        trace.add(
            format.name,
            now,
            cpu,
            rng.choice([0, 1, 2, 3, 4, 5, 4_000_000]),
            buffer=buffer,
            fields={field.name: random_value(rng, field, plain) for field in format.fields},
            common_flags=rng.randrange(256),
            common_preempt_count=rng.randrange(256),
            long_form=rng.random() < 0.1,
            # trace-cmd overlooks a gap if a time record comes first on the page.
            absolute=rng.random() < 0.05 and not (plain and ring.flags),
        )
    return trace


def scheduler_trace(seed, events=2000, cpus=4, switch_chance=0.2, **machine):
    """Tasks that run, move and rename themselves. Each event's `comm` is the true name."""
    rng = random.Random(seed)
    trace = Trace(cpus=cpus, **machine)
    trace.define("demo:work", "u64 count; int level; __data_loc char[] label")
    names = {pid: f"task{pid}" for pid in range(100, 100 + 3 * cpus)}
    running = list(names)[:cpus]
    now = 1_000_000_000

    def task(pid, cpu):
        return pid, names.get(pid, f"swapper/{cpu}")

    for count in range(events):
        now += rng.choice([0, 1, 300, 2000])
        cpu, chance = rng.randrange(cpus), rng.random()
        pid = running[cpu]
        comm = names.get(pid, "<idle>")
        if chance < switch_chance:
            running[cpu] = rng.choice(
                [p for p in [0, *names] if p != pid and (not p or p not in running)]
            )
            trace.switch(now, cpu, task(pid, cpu), task(running[cpu], cpu), common_comm=comm)
            now += 1
        elif chance < 1.05 * switch_chance and pid:
            # The kernel logs the event first, and then changes the name.
            names[pid] = f"name{count}"
            trace.rename(now, cpu, pid, comm, names[pid], common_comm=comm)
        elif chance < 0.5:
            woken = rng.choice(list(names))
            fields = {"pid": woken, "comm": names[woken], "prio": 120, "target_cpu": cpu}
            trace.add("sched_waking", now, cpu, pid, fields=fields, common_comm=comm)
        else:
            fields = {"count": count, "level": rng.randint(-5, 5), "label": f"l{count % 37}"}
            trace.add("work", now, cpu, pid, fields=fields, common_comm=comm)
    trace.comms |= names
    return trace

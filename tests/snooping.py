"""Built traces with the events that the tools read, and running a tool on one."""

import json

import support
from tracebuilder import Trace

MS = 1_000_000


def with_syscalls(**calls):
    """Each keyword is a call, and the names of its arguments."""
    trace = Trace()
    for name, arguments in calls.items():
        fields = "".join(f"unsigned long {argument};" for argument in arguments.split())
        trace.define(f"syscalls:sys_enter_{name}", f"int __syscall_nr; {fields}")
        trace.define(f"syscalls:sys_exit_{name}", "int __syscall_nr; long ret")
    return trace


def replay(trace, *arguments, **options):
    """`trace` is a built one or a path."""
    if isinstance(trace, Trace):
        options |= {"input": trace.to_bytes().decode(errors="surrogateescape"), "encoding": "utf-8"}
        trace = "-"
    return support.run_tracemill(*arguments, "--input", trace, **options)


def lines(trace, *arguments):
    return replay(trace, *arguments).stdout.splitlines()


def rows(trace, *arguments):
    return [json.loads(line) for line in lines(trace, *arguments, "--json")]


def column(name, trace, *arguments):
    return [row[name] for row in rows(trace, *arguments)]

"""Compare `tracemill trace-dump parquet` with the real one, value for value.

TRACE_DUMP=path/to/trace-dump python bench/same_as_trace_dump.py TRACEMILL FILE...
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq


def dump(command: list[str], trace: str, folder: Path) -> dict[str, Any] | None:
    """The meta.json, or None after a failure."""
    folder.mkdir()
    flags = ["--trace-format", "tracedat", "--unique-timestamps", "--compression", "lz4"]
    words = [*command, "parquet", "--trace", os.path.abspath(trace), *flags]
    if subprocess.run(words, cwd=folder, capture_output=True, check=False).returncode:
        return None
    return dict(json.loads((folder / "meta.json").read_text()))


def file_differences(theirs: Path, ours: Path) -> Iterator[str]:
    a, b = pq.read_table(theirs), pq.read_table(ours)
    if a.schema != b.schema:
        yield "schema"
    else:
        yield from (name for name in a.column_names if a[name] != b[name])
    keys = pq.read_metadata(theirs).metadata
    if {k: v for k, v in keys.items() if k != b"ARROW:schema"} != pq.read_metadata(ours).metadata:
        yield "footer keys"


def compare(program: str, trace: str, folder: Path) -> bool:
    theirs = dump([os.path.abspath(os.environ["TRACE_DUMP"])], trace, folder / "theirs")
    ours = dump([os.path.abspath(program), "trace-dump"], trace, folder / "ours")
    if theirs is None or ours is None:
        print(f"{trace}: {'trace-dump' if ours else 'tracemill'} fails")
        return ours is not None
    events = {entry["event"]: entry for entry in ours.pop("events-info")}
    written = [entry for entry in theirs.pop("events-info") if "path" in entry]
    differences = [key for key in theirs | ours if theirs.get(key) != ours.get(key)]
    for entry in written:
        if entry | {"errors": []} != events.get(entry["event"]):
            differences.append(f"{entry['event']}: events-info")
            continue
        paths = folder / "theirs" / entry["path"], folder / "ours" / entry["path"]
        differences += [f"{entry['event']}: {what}" for what in file_differences(*paths)]
    verdict = f"differ in {', '.join(differences)}" if differences else "are equal"
    print(f"{trace}: it writes {len(written)} of {len(events)} tables, which {verdict}")
    return not differences


def main(program: str, *traces: str) -> int:
    equal = True
    for trace in traces:
        with tempfile.TemporaryDirectory() as folder:
            equal &= compare(program, trace, Path(folder))
    return not equal


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

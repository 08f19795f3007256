"""CPU time and peak memory to open a large chat log, and to refuse files that are past a limit.

python -m benchmarks.reading [CONVERSATIONS]
"""

import json
import os
import random
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import xlsxwriter

from promptshear.data.demo import demo_rows

MEMORY_CAP = 1 << 30
READ = "from promptshear.data.reading import read_table; read_table(sys.argv[1])"
# An estimate reads, checks and splits the rows, and calls no server.
PREPARE = (
    "import promptshear; promptshear.estimate(sys.argv[1], 'm', base_url='http://127.0.0.1:9/v1')"
)


def write_log(path: Path, count: int) -> None:
    """A 4 kB system message names one of 1,000 customers. A third have two earlier turns."""
    rng, texts = random.Random(0), [row["text"] for row in demo_rows()]
    rules = "\n".join(texts[:30]), "\n".join(texts[30:60])
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            system = f"\nThe customer is number {rng.randrange(1000)}.\n".join(rules)
            messages = [{"role": "system", "content": system}]
            for role in ("user", "assistant") * rng.choice([1, 1, 2]):
                messages.append({"role": role, "content": " ".join(rng.sample(texts, 2))})
            file.write(json.dumps({"id": number, "messages": messages}) + "\n")


def write_oversized(folder: Path) -> list[Path]:
    with xlsxwriter.Workbook(folder / "far-cell.xlsx") as book:
        book.add_worksheet().write("XFD1048576", " ")
    texts = {
        "long-cell.csv": ("text,label\n", "x", 5),
        "long-line.jsonl": ('{"text": "', "x", 300),
        "wide.csv": ("", "a,", 5),
        "deep.json": ("", "[", 5),
    }
    for name, (start, piece, millions) in texts.items():
        with (folder / name).open("w") as file:
            file.writelines([start, *[piece * 1_000_000] * millions])
    return [folder / name for name in ("far-cell.xlsx", *texts)]


def measure(name: str, code: str, path: Path) -> None:
    """In a process of its own, whose heap is capped."""
    child = subprocess.Popen(
        [sys.executable, "-c", f"import sys; {code}", path],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )
    errors = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    outcome = "opened" if not status else "refused" if "UsageError" in errors else "CRASHED"
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    size = path.stat().st_size / 1e6
    print(f"| {name} | {size:.0f} | {outcome} | {seconds:.1f} | {megabytes:.0f} |")


def main(count: int = 100_000) -> None:
    print("| File | MB | Outcome | CPU seconds | Peak MB |\n|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        write_log(log := Path(folder, "log.jsonl"), count)
        measure(f"{count:,} conversations, read", READ, log)
        measure(f"{count:,} conversations, read and split", PREPARE, log)
        for path in write_oversized(Path(folder)):
            measure(path.name, READ, path)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

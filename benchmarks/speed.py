"""Times ldsproof against what it cannot be faster than, as ratios from one run.

    python -m benchmarks.speed [--logic FOLDER] [--library FOLDER]

`--logic` is a folder of a few hundred solutions, and `--library` a whole library. The library is also
proved at a tenth of its size, to show how time and memory grow. Every command is a fresh process.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

LDSPROOF = (sys.executable, "-m", "ldsproof")
UNCACHED = ("--no-cache", "--jobs", "2")
BF16 = {
    "ISA": "gfx950",
    "DataType": "B",
    "TransposeA": True,
    "TransposeB": False,
    "UseSubtileImpl": True,
    "MatrixInstruction": [16, 16, 32, 1, 1, 8, 8, 2, 2],
    "DepthU": 64,
}
LOAD = """import pathlib, sys, yaml
for path in pathlib.Path(sys.argv[1]).rglob("*.yaml"):
    yaml.load(path.read_bytes(), yaml.CSafeLoader)"""


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float  # of all processes together
    peak_mib: float  # of the largest process
    last_line: str


def measure(command: Sequence[str | Path], codes: Sequence[int] = (0,)) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode not in codes or re.search(r"\d unknown", text):
        raise RuntimeError(f"{command} exited with {process.returncode}:\n{text}")
    last_line = next((line for line in reversed(text.splitlines()) if " layouts" in line), "")
    return Cost(wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, last_line)


def row(name: str, work: Cost, base: Cost, goal: float) -> str:
    wall, cpu = work.wall_seconds / base.wall_seconds, work.cpu_seconds / base.cpu_seconds
    return (
        f"{name}: wall {wall:.2f}x ({work.wall_seconds:.2f} s / {base.wall_seconds:.2f} s; goal {goal}x), "
        f"CPU {cpu:.2f}x ({work.cpu_seconds:.2f} s / {base.cpu_seconds:.2f} s), {work.peak_mib:.0f} MiB"
    )


def best_pair(work: Sequence[str | Path], base: str, repeats: int) -> tuple[Cost, Cost]:
    """The two take turns, so that both meet the same load on the machine."""
    pairs = [(measure(work), measure([sys.executable, "-c", base])) for _ in range(repeats)]
    first, second = (min(costs, key=lambda cost: cost.wall_seconds) for costs in zip(*pairs, strict=True))
    return first, second


def start_up(scratch: Path) -> Iterator[str]:
    yield row("--help", *best_pair([*LDSPROOF, "--help"], "pass", 20), goal=6)
    (configuration := scratch / "bf16.json").write_text(json.dumps(BF16))
    cold = [*LDSPROOF, "prove", str(configuration), "--no-cache"]
    yield row("cold prove of bf16 256x256x64", *best_pair(cold, "import sympy, z3, numpy", 7), goal=2.5)


def load(folder: Path) -> Cost:
    return measure([sys.executable, "-c", LOAD, folder])


def prove(folder: Path) -> Cost:
    return measure(
        [*LDSPROOF, "prove", folder, *UNCACHED], codes=(0, 1, 3)
    )  # it has conflicts and custom kernels


def change_one_pad(folder: Path) -> None:
    """In the file of median size."""
    files = sorted(folder.rglob("*.yaml"), key=lambda path: path.stat().st_size)
    path = next(path for path in files[len(files) // 2 :] if re.search("LdsPadA: [1-9]", path.read_text()))
    path.write_text(re.sub(r"LdsPadA: [1-9]\d*", "LdsPadA: 0", path.read_text(), count=1))


def library(folder: Path, scratch: Path) -> Iterator[str]:
    whole, tenth = scratch / "whole", scratch / "tenth"
    for number, path in enumerate(sorted(folder.rglob("*.yaml"), key=lambda path: path.stat().st_size)):
        for copy in (whole, tenth) if number % 10 == 4 else (whole,):
            (copy / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy / path.relative_to(folder))
    base = load(whole)
    for name, copy in (("every tenth file", tenth), ("library", whole)):
        cost = prove(copy)
        yield row(name, cost, base if copy is whole else load(copy), goal=5)
        yield f"  {cost.last_line}"
    lock = scratch / "ldsproof.lock"
    cost = measure([*LDSPROOF, "lock", whole, "-o", lock, "--jobs", "2"])
    lock_mib = lock.stat().st_size / 2**20
    yield f"first lock: {cost.cpu_seconds:.0f} CPU s, {cost.peak_mib:.0f} MiB; a file of {lock_mib:.1f} MiB"
    change_one_pad(whole)
    cost = measure([*LDSPROOF, "check", whole, "--lock", lock, "--jobs", "2"], codes=(1,))
    yield row("check after one file changed", cost, base, goal=0.1)
    yield f"  {cost.last_line}"


def rows(args: argparse.Namespace, scratch: Path) -> Iterator[str]:
    yield from start_up(scratch)
    if args.logic:
        cost = prove(args.logic)
        yield from (row("logic folder", cost, load(args.logic), goal=15), f"  {cost.last_line}")
    if args.library:
        yield from library(args.library, scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--logic", type=Path)
    parser.add_argument("--library", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LDSPROOF_CACHE"] = str(Path(scratch, "cache"))
        for line in rows(args, Path(scratch)):
            print(line, flush=True)


if __name__ == "__main__":
    main()

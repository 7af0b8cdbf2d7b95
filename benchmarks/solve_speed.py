"""How long `solve` takes, as a multiple of `prove --no-cache` on the same input.

    python -m benchmarks.solve_speed FILES_OR_FOLDERS... [--repeats N] [--target gfx942]

Each run is a process of its own, with nothing cached, and the least CPU time of the repeats counts.
The imports, which both commands share, are left out: that makes the ratio stricter.
"""

from __future__ import annotations

import argparse
import io
import multiprocessing
import sys
import time
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from ldsproof import cli
from ldsproof.inputs import find_files

GOAL = 5.0


def _timed(arguments: list[str]) -> float:
    start = time.process_time()
    with redirect_stdout(io.StringIO()):
        code = cli.main(arguments)
    if code == cli.BAD_INPUT:
        raise RuntimeError(f"ldsproof {' '.join(arguments)} did not run")
    return time.process_time() - start


def seconds(arguments: list[str], repeats: int) -> float:
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        return min(pool.apply(_timed, (arguments,)) for _ in range(repeats))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--target", default="gfx942", help="for files that name none")
    arguments = parser.parse_args()
    for module in ("z3", "ldsproof.cli.prove", "ldsproof.cli.solve", "ldsproof.emit"):
        import_module(module)
    print("prove s  solve s  ratio  input", flush=True)
    worst = 0.0
    for file in find_files(arguments.paths):
        given = [str(file), "--target", arguments.target]
        prove = seconds(["prove", *given, "--no-cache", "--jobs", "1"], arguments.repeats)
        solve = seconds(["solve", *given], arguments.repeats)
        worst = max(worst, solve / prove)
        print(f"{prove:7.2f} {solve:8.2f} {solve / prove:5.1f}x  {file.name}", flush=True)
    print(f"at most {worst:.1f}x; the goal is {GOAL:.0f}x")
    return int(worst > GOAL)


if __name__ == "__main__":
    sys.exit(main())

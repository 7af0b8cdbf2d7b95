"""How long `solve` takes, as a multiple of `prove --no-cache` on the same input.

    python -m benchmarks.solve_speed FILES_OR_FOLDERS... [--repeats N]

Each run is a fresh process, and the least CPU time of the repeats counts. "Command" is the whole process.
"Work" leaves out the imports, which both commands share, and is the stricter figure.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

from ldsproof.inputs import find_files

GOAL = 5.0

_TIMED = """
import contextlib, io, sys, time
import z3, ldsproof.cli.prove, ldsproof.cli.solve, ldsproof.emit
imported = time.process_time()
with contextlib.redirect_stdout(io.StringIO()):
    code = ldsproof.cli.main(sys.argv[1:])
print(code, time.process_time(), time.process_time() - imported)
"""


def seconds(arguments: list[str], repeats: int) -> tuple[float, float]:
    """CPU seconds of the command, and of its work alone."""
    times = []
    for _ in range(repeats):
        done = subprocess.run([sys.executable, "-c", _TIMED, *arguments], capture_output=True, text=True)
        if done.returncode or done.stderr:
            sys.exit(done.stderr)
        _, whole, work = done.stdout.split()
        times.append((float(whole), float(work)))
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("prove s  solve s  command   work  input")
    worst = [0.0, 0.0]
    for file in find_files(arguments.paths):
        prove = seconds(["prove", str(file), "--no-cache", "--jobs", "1"], arguments.repeats)
        solve = seconds(["solve", str(file)], arguments.repeats)
        ratios = [ours / theirs for ours, theirs in zip(solve, prove, strict=True)]
        worst = list(map(max, worst, ratios))
        print(f"{prove[0]:7.2f} {solve[0]:8.2f} {ratios[0]:7.1f}x {ratios[1]:5.1f}x  {file.name}", flush=True)
    print(f"at most {worst[0]:.1f}x as a command and {worst[1]:.1f}x in work; the goal is {GOAL:.0f}x")
    return int(max(worst) > GOAL)


if __name__ == "__main__":
    sys.exit(main())

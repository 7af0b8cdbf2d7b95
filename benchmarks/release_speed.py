"""Times cold proofs against that of the bf16 example by an earlier commit, as ratios from one run.

    python -m benchmarks.release_speed [--commit 7b32f8c] [--kernels FOLDER]

`--kernels` holds pairs of NAME.s and its contract NAME.json. The commands take turns, and medians count.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.speed import LDSPROOF, Cost, measure

ROOT, EXAMPLE = Path(__file__).parents[1], "examples/bf16-256x256x64.yaml"


def cold(tree: Path, *arguments: str | Path) -> Cost:
    os.chdir(tree)  # where `python -m` looks first
    return measure([*LDSPROOF, "prove", *arguments, "--no-cache"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--commit", default="7b32f8c")
    parser.add_argument("--kernels", type=lambda text: Path(text).resolve())
    parser.add_argument("--repeats", type=int, default=15, help="a kernel gets a fifth as many")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        release = Path(scratch)
        archive = subprocess.check_output(["git", "archive", args.commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=release, check=True)
        for tree in (release, ROOT):  # as an install does
            subprocess.run([sys.executable, "-m", "compileall", "-q", *tree.glob("ldsproof/*")], check=True)
        costs: dict[str, list[Cost]] = {args.commit: [], "the bf16 example": []}
        for turn in range(args.repeats):
            costs[args.commit].append(cold(release, EXAMPLE))
            costs["the bf16 example"].append(cold(ROOT, EXAMPLE))
            for kernel in sorted(args.kernels.glob("*.s")) if args.kernels and not turn % 5 else ():
                cost = cold(ROOT, kernel, "--launch", kernel.with_suffix(".json"), "--max-ways", "any")
                costs.setdefault(kernel.stem, []).append(cost)
    seconds = {name: median(cost.wall_seconds for cost in each) for name, each in costs.items()}
    for name, time in seconds.items():
        print(f"{name}: {time:.2f} s, {time / seconds[args.commit]:.2f}x")


if __name__ == "__main__":
    main()

"""Proves emitted kernels as anybody's: from their text without comments, under the contract beside them,
and against their input.

python -m tests.every_launch.all_contracts [--every N | --kinds | --schedules] [--only REGEX]
"""

from __future__ import annotations

import argparse
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ldsproof import api
from ldsproof.errors import InputError, Unsupported
from tests.classic.configurations import CONFIGURATIONS, FEATURES
from tests.support import ROOT

_SMALL = {"UseSubtileImpl": True, "DataType": "B", "TransposeA": True, "TransposeB": False, "DepthU": 64}
_SMALL["MatrixInstruction"] = [16, 16, 32, 1, 1, 2, 2, 1, 1]
_EVERY_ORDER = {"WorkGroupMapping": 8, "WorkGroupMappingXCC": 8, "StaggerU": 32}
SCHEDULES = {
    "bands": {"WorkGroupMapping": 16},
    "chiplets": {"WorkGroupMappingXCC": 8},
    **{f"stagger-{n}": {"StaggerU": 32, "StaggerUMapping": n} for n in range(5)},
    "every-order": _EVERY_ORDER,
    "no-power-of-two": _EVERY_ORDER | {"MatrixInstruction": [16, 16, 32, 1, 1, 3, 1, 1, 1], "DepthU": 192},
    "four-buffers-unrolled": {"MaxLdsBuffers": 4, "ExpandPointerSwap": True},
    "one-buffer": {"PrefetchGlobalRead": 0},
    "two-steps-ahead": {"PrefetchLocalRead": 2, "DepthU": 128},
}


def schedules() -> Iterator[tuple[str, Any]]:
    for name, keys in SCHEDULES.items():
        yield from (
            (f"{name}-{target}", {"ISA": target, **_SMALL, **keys}) for target in ("gfx950", "gfx1250")
        )


def kinds() -> Iterator[tuple[str, Any]]:
    """Each feature once, with the targets in turn."""
    for n, (feature, (targets, _)) in enumerate(FEATURES.items()):
        name = f"{feature}-{targets[n % len(targets)]}"
        yield name, CONFIGURATIONS[name]


def sources(every: int) -> Iterator[tuple[str, Any]]:
    for folder in ("examples", "layouts"):
        yield from ((path.stem, path) for path in sorted((ROOT / folder).glob("*.yaml")))
    yield from list(CONFIGURATIONS.items())[::every]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--every", type=int, default=1, help="take each Nth of the feature kernels")
    parser.add_argument("--kinds", action="store_true", help="take only one kernel of each feature")
    parser.add_argument("--schedules", action="store_true", help="take small kernels with the loop's keys")
    parser.add_argument("--only", default="", help="kernels whose name matches")
    args, tally = parser.parse_args(), Counter[str]()
    chosen = kinds() if args.kinds else schedules() if args.schedules else sources(args.every)
    for name, source in (pair for pair in chosen if re.search(args.only, pair[0])):
        with TemporaryDirectory() as folder:
            try:
                api.emit(source, folder, max_ways=None)
            except (InputError, Unsupported, api.NotProved):  # such as a family, which has no one kernel
                continue
            kernel, start = Path(folder, "kernel.s"), time.process_time()
            kernel.write_text(re.sub(r"(?m)\s*(//|;).*$", "", kernel.read_text()))
            verdict = api.prove(kernel, launch=Path(folder, "contract.json"), against=source, max_ways=None)
        tally[verdict.status] += 1
        reason = "".join(verdict.failures[:1])[:240]
        print(f"{verdict.status} {name}: {time.process_time() - start:.0f} s {reason}", flush=True)
    print(", ".join(f"{count} {status}" for status, count in tally.most_common()))


if __name__ == "__main__":
    main()

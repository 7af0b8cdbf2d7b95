"""Proves emitted kernels as anybody's: from their text without comments, under the contract beside them,
and against their input.

python -m tests.every_launch.all_contracts [--every N | --kinds | --schedules] [--only REGEX]
"""

from __future__ import annotations

import argparse
import gc
import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ldsproof import api
from ldsproof.errors import InputError, Unsupported
from tests.classic.configurations import CONFIGURATIONS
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
# One feature kernel for each kind of product or operand.
KINDS = """valu-gfx942 valu-f64-gfx950 valu-split-gfx1250 dot2-gfx950 dot2-wave-split-gfx942 blocks-gfx942
local-split-gfx942 f64-gfx942 int8-gfx950 sparse-a-gfx1250 sparse-b-gfx942 metadata-to-vgpr-gfx950 fp6-gfx950
mixed-gfx950 xf32-gfx942 xf32-emulation-gfx950 convert-before-gfx1250 convert-after-gfx942 direct-gfx942
direct-to-vgpr-gfx950 scales-swizzled-gfx950 tdm-split-gfx1250 transposed-8-gfx1250 transposed-4-gfx1250
transposed-6-gfx1250"""


def schedules() -> Iterator[tuple[str, Any]]:
    for name, keys in SCHEDULES.items():
        yield from (
            (f"{name}-{target}", {"ISA": target, **_SMALL, **keys}) for target in ("gfx950", "gfx1250")
        )


def sources(every: int) -> Iterator[tuple[str, Any]]:
    for folder in ("examples", "layouts"):
        yield from ((path.stem, path) for path in sorted((ROOT / folder).glob("*.yaml")))
    yield from list(CONFIGURATIONS.items())[::every]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--every", type=int, default=1, help="take each Nth of the feature kernels")
    parser.add_argument("--kinds", action="store_true", help="take only one feature kernel of each kind")
    parser.add_argument("--schedules", action="store_true", help="take small kernels with the loop's keys")
    parser.add_argument("--only", default="", help="kernels whose name matches")
    gc.set_threshold(400_000)  # as the command does
    args, tally = parser.parse_args(), Counter[str]()
    kinds = ((name, CONFIGURATIONS[name]) for name in KINDS.split())
    chosen = kinds if args.kinds else schedules() if args.schedules else sources(args.every)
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

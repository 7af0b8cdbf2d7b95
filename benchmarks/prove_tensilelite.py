"""Prove the kernels of a TensileLite build under a plain GEMM contract, with StaggerU and workgroup mapping.

python -m benchmarks.prove_tensilelite BUILD [--only REGEX] [--alpha X --beta Y] [--save DIR]
"""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path
from typing import Any

from benchmarks.contracts import prove_all
from ldsproof.asm.source import read_kernels
from ldsproof.built.launches import TensileLaunches

LARGEST, BATCHES = 1 << 14, 16
WIDEST_LOAD = 8  # elements
STAGGER = 32 | 2 << 8  # at most 32 starts, 4 steps apart
MAPPING = 8 | 1 << 16  # with no XCC remapping


def contract(path: Path, alpha: float, beta: float, stride: int) -> dict[str, Any]:
    """Leading dimensions and batch strides are free. Rows that lie side by side fill a load, and if those of
    both operands do, M and N are whole loads."""
    document, _ = TensileLaunches(read_kernels(str(path))[0], "{}").contract()
    args, parameters, assumed = {arg["name"]: arg for arg in document["args"]}, document["parameters"], []
    for size in parameters.values():
        size["max"] = LARGEST
    for role in "ABCD":
        tensor, pitch, apart = args[role], f"ld{role.lower()}", f"batch{role}"
        outer = int(tensor["strides"][0] == 1)
        if role in "AB" and outer:
            step = WIDEST_LOAD if args["A"]["strides"][-2] == args["B"]["strides"][-2] == 1 else 1
            parameters[tensor["shape"][0]] |= {"min": WIDEST_LOAD, "step": step}
        parameters[pitch] = {"min": 1, "max": stride if role in "AB" else min(stride, 1 << 20)}
        parameters[apart] = {"min": 1, "max": (1 << 32) - 1}
        assumed += [
            f"{pitch} >= {tensor['strides'][outer]}",
            f"{apart} >= {pitch} * {tensor['shape'][outer]}",
        ]
        tensor["strides"][outer] = args[f"stride{role}0"]["value"] = pitch
        args[f"stride{role}1"]["value"] = apart
        tensor |= {"shape": ["batches", *tensor["shape"]], "strides": [apart, *tensor["strides"]]}
    parameters["batches"] = {"min": 1, "max": BATCHES}
    document["grid"][0] += " * batches"
    values = {"alpha": alpha, "beta": beta, "SizesFree2": "batches", "numWG": document["grid"][0]}
    for name, value in (values | {"kernel info0": 1 | STAGGER << 16, "kernel info1": MAPPING}).items():
        args[name]["value"] = value
    return document | {"assume": " and ".join(assumed)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", default="", help="kernels whose path matches")
    parser.add_argument("--alpha", type=float, default=2)
    parser.add_argument("--beta", type=float, default=-1)
    parser.add_argument("--stride", type=int, default=1 << 20, help="the greatest lda and ldb")
    parser.add_argument("--save", type=Path, help="a folder for the contracts")
    args = parser.parse_args()
    paths = sorted(path for path in args.build.rglob("*.s") if re.search(args.only, str(path)))
    cases = [(path, contract(path, args.alpha, args.beta, args.stride)) for path in paths]
    for path, document in cases if args.save else ():
        (args.save / f"{path.stem}.json").write_text(json.dumps(document, indent=1))
    prove_all(cases)


if __name__ == "__main__":
    main()

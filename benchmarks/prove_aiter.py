"""Prove AITER's GEMMs under contracts: any M, and whole tiles of N and steps of K.

python -m benchmarks.prove_aiter AITER/hsa [--only REGEX] [--every N] [--timeout SECONDS]
"""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any

from benchmarks.audit_aiter_launches import GEMMS, Json
from benchmarks.contracts import prove_all, with_formulas
from ldsproof.model.expr import variable

PARAMETERS = {"M": 4096, "tiles": 32, "steps": 64}  # each from 1 to this


def contract(family: Any, name: str) -> Json:
    m, tiles, steps = (variable(key, most, 1) for key, most in PARAMETERS.items())
    launch = family(name, (m, steps * (256 if "f4gemm" in name else 128)), tiles)[""]
    parameters = {key: {"min": 1, "max": most} for key, most in PARAMETERS.items()}
    return with_formulas(launch, parameters)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("aiter", type=Path)
    parser.add_argument("--only", default="", help="kernels whose path matches")
    parser.add_argument("--every", type=int, default=1, help="take each Nth")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one kernel")
    args = parser.parse_args()
    cases = [
        (path, contract(family, path.stem))
        for pattern, family in GEMMS.items()
        for path in sorted(args.aiter.glob(f"{pattern}.co"))
        if re.search(args.only, str(path))
    ]
    prove_all(cases[:: args.every], timeout=args.timeout)


if __name__ == "__main__":
    main()

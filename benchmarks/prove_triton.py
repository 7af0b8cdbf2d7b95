"""Prove the GEMMs of `audit_triton` under contracts: sizes up to 8,192, in whole tiles unless it masks them.

pip install triton==3.9.0
python -m benchmarks.prove_triton FOLDER [WORD...]
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from benchmarks.audit_triton import CASES, Case, build
from benchmarks.contracts import prove_all, with_formulas
from ldsproof.model.expr import variable

_LARGEST = 8192


def saved(case: Case, folder: Path) -> tuple[Path, dict[str, Any]]:
    """Triton was told that 16 divides each size."""
    steps = dict(zip("MNK", case.tile if case.mode == "whole" else (16, 16, 16), strict=True))
    assembly, launch = build(case, [variable(name, _LARGEST, 1) for name in steps])
    parameters = {name: {"min": step, "max": _LARGEST, "step": step} for name, step in steps.items()}
    path, contract = folder / f"{case.name}.s", with_formulas(launch, parameters)
    path.write_text(assembly)
    path.with_suffix(".json").write_text(json.dumps(contract))
    return path, contract


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="gets each kernel and its contract")
    parser.add_argument("words", nargs="*", help="take only the cases whose names hold all of these")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    prove_all(saved(case, args.folder) for case in CASES if all(word in case.name for word in args.words))


if __name__ == "__main__":
    main()

"""Compile GEMMs of many kinds with Triton and audit each: does the emulator run what a compiler writes?

pip install triton==3.9.0
python -m benchmarks.audit_triton [--keep FOLDER] [WORD...]
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ldsproof.audit import audit, parse_launch
from ldsproof.errors import Unsupported
from ldsproof.model.rounding import ceil_div

POINTERS = {"f16": "*fp16", "bf16": "*bf16", "f32": "*fp32", "i8": "*i8", "i32": "*i32"}
POINTERS |= {"fp8": "*fp8e4nv", "bf8": "*fp8e5", "fp8_fnuz": "*fp8e4b8", "fp4": "*u8"}
_MX = {"fp8": "e4m3", "bf8": "e5m2", "fp4": "e2m1"}


@dataclass(frozen=True)
class Case:
    """`types` reads "A B D"; a trailing "mx" adds block scales. `layout` is BLAS's: TN has K contiguous."""

    target: str
    types: str
    tile: tuple[int, int, int]
    waves: int = 4
    stages: int = 2
    instruction: int = 16
    layout: str = "TN"
    mode: str = "whole"
    small_offsets: bool = True

    @property
    def name(self) -> str:
        shape = f"{'x'.join(map(str, self.tile))}-w{self.waves}-s{self.stages}-mi{self.instruction}"
        suffix = "" if self.small_offsets else "-global"
        return f"{self.target}-{self.types.replace(' ', '-')}-{self.layout}-{shape}-{self.mode}{suffix}"

    @property
    def size(self) -> tuple[int, int, int]:
        """Two workgroups and five steps along K, or four ragged ones with a tail."""
        m, n, k = self.tile
        return (2 * m, n, 5 * k) if self.mode == "whole" else (m + 16, 2 * n - 16, 4 * k + 16)


CASES = [
    Case("gfx950", "f16 f16 f32", (128, 128, 64)),
    Case("gfx950", "f16 f16 f16", (128, 64, 32), waves=2, instruction=32, mode="masked"),
    Case("gfx950", "bf16 bf16 bf16", (256, 128, 64), waves=8, instruction=32),
    Case("gfx950", "bf16 bf16 f32", (64, 128, 128), waves=8, stages=3, layout="NT"),
    Case("gfx950", "f16 f16 f32", (64, 64, 64), waves=2, stages=1, layout="NN", instruction=32),
    Case("gfx950", "bf16 bf16 bf16", (32, 64, 128), layout="TT", mode="masked", small_offsets=False),
    Case("gfx950", "bf16 bf16 f32", (64, 32, 256), waves=2, small_offsets=False),
    Case("gfx950", "fp8 fp8 f32", (128, 64, 128), layout="NT"),
    Case("gfx950", "fp8 bf8 f16", (64, 64, 32), instruction=32, mode="masked"),
    Case("gfx950", "i8 i8 i32", (64, 64, 64), layout="NN"),
    Case("gfx950", "i8 i8 i32", (64, 128, 64), instruction=32),
    Case("gfx950", "f32 f32 f32", (64, 64, 16), instruction=32, layout="NT"),
    Case("gfx950", "fp8 fp8 f32 mx", (128, 128, 128), instruction=32),
    Case("gfx950", "fp4 fp4 bf16 mx", (128, 64, 256), waves=2, instruction=32),
    Case("gfx950", "fp8 fp4 f32 mx", (64, 128, 256), waves=8),
    Case("gfx950", "fp4 bf8 f32 mx", (64, 64, 128), stages=1, instruction=32),
    Case("gfx1250", "f16 f16 f32", (128, 128, 64)),
    Case("gfx1250", "f16 f16 f16", (64, 64, 32), waves=2, mode="masked"),
    Case("gfx1250", "bf16 bf16 bf16", (256, 128, 64), waves=8, layout="NT"),
    Case("gfx1250", "bf16 bf16 f32", (32, 64, 128), waves=2, stages=1, layout="NN"),
    Case("gfx1250", "f16 f16 f32", (64, 128, 64), waves=8, layout="TT", mode="descriptor"),
    Case("gfx1250", "bf16 bf16 bf16", (128, 64, 32), stages=3, layout="TT", mode="descriptor"),
    Case("gfx1250", "bf16 bf16 f32", (64, 32, 64), mode="masked", small_offsets=False),
    Case("gfx1250", "fp8 bf8 f32", (64, 64, 128), layout="NT"),
    Case("gfx1250", "i8 i8 i32", (64, 64, 64)),
    Case("gfx1250", "f32 f32 f32", (64, 32, 16), waves=2),
    Case("gfx1250", "fp8 fp8 f32 mx", (128, 128, 128), waves=8),
    Case("gfx1250", "fp4 fp4 bf16 mx", (128, 64, 256), waves=2),
    Case("gfx1250", "fp8 fp4 f32 mx", (64, 128, 256)),
    Case("gfx942", "f16 f16 f16", (128, 128, 64), instruction=32),
    Case("gfx942", "bf16 bf16 bf16", (64, 64, 32), waves=2, layout="NT", mode="masked"),
    Case("gfx942", "fp8_fnuz fp8_fnuz f32", (64, 128, 64), waves=8),
]


def build(case: Case, size: Sequence[Any]) -> tuple[str, dict[str, Any]]:
    """The assembly and the launch file of a case. For a contract, M, N and K are formulas."""
    from benchmarks.audit_triton_gemm import compiled, gemm

    a, b, d, *is_mx = case.types.split()
    constants = dict(zip(("TILE_M", "TILE_N", "DEPTH"), case.tile, strict=True)) | {
        "LAYOUT": case.layout,
        "MODE": case.mode,
        "MX_A": _MX[a] if is_mx else "",
        "MX_B": _MX[b] if is_mx else "",
    }
    options = {"num_warps": case.waves, "num_stages": case.stages, "matrix_instr_nonkdim": case.instruction}
    pointers = [*(POINTERS[name] for name in (a, b, d)), "*u8", "*u8"]
    assembly, lds_bytes = compiled(gemm, case.target, pointers, constants, options, case.small_offsets)  # type: ignore[no-untyped-call]

    def tensor(role: str, dtype: str, rows: int, columns: int, by_rows: bool = True) -> dict[str, Any]:
        return {
            "role": role,
            "dtype": dtype,
            "shape": [rows, columns],
            "strides": [columns, 1] if by_rows else [1, rows],
        }

    m, n, k = size
    scales = [tensor("scaleA", "e8m0", m, k // 32), tensor("scaleB", "e8m0", n, k // 32)]
    return assembly, {
        "grid": [ceil_div(m, case.tile[0]), ceil_div(n, case.tile[1]), 1],
        "block": [case.waves * (32 if case.target == "gfx1250" else 64), 1, 1],
        "lds_bytes": lds_bytes,
        "args": [
            tensor("A", a, m, k, case.layout[0] == "T"),
            tensor("B", b, n, k, case.layout[1] == "N"),
            tensor("D", d, m, n),
            *(scales if is_mx else [{"dtype": "u64", "value": 0}] * 2),
            *({"dtype": "i32", "value": extent} for extent in size),
        ],
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", help="run only the cases whose names hold all of these")
    parser.add_argument("--keep", type=Path, help="write each kernel and launch file into this folder")
    args = parser.parse_args()
    cases = [case for case in CASES if all(word in case.name for word in args.words)]
    passed = 0
    for case in cases:
        assembly, launch = build(case, case.size)
        if args.keep:
            args.keep.mkdir(parents=True, exist_ok=True)
            (args.keep / f"{case.name}.s").write_text(assembly)
            (args.keep / f"{case.name}.json").write_text(json.dumps(launch))
        try:
            result = audit(assembly, parse_launch(launch, case.name), file=case.name)
        except Unsupported as error:
            print(f"unsupported {error}")
            continue
        passed += not result.findings
        conflicts = {f"{use.instruction} {use.ways}-way": None for use in result.banks if use.ways > 1}
        print(f"{result.status} {case.name:68} {', '.join(conflicts)}", flush=True)
        for finding in result.findings[:3]:
            print(f"    line {finding.line}: {finding.kind}: {finding.message}")
    print(f"{passed} of {len(cases)} pass and equal NumPy")
    return int(passed < len(cases))


if __name__ == "__main__":
    raise SystemExit(main())

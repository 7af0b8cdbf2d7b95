"""Our 256x256 kernels beside AITER's and Triton's: one whole tile, with a bf16 D and beta 0.

python -m benchmarks.tuned [--aiter AITER/hsa] [--triton]

Instructions, stores and bank switches are counted on the emulator. The efficiency is `ldsproof estimate`'s.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import audit_triton
from benchmarks.audit_aiter_launches import bf16_gemm, f4_gemm
from ldsproof import api
from ldsproof.asm.program import Program
from ldsproof.asm.source import read_kernel
from ldsproof.audit import Launch, parse_launch
from ldsproof.audit.check import launched_kernel
from ldsproof.emit import emit_kernel, launch_document
from ldsproof.estimate.kernel import timed, traced
from ldsproof.model.hardware.timing import TIMINGS
from ldsproof.pipeline import build_layout

TILE = 256
_SUBTILE = {"UseSubtileImpl": True, "DestDataType": "B", "TransposeA": True, "TransposeB": False}
_BF16 = {"DataType": "B", "MatrixInstruction": [16, 16, 32, 1, 1, 8, 8, 2, 2], "DepthU": 64}
_MXFP4 = {"DataType": "F4", "MatrixInstruction": [16, 16, 128, 1, 1, 8, 8, 2, 2], "DepthU": 256}
_MXFP4 |= {"MXBlockA": 32, "MXBlockB": 32}


class Problem(NamedTuple):
    target: str
    keys: dict[str, Any]
    k: int
    triton_types: str = ""
    aiter: str = ""  # its code object


PROBLEMS = {
    "gfx950 bf16": Problem("gfx950", _BF16, 512, "bf16 bf16 bf16", "bf16gemm/bf16gemm_bf16_tn_256x256"),
    "gfx950 MXFP4": Problem(
        "gfx950", _MXFP4, 1024, "fp4 fp4 bf16 mx", "f4gemm/f4gemm_bf16_per1x32Fp4_BpreShuffle_256x256"
    ),
    "gfx1250 bf16": Problem("gfx1250", _BF16, 512),
    "gfx1250 MXFP4": Problem("gfx1250", _MXFP4, 1024),
}


class Figures(NamedTuple):
    instructions: int  # of the workgroup
    stores: int  # of a lane
    switches: int  # of a wave, after its last matrix instruction
    efficiency: float | None


def figures(program: Program, launch: Launch) -> Figures:
    waves, notes = traced(program, launch)
    names = [program.statements[cost.statement].text for cost in waves[0]]
    last = max(n for n, cost in enumerate(waves[0]) if cost.matrix)
    estimate = timed(program, waves, TIMINGS[program.target], notes)
    return Figures(
        estimate.instructions,
        sum(name.startswith(("buffer_store", "global_store")) for name in names),
        sum(name.startswith("s_set_vgpr_msb") for name in names[last:]),
        estimate.efficiency,
    )


def ours(problem: Problem) -> Figures:
    kernel = emit_kernel(build_layout(api.load({"ISA": problem.target, **_SUBTILE, **problem.keys})))
    launch = parse_launch(launch_document(kernel, (TILE, TILE, problem.k)), "launch.json")
    return figures(launched_kernel(kernel.text, launch, "kernel.s"), launch)


def _aiter(problem: Problem, folder: Path) -> Figures:
    path = folder / problem.target / f"{problem.aiter}.co"
    launches = (bf16_gemm if "bf16gemm" in problem.aiter else f4_gemm)(path.stem, (TILE, problem.k))
    return figures(read_kernel(str(path)), parse_launch(launches[""], path.stem))


@dataclass(frozen=True)
class _OneTile(audit_triton.Case):
    k: int = 0

    @property
    def size(self) -> tuple[int, int, int]:
        return TILE, TILE, self.k


def _triton(problem: Problem, waves: int) -> Figures:
    tile = TILE, TILE, problem.keys["DepthU"]
    case = _OneTile(problem.target, problem.triton_types, tile, waves, k=problem.k)
    text, document = audit_triton.build(case, case.size)
    launch = parse_launch(document, "launch.json")
    return figures(launched_kernel(text, launch, "kernel.s"), launch)


def _rows(problem: Problem, args: argparse.Namespace) -> Iterator[tuple[str, Figures]]:
    yield "ldsproof", ours(problem)
    yield "ldsproof, unrolled", ours(problem._replace(keys=problem.keys | {"ExpandPointerSwap": True}))
    if args.aiter and problem.aiter:
        yield "AITER", _aiter(problem, args.aiter)
    if args.triton and problem.triton_types:
        yield "Triton, 8 waves", _triton(problem, 8)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--aiter", type=Path, metavar="FOLDER")
    parser.add_argument("--triton", action="store_true", help="needs pip install triton==3.9.0")
    args = parser.parse_args()
    print(
        "| Problem | Kernel | Instructions | Stores a lane | Epilogue bank switches | Estimated efficiency |"
    )
    print("|---|---|--:|--:|--:|--:|")
    for name, problem in PROBLEMS.items():
        for maker, found in _rows(problem, args):
            switches = found.switches if problem.target == "gfx1250" else ""
            efficiency = f"{found.efficiency:.1%}" if found.efficiency else "no loop came round"
            cells = (
                f"{name}, K = {problem.k}",
                maker,
                f"{found.instructions:,}",
                found.stores,
                switches,
                efficiency,
            )
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()

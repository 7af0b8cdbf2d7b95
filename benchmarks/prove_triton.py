"""Prove GEMMs that Triton compiles, under contracts.

pip install triton==3.9.0
python -m benchmarks.prove_triton FOLDER [--styles FIRST COUNT] [--only REGEX]

By default they are those of `audit_triton`, which differ in types and tiles. With `--styles` they are drawn
from the ways to write one: its order of tiles, edges, loop, epilogue, batches and alignment.
"""

from __future__ import annotations

import argparse
import json
import random
import re
from pathlib import Path
from typing import Any

from benchmarks.audit_triton import CASES, POINTERS, Case, build
from benchmarks.contracts import prove_all, with_formulas
from ldsproof.model.expr import variable

Kernel = tuple[str, str, dict[str, Any]]  # its name, text and contract
_LARGEST = 4096
_NUMBERS = ("M", "N", "K", "lda", "ldb", "ldd")
_STYLES = {
    "LAYOUT": ("TN", "TN", "TT", "NT", "NN"),
    "ORDER": ("grid", "flat", "groups"),
    "EDGE": ("wrap", "mask", "mask", "clamp", "first"),
    "LOOP": ("masked", "masked", "tail"),
    "EPILOGUE": ("none", "relu", "C"),
}


def _sizes(steps: dict[str, int]) -> dict[str, dict[str, int]]:
    return {name: {"min": step, "max": _LARGEST, "step": step} for name, step in steps.items()}


def listed(case: Case) -> Kernel:
    """Triton was told that 16 divides each size."""
    steps = dict(zip("MNK", case.tile if case.mode == "whole" else (16, 16, 16), strict=True))
    assembly, launch = build(case, [variable(name, _LARGEST, 1) for name in steps])
    return case.name, assembly, with_formulas(launch, _sizes(steps))


def _contract(style: dict[str, Any], dtype: str, step: int) -> dict[str, Any]:
    batches, epilogue, limits, between = style["BATCHED"], style["EPILOGUE"], [], []

    def matrix(role: str, rows: str, columns: str, pitch: str, by_rows: bool = True) -> dict[str, Any]:
        limits.append(f"{pitch} >= {columns if by_rows else rows}")
        between.append(f"{pitch} * {rows if by_rows else columns}" if batches else "0")
        strides = between[-1:] * batches + [pitch, "1"][:: 1 if by_rows else -1]
        return {
            "role": role,
            "dtype": dtype,
            "shape": ["batch"] * batches + [rows, columns],
            "strides": strides,
        }

    tensors = [
        matrix("A", "M", "K", "lda", style["LAYOUT"][0] == "T"),
        matrix("B", "N", "K", "ldb", style["LAYOUT"][1] == "N"),
        matrix("D", "M", "N", "ldd"),
    ]
    extra = {"relu": {"role": "bias", "dtype": dtype, "shape": ["N"]}, "C": tensors[2] | {"role": "C"}}
    args = [*tensors, extra.get(epilogue, {"dtype": "u64", "value": 0})]
    args += [{"dtype": "i32", "value": value} for value in (*_NUMBERS, *between)]
    args += [{"role": "beta", "dtype": "f32", "value": 1}] * (epilogue == "C")
    tiles = [f"(({name} + {style['TILE_' + name] - 1}) // {style['TILE_' + name]})" for name in "MN"]
    return {
        "parameters": _sizes(dict.fromkeys(_NUMBERS, step))
        | {"batch": {"min": 1, "max": 8 if batches else 1}},
        "assume": " and ".join(limits),
        "grid": [*(tiles if style["ORDER"] == "grid" else [" * ".join(tiles), 1]), "batch"],
        "args": args,
        **({"activation": "relu"} if epilogue == "relu" else {}),
    }


def drawn(seed: int) -> Kernel:
    from benchmarks.audit_triton_gemm import compiled
    from benchmarks.triton_styles import gemm

    pick = random.Random(seed).choice
    target, dtype = pick(("gfx942", "gfx950", "gfx950", "gfx1250")), pick(("f16", "bf16"))
    tile = pick(((64, 64, 32), (64, 64, 64), (128, 64, 32), (64, 128, 64)))
    style: dict[str, Any] = dict(zip(("TILE_M", "TILE_N", "DEPTH"), tile, strict=True))
    style |= {key: pick(values) for key, values in _STYLES.items()}
    style["BATCHED"] = pick((0, 0, 1)) * (style["EPILOGUE"] != "C")
    is_aligned, is_small, waves, stages = pick((1, 1, 0)), pick((1, 1, 0)), pick((2, 4)), pick((1, 2, 2))
    options = {"num_warps": waves, "num_stages": stages}
    text, lds_bytes = compiled(gemm, target, [POINTERS[dtype]] * 4, style, options, is_small, is_aligned)  # type: ignore[no-untyped-call]
    name = "-".join(map(str, (seed, target, dtype, *style.values(), is_aligned, is_small, waves, stages)))
    launch = {"block": [waves * (32 if target == "gfx1250" else 64)], "lds_bytes": lds_bytes}
    return name, text, _contract(style, dtype, 16 if is_aligned else 1) | launch


def _saved(kernel: Kernel, folder: Path) -> tuple[Path, dict[str, Any]]:
    name, text, contract = kernel
    (folder / f"{name}.s").write_text(text)
    (folder / f"{name}.json").write_text(json.dumps(contract))
    return folder / f"{name}.s", contract


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="gets each kernel and its contract")
    parser.add_argument(
        "--styles", type=int, nargs=2, metavar=("FIRST", "COUNT"), help="the seeds to draw by"
    )
    parser.add_argument("--only", default="", help="kernels whose name matches")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one kernel")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    kernels = map(drawn, range(args.styles[0], sum(args.styles))) if args.styles else map(listed, CASES)
    prove_all(
        (_saved(each, args.folder) for each in kernels if re.search(args.only, each[0])), timeout=args.timeout
    )


if __name__ == "__main__":
    main()

"""Launches for AITER's code objects, as its host code at e4048607a5 makes them.

Each function takes a code object's name. Rows are ragged where the host allows it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ldsproof.model.rounding import ceil_div, round_up

Json = dict[str, Any]
Launches = dict[str, Json]  # by a word for what is special about each
_BITS = {"bf16": 16, "f32": 32, "i8": 8, "fp8": 8, "fp4": 4}
_NULL = {"dtype": "u64", "value": 0}


def _tensor(role: str, dtype: str, rows: int, columns: int, **keys: object) -> Json:
    placing = {} if keys.keys() & {"tiling", "strides"} else {"strides": [columns, 1]}
    return {"role": role, "dtype": dtype, "shape": [rows, columns], **placing, **keys}


def _tiled(role: str, dtype: str, rows: int, columns: int, height: int, width: int) -> Json:
    """Row-major tiles, which follow each other along K first."""
    tiling = [
        [[height, width], [ceil_div(rows, height), height * columns]],
        [[width, 1], [columns // width, height * width]],
    ]
    return _tensor(role, dtype, rows, columns, tiling=tiling)


def _shuffled(role: str, dtype: str, rows: int, columns: int) -> Json:
    return _tiled(role, dtype, rows, columns, 16, 128 // _BITS[dtype])


def _buffer(name: str, size_bytes: int, dtype: str | None = None, **keys: object) -> Json:
    fill = {"fill": "random", "dtype": dtype} if dtype else {}
    return {"name": name, "role": "workspace", "bytes": size_bytes, **fill, **keys}


def _f32(value: float, role: str | None = None) -> Json:
    return {"dtype": "f32", "value": value, **({"role": role} if role else {})}


def _launch(
    grid: list[int], threads: int, args: list[Json | int], slot: int | None = 16, **keys: object
) -> Json:
    """A plain number is a u32. On gfx942 and gfx950 each argument starts a slot of 16 bytes."""
    listed = [{"dtype": "u32", "value": arg} if not isinstance(arg, dict) else arg for arg in args]
    placed = [arg | {"offset": slot * i} if slot else arg for i, arg in enumerate(listed)]
    return {"grid": grid, "block": [threads], **keys, "args": placed}


def _tile(name: str) -> tuple[int, int]:
    height, width = re.findall(r"_(\d+)x(\d+)(?:_|$)", name)[0]
    return int(height), int(width)


def bf16_gemm(name: str, size: tuple[int, int] | None = None, tiles: int = 1) -> Launches:
    """`size` is M and K, and N is so many `tiles`. For a contract they are formulas."""
    height, width = _tile(name)
    (m, k), n, is_small = size or (height + 5, 640), tiles * width, "fp32bf16" in name
    b = _shuffled("B", "bf16", n, k) if "shuffle" in name else _tensor("B", "bf16", n, k)

    def launch(parts: int, dtype: str) -> Json:
        # The "clean" kernels zero D themselves.
        result = _tensor("D", dtype, m, n, fill=7 if "clean" in name or parts == 1 else 0)
        pitch, bias = n * _BITS[dtype] // 8, _tensor("bias", "bf16", 1, n) if is_small else _NULL
        args: list[Json | int] = [result, _NULL, _tensor("A", "bf16", m, k), b, _f32(1), _f32(0)]
        args += [pitch, 0, pitch, 0, 2 * k, 0, 2 * k, 0, m, n, k, parts, int(dtype == "bf16")]
        args += [bias, int(is_small), _buffer("semaphore", 1 << 16)]
        return _launch([tiles, ceil_div(m, height), parts], 256, args, rounding="rna" if is_small else "rne")

    return {"": launch(1, "bf16"), **({"split": launch(2, "f32")} if is_small else {})}


def _gfx950_scales(role: str, rows: int, columns: int) -> Json:
    padded = round_up(columns, 8)
    row_digits = [[16, 4], [2, 1], [round_up(rows, 256) // 32, 32 * padded]]
    return _tensor(role, "e8m0", rows, columns, tiling=[row_digits, [[4, 64], [2, 2], [padded // 8, 256]]])


def f4_gemm(name: str, size: tuple[int, int] | None = None, tiles: int = 1) -> Launches:
    height, width = _tile(name)
    (m, k), n = size or (height + 5, 1536), tiles * width
    b = _tensor("B", "fp4", n, k) if "noBpre" in name else _shuffled("B", "fp4", n, k)

    def launch(log2_parts: int) -> Json:
        args: list[Json | int] = [_tensor("D", "bf16", m, n, fill=0), _NULL, _tensor("A", "fp4", m, k), b]
        args += [_f32(1, "alpha"), _f32(0, "beta"), 0, 0, n, 0, k, 0, k, 0, m, n, k]
        args += [_gfx950_scales("scaleA", m, k // 32), _gfx950_scales("scaleB", n, k // 32)]
        return _launch(
            [tiles, ceil_div(m, height), 1 << log2_parts], 256, [*args, k // 32, 0, k // 32, 0, log2_parts]
        )

    can_split = name.endswith(("_BpreShuffle_256x256", "_128x512"))
    return {"": launch(0), **({"split": launch(1)} if can_split else {})}


def eight_bit_gemm(name: str, size: tuple[int, int] | None = None, tiles: int = 2) -> Launches:
    """i8 has a scale for each row, and fp8 one for each 1 x 128 of A and 128 x 128 of B."""
    height, width = _tile(name)
    (m, k), n = size or (height + 5, 768), tiles * width
    dtype = "i8" if name.startswith("I8") else "fp8"
    scales, counts = [_tensor("scaleA", "f32", m, 1), _tensor("scaleB", "f32", n, 1)], []
    if dtype == "fp8":
        scales = [
            _tensor("scaleA", "f32", m, k // 128, strides=[1, m]),
            _tensor("scaleB", "f32", n // 128, k // 128),
        ]
        counts = [m, n // 128, k // 128]

    def launch(parts: int) -> Json:
        matrices = [
            _tensor("D", "bf16", m, n, fill=0),
            _tensor("A", dtype, m, k),
            _shuffled("B", dtype, n, k),
        ]
        args: list[Json | int] = [
            *matrices,
            *scales,
            _tensor("bias", "f32", 1, n),
            m,
            n,
            k,
            k,
            k,
            2 * n,
            parts,
        ]
        return _launch([tiles * parts, ceil_div(m, height)], 256, [*args, *counts], rounding="rtz")

    return {"": launch(1), **({} if name.endswith("112x256") else {"split": launch(2)})}


def persistent_gemm(name: str, size: tuple[int, int] | None = None, tiles: int = 1) -> Launches:
    """gfx1250's 256 workgroups. Two kernels also get a K so short that their pipelines do not fill.
    Of `size` only K counts, and `tiles` counts clusters along M."""
    if size:
        return {"": _persistent_launch(name, size[1], tiles)}
    short = {}
    if name.startswith("f4gemm_bf16_mxfp4"):
        short["short"] = _persistent_launch(name, 256, 17) | {"workgroups": [0]}  # which gets a second tile
    elif "fp8fp8" in name and "64x512" in name:
        short["short"] = _persistent_launch(name, 128, 1)
    return {"": _persistent_launch(name, 1024, 1), **short}


def _persistent_launch(name: str, k: int, clusters: int) -> Json:
    """The smallest size that gives so many clusters a tile for each workgroup."""
    (height, width), is_f4, is_nv = _tile(name), name.startswith("f4gemm"), "nvfp4" in name
    cluster = [4, 4] if "_4x4_" in name else [4, 1]
    m, n, block = height * cluster[1] * clusters, width * cluster[0], 16 if is_nv else 32
    out, a_type, b_type = name.split("_")[1], "fp4" if is_f4 else "fp8", "fp8" if "fp8fp8" in name else "fp4"
    a = _shuffled("A", "fp4", m, k) if is_f4 else _tiled("A", "fp8", m, k, 2, 128)
    scales = [
        _tiled(role, "fp8" if is_nv else "e8m0", rows, k // block, 32, 128 // block)
        for role, rows in (("scaleA", m), ("scaleB", n))
    ]
    pitches = [n * _BITS[out] // 8, k * _BITS[a_type] // 8, k * _BITS[b_type] // 8, k // block, k // block]
    args: list[Json | int] = [_tensor("D", out, m, n), a, _shuffled("B", b_type, n, k)]
    args += [*([_NULL, _NULL] if "noscale" in name else scales), *pitches, m, n, k]
    args += [_f32(2, "scaleA"), _f32(0.25, "scaleB")] if is_nv else []
    args += [2, 2] if is_f4 else [1]
    if out == "fp8":
        tiling = [[[16, 4], [4, 1], [m // 64, n // 2]], [[n // 128, 64]]]
        args.append(_tensor("scaleOut", "e8m0", m, n // 128, tiling=tiling))
    grid = [16, 16] if is_f4 else [64, 4] if cluster[1] == 4 else [256, 1]
    return _launch(grid, 128, args, None, cluster=cluster)


def attention(name: str) -> Launches:
    """One head, with 320 queries and keys."""
    length, dtype = 320, "fp8" if "fp8" in name else "bf16"
    qk, v = 192 if "hd192" in name else 128, 128
    tile, threads = (128, 256) if qk == 192 else (256, 512)
    qk_row, v_row, out_row = qk * _BITS[dtype] // 8, v * _BITS[dtype] // 8, 2 * v

    def strides(row: int) -> list[int]:
        return [row, length * row, length * row]

    args: list[Json | int] = [_buffer("O", length * out_row)]
    args += [_buffer(key, length * row, dtype) for key, row in (("Q", qk_row), ("K", qk_row), ("V", v_row))]
    args += [_buffer("LSE", 4 * length), _f32(0.03), length, qk_row, tile * qk_row, *strides(qk_row)[1:], 1]
    args += [
        *strides(qk_row),
        3 if "causal" in name else 5,
        int(dtype == "bf16"),
        length,
        qk,
        v,
        1,
        *strides(v_row),
        *strides(out_row),
    ]
    args += [_NULL, _NULL, 4 * length, _NULL, _NULL]
    args += [_buffer(f"descale{key}", 4, fill=1.0) for key in "QKV"] if dtype == "fp8" else []
    tiles = ceil_div(ceil_div(length, tile), 2 if "causal" in name else 1)
    return {"": _launch([tiles], threads, args)}


def gfx1250_attention(name: str) -> Launches:
    length, row = 512, 128 if "hd64" in name else 256
    strides = [row, length * row, length * row]
    args: list[Json | int] = [
        _buffer("O", length * row),
        *(_buffer(key, length * row, "bf16") for key in "QKV"),
    ]
    args += [_buffer("LSE", 4 * length), _f32(0.03), length, row, 128 * row, *strides[1:], 1, *strides, 7, 1]
    args += [length, 1, *strides, *strides, 4 * length, _buffer("sink", 4, offset=124)]
    return {"": _launch([1, length // 256], 128, args, None)}


def paged_attention(name: str) -> Launches:
    """One sequence of 300 tokens in pages of 16, with 8 query heads for the one head of keys."""
    tokens, page = 300, 16 * 128 * 2
    pages = ceil_div(tokens, 16)
    table = _buffer("pages", 4 * pages, words={4 * i: pages - 1 - i for i in range(pages)})
    args: list[Json | int] = [_buffer("O", 2048), _buffer("Q", 2048, "bf16")]
    args += [
        *(_buffer(key, pages * page, "bf16") for key in "KV"),
        table,
        _buffer("lengths", 4, words={0: tokens}),
    ]
    return {"": _launch([1], 256, [*args, _NULL, _NULL, _f32(0.03), pages, 1, 2048, page, page, 0, 8, _NULL])}


def row_products(name: str) -> Launches:
    """The first pass of attention's gradient: the sums of O times dO."""
    length, row = 200, 256
    strides = [length * row, length * row, row]
    args: list[Json | int] = [
        *(_buffer(key, length * row, "bf16") for key in ("O", "dO")),
        _buffer("D", 4 * length),
    ]
    return {
        "": _launch(
            [2], 256, [*args, *strides, *strides, 4 * length, 4 * length, 4, length, 128, _NULL, _NULL]
        )
    }


def conversion(name: str) -> Launches:
    """The last pass of attention's gradient: dQ from f32 to bf16."""
    length, row = 128, 256
    args: list[Json | int] = [_buffer("sums", 2 * length * row, "f32"), _buffer("dQ", length * row)]
    args += [2 * length * row, 2 * length * row, 2 * row, length * row, length * row, row, length, 128]
    return {"": _launch([2], 256, [*args, _NULL, _NULL])}


def top_k(name: str) -> Launches:
    rows, experts, k = map(int, re.findall(r"\d+", name)[:3])
    tokens, dtype = 2 * rows, "bf16" if "bf16" in name else "f32"
    logits = _buffer("logits", tokens * experts * _BITS[dtype] // 8, dtype)
    outputs = [_buffer(key, 4 * tokens * k) for key in ("indices", "weights")]
    return {"": _launch([2], 256, [*outputs, logits, tokens, experts, k, 1, 4 * k])}


Family = Callable[[str], Launches]
GEMMS: dict[str, Family] = {
    "gfx9*/bf16gemm/*": bf16_gemm,
    "gfx950/f4gemm/*": f4_gemm,
    "gfx9*/i8gemm/*": eight_bit_gemm,
    "gfx9*/fp8gemm_blockscale/*": eight_bit_gemm,
    "gfx1250/*gemm/*": persistent_gemm,
}
OTHERS: dict[str, Family] = {
    "gfx950/fmha_v3_fwd/fwd_hd1*[68]": attention,
    "gfx950/fmha_v3_fwd/fwd_hd1*_causal": attention,
    "gfx942/fmha_v3_fwd/MI300/fwd_hd128_bf16_rtn[ae]": attention,
    "gfx1250/fmha_fwd_bf16/*": gfx1250_attention,
    "gfx9*/pa/pa_bf16_noquant_gqa8_1tg_4w": paged_attention,
    "gfx9*/fmha_v3_bwd/bwd_hd128_odo_bf16": row_products,
    "gfx950/fmha_v3_bwd/bwd_hd128_dq_convert_bf16": conversion,
    "gfx942/fmha_v3_bwd/bwd_hd128_dq_convert_bf16_rtne": conversion,
    "gfx950/topksoftmax/topksoftmax_12x128x8": top_k,
    "gfx942/topksoftmax/topksoftmax_4x256x8_bf16": top_k,
}


def launches(folder: Path, families: dict[str, Family]) -> Iterator[tuple[Path, Launches]]:
    for pattern, family in families.items():
        for path in sorted(folder.glob(f"{pattern}.co")):
            yield path, family(path.stem)

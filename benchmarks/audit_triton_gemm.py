"""The GEMM that `audit_triton` compiles. Triton reads it from this file and needs no GPU."""

# mypy: ignore-errors
# Triton's language has no types that mypy could follow.

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def gemm(
    a, b, d, scale_a, scale_b, M, N, K,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, DEPTH: tl.constexpr,
    LAYOUT: tl.constexpr, MODE: tl.constexpr, MX_A: tl.constexpr, MX_B: tl.constexpr,
):  # fmt: skip
    """D = A B^T. MODE is "whole" (no edges), "masked" (ragged M, N and K) or "descriptor" (TDM)."""
    PACK_A: tl.constexpr = 2 if MX_A == "e2m1" else 1
    PACK_B: tl.constexpr = 2 if MX_B == "e2m1" else 1
    top, left = tl.program_id(0) * TILE_M, tl.program_id(1) * TILE_N
    m, n = top + tl.arange(0, TILE_M)[:, None], left + tl.arange(0, TILE_N)[None, :]
    total = tl.zeros((TILE_M, TILE_N), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    if MODE == "descriptor":
        tiles_a = tl.make_tensor_descriptor(a, (M, K), (K, 1), (TILE_M, DEPTH))
        tiles_b = tl.make_tensor_descriptor(b, (K, N), (N, 1), (DEPTH, TILE_N))
    for k in range(0, K, DEPTH):
        ka = k // PACK_A + tl.arange(0, DEPTH // PACK_A)[None, :]
        kb = k // PACK_B + tl.arange(0, DEPTH // PACK_B)[:, None]
        at_a = a + (
            m * tl.multiple_of(K // PACK_A, 16) + ka if LAYOUT == "TN" or LAYOUT == "TT" else ka * M + m
        )
        at_b = b + (
            n * tl.multiple_of(K // PACK_B, 16) + kb if LAYOUT == "TN" or LAYOUT == "NN" else kb * N + n
        )
        if MODE == "descriptor":
            x, y = tiles_a.load([top, k]), tiles_b.load([k, left])
        elif MODE == "masked":
            x, y = tl.load(at_a, (m < M) & (ka < K), 0.0), tl.load(at_b, (n < N) & (kb < K), 0.0)
        else:
            x, y = tl.load(at_a), tl.load(at_b)
        if MX_A != "":
            block = k // 32 + tl.arange(0, DEPTH // 32)[None, :]
            xs = tl.load(scale_a + m * (K // 32) + block)
            ys = tl.load(scale_b + tl.trans(n) * (K // 32) + block)
            total = tl.dot_scaled(x, xs, MX_A, y, ys, MX_B, total)
        else:
            total = tl.dot(x, y, total, input_precision="ieee", out_dtype=total.dtype)
    tl.store(d + m * N + n, total.to(d.dtype.element_ty), None if MODE == "whole" else (m < M) & (n < N))


def compiled(kernel, target, pointers, constants, options, small_offsets, is_aligned=True):
    """Assembly text and LDS bytes. With `small_offsets` Triton uses buffer loads, else global ones.
    The pointers come first, and `is_aligned` says that 16 divides the numbers after them."""
    names = [name for name in kernel.arg_names if name not in constants]
    signature = dict.fromkeys(names, "i32") | dict(zip(names, pointers, strict=False))
    signature |= dict.fromkeys(constants, "constexpr")
    aligned, ranged = [["tt.divisibility", 16]], [["tt.pointer_range", 32]] * small_offsets
    attributes = {
        (i,): aligned + ranged if i < len(pointers) else aligned * is_aligned for i in range(len(names))
    }
    source = triton.compiler.ASTSource(kernel, signature, constants, attributes)
    gpu = GPUTarget("hip", target, 32 if target == "gfx1250" else 64)
    result = triton.compile(source, target=gpu, options=options)
    return result.asm["amdgcn"], result.metadata.shared

"""A GEMM in the many ways that people write one in Triton. `prove_triton` draws among them."""

# mypy: ignore-errors
# Triton's language has no types that mypy could follow.

import triton
import triton.language as tl


@triton.jit
def gemm(
    a, b, d, extra, M, N, K, lda, ldb, ldd, batch_a, batch_b, batch_d,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, DEPTH: tl.constexpr, LAYOUT: tl.constexpr,
    ORDER: tl.constexpr, EDGE: tl.constexpr, LOOP: tl.constexpr, EPILOGUE: tl.constexpr,
    BATCHED: tl.constexpr,
):  # fmt: skip
    down, along, number = tl.cdiv(M, TILE_M), tl.cdiv(N, TILE_N), tl.program_id(0)
    if ORDER == "grid":
        row, column = number, tl.program_id(1)
    elif ORDER == "flat":
        row, column = number // along, number % along
    else:
        first = number // (8 * along) * 8
        height = min(down - first, 8)
        row, column = first + number % (8 * along) % height, number % (8 * along) // height
    if BATCHED:
        z = tl.program_id(2)
        a, b, d = a + z * batch_a, b + z * batch_b, d + z * batch_d
    m, n = row * TILE_M + tl.arange(0, TILE_M), column * TILE_N + tl.arange(0, TILE_N)
    if EDGE == "wrap":
        from_m, from_n = m % M, n % N
    elif EDGE == "clamp":
        from_m, from_n = tl.minimum(m, M - 1), tl.minimum(n, N - 1)
    elif EDGE == "first":
        from_m, from_n = tl.where(m < M, m, 0), tl.where(n < N, n, 0)
    else:
        from_m, from_n = m, n
    k = tl.arange(0, DEPTH)
    a_m, a_k = (lda, 1) if LAYOUT == "TN" or LAYOUT == "TT" else (1, lda)
    b_n, b_k = (ldb, 1) if LAYOUT == "TN" or LAYOUT == "NN" else (1, ldb)
    at_a, at_b = a + from_m[:, None] * a_m + k[None, :] * a_k, b + from_n[None, :] * b_n + k[:, None] * b_k
    has_m, has_n = (m[:, None] < M) | (EDGE != "mask"), (n[None, :] < N) | (EDGE != "mask")
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for turn in range(K // DEPTH if LOOP == "tail" else tl.cdiv(K, DEPTH)):
        has_k = (k < K - turn * DEPTH) | (LOOP == "tail")
        x, y = tl.load(at_a, has_m & has_k[None, :], 0.0), tl.load(at_b, has_n & has_k[:, None], 0.0)
        total += tl.dot(x, y)
        at_a, at_b = at_a + DEPTH * a_k, at_b + DEPTH * b_k
    if LOOP == "tail" and K % DEPTH:
        has_k = k < K % DEPTH
        x, y = tl.load(at_a, has_m & has_k[None, :], 0.0), tl.load(at_b, has_n & has_k[:, None], 0.0)
        total += tl.dot(x, y)
    place, is_inside = m[:, None] * ldd + n[None, :], (m[:, None] < M) & (n[None, :] < N)
    if EPILOGUE == "relu":
        total = tl.maximum(total + tl.load(extra + n, n < N).to(tl.float32)[None, :], 0.0)
    elif EPILOGUE == "C":
        total += tl.load(extra + place, is_inside).to(tl.float32)
    tl.store(d + place, total.to(d.dtype.element_ty), is_inside)

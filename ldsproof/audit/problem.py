"""Test data for a launch, and the product that NumPy makes of them.

The data are small integers and the scales powers of two, so every order of addition gives the same
bits. None is zero: a zero in a matrix operand is therefore a masked one.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ldsproof.audit.launch import Launch, Tensor
from ldsproof.emulator.formats import FORMATS, Array, join_items

_SEED = 2026


@dataclass(frozen=True)
class Problem:
    """Per role, `values` [batch, row, column] as stored, and the `k` that each stands for.

    `tolerance` is 0 unless alpha or beta make the result depend on where it is rounded.
    """

    values: dict[str, Array]
    k: dict[str, Array]
    expected: Array
    tolerance: Array


def make_problem(launch: Launch) -> Problem:
    random, tensors = np.random.default_rng(_SEED), launch.tensors
    values = {
        role: _draw(random, tensor) for role, tensor in tensors.items() if role not in ("D", "metadata")
    }
    k = {role: np.broadcast_to(np.arange(t.shape[2]), t.shape) for role, t in tensors.items() if role != "D"}
    dense = []
    for side, role in enumerate("AB"):
        if tensors[role].is_sparse:
            k[role], values["metadata"] = _draw_sparsity(random, tensors[role])
        if not launch.narrows_inputs and all(tensors[name].dtype in ("f32", "xf32") for name in "AB"):
            # Nine bits need both halves of a split into bf16. Such a split leaves out low x low,
            # so at each k only one side gets them.
            wide = np.sign(values[role]) * (257 + 2 * random.integers(0, 64, values[role].shape))
            values[role] = np.where(k[role] % 2 == side, wide, values[role])
        matrix = np.zeros((*tensors[role].shape[:2], launch.depth))
        np.put_along_axis(matrix, k[role], values[role], axis=2)
        if f"scale{role}" in values:
            matrix *= values[f"scale{role}"].repeat(launch.scale_block, axis=2)[..., : launch.depth]
        dense.append(matrix)
    alpha, beta = launch.factor("alpha", 1), launch.factor("beta", 0)
    terms = [alpha * (dense[0] @ dense[1].swapaxes(1, 2)), beta * values.get("C", np.zeros(1))]
    result = tensors["D"]
    is_exact = all((term.astype(np.float32) == term).all() for term in (*terms, terms[0] + terms[1]))
    precision = (
        0.0 if is_exact else {"f64": 2.0**-51, "f16": 2.0**-10, "bf16": 2.0**-7}.get(result.dtype, 2.0**-22)
    )
    expected = np.broadcast_to(_rounded(terms[0] + terms[1], result.dtype), result.shape)
    return Problem(values, k, expected, precision * (abs(terms[0]) + abs(terms[1])))


def _draw(random: np.random.Generator, tensor: Tensor) -> Array:
    if tensor.role.startswith("scale"):
        return np.exp2(random.integers(-1, 2, tensor.shape).astype(np.float64))
    choices = [1.0, 2.0, 3.0] if tensor.dtype.startswith("u") else [-3.0, -2.0, -1.0, 1.0, 2.0, 3.0]
    return random.choice(choices, tensor.shape)


def _draw_sparsity(random: np.random.Generator, tensor: Tensor) -> tuple[Array, Array]:
    """The k of each stored element, and the bytes that say so: four 2-bit indices each."""
    batch, rows, columns = tensor.shape
    pairs = random.choice(list(combinations(range(4), 2)), (batch, rows, -(-columns // 4) * 2))
    indices = pairs.reshape(batch, rows, -1)
    return 4 * (np.arange(columns) // 2) + indices[..., :columns], join_items(indices, 2)


def _rounded(values: Array, dtype: str) -> Array:
    number = FORMATS[dtype]
    if not number.is_float:
        limits = np.iinfo(number.dtype)
        values = np.clip(np.rint(values), limits.min, limits.max)
    with np.errstate(over="ignore"):
        return number.decode(number.encode(values))

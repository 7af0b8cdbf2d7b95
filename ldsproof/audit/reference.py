"""What D should hold, by NumPy:

D = round(scaleD * activation(alpha * scaleAlpha * A @ B.T + beta * scaleC * C + bias) / scaleOut)
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from ldsproof.audit.problem import Problem
from ldsproof.audit.tensor import Elements
from ldsproof.emulator.formats import FORMATS, Array

_CHUNK_ELEMENTS = 1 << 22
# Where a step of the epilogue is inexact, it may be done in the type of D.
_PRECISIONS = {"f64": 2.0**-50, "f16": 2.0**-10, "bf16": 2.0**-7}
_F32_PRECISION = 2.0**-21


@dataclass(frozen=True)
class Reference:
    """Some elements of D before their last rounding. Any value from `low` to `high` is right."""

    value: Array
    low: Array
    high: Array

    def widened(self, error: Array) -> Reference:
        return Reference(self.value, self.low - error, self.high + error)

    def scaled(self, factor: Array | float) -> Reference:
        ends = self.low * factor, self.high * factor
        return Reference(self.value * factor, np.minimum(*ends), np.maximum(*ends))

    def admits(self, found: Array, dtype: str, rounding: str, clamp: bool | None) -> Array:
        down, up = ("down", "up") if rounding == "stochastic" else (rounding, rounding)
        low, high = rounded(self.low, dtype, down, clamp), rounded(self.high, dtype, up, clamp)
        # A type without infinities overflows to NaN.
        within = ((low <= found) | np.isnan(low)) & ((found <= high) | np.isnan(high))
        overflows = np.isnan(low) & np.isnan(high)
        admitted: Array = np.where(np.isnan(found), np.isnan(low) | np.isnan(high), within & ~overflows)
        return admitted


def reference(problem: Problem, elements: Elements) -> Reference:
    launch = problem.launch
    dtype = launch.tensors["D"].dtype

    def factor(role: str) -> Array:
        return launch.factor(role, 1) * problem.broadcast(role, elements, 1)

    alpha = launch.factor("alpha", 1) * launch.factor("scaleA", 1) * launch.factor("scaleB", 1)
    product = alpha * factor("scaleAlpha") * _products(problem, elements)
    addend = launch.factor("beta", 0) * factor("scaleC") * problem.broadcast("C", elements, 0)
    bias = problem.broadcast("bias", elements, 0)
    total = product + addend + bias
    precision = _PRECISIONS.get(dtype, _F32_PRECISION)
    result = Reference(total, total, total)
    if not _fit_f32(product, addend, product + addend, total):
        result = result.widened(precision * (abs(product) + abs(addend) + abs(bias)))
    if "bias" in launch.tensors and dtype in _PRECISIONS:  # some kernels add it to the rounded product
        late = rounded(product + addend, dtype, launch.rounding, launch.clamp) + bias
        result = Reference(total, np.minimum(result.low, late), np.maximum(result.high, late))
    if activation := launch.activation:
        values = np.stack([activation(x) for x in (result.value, result.low, result.high)])
        result = Reference(values[0], values.min(axis=0), values.max(axis=0))
        result = result.widened(activation.error * (1 + abs(result.value)))
    scaled = result.scaled(factor("scaleD"))
    is_exact = dtype == "f64" or _fit_f32(scaled.value)
    return scaled if is_exact else scaled.widened(_F32_PRECISION * abs(scaled.value))


def _fit_f32(*terms: Array | float) -> bool:
    return all((np.asarray(term).astype(np.float32) == term).all() for term in terms)


def _products(problem: Problem, elements: Elements) -> Array:
    """Multiplies only the rows of A and B that these elements need."""
    sums, depth = np.zeros(len(elements.row)), problem.launch.depth
    for batch in np.unique(elements.batch).tolist():
        chosen = elements.batch == batch
        rows, row_of = np.unique(elements.row[chosen], return_inverse=True)
        columns, column_of = np.unique(elements.column[chosen], return_inverse=True)
        step = 4 * max(1, _CHUNK_ELEMENTS // 4 // (len(rows) + len(columns)))
        matrix = np.zeros((len(rows), len(columns)))
        for start in range(0, depth, step):
            k = range(start, min(start + step, depth))
            matrix += problem.operand("A", batch, rows, k) @ problem.operand("B", batch, columns, k).T
        sums[chosen] = matrix[row_of, column_of]
    return sums


def _away_from_zero(values: Array) -> Array:
    result: Array = np.trunc(values + np.copysign(0.5, values))
    return result


_TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "rna": _away_from_zero,
    "rtz": np.trunc,
    "down": np.floor,
    "up": np.ceil,
}


def largest(dtype: str) -> float:
    kind = FORMATS[dtype]
    return float(ml_dtypes.finfo(kind.dtype).max if kind.is_float else np.iinfo(kind.dtype).max)  # type: ignore[no-untyped-call]


def spacing(values: Array, dtype: str) -> Array:
    """The distance between the numbers of a type, near each value."""
    if not FORMATS[dtype].is_float:
        return np.ones(values.shape)
    facts = ml_dtypes.finfo(FORMATS[dtype].dtype)  # type: ignore[no-untyped-call]
    exponents = np.where(values == 0, facts.minexp, np.maximum(np.frexp(values)[1] - 1, facts.minexp))
    steps: Array = np.ldexp(1.0, exponents - facts.nmant)
    return steps


def limits(dtype: str, clamp: bool | None) -> tuple[float, float] | None:
    """Where a type saturates. Integers always do; floats of 8 bits or fewer unless `clamp` is False."""
    kind, most = FORMATS[dtype], largest(dtype)
    if not kind.is_float:
        return np.iinfo(kind.dtype).min, most
    return (-most, most) if (kind.bits <= 8 if clamp is None else clamp) else None


def rounded(values: Array, dtype: str, rounding: str, clamp: bool | None) -> Array:
    kind, step = FORMATS[dtype], spacing(values, dtype)
    result: Array = _TO_INTEGER.get(rounding, np.rint)(values / step) * step
    if ends := limits(dtype, rounding == "rtz" or clamp):
        return np.clip(result, *ends)
    return kind.decode(kind.encode(result))

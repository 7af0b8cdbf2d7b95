"""The functions that a GEMM may apply to its result."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ldsproof.emulator.formats import Array


class _Function(NamedTuple):
    apply: Callable[..., Array]
    parameters: tuple[float, ...] = ()  # the defaults
    error: float = 0.0  # allowed to a kernel that computes it in f32, relative to 1 + |result|


def _sigmoid(x: Array) -> Array:
    result: Array = (1 + np.tanh(x / 2)) / 2
    return result


def _gelu(x: Array) -> Array:
    result: Array = x * (1 + np.vectorize(math.erf, otypes=[np.float64])(x / math.sqrt(2))) / 2
    return result


_ROUNDED, _APPROXIMATED = 2.0**-22, 2.0**-16
FUNCTIONS = {
    "relu": _Function(lambda x: np.maximum(x, 0)),
    "abs": _Function(np.abs),
    "leaky_relu": _Function(lambda x, slope: np.where(x > 0, x, x * slope), (0.01,), _ROUNDED),
    "clipped_relu": _Function(
        lambda x, low, high: np.minimum(np.where(x > low, x, 0), high), (0, 6), _ROUNDED
    ),
    "clamp": _Function(np.clip, (0, 6), _ROUNDED),
    "sigmoid": _Function(_sigmoid, (), _APPROXIMATED),
    "silu": _Function(lambda x: x * _sigmoid(x), (), _APPROXIMATED),
    "swish": _Function(lambda x, slope: x * _sigmoid(slope * x), (1,), _APPROXIMATED),
    "tanh": _Function(lambda x, inner, outer: outer * np.tanh(inner * x), (1, 1), _APPROXIMATED),
    # Its usual approximation by tanh is within 0.0005.
    "gelu": _Function(_gelu, (), 2.0**-11),
}


@dataclass(frozen=True)
class Activation:
    """Parameters that are left off have their defaults."""

    name: str
    parameters: tuple[float, ...] = ()

    def __call__(self, values: Array) -> Array:
        return FUNCTIONS[self.name].apply(values, *self.numbers)

    @property
    def numbers(self) -> tuple[float, ...]:
        return *self.parameters, *FUNCTIONS[self.name].parameters[len(self.parameters) :]

    @property
    def error(self) -> float:
        return FUNCTIONS[self.name].error

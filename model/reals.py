"""Real: what an epilogue makes of a sum, as a formula over the real numbers."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Operand: TypeAlias = "Real | float"
MAGNITUDE = 0x7FFF_FFFF  # of an f32


@dataclass(frozen=True)
class Real:
    """`op` is `number`, `name`, `add`, `mul`, `max`, `min`, `abs`, `exp2` or `rcp`; `above`, which is its
    third argument if the first is above the second, and else its fourth; or a rounding such as `rne`, to the
    type that `name` gives."""

    op: str
    args: tuple[Real, ...] = ()
    name: str = ""
    number: float = 0

    def __add__(self, other: Operand) -> Real:
        return of("add", self, other)

    def __mul__(self, other: Operand) -> Real:
        return of("mul", self, other)

    def __sub__(self, other: Operand) -> Real:
        return self + real(other) * -1

    def __iter__(self) -> Iterator[Real]:
        """Itself and all its parts."""
        yield self
        for arg in self.args:
            yield from arg

    @property
    def names(self) -> set[str]:
        return {part.name for part in self if part.op == "name"}


def f32_bits(number: float) -> int:
    return int.from_bytes(struct.pack("<f", number), "little")


def real(value: Operand | str) -> Real:
    if isinstance(value, Real):
        return value
    return Real("name", name=value) if isinstance(value, str) else Real("number", number=value)


def of(op: str, *args: Operand) -> Real:
    return Real(op, tuple(map(real, args)))


def clamped(x: Real, low: Operand, high: Operand) -> Real:
    return of("min", of("max", x, low), high)


def _sigmoid(x: Real, slope: Operand = 1) -> Real:
    """Of `slope * x`. An exponential that overflows gives 0, never NaN."""
    factor = slope * -math.log2(math.e)
    return of("rcp", of("exp2", x * factor) + 1)


def _gelu(x: Real) -> Real:
    """By its usual approximation, since (1 + tanh(y)) / 2 is the sigmoid of 2 y."""
    return x * _sigmoid(x * (x * x * 0.044715 + 1), 2 * math.sqrt(2 / math.pi))


ACTIVATIONS: dict[str, Callable[..., Real]] = {
    "relu": lambda x: of("max", x, 0),
    "abs": lambda x: of("abs", x),
    "leaky_relu": lambda x, slope: of("above", x, 0, x, x * slope),
    "clipped_relu": lambda x, low, high: of("min", of("above", x, low, x, 0), high),
    "clamp": clamped,
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "swish": lambda x, slope: x * _sigmoid(x * slope),
    "tanh": lambda x, inner, outer: (_sigmoid(x * inner, 2) * 2 + -1) * outer,
    "gelu": _gelu,
}


class Result(NamedTuple):
    """What an element of D is, in terms of `sum` and of the tensors' roles, and how it is rounded."""

    value: Real
    dtype: str
    rounding: str = "rne"
    is_zeroed: bool = False  # whether D starts at 0


def _scaled(value: Real, given: Mapping[str, Real], *roles: str) -> Real:
    return math.prod((given[role] for role in roles if role in given), start=value)


def product_of(given: Mapping[str, Real]) -> Real:
    """`given` has what there is of each role."""
    return _scaled(real("sum"), given, "alpha", "scaleA", "scaleB", "scaleAlpha")


def addend_of(given: Mapping[str, Real]) -> Real:
    return _scaled(given["C"], given, "beta", "scaleC")


def finished(
    value: Real,
    given: Mapping[str, Real],
    activation: tuple[str, Sequence[Operand]] | None,
    limits: tuple[float, float] | None,
) -> Real:
    """From the sum of the two above to D, which saturates at `limits`."""
    value = value + given["bias"] if "bias" in given else value
    value = _scaled(
        ACTIVATIONS[activation[0]](value, *activation[1]) if activation else value, given, "scaleD"
    )
    return clamped(value, *limits) if limits else value

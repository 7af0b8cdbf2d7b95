"""Epilogue: what a kernel is asked to do besides `alpha * sum + beta * C`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ldsproof.errors import Unsupported
from ldsproof.model.hardware.dtypes import DTYPES, DType
from ldsproof.model.hardware.targets import Target
from ldsproof.model.product import Product
from ldsproof.model.reals import Real, addend_of, finished, product_of, real

_USUAL_OUTPUTS = {"f32": ("f32", "f16", "bf16"), "f64": ("f64",), "i32": ("i32",)}
_SATURATION = {
    "i8": (-128.0, 127.0),
    "fp8": (-448.0, 448.0),
    "fp8_fnuz": (-240.0, 240.0),
    **dict.fromkeys(("bf8", "bf8_fnuz"), (-57344.0, 57344.0)),
}
PARAMETERS = ("activationAlpha", "activationBeta")
# Of launch files and contracts. With these, none can be left out, or taken for the other, unnoticed.
_EXAMPLES = {
    "leaky_relu": (0.125,),
    "clipped_relu": (0.5, 6.0),
    "clamp": (-2.0, 6.0),
    "swish": (1.5,),
    "tanh": (0.5, 3.0),
}


class Vector(NamedTuple):
    """One value for each row or each column of D, or with no axis for all. A batch shares it."""

    role: str
    axis: int | None
    dtype: DType


class Steps(NamedTuple):
    """Each makes the next value of an element from the last, which it calls `sum`."""

    scale: Real  # after alpha
    add_c: Real
    finish: Real


@dataclass(frozen=True)
class Epilogue:
    output: DType | None = None  # in place of the product's
    vectors: tuple[Vector, ...] = ()
    activation: str = ""
    parts: int = 1  # workgroups that take the K tiles in turn, and add their results to a D of zeros

    @property
    def parameters(self) -> dict[str, float]:
        """The activation's arguments, each with an example."""
        return dict(zip(PARAMETERS, _EXAMPLES.get(self.activation, ()), strict=False))

    def types(self, product: Product, target: Target) -> tuple[DType, DType]:
        """Of D, and of alpha and all else that is applied to the sums."""
        summed, output = product.instruction.accumulator, self.output or product.output
        if self.parts > 1 and (output.name != "f32" or self.activation):
            raise Unsupported("the parts of K are added up in D, which must be f32 and have no activation")
        is_usual = output.name in _USUAL_OUTPUTS[summed.name]
        if not self.output or (is_usual and not self.vectors and not self.activation):
            return output if is_usual else summed, summed
        if summed.name == "f64":
            raise Unsupported("sums of f64 are written as they are, with no bias, scales or activation")
        known = [*map(target.native, ("f32", "f16", "bf16", "i32", "i8", "fp8", "bf8"))]
        if output.name not in known:
            raise Unsupported(f"a kernel for {target.name} writes {', '.join(known)}, not {output.name}")
        return output, DTYPES["f32"]

    @cached_property
    def steps(self) -> Steps:
        given = {name: real(name) for name in ("C", "beta", *(vector.role for vector in self.vectors))}
        activation = (self.activation, [*map(real, self.parameters)]) if self.activation else None
        limits = _SATURATION.get(self.output.name) if self.output else None
        value = real("sum")
        return Steps(product_of(given), value + addend_of(given), finished(value, given, activation, limits))

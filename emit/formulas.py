"""Vector instructions for the real formulas of an epilogue."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ldsproof.emit.isa import Operand
from ldsproof.emit.lower.builder import Builder
from ldsproof.model.hardware.dtypes import DType
from ldsproof.model.hardware.registers import Register
from ldsproof.model.reals import MAGNITUDE, Real, f32_bits

_ABREAST = 4  # elements that take each step together, so that none waits for its last result
_INTEGER = {"add": "v_add_u32", "mul": "v_mul_lo_u32"}


class Formulas:
    def __init__(self, builder: Builder, kind: DType, formulas: Iterable[Real]) -> None:
        """Puts the constants of the formulas into registers."""
        self._builder, self._kind = builder, kind
        numbers = dict.fromkeys(part.number for formula in formulas for part in formula if part.number)
        self._constants = {number: builder.valu("v_mov_b32", f32_bits(number)) for number in numbers}

    def apply(self, formula: Real, elements: Sequence[Mapping[str, Register]]) -> None:
        """Each element has a register for each name. The result replaces its `sum`."""
        for first in range(0, len(elements) if formula.args else 0, _ABREAST):
            self._apply(formula, elements[first : first + _ABREAST])

    def _apply(self, whole: Real, elements: Sequence[Mapping[str, Register]]) -> None:
        known: dict[Real, Sequence[Operand]] = {}

        def lowered(formula: Real) -> Sequence[Operand]:
            if not formula.args:
                constant = self._constants.get(formula.number, 0)
                return [element[formula.name] if formula.name else constant for element in elements]
            if formula not in known:
                op, args = self._fused(formula)
                known[formula] = [
                    self._operation(op, sources, element["sum"] if formula is whole else None)
                    for element, *sources in zip(elements, *map(lowered, args), strict=True)
                ]
            return known[formula]

        lowered(whole)

    def _fused(self, formula: Real) -> tuple[str, Sequence[Real]]:
        if formula.op == "add" and self._kind.name != "i32":
            for product, addend in (formula.args[::-1], formula.args):
                if product.op == "mul":
                    return "fma", (*product.args, addend)
        return formula.op, formula.args

    def _operation(self, op: str, sources: Sequence[Operand], into: Register | None) -> Register:
        builder, kind = self._builder, self._kind
        if op == "abs":
            return builder.valu("v_and_b32", MAGNITUDE, *sources, into=into)
        if op == "above":
            builder.valu("v_cmp_gt_f32", *sources[:2], into=builder.dialect.vcc)
            return builder.valu("v_cndmask_b32", sources[3], sources[2], builder.dialect.vcc, into=into)
        if op in ("max", "min") and builder.target.name != "gfx942":  # these keep a NaN
            return builder.valu(f"v_{op}imum3_f32", *sources, sources[-1], into=into)
        name = _INTEGER[op] if kind.name == "i32" else f"v_{op.removesuffix('2')}_{kind.name}"
        return builder.valu(name, *sources, into=into, size=kind.bits // 32)

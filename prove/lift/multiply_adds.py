"""What VALU instructions do to the elements of A and B, and to their sums.

Which instruction is taken for a part of the product is a guess. A wrong one only costs the proof.

added(x, y)     a word of the sum of two accumulators; its key is the word's number
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from ldsproof.asm.effects import Decoded
from ldsproof.model.hardware.dtypes import accumulator_of
from ldsproof.prove.lift.frame import Frame
from ldsproof.prove.lift.guards import Guard
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.records import Product, Trace
from ldsproof.prove.lift.rewrite import rewritten, symbols_in
from ldsproof.prove.lift.terms import TRUE, Term, call

_DOT = re.compile(r"(v_dot[24])c?(_f32_b?f16|_i32_i8)")
_CONVERSIONS = ("to_", "from_")


def multiply_add_of(ins: Decoded) -> str:
    """The row of the hardware's table that an instruction's products are those of."""
    if found := _DOT.fullmatch(ins.name):
        return "".join(found.groups())
    return "v_fma_f64" if ins.name.endswith("f64") else "v_fma_f32"


def _name(term: Term) -> str:
    return term.value.name if term.op == "call" else ""


class MultiplyAdds:
    def __init__(self, group: Workgroup, trace: Trace) -> None:
        operands = [region for region in group.launches.regions if region.role in ("A", "B")]
        self._group, self._trace, self._pointers = group, trace, {*symbols_in(r.start for r in operands)}
        self._accumulator = accumulator_of(operands[0].dtype) if operands else ""
        self._is_operand = cache(self._holds_elements)

    def _holds_elements(self, term: Term) -> bool:
        if (name := _name(term)) == "input":
            return not self._pointers.isdisjoint(symbols_in(term.args))
        is_passed_on = name in ("", "moved", "v_sub_f32") or name.startswith(_CONVERSIONS)
        return is_passed_on and any(self._is_operand(arg) for arg in term.args if arg.width == 32)

    def _is_sum(self, term: Term) -> bool:
        if term.op == "ite" or (name := _name(term)) == "moved":
            return any(map(self._is_sum, term.args[1:]))
        if name == "carried" and (recurrence := self._trace.recurrences.get(term.value)):
            return _name(recurrence.then) == "product"
        return name in ("product", "added")

    def before(self, frame: Frame, ins: Decoded, guard: Guard, at: int) -> list[tuple[int, Term]]:
        """The results of dot products and of sums of accumulators, which no other rule gives."""
        is_sum = (
            re.sub(r"_nc|(?<=_)u(?=32)", lambda m: "i" * (m[0] == "u"), ins.name)
            == f"v_add_{self._accumulator}"
        )
        if not (is_sum or _DOT.fullmatch(ins.name)) or ins.modifiers or frame.active is not TRUE:
            return []
        result, *sources = ins.operands
        if any(o.negate or o.absolute or (o.count != result.count and (o.count or o.value)) for o in sources):
            return []
        words = [[*map(frame.get, o.registers)] or [frame.read(o)] * result.count for o in (*sources, result)]
        if is_sum and len(sources) == 2 and all(self._is_sum(each[0]) for each in words[:2]):
            serial = self._group.serial()
            sums = [
                call(Symbol("added", serial, (n,)), words[0][n], words[1][n]) for n in range(result.count)
            ]
            return list(zip(result.registers, sums, strict=True))
        if is_sum or len(sources) != 3 - ("c" in ins.name):
            return []
        return list(
            zip(result.registers, self._products([each[0] for each in words[:3]], guard, at), strict=False)
        )

    def after(self, frame: Frame, ins: Decoded, guard: Guard, at: int) -> Iterator[tuple[int, Term]]:
        """Better names for what an instruction has written."""
        values = {r: value for r in ins.writes if (value := frame.registers.get(r)) and value.width == 32}
        for register, value in values.items():
            name, args = _name(value), list(value.args)
            if not ins.halves and not re.search("fma|cvt", ins.name):
                return
            if re.fullmatch("v_fmac?_f32", name) and len(args) == 3 and self._is_own(value, ins, at):
                yield from zip([register], self._products(args, guard, at), strict=False)
            elif (
                re.fullmatch("v_fmac?_f64", name) and len(args) == 6 and value.value.key == (at, register, 0)
            ):
                yield from zip((register, register + 1), self._products(args, guard, at), strict=False)
            elif "cvt" in ins.name and self._is_operand(value):
                yield register, self._timeless(value)

    def _is_own(self, value: Term, ins: Decoded, at: int) -> bool:
        """The other half of a dual instruction may only have copied it."""
        return not ins.halves or value.value.key[:1] == (at,)

    def _products(self, words: list[Term], guard: Guard, at: int) -> list[Term]:
        """Of the words of both factors, and of the start. Nothing, unless the factors are elements."""
        count, group = len(words) // 3, self._group
        factors = tuple(tuple(map(self._timeless, words[n : n + count])) for n in (0, count))
        if not all(self._is_operand(factor[0]) for factor in factors):
            return []
        self._trace.products[serial := group.serial()] = Product(guard, at, factors)
        starts = enumerate(words[2 * count :])
        return [call(Symbol("product", serial, (n,)), group.wave, group.lane, start) for n, start in starts]

    def _timeless(self, value: Term) -> Term:
        """Where the mode never changes, a conversion is one function, and a loop can carry its results."""

        def renamed(node: Term, args: list[Term]) -> Term | None:
            is_conversion = _name(node).startswith(_CONVERSIONS)
            return call(node.value._replace(serial=0, key=()), *args) if is_conversion else None

        if not self._group.keeps_float_mode:
            return value
        return rewritten(
            value, lambda node: node.newest and node.width == 32 and _name(node) != "input", renamed
        )

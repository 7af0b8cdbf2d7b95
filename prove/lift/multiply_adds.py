"""What VALU instructions do to the elements of A and B, and to their sums.

Which instruction is taken for a part of the product is a guess. A wrong one only costs the proof.

added(x, y)     a word of the sum of two accumulators; its key is the word's number
"""

from __future__ import annotations

import re
from functools import cache

from ldsproof.asm.effects import Decoded
from ldsproof.model.hardware.dtypes import accumulator_of
from ldsproof.prove.lift.crosslane import Results
from ldsproof.prove.lift.frame import Frame, is_vector
from ldsproof.prove.lift.guards import Guard
from ldsproof.prove.lift.launches import Workgroup
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.records import Product, Trace
from ldsproof.prove.lift.rewrite import rewritten, symbols_in
from ldsproof.prove.lift.terms import Term, call

_DOT = re.compile(r"(v_dot[24])c?(_f32_b?f16|_i32_i8)")
_CONVERSIONS = ("to_", "from_")


def multiply_add_of(ins: Decoded) -> str:
    """The row of the hardware's table that an instruction's products are those of."""
    if found := _DOT.fullmatch(ins.name):
        return "".join(found.groups())
    return "v_fma_f64" if ins.name.endswith("f64") else "v_fma_f32"


class MultiplyAdds:
    def __init__(self, group: Workgroup, trace: Trace) -> None:
        operands = [region for region in group.launches.regions if region.role in ("A", "B")]
        self._group, self._trace, self._pointers = group, trace, {*symbols_in(r.start for r in operands)}
        self._accumulator = accumulator_of(operands[0].dtype) if operands else ""
        self._is_operand = cache(self._holds_elements)

    def _holds_elements(self, term: Term) -> bool:
        if (name := term.name) == "input":
            return not self._pointers.isdisjoint(symbols_in(term.args))
        is_passed_on = term.op != "call" or name in ("moved", "v_sub_f32") or name.startswith(_CONVERSIONS)
        return is_passed_on and any(self._is_operand(arg) for arg in term.args if arg.width == 32)

    def _is_sum(self, term: Term) -> bool:
        if (name := term.name) == "moved" or term.op == "ite":
            return any(map(self._is_sum, term.args[1:]))
        if name == "carried" and (recurrence := self._trace.recurrences.get(term.value)):
            return recurrence.then.name == "product"
        return name in ("product", "added")

    def before(self, frame: Frame, ins: Decoded, guard: Guard, at: int) -> Results:
        """The results of dot products and of integer sums of accumulators, which no other rule gives."""
        is_sum = self._accumulator == "i32" and re.fullmatch(r"v_add_(nc_)?[iu]32", ins.name)
        if not (is_sum or _DOT.fullmatch(ins.name)) or ins.modifiers:
            return []
        sources = [*ins.sources, *ins.operands[:1] * ("c_" in ins.name and not is_sum)]
        if len(sources) != (2 if is_sum else 3) or any(
            o.negate or o.absolute or o.count > 1 for o in sources
        ):
            return []
        words = [*map(frame.read, sources)]
        values = self._sums(words) if is_sum else self._products(words, guard, at)
        return [(ins.operands[0].index, value) for value in values]

    def after(self, frame: Frame, ins: Decoded, guard: Guard, at: int) -> Results:
        """Better names for what an instruction has written."""
        results = Results()
        for part in ins.halves or (ins,):
            written = [r for r in part.writes if r in frame.registers and is_vector(r)]
            for register in written if re.search("fma|cvt|add_f", part.name) else ():
                results += enumerate(self._renamed(frame.word(register), guard, at), register)
        return results

    def _renamed(self, value: Term, guard: Guard, at: int) -> list[Term]:
        found = re.fullmatch(f"v_(fmac?|add)_{self._accumulator}", value.name)
        if not found:
            return [self._timeless(value)] if self._is_operand(value) else []
        words, size = list(value.args), 1 + (self._accumulator == "f64")
        if len(words) != size * (2 if found[1] == "add" else 3) or (size == 2 and value.value.key[-1]):
            return []
        return self._sums(words) if found[1] == "add" else self._products(words, guard, at)

    def _sums(self, words: list[Term]) -> list[Term]:
        """Of the words of two values. Nothing, unless they are two accumulators: `x + x` only doubles."""
        count = len(words) // 2
        if words[0] is words[count] or not all(map(self._is_sum, words[::count])):
            return []
        serial = self._group.serial()
        return [call(Symbol("added", serial, (n,)), *words[n::count]) for n in range(count)]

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
            is_conversion = node.name.startswith(_CONVERSIONS)
            return call(node.value._replace(serial=0, key=()), *args) if is_conversion else None

        if not self._group.keeps_float_mode:
            return value
        return rewritten(
            value, lambda node: node.newest and node.width == 32 and node.name != "input", renamed
        )

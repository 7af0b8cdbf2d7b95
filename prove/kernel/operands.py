"""What matrix instructions multiply: each item is the element of A or B that its lane needs, or 0 past K."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ldsproof.model.hardware.matrix import MatrixInstruction
from ldsproof.prove.kernel.demands import Demands
from ldsproof.prove.kernel.matrices import Matrix
from ldsproof.prove.kernel.multiplies import by_item, multiply_of
from ldsproof.prove.kernel.origins import (
    Axis,
    Unfollowed,
    among,
    as_loaded,
    by_tensor,
    is_call,
    item,
    parting,
)
from ldsproof.prove.kernel.results import accumulator_of
from ldsproof.prove.kernel.scales import demand_scales
from ldsproof.prove.lift.contents import unbound
from ldsproof.prove.lift.footprints import spread
from ldsproof.prove.lift.guards import Guard, simplified
from ldsproof.prove.lift.records import Product
from ldsproof.prove.lift.terms import TRUE, Term, const, ite


class Element(NamedTuple):
    role: str
    row: Axis
    k: Axis


class Tile(NamedTuple):
    """The rows of src0 and src1 by [wave, i], their tensors, and the k that are summed."""

    roles: tuple[str, str]
    rows: tuple[Axis, Axis]
    k: Axis  # its table is a plain list
    instruction: MatrixInstruction


class Operands:
    def __init__(self, demands: Demands, tensors: dict[str, Matrix]) -> None:
        self._demands, self._group, self._tensors = demands, demands.group, tensors
        self._scaled: set[object] = set()
        self._elements: dict[Term, Element | None] = {}
        self._sides: dict[object, tuple[str, Axis, Axis]] = {}

    def _writers(self, value: Term, readers: Term = TRUE) -> Term:
        """The threads whose value a `moved` brings to these."""
        group = self._group
        writers, asked = np.zeros((group.waves, group.lanes), bool), spread(group, readers) > 0
        writers[spread(group, value.args[0])[asked], spread(group, value.args[1])[asked]] = True
        return const(writers, 1)

    def _own(self, value: Term) -> Term:
        """What the writers of a `moved` hold."""
        own = unbound(value.value.key[0], value.args[2], self._group.wave, self._group.lane)
        return among(by_tensor(own), self._writers(value))

    def _element(self, value: Term) -> Element | None:
        """The one that an item seems to be in each thread. None if it is never loaded."""
        if value not in self._elements:
            self._elements[value] = self._guess(value)
        return self._elements[value]

    def _guess(self, value: Term) -> Element | None:
        if is_call(value, "element"):
            roles = [role for role in "AB" if self._tensors[role].is_named_in(value.args[0])]
            return Element(roles[0], *self._tensors[roles[0]].place_of(value.args[0])) if roles else None
        if is_call(value, "moved") and (own := self._element(self._own(value))):
            writers = spread(self._group, value.args[0]), spread(self._group, value.args[1])
            return Element(own.role, *(Axis(axis.origin, axis.table[writers]) for axis in own[1:]))
        if value.op != "ite":
            return None
        test, then, otherwise = value.args[0], self._element(value.args[1]), self._element(value.args[2])
        if not then or not otherwise or (test.varies and test.op != "const"):
            return then or otherwise
        if then.role != otherwise.role:
            raise Unfollowed("an operand may come from either of two tensors")
        return Element(
            then.role, *(self._either(test, *axes) for axes in zip(then[1:], otherwise[1:], strict=True))
        )

    def _either(self, test: Term, first: Axis, second: Axis) -> Axis:
        if test.op == "const":
            if first.origin is not second.origin:
                raise Unfollowed("the lanes of one operand hold different tiles")
            return Axis(first.origin, np.where(spread(self._group, test), first.table, second.table))
        shift = second.table - first.table
        if (shift != shift.flat[0]).any():
            raise Unfollowed("an operand's layout depends on the path")
        return Axis(ite(test, first.origin, second.origin + int(shift.flat[0])), first.table)

    def _demand(self, value: Term, threads: Term, guard: Guard, at: int) -> None:
        """That an item is the element that it seems to be, asked of the threads that loaded it."""
        if (
            value.op == "ite"
            and (value.args[0].op == "const" or not value.args[0].varies)
            and all(map(self._element, value.args[1:]))
        ):
            for test, side in zip((value.args[0], ~value.args[0]), value.args[1:], strict=True):
                self._demand(
                    side, *((threads & test, guard) if test.varies else (threads, guard | {test})), at
                )
        elif is_call(value, "moved"):
            self._demand(self._own(value), self._writers(value, threads), guard, at)
        elif threads.hi and (lanes := parting(value)):
            for some in (threads & lanes, threads & ~lanes):
                self._demand(among(value, some), some, guard, at)
        elif threads.hi:
            element = self._element(value)
            if not element:
                raise Unfollowed("some lanes of an operand are not seen to come from A or from B")
            matrix, place = self._tensors[element.role], (element.row, element.k)
            (has_row, has_k), (is_right, is_zero) = (
                matrix.has(place),
                as_loaded(value, matrix.address_of(place)),
            )
            text = f"may not get the element of {element.role} that it needs, or 0 past K"
            self._demands.never(guard, has_row & ~ite(has_k, is_right, is_zero), at, text, threads)

    def _side(self, product: Product, instruction: MatrixInstruction, side: int) -> tuple[str, Axis, Axis]:
        """Its tensor, the rows by [wave, i], and the k by [wave, k]."""
        bits, words, guard = instruction.types[side].bits, product.operands[side], product.guard
        if 32 % bits or len(words) != instruction.registers(side):
            raise Unfollowed(f"operands of {bits} bits are not followed")
        packed, bits = max(8 // bits, 1), max(bits, 8)
        items = [
            by_tensor(item(simplified(word, guard), first, bits))
            for word in words
            for first in range(0, 32, bits)
        ]
        elements = [self._element(value) for value in items[: instruction.items(side) // packed]]
        if not all(element and elements[0] and element.role == elements[0].role for element in elements):
            raise Unfollowed("an operand is not seen to come from A or from B")
        known = [element for element in elements if element]
        for value in items[: len(known)]:
            self._demand(value, TRUE, guard, product.at)
        axes = []
        for name, indices in zip(("row", "k"), by_item(instruction, side), strict=True):
            origin = getattr(known[0], name).origin
            table = np.stack(
                [self._demands.from_origin(getattr(e, name), origin, guard, product.at).table for e in known],
                axis=-1,
            )
            if name == "k":
                table, origin = table * packed, origin * packed
            table = np.repeat(table, packed, axis=-1) + np.arange(indices.shape[1]) % packed * (name == "k")
            listed = np.zeros((self._group.waves, indices.max() + 1), np.int64)
            listed[:, indices] = table
            if (listed[:, indices] != table).any():
                raise Unfollowed(f"the lanes of an operand disagree on their {name}")
            axes.append(Axis(origin, listed))
        return known[0].role, axes[0], axes[1]

    def tile(self, product: Product) -> Tile:
        code = self._demands.evidence.code
        ins, accumulator = (
            code.instructions[product.at],
            accumulator_of(self._tensors["A"].region.dtype),
        )
        multiply = multiply_of(ins, code.program.target, accumulator)
        instruction, name = multiply.instruction, ins.name
        sides = []
        for side, words in enumerate(product.operands[:2]):
            key = instruction, side, words, product.guard
            if key not in self._sides:
                self._sides[key] = self._side(product, instruction, side)
            sides.append(self._sides[key])
            if (
                use := (key, multiply.scales[side:][:1], product.operands[2 + side :][:1])
            ) not in self._scaled:
                self._scaled.add(use)
                role, *place = self._sides[key]
                matrices = self._tensors[role], self._tensors.get(f"scale{role}")
                demand_scales(self._demands, product, multiply, side, (place[0], place[1]), matrices)
        (role, rows, k), (other_role, columns, other_k) = sides
        types = [self._tensors[each].region.dtype for each in (role, other_role)]
        if role == other_role or types != [kind.name for kind in instruction.types]:
            raise Unfollowed(f"{name} does not multiply A and B in their types")
        if (self._demands.from_origin(other_k, k.origin, product.guard, product.at).table != k.table).any():
            raise Unfollowed("the operands hold different k")
        if (np.sort(k.table) != np.sort(k.table[0])).any():
            raise Unfollowed("the waves sum different k")
        return Tile((role, other_role), (rows, columns), Axis(k.origin, np.sort(k.table[0])), instruction)

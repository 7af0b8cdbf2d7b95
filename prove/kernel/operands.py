"""What matrix instructions multiply: each item is the element of A or B that its lane needs, or 0 past K."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from ldsproof.model.hardware.dtypes import DTYPES, accumulator_of
from ldsproof.model.hardware.matrix import MatrixInstruction
from ldsproof.prove.kernel.clamps import clamped_width, row_at
from ldsproof.prove.kernel.converted import Part, part_of
from ldsproof.prove.kernel.demands import Demands
from ldsproof.prove.kernel.matrices import Matrix, Place
from ldsproof.prove.kernel.multiplies import (
    Multiply,
    blocks_of_lanes,
    item_places,
    multiply_of,
    result_places,
)
from ldsproof.prove.kernel.origins import (
    Axis,
    Table,
    Unfollowed,
    among,
    as_loaded,
    by_tensor,
    is_call,
    on_path,
    parting,
    position,
)
from ldsproof.prove.kernel.scales import demand_scales
from ldsproof.prove.kernel.shifts import unshifted
from ldsproof.prove.kernel.spans import Span, is_whole, spans
from ldsproof.prove.kernel.sparse import demand_indices
from ldsproof.prove.lift.choices import each_path, path_test
from ldsproof.prove.lift.contents import unbound
from ldsproof.prove.lift.footprints import spread
from ldsproof.prove.lift.guards import Guard, simplified
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.ranges import alignment
from ldsproof.prove.lift.records import Product
from ldsproof.prove.lift.rewrite import symbols_in
from ldsproof.prove.lift.terms import TRUE, ZERO, Term, call, const, ite, resize, ult


class Element(NamedTuple):
    role: str
    row: Axis
    k: Axis


class Side(NamedTuple):
    """A source's tensor, its rows by [wave, block, i], and its k by [wave, block, k]."""

    role: str
    rows: Axis
    k: Axis
    part: Part

    @property
    def place(self) -> Place:
        """In the first block."""
        return Axis(self.rows.origin, self.rows.table[:, 0]), Axis(self.k.origin, self.k.table[:, 0])


class Tile(NamedTuple):
    """What one instruction multiplies. Each block sums the k at `distances` from its own first one."""

    sides: tuple[Side, Side]
    first_k: Axis  # by [wave, block]
    distances: Table
    instruction: MatrixInstruction

    def result(self, waves: Table, lanes: Table, register: int) -> tuple[Place, Term]:
        """The row of A and that of B that these threads get in a register, and the first k."""
        number = register * 32 // self.instruction.accumulator.bits
        blocks, *indices = (table[lanes, number] for table in result_places(self.instruction))
        rows = {
            side.role: Axis(side.rows.origin, side.rows.table[waves, blocks, index])
            for side, index in zip(self.sides, indices, strict=True)
        }
        return (rows["A"], rows["B"]), self.first_k.origin + const(self.first_k.table[waves, blocks])

    def owed(self, first_k: Term) -> Term:
        """Unknowns that cancel if each product of two high parts has both products with a rest beside it."""
        parts, key = [side.part for side in self.sides], tuple(self.distances.tolist())
        if parts == ["whole", "whole"]:
            return ZERO
        if "whole" in parts or "high" not in parts:
            raise Unfollowed("the parts of split operands are not multiplied as xf32 needs them")
        marks = [call(Symbol(f"rest_of_{side.role}", key=key), first_k) for side in self.sides]
        return marks[parts.index("rest")] * -1 if "rest" in parts else marks[0] + marks[1]


class Operands:
    def __init__(self, demands: Demands, tensors: dict[str, Matrix]) -> None:
        self._demands, self._group, self._tensors = demands, demands.group, tensors
        self._scaled: set[object] = set()
        self._elements: dict[Term, Element | None] = {}
        self._sides: dict[object, Side] = {}
        self._demanded: set[object] = set()
        self._writers, self._own = cache(self._writers_of), cache(self._own_of)
        self._widths: dict[str, int] = {}  # of the loads that are moved back at an edge

    def row_at(self, role: str, place: Term) -> Term:
        return row_at(place, self._tensors[role].extents[0], self._widths.setdefault(role, 1))

    @property
    def depth(self) -> Term:
        """K."""
        return self._tensors["B" if self._tensors["A"].region.is_sparse else "A"].extents[1]

    def _writers_of(self, value: Term, readers: Term = TRUE) -> Term:
        """The threads whose value a `moved` brings to these."""
        group = self._group
        writers, asked = np.zeros((group.waves, group.lanes), bool), spread(group, readers) > 0
        writers[spread(group, value.args[0])[asked], spread(group, value.args[1])[asked]] = True
        return const(writers, 1)

    def _own_of(self, value: Term) -> Term:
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
            roles = [role for role in "AB" if self._tensors[role].region.is_named_in(value.args[0])]
            if not roles:
                return None
            matrix = self._tensors[roles[0]]
            if roles[0] not in self._widths:
                is_alone = self._tensors.keys() <= {*"ABD"} and not matrix.has_runs(1)
                self._widths[roles[0]] = clamped_width(value.args[0], matrix.extents[0]) if is_alone else 1
            return Element(roles[0], *matrix.place_of(position(value, matrix.region.per_byte)))
        if is_call(value, "moved") and (own := self._element(self._own(value))):
            writers = spread(self._group, value.args[0]), spread(self._group, value.args[1])
            return Element(own.role, *(Axis(axis.origin, axis.table[writers]) for axis in own[1:]))
        if value.op == "or":
            return self._element(value.args[0]) or self._element(value.args[1])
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
        return on_path(test, first, second)

    def _demand(self, span: Span, threads: Term, guard: Guard, at: int) -> None:
        """That its items are the elements that they seem to be, asked of the threads that loaded them."""
        value, key = span.value, (span.value, len(span.items), span.skipped, threads, guard)
        if key in self._demanded or not threads.hi:
            return
        self._demanded.add(key)
        if (
            value.op == "ite"
            and (value.args[0].op == "const" or not value.args[0].varies)
            and all(map(self._element, value.args[1:]))
        ):
            for test, side in zip((value.args[0], ~value.args[0]), value.args[1:], strict=True):
                where = (threads & test, guard) if test.varies else (threads, guard | {test})
                self._demand(span._replace(value=side), *where, at)
        elif is_call(value, "moved"):
            self._demand(span._replace(value=self._own(value)), self._writers(value, threads), guard, at)
        elif lanes := parting(value):
            for some in (threads & lanes, threads & ~lanes):
                self._keeps_place(value, part := among(value, some), some, guard, at)
                self._demand(span._replace(value=part), some, guard, at)
        elif element := self._element(value):
            text = f"may not get the element of {element.role} that it needs, or 0 past K"
            address = next(node.args[0] for node in symbols_in([value]) if is_call(node, "element"))
            terms = address + resize(element.k.term, 64), self._fault(span, element)  # the tests of both
            for path, (_, fault) in each_path(guard, terms, path_test):
                self._demands.never(path, fault, at, text, threads)
        else:
            raise Unfollowed("some lanes of an operand are not seen to come from A or from B")

    def _keeps_place(self, whole: Term, part: Term, threads: Term, guard: Guard, at: int) -> None:
        """What is left of an item in some threads must seem to be the element that the whole of it does."""
        before, after, here = self._element(whole), self._element(part), spread(self._group, threads) > 0
        if not (before and after and here.any()):
            return
        tables = (
            (mine.table, self._demands.from_origin(theirs, mine.origin, guard, at).table)
            for mine, theirs in zip(before[1:], after[1:], strict=True)
        )
        if before.role != after.role or any((mine != theirs)[here].any() for mine, theirs in tables):
            raise Unfollowed("some lanes of an operand choose between different elements")

    def _fault(self, span: Span, element: Element) -> Term:
        row = Axis(self.row_at(element.role, element.row.term), np.zeros((1, 1), np.int64))
        matrix, place, count = self._tensors[element.role], (row, element.k), len(span.items)
        (has_row, has_k), k, per_byte = matrix.has(place), element.k.term, matrix.region.per_byte
        address = matrix.address_of(place) + span.skipped * per_byte // 8
        is_right, is_zero = as_loaded(span.value, address, per_byte)
        if count > 1:  # all of them lie before K, or all past it
            is_right &= ult(resize(k, 64) + count - 1, matrix.extents[1]) & ~matrix.leaves_tile(k, count)
            is_zero &= ult(k, (1 << 32) - count + 1)
        return has_row & ~ite(has_k, is_right, is_zero)

    def _is_run(self, span: Span) -> bool:
        """A mask is not expected to cut a span that K cannot."""
        if not (element := self._element(span.value)):
            return False
        matrix, count = self._tensors[element.role], len(span.items)
        is_uncut = not alignment(matrix.extents[1].ones) % count and not DTYPES[matrix.region.dtype].bits % 4
        return matrix.has_runs(count) and (is_uncut or is_whole(span.value))

    def _side(self, product: Product, multiply: Multiply, side: int) -> Side:
        instruction, guard, at = multiply.instruction, product.guard, product.at
        words, count = [simplified(word, guard) for word in product.operands[side]], instruction.items(side)
        if len(words) != instruction.registers(side):
            raise Unfollowed("an operand has not the registers that its type needs")
        found = list(spans(words, instruction.types[side], count, self._is_run))
        elements = [element for span in found if (element := self._element(span.value))]
        if len(elements) < len(found) or len({element.role for element in elements}) > 1:
            raise Unfollowed("an operand is not seen to come from A or from B")
        role, lanes = elements[0].role, np.array(multiply.lanes[side])
        ways = frozenset(way for span in found for way in span.ways)
        part = part_of(ways, self._tensors[role].region.dtype, self._group.launches.narrows_inputs)
        for span in found:
            self._demand(span, const(np.isin(np.arange(len(lanes)), lanes), 1), guard, at)
        blocks, numbers = blocks_of_lanes(instruction)[:, None], [n for span in found for n in span.items]
        axes = []
        for name, indices in zip(("row", "k"), item_places(instruction, side), strict=True):
            origin, tables = getattr(elements[0], name).origin, []
            for span, element in zip(found, elements, strict=True):
                first = self._demands.from_origin(getattr(element, name), origin, guard, at).table[:, lanes]
                tables += [first + n * (name == "k") for n in range(len(span.items))]
            listed = np.zeros((self._group.waves, instruction.blocks, indices.max() + 1), np.int64)
            listed[:, blocks, indices[:, numbers]] = table = np.stack(tables, axis=-1)
            if (listed[:, blocks, indices[:, numbers]] != table).any():
                raise Unfollowed(f"the lanes of an operand disagree on their {name}")
            axes.append(Axis(origin, listed))
        return Side(role, axes[0], axes[1], part)

    def _scaled_side(self, product: Product, multiply: Multiply, side: int) -> Side:
        key = multiply.instruction, multiply.lanes[side], side, product.operands[side], product.guard
        if key not in self._sides:
            self._sides[key] = self._side(product, multiply, side)
        found = self._sides[key]
        if (use := (key, multiply.scales[side:][:1], product.operands[2 + side :][:1])) not in self._scaled:
            self._scaled.add(use)
            matrices = self._tensors[found.role], self._tensors.get(f"scale{found.role}")
            demand_scales(self._demands, product, multiply, side, found.place, matrices)
        return found

    def tile(self, product: Product) -> Tile:
        code, accumulator = self._demands.evidence.code, accumulator_of(self._tensors["A"].region.dtype)
        multiply = multiply_of(ins := code.instructions[product.at], code.program.target, accumulator)
        product = unshifted(product, multiply)
        first, second = (self._scaled_side(product, multiply, side) for side in (0, 1))
        matrices, k = [self._tensors[side.role] for side in (first, second)], second.k
        if first.role == second.role:
            raise Unfollowed(f"{ins.name} does not multiply A and B")
        if [matrix.region.is_sparse for matrix in matrices] != [multiply.instruction.sparse, False]:
            raise Unfollowed(f"{ins.name} does not take the operand as sparse that is so")
        if multiply.instruction.sparse:
            matrices.append(self._tensors["metadata"])
            demand_indices(self._demands, product, multiply, first.place, second.place[1], matrices)
        elif not self._demands.equate(first.k, k, product.guard, product.at):
            raise Unfollowed("the operands hold different k")
        starts = k.table.min(axis=-1)
        distances = np.sort(k.table) - starts[..., None]
        if (distances != distances[0, 0]).any():
            raise Unfollowed("the waves or blocks sum different patterns of k")
        return Tile((first, second), Axis(k.origin, starts), distances[0, 0], multiply.instruction)

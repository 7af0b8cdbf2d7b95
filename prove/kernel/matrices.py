"""The matrices that a workgroup works on. An element's place is guessed from its address, and then proved."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import islice

import numpy as np

from ldsproof.model.hardware.dtypes import DTYPES
from ldsproof.prove.kernel.origins import Axis, Unfollowed, on_path
from ldsproof.prove.kernel.strides import in_parameters
from ldsproof.prove.lift.choices import chosen, path_test
from ldsproof.prove.lift.footprints import spread
from ldsproof.prove.lift.launches import Region, Workgroup
from ldsproof.prove.lift.ranges import centred
from ldsproof.prove.lift.rewrite import rewritten
from ldsproof.prove.lift.terms import FALSE, ZERO, Term, apply, const, ite, linear, resize, ult, weighted

Place = tuple[Axis, Axis]


@dataclass(frozen=True)
class Matrix:
    """A tensor's last two dimensions, in the batch of this number. Addresses count as its strides do."""

    group: Workgroup
    region: Region
    batch: Term

    @property
    def extents(self) -> tuple[Term, ...]:
        return self.region.shape[-2:]

    @property
    def _digits(self) -> tuple[tuple[Term, Term], ...]:
        """The sizes and strides of a row's number, and then of a column's."""
        return self.region.dimensions[-sum(self.region.digits[-2:]) :]

    @property
    def _strides(self) -> list[Term]:
        return [stride for _, stride in self._digits]

    @property
    def _start(self) -> Term:
        return self.region.start * self.region.per_byte

    def address_of(self, place: Place) -> Term:
        return self.address_at([axis.term for axis in place])

    def address_at(self, place: Sequence[Term]) -> Term:
        address, dimensions = self._start, iter(self.region.dimensions)
        for index, count in zip(
            (self.batch, *place)[-len(self.region.digits) :], self.region.digits, strict=True
        ):
            for size, stride in islice(dimensions, count - 1):
                address += resize(apply("rem", index, _fixed(size)), 64) * stride
                index = apply("div", index, size.lo)
            address += resize(index, 64) * next(dimensions)[1]
        return address

    @property
    def padded_depth(self) -> Term:
        """The columns of its whole tiles."""
        return reduce(Term.__mul__, (size for size, _ in self.region.dimensions[-self.region.digits[-1] :]))

    def has(self, place: Place) -> Iterator[Term]:
        return (ult(resize(axis.term, 64), extent) for axis, extent in zip(place, self.extents, strict=True))

    def has_runs(self, count: int) -> bool:
        """Whether so many columns may lie side by side."""
        size, stride = self.region.dimensions[-self.region.digits[-1]]
        is_dense = 8 * (stride.number or 0) == DTYPES[self.region.dtype].bits * self.region.per_byte
        return is_dense and (self.region.digits[-1] == 1 or not _fixed(size) % count)

    def leaves_tile(self, column: Term, count: int) -> Term:
        """Whether so many columns from this one on lie in two tiles."""
        if self.region.digits[-1] == 1:
            return FALSE
        size = _fixed(self.region.dimensions[-self.region.digits[-1]][0])
        return ~ult(apply("rem", column, size), size - count + 1)

    def place_of(self, address: Term) -> Place:
        """The row and column that an address seems to have."""
        offset = resize(address - self._start, 32)
        return self._place_at(offset - (constant := linear(offset)[1]), constant)

    def _place_at(self, offset: Term, constant: Term) -> Place:
        if sides := _by_path(offset := _without_edges(offset)):
            test, then, otherwise = sides[0], *(self._place_at(side, constant) for side in sides[1:])
            return on_path(test, then[0], otherwise[0]), on_path(test, then[1], otherwise[1])
        digits, strides = self._digits, self._strides
        by_strides, rest = self._by_strides(_unshifted(offset))
        axes, rest = dict(by_strides), rest + constant
        others = set(range(len(digits))) - axes.keys()
        for n in sorted(others, key=lambda n: (-strides[n].hi, len(digits) > 2 and digits[n][0].hi == 1, n)):
            if strides[n].op != "const" and any(strides[other].number for other in others):
                axes[n], _ = self._divided(ZERO, 1)  # its stride is not in the offset
            else:
                axes[n], rest = self._divided(rest, max(strides[n].lo, 1))
        if rest is not ZERO and len(by_strides) == len(digits) == 2:  # a path has found one of them to be 1
            n = int(np.ptp(axes[1].table) <= np.ptp(axes[0].table))
            more, _ = self._divided(rest, max(strides[n].lo, 1))
            axes[n] = Axis(axes[n].origin + more.origin, axes[n].table + more.table)
        for n in reversed(range(len(digits) - 1)):
            if n + 1 != self.region.digits[-2]:
                size, upper = _fixed(digits[n][0]), axes[n + 1]
                axes[n] = Axis(axes[n].origin + upper.origin * size, axes[n].table + upper.table * size)
        return axes[0], axes[self.region.digits[-2]]

    @lru_cache(maxsize=1 << 10)  # noqa: B019 (a matrix is a value)
    def _by_strides(self, offset: Term) -> tuple[dict[int, Axis], Term]:
        """The indices whose strides are parameters, and what is left."""
        rest = offset if self.batch is ZERO else _in_first_batch(offset, self.batch)
        axes: dict[int, Axis] = {}
        for n, stride in enumerate(self._strides):
            if not (form := in_parameters(stride)) or len(form[0]) > 1:
                raise Unfollowed("a tensor's strides are no multiples of one parameter")
            for factor, weight in form[0].items():
                less, more = (_with_factor(rest, factor, at - form[1] // weight) for at in (0, 1))
                if less is not more:
                    axes[n], rest = self._divided(more - less, weight)[0], less
        return axes, rest

    def _divided(self, offset: Term, stride: int) -> tuple[Axis, Term]:
        """An offset in whole strides, and the rest."""
        if sides := _by_path(offset):
            whole = on_path(sides[0], *(self._divided(side, stride)[0] for side in sides[1:]))
            return whole, offset - whole.term * stride
        parts, constant = linear(offset)
        if any(part.varies for part in parts):
            raise Unfollowed(
                "an address differs among threads by more than a known number of rows and columns"
            )
        table = ((spread(self.group, constant) + (1 << 31)) % (1 << 32) - (1 << 31)) // stride
        whole = Axis(_whole_steps(offset - constant, stride), table)
        return whole, offset - whole.term * stride


def _whole_steps(offset: Term, step: int) -> Term:
    """Of the parts that are multiples of a step, on each side of their choices."""
    parts, constant = linear(offset)
    whole = [(part, weight // step) for part, weight in parts.items() if not weight % step]
    for part, weight in parts.items():
        if part.op == "ite" and weight % step:
            whole.append(
                (ite(part.args[0], *(_whole_steps(side * weight, step) for side in part.args[1:])), 1)
            )
    return weighted(whole, 32) + centred(constant.lo, 32) // step


def _unshifted(offset: Term) -> Term:
    """Elements of less than a byte are counted by a number that was halved to find their byte."""
    for part, weight in linear(offset)[0].items():
        if part.op == "shr" and part.args[1].number:
            step = 1 << part.args[1].lo
            if not weight % step and not part.args[0].ones % step:
                offset += (part.args[0] - part * step) * (weight // step)
    return offset


def _fixed(size: Term) -> int:
    if not size.number:
        raise Unfollowed("the tiles of a tensor have no fixed size")
    return size.lo


def _with_factor(offset: Term, factor: Term, value: int) -> Term:
    """A stride may be a size too, so what is tested or divided stays as it is."""
    number = const(value, factor.width)
    return rewritten(
        offset,
        lambda node: (
            node.width > 1 and node.op not in ("div", "rem", "shr") and (node is factor or node.op != "call")
        ),
        lambda node, _: number if node is factor else None,
    )


def _in_first_batch(offset: Term, batch: Term) -> Term:
    """Where the batch's number picks something else, such as the first k, it stays."""
    return rewritten(
        offset,
        lambda node: node is batch or (node.width > 1 and node.op in ("sum", "mul", "resize", "ite", "shr")),
        lambda node, _: ZERO if node is batch else None,
    )


def _by_path(offset: Term) -> tuple[Term, Term, Term] | None:
    """A test that all threads share, and the offset on each side of it."""
    test = path_test(offset)
    return (test, chosen(offset, test, 1), chosen(offset, test, 2)) if test else None


@lru_cache(maxsize=1 << 10)
def _without_edges(offset: Term) -> Term:
    """As it is in a thread far from any edge, which is not clamped, parked or wrapped round."""

    def inner(node: Term, args: list[Term]) -> Term | None:
        if node.op == "rem" and args[1].op != "const" and not args[1].varies:
            return args[0]
        if node.op != "ite" or node.width == 1 or node.args[0].op == "const":
            return None
        if not node.args[0].varies and all(side.number is None for side in args[1:]):
            return None
        return max(args[1:], key=lambda side: (bool(side.varies), side.op != "const"))

    return rewritten(offset, lambda node: node.varies and node.width > 1, inner)

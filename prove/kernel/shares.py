"""A workgroup's matrix of the batch, and its part of K, where several add their sums to a D of zeros."""

from __future__ import annotations

from typing import NamedTuple

from ldsproof.prove.kernel.origins import Unfollowed
from ldsproof.prove.lift.launches import Coordinate, Region, Workgroup
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.terms import TRUE, ZERO, Term, apply, const, eq, linear, resize

_MOST_PARTS = 1 << 10


class Share(NamedTuple):
    """`axis` has `parts` neighbouring workgroups for each batch. There is none if one workgroup has all."""

    axis: Coordinate | None = None
    batch: Term = ZERO
    parts: int = 1

    @property
    def part(self) -> Term:
        return apply("rem", self.axis.number, self.parts) if self.axis and self.parts > 1 else ZERO

    def has(self, k: Term, count: Term) -> Term:
        """Whether this k falls to the workgroup, if the parts take equal runs of k in turn. Their length is
        guessed from how often a sum has k: whatever it is, each k falls to just one part."""
        if self.parts == 1:
            return TRUE
        for node in postorder([count]):
            weights = linear(node)[0]
            if weights.get(k) == 1 and (length := -weights.get(self.part, 0)) > 0:
                return eq(apply("rem", apply("div", k, length), self.parts), self.part)
        raise Unfollowed("the parts of K are not seen to take equal runs of k in turn")


def share_of(group: Workgroup, result: Region) -> Share:
    launches, count = group.launches, result.shape[0] if len(result.shape) == 3 else const(1, 64)
    is_single, is_zeroed = count.number == 1, launches.result and launches.result.is_zeroed
    for axis in reversed(launches.coordinates):
        if axis.total is resize(count, 32) and not is_single:
            return Share(axis, axis.number)
        parts = axis.total.hi // max(count.hi, 1)
        may_split = is_zeroed and axis.number is launches.workgroup(2) and 1 < parts <= _MOST_PARTS
        if may_split and not axis.total.hi % parts and axis.total is resize(count * parts, 32):
            return Share(axis, ZERO if is_single else apply("div", axis.number, parts), parts)
    if not is_single:
        raise Unfollowed("the batches are not seen to go by the workgroups' numbers")
    return Share()

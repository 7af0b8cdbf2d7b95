"""That what is stored is the contract's formula of a sum and of its own elements of C, bias and scales."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ldsproof.model.hardware.dtypes import accumulator_of
from ldsproof.prove.engine.reals import ROUNDINGS, difference
from ldsproof.prove.kernel.demands import Demands
from ldsproof.prove.kernel.epilogue import Depends, Reader
from ldsproof.prove.kernel.matrices import Matrix, Place
from ldsproof.prove.kernel.origins import Unfollowed, as_loaded, by_lanes
from ldsproof.prove.kernel.shares import Share
from ldsproof.prove.lift.records import Stored
from ldsproof.prove.lift.terms import FALSE, TRUE, ZERO, Term, const, eq, ite

_TYPES = ("f64", "f32", "i32", "f16", "bf16", "i8", "fp8", "bf8", "fp8_fnuz", "bf8_fnuz")
_MOST_TESTS = 8  # on which the formula of one element depends


class Results:
    """`multiplied` are the tensors that matrix instructions must take."""

    def __init__(self, demands: Demands, tensors: Mapping[str, Matrix], share: Share) -> None:
        wanted, regions = demands.group.launches.result, {role: each.region for role, each in tensors.items()}
        if not wanted or "scaleOut" in regions:
            raise Unfollowed("scales that the kernel chooses are not followed")
        self._demands, self._wanted, names = demands, wanted, wanted.value.names
        self._added = {role: tensor for role, tensor in tensors.items() if role in {*names, "C"}}
        self.multiplied = {role: tensor for role, tensor in tensors.items() if role not in self._added}
        if not all(r.is_plain if role in {*"CD", *names} else r.shape for role, r in regions.items()):
            raise Unfollowed("a result that is tiled or in parts is not followed")
        for role in sorted(regions.keys() & {*names, "D"}):
            if regions[role].dtype not in _TYPES:
                raise Unfollowed(f"{role} of type {regions[role].dtype} is not followed")
        if share.parts > 1 and any(part.args and part.op not in ("add", "mul") for part in wanted.value):
            raise Unfollowed("the result is not the sum of what the parts of K give")
        self._share, self._addends = share, names & {"C", "bias"}
        self._accumulator = accumulator_of(regions["A"].dtype)

    def sum_in(self, value: Term, place: Place, store: Stored, is_stored: Term) -> Term:
        """The accumulator that the bits of an element are made from."""
        if self._share.parts > 1 and not store.adds:
            raise Unfollowed("a part of K is stored over the others")
        if store.adds and not (self._wanted.is_zeroed and self._wanted.dtype == "f32"):
            raise Unfollowed("D is added to, but the contract does not make it f32 with `fill: 0`")
        leaves = self._leaves(value, {}, is_stored)
        for role in sorted(leaves.keys() - {"sum"}):
            address, text = self._address(role, place, store), f"may not get its element of {role}"
            for leaf, threads in by_lanes(leaves[role], TRUE):
                is_loaded, is_zero = as_loaded(leaf, address)
                if role in self._addends:  # the first part of K brings them
                    is_loaded = ite(eq(self._share.part, 0), is_loaded, is_zero)
                self._demands.never(store.guard, is_stored & ~is_loaded, store.at, text, threads)
        return leaves["sum"]

    def _leaves(self, value: Term, known: dict[Term, bool], when: Term) -> dict[str, Term]:
        """What each name stands for, in the threads that store. A missing summand is 0."""
        reader = Reader(self._added, self._accumulator, known)
        try:
            found = reader.read(value, self._wanted.dtype)
        except Depends as depends:
            if len(known) == _MOST_TESTS:
                raise Unfollowed("the epilogue depends on too many tests") from None
            test = depends.test
            ways = [way for way in (True, False) if when & (test if way else ~test) is not FALSE] or [True]
            sides = [
                self._leaves(value, known | {test: way}, when & (test if way else ~test)) for way in ways
            ]
            first, last = sides[-1] | sides[0], sides[0] | sides[-1]  # a scale that one lacks has no say
            return {name: ite(test, first[name], last[name]) for name in first}
        if not self._demands.group.rounds_to_nearest and any(part.op in ROUNDINGS for part in found):
            raise Unfollowed("the mode of rounding is not known")
        zeros = dict.fromkeys({"sum", *self._addends} - reader.leaves.keys(), ZERO)
        if reason := difference(found, self._wanted, frozenset(zeros)):
            raise Unfollowed(reason)
        return zeros | reader.leaves

    def _address(self, role: str, place: Place, store: Stored) -> Term:
        """A dimension of 1 serves all."""
        tensor, result = self._added[role], self.multiplied["D"]
        axes = {"scaleA": (0, 0), "scaleB": (1, 1)}.get(role, (0, 1))
        batches = result.region.shape[0] if len(result.region.shape) == 3 else const(1, 64)
        wholes = batches, *(result.region.shape[-2:][axis] for axis in axes)
        shape, fits = (const(1, 64), *tensor.region.shape)[-3:], TRUE
        for extent, whole in zip(shape, wholes, strict=True):
            fits &= TRUE if extent.number == 1 else eq(extent, whole)
        self._demands.never(frozenset(), ~fits, store.at, f"may find that {role} has not the shape of D")
        batch, *indices = (
            ZERO if extent.number == 1 else index
            for extent, index in zip(shape, (tensor.batch, *(place[n].term for n in axes)), strict=True)
        )
        return replace(tensor, batch=batch).address_at(indices)

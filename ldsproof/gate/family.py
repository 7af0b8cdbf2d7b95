"""A fingerprint of every member of a family, whatever its parameters are called.

A family can have millions of members, so their addresses are never listed. An instruction is hashed by a
weighted sum over its threads. That is linear, so a base that all threads share is added afterwards:

    sum(weight * (base + 16 * thread)) = base * sum(weight) + sum(weight * 16 * thread)

Each tensor then has an array with a hash for each member, and an axis for each parameter that moves it.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from ldsproof.gate.addresses import label_of
from ldsproof.model.expr import Index, by_name, total
from ldsproof.model.expr.evaluate import Array, Grid, domain_size
from ldsproof.model.layout import Access, Layout, Tensor, Write
from ldsproof.model.placement import address, footprint_bytes

MAX_VALUES = 1 << 24  # of one array. Beyond it, a family is known only by how its formulas are spelt
_BY_SPELLING = "spelt "


class _TooLarge(Exception):
    pass


def is_by_spelling(fingerprint: str) -> bool:
    return fingerprint.startswith(_BY_SPELLING)


@dataclass(frozen=True)
class Family:
    """Both are empty for a layout that is no family. `bytes_used` is 0 for one that is too large."""

    fingerprint: str = ""
    bytes_used: int = 0

    @classmethod
    def of(cls, layout: Layout) -> Family:
        parameters = by_name(layout.parameter_variables)
        if not parameters:
            return cls()
        try:
            return _Members(layout, parameters).family()
        except _TooLarge:
            return cls(_BY_SPELLING + _spelling(layout, parameters))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _mixed(values: Array) -> Array:
    """The finaliser of SplitMix64. It takes 0 to 0."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ values >> np.uint64(shift)) * np.uint64(factor)
    return values


def _words(values: Array) -> Array:
    return (values % (1 << 64) if values.dtype == object else values).astype(np.uint64)


def _accesses(tensor: Tensor) -> tuple[Access, ...]:
    return (*tensor.reads, *tensor.writes)


def _fields(access: Access, layout: Layout, parameters: Sequence[Index]) -> list[Index]:
    """The address and, for a write, its first element."""
    element = (access.row, access.k) if isinstance(access, Write) else ()
    kept = {*parameters, *access.counters, layout.threads.wave, layout.threads.lane}
    fields = (address(access, layout.threads), *element)
    return [field.subs({v: v.lo for v in field.variables - kept}) for field in fields]


def _squeezed(values: Array) -> Array:
    """With length 1 on each axis along which nothing changes."""
    for axis in range(values.ndim):
        first = values.take([0], axis)
        values = first if (values == first).all() else values
    return values


class _Members:
    def __init__(self, layout: Layout, parameters: Sequence[Index]) -> None:
        self._layout, self._parameters = layout, parameters
        self._afford(*layout.given.variables)
        self._admitted = _squeezed(Grid(parameters).sparse(layout.given) != 0)

    @staticmethod
    def _afford(*variables: Index) -> None:
        if domain_size([*{*variables}]) > MAX_VALUES:
            raise _TooLarge

    def _among_members(self, values: Array) -> Array:
        """0 for the values of the parameters that no member has."""
        others = tuple(axis for axis, length in enumerate(values.shape) if length == 1)
        return np.where(self._admitted.any(others, keepdims=True), values, 0)

    def _access(self, access: Access) -> tuple[Array, int]:
        """The hash in each member, and one past the highest byte of any."""
        parameters, threads = self._parameters, self._layout.threads
        own, fields = (
            (*access.counters, threads.wave, threads.lane),
            _fields(access, self._layout, parameters),
        )
        used = access.active.variables.union(*(field.variables for field in fields))
        self._afford(*used.intersection(parameters), *access.counters)
        grid, inner = Grid((*parameters, *own)), tuple(range(-len(own), 0))
        active = grid.sparse(access.active) != 0
        active = active & np.ones([len(v.values) for v in own], bool)
        sums, end = [], 0
        for number, field in enumerate(fields):
            terms, constant = field.linear()
            shared = total(c * term for c, term in terms if term.variables.isdisjoint(own)) + constant
            varying = field - shared
            self._afford(*own, *varying.variables, *access.active.variables)
            seed = int(_digest(label_of(access), number), 16)
            weights = _mixed(_words(grid.sparse(threads.thread)) + np.uint64(seed)) * active
            spread, base = grid.sparse(varying), grid.sparse(shared)
            sums.append((weights * _words(spread)).sum((-2, -1), keepdims=True))
            sums.append(weights.sum((-2, -1), keepdims=True) * (_words(base) + np.uint64(seed)))
            if number == 0:
                highest = np.where(active, spread, field.lo - shared.hi).max(inner) + base.max(inner)
                ends = np.where(active.any(inner), highest + footprint_bytes(access), 0)
                end = int(self._among_members(ends).max())
        return _mixed(reduce(np.add, sums)).sum(inner), end

    def _arrays(self) -> Iterator[tuple[str, Array, int]]:
        for tensor in sorted(self._layout.tensors, key=lambda tensor: tensor.name):
            hashes, ends = zip(*map(self._access, _accesses(tensor)), strict=True)
            if np.prod(np.broadcast_shapes(*(each.shape for each in hashes)), dtype=float) > MAX_VALUES:
                raise _TooLarge
            yield tensor.name, _squeezed(self._among_members(_squeezed(reduce(np.add, hashes)))), max(ends)

    def family(self) -> Family:
        names, arrays, ends = zip(*self._arrays(), strict=True)
        arrays += (self._admitted.astype(np.uint64),)
        axes = [axis for axis in range(len(self._parameters)) if any(a.shape[axis] > 1 for a in arrays)]
        idle = [axis for axis in range(len(self._parameters)) if axis not in axes]

        def role(axis: int) -> list[bytes]:
            """Tells a parameter by what it does."""
            others = tuple(other for other in range(len(self._parameters)) if other != axis)
            return [_mixed(array).sum(others).tobytes() for array in arrays]

        order, buffers = sorted(axes, key=role) + idle, self._layout.buffers
        ordered = (array.transpose(order) for array in arrays)
        parts = [(a.shape[: len(axes)], hashlib.sha256(a.astype("<u8").tobytes()).digest()) for a in ordered]
        return Family(_digest(names, parts), max(ends) + buffers.last_start)


def _spelling(layout: Layout, parameters: Sequence[Index]) -> str:
    """Of the formulas as they are written, but for their names and the order of terms."""
    declared = layout.parameter_variables

    @cache
    def spelt(node: Index, variables: tuple[Index, ...]) -> str:
        if not node.args:
            return _digest(node.lo, node.hi, variables.index(node) if node in variables else None)
        args = [spelt(arg, variables) for arg in node.args]
        return _digest(node.op, args if node.op in ("div", "rem", "lt", "select") else sorted(args))

    def of_access(access: Access) -> list[str]:
        variables = (*declared, *access.counters, layout.threads.wave, layout.threads.lane)
        formulas = (*variables, access.active, *_fields(access, layout, parameters))
        return [label_of(access), *(spelt(formula, variables) for formula in formulas)]

    tensors = sorted((tensor.name, sorted(map(of_access, _accesses(tensor)))) for tensor in layout.tensors)
    return _digest(spelt(layout.given, declared), tensors)

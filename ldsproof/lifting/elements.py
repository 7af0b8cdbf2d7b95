"""Which element lies where in LDS: as the emulator's tags say for a GEMM, or else numbered by place."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ldsproof.audit.fit import set_up
from ldsproof.emulator import run
from ldsproof.emulator.lds import Lds, Pattern
from ldsproof.emulator.tags import FIRST_ELEMENT, FIRST_SUM, TENSORS, split_place
from ldsproof.errors import InputError, Unsupported
from ldsproof.kernels.contract import Contract
from ldsproof.lifting.kernel import TENSOR_OF_ROLE, LiftedKernel
from ldsproof.lifting.tensors import LiftedTensor
from ldsproof.model.expr import Index
from ldsproof.model.expr.evaluate import Array
from ldsproof.model.hardware import dtypes
from ldsproof.model.hardware.dtypes import DType
from ldsproof.prove.engine.solver import Undecided
from ldsproof.prove.kernel.formulas import as_term
from ldsproof.prove.lift.terms import eq, ult

_WHOLE_TILE = 1024  # rows or k, which no tile exceeds
_MODEST = (1 << 11, 1 << 16, 1 << 24)  # steps above a parameter's least value
_OF_BITS = {4: "fp4", 6: "fp6", 8: "u8", 16: "f16", 32: "f32"}


@dataclass(frozen=True)
class Contents:
    """The row and k at each of `parts` places in a byte; -1 where there is no element."""

    dtype: DType
    parts: int
    rows: Array
    k: Array
    is_converted: bool = False  # if so, only the size of `dtype` is known

    def at(self, bits: Array) -> tuple[Array, Array]:
        places = np.clip(bits * self.parts // 8, 0, len(self.rows) - 1)
        return self.rows[places], self.k[places]


def by_place(tensor: LiftedTensor) -> Contents:
    """One row, along which k counts through the tensor's bytes."""
    transposes = (each.first.instruction.transpose for each in tensor.series)
    bits = next((transpose.bits for transpose in transposes if transpose), 8)
    places = (4 * tensor.bytes("write")[:, None] + np.arange(4)).ravel()
    rows, k = np.full((2, places[-1] + 2), -1)
    rows[places], k[places] = 0, 2 * np.arange(len(places)) // bits
    return Contents(dtypes.dtype(_OF_BITS[bits]), 4, rows, k)


def with_whole_tiles(kernel: LiftedKernel) -> LiftedKernel:
    """Of a contract, one launch is taken, with M, N and K as large as a tile can be."""
    contract = kernel.family
    if not isinstance(contract, Contract) or not contract.variables:
        return kernel
    operands = (arg for arg in contract.template["args"] if arg.get("role") in ("A", "B"))
    sizes = [size for arg in operands for size in arg["shape"][-2:] if isinstance(size, Index)]
    large = [eq(as_term(size), min(size.hi, _WHOLE_TILE)) for size in sizes]
    unknowns = contract.unknowns()
    for most in _MODEST:
        with suppress(Undecided):
            modest = (ult(unknown, most) for unknown in unknowns if unknown.hi >= most)
            if (found := kernel.study.oracle.example([*large, *modest], unknowns)) is not None:
                launch, _ = contract.document(dict(zip(unknowns, found, strict=True)), 0)
                given = replace(kernel.given, launch=json.dumps(launch).encode())
                return LiftedKernel(kernel.name, kernel.program, given)
    raise Unsupported(
        f"{contract.file} allows no launch with M, N and K of {_WHOLE_TILE}; give one with whole tiles"
    )


class _Filled(Exception):
    """Every byte that is wanted has had an element."""


class _FirstTags:
    """For each input, the first of its elements that each place of LDS held."""

    def __init__(self, wanted: dict[int, Array], places_of: Callable[[Array], Array]) -> None:
        self._wanted, self._places_of = wanted, places_of
        self.found: dict[int, Array] = {}  # by [byte, part]
        self._first: Lds | None = None

    def __call__(self, lds: Lds, pattern: Pattern) -> None:
        self._first = self._first or lds
        if lds is not self._first:
            return
        touched = (pattern.addresses[pattern.active][:, None] + np.arange(pattern.size)).ravel()
        held = lds.tags_by_cell
        tags = held[touched]
        places = self._places_of(np.where((tags >= FIRST_ELEMENT) & (tags < FIRST_SUM), tags, 0))
        for number in self._wanted:
            own = self.found.setdefault(number, np.zeros(held.shape, np.int64))
            is_new = (own[touched] == 0) & (split_place(places)[0] == number)
            own[touched] = np.where(is_new, places, own[touched])
        if not any(self.lacks(number) for number in self._wanted):
            raise _Filled

    def lacks(self, number: int) -> bool:
        return (
            number not in self.found
            or not self.found[number].take(self._wanted[number], 0, mode="clip").all()
        )


def by_origin(kernel: LiftedKernel, contract: Contract, tensors: list[LiftedTensor]) -> dict[str, Contents]:
    """Runs the first workgroup until all that is read of the first buffers has been filled."""
    launch, roles = contract.example, {TENSOR_OF_ROLE.get(role, role): role for role in TENSORS}
    if any(tensor.is_sparse for tensor in launch.tensors.values()):
        raise Unsupported("the elements of a sparse operand are not lifted")
    dispatch, device = set_up(kernel.program, launch)
    numbers = {tensor.name: TENSORS.index(roles[tensor.name]) for tensor in tensors}
    first = _FirstTags(
        {numbers[t.name]: np.intersect1d(t.bytes("write"), t.bytes("read")) for t in tensors},
        device.origins.places,
    )
    dispatch = replace(dispatch, workgroups=((0, 0, 0),), after_lds_write=first)
    with suppress(_Filled):
        run(kernel.program, dispatch, device.fresh_memory(), device.origins, partial=True)
    contents = {}
    for name, number in numbers.items():
        if first.lacks(number):
            cause = f"in the first workgroup, some bytes that are read of {name} never hold an element of it"
            raise InputError(f"{cause}; a layout needs a launch with whole tiles", "args", contract.file)
        contents[name] = _contents(first.found[number], launch.tensors[roles[name]].dtype)
    return contents


def _contents(places: Array, stored: str) -> Contents:
    """A kernel may convert on the way to LDS, which shows in the room that an element takes."""
    parts, flat = places.shape[1], places.ravel()
    held = flat[flat > 0]
    bits = 8 * int(np.argmax(held != held[0])) // parts
    dtype = dtypes.dtype(stored)
    is_converted = dtype.bits != bits and bits in _OF_BITS
    rows, k = (np.where(flat > 0, index - index[flat > 0].min(), -1) for index in split_place(flat)[1:])
    return Contents(dtypes.dtype(_OF_BITS[bits]) if is_converted else dtype, parts, rows, k, is_converted)

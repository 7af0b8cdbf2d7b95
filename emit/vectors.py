"""The bias and the scales that a batch of results needs. Results in one row, or column, share a load."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ldsproof.emit import packing
from ldsproof.emit.context import Context
from ldsproof.emit.passes.waits import AWAIT
from ldsproof.model.epilogue import Vector
from ldsproof.model.expr import Index
from ldsproof.model.gemm.annotations import Output
from ldsproof.model.gemm.stores import Slot
from ldsproof.model.hardware.registers import Register


class Vectors:
    def __init__(self, context: Context) -> None:
        self._context, self._gemm, self._builder = context, context.gemm, context.builder
        self._descriptors: dict[Vector, Register] = {}
        self._held: dict[tuple[Vector, Index], Register] = {}
        for vector in self._gemm.epilogue.vectors:
            with self._builder.noting(f"{vector.role}.descriptor"):
                descriptor = self._gemm.vector_descriptor(vector)
                self._descriptors[vector] = context.descriptor_registers([descriptor]).load(descriptor)

    @contextmanager
    def loading(self, slots: Sequence[Slot]) -> Iterator[None]:
        """Other work hides the loads. What the last batch had too stays in its registers."""
        wanted = {(v, self._gemm.vector_offset(v, slot)): slot for v in self._descriptors for slot in slots}
        self._held = {key: self._held[key] for key in wanted if key in self._held}
        loaded = {key: self._load(*key, slot) for key, slot in wanted.items() if key not in self._held}
        yield
        if loaded:  # the offsets keep their registers till here, since a page fault replays the loads
            self._builder.add(AWAIT, *(register for pair in loaded.values() for register in pair))
        for (vector, offset), (data, _) in loaded.items():
            [self._held[vector, offset]] = packing.to_floats(self._builder, data, vector.dtype, 1)

    def of(self, slot: Slot) -> dict[str, Register]:
        return {v.role: self._held[v, self._gemm.vector_offset(v, slot)] for v in self._descriptors}

    def _load(self, vector: Vector, offset: Index, slot: Slot) -> tuple[Register, Register]:
        context, data = self._context, self._builder.new("V")
        op = self._builder.target.buffer_access("load", vector.dtype.bits // 8)
        rest, immediate = context.split_immediate(offset)
        with self._builder.noting(f"{vector.role}.offset"):
            address, descriptor = context.lowering.vector(rest), self._descriptors[vector]
            context.buffer_access(op, data, address, descriptor, immediate, Output(vector.role, slot))
        return data, address

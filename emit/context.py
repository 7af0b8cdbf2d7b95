"""What the parts of one kernel share while it is being written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ldsproof.emit.inputs import Inputs
from ldsproof.emit.lower.builder import Builder
from ldsproof.emit.lower.expressions import Lowering
from ldsproof.emit.lower.known import Tables
from ldsproof.emit.lower.wide import DescriptorRegisters, WideLowering
from ldsproof.emit.passes.waits import AWAIT
from ldsproof.model.expr import ONE, Index
from ldsproof.model.gemm.annotations import Annotation, Settles
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.hardware.descriptors import Descriptor
from ldsproof.model.hardware.registers import Register


def offset_modifier(offset: int) -> str:
    return f"offset:{offset}" if offset else ""


@dataclass(frozen=True)
class Plan:
    """How freely registers are spent. Plans are tried from the most generous down until one fits."""

    chunk: int  # tiles of the streamed operand that are read, and waited for, together
    steps: int  # K steps in a chunk; if more than one, each is whole
    lookahead: bool  # a chunk is read while the one before it is multiplied
    keep_offsets: bool  # each global load has an offset register of its own, and constants are hoisted
    prefetch: bool  # what goes to LDS through registers is loaded an iteration before it is stored


class Context:
    """What is hoisted goes into the code that the builder was writing when this was made."""

    def __init__(self, builder: Builder, gemm: Gemm, tables: Tables, thrifty: bool = False) -> None:
        self.builder, self.gemm, self.tables = builder, gemm, tables
        self.inputs = Inputs(builder, gemm)
        self.lowering = Lowering(
            builder, tables, self.inputs, frozenset((gemm.iteration, gemm.buffer)), thrifty
        )
        self._wide = WideLowering(self.lowering, self.inputs.argument)
        self._descriptors: list[DescriptorRegisters] = []
        self.copy = 0  # of the loop's body, that is being written

    def descriptor_registers(
        self, uses: Sequence[Descriptor], skip: int | None = None
    ) -> DescriptorRegisters:
        self._descriptors.append(DescriptorRegisters(self._wide, uses, skip))
        return self._descriptors[-1]

    def start_block(self) -> None:
        self.lowering.start_block()
        for registers in self._descriptors:
            registers.start_block()

    def split_immediate(self, offset: Index, at_most: int | None = None) -> tuple[Index, int]:
        """A global offset as what must be in a register, and what the instruction can add."""
        immediate = offset.linear()[1] % self.builder.target.buffer_offset_limit
        fits = immediate <= min(offset.lo, offset.lo if at_most is None else at_most)
        return (offset - immediate, immediate) if fits else (offset, 0)

    def global_offset(self, formula: Index) -> Register:
        return self.lowering.fleeting(formula) if self.lowering.thrifty else self.lowering.vector(formula)

    def buffer_access(
        self,
        op: str,
        data: Register | None,
        offset: Register,
        descriptor: Register,
        immediate: int,
        annotation: Annotation,
        scope: str = "",
    ) -> None:
        """Without `data` it is a load to LDS."""
        modifiers = " ".join(filter(None, ("offen", offset_modifier(immediate), scope if data else "lds")))
        operands = (*([data] if data else []), offset, descriptor, self.builder.dialect.no_soffset)
        self.builder.add(op, *operands, modifiers=modifiers, annotation=annotation)

    @contextmanager
    def only_where(self, active: Index) -> Iterator[None]:
        dialect = self.builder.dialect
        move = "s_mov_b64" if dialect.gfx9 else "s_mov_b32"
        if active is not ONE:
            self.lowering.compare(active, vector=True)
            self.builder.add(move, dialect.exec, dialect.vcc)
        yield
        if active is not ONE:
            self.builder.add(move, dialect.exec, -1)

    def branch(self, condition: Index, when: bool, label: str, comment: str) -> None:
        with self.builder.noting(comment):
            self.lowering.compare(condition, vector=False)
            self.builder.add(f"s_cbranch_scc{int(when)}", modifiers=label)

    @contextmanager
    def skipped(self, condition: Index, when: bool, label: str, comment: str) -> Iterator[None]:
        """Code that a branch goes round."""
        with self.builder.writing([]) as code, self.lowering.apart():
            yield
        self.branch(condition, when, label, comment)  # after any input that the code was the first to want
        self.builder.code += code
        self.builder.add(label)

    def barrier(self, reads: bool, tile: int | None) -> None:
        """Finish this wave's LDS reads, or its writes up to a tile; then wait until all waves have."""
        with self.builder.noting(""):
            self.builder.add(AWAIT, annotation=Settles(reads, tile))
            if self.gemm.layout.threads.waves == 1:
                return
            if self.builder.dialect.gfx9:
                self.builder.add("s_barrier")
            else:
                self.builder.add("s_barrier_signal", -1)
                self.builder.add("s_barrier_wait", -1)

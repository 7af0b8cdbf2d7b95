"""How a workgroup's matrix instructions tile D = A * B, and so what each operand slot must hold."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ldsproof.model.expr import ZERO, Index, variable
from ldsproof.model.hardware.dtypes import DType
from ldsproof.model.hardware.matrix import MatrixInstruction


@dataclass(frozen=True)
class Threads:
    waves: int
    wave_size: int

    @property
    def count(self) -> int:
        return self.waves * self.wave_size

    @property
    def wave(self) -> Index:
        return variable("wave", self.waves)

    @property
    def lane(self) -> Index:
        return variable("lane", self.wave_size)

    @property
    def thread(self) -> Index:
        return self.wave * self.wave_size + self.lane

    @property
    def names(self) -> dict[str, Index]:
        """As a user's formulas have them."""
        return {"thread": self.thread, "wave": self.wave, "lane": self.lane}


# What a launch file calls the tensors beside A and B.
ROLES = {"MXSA": "scaleA", "MXSB": "scaleB", "Metadata": "metadata"}


def scaled_operand(tensor: str) -> str | None:
    """A or B, if a tensor's name says that it holds their scales: MXSA, scaleA, A_scales, SFA and so on."""
    found = re.fullmatch(
        r"(?:mxs|(?:mx)?scales?|sf?)([ab])|([ab])(?:mx)?scales?", re.sub("[_ ]", "", tensor.lower())
    )
    return (found[1] or found[2]).upper() if found else None


# What a row order is written in, beside the wave. They are always replaced before a proof.
TILE = variable("any_tile", 1 << 12)  # which of the wave's instruction tiles along this axis
BLOCK = variable("any_block", 64)  # the block of a multi-block instruction; the lane, for VALU
LINE = variable("any_line", 32)  # the instruction's own i or j


@dataclass(frozen=True)
class Slot:
    """One element of one operand of one matrix instruction, in each lane."""

    tile: Index
    step: Index
    item: Index
    row: Index  # the row of the workgroup's tile that it must come from
    k: Index  # its place along the instruction's own k, in this tensor's elements
    span: int  # values of the dense k that one element stands for

    @property
    def variables(self) -> tuple[Index, Index, Index]:
        return self.tile, self.step, self.item


@dataclass(frozen=True, kw_only=True)
class Product:
    """Pairs are (A, B). Any order of rows is right, as long as the results are stored by the same one;
    any order of k is right, as long as all operands use it. The prover checks both."""

    threads: Threads
    instruction: MatrixInstruction
    swapped: bool = False  # B is src0
    extent: tuple[int, int]  # rows of the workgroup's tile
    depth: int  # its dense k
    tiles: tuple[int, int]  # instruction tiles of each wave
    steps: int  # instructions along k for each of them
    row_order: tuple[Index, Index]  # formulas of the wave, TILE, BLOCK and LINE
    parts: int = 1  # the K tile is shared out among this many waves or lanes, whose accumulators are added
    part: Index = ZERO  # a formula of the wave and BLOCK
    output: DType

    def axis(self, tensor: str) -> int:
        """0 if the tensor's rows are rows of A, 1 if of B. Sparse indices go with src0."""
        return int(self.swapped) if tensor == "Metadata" else int(tensor.endswith("B"))

    def side(self, tensor: str) -> int:
        """0 for src0 and what belongs to it, 1 for src1."""
        return self.axis(tensor) ^ self.swapped

    def slot(self, tensor: str) -> Slot:
        instruction, lane, side, axis = (
            self.instruction,
            self.threads.lane,
            self.side(tensor),
            self.axis(tensor),
        )
        if tensor == "Metadata":
            item, span = variable("item", instruction.index_items), 8
            line, k = instruction.sparse_index(lane, item)
        elif tensor.startswith("MXS"):
            item, span = variable("item", instruction.scale_items), instruction.scale_block
            line, k = instruction.scale(side, lane, item)
        else:
            item, span = variable("item", instruction.items(side)), instruction.k // instruction.depth(side)
            line, k = instruction.operand(side, lane, item)
        tile = variable("tile", self.tiles[axis])
        row = self.row_order[axis].subs({TILE: tile, BLOCK: instruction.block(lane), LINE: line})
        return Slot(tile, variable("step", self.steps), item, row, k, span)

    @property
    def result_slots(self) -> tuple[Index, Index, Index]:
        """An accumulator of a lane: A's tile, B's tile, and the item of the instruction's result."""
        a, b = self.tiles
        return variable("tile_a", a), variable("tile_b", b), variable("result", self.instruction.results)

    def result(self) -> tuple[Index, Index, Index]:
        """The row of A, the row of B and the part of the K tile that an accumulator sums."""
        *tiles, item = self.result_slots
        block, *lines = self.instruction.result(self.threads.lane, item)
        m, n = (
            self.row_order[axis].subs({TILE: tiles[axis], BLOCK: block, LINE: lines[axis ^ self.swapped]})
            for axis in (0, 1)
        )
        return m, n, self.part.subs({BLOCK: block})

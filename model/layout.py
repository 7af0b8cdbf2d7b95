"""Layout: what every scheme builds, and what the prover, the emitter and the pictures all take.

Three formulas meet in each tensor, and none is derived from another:

    Write   puts element (row, k) of the tile at an LDS address,
    Read    fetches from an LDS address into a lane's registers,
    Use     says which element those registers must then hold.

Formulas are over `Threads.wave`, `Threads.lane`, the counters of their own access, and any other
variables that they mention (a stride, a parameter of a family), for which they must hold throughout.
Addresses are bytes in the first buffer; rows and k count from the workgroup's tile.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ldsproof.model.epilogue import Epilogue
from ldsproof.model.expr import ONE, ZERO, Formula, Index, variable
from ldsproof.model.expr.evaluate import points
from ldsproof.model.hardware.dtypes import DType
from ldsproof.model.hardware.lds import Instruction
from ldsproof.model.hardware.matrix import MatrixInstruction
from ldsproof.model.hardware.targets import DS_OFFSET_LIMIT, Target
from ldsproof.model.memory import Memory
from ldsproof.model.product import Product, Threads


@dataclass(frozen=True, kw_only=True)
class Access:
    """One instruction, issued once for each value of the counters (the last changes fastest)."""

    instruction: Instruction
    counters: tuple[Index, ...] = ()
    base: Index  # the address register; this is what changes buffer
    offset: Index = ZERO  # the immediate: a formula of the counters only
    active: Index = ONE  # 0 or 1; if the counters alone make it 0, the instruction is not issued
    second_offset: Index | None = None  # the immediate for buffer 1, if that is how the buffer changes

    @property
    def role(self) -> str:
        return "write" if isinstance(self, Write) else "read"

    def at(self, values: Iterable[int]) -> dict[Index, int]:
        """The point at which its counters have these values."""
        return dict(zip(self.counters, values, strict=True))

    def instances(self) -> Iterator[dict[Index, int]]:
        """The counter values of each instruction that is issued."""
        return (point for point in points(self.counters) if self.active.subs(point) is not ZERO)


@dataclass(frozen=True)
class Box:
    """What one TDM instruction copies: `lines` lines of memory, packed, with a pad after each interval."""

    lines: int
    line_bytes: int
    pad_interval: int = 0
    pad_bytes: int = 0

    @property
    def line(self) -> Index:
        return variable("line", self.lines)


@dataclass(frozen=True, kw_only=True)
class Write(Access):
    """Moves elements from global memory to LDS.

    `row` and `k` are formulas of `item`, which counts the elements that one lane writes. For TDM it
    counts along one line of the box, and they are formulas of `box.line` too.
    """

    item: Index
    row: Index
    k: Index
    source: Index | None = None  # global byte offset of the lane's load (or of the box) from the tile
    fetch_bytes: int = 0  # a store's load: its width. Stores with the same `source` share one load
    position: Index | None = None  # a store's load: which of its elements `item` is; `item` by default
    box: Box | None = None
    line_step: int = 1  # lines of memory from one line of the box to the next
    along: str | None = None  # "k" or "row", if a layout file says along which index memory is contiguous
    # In a scheme, the `offset` of a load to LDS is only the part of the address that is constant.
    offset_is_immediate: bool = False

    @property
    def loaded_item(self) -> Index:
        return self.item if self.position is None else self.position


@dataclass(frozen=True, kw_only=True)
class Use:
    """For each value of `slots`: which read supplies a lane's element, and which element it must be."""

    slots: tuple[Index, ...]  # for a matrix instruction: tile, step and item (see Product.slot)
    picks: tuple[Index, ...]  # the value of each counter of the read
    position: Index  # the item of that read's destination registers
    row: Index
    k: Index
    lane: Index | None = None  # whose registers, if not the lane's own (gfx1250 scales pick a half-wave)
    fills: Index = ONE  # if the tensor has several reads: for which slots this one is meant


@dataclass(frozen=True)
class Feed:
    """What a layout file's read says with `matrix`. The formulas are of the read's counters and item."""

    instruction: MatrixInstruction
    side: int  # 0 for the first source
    part: Index  # the counter over the reads of one operand
    tile_k: Index  # operands meet where this is the same
    own_k: Index  # the item's place along the instruction's own k


@dataclass(frozen=True, kw_only=True)
class Read(Access):
    """From LDS to registers. On the "global" path, the address is an offset from the tile in memory."""

    use: Use
    feeds: Feed | None = None


@dataclass(frozen=True, kw_only=True)
class Tensor:
    name: str
    dtype: DType  # in LDS
    writes: tuple[Write, ...]
    reads: tuple[Read, ...]
    regions: tuple[range, ...]  # where it may lie in the first buffer; none for DirectToVgpr
    memory: Memory | None = None  # a layout file does not say
    # Where a tile can start inside a granule of shuffled memory: by how many rows, as constant * variable.
    lead: Index = ZERO
    # The named pieces that the accesses are made of, for reports.
    formulas: Mapping[str, Index] = field(default_factory=dict, compare=False)

    @property
    def lds_accesses(self) -> tuple[Access, ...]:
        """The writes, then the reads that do not bypass LDS."""
        return (*self.writes, *(read for read in self.reads if read.instruction.path != "global"))

    def key(self, access: Access) -> str:
        """Where a layout file has the access."""
        group = self.writes if isinstance(access, Write) else self.reads
        number = next(n for n, candidate in enumerate(group) if candidate is access)
        return f"tensors.{self.name}.{access.role}" + (f"[{number}]" if len(group) > 1 else "")


REGISTER = variable("register", 1 << 20)


@dataclass(frozen=True)
class Buffers:
    """Copies of the whole image, `stride` bytes apart, used in turn."""

    count: int = 1
    stride: int = 0
    # With two buffers: what an address register is XORed with, as a formula of its first value,
    # REGISTER. Without a mask, the stride is added, and taken back after the last buffer.
    mask: Index | None = None

    @property
    def last_start(self) -> int:
        """Bytes from the first buffer to the last."""
        return (self.count - 1) * self.stride

    def step(self, buffer: Formula) -> Index:
        """What is added to leave `buffer`."""
        return self.stride * (1 - self.count * (ONE * buffer >= self.count - 1))

    def advance(self, value: Index, first: Index, buffer: Formula) -> Index:
        """The next value of a register that started as `first` and is now `value`, in `buffer`."""
        if self.mask is None:
            return value + self.step(buffer)
        return value ^ self.mask.subs({REGISTER: first})


def toggle_mask(stride: int) -> Index:
    """The swap mask that works for any stride. It is the same in all lanes only for some strides."""
    return REGISTER ^ (REGISTER + stride)


def split_far(base: Index, offset: Index) -> tuple[Index, Index]:
    """Move what does not fit a DS immediate into further address registers."""
    return base + offset // DS_OFFSET_LIMIT * DS_OFFSET_LIMIT, offset % DS_OFFSET_LIMIT


@dataclass(frozen=True)
class Schedule:
    """What a solution asks of its kernel without moving any address."""

    sub_iterations: int = 1  # a K step's reads are issued, and held in registers, in at least so many parts
    checked: tuple[str, ...] = ()  # for debugging: tensors whose operands are compared with all ones
    store_width: int = 0  # the most elements of D in one store; 0 for as many as can be
    reads_ahead: int = 1  # K steps, where registers allow
    loads_ahead: bool = True  # likewise, for what goes to LDS through registers
    buffers: int = 0  # the kernel takes as many as fit, up to this number; 0 for the layout's own
    spare_buffers: int = 0  # and up to this number, where they keep no other workgroup off the compute unit
    unrolled: bool = False  # the loop has a copy of its body for each buffer
    band: int = 1  # workgroups that follow each other take so many neighbouring tiles along N
    chiplets: int = 1  # workgroups go to so many in turn, and those of each take neighbouring tiles
    starts: int = 1  # workgroups start at so many places along K,
    start_stride: int = 1  # so many K tiles apart,
    start_mapping: int = 0  # picked as StaggerUMapping says
    epilogue: Epilogue = field(default_factory=Epilogue)


@dataclass(frozen=True, kw_only=True)
class Layout:
    target: Target
    threads: Threads
    tensors: tuple[Tensor, ...]
    lds_bytes: int  # allocated, all buffers together
    buffers: Buffers = field(default_factory=Buffers)
    product: Product | None = None  # what the operands feed; for a layout file, see gemm/derive.py
    given: Index = ONE  # a condition on the parameters of a family
    parameters: tuple[tuple[str, Index], ...] = ()  # of a family, by the names that its author gave
    tail: Layout | None = None  # where the K tail has formulas of its own
    schedule: Schedule = field(default_factory=Schedule, compare=False)
    notes: tuple[str, ...] = ()
    # What only a layout file says.
    is_sized: bool = True  # if not, `lds_bytes` is all of LDS: what it may use, and not what it takes
    reuses: tuple[tuple[str, str], ...] = ()  # tensors that may have the same bytes, at different times
    output: DType | None = None  # the type of its kernel's C and D
    idle_lanes: int = 0  # of the last wave

    @property
    def parameter_variables(self) -> tuple[Index, ...]:
        """What tells the members of a family apart, in the order of the parameters."""
        return tuple(v for _, formula in self.parameters for v in formula.variables)

    def may_overlap(self, first: str, second: str) -> bool:
        return (first, second) in self.reuses or (second, first) in self.reuses

    @cached_property
    def by_name(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self.tensors}

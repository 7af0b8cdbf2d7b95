"""A Subtile configuration: what it may say, and the Layout that it stands for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ldsproof.errors import InputError, Unsupported
from ldsproof.model.hardware.dtypes import dtype
from ldsproof.model.hardware.matrix import matrix_instruction
from ldsproof.model.hardware.targets import MAX_THREADS, target
from ldsproof.model.layout import Buffers, Layout, Schedule, Tensor, toggle_mask
from ldsproof.model.product import LINE, TILE, Product, Threads
from ldsproof.model.schemes.overrides import Overrides
from ldsproof.model.schemes.subtile.direct import direct_tensor
from ldsproof.model.schemes.subtile.operand import ROW_BYTES, TILE_ROWS, Operand, wave_position
from ldsproof.model.schemes.subtile.scales import BLOCK_DEPTH, direct_scales
from ldsproof.model.schemes.subtile.tdm import MAX_SLAB_BYTES, tdm_scales, tdm_tensor
from ldsproof.model.schemes.subtile.transposed import transposed_tensor

TYPES = ("bf16", "f16", "fp8", "bf8", "fp4")
OUTPUT_TYPES = ("f32", "f16", "bf16")
SCALE_BLOCK = 32
MOST_BUFFERS = 4


@dataclass(frozen=True)
class SubtileSpec:
    """Pairs are (A, B)."""

    target: str
    types: tuple[str, str]
    tiles: tuple[int, int]  # MIWaveTile
    waves: tuple[int, int]  # MIWaveGroup
    depth: int  # DepthU
    scaled: bool = False
    k_major: tuple[bool, bool] = (True, True)  # not TLU
    output: str = "f32"
    strides: tuple[int | None, int | None] = (None, None)
    scale_strides: tuple[int | None, int | None] = (None, None)
    buffers: int | None = None  # by default two, if they fit
    upstream: bool = False  # the formulas as TensileLite has them, faults included
    overrides: tuple[Overrides, Overrides] = (Overrides(), Overrides())
    schedule: Schedule = field(default_factory=Schedule)

    def __post_init__(self) -> None:
        if self.target not in ("gfx950", "gfx1250"):
            raise Unsupported(f"the Subtile scheme is for gfx950 and gfx1250, not {self.target}")
        for name in self.types:
            if name not in TYPES:
                raise Unsupported(f"the Subtile scheme takes {', '.join(TYPES)}, not {name}")
        if self.output not in OUTPUT_TYPES:
            raise Unsupported(f"the Subtile scheme writes {', '.join(OUTPUT_TYPES)}, not {self.output}")
        if self.upstream and not all(self.k_major):
            raise Unsupported("TensileLite's Subtile scheme has only stubs for transposed operands (TLU=1)")
        if self.upstream and self.target == "gfx1250" and dtype(self.types[0]).bits != 16:
            raise Unsupported("on gfx1250 TensileLite's Subtile scheme has only 16-bit types")
        self._check_sizes()

    def _check_sizes(self) -> None:
        gpu = target(self.target)
        if min(*self.tiles, *self.waves) < 1:
            raise InputError("the wave tile and the wave group must be at least 1", "MatrixInstruction")
        if (threads := self.waves[0] * self.waves[1] * gpu.wave_size) > MAX_THREADS:
            raise InputError(f"that makes {threads} threads; the most is {MAX_THREADS}", "MatrixInstruction")
        types = [dtype(name) for name in self.types]
        multiple = max(kind.elements_in(ROW_BYTES) for kind in types)
        multiple = BLOCK_DEPTH if self.scaled and self.target == "gfx950" else multiple
        if self.depth < 1 or self.depth % multiple:
            raise InputError(
                f"is {self.depth}; for these types it must be a multiple of {multiple}", "DepthU"
            )
        for key, kind, stride in zip(("StrideA0I", "StrideB1J"), types, self.strides, strict=True):
            if stride is not None and (stride < 1 or stride * kind.bits % 8):
                raise InputError(f"is {stride}; it must be a positive, whole number of bytes", key)
        self._check_fit(sum(kind.bytes_of(self.depth) * self._rows(axis) for axis, kind in enumerate(types)))

    def _check_fit(self, needed: int) -> None:
        if needed > (capacity := target(self.target).lds_bytes):
            tile = f"{self._rows(0)}x{self._rows(1)}x{self.depth}"
            cause = f"a {tile} tile needs at least {needed} bytes of LDS, but {self.target} has {capacity}"
            raise InputError(cause, "MatrixInstruction, DepthU")

    def _rows(self, axis: int) -> int:
        return TILE_ROWS * self.tiles[axis] * self.waves[axis]

    def _product(self) -> Product:
        gpu = target(self.target)
        threads = Threads(self.waves[0] * self.waves[1], gpu.wave_size)
        k = 32 if dtype(self.types[0]).bits == 16 else 128
        first, second = (
            TILE_ROWS * (self.tiles[axis] * wave_position(threads.wave, self.waves, axis) + TILE) + LINE
            for axis in (0, 1)
        )
        return Product(
            threads=threads,
            instruction=matrix_instruction(
                gpu, (16, 16, k, 1), self.types, scale_block=SCALE_BLOCK * self.scaled
            ),
            extent=(self._rows(0), self._rows(1)),
            depth=self.depth,
            tiles=self.tiles,
            steps=self.depth // k,
            row_order=(first, second),
            output=dtype(self.output),
        )

    def _data(self, operand: Operand, start: int) -> Tensor:
        if self.target == "gfx1250":
            return tdm_tensor(operand, start)
        if operand.k_major:
            return direct_tensor(operand, start, eight_bit=dtype(self.types[0]).bits == 8)
        return transposed_tensor(operand, start)

    def build(self) -> Layout:
        gpu, product = target(self.target), self._product()
        operands = [
            Operand(gpu, product, axis, dtype(name), self.waves, k_major, stride, self.upstream, overrides)
            for axis, (name, k_major, stride, overrides) in enumerate(
                zip(self.types, self.k_major, self.strides, self.overrides, strict=True)
            )
        ]
        tensors: list[Tensor] = []
        size = 0
        for operand in operands:
            tensors.append(self._data(operand, size))
            size = tensors[-1].regions[0].stop
        for operand in operands * self.scaled:
            scales = tdm_scales if self.target == "gfx1250" else direct_scales
            tensors.append(scales(operand, size, self.scale_strides[operand.axis]))
            size = tensors[-1].regions[0].stop
        self._check_fit(size)
        count = self.buffers or min(2, gpu.lds_bytes // size)
        notes = [f"one LDS buffer, since two of {size} bytes do not fit"] * (count == 1 and not self.buffers)
        if not self.upstream:
            reasons = dict.fromkeys(reason for operand in operands for reason in self._departures(operand))
            notes += [f"TensileLite differs here: {reason}" for reason in reasons]
        spare = MOST_BUFFERS if self.target == "gfx1250" and not self.schedule.buffers else 0
        return Layout(
            target=gpu,
            threads=product.threads,
            tensors=tuple(tensors),
            lds_bytes=count * size,
            buffers=Buffers(count, size, toggle_mask(size) if count == 2 else None),
            product=product,
            schedule=replace(self.schedule, spare_buffers=spare),
            notes=tuple(notes),
        )

    def _departures(self, operand: Operand) -> Iterator[str]:
        """For the reader only: `upstream` finds these by proof."""
        sharing, own = self.waves[1 - operand.axis], self.waves[operand.axis]
        length, gfx950 = operand.depth_bytes, self.target == "gfx950"
        stride_bytes = operand.dtype.bytes_of(operand.stride or 0)
        reasons = {
            "it has no transposed operands": not operand.k_major,
            "it splits the wave number by shift and mask": sharing > 1 < own
            and self.waves[0].bit_count() > 1,
            "it has no loads for this wave group": gfx950 and sharing not in (1, 2, 4),
            "it skips loads (F1)": gfx950 and sharing == 4 and operand.tiles % 2 and length > ROW_BYTES,
            "it drops the wave's term from the reads (F2)": gfx950 and sharing == 4 and own > 1,
            "it mixes two swizzles in B's loads (F3)": gfx950
            and (operand.axis, sharing) == (1, 1)
            and operand.dtype.bits != dtype(self.types[0]).bits,
            "its global offsets can wrap at this stride (F4)": gfx950
            and operand.rows * stride_bytes >= 1 << 29,
            "it divides the scale loads by shifting (F5)": gfx950
            and self.scaled
            and self.depth.bit_count() > 1,
            "it cannot start in the middle of a scale block (F6)": gfx950
            and self.scaled
            and operand.tiles % 2,
            "it has only 16-bit types on gfx1250": not gfx950 and operand.dtype.bits != 16,
            "its TDM copies need whole rows for each wave": not gfx950
            and operand.rows % operand.threads.waves,
            "its TDM pad interval is the whole row": not gfx950
            and (length.bit_count() > 1 or length > MAX_SLAB_BYTES),
        }
        return (reason for reason, applies in reasons.items() if applies)

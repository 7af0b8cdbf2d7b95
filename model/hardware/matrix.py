"""Matrix instructions, and which element each lane's registers must hold for them.

An instruction computes D[i][j] += sum_k src0[i][k] * src1[j][k], in `blocks` independent copies.
A lane's operand registers are one little-endian string of items. With G lane groups, and runs of R
consecutive k, item e of group g holds k = e // R * R * G + g * R + e % R. For 16x16x32 bf16:

    gfx950,  G = 4, R = 8:  lane 17 holds row 1, k = 8..15
    gfx1250, G = 2, R = 8:  lane 17 holds row 1, k = 8..15 and 24..31

A VALU multiply-add is the same thing with i = j = 0 and one block in each lane.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from ldsproof.errors import Unsupported
from ldsproof.model.expr import ZERO, Index
from ldsproof.model.hardware.dtypes import DTYPES, DType, accumulator_of
from ldsproof.model.hardware.facts import Evidence, documented
from ldsproof.model.hardware.targets import TARGETS, Target
from ldsproof.model.rounding import ceil_div

SMALL_FLOATS = ("fp8", "bf8", "fp6", "bf6", "fp4")  # in the order of the f8f6f4 format codes


@dataclass(frozen=True)
class MatrixInstruction:
    mnemonic: str
    m: int
    n: int
    k: int
    blocks: int
    wave_size: int
    types: tuple[DType, DType]  # of src0 and src1
    accumulator: DType
    passes: int  # on gfx9; sets the hazard distances. 0 for a VALU instruction
    evidence: Evidence
    sparse: bool = False  # src0 stores two of every four k
    scale_block: int = 0  # k values that share a scale; 0 without scales

    @property
    def is_valu(self) -> bool:
        return self.m == 1

    @property
    def issued_as(self) -> str:
        """The mnemonic in a kernel. On gfx1250's first revision the trap handler takes a bare f8f6f4 or f4
        opcode for the second half of a scaled one, and resumes 8 bytes too early (amdkfd's
        cwsr_trap_handler_gfx12.asm). So these get the scaled form, with scales of 1."""
        bare = self.mnemonic.startswith("v_wmma_f32") and self.mnemonic.endswith("f4")
        return self.mnemonic.replace("v_wmma", "v_wmma_scale") if bare else self.mnemonic

    @property
    def format_modifiers(self) -> str:
        """How the types of the sources are named, where the mnemonic does not do it."""
        if self.mnemonic.endswith("f8f6f4"):
            a, b = (kind.name for kind in self.types)
            if self.wave_size == 64:
                return f"cbsz:{SMALL_FLOATS.index(a)} blgp:{SMALL_FLOATS.index(b)}"
            return f"matrix_a_fmt:MATRIX_FMT_{a.upper()} matrix_b_fmt:MATRIX_FMT_{b.upper()}"
        if self.mnemonic.endswith("iu8"):
            return "neg_lo:[1,1,0]"  # signed
        return "op_sel_hi:[1,1,0]" if "mix" in self.mnemonic else ""

    @property
    def formats(self) -> dict[str, str]:
        """Those modifiers, by name."""
        return dict(item.split(":") for item in self.format_modifiers.split())

    def rows(self, side: int) -> int:
        return (self.m, self.n)[side]

    def depth(self, side: int) -> int:
        """Stored k values of one row of a source."""
        return self.k // 2 if self.sparse and side == 0 else self.k

    def items(self, side: int) -> int:
        """Elements of a source in each lane."""
        return self.rows(side) * self.depth(side) * self.blocks // self.wave_size

    def registers(self, side: int) -> int:
        return ceil_div(self.items(side) * self.types[side].bits, 32)

    @property
    def results(self) -> int:
        """Elements of D in each lane."""
        return self.m * self.n * self.blocks // self.wave_size

    @property
    def result_registers(self) -> int:
        return self.results * self.accumulator.bits // 32

    def block(self, lane: Index) -> Index:
        return lane // self.n % self.blocks

    def group(self, lane: Index) -> Index:
        return lane // (self.n * self.blocks)

    def operand(self, side: int, lane: Index, item: Index) -> tuple[Index, Index]:
        """The (row, k) of an item of src0 or src1. A source with more rows than n stacks them."""
        per_stack = self.items(side) * self.n // self.rows(side)
        bits = self.types[side].bits
        run = 32 if bits == 6 else 128 // bits
        if self.sparse and side == 1 and self.wave_size == 32:
            run *= 2
        run, groups = min(run, per_stack), self.wave_size // (self.n * self.blocks)
        e = item % per_stack
        k = e // run * (run * groups) + self.group(lane) * run + e % run
        return lane % self.n + self.n * (item // per_stack), k

    @property
    def scale_items(self) -> int:
        return 1 if self.wave_size == 64 else self.k // self.scale_block

    def scale(self, side: int, lane: Index, item: Index) -> tuple[Index, Index]:
        """The (row, k // scale_block) of a scale byte. It need not be the scale of that lane's own data."""
        return lane % self.rows(side), lane // self.m if self.wave_size == 64 else item

    @property
    def index_items(self) -> int:
        """Bytes of sparse indices in each lane; a byte covers eight k."""
        return self.items(0) // 4

    def sparse_index(self, lane: Index, item: Index) -> tuple[Index, Index]:
        """The (row, k // 8) of a byte of indices."""
        return lane % self.m, self.group(lane) * self.index_items + item

    def result(self, lane: Index, item: Index) -> tuple[Index, Index, Index]:
        """The (block, i, j) of an element of D."""
        j, group = lane % self.n, lane // self.n
        if self.is_valu:
            return lane, ZERO, ZERO
        if self.wave_size == 32:
            return ZERO, 16 * (item // 8) + 8 * group + item % 8, j
        if self.accumulator.bits == 64:
            return (ZERO, 4 * item + group, j) if self.m == 16 else (group % 4, lane // 16, j)
        if self.m == 4:
            return group, item, j
        if self.m == 16:
            return item // 4, 4 * group + item % 4, j
        return item // 16, 8 * (item // 4 % 4) + 4 * group + item % 4, j


_HALVES, _BYTES = ("f16", "bf16"), ("i8", "fp8", "bf8")
# types, then (m, k, blocks, passes) for each shape
_GFX942_DENSE = (
    (_HALVES, ((16, 16, 1, 4), (32, 8, 1, 8))),
    ((*_HALVES, "i8"), ((32, 4, 2, 16), (16, 4, 4, 8), (4, 4, 16, 2))),
    (_BYTES, ((16, 32, 1, 4), (32, 16, 1, 8))),
    (("f32",), ((16, 4, 1, 8), (32, 2, 1, 16), (32, 1, 2, 16), (16, 1, 4, 8), (4, 1, 16, 2))),
)
# The passes of f64 are those of llvm-mca 22 (llvm/llvm-project#83782).
_GFX942_ONLY = ((("f64",), ((16, 4, 1, 8), (4, 4, 4, 4))), (("xf32",), ((16, 8, 1, 4), (32, 4, 1, 8))))
_GFX950_DENSE = (
    (("f64",), ((16, 4, 1, 16), (4, 4, 4, 4))),
    (_HALVES, ((16, 32, 1, 4), (32, 16, 1, 8))),
    (("i8",), ((16, 64, 1, 4), (32, 32, 1, 8))),
)
_GFX942_SPARSE = ((_HALVES, ((16, 32, 1, 4), (32, 16, 1, 8))), (_BYTES, ((16, 64, 1, 4), (32, 32, 1, 8))))
_GFX950_SPARSE = ((_HALVES, ((16, 64, 1, 4), (32, 32, 1, 8))), (_BYTES, ((16, 128, 1, 4), (32, 64, 1, 8))))
_GFX1250_DENSE = (
    (("f32",), ((16, 4, 1, 0),)),
    (_HALVES, ((16, 32, 1, 0),)),
    (_BYTES, ((16, 64, 1, 0),)),
)
_GFX1250_DEEP = ((("fp8", "bf8"), ((16, 128, 1, 0),)),)  # a configuration gets f8f6f4, which is listed first
_GFX1250_SPARSE = ((_HALVES, ((16, 64, 1, 0),)), (_BYTES, ((16, 128, 1, 0),)))

_Table = tuple[tuple[tuple[str, ...], tuple[tuple[int, int, int, int], ...]], ...]


def _accumulator(name: str) -> DType:
    return DTYPES[accumulator_of(name)]


def _rows(target: Target, stem: str, table: _Table) -> Iterator[MatrixInstruction]:
    gfx9 = target.family == "gfx9"
    for names, shapes in table:
        for a, b, (m, k, blocks, passes) in product(names, names, shapes):
            eight_bit_floats = {a, b} <= {"fp8", "bf8"}
            if a != b and not eight_bit_floats:
                continue
            suffix = f"{a}_{b}" if eight_bit_floats else "iu8" if a == "i8" and not gfx9 else a
            shape = f"{m}x{m}x{k}" + (f"_{blocks}b" if blocks > 1 else "")
            yield MatrixInstruction(
                f"v_{stem}_{_accumulator(a).name}_{shape}_{suffix}",
                *(m, m, k, blocks, target.wave_size),
                (DTYPES[target.native(a)], DTYPES[target.native(b)]),
                _accumulator(a),
                passes,
                documented("CDNA4" if gfx9 else "CDNA5"),
                sparse=stem in ("smfmac", "swmmac"),
            )


def _small_float_rows(target: Target) -> Iterator[MatrixInstruction]:
    """The f8f6f4 instructions, with and without scales."""
    gfx9 = target.family == "gfx9"
    stem, source = ("mfma", "CDNA4") if gfx9 else ("wmma", "CDNA5")
    for a, b in product(SMALL_FLOATS, repeat=2):
        types = DTYPES[a], DTYPES[b]
        shapes = [(16, 16, 128, "f8f6f4")]
        if gfx9:
            shapes.append((32, 32, 64, "f8f6f4"))
        elif a == b == "fp4":
            shapes.append((32, 16, 128, "f4"))
        for m, n, k, suffix in shapes:
            passes = m // 4 * (2 if 8 in (types[0].bits, types[1].bits) else 1) if gfx9 else 0
            name = f"f32_{m}x{n}x{k}_{suffix}"
            plain = MatrixInstruction(
                f"v_{stem}_{name}",
                m,
                n,
                k,
                1,
                target.wave_size,
                types,
                DTYPES["f32"],
                passes,
                documented(source),
            )
            yield plain
            yield replace(plain, mnemonic=f"v_{stem}_scale_{name}", scale_block=32)
            if not gfx9:
                yield replace(plain, mnemonic=f"v_{stem}_scale16_{name}", scale_block=16)


def _valu_rows(target: Target) -> Iterator[MatrixInstruction]:
    rows = [("v_fma_f32", "f32", 1), ("v_fma_f64", "f64", 1), ("v_fma_mix_f32", "f16", 1)]
    if target.family == "gfx9":
        rows += [("v_dot2_f32_f16", "f16", 2), ("v_dot4_i32_i8", "i8", 4)]
    if target.name == "gfx950":
        rows.append(("v_dot2_f32_bf16", "bf16", 2))
    for mnemonic, name, k in rows:
        lanes, types = target.wave_size, (DTYPES[name], DTYPES[name])
        yield MatrixInstruction(
            mnemonic, 1, 1, k, lanes, lanes, types, _accumulator(name), 0, documented("LLVM")
        )


@cache
def matrix_instructions(target: Target) -> tuple[MatrixInstruction, ...]:
    if target.family == "gfx12":
        rows = [*_rows(target, "wmma", _GFX1250_DENSE), *_rows(target, "swmmac", _GFX1250_SPARSE)]
    else:
        rows = [*_rows(target, "mfma", _GFX942_DENSE), *_rows(target, "smfmac", _GFX942_SPARSE)]
    if target is TARGETS["gfx950"]:
        rows += [*_rows(target, "mfma", _GFX950_DENSE), *_rows(target, "smfmac", _GFX950_SPARSE)]
    rows += _rows(target, "mfma", _GFX942_ONLY) if target is TARGETS["gfx942"] else _small_float_rows(target)
    rows += _rows(target, "wmma", _GFX1250_DEEP) if target.family == "gfx12" else ()
    return (*rows, *_valu_rows(target))


@cache
def matrix_instruction(
    target: Target,
    shape: tuple[int, int, int, int],
    types: tuple[str, str],
    *,
    sparse: bool = False,
    scale_block: int = 0,
) -> MatrixInstruction:
    """Find an instruction by (m, n, k, blocks) and the types of src0 and src1."""
    for row in matrix_instructions(target):
        found = (row.m, row.n, row.k, row.blocks), (row.types[0].name, row.types[1].name)
        if found == (shape, types) and (row.sparse, row.scale_block) == (sparse, scale_block):
            return row
    kind = ("sparse " if sparse else "") + (f"block-{scale_block} scaled " if scale_block else "")
    size = "x".join(map(str, shape))
    raise Unsupported(f"{target.name} has no {kind}{size} matrix instruction for {types[0]} by {types[1]}")

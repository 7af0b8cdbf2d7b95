"""What a matrix instruction's modifiers say: the types of its sources, which lanes give them, and where their
scales and indices stand."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ldsproof.asm.effects import Decoded
from ldsproof.model.expr import Index, variable
from ldsproof.model.expr.evaluate import Grid
from ldsproof.model.hardware.matrix import MatrixInstruction, matrix_instructions
from ldsproof.model.hardware.targets import target
from ldsproof.prove.kernel.origins import Table, Unfollowed
from ldsproof.prove.lift.multiply_adds import multiply_add_of

_HINTS = ("matrix_a_reuse", "matrix_b_reuse")
_DEFAULTS = {"cbsz": "0", "blgp": "0", "matrix_a_fmt": "MATRIX_FMT_FP8", "matrix_b_fmt": "MATRIX_FMT_FP8"}
_HALVES = {"MATRIX_SCALE_ROW0": 0, "MATRIX_SCALE_ROW1": 1}
_SCALE_TYPES = {"MATRIX_SCALE_FMT_E8": "e8m0", "MATRIX_SCALE_FMT_E4M3": "fp8"}
_SELECTIONS = {f"[{a},{b}{rest}]": (a, b) for a in (0, 1) for b in (0, 1) for rest in ("", ",0")}


class Scales(NamedTuple):
    dtype: str
    first_byte: int
    half: int  # of a wave of 32, whose lanes have those of 16 rows


class Multiply(NamedTuple):
    instruction: MatrixInstruction
    scales: tuple[Scales, ...]  # of each source, if it is scaled
    lanes: tuple[tuple[int, ...], ...]  # for each source, the lane whose registers stand for each lane's
    first_index: int = 0  # the byte at which the indices of a sparse source start


def _scales(modifiers: dict[str, str], wave_size: int) -> tuple[Scales, ...]:
    """Takes their modifiers out."""
    if wave_size == 64:
        low, high = (_SELECTIONS[modifiers.pop(name, "[0,0]")] for name in ("op_sel", "op_sel_hi"))
        return tuple(Scales("e8m0", low[side] + 2 * high[side], 0) for side in (0, 1))
    return tuple(
        Scales(
            _SCALE_TYPES[modifiers.pop(f"matrix_{side}_scale_fmt", "MATRIX_SCALE_FMT_E8")],
            0,
            _HALVES[modifiers.pop(f"matrix_{side}_scale", "MATRIX_SCALE_ROW0")],
        )
        for side in "ab"
    )


def _broadcast(instruction: MatrixInstruction, cbsz: int, abid: int, blgp: int) -> tuple[Table, Table] | None:
    """All blocks may take src0 from one of them, and blgp picks the lanes of src1. On groups of fewer blocks
    the sources disagree."""
    lane = np.arange(instruction.wave_size)
    patterns = [lane, lane % 32, lane % 32 + 32, (lane + 16) % 64, *(lane % 16 + 16 * n for n in range(4))]
    if 1 << cbsz not in (1, instruction.blocks) or abid >> cbsz or blgp >= len(patterns):
        return None
    return lane + (abid - blocks_of_lanes(instruction)) * instruction.n * bool(cbsz), patterns[blgp]


def _form(
    instruction: MatrixInstruction, modifiers: dict[str, str], scales: tuple[Scales, ...]
) -> Multiply | None:
    """None unless the modifiers are this instruction's."""
    own = (tuple(range(instruction.wave_size)),) * 2
    rest, is_cdna = _DEFAULTS | modifiers, instruction.wave_size == 64
    numbers = {name: int(text) for name, text in modifiers.items() if text in map(str, range(16))}
    cbsz, abid, blgp = (numbers.get(name, 0) for name in ("cbsz", "abid", "blgp"))
    is_numbered = is_cdna and numbers.keys() == modifiers.keys() <= {"cbsz", "abid", "blgp"}
    if is_numbered and instruction.blocks > 1 and instruction.accumulator.bits == 32:
        lanes = _broadcast(instruction, cbsz, abid, blgp)
        return lanes and Multiply(instruction, (), tuple(tuple(each.tolist()) for each in lanes))
    if is_numbered and instruction.sparse and not cbsz and not blgp:
        return Multiply(instruction, (), own, abid * instruction.index_items)
    wanted = _DEFAULTS | instruction.formats
    return Multiply(instruction, scales, own) if rest == wanted else None


@cache
def multiply_of(ins: Decoded, target_name: str, accumulator: str) -> Multiply:
    gpu, is_valu = target(target_name), ins.unit != "matrix"
    modifiers = {name: text.replace(" ", "") for name, text in ins.modifiers.items() if name not in _HINTS}
    try:
        scales = _scales(modifiers, gpu.wave_size) if "_scale" in ins.name else ()
    except KeyError:
        raise Unfollowed(f"these scales of {ins.name} are not followed") from None
    name = multiply_add_of(ins) if is_valu else ins.name
    alike = [  # the exploration has applied the modifiers of a VALU instruction
        form
        for each in matrix_instructions(gpu)
        if each.mnemonic == name
        and each.accumulator.name == accumulator
        and (form := _form(each, {} if is_valu else modifiers, scales))
    ]
    is_plain = not any(operand.negate or operand.absolute for operand in ins.operands)
    if len(alike) != 1 or not (is_valu or (is_plain and len(ins.operands) == 4 + len(scales))):
        raise Unfollowed(f"this form of {ins.name} is not followed")
    return alike[0]


def _tabulated(formulas: Callable[[Index, Index], tuple[Index, ...]], lanes: int, items: int) -> list[Table]:
    """Each by [lane, item]."""
    lane, number = variable("lane", lanes), variable("item", items)
    return list(map(Grid([lane, number]).table, formulas(lane, number)))


@cache
def blocks_of_lanes(instruction: MatrixInstruction) -> Table:
    return _tabulated(lambda lane, _: (instruction.block(lane),), instruction.wave_size, 1)[0][:, 0]


@cache
def item_places(instruction: MatrixInstruction, side: int) -> list[Table]:
    """Row and k."""
    return _tabulated(partial(instruction.operand, side), instruction.wave_size, instruction.items(side))


@cache
def scale_places(instruction: MatrixInstruction, side: int) -> list[Table]:
    """Row and block of k."""
    return _tabulated(partial(instruction.scale, side), instruction.wave_size, instruction.scale_items)


@cache
def index_places(instruction: MatrixInstruction) -> list[Table]:
    """Row and k // 8."""
    return _tabulated(instruction.sparse_index, instruction.wave_size, instruction.index_items)


@cache
def result_places(instruction: MatrixInstruction) -> list[Table]:
    """Block, i and j."""
    return _tabulated(instruction.result, instruction.wave_size, instruction.results)

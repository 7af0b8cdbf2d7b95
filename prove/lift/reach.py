"""Which bytes of global memory an instruction touches, with the hardware's wrap-around and range checks."""

from __future__ import annotations

from typing import NamedTuple

from ldsproof.asm.effects import Decoded
from ldsproof.asm.operands import EXEC, M0, Operand
from ldsproof.prove.lift.arithmetic import signed, smaller, wide
from ldsproof.prove.lift.frame import Frame, NotModelled
from ldsproof.prove.lift.sizes import immediate, payload_bytes
from ldsproof.prove.lift.terms import FALSE, TRUE, ZERO, Term, const, eq, ite, join, ult

_TENSOR_TYPE = 2


class Reach(NamedTuple):
    """Where it is `active`, a thread touches `size` bytes from `address`, or as many whole units of them
    as fit into `room`. None of that holds where it `is_other`, a kind of descriptor that is not modelled."""

    address: Term
    size: Term
    active: Term
    room: Term | None = None
    unit: int = 1
    is_other: Term = FALSE

    def has(self, end: Term | int) -> Term:
        """Whether it touches the bytes before this one, counted from its address."""
        return self.active if self.room is None else self.active & ~ult(self.room, end)


def is_global(ins: Decoded) -> bool:
    return ins.unit in ("smem", "vmem", "tensor") and not ins.name.startswith("scratch")


def address_operands(ins: Decoded) -> tuple[Operand, ...]:
    """Without the data, and the LDS address of an asynchronous copy."""
    name, operands = ins.name, ins.operands
    if ins.unit == "tensor" or "lds" in ins.modifiers or name.startswith("global_load_lds"):
        return operands
    if name.startswith(("buffer", "s_")) or "load" in name:
        return operands[1:]
    return (ins.sources[0], *ins.sources[2:])


def address_registers(ins: Decoded) -> list[int]:
    implicit = [index for index in ins.reads if index in (EXEC, EXEC + 1, M0)]
    return [*(index for operand in address_operands(ins) for index in operand.registers), *implicit]


def _bytes(ins: Decoded) -> int:
    if "atomic" in ins.name:
        return 8 if ins.name.endswith(("x2", "64")) else 4
    return payload_bytes(
        ins.name.replace("_tr4", "").replace("_tr6", "").replace("_tr8", "").replace("_tr16", "")
    )


def _room(records: Term, position: Term) -> Term:
    return ite(ult(position, records), records - position, const(0, 64))


def _descriptor(frame: Frame, operand: Operand) -> tuple[Term, Term, Term]:
    """Its base, its size in bytes, and whether it swizzles, adds the lane's number or checks records."""
    low, high, third, fourth = map(frame.word, operand.registers)
    if frame.lanes == 64:
        is_other = ~eq(high >> 31, 0) & ~eq(high >> 16 & 0x3FFF, 0) | ~eq(fourth & 1 << 23, 0)
        return join(low, high & 0xFFFF), wide(third), is_other
    is_split = third.op == "shr" and third.args[1].number == 7 and third.args[0] & 127 is high >> 25
    records = wide(third.args[0]) if is_split else wide(high >> 25) + (wide(third) << 7)
    records += wide(fourth & 63) << 39
    return join(low, high & 0x1FF_FFFF), records, ~eq(fourth & 3 << 28, 0)


def _buffer(frame: Frame, ins: Decoded, size: int) -> Reach:
    index, descriptor, extra = address_operands(ins)
    base, records, is_other = _descriptor(frame, descriptor)
    offset = frame.word(index.index + index.count - 1) if "offen" in ins.modifiers else ZERO
    if frame.lanes == 64:
        position = wide(offset + (immediate(ins) & 0xFFF)) + wide(frame.read(extra))
    else:
        position = wide(offset) + (immediate(ins) & 0xFF_FFFF) + wide(frame.read(extra))
    is_other |= TRUE if "idxen" in ins.modifiers else FALSE
    return Reach(
        base + position, const(size, 64), frame.active, _room(records, position), min(size, 4), is_other
    )


def _scalar(frame: Frame, ins: Decoded, size: int) -> Reach:
    first, *others = address_operands(ins)
    scale, unit = size if "scale_offset" in ins.modifiers else 1, min(size, 4)
    offsets = (
        wide(frame.read(other)) * scale if other.count else const(int(other.value), 64) for other in others
    )
    position = sum(offsets, const(immediate(ins), 64))
    if "buffer" not in ins.name:
        return Reach(frame.read(first, 64) + position & -unit, const(size, 64), TRUE)
    base, records, is_other = _descriptor(frame, first)
    has_stride = ~eq(
        frame.word(first.index + 1) >> 16 & 0x3FFF
        if frame.lanes == 64
        else frame.word(first.index + 3) >> 12 & 0x3FFF,
        0,
    )
    room = _room(records, position & -unit)
    return Reach(base + position & -unit, const(size, 64), TRUE, room, unit, is_other | has_stride)


def _flat(frame: Frame, ins: Decoded, size: int) -> Reach:
    first, *others = address_operands(ins)
    if first.count == 2:
        return Reach(frame.read(first, 64) + immediate(ins), const(size, 64), frame.active)
    index = wide(frame.read(first)) if frame.lanes == 64 else signed(frame.read(first), 32, 64)
    index *= size if "scale_offset" in ins.modifiers else 1
    return Reach(frame.read(others[0], 64) + index + immediate(ins), const(size, 64), frame.active)


class Tile(NamedTuple):
    """What a TDM descriptor of two dimensions copies. All are in bytes but the numbers of rows."""

    address: Term
    row_bytes: Term
    rows: Term
    width: Term  # of the tensor, from the tile's corner on
    height: Term
    stride: Term
    is_other: Term


def tile_of(frame: Frame, ins: Decoded) -> Tile:
    zero, one = (list(map(frame.word, group.registers)) for group in ins.operands[:2])
    outer = [
        frame.word(group.index + n)
        for group, n in zip(ins.operands[2:], (3, 2), strict=False)
        if group.count > 1
    ]
    element = const(1, 64) << wide(one[0] >> 16 & 3)
    is_other = ~eq(zero[0] >> 31 | one[0] >> 19 & 1, 0)
    for word in (one[4], *outer):
        is_other |= ~ult(word >> 16, 2)
    rows = ite(eq(one[4] & 0xFFFF, 0), const(1), one[4] & 0xFFFF)
    return Tile(
        join(zero[2], zero[3] & 0x1FF_FFFF),
        wide(one[3] >> 16) * element,
        wide(rows),
        wide((one[1] >> 16) + (one[2] << 16)) * element,
        ite(eq(one[4], 0), const(1, 64), wide((one[2] >> 16) + (one[3] << 16))),
        join(one[5], one[6] & 0xFFFF) * element,
        is_other,
    )


def _tensor(frame: Frame, ins: Decoded) -> Reach:
    """One of its rows, which may be any."""
    tile, row = tile_of(frame, ins), wide(frame.group.unknown("row", ones=0xFFFF))
    size, is_on = smaller(False, tile.row_bytes, tile.width), ~eq(frame.word(ins.operands[0].index) & 3, 0)
    active = is_on & ult(row, tile.rows) & ult(row, tile.height) & ~eq(size, 0)
    is_other = tile.is_other | ~eq(frame.word(ins.operands[0].index + 3) >> 30, _TENSOR_TYPE)
    return Reach(tile.address + row * tile.stride, size, active, is_other=is_other & is_on)


def reach(frame: Frame, ins: Decoded) -> Reach:
    try:
        if ins.unit == "tensor":
            return _tensor(frame, ins)
        return (_scalar if ins.unit == "smem" else _buffer if ins.name.startswith("buffer") else _flat)(
            frame, ins, _bytes(ins)
        )
    except (ValueError, IndexError):
        raise NotModelled("its operands are not those of this instruction") from None

"""gfx1250 has 1024 vector registers, but an operand names only 256. `s_set_vgpr_msb` supplies the rest
of each number until it is changed."""

from __future__ import annotations

from collections.abc import Sequence

from ldsproof.emit.isa import BANK, MEMORY, Instruction, Register, bank_fields

SET_BANKS = "s_set_vgpr_msb"


def _needs(instruction: Instruction) -> dict[int, int]:
    return {
        field: operand.start // BANK
        for operand, field in zip(instruction.operands, bank_fields(instruction), strict=False)
        if field is not None and isinstance(operand, Register) and operand.file == "v"
    }


def needs_replay_wait(previous: Instruction | None) -> bool:
    """A memory instruction may be replayed, so its banks must stay until its addresses are translated."""
    return previous is not None and previous.kind in MEMORY


def select_banks(code: Sequence[Instruction]) -> list[Instruction]:
    """Each setting lasts as long as the instructions after it can share it. None outlasts a label."""
    needs = [_needs(instruction) for instruction in code]
    if not any(bank for need in needs for bank in need.values()):
        return list(code)
    result: list[Instruction] = []
    setting: dict[int, int] | None = dict.fromkeys(range(4), 0)
    start = previous = None
    for instruction, need in zip(code, needs, strict=True):
        if instruction.kind == "label":
            setting = None
        if need and (
            setting is None or any(setting.get(field, bank) != bank for field, bank in need.items())
        ):
            result += [Instruction("s_wait_xcnt", (0,))] * needs_replay_wait(previous)
            setting, start = {}, len(result)
            result.append(Instruction(SET_BANKS))
        if need and setting is not None and start is not None:
            setting |= need
            result[start] = Instruction(
                SET_BANKS, (sum(bank << 2 * field for field, bank in setting.items()),)
            )
        result.append(instruction)
        previous = previous if instruction.kind in ("control", "label") else instruction
    return result

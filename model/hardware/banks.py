"""Bank conflicts of concrete addresses.

The lanes of a wave are served in phases. Within a phase, a bank delivers one dword a cycle, and
lanes that want the same dword share it. *Ways* is the most distinct dwords that one bank is asked
for in one phase; the hardware's conflict counter adds up ways - 1 over the phases.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from ldsproof.model.expr.evaluate import Array
from ldsproof.model.hardware.lds import Banking, Instruction

BANK_BYTES = 4
BANK_PERIOD = 256  # bytes: moving an address by this much changes no bank, on any target


@dataclass(frozen=True)
class Conflicts:
    ways: int  # of the worst phase; a lower bound if `misaligned`
    cycles: int  # conflict cycles, added up over all the accesses given
    misaligned: bool
    # Where the worst phase is: which access, under which banking, and the lanes that meet in one bank.
    access: int
    banking: Banking
    phase: int
    bank: int
    lanes: tuple[int, ...]

    def describe(self) -> str:
        lanes = ", ".join(map(str, self.lanes))
        return f"a {self.ways}-way conflict in phase {self.phase}: lanes {lanes} all use bank {self.bank}"

    def geometry(self, instruction: Instruction, wave_size: int) -> dict[str, object]:
        """What a picture of the worst phase needs, beside the addresses."""
        lanes = phase_lanes(self.banking, wave_size)[self.phase].tolist()
        return {"banks": self.banking.banks, "width": instruction.width, "phase_lanes": lanes}


@cache
def phase_lanes(banking: Banking, wave_size: int) -> Array:
    """The lanes of each phase, one phase a row."""
    keys = banking.phase(np.arange(wave_size))
    return np.argsort(keys, kind="stable").reshape(int(keys.max()) + 1, -1)


def count_conflicts(instruction: Instruction, addresses: Array, active: Array | None = None) -> Conflicts:
    """Judge one access (byte addresses by lane) or many (one a row). Idle lanes take no part.

    Where the hardware's banking is unknown, the worst of the candidates is returned.
    """
    addresses = np.atleast_2d(np.asarray(addresses, dtype=np.int64))
    on = np.broadcast_to(True if active is None else np.asarray(active, dtype=bool), addresses.shape)
    misaligned = bool((on & (addresses % instruction.fast_alignment != 0)).any())
    bankings = instruction.bankings
    if misaligned and instruction.transpose and instruction.required_alignment < instruction.fast_alignment:
        bankings = (Banking(bankings[0].banks, "C16"),)  # these run at half rate
    results = (_count(banking, instruction.width, addresses, on, misaligned) for banking in bankings)
    return max(results, key=lambda result: (result.ways, result.cycles))


def _count(banking: Banking, width: int, addresses: Array, on: Array, misaligned: bool) -> Conflicts:
    lanes = phase_lanes(banking, addresses.shape[1])
    first = addresses[:, lanes, None]  # access, phase, lane, dword of the payload
    dwords = first // 4 + np.arange((width + 3) // 4 + misaligned)
    used = on[:, lanes, None] & (dwords <= (first + width - 1) // 4)
    idle = np.iinfo(np.int64).max
    groups = len(addresses) * len(lanes)
    ordered = np.sort(np.where(used, dwords, idle).reshape(groups, -1))
    distinct = ordered != idle
    distinct[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    cells = ordered % banking.banks + banking.banks * np.arange(groups)[:, None]
    load = np.bincount(cells[distinct], minlength=groups * banking.banks).reshape(groups, -1)
    ways = np.maximum(load.max(axis=1), 1)
    worst = int(ways.argmax())
    access, phase = divmod(worst, len(lanes))
    bank = int(load[worst].argmax())
    meeting = (used[access, phase] & (dwords[access, phase] % banking.banks == bank)).any(axis=1)
    culprits = tuple(lanes[phase][meeting].tolist())
    return Conflicts(
        int(ways[worst]), int((ways - 1).sum()), misaligned, access, banking, phase, bank, culprits
    )

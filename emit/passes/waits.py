"""Puts in counted waits: before the use of a register that is still being loaded, and wherever the
skeleton asks that LDS traffic be over. Each counter is a queue, and a wait leaves its newest pending."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ldsproof.emit.isa import Instruction, counter_of, wait_instructions, words
from ldsproof.emit.passes.flow import Outstanding, rewrite
from ldsproof.model.gemm.annotations import Fills, Settles
from ldsproof.model.hardware.registers import Register
from ldsproof.model.hardware.targets import Target

AWAIT = "s_wait_for"  # a pseudo-instruction: for its operands, and for what its `Settles` names
NEXT_TURN = "s_wait_turn"  # another: from here on, tiles are counted from the next one
EVERY_TILE = 1 << 30
_STORES = ("buffer_store", "buffer_atomic")  # they may finish ahead of older loads
_LDS_READ = "LDS read"


class _Queues:
    """What is pending is a register, an LDS read, or the writes of a tile (an integer)."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._issued: dict[str, int] = defaultdict(int)
        self._pending: dict[str, dict[Any, int]] = defaultdict(dict)  # the place of each in its queue

    def _needs(self, instruction: Instruction, counter: str) -> Iterator[Hashable]:
        yield from instruction.reads
        result, annotation = instruction.result, instruction.annotation
        in_order = counter in self._target.ordered_writes and counter_of(instruction, self._target) == counter
        if result and not (in_order and result.is_vector):
            yield from words(result)
        if isinstance(annotation, Settles):
            if annotation.reads:
                yield _LDS_READ
            limit = annotation.tile
            yield from (
                key
                for key in self._pending[counter]
                if isinstance(key, int) and limit is not None and key <= limit
            )

    def step(self, instruction: Instruction) -> list[Instruction]:
        if instruction.op == NEXT_TURN:
            for counter, pending in self._pending.items():
                self._pending[counter] = {k - 1 if isinstance(k, int) else k: n for k, n in pending.items()}
            return []
        counts = {}
        for counter, pending in self._pending.items():
            untouched = pending.keys().isdisjoint(instruction.reads) and pending.keys().isdisjoint(
                instruction.writes
            )
            if untouched and instruction.op != AWAIT:
                continue
            if places := [pending[key] for key in self._needs(instruction, counter) if key in pending]:
                unordered = any(
                    isinstance(key, Register) and not key.is_vector for key in pending
                )  # scalar loads
                newer = 0 if unordered else self._issued[counter] - max(places)
                counts[counter] = min(newer, self._target.counter_limits[counter])
                done = self._issued[counter] - counts[counter]
                self._pending[counter] = {key: place for key, place in pending.items() if place > done}
        own = counter_of(instruction, self._target)
        if own and not instruction.op.startswith(_STORES):
            self._issued[own] += 1
            self._pending[own].update(dict.fromkeys(self._leaves(instruction), self._issued[own]))
        waits = wait_instructions(counts, self._target) if counts else []
        return waits if instruction.op == AWAIT else [*waits, instruction]

    @staticmethod
    def _leaves(instruction: Instruction) -> Iterator[Hashable]:
        if result := instruction.result:
            yield from words(result)
            if instruction.kind == "lds":
                yield _LDS_READ
        elif isinstance(instruction.annotation, Fills):
            yield instruction.annotation.tile
        elif instruction.kind == "lds":
            yield EVERY_TILE

    def save(self) -> Outstanding:
        return {
            (counter, key): place - self._issued[counter]
            for counter, pending in self._pending.items()
            for key, place in pending.items()
        }

    def restore(self, outstanding: Outstanding) -> None:
        self._pending.clear()
        entries: dict[Any, int] = outstanding
        for (counter, key), place in entries.items():
            self._pending[counter][key] = self._issued[counter] + place


def insert_waits(code: Sequence[Instruction], target: Target) -> list[Instruction]:
    """Requests that stand together are met by one wait."""
    merged: list[Instruction] = []
    for instruction in code:
        if merged and instruction.op == merged[-1].op == AWAIT and merged[-1].annotation is None:
            instruction = instruction.with_operands(merged.pop().operands + instruction.operands)
        merged.append(instruction)
    return [instruction for group in rewrite(merged, _Queues(target)) for instruction in group]

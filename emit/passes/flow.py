"""Forward data flow over code with labels, for the passes that put instructions in."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Protocol

from ldsproof.emit.isa import Instruction

# What is still outstanding, and how urgent each thing is. Where paths join, the greater urgency holds.
Outstanding = dict[Hashable, int]


class Tracker(Protocol):
    def step(self, instruction: Instruction) -> list[Instruction]:
        """Take in the instruction; returns what is to stand in its place."""

    def save(self) -> Outstanding: ...

    def restore(self, outstanding: Outstanding) -> None: ...


def _join(a: Outstanding, b: Outstanding) -> Outstanding:
    return {key: max(a.get(key, urgency), b.get(key, urgency)) for key, urgency in (a | b).items()}


def rewrite(code: Sequence[Instruction], tracker: Tracker) -> list[list[Instruction]]:
    """What stands for each instruction, once that is right along every path."""
    labels = {instruction.op: n for n, instruction in enumerate(code) if instruction.kind == "label"}
    arriving: dict[str, Outstanding] = {label: {} for label in labels}
    result: list[list[Instruction]] = [[] for _ in code]
    position = 0
    while position < len(code):
        instruction = code[position]
        if instruction.kind == "label":
            arriving[instruction.op] = _join(arriving[instruction.op], tracker.save())
            tracker.restore(arriving[instruction.op])
        result[position] = tracker.step(instruction)
        position += 1
        if instruction.kind == "branch":
            label = instruction.modifiers
            backwards, before = labels[label] < position, arriving[label]
            arriving[label] = _join(before, tracker.save())
            if backwards and arriving[label] != before:
                tracker.restore({})
                position = labels[label]
    return result

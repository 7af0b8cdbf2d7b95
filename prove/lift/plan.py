"""Which instructions are evaluated: the backward slice of LDS addresses, EXEC and branch conditions.

Leaving one out is always sound, as its results then count as unknown.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from heapq import heapify, heappop, heappush
from typing import Literal, NamedTuple

from ldsproof.asm.cfg import Code
from ldsproof.asm.operands import EXECZ, FIRST_SGPR, VCCZ
from ldsproof.prove.lift.flow import Flow
from ldsproof.prove.lift.frame import FIRST_SPILL
from ldsproof.prove.lift.reach import address_registers, is_global
from ldsproof.prove.lift.roles import EXEC_BITS, Role, Roles, bits
from ldsproof.prove.lift.skips import catches_up, past_jumps, ways_by_exec
from ldsproof.prove.lift.state import Gang, members

# The registers that are wanted, those of them that feed addresses, and those wanted in idle lanes too.
_Needed = tuple[int, int, int]
_SCALAR_BITS = (1 << FIRST_SPILL) - (1 << FIRST_SGPR)
_WIDENS_EXEC = re.compile(r"s_or_b\d+ exec|s_(mov_b\d+ exec\w*|or_saveexec[^,]*), *(-1|0xf{8,})")
Follows = Literal["order", "memory", "data"]
_ALWAYS = ("memory", "wait", "barrier", "branch", "indexed", "unknown")


class Step(NamedTuple):
    """A statement that does something, and those before it, from `first` on, that only touch registers."""

    first: int
    last: int
    touches: int
    role: Role
    evaluates: bool
    stale: tuple[int, ...]  # registers that it looks at, though the slice has not kept them up


def _with_addresses(role: Role) -> Role:
    if not role.memory:
        return role
    return replace(
        role, needs=bits(address_registers(role.ins)) | role.needs if is_global(role.ins) else 0, addressing=0
    )


def _with_data(role: Role) -> Role:
    if role.kind not in ("alu", "memory") or "movrel" in role.ins.name:
        return role
    is_output = role.memory and (not role.ins.results or "atomic" in role.ins.name) and not role.memory.spills
    return replace(
        role, sources=role.sources or role.reads, needs=role.needs | (role.reads if is_output else 0)
    )


class Plan:
    """`stored` are LDS writes whose data are wanted too; `further` are registers that nothing names."""

    def __init__(self, code: Code, stored: frozenset[int] = frozenset(), follows: Follows = "order") -> None:
        self.code, self.flow, self.stored, self.follows = code, Flow(code), stored, follows
        self.roles, self.further = Roles(code).of, list[int]()
        for index in stored:
            self.roles[index] = replace(role := self.roles[index], needs=role.needs | role.reads)
        if follows != "order":
            widened = _with_addresses if follows == "memory" else _with_data
            self.roles = {index: widened(role) for index, role in self.roles.items()}
        self._partial = set(self._under_partial_exec())
        self._needed: dict[int, _Needed] = dict.fromkeys(self.flow.blocks, (0, 0, 0))
        self._solve()
        self.inert_function = cache(self._inert_function)
        self.only_way = cache(self._only_way)
        self._steps: dict[int, list[Step]] = {}
        self._live: dict[int, tuple[list[int], list[int]]] = {}

    def _under_partial_exec(self) -> Iterator[int]:
        """Where the text suggests that lanes are off."""
        is_partial = False
        for index, role in sorted(self.roles.items()):
            if is_partial:
                yield index
            if role.writes & EXEC_BITS:
                is_partial = not _WIDENS_EXEC.match(f"{role.ins.name} {role.ins.rest}")

    def _after(self, start: int) -> _Needed:
        values = addresses = whole = 0
        for following in self.flow.successors[start]:
            needed = self._needed[following]
            values, addresses, whole = values | needed[0], addresses | needed[1], whole | needed[2]
        return values, addresses, whole

    def _before(self, index: int, needed: _Needed) -> _Needed:
        role, (values, addresses, whole) = self.roles[index], needed
        if role.writes & values:
            kept = role.partly | (whole if role.sources and index in self._partial else 0)
            killed = role.writes & ~kept
            if role.writes & addresses:
                is_loaded = role.memory and not role.memory.spills
                addresses = addresses & ~killed | (0 if is_loaded else role.sources & ~EXEC_BITS)
            values, whole = values & ~killed | role.sources, whole & ~killed
            if role.writes & EXEC_BITS or "lane" in role.ins.name:
                whole = values & ~_SCALAR_BITS
        elif not role.needs:
            return needed
        return (
            values | role.needs,
            addresses | role.addressing,
            whole,
        )

    def _solve(self) -> None:
        flow, predecessors = self.flow, defaultdict(list)
        for start, successors in flow.successors.items():
            for following in successors:
                predecessors[following].append(start)
        work, queued = [(-rank, start) for start, rank in flow.rank.items()], set(flow.rank)
        heapify(work)
        while work:
            _, start = heappop(work)
            queued.remove(start)
            needed = self._after(start)
            for index in reversed(flow.blocks[start]):
                needed = self._before(index, needed)
            if needed != self._needed[start]:
                self._needed[start] = needed
                for earlier in set(predecessors[start]) - queued:
                    queued.add(earlier)
                    heappush(work, (-flow.rank[earlier], earlier))

    def live(self, start: int) -> tuple[list[int], list[int]]:
        """The registers that are kept up at the start of a block, and those of them that feed addresses."""
        if start not in self._live:
            values, addresses, _ = self._needed.get(start, (0, 0, 0))
            self._live[start] = members(values), members(addresses & values)
        kept, feeding = self._live[start]
        return (kept + self.further if self.further and start in self._needed else kept), feeding

    def prune(self, gang: Gang) -> Gang:
        held = gang.registers
        gang.registers = {index: held[index] for index in self.live(gang.index)[0] if index in held}
        return gang

    def _inert_function(self, start: int, link: int) -> Step | None:
        """The one step of a function that has no bearing on the slice, and returns by these registers."""
        [*others, step] = self.steps(start)
        ins, writes = step.role.ins, (self.roles[index].writes for index in self.flow.blocks[start])
        returns = (
            not others
            and ins.name.startswith("s_set")
            and ins.unit == "branch"
            and ins.sources[0].index == link
        )
        return step if returns and not any(mask >> link & 3 for mask in writes) else None

    def _only_way(self, branch: int) -> int | None:
        """Where to go if a branch on EXEC only skips code that would change no wanted value anyway."""
        if "exec" not in self.roles[branch].ins.name:
            return None
        idle, inside = ways_by_exec(self.code, branch)
        idle = past_jumps(self.code, idle)
        wanted = self._needed.get(idle, (-1,))[0] & _SCALAR_BITS | EXEC_BITS
        return inside if catches_up(self.code, self.roles, inside, idle, wanted) else None

    def steps(self, start: int) -> list[Step]:
        if start not in self._steps:
            self._steps[start] = self._steps_of(start)
        return self._steps[start]

    def _steps_of(self, start: int) -> list[Step]:
        block, needed, chosen = self.flow.blocks[start], self._after(start), {}
        for index in reversed(block):
            role = self.roles[index]
            evaluates = bool(role.writes & needed[0])
            needed = self._before(index, needed)
            if evaluates or role.kind in _ALWAYS or index == block[-1]:
                stale = role.writes & ~needed[0] | role.reads & (1 << VCCZ | 1 << EXECZ)
                chosen[index] = evaluates, tuple(members(stale)) if evaluates else ()
        steps, first, touches = [], start, 0
        for index in block:
            role = self.roles[index]
            touches |= role.reads | role.writes
            if index in chosen:
                steps.append(Step(first, index, touches, role, *chosen[index]))
                first, touches = index + 1, 0
        return steps

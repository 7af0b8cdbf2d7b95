"""The shape of a kernel's code: basic blocks, loops, and an order in which paths meet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush

from ldsproof.asm.cfg import Code

BARRIER_WAITS = ("s_barrier", "s_barrier_wait")


class Flow:
    """Blocks are named by their first statement. A conditional branch is a block of its own.

    Every cycle passes the header of a loop that holds the whole cycle, even if it has several entries.
    Nothing else here matters to soundness: ranks and meeting points only keep the number of states low.
    """

    def __init__(self, code: Code) -> None:
        self.code = code
        self.blocks = dict(self._blocks())
        self.successors = {
            start: tuple(n for n in code.successors[block[-1]] if n in self.blocks)
            for start, block in self.blocks.items()
        }
        self._calls = {start for start, block in self.blocks.items() if self._is_call(block[-1])}
        self._local = {start: self._within_function(start) for start in self.blocks}
        self.loops: dict[int, set[int]] = {}
        self.rank = self._ranks()
        self._meetings: dict[int, int | None] = {}

    def _blocks(self) -> Iterator[tuple[int, range]]:
        code, leaders = self.code, {self.code.entry}
        for index, ins in code.instructions.items():
            if ins.unit == "branch" or ins.name in BARRIER_WAITS:
                leaders.update(code.successors[index], [index + 1])
            if ins.name.startswith("s_cbranch"):
                leaders.add(index)
        for start in sorted(leaders & code.instructions.keys()):
            end = start + 1
            while end not in leaders and end in code.instructions:
                end += 1
            yield start, range(start, end)

    def _is_call(self, index: int) -> bool:
        ins = self.code.instructions.get(index)
        return ins is not None and ins.unit == "branch" and ins.results > 0

    def _within_function(self, start: int) -> tuple[int, ...]:
        block = self.blocks[start]
        if start in self._calls:
            return (block.stop,) if block.stop in self.blocks else ()
        last = self.code.instructions[block[-1]]
        is_indirect = last.name.startswith("s_set")
        return tuple(n for n in self.successors[start] if not (is_indirect and self._is_call(n - 1)))

    def _ranks(self) -> dict[int, int]:
        """Reverse postorder, with the blocks of each loop kept together."""
        entered: dict[int, int] = {}
        left: dict[int, int] = {}
        for root in (self.code.entry, *self.blocks):
            stack = [(root, False)]
            while stack:
                start, is_finished = stack.pop()
                if is_finished:
                    left[start] = len(left)
                elif start not in entered:
                    entered[start] = len(entered)
                    stack += [(start, True), *((n, False) for n in self._local[start])]
        self._find_loops(entered, left)
        nests: dict[int, list[int]] = {start: [] for start in self.blocks}
        for header in sorted(self.loops, key=entered.__getitem__):
            for start in self.loops[header]:
                nests[start].append(-left[header])
        order = sorted(self.blocks, key=lambda start: (*nests[start], -left[start]))
        return {start: rank for rank, start in enumerate(order)}

    def _find_loops(self, entered: dict[int, int], left: dict[int, int]) -> None:
        predecessors = defaultdict(list)
        for start, following in self._local.items():
            for other in following:
                predecessors[other].append(start)
        for header in self.blocks:
            body: set[int] = set()
            work = list(predecessors[header])
            while work:
                start = work.pop()
                if start not in body and entered[start] >= entered[header] and left[start] <= left[header]:
                    body.add(start)
                    work += predecessors[start] if start != header else ()
            if body:
                self.loops[header] = body | {header}

    def leading_to(self, targets: Iterable[int]) -> set[int]:
        """The blocks from which one of these can be reached, and these."""
        found = set(targets)
        while (
            more := {start for start, after in self.successors.items() if found.intersection(after)} - found
        ):
            found |= more
        return found

    def meeting_point(self, branch: int) -> int | None:
        """Where waves that part at this branch are likely to be together again."""
        if branch not in self._meetings:
            self._meetings[branch] = self._first_common(branch)
        return self._meetings[branch]

    def _first_common(self, branch: int) -> int | None:
        inside = min((body for body in self.loops.values() if branch in body), key=len, default=set())
        if inside.issuperset(self._local[branch]):
            inside = set()
        frontier, seen = [(self.rank[branch], branch)], {branch}
        while frontier:
            rank, start = heappop(frontier)
            if not frontier and start != branch and start not in inside:
                return start
            for other in self._local[start]:
                if other not in seen and self.rank[other] > rank:
                    seen.add(other)
                    heappush(frontier, (self.rank[other], other))
        return None

"""Breeds launches until one meets some conditions. It finds what Z3 is slow at: a way through real index
arithmetic, with its products and its divisions in floating point. Z3 finds the rare values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldsproof.kernels.family import WORKSPACE_BYTES, Pinned, Values
from ldsproof.prove.kernel.numbers import Numbers, Value, float_meaning, unfolded, worked_out
from ldsproof.prove.lift.terms import Term

_POPULATION, _PARENTS, _GENERATIONS, _PATIENCE = 384, 48, 60, 14
_SHRINKINGS = 5
_UNDER_A_CONTRACT = 20  # times as long: its parameters are tied together, so launches drift slowly
_CELLS = 251  # memory repeats after so many dwords
_USUAL = (0, 0, 1, 1, 1, 1, 2, 3, 4, 8, 16, 32, 64, 128, 192, 256, 320, 384, 512, 640, 768, 1024, 2048, 4096)
_FLOATS = np.array([1, 1, -1, 0.25, 100], np.float32).view(np.uint32).tolist()
_TURNS = (0, 0, 0, 1, 1, 2, 3, 4, 5, 6, 7, 9, 13, 29)
_PLACES = ("wave", "lane", "byte", "phase", "bank", "place")
_CHOSEN = ("argument", "parameter", "workgroup", "tile", "grid", "turn", *_PLACES)
ZERO_ON_THE_EMULATOR = ("cluster", "IB_STS2", "flushes")
_POINTS = 1 << 40  # the gene of a pointer that has its workspace's address


class Breeder:
    """Seeded, so that runs repeat. It starts from the last launch that it found."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._last: dict[Term | int, int] = {}

    def solution(
        self, conditions: Sequence[Term], pinned: Pinned, workspaces: Sequence[int]
    ) -> Values | None:
        """Where it must, it guesses at values that no launch can choose, such as a loop's result."""
        search = _Search(conditions, pinned, workspaces, self._random)
        genes = search.drawn(_POPULATION)
        for row, key in enumerate(search.keys):
            genes[row, : _POPULATION // 2] = self._last.get(key, genes[row, : _POPULATION // 2])
        genes[:, 1:] = search.mutated(genes[:, 1:], [])
        best, since, found = -1.0, 0, None
        slowly = (
            _UNDER_A_CONTRACT if any(symbol.value.name == "parameter" for symbol in search.symbols) else 1
        )
        for _ in range(_GENERATIONS * slowly):
            _, cells, met, holds = search.evaluated(genes)
            if holds.any():
                found = genes[:, [np.argmax(met * holds)]]
            best, since = (float(met.max()), 0) if met.max() > best else (best, since + 1)
            if best == len(conditions) or since > _PATIENCE * slowly:
                break
            parents = np.argsort(-(met + 0.5 * self._random.random(_POPULATION)))[:_PARENTS]
            mothers, fathers = self._random.choice(parents, (2, _POPULATION))
            children = np.where(self._random.random(genes.shape) < 0.25, genes[:, fathers], genes[:, mothers])
            children = search.mutated(children, [cell[mothers] for cell in cells])
            genes = np.hstack([genes[:, parents], children[:, _PARENTS:]])
        if found is None:
            return None
        found = self._shrunk(search, found, _SHRINKINGS * slowly)
        self._last |= zip(search.keys, found[:, 0].tolist(), strict=True)
        return search.values(found)

    def _shrunk(self, search: _Search, launch: Numbers, rounds: int) -> Numbers:
        for _ in range(rounds):
            genes = launch.repeat(_POPULATION, axis=1)
            smaller = np.minimum(genes, search.drawn(_POPULATION)) * (self._random.random(genes.shape) < 0.5)
            is_changed = self._random.random(genes.shape) < np.linspace(0, 1, _POPULATION) ** 2
            genes = np.where(is_changed & (genes != _POINTS), np.maximum(smaller, search.least), genes)
            values, _, met, holds = search.evaluated(genes)
            used = [*genes[: len(search.symbols)] % _POINTS, *(values[load].numbers for load in search.loads)]
            size = np.log2(np.array(used, float).reshape(-1, _POPULATION) + 1).sum(axis=0)
            column = np.argmin(np.where(holds & (met >= met[0]), size, np.inf))
            launch = genes[:, [column]]
        return launch


class _Search:
    """A launch is a column of genes: one for each symbol, and then the cells of memory."""

    def __init__(
        self,
        conditions: Sequence[Term],
        pinned: Pinned,
        workspaces: Sequence[int],
        random: np.random.Generator,
    ) -> None:
        self._nodes, self._pinned, self._workspaces, self._random = (
            unfolded(conditions),
            pinned,
            workspaces,
            random,
        )
        calls = [node for node in self._nodes if node.op == "call"]
        self.loads = [n for n in calls if n.value.name == "memory" and [arg.width for arg in n.args] == [64]]
        self.symbols = [n for n in calls if n not in self.loads and not float_meaning(n.value.name)]
        self.keys: list[Term | int] = [*self.symbols, *range(_CELLS if self.loads else 0)]
        self._conditions = conditions
        self.least = np.array([key.lo if isinstance(key, Term) else 0 for key in self.keys], np.uint64)[
            :, None
        ]
        compared = {
            arg.lo % (1 << 31)
            for node in self._nodes
            if node.op in ("eq", "ult")
            for arg in node.args
            if arg.op == "const"
        }
        nearby = sorted({max(number + step, 0) for number in compared for step in (-1, 0, 1)})
        usual = np.array([*_USUAL * (1 + len(nearby) // 8), *nearby, *_FLOATS], np.uint64)
        self._pools = np.array(
            [np.resize(self._pool(symbol, usual), 1024) for symbol in (*self.symbols, None)]
        )

    def _pool(self, symbol: Term | None, usual: Numbers) -> Numbers:
        usual = self._random.permutation(usual)
        if symbol is None:
            return usual
        if symbol.value.name == "pointer":  # of a contract; its low word may lie just below a carry
            below = [
                -(1 << bits) % (1 << 32) for bits in (8, 8, 9, 10, 12, 32, 32) if not symbol.value.key[1]
            ]
            return np.array([*below, *[_POINTS] * 6], np.uint64)
        if symbol in self._pinned:
            return np.concatenate([usual, np.full(len(usual), _POINTS, np.uint64)])[
                self._random.permutation(2 * len(usual))
            ]
        if symbol.value.name in ZERO_ON_THE_EMULATOR:
            return np.zeros(1, np.uint64)
        if symbol.value.name == "parameter":  # some faults need many tiles, or a long stride
            large = np.exp2(self._random.uniform(6, max(6, symbol.hi.bit_length() + 1), 768))
            return np.minimum(np.append(np.resize(usual, 256), large.astype(np.uint64)), np.uint64(symbol.hi))
        if symbol.value.name in ("turn", "workgroup", "tile"):
            usual = np.array((0,) * 12 * (symbol.value.name == "workgroup") + _TURNS, np.uint64)
        elif symbol.value.name in _PLACES:
            usual = self._random.integers(symbol.hi + 1, size=1024, dtype=np.uint64)
        return np.array(np.clip(usual & np.uint64(symbol.ones), symbol.lo, symbol.hi), np.uint64)

    def _draw(self, rows: NDArray[Any]) -> Numbers:
        drawn: Numbers = self._pools[
            np.minimum(rows, len(self.symbols)), self._random.integers(1024, size=rows.shape)
        ]
        return drawn

    def drawn(self, count: int) -> Numbers:
        return self._draw(np.repeat(np.arange(len(self.keys)), count).reshape(-1, count))

    def mutated(self, genes: Numbers, cells: list[Numbers]) -> Numbers:
        """Up to three genes change in each launch, among those that it has used."""
        columns = np.arange(genes.shape[1])
        used = np.array([*(np.full(len(columns), row) for row in range(len(self.symbols))), *cells], np.int64)
        for share in (1, 0.6, 0.3) if len(used) else ():
            chosen = columns[self._random.random(len(columns)) < share]
            rows = used[self._random.integers(len(used), size=len(chosen)), chosen]
            genes[rows, chosen] = self._draw(rows)
        return genes

    def evaluated(self, genes: Numbers) -> tuple[dict[Term, Value], list[Numbers], Any, Any]:
        """The value of each node, the rows that the loads have read, a score, and whether all holds."""
        with np.errstate(all="ignore"):
            values, cells = self._all_values(genes)
        truths = [values[condition] for condition in self._conditions]
        met = sum((truth.numbers != 0) * (1 - 0.25 * np.asarray(truth.blind)) for truth in truths)
        return values, cells, met, np.logical_and.reduce([truth.numbers != 0 for truth in truths])

    def _all_values(self, genes: Numbers) -> tuple[dict[Term, Value], list[Numbers]]:
        count, cells, loads = genes.shape[1], [], set(self.loads)
        known = (*_CHOSEN, *ZERO_ON_THE_EMULATOR)
        values = {s: Value(genes[row], s.value.name not in known) for row, s in enumerate(self.symbols)}
        points: dict[int, Numbers] = {}
        for symbol, (pointer, half) in self._pinned.items():
            gene, word = values[symbol].numbers, np.uint64(pointer >> 32 * half & 0xFFFF_FFFF)
            is_pinned = gene == _POINTS
            if symbol.value.name != "pointer":  # two arguments that make one
                is_pinned = points.setdefault(pointer, is_pinned)
            values[symbol] = Value(np.where(is_pinned, word, gene % _POINTS))
        for node, args in self._nodes.items():
            if node in loads:
                address, blind = values[args[0]]
                is_valid = np.logical_or.reduce(
                    [address - np.uint64(p) < WORKSPACE_BYTES for p in self._workspaces]
                )
                cells.append(len(self.symbols) + (address // 4 % _CELLS).astype(np.int64))
                values[node] = Value(
                    genes[cells[-1], np.arange(count)], blind | ~is_valid | (address % 4 != 0)
                )
            elif node not in values:
                values[node] = worked_out(node, [values[arg] for arg in args], count)
        return values, cells

    def values(self, launch: Numbers) -> Values:
        values = self.evaluated(launch)[0]
        wanted = [*self.symbols, *self.loads, *(load.args[0] for load in self.loads)]
        return {term: int(values[term].numbers[0]) for term in wanted}

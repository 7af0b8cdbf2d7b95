"""Which accumulators go to D in one store, and the order of the sources that makes the stores widest.

It is all found from the values of the formulas. Nothing here is trusted: the prover checks what comes out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ldsproof.model.expr.evaluate import Array, Grid
from ldsproof.model.hardware.matrix import matrix_instructions
from ldsproof.model.hardware.targets import Target
from ldsproof.model.product import Product

Slot = tuple[int, int, int]
STORE_BYTES = 16
_TRADE_DISTANCES = {"gfx950": (16, 32)}  # v_permlane16_swap_b32 and v_permlane32_swap_b32


class Store(NamedTuple):
    """Neighbours in D. With a `distance`, lanes so far apart first trade: the lower one ends up with the
    first half of the slots of both, and the upper one with the second half."""

    slots: tuple[Slot, ...]
    distance: int = 0
    leap: int = 0  # from where the lower lane stores to where the upper one does


@lru_cache(maxsize=2)
def result_tables(product: Product) -> tuple[list[Slot], Array]:
    """The slots; and the row, the column and the part of the K tile, by slot and thread. They are shared."""
    threads = product.threads
    grid = Grid([*product.result_slots, threads.wave, threads.lane])
    slots = [(a, b, item) for a, b, item in np.ndindex(*grid.shape[:3])]
    return slots, np.stack([grid.table(f).reshape(len(slots), -1) for f in product.result()]).astype(np.int64)


def _runs(tables: Array, axis: int, length: int) -> list[list[list[int]]] | None:
    """Aligned runs of slots that follow each other in every thread. Those a constant apart are together."""
    levels = tables[axis, :, 0].tolist()
    shapes = tables.copy()
    shapes[axis] -= shapes[axis, :, :1]
    if (shapes[axis] % length).any():
        return None
    lines: dict[bytes, list[int]] = defaultdict(list)
    for slot in sorted(range(len(levels)), key=levels.__getitem__):
        lines[shapes[:, slot].tobytes()].append(slot)
    runs = [[line[n : n + length] for n in range(0, len(line), length)] for line in lines.values()]
    whole = all(
        levels[run[0]] % length == 0 and [levels[n] - levels[run[0]] for n in run] == list(range(length))
        for line in runs
        for run in line
    )
    return runs if whole else None


def _meet(tables: Array, axis: int, firsts: list[int], half: int, distance: int) -> bool:
    """Whether each upper lane's runs go on where its lower lane's end."""
    lower, upper = np.moveaxis(tables[:, firsts].reshape(3, -1, 2, distance), 2, 0)
    step = half * (np.arange(3) == axis)[:, None, None]
    return bool((upper == lower + step).all() and not (lower[axis] % (2 * half)).any())


def _stores(slots: list[Slot], tables: Array, axis: int, width: int, distances: Iterable[int]) -> list[Store]:
    if lines := _runs(tables, axis, width):
        return [Store(tuple(slots[n] for n in run)) for line in lines for run in line]
    lines, levels = _runs(tables, axis, width // 2), tables[axis, :, 0].tolist()
    if not lines or any(len(line) % 2 for line in lines):
        return []
    pairs = [pair for line in lines for pair in zip(line[::2], line[1::2], strict=True)]
    for distance in distances:
        if _meet(tables, axis, [run[0] for pair in pairs for run in pair], width // 2, distance):
            return [
                Store(tuple(slots[n] for n in x + y), distance, levels[y[0]] - levels[x[0]]) for x, y in pairs
            ]
    return []


def _orders(product: Product, target: Target, tensors: Iterable[str]) -> Iterator[Product]:
    """The product, and then its mirror image if that takes every operand in the very same registers."""
    yield product
    wanted = replace(product.instruction, types=product.instruction.types[::-1])
    for row in matrix_instructions(target) if not wanted.sparse else ():
        if row.types == wanted.types and replace(row, mnemonic=wanted.mnemonic) == wanted:
            mirrored = replace(product, instruction=row, swapped=not product.swapped)
            if all(mirrored.slot(name) == product.slot(name) for name in tensors):
                yield mirrored
            return


def widest_stores(
    product: Product, target: Target, tensors: Iterable[str], axis: int, size: int, most: int
) -> tuple[Product, list[Store]]:
    """Stores along an axis of at most so many elements of `size` bytes; none if no two can share one."""
    orders = [*_orders(product, target, tensors)]
    for width in (n for n in (8, 4, 2) if 4 <= n * size <= STORE_BYTES and n <= (most or n)):
        distances = _TRADE_DISTANCES.get(target.name, ()) if width * size >= 8 else ()  # whole registers
        for order in orders:
            if stores := _stores(*result_tables(order), axis, width, distances):
                return order, stores
    return product, []

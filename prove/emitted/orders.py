"""The orders in which a kernel takes its tiles, of D and along K, are permutations.

Emitter and prover take these formulas from one place, so a mistake in them would otherwise go unseen.
"""

from __future__ import annotations

from collections.abc import Iterator

from ldsproof.model.expr import Index, all_of, equal, minimum, select, variable
from ldsproof.model.gemm import arguments
from ldsproof.model.gemm.order import Order
from ldsproof.model.product import Product

Stated = tuple[Index, str]  # a claim, and what it means if that fails


def _size(axis: int, product: Product, tiles: Index) -> dict[Index, Index]:
    """Any M, or N, that takes so many tiles."""
    extent = product.extent[axis]
    return {arguments.size("MN"[axis]): extent * tiles - variable(f"lacking{axis}", extent)}


def _strips(order: Order, product: Product) -> Stated:
    """Within a column, a workgroup's row tells its chiplet and its turn there, and so which workgroup it is.
    The rows beyond all strips are kept by their own workgroups."""
    x, y, count = order.group(0), order.group(1), order.chiplets
    share, rest = variable("share", (x.hi + 1) // count + 1), variable("rest", count)
    turn, place = variable("turn", x.hi // count + 1), variable("place", count)
    own, down = count * turn + place, count * share + rest
    row = order.strip_row().subs({x: own, **_size(0, product, down)})
    wanted = select(turn < share, share * ((own + y * rest) % count) + turn, own)
    return (own < down) <= equal(row, wanted), "the chiplets do not share out the rows of tiles"


def _bands(order: Order, product: Product) -> Iterator[Stated]:
    """In a whole band, a workgroup has the same number counted along M as its tile has along N, so the tile
    is within D too. In a narrow band it stays where it is. So no two meet."""
    x, y, band = order.group(0), order.group(1), order.band
    down, along = (variable(f"tiles{axis}", v.hi + 1, 1) for axis, v in zip("MN", (x, y), strict=True))
    number, sizes = variable("band", y.hi // band + 1), _size(0, product, down) | _size(1, product, along)
    for place in range(band):
        own = band * number + place
        row, column = (formula.subs({y: own, **sizes}) for formula in order.banded(x))
        moves = all_of(equal(column // band, number), equal(band * row + column % band, place * down + x))
        stays = all_of(equal(row, x), equal(column, own))
        is_right = select(band * (number + 1) <= along, moves, stays)
        yield all_of(x < down, own < along) <= is_right, "the workgroups do not take each tile once"


def tiles_of_d(order: Order, product: Product) -> Iterator[Stated]:
    x, y = order.group(0), order.group(1)
    if order.tile == (x, y):
        return
    yield _strips(order, product)
    yield from _bands(order, product)
    row, column = order.banded(order.strip_row())
    is_right = all_of(equal(order.tile[0], minimum(row, x.hi)), equal(order.tile[1], column))
    yield is_right, "a workgroup does not take the tile that its strip and its band give"


def tiles_along_k(order: Order, product: Product, turn: Index) -> Iterator[Stated]:
    """The whole tiles change places among themselves. All others stay, since only the last may be ragged."""
    if (tile := order.k_tile(turn)) is order.dealt(turn):
        return
    later, size, depth = variable("later", turn.hi + 1), arguments.size("K"), product.depth
    whole = variable("whole", size.hi // depth + 1)
    tile = tile.subs({size: depth * whole + variable("k_left", depth)})
    stays_whole = all_of(tile >= 0, tile < whole)
    yield select(turn < whole, stays_whole, equal(tile, turn)), "a K tile is taken out of its range"
    yield (turn < later) <= 1 - equal(tile, tile.subs({turn: later})), "a K tile is taken twice"

"""The formulas for edges, held against what they are for: each k below K is summed once, and no other.

Emitter and prover take these formulas from one place, so a mistake in them would otherwise go unseen.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ldsproof.model.expr import ONE, ZERO, Index, all_of, by_name, equal, select, total, variable
from ldsproof.model.expr.evaluate import Point
from ldsproof.model.gemm import arguments
from ldsproof.model.gemm.stream import Stream
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.hardware.descriptors import buffer_descriptor
from ldsproof.model.hardware.targets import WORD
from ldsproof.prove.emitted import memory, orders
from ldsproof.prove.engine.claims import Always
from ldsproof.prove.engine.congruence import Congruence
from ldsproof.prove.engine.decide import Obligation, Part, Witness
from ldsproof.prove.verdict import Counterexample

MaskUse = tuple[Stream, int, int, int]  # and the tile, the step and the register of the operand
_WHOLE = WORD * WORD  # a modulus that no address or size reaches


def _part(claim: Index, otherwise: str, settled: Point | None = None) -> Part:
    """`settled` has the values of variables that the claim has lost."""

    def explain(at: Witness) -> Counterexample:
        point = {**{v: at(v) for v in claim.variables}, **(settled or {})}
        values = {v.name: point[v] for v in by_name(point)}
        return Counterexample(f"{otherwise} ({', '.join(f'{k} {n}' for k, n in values.items())})", values)

    return Part(Always(claim), explain)


def _counts(gemm: Gemm) -> Iterator[Part]:
    size, i, depth = arguments.size("K"), gemm.iteration, gemm.product.depth
    tile = gemm.order.dealt(i)
    left = variable("k_left", 4 * size.hi, -2 * size.hi)
    for found, wanted, what in (
        (gemm.loops(i), left >= depth if gemm.has_tail else left > 0, "the main loop"),
        (gemm.tail_runs(), left > 0, "the tail"),
    ):
        found = found.subs({size: depth * tile + left})
        found = found.args[0] - found.args[1] < 0 if found.op == "lt" else found  # the turn cancels
        yield _part(equal(found, wanted), f"{what} takes the wrong K tiles")
    for name, stream in gemm.streams.items():
        # An element stands for `span` values of k, and the last one may lack some of them.
        elements, lacking = variable("elements", size.hi + 1), variable("lacking", stream.span)
        found = stream.k_left(i).subs({size: stream.span * elements - lacking})
        yield _part(equal(found, elements - depth // stream.span * i), f"{name} miscounts what is left of K")


def _masks(gemm: Gemm, uses: Iterable[MaskUse]) -> Iterator[Part]:
    """The tail has some k of its K tile but not all, since the loop has taken the whole ones."""
    seen = set()
    for stream, tile, step, word in uses:
        left = variable("k_left", gemm.product.depth - 1, 1)
        mask, use, width = (
            stream.tail_mask(tile, step, 32 * word),
            stream.tensor.reads[0].use,
            stream.tensor.dtype.bits,
        )
        k, item = use.k.subs({use.slots[0]: tile, use.slots[1]: step}), use.slots[2]
        if (key := (mask, k, word, width, stream.span)) in seen:
            continue
        seen.add(key)
        bits = {n: ((1 << width) - 1 << n * width >> 32 * word) % WORD for n in item.values}
        kept = total(ones * (k.subs({item: n}) * stream.span < left) for n, ones in bits.items() if ones)
        found = mask.subs({arguments.size("K"): gemm.product.depth * gemm.order.dealt(gemm.iteration) + left})
        yield _part(
            equal(found % WORD, kept), f"{stream.tensor.name}'s tail mask does not keep just the k below K"
        )


def _wide_stores(gemm: Gemm) -> Iterator[Part]:
    """Wide accesses take the stride along them for 1, and have no check of the edge that way."""
    for name in "CD" if gemm.stores else "":
        stride = arguments.output_strides(name, gemm.product, gemm.output)[gemm.store_axis]
        allowed = select(equal(stride, 1), gemm.rows_left(gemm.store_axis), 0)
        yield _part(
            gemm.wide_rows(name) <= allowed, f"{name} is moved wide though its stride or its edge forbids it"
        )


def _parts(gemm: Gemm) -> Iterator[Part]:
    """Each K tile of each matrix falls to one workgroup in one turn. Only the first adds C and the bias."""
    order, turn = gemm.order, gemm.iteration
    if order.parts > 1:
        batch, part = variable("batch", order.batch.hi + 1), variable("part", order.parts)
        at = {gemm.group(2): order.parts * batch + part}
        is_dealt = all_of(equal(order.k_tile(turn), order.parts * turn + part), equal(order.batch, batch))
        yield _part(is_dealt.subs(at), "the workgroups do not take each K tile once")
        sizes = [gemm.vector_descriptor(v).words for v in gemm.epilogue.vectors if v.role == "bias"]
        unread = buffer_descriptor(gemm.layout.target, ZERO, 0).words
        is_empty = (equal(*pair) for words in sizes for pair in zip(words, unread, strict=True))
        yield _part((part > 0) <= all_of(gemm.ignores_c, *is_empty).subs(at), "C or the bias is added twice")


def _in_memory(gemm: Gemm) -> Iterator[Part]:
    congruence = Congruence((gemm.layout.threads.wave, gemm.layout.threads.lane))
    open_ones = dict.fromkeys(each for each in memory.wanted(gemm) if each.found is not each.value)
    for found, value, otherwise in open_ones:
        if found.op == value.op == "select" and found.args[1:] == value.args[1:]:
            found, value = equal(found.args[0], value.args[0]), ONE
        if value is not ONE and (conditions := congruence.conditions(found, value, _WHOLE)) is not None:
            yield from (_part(condition, otherwise) for condition in conditions)
            continue
        found, value = (memory.plainly(gemm, formula) for formula in (found, value))
        claim, trial = (Always(found), {}) if value is ONE else congruence.refutable(found, value, _WHOLE)
        yield _part(claim.claim, otherwise, trial)
    yield _part(all_of(*congruence.lemmas), "two spellings of a formula differ")


def obligations(gemm: Gemm, masks: Iterable[MaskUse]) -> Iterator[Obligation]:
    order, product = gemm.order, gemm.product
    ordered = (*orders.tiles_of_d(order, product), *orders.tiles_along_k(order, product, gemm.iteration))
    parts = (
        *_counts(gemm),
        *_masks(gemm, masks),
        *_wide_stores(gemm),
        *_parts(gemm),
        *(_part(*each) for each in ordered),
    )
    yield Obligation(
        "coverage", None, "each k below K is summed once, and each element of D stored once", parts
    )
    name = "each access to global memory finds its element, or is cut off where the tensor has none"
    yield Obligation("bounds", None, name, tuple(_in_memory(gemm)))

"""Every obligation of a layout. The work on a tensor is shared by all layouts that have that tensor."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from ldsproof.model.layout import Buffers, Layout, Use
from ldsproof.model.product import Product
from ldsproof.prove.engine.decide import decide
from ldsproof.prove.engine.solver import Undecided
from ldsproof.prove.layout import agreement, banks, buffers, operands
from ldsproof.prove.layout.subject import Subject
from ldsproof.prove.verdict import Options, Report, Result

_UNBANKED = {"direct": "direct-to-LDS", "async": "asynchronous", "tensor": "TDM"}


@lru_cache(maxsize=1 << 10)
def _tensor_results(subject: Subject, room: range, options: Options) -> tuple[Result, ...]:
    obligations = (
        *agreement.obligations(subject),
        *buffers.bounds(subject, room),
        *buffers.encodings(subject),
    )
    return (*banks.results(subject, options), *(decide(obligation, options) for obligation in obligations))


@lru_cache(maxsize=1 << 10)
def _swap_results(subject: Subject, copies: Buffers, options: Options) -> tuple[Result, ...]:
    return tuple(decide(obligation, options) for obligation in buffers.swap(subject, copies))


@lru_cache(maxsize=1 << 10)
def _product_results(
    product: Product, uses: tuple[tuple[str, Use], ...], options: Options
) -> tuple[Result, ...]:
    return tuple(decide(obligation, options) for obligation in operands.obligations(product, uses))


def _results(layout: Layout, options: Options) -> Iterator[Result]:
    room = range(layout.lds_bytes - layout.buffers.last_start)
    for subject in Subject.all_of(layout):
        yield from _tensor_results(subject, range(0) if subject.tensor.regions else room, options)
        yield from _swap_results(subject, layout.buffers, options)
    yield from (decide(obligation, options) for obligation in buffers.placement(layout))
    if layout.product:
        uses = tuple((tensor.name, tensor.reads[0].use) for tensor in layout.tensors)
        yield from _product_results(layout.product, uses, options)
    else:
        from ldsproof.prove.layout import k_order

        yield from (decide(obligation, options) for obligation in k_order.obligations(layout))


def _tail_results(tail: Layout, main: list[Result], options: Options) -> Iterator[Result]:
    """The tail runs once, so only whether it is right is judged, not how fast it is."""
    for result in _results(tail, replace(options, max_ways=None)):
        if not result.slow and not any(result is shared for shared in main):
            yield replace(result, name=f"in the tail loop, {result.name}")


def _segment_conflicts(layout: Layout) -> Iterator[tuple[str, int]]:
    """A tensor with too many reads to count is left out; its bank obligation is then unknown."""
    if segment_bytes := layout.target.lds_segment_bytes:
        for subject in Subject.all_of(layout):
            with suppress(Undecided):
                yield subject.tensor.name, banks.segment_conflicts(subject, segment_bytes)


def prove_layout(layout: Layout, options: Options | None = None) -> Report:
    options = options or Options()
    results = list(_results(layout, options))
    if layout.tail:
        results += _tail_results(layout.tail, list(results), options)
    paths = {write.instruction.path for tensor in layout.tensors for write in tensor.writes}
    unbanked = [f"{name} writes have no bank obligation" for path, name in _UNBANKED.items() if path in paths]
    return Report(
        tuple(results),
        stride_limits={
            tensor.name: tensor.memory.stride.hi
            for tensor in layout.tensors
            if tensor.memory and tensor.memory.given_stride is None
        },
        segment_conflicts=dict(_segment_conflicts(layout)),
        notes=(*layout.notes, *unbanked),
    )


def prove_derived(layout: Layout, options: Options) -> tuple[Result, ...]:
    """For the GEMM that was derived from a layout file. The derivation is not trusted, so its data flow
    is proved afresh, from global memory to the result. Its banks are those of the file."""
    results = _results(layout, replace(options, max_ways=None))
    return tuple(replace(r, name=f"in the kernel, {r.name}") for r in results if not r.slow)

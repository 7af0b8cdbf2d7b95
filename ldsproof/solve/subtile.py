"""`solve` for Subtile configurations. The answer is a set of `Overrides`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ldsproof.inputs import Problem
from ldsproof.model.expr import Index
from ldsproof.model.hardware.banks import BANK_PERIOD
from ldsproof.model.hardware.targets import TDM_PAD_INTERVALS
from ldsproof.model.layout import Layout, Tensor
from ldsproof.model.schemes.overrides import CHUNK, ROW, TILE_CHUNK
from ldsproof.model.schemes.subtile.operand import CHUNK_BYTES, ROW_BYTES, TILE_ROWS
from ldsproof.pipeline import Verdict, build_layout
from ldsproof.prove import Status
from ldsproof.solve.answer import Answer, as_written, checked, failing_tensors, restated
from ldsproof.solve.arrangements import Padding, Xor
from ldsproof.solve.images import plain_traffic
from ldsproof.solve.search import Space, bits_between, cheapest
from ldsproof.solve.xor import XorSpace

_CHUNK_BITS = CHUNK_BYTES.bit_length() - 1
_ROW_BITS = ROW_BYTES.bit_length() - 1


def solve_subtile(problem: Problem, before: Verdict) -> Answer:
    layout = build_layout(problem)
    bare = {key: value for key, value in problem.solution.items() if key != "Overrides"}
    none = {"pad_bytes": 0} if layout.target.family == "gfx12" else {"swizzle": "chunk"}
    plain = build_layout(restated(problem, {**bare, "Overrides": none}))
    found, searched = {}, {}
    for tensor in plain.tensors[:2]:
        traffic, space = plain_traffic(tensor, plain.threads), _space(tensor)
        searched[tensor.name] = f"{space.describe(traffic)}; the scheme's own formulas"
        if overrides := _overrides(tensor, cheapest(traffic, space)):
            found[tensor.name] = overrides

    while True:
        document: Mapping[str, Any] = {**bare, "Overrides": dict(found)} if found else bare
        candidate = restated(problem, document)
        after = checked(candidate, problem)
        if not (rejected := failing_tensors(after) & found.keys()):
            break
        found = {name: overrides for name, overrides in found.items() if name not in rejected}
    new = build_layout(candidate)
    if after.status is Status.PROVED and (before.status is not Status.PROVED or _cost(new) < _cost(layout)):
        changes = {name: _describe(found.get(name)) for name in searched}
        return Answer(
            before,
            after,
            (layout.lds_bytes, new.lds_bytes),
            changes,
            document=as_written(problem, document, ["Overrides"]),
        )
    unchanged = Answer(before, before, (layout.lds_bytes, layout.lds_bytes))
    if before.status is Status.PROVED:
        return replace(
            unchanged, after=checked(problem, problem), document=as_written(problem, problem.solution, ())
        )
    return replace(
        unchanged, searched={n: text for n, text in searched.items() if n in failing_tensors(before)}
    )


def _space(tensor: Tensor) -> Space:
    size = len(tensor.regions[0])
    space = Space(plain_bytes=size, max_bytes=2 * size)
    if box := tensor.writes[0].box:
        # A pad must fall between two tiles of the matrix instruction, and between two waves' copies.
        counts = (n for n in range(1, TILE_ROWS + 1) if TILE_ROWS % n == box.lines % n == 0)
        intervals = tuple(n * box.line_bytes for n in counts if n * box.line_bytes in TDM_PAD_INTERVALS)
        return replace(space, pad_intervals=intervals, limitation="TDM can only pad")
    if tensor.reads[0].instruction.transpose:
        sources, targets = bits_between(BANK_PERIOD, size), bits_between(CHUNK_BYTES, BANK_PERIOD)
    else:
        sources, targets = (
            bits_between(ROW_BYTES, ROW_BYTES * TILE_ROWS),
            bits_between(CHUNK_BYTES, ROW_BYTES),
        )
    return replace(space, xors=(XorSpace(1, sources, targets, self_inverse=True),))


def _overrides(tensor: Tensor, arrangement: object) -> dict[str, Any] | None:
    """The arrangement in the scheme's own terms."""
    if box := tensor.writes[0].box:
        if isinstance(arrangement, Padding):
            return {
                "pad_bytes": arrangement.pad_bytes,
                "pad_rows": arrangement.interval_bytes // box.line_bytes,
            }
        return {"pad_bytes": 0} if arrangement else None
    if not isinstance(arrangement, Xor):
        return None
    is_transposed = tensor.reads[0].instruction.transpose
    chunk, key, skipped = (
        (TILE_CHUNK, TILE_CHUNK, 0) if is_transposed else (CHUNK, ROW, _ROW_BITS - _CHUNK_BITS)
    )
    in_chunks = Xor(tuple((shift - skipped, mask >> _CHUNK_BITS) for shift, mask in arrangement.terms))
    return {"swizzle": repr(chunk ^ in_chunks.mix(key))}


def _describe(overrides: Mapping[str, Any] | None) -> str:
    if overrides is None:
        return "the scheme's own formulas"
    return ", ".join(f"{name}: {value}" for name, value in overrides.items())


def _cost(layout: Layout) -> tuple[int, int]:
    """The bytes of one buffer, and the distinct operations in the read addresses."""
    operations: set[Index] = set()
    pending = [read.base for tensor in layout.tensors for read in tensor.reads]
    while pending:
        if (node := pending.pop()).args and node not in operations:
            operations.add(node)
            pending += node.args
    return layout.lds_bytes // layout.buffers.count, len(operations)

"""What the page needs to draw one layout.

The page gets the formulas themselves, the very ones that were proved, and evaluates them when a layout
is opened. Tables of addresses would make a page of a thousand layouts a hundred times larger.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from ldsproof.batch.runner import Json
from ldsproof.model.expr import ZERO, Index
from ldsproof.model.expr.evaluate import Point
from ldsproof.model.layout import REGISTER, Access, Layout, Read, Tensor, Write
from ldsproof.model.placement import address, footprint_bytes, needed, supplier, written
from ldsproof.offsets import Issued
from ldsproof.pipeline import Outcome, ProofJob, category, finds_slowness
from ldsproof.prove import Options, Report, Result, Status, prove_layout
from ldsproof.prove.engine.claims import Always
from ldsproof.prove.engine.solver import Undecided

_LONGEST_FORMULA = 1500  # characters shown
_MOST_INSTRUCTIONS = 48  # shown for one formula
_TAGGED = re.compile(r"^ *(\S.*?) *// (\w+)\.(\w[\w ]*)$", re.MULTILINE)


@dataclass(frozen=True)
class DrawingJob:
    """A proof, with the drawing of what was proved."""

    proof: ProofJob

    def run(self) -> Json:
        proof = self.proof.prove()
        allowed = _allowed(proof.layout, proof.report, self.proof.options)
        findings = [*_worst_first(proof.report.failures), *allowed]
        timeline: Json = {}
        if proof.kernel:
            from ldsproof.report.timeline import of_emitted

            timeline = of_emitted(proof.kernel)
        return {
            **proof.report.to_json(),
            **timeline,
            "verdict": category(Outcome.of(proof.report)),
            "findings": [{**found.to_json(), "allowed": found in allowed} for found in findings],
            "drawing": draw(
                proof.layout, next(iter(findings), None), proof.kernel.text if proof.kernel else ""
            ),
        }


def _worst_first(results: Iterable[Result]) -> list[Result]:
    def rank(result: Result) -> tuple[int, ...]:
        ways, cycles = (result.banks.ways, result.banks.cycles) if result.banks else (0, 0)
        return result.status is not Status.REFUTED, result.slow, -ways, -cycles

    return sorted(results, key=rank)


def _allowed(layout: Layout, report: Report, options: Options) -> list[Result]:
    """What is slow, but within `max_ways`. It has a counterexample only in a proof that allows nothing."""
    if not any(finds_slowness(result) and result.status is Status.PROVED for result in report.results):
        return []
    strict = prove_layout(layout, replace(options, max_ways=1))
    refused = {(result.tensor, result.banks) for result in report.failures if result.slow}
    found = (result for result in strict.failures if result.slow and result.counterexample)
    return _worst_first(result for result in found if (result.tensor, result.banks) not in refused)


def draw(layout: Layout, first: Result | None, assembly: str) -> Json:
    """Of a family, or of a layout with a tail loop, the one with the `first` finding is drawn."""
    tail = layout.tail if first and first.name.startswith("in the tail loop") else None
    layout = tail or layout
    member = _member(layout, first.counterexample.values if first and first.counterexample else {})
    instructions = _instructions(assembly)
    tensors = [_tensor(t, layout, member, instructions[t.name]) for t in layout.tensors]
    return {
        "target": layout.target.name,
        "tile": "MT{}x{}x{}".format(*layout.product.extent, layout.product.depth) if layout.product else "",
        "capacity": layout.target.lds_bytes,
        "lds_bytes": layout.lds_bytes,
        "needed_bytes": _needed_bytes(layout, tensors),
        "waves": layout.threads.waves,
        "wave_size": layout.threads.wave_size,
        "buffers": layout.buffers.count,
        "buffer_stride": layout.buffers.stride,
        "swap_mask": None if layout.buffers.mask is None else _shown(layout.buffers.mask),
        "is_tail": tail is not None,
        "member": {name: formula.subs(member).lo for name, formula in layout.parameters},
        "tensors": tensors,
    }


def _needed_bytes(layout: Layout, tensors: list[Json]) -> int:
    """A layout file that states no size may use all of LDS, but needs only what it writes."""
    if layout.is_sized:
        return layout.lds_bytes
    end: int = max((stop for tensor in tensors for _, stop in tensor["regions"]), default=0)
    return end + layout.buffers.last_start


def _member(layout: Layout, counterexample: Mapping[str, object]) -> Point:
    """The member of a family that the counterexample names, or else the first."""
    values = counterexample.get("parameters")
    if isinstance(values, Mapping):
        linear = ((values[name], *formula.linear()) for name, formula in layout.parameters)
        return {v: (value - rest) // step for value, terms, rest in linear for step, v in terms}
    with suppress(Undecided):
        return _lowest(layout) | dict(Always(ZERO, layout.given).search().witness or {})
    return _lowest(layout)


def _lowest(layout: Layout) -> dict[Index, int]:
    return {v: v.lo for v in layout.parameter_variables}


def _instructions(assembly: str) -> dict[str, dict[str, dict[str, None]]]:
    """The distinct instructions of each formula of each tensor, in order."""
    found: dict[str, dict[str, dict[str, None]]] = defaultdict(dict)
    for instruction, tensor, name in _TAGGED.findall(assembly):
        found[tensor].setdefault(name, {})[instruction] = None
    return found


def _shown(formula: Index) -> str:
    text = repr(formula)
    return text if len(text) <= _LONGEST_FORMULA else text[:_LONGEST_FORMULA] + " ..."


def _tensor(tensor: Tensor, layout: Layout, member: Point, became: Mapping[str, Mapping[str, None]]) -> Json:
    formulas = {name: _shown(formula) for name, formula in _named(tensor, layout)}
    return {
        "name": tensor.name,
        "dtype": tensor.dtype.name,
        "bits": tensor.dtype.bits,
        "regions": [[r.start, r.stop] for r in tensor.regions or _written_span(tensor, layout, member)],
        "accesses": [_access(access, tensor, layout, member) for access in tensor.lds_accesses],
        "formulas": [
            {"name": name, "text": formulas.get(name, ""), "instructions": _some(list(became.get(name, ())))}
            for name in formulas | {name: None for name in became if "address" in name}
        ],
    }


def _some(lines: list[str]) -> list[str]:
    hidden = len(lines) - _MOST_INSTRUCTIONS
    return [*lines[:_MOST_INSTRUCTIONS], f"... and {hidden} more"] if hidden > 0 else lines


def _named(tensor: Tensor, layout: Layout) -> Iterator[tuple[str, Index]]:
    """Under the names that the emitter's comments use."""
    for accesses in (tensor.writes, tensor.reads):
        for number, access in enumerate(accesses):
            suffix = f"[{number}]" if len(accesses) > 1 else ""
            yield f"{access.role}_address{suffix}", address(access, layout.threads)
            if isinstance(access, Write) and access.source is not None:
                yield f"global_offset{suffix}", access.source
    if layout.buffers.mask is not None:
        for access in (*tensor.writes[:1], *tensor.reads[:1]):
            if access.second_offset is None and access.instruction.path != "global":
                yield f"{access.role}_address swap", layout.buffers.advance(REGISTER, REGISTER, 0)
    yield from tensor.formulas.items()


def _written_span(tensor: Tensor, layout: Layout, member: Point) -> list[range]:
    ends = []
    for write in tensor.writes:
        issued = Issued(write, layout.threads)
        starts, on = (
            issued.everywhere(f.subs(member)) for f in (address(write, layout.threads), write.active)
        )
        if on.any():
            ends += [int(starts[on != 0].min()), int(starts[on != 0].max()) + footprint_bytes(write)]
    return [range(min(ends), max(ends))] if ends else []


def _access(access: Access, tensor: Tensor, layout: Layout, member: Point) -> Json:
    threads, instruction = layout.threads, access.instruction
    issue = {threads.lane: ZERO if instruction.path == "tensor" else threads.lane}
    if isinstance(access, Read):
        place, issue = needed(access, tensor.dtype, threads), supplier(access, tensor.dtype, threads)[0]
    else:
        assert isinstance(access, Write)
        place = written(access, tensor.dtype, threads)
    instance = ZERO
    for counter in access.counters:
        instance = instance * len(counter.values) + issue.get(counter, counter) - counter.lo
    element = (place.active, place.bit, place.row, place.k, instance, threads.wave, issue[threads.lane])
    lanes = (*access.counters, threads.wave, threads.lane)
    return {
        "role": access.role,
        "instruction": instruction.name,
        "path": instruction.path,
        "bytes": footprint_bytes(access),
        "evidence": str(instruction.evidence.grade),
        "bankings": [
            {"banks": b.banks, "phases": [b.phase(lane) for lane in threads.lane.values]}
            for b in instruction.bankings
        ],
        "counters": [[v.name, v.lo, v.hi] for v in access.counters],
        "lanes": _program(lanes, (access.active, address(access, threads)), member),
        "elements": _program(place.variables, (*element, threads.lane), member),
    }


def _program(variables: tuple[Index, ...], outputs: tuple[Index, ...], member: Point) -> Json:
    """Formulas as a list of nodes. The variables come first, and an operation names earlier nodes by
    position. Any other variable has the member's value, or its lowest."""
    others = {v for output in outputs for v in output.variables} - set(variables)
    fixed = {v: member.get(v, v.lo) for v in others}
    numbers = {v: number for number, v in enumerate(variables)}
    nodes: list[object] = []

    def number_of(node: Index) -> int:
        if node not in numbers:
            entry = [node.op, *map(number_of, node.args)] if node.args else node.lo
            numbers[node] = len(variables) + len(nodes)
            nodes.append(entry)
        return numbers[node]

    positions = [number_of(output.subs(fixed)) for output in outputs]
    return {"ranges": [[v.lo, v.hi] for v in variables], "nodes": nodes, "outputs": positions}

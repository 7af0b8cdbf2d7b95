"""`solve` for TensileLite's classic scheme. The answer is in its own keys, and costs no occupancy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from ldsproof.errors import Unsupported
from ldsproof.inputs import Problem
from ldsproof.inputs.tensile.keys import TENSORS
from ldsproof.inputs.tensile.placement import PLACEMENT_KEYS
from ldsproof.model.hardware import chips
from ldsproof.model.layout import Layout
from ldsproof.model.schemes.classic import ClassicSpec
from ldsproof.pipeline import Verdict, build_layout
from ldsproof.prove import Status
from ldsproof.solve.answer import Answer, as_written, checked, is_right, restated
from ldsproof.solve.pads import Pad, PadSearch

# What follows from the padding, and must be derived again when that changes.
DERIVED_KEYS = (
    *PLACEMENT_KEYS,
    *(f"LdsOffset{tensor}_Blk" for tensor in TENSORS[1:]),
    *("LdsNumBytes", "LDSSegInterleaveOffsets"),
)
_MAX_PROOFS = 3

Choice = dict[str, Pad]


def occupancy(layout: Layout, lds_bytes: int) -> int:
    return chips.occupancy(layout.target, layout.threads.waves, lds_bytes)


@dataclass(frozen=True)
class _Solution:
    problem: Problem
    layout: Layout

    def padded(self, keys: Mapping[str, int]) -> dict[str, Any]:
        kept = {key: value for key, value in self.problem.solution.items() if key not in DERIVED_KEYS}
        return {**kept, **keys}

    def resolved(self, keys: Mapping[str, int]) -> Problem:
        return restated(self.problem, self.padded(keys), self.problem.upstream)

    def searches(self) -> dict[str, PadSearch]:
        names = [tensor.name for tensor in self.layout.tensors if tensor.regions]
        plain = self.resolved(_keys(dict.fromkeys(names, Pad(0, 0, 0, 0, 0))))
        if not isinstance(plain.spec, ClassicSpec):
            raise Unsupported("TensileLite's keys cannot express address overrides; solve without them")
        layout, images = build_layout(plain), {plan.name: plan.image for plan in plain.spec.tensors}
        return {n: PadSearch(plain.solution, layout.by_name[n], images[n], layout.threads) for n in names}

    def present(self, name: str, before: Verdict, can_align: bool) -> Pad:
        """The padding that the solution has. An access that it misaligns counts as one more cycle."""
        counts = [result.banks for result in before.report.results if result.tensor == name and result.banks]
        return Pad(
            cycles=sum(count.cycles + (count.lower_bound and can_align) for count in counts),
            size=sum(map(len, self.layout.by_name[name].regions)),
            ways=before.report.ways.get(name, 1),
            block=self.problem.solution.get(f"LdsBlockSizePerPad{name}", 0),
            elements=self.problem.solution.get(f"LdsPad{name}", 0),
        )


def solve_classic(problem: Problem, before: Verdict) -> Answer:
    solution = _Solution(problem, build_layout(problem))
    old_bytes, searches = solution.layout.lds_bytes, solution.searches()
    present = {name: solution.present(name, before, search.can_align) for name, search in searches.items()}
    answer = Answer(before, before, (old_bytes, old_bytes))
    if better := _best(solution, before, present, searches):
        choice, new_bytes, after = better
        changed = {name: pad for name, pad in choice.items() if pad is not present[name]}
        changes = {name: _describe(pad.keys(name)) for name, pad in changed.items()}
        keys = _keys(changed)
        document = as_written(problem, solution.padded(keys), (*keys, *DERIVED_KEYS))
        answer = Answer(before, after, (old_bytes, new_bytes), changes, {}, document, keys)
    elif before.status is Status.PROVED:
        document = as_written(problem, problem.solution, ())
        answer = replace(answer, after=checked(problem, problem), document=document)
    failing = {result.tensor for result in answer.after.report.failures if result.slow}
    searched = {n: _searched(n, search, solution.layout) for n, search in searches.items() if n in failing}
    return replace(answer, searched=searched)


def _searched(name: str, search: PadSearch, layout: Layout) -> str:
    space = f"{search.describe()}, keeping an occupancy of {occupancy(layout, layout.lds_bytes)}"
    best = min(search.pads)
    if best.cycles or not (best.elements and search.can_align):
        return space
    return f"{space}; with more LDS, try {_describe(best.keys(name))}"


def _describe(keys: Mapping[str, int]) -> str:
    return ", ".join(f"{key}: {value}" for key, value in keys.items())


def _keys(choice: Choice) -> dict[str, int]:
    return {key: value for name, pad in choice.items() for key, value in pad.keys(name).items()}


def _best(
    solution: _Solution, before: Verdict, present: Choice, searches: Mapping[str, PadSearch]
) -> tuple[Choice, int, Verdict] | None:
    """The pads with the fewest conflict cycles that fit and that the prover accepts."""
    options = {name: _options(present[name], search.pads, before) for name, search in searches.items()}
    for _ in range(_MAX_PROOFS):
        found = next(_fitting(solution, before, present, options), None)
        if found is None:
            return None
        choice, candidate, lds_bytes = found
        after = checked(candidate, solution.problem)
        if is_right(after) and (after.status is Status.PROVED or _is_gain(before, after)):
            return choice, lds_bytes, after
        # What TensileLite gets wrong with one pad, it usually gets wrong with all at that interval.
        wrong = {result.tensor for result in after.report.failures if not result.slow}
        for name in [name for name in choice if name in wrong] or choice:
            options[name] = [p for p in options[name] if p is present[name] or p.block != choice[name].block]
            if choice[name] is present[name] and name in wrong:
                options[name] = [pad for pad in options[name] if pad is not present[name]]
    return None


def _is_gain(before: Verdict, after: Verdict) -> bool:
    return after.report.conflict_cycles < before.report.conflict_cycles or not is_right(before)


def _options(present: Pad, pads: Iterable[Pad], before: Verdict) -> list[Pad]:
    """No tensor may get more ways than it has, unless the solution is wrong as it stands."""
    most_ways = present.ways if is_right(before) else 64
    return [present, *(pad for pad in pads if pad.ways <= most_ways)]


def _front(pads: Iterable[Pad]) -> Iterator[Pad]:
    """The pads that no other beats in both cycles and bytes. Of equal ones, the first is taken."""
    least = None
    for pad in sorted(pads, key=lambda pad: (pad.cycles, pad.size)):
        if least is None or pad.size < least:
            least = pad.size
            yield pad


def _totals(pads: Iterable[Pad]) -> tuple[int, int]:
    pads = list(pads)
    return sum(pad.cycles for pad in pads), sum(pad.size for pad in pads)


def _fitting(
    solution: _Solution, before: Verdict, present: Choice, options: Mapping[str, list[Pad]]
) -> Iterator[tuple[Choice, Problem, int]]:
    """Each choice that would be a gain and keeps the occupancy, best first, with its LDS bytes."""
    layout, (old_cycles, old_size) = solution.layout, _totals(present.values())
    for pads in sorted(product(*map(_front, options.values())), key=_totals):
        cycles, size = _totals(pads)
        is_gain = cycles < old_cycles or not is_right(before)
        if not (is_gain or (cycles == 0 and size < old_size)):
            continue
        choice = dict(zip(options, pads, strict=True))
        candidate = solution.resolved(_keys(choice))
        lds_bytes = candidate.solution["LdsNumBytes"]
        if occupancy(layout, lds_bytes) < max(1, occupancy(layout, layout.lds_bytes)):
            continue
        # What is allocated beyond the tiles is for an epilogue, which needs it as before.
        if solution.resolved({}).solution["LdsNumBytes"] < layout.lds_bytes:
            lds_bytes = max(lds_bytes, layout.lds_bytes)
        if is_gain or lds_bytes < layout.lds_bytes:
            yield choice, candidate, lds_bytes
        else:
            return

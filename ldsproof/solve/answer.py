"""Answer: what `solve` found for one problem, as the ordinary prover sees it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ldsproof.errors import InputError
from ldsproof.inputs import Problem, ReadOptions, problem_from_mapping
from ldsproof.inputs.tensile.normalise import known_key
from ldsproof.model.schemes.classic import ClassicSpec
from ldsproof.pipeline import ProofSettings, Verdict, judge
from ldsproof.prove import Status
from ldsproof.prove.verdict import Engine
from ldsproof.status import TrueIfItHolds


@dataclass(frozen=True)
class Answer(TrueIfItHolds):
    """Where nothing better was found, `after` is `before`."""

    before: Verdict
    after: Verdict
    lds_bytes: tuple[int, int] = (0, 0)  # before and after
    changes: Mapping[str, str] = field(default_factory=dict)  # by tensor
    searched: Mapping[str, str] = field(default_factory=dict)  # for each tensor that keeps a conflict
    document: Mapping[str, Any] | None = None  # an input for `prove`, if it is proved or has fewer conflicts
    keys: Mapping[str, int] = field(default_factory=dict)  # the TensileLite keys that change
    obstacle: str = ""  # why no arrangement can help, where that is certain

    @property
    def status(self) -> Status:
        return self.after.status

    @property
    def improved(self) -> bool:
        """Whether there are fewer conflict cycles than before."""
        return self.after.report.conflict_cycles < self.before.report.conflict_cycles

    def to_json(self) -> dict[str, Any]:
        before, after = (
            {
                "status": str(verdict.status),
                "ways": verdict.report.ways,
                "conflict_cycles": verdict.report.conflict_cycles,
                "lds_bytes": size,
            }
            for verdict, size in zip((self.before, self.after), self.lds_bytes, strict=True)
        )
        return {
            "id": self.before.id,
            **after,
            "before": before,
            "improved": self.improved,
            "changes": dict(self.changes),
            "keys": dict(self.keys),
            "searched": dict(self.searched),
            "obstacle": self.obstacle or None,
            "failures": self.after.failures,
            "notes": list(self.before.input_notes),
            "document": self.document,
        }


def survey(problem: Problem) -> Verdict:
    """The state of the input. Only a result needs both engines."""
    return judge(problem, ProofSettings(engine="enumerate", kernel=False))


def restated(problem: Problem, document: Mapping[str, Any], upstream: bool = False) -> Problem:
    return problem_from_mapping(document, ReadOptions(upstream=upstream), problem.id)


def as_written(problem: Problem, solution: Mapping[str, Any], changed: Collection[str]) -> Mapping[str, Any]:
    """The user's own configuration, with only the `changed` keys taken from the solution or left out.
    If that is not enough to get the solution's layout, all of the solution is spelt out."""
    own = {key: value for key, value in problem.written.items() if known_key(key) not in changed}
    if "ISA" not in map(known_key, own):
        own = {"ISA": solution["ISA"], **own}
    document = own | {key: solution[key] for key in changed if key in solution}
    with suppress(InputError):
        if problem.written and _addresses(problem, document) == _addresses(problem, solution):
            return document
    return solution


def _addresses(problem: Problem, document: Mapping[str, Any]) -> object:
    """The spec, but for the size of the allocation, which keys outside a solution can enlarge."""
    spec = restated(problem, document).spec
    return replace(spec, lds_bytes=0) if isinstance(spec, ClassicSpec) else spec


def checked(candidate: Problem, original: Problem) -> Verdict:
    """The verdict of the engines that `prove` would use on the original."""
    engine: Engine = "enumerate" if original.is_one_of_many else "both"
    return judge(candidate, ProofSettings(engine=engine, kernel=False))


def failing_tensors(verdict: Verdict) -> set[str | None]:
    return {result.tensor for result in verdict.report.failures}


def is_right(verdict: Verdict) -> bool:
    """Whether everything is proved, but perhaps speed."""
    return not verdict.reason and all(result.slow for result in verdict.report.failures)

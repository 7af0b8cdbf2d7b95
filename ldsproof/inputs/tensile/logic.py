"""Files of solutions. Library logic has one problem type and its tuned solutions, as a list or as a mapping.
A tuning run lists its solutions after a few headings, each with its own problem type."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import dropwhile
from typing import Any

from ldsproof.errors import InputError
from ldsproof.inputs.tensile.normalise import Parameters, all_keys, check_spelling, normalise, unread
from ldsproof.inputs.tensile.values import isa
from ldsproof.support.validation import whole, wrong

_LIST_POSITIONS = {"ArchitectureName": 2, "ProblemType": 4, "Solutions": 5}
_HEADINGS = {"MinimumRequiredVersion", "ProblemSizes"}


def is_logic(document: object) -> bool:
    if isinstance(document, list):
        return bool(document) and isinstance(document[0], Mapping) and "MinimumRequiredVersion" in document[0]
    return isinstance(document, Mapping) and ("Solutions" in document or "ArchitectureName" in document)


def _is_heading(entry: object) -> bool:
    """Of a tuning run. There is one for each kind of argument, such as `BiasTypeArgs`."""
    return isinstance(entry, Mapping) and all(key in _HEADINGS or str(key).endswith("Args") for key in entry)


class Logic:
    """The parts of a logic file that bear on layouts."""

    def __init__(self, document: Any) -> None:
        if isinstance(document, list) and len(document) > 1 and _is_heading(document[1]):
            document = {"ProblemType": {}, "Solutions": list(dropwhile(_is_heading, document))}
        elif isinstance(document, list):
            if len(document) <= max(_LIST_POSITIONS.values()):
                raise InputError(f"is missing: the list has only {len(document)} entries", "Solutions")
            document = {name: document[position] for name, position in _LIST_POSITIONS.items()}
        problem_type = _mapping(document.get("ProblemType"), "ProblemType")
        defaults = _mapping(document.get("DefaultSolution") or {}, "DefaultSolution")
        self._shared_keys = [*problem_type, *defaults]
        self._defaults, self._unread = normalise(defaults), unread(defaults) | unread(problem_type)
        # The file's problem and target overrule the copies that older solutions carry.
        self._common = normalise(problem_type) | _architecture(document.get("ArchitectureName"))
        self._solutions = document.get("Solutions")
        if not isinstance(self._solutions, list) or not self._solutions:
            raise wrong("a list of solutions", self._solutions, "Solutions")

    def solutions(self) -> Iterator[tuple[int, Mapping[Any, Any]]]:
        """Each solution as written, with its SolutionIndex."""
        for position, entry in enumerate(self._solutions):
            solution = _mapping(entry, f"Solutions[{position}]")
            given = solution.get("SolutionIndex", position)
            if (index := whole(given)) is None:
                raise wrong("a whole number", given, "SolutionIndex")
            yield index, solution

    def parameters(self, solution: Mapping[Any, Any]) -> tuple[Parameters, tuple[str, ...]]:
        """A solution's parameters over the file's, and notes on their spelling."""
        notes = check_spelling([*self._shared_keys, *all_keys(solution)], generated=True)
        return self._defaults | normalise(solution) | self._common, notes

    def unread(self, solution: Mapping[Any, Any]) -> dict[str, str]:
        return self._unread | unread(solution)


def solution_name(solution: Mapping[Any, Any]) -> str:
    names = (solution.get(key) for key in ("SolutionNameMin", "KernelNameMin", "CustomKernelName"))
    return next((name for name in names if name and isinstance(name, str)), "")


def _mapping(value: object, key: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise wrong("a mapping", value, key)
    return value


def _architecture(entry: object) -> Parameters:
    """The file's ISA. A file for every target, such as `fallback`, leaves it to its solutions."""
    name = entry.get("Architecture") if isinstance(entry, Mapping) else entry
    try:
        return {"ISA": isa(name)}
    except InputError:
        return {}

"""From a problem to a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ldsproof.api.proving import NotProved
from ldsproof.build import Build, Request, build, write_build
from ldsproof.choice.search import CONFIGURATION, Candidate, problem_of, search
from ldsproof.choice.space import Task
from ldsproof.emulator.formats import native_format
from ldsproof.model.hardware.chips import COMPUTE_UNITS
from ldsproof.model.hardware.dtypes import DTYPES, RESULT_TYPES, canonical
from ldsproof.model.hardware.targets import TARGETS
from ldsproof.model.hardware.timing import TIMINGS
from ldsproof.pipeline import ProofSettings
from ldsproof.support.files import File
from ldsproof.support.saving import yaml_text
from ldsproof.support.validation import Section, choice, flag, integer, list_of

__all__ = ["Choice", "choose"]

TRIES = 8


@dataclass(frozen=True)
class Choice:
    """The `candidates` that were estimated, the fastest first. There is a `build` if a folder was given."""

    candidates: tuple[Candidate, ...]
    compute_units: int
    caveat: str
    build: Build | None = None

    @property
    def configuration(self) -> dict[str, Any]:
        """An input for `emit`, `run` or `estimate`."""
        return self.candidates[0].configuration

    def to_json(self) -> dict[str, Any]:
        return {
            "status": "estimated",
            "caveat": self.caveat,
            "compute_units": self.compute_units,
            "configuration": self.configuration,
            "candidates": list(map(asdict, self.candidates)),
        }


def choose(
    target: str,
    types: str | Sequence[str],
    size: Sequence[int],
    folder: File | None = None,
    *,
    transposes: str = "TN",
    result_type: str | None = None,
    scaled: bool = False,
    batch: int = 1,
    compute_units: int | None = None,
    tries: int = TRIES,
    host: bool = False,
) -> Choice:
    """Choose tile, waves and depth for M, N and K. `types` is one for A and B, or one for each.

    With a folder, the kernel is proved and written as by `emit`, beside its configuration. Raises NotProved.
    """
    types = types.split(",") if isinstance(types, str) else types
    given = Section({key: value for key, value in locals().items() if key != "folder"})
    name = given.read("target", choice(TARGETS))
    operands = given.read("types", list_of(choice(DTYPES, canonical), 1, 2, noun="types"))
    letters = given.read("transposes", choice(("NN", "NT", "TN", "TT"), str.upper))
    m, n, k = given.read("size", list_of(integer(1), 3))
    task = Task(
        TARGETS[name],
        (native_format(operands[0], name), native_format(operands[-1], name)),
        given.get("result_type", choice(RESULT_TYPES, canonical), None),
        (letters[0] == "T", letters[1] == "T"),
        given.read("scaled", flag),
        (m, n, k),
        given.read("batch", integer(1)),
        given.get("compute_units", integer(1), COMPUTE_UNITS[name][0]),
    )
    standing = "calibrated on published traces" if TIMINGS[name].is_calibrated else "not calibrated"
    caveat = f"estimates from a cycle model, not measurements; {standing} for {name}"
    chosen = Choice(tuple(search(task, given.read("tries", integer(1)))), task.compute_units, caveat)
    if folder is None:
        return chosen
    # What makes LDS slow has been counted by the estimate.
    built = build(problem_of(chosen.configuration), ProofSettings(max_ways=None))
    if not built:
        raise NotProved(built.verdict, built)
    text = yaml_text(chosen.configuration)
    names = write_build(built, Path(folder), Request(task.size, task.batch), host, {CONFIGURATION: text})
    return replace(chosen, build=replace(built, files=tuple(names)))

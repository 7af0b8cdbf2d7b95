"""One tensor together with the little of its layout that its obligations depend on, and the words in
which its failures are told."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ldsproof.model.expr import Index, by_name
from ldsproof.model.layout import Access, Layout, Tensor
from ldsproof.model.placement import access_variables
from ldsproof.model.product import Threads
from ldsproof.prove.engine.claims import other
from ldsproof.prove.engine.decide import Witness
from ldsproof.prove.verdict import Counterexample


@dataclass(frozen=True)
class Subject:
    """Equal subjects have equal verdicts, whichever layouts they come from."""

    tensor: Tensor
    threads: Threads
    given: Index
    parameters: tuple[tuple[str, Index], ...] = ()

    @classmethod
    def all_of(cls, layout: Layout) -> list[Subject]:
        return [cls(tensor, layout.threads, layout.given, layout.parameters) for tensor in layout.tensors]

    def site(self, access: Access, at: Witness, where: Mapping[Index, Index] | None = None) -> Site:
        """The instruction, wave and lane of a witness; `where` gives their formulas if they are not plain."""
        own = access_variables(access, self.threads)
        values = {v: at((where or {}).get(v, v)) for v in own}
        counters = {v.name: values[v] for v in access.counters if not v.is_fixed}
        return Site(access, counters, values[self.threads.wave], values.get(self.threads.lane))

    def left_site(self, access: Access, at: Witness) -> Site:
        """The same for the left side of a Match."""
        return self.site(access, at, {v: other(v) for v in access_variables(access, self.threads)})

    def failure(self, message: str, at: Witness, site: Site, **values: Any) -> Counterexample:
        """Names the member of a family, if the layout is one."""
        own = {v for access in self.tensor.lds_accesses for v in access_variables(access, self.threads)}
        used = {
            v for a in self.tensor.lds_accesses for f in (a.base, a.active, self.given) for v in f.variables
        }
        named = self.parameters or ((v.name, v) for v in by_name(used - own))
        parameters = {name: at(formula) for name, formula in named}
        if parameters:
            message += f", with {_assignments(parameters)}"
            values["parameters"] = parameters
        return Counterexample(f"{self.tensor.name}: {message}", {**site.to_json(), **values})


def _assignments(values: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


@dataclass(frozen=True)
class Site:
    access: Access
    counters: Mapping[str, int]
    wave: int
    lane: int | None

    def __str__(self) -> str:
        counters = f" ({_assignments(self.counters)})" if self.counters else ""
        lane = "" if self.lane is None else f", lane {self.lane}"
        return f"{self.access.instruction.name}{counters} in wave {self.wave}{lane}"

    def to_json(self) -> dict[str, Any]:
        place = {"counters": dict(self.counters), "wave": self.wave, "lane": self.lane}
        return {"access": self.access.role, "instruction": self.access.instruction.name, **place}

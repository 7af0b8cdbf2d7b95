"""What the readers hand on: one layout to judge, with where it came from."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ldsproof.status import Declined

if TYPE_CHECKING:
    from ldsproof.model.layout import Layout

OriginName = Literal["configuration", "logic", "benchmark", "layout"]


class Spec(Hashable, Protocol):
    """A small, picklable description of a layout. Equal specs build equal layouts."""

    def build(self) -> Layout: ...


@dataclass(frozen=True)
class ReadOptions:
    target: str | None = None  # supplies a missing ISA
    upstream: bool | None = None  # None: TensileLite's formulas for its own files, else the corrected ones
    solution: int | None = None  # only this SolutionIndex, or fork number


@dataclass(frozen=True)
class Problem:
    """Forks that resolve alike share their `spec`, `derived` and `solution`: treat these as read-only."""

    id: str
    file: str
    line: int
    origin: OriginName
    spec: Spec | Declined
    derived: Mapping[str, Any] = field(default_factory=dict, hash=False)
    notes: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()  # given keys that an emitted kernel does not implement
    unread: Mapping[str, str] = field(
        default_factory=dict, hash=False
    )  # keys that may matter, but are ignored
    solution: Mapping[str, Any] = field(default_factory=dict, hash=False)  # resolved; empty if declined
    upstream: bool = False  # whether `spec` has the formulas as TensileLite has them
    written: Mapping[Any, Any] = field(default_factory=dict, hash=False)  # a configuration, as it was given
    name: str = ""  # TensileLite's for a solution

    @property
    def is_one_of_many(self) -> bool:
        """Whether it comes from one of TensileLite's own files, which may hold millions."""
        return self.origin in ("logic", "benchmark")

"""Puts findings in order, causes first, and says where each is."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ldsproof import emulator
from ldsproof.asm.program import Place, Program
from ldsproof.audit.tensor import Triple

KINDS = (
    "ordering",
    "bounds",
    "coverage",
    "agreement",
    "hazard",
    "result",
    "alignment",
    "banks",
)
_WRONG_DATA = ("coverage", "agreement")
_PARTICULARS = re.compile(r"\([^()]*\)|\S*\d\S*")


@dataclass(frozen=True)
class Finding:
    """One fault, told by the first wave and lane that showed it at this instruction.

    Assembly text has a `line`, and a code object a `symbol` and `offset`. Findings with the same `group`
    are repeats: the same fault at other instructions of the same name.
    """

    kind: str
    line: int | None
    wave: int | None
    lane: int | None
    message: str
    workgroup: Triple | None = None
    symbol: str | None = None
    offset: int | None = None
    source_file: str | None = None
    source_line: int | None = None
    instruction: str | None = None
    group: int = 0
    may_be_effect: bool = False  # of a finding before it

    @property
    def place(self) -> Place:
        return Place(self.line, self.symbol, self.offset, self.source_file, self.source_line)

    def told(self, with_workgroup: bool = False) -> str:
        """The message, after whoever showed the fault."""
        place = {
            "workgroup": self.workgroup if with_workgroup else None,
            "wave": self.wave,
            "lane": self.lane,
        }
        who = ", ".join(f"{name} {value}" for name, value in place.items() if value is not None)
        return f"{who}: {self.message}" if who else self.message


def arrange(program: Program, found: Iterable[emulator.Finding]) -> tuple[Finding, ...]:
    """Causes come before their effects, and repeats follow their first.

    A race may cause wrong data. But one that did no harm in this run is no cause of the wrong data
    beside it: a wrong address, such as a swap to the wrong buffer, is likely to have caused both.
    """
    found = list(found)
    has_wrong_data = any(finding.kind in _WRONG_DATA for finding in found)
    has_cause = has_wrong_data or any(f.kind == "ordering" and not f.may_be_address for f in found)

    def is_demoted(finding: emulator.Finding) -> bool:
        return has_wrong_data and finding.may_be_address

    def rank(finding: emulator.Finding) -> float:
        return KINDS.index("result") - 0.5 if is_demoted(finding) else KINDS.index(finding.kind)

    names = {statement.line: statement.text.split()[0] for statement in program.statements} if found else {}
    groups: dict[tuple[str, str | None, str], int] = {}
    arranged = []
    for finding in sorted(found, key=rank):
        name = names.get(finding.line or 0)
        group = groups.setdefault((finding.kind, name, _PARTICULARS.sub("", finding.message)), len(groups))
        place = program.place(finding.line) if finding.line else Place(None, None, None, None, None)
        arranged.append(
            Finding(
                kind=finding.kind,
                wave=finding.wave,
                lane=finding.lane,
                message=finding.message.replace(f"{program.name}+0x", "+0x"),
                workgroup=finding.workgroup,
                instruction=name,
                group=group,
                may_be_effect=is_demoted(finding) or (has_cause and finding.kind == "result"),
                **place._replace(symbol=place.symbol or program.name)._asdict(),
            )
        )
    return tuple(sorted(arranged, key=lambda finding: finding.group))

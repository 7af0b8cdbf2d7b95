"""What an audit has to say."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ldsproof.audit.banks import BankUse
from ldsproof.audit.findings import Finding
from ldsproof.audit.tensor import Triple
from ldsproof.emulator.dispatch import Route
from ldsproof.status import Status, TrueIfItHolds

SCOPE = "This examined one launch on an emulator; it is not a proof."


@dataclass(frozen=True)
class Audit(TrueIfItHolds):
    """True only if it passed. `findings` fail it; `notes` are what was allowed, such as bank conflicts.

    `workgroups` counts those that ran. `not_judged` gives the reason for each thing left out, and
    `warnings` what the launch says in vain or leaves to be assumed.
    """

    kernel: str
    target: str
    findings: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    banks: tuple[BankUse, ...] = ()
    workgroups: int = 0
    instructions: int = 0
    grid: Triple = (1, 1, 1)
    sample: tuple[Triple, ...] | None = None  # the workgroups that ran, unless all did
    elements_compared: int = 0
    not_judged: dict[str, str] = field(default_factory=dict, hash=False)
    warnings: tuple[str, ...] = ()
    undecided: Status | None = None  # the status if there is no finding and yet no pass
    reason: str = ""  # for that
    routes: tuple[Route, ...] = field(default=(), repr=False)  # the paths that waves took; not in the JSON

    @property
    def status(self) -> Status:
        return Status.FAILED if self.findings else self.undecided or Status.PASSED

    def to_json(self) -> dict[str, Any]:
        fields = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(replace(self, routes=())).items()
            if name not in ("undecided", "routes")
        }
        return {"status": str(self.status), **fields, "scope": SCOPE}

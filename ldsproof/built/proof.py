"""Proves a kernel, and holds it against its layout or solution."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ldsproof.asm.cfg import Code
from ldsproof.audit.check import audit_program
from ldsproof.audit.findings import Finding
from ldsproof.audit.launch_file import parse_launch
from ldsproof.built.against import KIND, NAME, against
from ldsproof.built.folders import Solution
from ldsproof.built.launches import TensileLaunches, size_of
from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs import Declined, Spec
from ldsproof.kernels.family import Family
from ldsproof.kernels.proof import prove_family
from ldsproof.kernels.request import KernelRequest
from ldsproof.kernels.scope import family_of
from ldsproof.prove.kernel.study import Study
from ldsproof.prove.verdict import Counterexample, Options, Report, Result
from ldsproof.status import Status

BY_AUDITS = "audits"  # what has looked at an unknown claim, if every launch ran
_AUDITED = {
    "bounds": "every access to global memory stays in its tensor",
    "coverage": "every LDS byte that reaches D has been written",
    "agreement": "both operands of every matrix instruction hold the same k",
    "result": "D is the product",
}


@dataclass(frozen=True)
class Examined:
    report: Report
    study: Study
    findings: tuple[Finding, ...] = ()  # of the launches that were audited


class _InLds:
    """The same launches without their tensors, so that only the claims on LDS and registers are made."""

    def __init__(self, family: Family) -> None:
        self._family, self.launches = family, replace(family.launches, regions=())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._family, name)


def examine(
    request: KernelRequest, options: Options, solution: Solution | None, layout: Spec | None
) -> Examined:
    """A kernel of a build has a `solution`, if only an empty one. `layout` takes the place of its own."""
    program = request.program()
    code, given, tensile = Code(program), request.options, None
    which = given.scope
    if (
        solution
        and not given.launch
        and (found := TensileLaunches(program, solution.config)).kernel.is_tensile
    ):
        tensile, (contract, which) = found, found.contract()
        given = replace(given, launch=json.dumps(contract).encode(), launch_file=request.file)
    family, notes = family_of(program, given, options.budget)
    report, study = prove_family(code, _InLds(family) if tensile else family, options, which)
    results, findings = list(report.results), list[Finding]()
    if (spec := solution.spec if layout is None and solution else layout) is not None:
        results.insert(0, _against(study, spec))
    elif solution:
        notes += ("no solution was found for this kernel, so its addresses are not compared with one",)
    if tensile:
        results += _audited(code, tensile, findings)
    return Examined(replace(report, results=tuple(results), notes=notes), study, tuple(findings))


def _against(study: Study, spec: Spec | Declined) -> Result:
    try:
        if not isinstance(spec, Declined):
            return against(study, spec.build())
        reason = spec.reason
    except (InputError, Unsupported) as error:
        reason = str(error)
    return Result(KIND, None, NAME, Status.UNSUPPORTED, note=f"its solution has no layout: {reason}")


def _audited(code: Code, tensile: TensileLaunches, findings: list[Finding]) -> Iterator[Result]:
    """An audit can refute these claims, and never proves them. Its findings are added to `findings`."""
    program, refuted, ran, refusals = code.program, dict[str, Counterexample](), 0, list[str]()
    for circumstance, launch in tensile.awkward():
        try:
            audit = audit_program(program, parse_launch(launch, program.file), code=code)
        except (InputError, Unsupported) as error:
            refusals.append(f"; none ran {circumstance}: {error}")
            continue
        ran += audit.undecided is None
        refusals += [f"; the one {circumstance} is undecided: {audit.reason}"] if audit.undecided else []
        findings += audit.findings
        for finding in audit.findings:
            where = f"{finding.instruction} at {finding.place}: " if finding.instruction else ""
            size = "x".join(map(str, size_of(launch)))
            values = {"wave": finding.wave, "lane": finding.lane, **finding.place._asdict(), "launch": launch}
            message = f"{where}{finding.message} (at {size}, {circumstance})"
            refuted.setdefault(finding.kind, Counterexample(message, values))
    note = f"not proved, but no such fault shows in {ran} audited launches{''.join(refusals)}"
    for kind in {**refuted, **_AUDITED}:
        name = _AUDITED.get(kind, f"no audited launch has a fault of {kind}")
        if kind in refuted:
            yield Result(kind, None, name, Status.REFUTED, refuted[kind], "witness")
        else:
            yield Result(kind, None, name, Status.UNKNOWN, None, "none" if refusals else BY_AUDITS, note)

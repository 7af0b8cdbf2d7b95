"""Gives each claim on a kernel its verdict: proved without a doubt, refuted with a witness, or unknown."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod

from ldsproof.asm.cfg import Code
from ldsproof.asm.program import Program
from ldsproof.audit.descriptor import descriptor_findings
from ldsproof.errors import Unsupported
from ldsproof.kernels.contract import Contract
from ldsproof.kernels.extent import holds_for
from ldsproof.kernels.family import Family
from ldsproof.kernels.request import KernelOptions, KernelRequest
from ldsproof.kernels.scope import family_of
from ldsproof.kernels.story import counterexample
from ldsproof.kernels.trials import launches_to_try
from ldsproof.kernels.witness import ANY_KIND, Witness, Witnesses
from ldsproof.prove.kernel import product
from ldsproof.prove.kernel.doubts import Claim, Doubt
from ldsproof.prove.kernel.encoding import is_hard
from ldsproof.prove.kernel.study import Study
from ldsproof.prove.kernel.tiles import by_tiles
from ldsproof.prove.lift.division import EXACT_IN_F32, has_estimate
from ldsproof.prove.lift.launches import Launches
from ldsproof.prove.lift.plan import Plan
from ldsproof.prove.verdict import Options, Report, Result
from ldsproof.status import Status

_OF_A_GEMM = {
    "coverage": "every LDS byte that reaches D has been written",
    "agreement": "both operands of every matrix instruction hold the same k",
    "result": "each element of D is stored once, and is the sum over every k",
}
_PREMISES = ("ordering", "bounds")
_INEXACT = (
    "; it rests on a division in floating point, which is followed only in f32 and for numbers below"
    f" {EXACT_IN_F32:,}, so a contract with fewer workgroups may be proved"
)
_DOUBTS_TRIED = 4
_UNROLLED_TURNS = (2, 6)


def prove_request(request: KernelRequest, options: Options) -> Report:
    return prove_program(request.program(), request.options, options)


def prove_program(program: Program, given: KernelOptions, options: Options) -> Report:
    family, notes = family_of(program, given, options.budget)
    return replace(prove_family(Code(program), family, options, given.scope)[0], notes=notes)


def prove_family(code: Code, family: Family, options: Options, which: str) -> tuple[Report, Study]:
    """`which` names the launches in words."""
    try:
        proof = _Proof(code, family, options)
        results = proof.results()
    except RecursionError:
        raise Unsupported(f"{code.program.file}: its conditions nest too deeply") from None
    launches = family.launches
    scope = f"{which} with {prod(launches.block)} threads and {launches.lds_bytes:,} bytes of LDS"
    return Report(tuple(results), covers_kernel=True, launches=scope), proof.study


class _Proof:
    def __init__(self, code: Code, family: Family, options: Options) -> None:
        self.code, self.family, self.options = code, family, options
        self.study = Study(Plan(code), family.launches, options)
        self._exact: dict[tuple[Study, int], Study] = {}
        self.witnesses = Witnesses(code, family, options)

    def results(self) -> list[Result]:
        results = [self._result(self.study, claim) for claim in (*self.study.claims(), self._descriptor())]
        if (launches := self.family.launches).regions:
            values = Study(Plan(self.code, follows="memory"), launches, self.options)
            while tiled := by_tiles(values.evidence):
                values = Study(values.plan, launches := tiled, self.options)
            results += [self._result(values, claim) for claim in values.claims()]
        if isinstance(self.family, Contract) and self.family.example.is_gemm:
            results += list(self._of_gemm(self.family, launches, results))
        return results

    def _of_gemm(self, contract: Contract, launches: Launches, premises: list[Result]) -> Iterator[Result]:
        """One argument proves all three kinds. Where it fails, only a launch can tell which is at fault."""
        reason, queries = f"it rests on {' and '.join(_PREMISES)}", tuple[str, ...]()
        if all(result.status.holds for result in premises if result.kind in _PREMISES):
            study = Study(Plan(self.code, follows="data"), launches, self.options)
            claim = Claim(ANY_KIND, "data", "", partial(product.doubts, study.evidence, study.trace))
            doubt, _ = (None, None) if study.gap else self._search(study, claim)
            reason = study.gap[1] if study.gap else doubt.text if doubt else ""
            queries = tuple(study.oracle.take_queries())
        is_open = reason and not Report(tuple(premises)).wrong
        if count := self.witnesses.among(launches_to_try(contract, self.study)) if is_open else 0:
            reason += f"; audits of {count} of the contract's launches show no such fault"
        anywhere = Doubt(frozenset(), (), "")
        for kind, name in _OF_A_GEMM.items():
            if witness := self.witnesses.known(Claim(kind, kind, name, list), anywhere):
                found = counterexample(self.code, anywhere, witness)
                yield Result(kind, None, name, Status.REFUTED, found, "witness")
            elif reason:
                yield Result(kind, None, name, Status.UNKNOWN, note=reason)
            else:
                note = "the order of the additions, and their rounding, are not claimed" * (kind == "result")
                yield Result(kind, None, name, Status.PROVED, decided_by="z3", note=note, queries=queries)

    def _descriptor(self) -> Claim:
        launches = self.family.launches
        findings = descriptor_findings(self.code.program, launches.lds_bytes, prod(launches.block))
        doubts = [Doubt(frozenset(), (), finding.message) for finding in findings]
        return Claim(
            "bounds", "descriptor", "the descriptor declares the registers that the code uses", doubts.copy
        )

    def _unrolled(self, study: Study, turns: int) -> Study:
        if (study, turns) not in self._exact:
            self._exact[study, turns] = Study(study.plan, study.group.launches, self.options, turns)
        return self._exact[study, turns]

    def _search(self, study: Study, claim: Claim) -> tuple[Doubt | None, Witness | None]:
        """A confirmed doubt with its witness, or else the first one that stays."""
        oracle, witnesses, staying, guesses = study.oracle, self.witnesses, list[Doubt](), 0
        for doubt in claim.doubts():
            if doubt.needs_data and not study.plan.stored:
                return (*staying, doubt)[0], None
            witness, is_easy = witnesses.known(claim, doubt), not is_hard(oracle.completed(doubt.conditions))
            if not witness and not is_easy and (guesses := guesses + 1) <= _DOUBTS_TRIED:
                witness = witnesses.guessed(oracle, claim, doubt)
            if not witness and oracle.excludes(doubt.conditions, thorough=True):
                continue
            if witness := witness or witnesses.solved(oracle, claim, doubt):
                return doubt, witness
            staying.append(doubt)
            if len(staying) >= _DOUBTS_TRIED:
                break
        return next(iter(staying), None), None

    def _settle(self, study: Study, claim: Claim) -> tuple[Study, Doubt | None, Witness | None]:
        doubt, witness = self._search(study, claim)
        if doubt and doubt.needs_data:
            study = study.with_data()
            doubt, witness = self._search(study, study.again(claim) or claim)
        is_cut_off = study.gap is not None and study.gap[0] is Status.UNKNOWN
        for turns in _UNROLLED_TURNS if is_cut_off or (doubt and not study.trace.is_exact) else ():
            if not witness and (again := self._unrolled(study, turns).again(claim)):
                other, witness = self._search(self._unrolled(study, turns), again)
                doubt = other if witness else doubt
        return study, doubt, witness

    def _result(self, first: Study, claim: Claim) -> Result:
        first.oracle.take_queries()
        asked, allowed = first.oracle.asked, self.options.max_ways
        result = Result(claim.kind, None, claim.name, Status.PROVED, slow=claim.slow, banks=claim.banks)
        try:
            if claim.slow and allowed is None:
                slow = next(iter(claim.doubts()), None)
                study, doubt, witness = first, None, None
                result = replace(result, note=f"allowed: {slow.text}" if slow else "")
            else:
                study, doubt, witness = self._settle(first, claim)
        except Unsupported as reason:
            return replace(result, status=Status.UNSUPPORTED, note=str(reason))
        if doubt and witness:
            found = counterexample(
                self.code, doubt, witness, "" if claim.slow else holds_for(first, claim, self.family)
            )
            return replace(result, status=Status.REFUTED, counterexample=found, decided_by="witness")
        if study.gap:
            return replace(result, status=study.gap[0], note=study.gap[1])
        if doubt:
            cause = _INEXACT if study.plan.follows != "order" and has_estimate(doubt.conditions) else ""
            note = f"{doubt.text}; no launch was found that shows it{cause}"
            return replace(result, status=Status.UNKNOWN, note=note)
        if (count := result.banks) and allowed and count.ways > allowed:  # on a path that no launch takes
            result = replace(result, banks=replace(count, ways=allowed, cycles=count.cycles * (allowed > 1)))
        is_solved = study is not first or study.oracle.asked > asked
        queries = tuple(study.oracle.take_queries())
        return replace(result, decided_by="z3" if is_solved else "exploration", queries=queries)

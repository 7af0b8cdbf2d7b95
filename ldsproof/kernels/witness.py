"""Turns a doubt into a launch, and has the emulator confirm it. Only the emulator's word refutes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import prod

from ldsproof.asm.cfg import Code
from ldsproof.audit.banks import is_required_alignment
from ldsproof.audit.check import audit_program
from ldsproof.audit.findings import Finding
from ldsproof.audit.launch_file import parse_launch
from ldsproof.audit.sample import SMALL_GRID
from ldsproof.audit.verdict import Audit
from ldsproof.errors import InputError, Unsupported
from ldsproof.kernels.breeding import Breeder
from ldsproof.kernels.family import Document, Family, Values
from ldsproof.kernels.solving import smallest_solution
from ldsproof.prove.kernel.doubts import Claim, Doubt
from ldsproof.prove.kernel.numbers import float_meaning
from ldsproof.prove.kernel.oracle import Oracle
from ldsproof.prove.kernel.origins import is_call
from ldsproof.prove.lift.nodes import postorder
from ldsproof.prove.lift.rewrite import symbols_in
from ldsproof.prove.verdict import Options

# For what the conditions leave open: the value of arguments, and what memory holds.
_SPARES, _SPARE_WORD = ((0, 0), (256, "random"), (3, "random")), 64
_LEAST_INSTRUCTIONS, _UNITS_PER_INSTRUCTION = 10_000, 40
ANY_KIND = "data"  # of a claim that any wrong data refute
_MOST_REPLAYS = 24


@dataclass(frozen=True)
class Witness:
    launch: Document
    audit: Audit
    finding: Finding


class Witnesses:
    """Every replay is kept, as it may confirm other doubts too."""

    def __init__(self, code: Code, family: Family, options: Options) -> None:
        self._code, self._family, self._max_ways = code, family, options.max_ways
        self._usual_instructions = _LEAST_INSTRUCTIONS + 4 * len(code.instructions)
        self._most_instructions = options.budget // _UNITS_PER_INSTRUCTION
        self._breeder = Breeder()
        self._replays: dict[str, tuple[Document, Audit | None]] = {}

    def known(self, claim: Claim, doubt: Doubt) -> Witness | None:
        for launch, audit in self._replays.values():
            if audit is not None and (finding := self._match(audit, claim, doubt)):
                return Witness(launch, audit, finding)
        return None

    def guessed(self, oracle: Oracle, claim: Claim, doubt: Doubt) -> Witness | None:
        """For conditions that Z3 is slow to meet exactly."""
        known = oracle.completed(doubt.conditions)
        if not any(node.op == "ballot" for node in postorder(known)) or any(
            float_meaning(s.value.name) for s in symbols_in(known)
        ):
            return self._bred(oracle, claim, doubt)
        return self.solved(oracle, claim, doubt, roughly=True) or self._bred(oracle, claim, doubt)

    def _bred(self, oracle: Oracle, claim: Claim, doubt: Doubt) -> Witness | None:
        conditions = oracle.completed(doubt.conditions, self._family.unknowns())
        pinned, workspaces = self._family.pointers(conditions)
        return self._confirm(oracle, claim, doubt, self._breeder.solution(conditions, pinned, workspaces))

    def solved(self, oracle: Oracle, claim: Claim, doubt: Doubt, roughly: bool = False) -> Witness | None:
        return self._confirm(
            oracle, claim, doubt, smallest_solution(oracle, self._family, doubt.conditions, roughly)
        )

    def _confirm(self, oracle: Oracle, claim: Claim, doubt: Doubt, values: Values | None) -> Witness | None:
        for launch in self._launches(oracle, claim, doubt, values) if values is not None else ():
            if (key := json.dumps(launch)) not in self._replays and self._can_afford(launch):
                self._replays[key] = launch, self._replay(launch)
                if witness := self.known(claim, doubt):
                    return witness
        return None

    def _can_afford(self, launch: Document) -> bool:
        """Long runs are paid for from the budget, and the first one is always allowed."""
        spent = sum(
            earlier.get("max_instructions", 0) - self._usual_instructions
            for earlier, _ in self._replays.values()
            if "max_instructions" in earlier
        )
        is_long = launch["max_instructions"] > 2 * self._usual_instructions
        return len(self._replays) < _MOST_REPLAYS and not (is_long and spent >= self._most_instructions)

    def among(self, launches: Iterable[Document]) -> int:
        """Audits whole launches, for `known` to find, until one does not pass. Returns how many ran."""
        audits = {}
        for launch in ({**launch, "kernel": self._code.program.name} for launch in launches):
            if (key := json.dumps(launch)) not in self._replays:
                audits[key] = self._replay(launch)
                self._replays[key] = launch, audits[key]
                if not audits[key]:
                    break
        return sum(audit is not None for audit in audits.values())

    def _replay(self, launch: Document) -> Audit | None:
        program = self._code.program
        try:
            return audit_program(program, parse_launch(launch, program.file), code=self._code)
        except (InputError, Unsupported):  # the emulator cannot run this one
            return None

    def _match(self, audit: Audit, claim: Claim, doubt: Doubt) -> Finding | None:
        code = self._code
        places = {code.program.place(code.statements[index].line)[:3:2] for index in doubt.statements}
        for finding in audit.findings:
            if claim.kind == ANY_KIND and finding.kind in ("coverage", "agreement", "result"):
                return finding
            if finding.kind != claim.kind or not _is_about(finding, claim):
                continue
            if doubt.ways and not any(
                u.ways >= doubt.ways and u.instruction == claim.topic for u in audit.banks
            ):
                continue
            if (finding.line, finding.offset) in places or claim.topic == "barriers" or not places:
                return finding
        return None

    def _launches(self, oracle: Oracle, claim: Claim, doubt: Doubt, values: Values) -> Iterator[Document]:
        launches, program = self._family.launches, self._code.program
        turns = sum(value for symbol, value in values.items() if symbol in oracle.continued)
        settings: Document = {
            "kernel": program.name,
            "target": program.target,
            "workgroups": [[values.get(launches.workgroup(axis), 0) for axis in range(3)]],
            "max_instructions": self._usual_instructions
            + min(turns * len(self._code.instructions), self._most_instructions),
            **({"max_ways": self._max_ways} if self._max_ways else {}),
            **({"same_barriers": True} if claim.topic == "barriers" else {}),
        }
        spares = (_SPARES[1], (0, "random"), _SPARES[2]) if doubt.needs_data else _SPARES
        # What an atomic returns is not followed to its address, so all of memory gets that value.
        returned = {
            value for s, value in values.items() if s.op == "call" and s.value.name == "unknown" and value
        }
        # An element that nobody stores shows only in a whole grid, and a tile does not tell its workgroup.
        needs_grid = claim.kind == ANY_KIND or any(is_call(s, "tile") for s in values)
        for spare, fill in (*spares, *((0, value) for value in sorted(returned)[:1])):
            launch, workspaces = self._family.document(values, spare)
            if needs_grid and prod(launch["grid"]) <= SMALL_GRID:
                settings.pop("workgroups", None)
            for address, position in workspaces.items():
                arg = launch["args"][position]
                words = {**arg.get("words", {}), **_words(values, address, arg["bytes"])}
                if words:  # the gaps may be pointers, and 0 wraps when a kernel steps back from it
                    arg |= {"words": words, "dtype": "u32", "fill": spare or _SPARE_WORD}
                elif fill:
                    arg |= {"fill": fill} if fill == "random" else {"dtype": "u32", "fill": fill}
            yield launch | settings


def _words(values: Values, start: int, size: int) -> dict[str, int]:
    loads = [s for s in values if s.op == "call" and s.value.name == "memory" and s.args[0] in values]
    return {str(at): values[load] for load in loads if 0 <= (at := values[load.args[0]] - start) <= size - 4}


def _is_about(finding: Finding, claim: Claim) -> bool:
    """A kind of finding covers several claims, which its message tells apart."""
    message = finding.message
    topics = {
        "races": "LDS byte" in message,
        "registers": "LDS byte" not in message and "barrier" not in message,
        "barriers": "LDS byte" not in message and "barrier" in message,
        "lds": "touches LDS" in message,
        "global": "LDS" not in message,
        "required": is_required_alignment(message),
        "fast": not is_required_alignment(message),
    }
    return topics.get(claim.topic, True)

"""A kernel as the prover sees it: the text that is shipped, read by the common front end."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ldsproof.asm.cfg import Code
from ldsproof.asm.effects import Decoded
from ldsproof.asm.program import parse_program
from ldsproof.errors import InputError, Unsupported
from ldsproof.model.gemm.annotations import (
    Annotation,
    Exchanges,
    Kernel,
    Loads,
    Output,
    Reads,
    Stores,
    Transfer,
)
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.layout import Access
from ldsproof.prove.emitted import descriptor
from ldsproof.prove.emitted.descriptor import Line
from ldsproof.prove.emitted.faults import Fault, Unmodelled, at_line, require
from ldsproof.prove.emitted.forms import Form, forms_of
from ldsproof.prove.verdict import Counterexample, Result

LOAD_BYTES = 16  # the most that a lane fetches at once
_LABEL = re.compile(r"\.L\w+:")
_TILES_AHEAD = range(16)


class Step(NamedTuple):
    """One instruction in its place."""

    line: int
    labels: tuple[str, ...]  # that stand just before it
    ins: Decoded
    annotation: Annotation | None


@dataclass(frozen=True)
class Program:
    """A step has the same position as its statement in `code`."""

    kernel: Kernel
    code: Code
    steps: tuple[Step, ...]

    def failure(self, position: int, message: str, **values: object) -> Counterexample:
        return at_line(self.code.program.text, self.steps[position].line, message, **values)

    def tensor(self, position: int) -> str | None:
        annotation = self.steps[position].annotation
        return annotation.tensor if isinstance(annotation, Transfer) else None

    def stopped(self, kind: str, name: str, by: str, position: int, fault: Fault) -> Result:
        return fault.result(kind, name, by, self.failure(position, str(fault)), self.tensor(position))


@cache
def _counts(name: str, rest: str) -> dict[str, int]:
    if name == "s_waitcnt":
        return {counter: int(count, 0) for counter, count in re.findall(r"(\w+)cnt\((\w+)\)", rest)}
    return {name.removeprefix("s_wait_").removesuffix("cnt"): int(rest, 0)}


def waited_for(ins: Decoded) -> dict[str, int]:
    """The counts that a wait instruction names; nothing for any other."""
    return _counts(ins.name, ins.rest) if ins.name.startswith("s_wait") else {}


def immediate(ins: Decoded, name: str = "offset") -> int:
    return int(ins.modifiers.get(name, "0"), 0)


def _is_instance(access: Access, counters: tuple[int, ...]) -> bool:
    return len(counters) == len(access.counters) and all(
        value in counter.values for counter, value in zip(access.counters, counters, strict=True)
    )


def _exists(annotation: Annotation | None, gemm: Gemm) -> bool:
    """Whether the layout has what the annotation names."""
    if isinstance(annotation, Output | Exchanges):
        slots = gemm.product.result_slots
        known = len(annotation.slot) == 3 and all(
            n in v.values for n, v in zip(annotation.slot, slots, strict=True)
        )
        if isinstance(annotation, Output):
            return known and annotation.tensor in ("C", "D", *(v.role for v in gemm.epilogue.vectors))
        parts = (None, *range(1, gemm.product.parts))
        return known and annotation.place in range(gemm.exchange_places) and annotation.part in parts
    if isinstance(annotation, Stores):
        return annotation.number in range(len(gemm.stores)) and annotation.tensor in ("C", "D")
    if not isinstance(annotation, Transfer):
        return True
    if annotation.tensor not in gemm.streams or annotation.tile not in _TILES_AHEAD:
        return False
    tensor = gemm.streams[annotation.tensor].tensor
    accesses: Sequence[Access] = tensor.reads if isinstance(annotation, Reads) else tensor.writes
    if annotation.access not in range(len(accesses)):
        return False
    if isinstance(annotation, Loads):
        write = tensor.writes[annotation.access]
        if write.instruction.path != "store" or annotation.start not in range(
            0, write.fetch_bytes, LOAD_BYTES
        ):
            return False
    return all(_is_instance(accesses[annotation.access], counters) for counters in annotation.instances)


class _Reader:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._gemm, self._forms = kernel, kernel.gemm, forms_of(kernel.gemm.layout.target)
        self.line = 1

    def _instructions(self, lines: Sequence[Line]) -> Iterator[tuple[int, tuple[str, ...], Form]]:
        seen: set[str] = set()
        labels: tuple[str, ...] = ()
        form_of = cache(self._forms.form)
        for self.line, text in lines:
            if _LABEL.fullmatch(text):
                require(text not in seen, "this label is defined twice")
                seen.add(text)
                labels += (text[:-1],)
            elif text.startswith("s_trap") and not self._gemm.layout.schedule.checked:
                raise Unmodelled("the prover models a trap only at the end of the debug value check")
            else:
                yield self.line, labels, form_of(text)
                labels = ()
        require(lines and not labels, "the code does not end with an instruction")

    def _decode(self, text: str, lines: Sequence[Line], fields: dict[str, int]) -> Code:
        try:
            unsized = ((number, line, None) for number, line in lines)
            parsed = parse_program(unsized, self._gemm.layout.target.name, "kernel.s")
            parsed.text = text
            descriptor.check_descriptor(parsed, self._gemm, fields)
            code = Code(parsed)
        except InputError as error:
            place = re.fullmatch(r"line (\d+)", error.key or "")
            cause = error.cause if place else f"{error.key}: {error.cause}"
            raise Fault(cause, "hazard", int(place[1]) if place else 1) from None
        except Unsupported as reason:
            raise Unmodelled(str(reason), line=1) from None
        descriptor.check_metadata(parsed, self._gemm)
        return code

    def read(self) -> Program:
        kernel, text = self._kernel, self._kernel.text
        lines = descriptor.plain_lines(text)
        body, fields = descriptor.split_text(text, lines, kernel.name, self._gemm)
        found = list(self._instructions(body))
        code = self._decode(text, lines, fields)
        annotations = {number: line.annotation for number, line in enumerate(kernel.code, kernel.first_line)}
        steps, checked = [], set[Decoded]()
        for position, (self.line, labels, form) in enumerate(found):
            ins, annotation = code.instructions.get(position), annotations.get(self.line)
            if ins is None:
                raise Fault("this instruction is never reached")
            if ins not in checked:
                require(ins.unit != "unknown", "its register banks depend on the path that leads here")
                self._forms.check_operands(ins, form)
                checked.add(ins)
            if annotation and not _exists(annotation, self._gemm):
                raise Fault(f"the layout has no {annotation}")
            steps.append(Step(self.line, labels, ins, annotation))
        return Program(kernel, code, tuple(steps))


def read_program(kernel: Kernel) -> Program:
    """Raises a Fault that has its line."""
    reader = _Reader(kernel)
    try:
        return reader.read()
    except Fault as fault:
        fault.line = fault.line or reader.line
        raise

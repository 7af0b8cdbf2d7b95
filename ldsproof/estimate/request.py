"""Estimates anybody's kernel, with a launch, a contract, or neither."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ldsproof.asm.program import Program
from ldsproof.audit import Launch, parse_launch
from ldsproof.audit.fit import default_block
from ldsproof.audit.template import launch_file
from ldsproof.audit.tensor import Triple
from ldsproof.errors import InputError
from ldsproof.estimate.kernel import estimate_program
from ldsproof.estimate.result import Estimate
from ldsproof.kernels.contract import Contract
from ldsproof.kernels.request import KernelRequest
from ldsproof.prove import Options

GUESS = 1024  # for a size that nobody gave: deep enough for most loops to come round
_MOST_INSTRUCTIONS_OF_A_GUESS = 200_000  # for one wave


def estimate_request(request: KernelRequest, size: Triple | None = None, resident: int = 1) -> Estimate:
    program = request.program()
    given, notes, extents = request.options, [], size or (GUESS, GUESS, GUESS)
    file = request.file if given.launch is None else given.launch_file
    if (document := given.document) is None:
        draft = launch_file(program, extents, GUESS)
        document = draft.document
        if not draft.is_complete:
            document = {**document, "max_instructions": _MOST_INSTRUCTIONS_OF_A_GUESS}
            notes.append("the launch is a guess from the metadata; `ldsproof launch` writes one to correct")
    elif size and not takes_size(document):
        raise InputError("is only for a contract with the roles A and B, and this is none", "--size", file)
    chosen = {"block": given.block and list(given.block), "lds_bytes": given.lds_bytes}
    defaults = {"block": block} if (block := default_block(program)) else {}
    document = {**defaults, **document, **{key: value for key, value in chosen.items() if value is not None}}
    if "parameters" not in document:
        launch = parse_launch(document, file)
    elif takes_size(document):
        launch = _at_size(program, document, file, extents)
        notes.append("the contract's launch of {}x{}x{}".format(*extents))
    else:
        launch = Contract(program, document, file, Options.budget).example
        notes.append("the least launch of the contract")
    found = estimate_program(program, launch, resident)
    return replace(found, notes=(*notes, *found.notes))


def _shapes(document: Mapping[str, Any]) -> dict[str, list[Any]]:
    args = document.get("args")
    return {
        str(arg.get("role")): arg["shape"][-2:]
        for arg in (args if isinstance(args, list) else ())
        if isinstance(arg, Mapping) and isinstance(arg.get("shape"), list) and len(arg["shape"]) > 1
    }


def takes_size(document: Mapping[str, Any]) -> bool:
    return "parameters" in document and {"A", "B"} <= _shapes(document).keys()


def _at_size(program: Program, document: Mapping[str, Any], file: str, size: Triple) -> Launch:
    Contract(program, document, file, Options.budget)  # says what is wrong with it, in the user's own terms
    shapes = _shapes(document)
    sizes = zip((shapes["A"][0], shapes["B"][0], shapes["A"][1]), size, strict=True)
    facts = [f"({formula}) == {value}" for formula, value in sizes]
    facts += [f"({document['assume']})"] if "assume" in document else []
    for wanted in ([*facts, *_packed_result(document)], facts):
        try:
            return Contract(
                program, {**document, "assume": " and ".join(wanted)}, file, Options.budget
            ).example
        except InputError as error:
            if error.key not in ("assume", "grid"):
                raise
    raise InputError("the contract has no launch of {}x{}x{}".format(*size), "--size", file)


def _packed_result(document: Mapping[str, Any]) -> Iterator[str]:
    """The strides of C and D decide how wide a kernel's accesses to them can be."""
    for arg in document["args"]:
        if arg.get("role") in ("C", "D") and len(arg.get("strides", ())) > 1:
            (rows, columns), (down, along) = arg["shape"][-2:], arg["strides"][-2:]
            yield f"({along}) == ({rows})" if down == 1 else f"({along}) == 1 and ({down}) == ({columns})"

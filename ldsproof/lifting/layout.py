"""The layout file of a lifted kernel. It is not trusted: whoever uses it proves it like any other."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ldsproof.errors import Unsupported
from ldsproof.inputs.layout_file import MAX_ACCESSES, MAX_TENSORS
from ldsproof.kernels.contract import Contract
from ldsproof.lifting.accesses import Entry, Fed, NoFormula, matrix_read, plain_access
from ldsproof.lifting.elements import Contents, by_origin, by_place, with_whole_tiles
from ldsproof.lifting.kernel import LiftedKernel
from ldsproof.lifting.tensors import LiftedTensor, Series
from ldsproof.model.expr.evaluate import Array
from ldsproof.model.hardware.banks import BANK_PERIOD
from ldsproof.model.hardware.matrix import matrix_instructions
from ldsproof.model.hardware.targets import target
from ldsproof.model.product import scaled_operand
from ldsproof.model.rounding import round_up
from ldsproof.prove.lift.footprints import extent

_OPERANDS = ("A", "B", "MXSA", "MXSB")
_OUTPUTS = ("f16", "bf16")
_MOST_TRACED = 64  # matrix instructions


class LiftedLayout(NamedTuple):
    """`notes` say in what it differs from the kernel."""

    document: dict[str, Any]
    notes: list[str]


def lift_layout(kernel: LiftedKernel, apart: bool = False) -> LiftedLayout:
    """With `apart`, operands that take turns in the same bytes get their own, as `emit` needs them."""
    if _gemm(kernel):
        kernel = with_whole_tiles(kernel)
    gemm, notes = _gemm(kernel), kernel.gaps
    tensors = [
        tensor for tensor in kernel.tensors if len({each.first.is_write for each in tensor.fixed}) == 2
    ]
    if gemm and (operands := [tensor for tensor in tensors if tensor.name in _OPERANDS]):
        tensors, contents = operands, by_origin(kernel, gemm, operands)
    else:
        gemm, tensors = None, tensors[:MAX_TENSORS]
        contents = {tensor.name: by_place(tensor) for tensor in tensors}
    entries, places = dict[str, Entry](), dict[str, Array]()
    for tensor in tensors:
        name = tensor.name if gemm or not _means_operand(tensor.name) else f"{tensor.name}_bytes"
        try:
            entries[name] = _tensor(
                kernel, tensor, contents[tensor.name], _fed(kernel, tensor) if gemm else []
            )
        except NoFormula as reason:
            notes.append(f"{tensor.name} is left out: {reason}")
        else:
            notes += _place(name, tensor.bytes(), entries[name], places, apart and gemm is not None)
    if not entries:
        cause = "; ".join(notes) or "no LDS is both written and read at fixed addresses"
        raise Unsupported(f"no layout can be lifted: {cause}")
    notes += _left_out(kernel, tensors)
    document: dict[str, Any] = {
        "target": kernel.program.target,
        "threads": prod(kernel.family.launches.block),
    }
    document |= _buffers(tensors, places, target(kernel.program.target).lds_bytes, notes)
    if gemm is None:
        notes.append(
            "k only counts through each tensor's bytes; rows, and `emit`, need a launch with A, B and D"
        )
    elif (output := gemm.example.tensors["D"].dtype) in _OUTPUTS:
        document["output"] = output
    return LiftedLayout(document | {"tensors": entries}, notes)


def _gemm(kernel: LiftedKernel) -> Contract | None:
    return kernel.family if isinstance(kernel.family, Contract) and kernel.family.example.is_gemm else None


def _place(name: str, own: Array, entry: Entry, places: dict[str, Array], apart: bool) -> Iterator[str]:
    shared = [other for other, taken in places.items() if np.isin(own, taken).any()]
    shift = 0
    if shared and apart:
        shift = round_up(max(int(taken[-1]) for taken in places.values()) + 1 - int(own[0]), BANK_PERIOD)
        for accesses in (entry["write"], entry["read"]):
            for access in accesses if isinstance(accesses, list) else [accesses]:
                access["address"] = f"{shift} + ({access['address']})"
        yield f"in the kernel {name} has the bytes of {shared[0]} in turn; here it is {shift} bytes on"
    elif shared:
        entry["reuses"] = shared
    places[name] = own + shift


def _means_operand(name: str) -> bool:
    return name in ("A", "B") or scaled_operand(name) is not None


def _left_out(kernel: LiftedKernel, taken: list[LiftedTensor]) -> Iterator[str]:
    for tensor in taken:
        writes = (each for each in tensor.fixed if each.first.is_write)
        if sum(each.active.sum() * len(extent(each.first.access)) for each in writes) > len(
            tensor.bytes("write")
        ):
            yield f"the kernel writes some bytes of {tensor.name} more than once; only one such write is here"
    for tensor in kernel.tensors:
        others = [each for each in tensor.series if tensor not in taken or each.first.moving is not None]
        if statements := [issue.statement for each in others for row in each.issues for issue in row]:
            which = "what moves with an argument or a turn" if tensor in taken else "all"
            yield f"{which} of {tensor.name} is left out: {kernel.at(statements)}"


def _tensor(kernel: LiftedKernel, tensor: LiftedTensor, contents: Contents, candidates: list[Fed]) -> Entry:
    fed = next((each for each in candidates if each.dtype.bits == contents.dtype.bits), None)
    if fed and contents.is_converted:
        contents = replace(contents, dtype=fed.dtype)
    accesses = _accesses(kernel, tensor, contents, fed)
    if accesses["read"][1:] and any("k" in entry for entry in accesses["read"]):
        accesses = _accesses(
            kernel, tensor, contents, None
        )  # an operand may be made of several kinds of read
    if max(map(len, accesses.values())) > MAX_ACCESSES:
        raise NoFormula(f"it would take more than {MAX_ACCESSES} formulas")
    return {"dtype": contents.dtype.name} | {key: own if own[1:] else own[0] for key, own in accesses.items()}


def _accesses(
    kernel: LiftedKernel, tensor: LiftedTensor, contents: Contents, fed: Fed | None
) -> dict[str, list[Entry]]:
    accesses: dict[str, list[Entry]] = {"write": [], "read": []}
    for series in (
        *_first_writes(kernel, tensor),
        *(each for each in tensor.fixed if not each.first.is_write),
    ):
        try:
            entry = matrix_read(series, contents, fed) if fed and not series.first.is_write else None
            accesses[series.first.access.mode].append(entry or plain_access(series, contents))
        except NoFormula as reason:
            raise NoFormula(f"{kernel.where(series)}: {reason}") from None
    return accesses


def _first_writes(kernel: LiftedKernel, tensor: LiftedTensor) -> Iterator[Series]:
    """In a layout each byte is written once. A lane that only writes some again is taken as idle."""
    written = np.zeros(int(tensor.bytes("write")[-1]) + 1, np.bool_)
    for series in sorted(
        (each for each in tensor.fixed if each.first.is_write), key=lambda each: each.first.time
    ):
        kept, offsets = series.active.copy(), extent(series.first.access)
        for place in map(tuple, np.argwhere(kept)):
            known = written[own := series.addresses[place] + offsets]
            if known.any() != known.all():
                raise NoFormula(f"{kernel.where(series)}: it writes over a part of what another write covers")
            kept[place], written[own] = not known[0], True
        if kept.any():
            yield series if (kept == series.active).all() else series.narrowed(kept)


def _fed(kernel: LiftedKernel, tensor: LiftedTensor) -> list[Fed]:
    """The first matrix instruction that takes one of its reads, with each type that it may stand for."""
    reads = {issue.statement for issue in tensor.issues if not issue.is_write}
    products = ((at, ins) for at, ins in sorted(kernel.code.instructions.items()) if ins.unit == "matrix")
    for at, ins in islice(products, _MOST_TRACED):
        for side, source in enumerate(ins.sources[:2]):
            if kernel.dataflow.filling(at, source.index) in reads:
                name = re.sub(r"(x\d+x\d+)(?=[a-z])", r"\1_", ins.name).removesuffix("_1k")  # older spellings
                rows = matrix_instructions(target(kernel.program.target))
                return [Fed(row, side) for row in rows if row.mnemonic == name]
    return []


def _buffers(
    tensors: list[LiftedTensor], places: dict[str, Array], capacity: int, notes: list[str]
) -> dict[str, Any]:
    """A layout file's buffers are copies of all tensors together."""
    rings, used = (
        {(tensor.buffers, tensor.stride) for tensor in tensors},
        np.concatenate(list(places.values())),
    )
    (count, stride), span = max(rings), int(used.max()) + 1 - int(used.min())
    if count > 1 and (len(rings) > 1 or stride < span):
        stride = round_up(span, BANK_PERIOD)
        count = min(count, 1 + (capacity - int(used.max()) - 1) // stride)
        further = (
            f"here they are copies of the whole, {stride} bytes apart"
            if count > 1
            else "only the first is here"
        )
        notes.append(f"in the kernel each tensor has its own further buffers; {further}")
    return {"buffers": {"count": count, "stride": stride}} if count > 1 else {}

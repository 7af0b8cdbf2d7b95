"""Writes a small HIP program that launches a kernel, checks its result and times it.

The program is `host.cpp.in`; only the description of the launch is filled in here.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from importlib import resources
from string import Template

import ml_dtypes
import numpy as np

from ldsproof.audit.launch import Argument, Launch, Scalar, Tensor
from ldsproof.emulator.formats import FORMATS, Format, native_format
from ldsproof.errors import Unsupported

# Small integers and powers of two: every order of addition then gives the same sum.
_ELEMENTS, _SCALES = (-3, -2, -1, 1, 2, 3), (0.5, 1, 2)


def _braces(items: Iterable[object]) -> str:
    return "{" + ", ".join(_braces(item) if isinstance(item, tuple) else str(item) for item in items) + "}"


def _code(number: Format, value: float) -> str:
    code = int(number.encode(np.array([value]))[0]) if number.is_float else int(value)
    return f"{code % (1 << number.bits):#x}u"


def _format(number: Format) -> tuple[float, ...]:
    """Bits, mantissa bits, exponent bias and largest value. An integer has no mantissa."""
    if not number.is_float:
        return number.bits, -1, 0, float(np.iinfo(number.dtype).max)
    facts = ml_dtypes.finfo(number.dtype)  # type: ignore[no-untyped-call]
    return number.bits, facts.nmant, 1 - facts.minexp, float(facts.max)


def _tensor(tensor: Tensor, target: str) -> str:
    number = FORMATS[native_format(tensor.dtype, target)]
    values = {"scaleA": _SCALES, "scaleB": _SCALES, "metadata": (), "D": ()}.get(tensor.role, _ELEMENTS)
    samples = tuple((value, _code(number, value)) for value in values)
    fields = (
        _format(number),
        tensor.shape,
        tensor.digits,
        tensor.span,
        str(tensor.is_sparse).lower(),
        samples,
    )
    return _braces((json.dumps(tensor.role), fields))


def _argument(argument: Argument) -> str:
    if isinstance(argument, Tensor):
        return _braces((json.dumps(argument.role), 8, 0))
    if isinstance(argument, Scalar):
        number = FORMATS[argument.dtype]
        return _braces(("nullptr", number.bits // 8, _code(number, argument.value)))
    raise Unsupported("the host program passes only tensors and scalars")


def host_program(launch: Launch) -> str:
    """C++ source for the launch, which must name its kernel and target."""
    assert launch.kernel and launch.target
    template = Template(resources.files("ldsproof").joinpath("host.cpp.in").read_text("utf-8"))
    return template.substitute(
        kernel=json.dumps(launch.kernel),
        grid=_braces(launch.grid),
        block=_braces(launch.block),
        lds_bytes=launch.lds_bytes or 0,
        depth=launch.depth,
        scale_block=launch.scale_block,
        alpha=launch.factor("alpha", 1.0),
        beta=launch.factor("beta", 0.0),
        tensors=",\n    ".join(_tensor(tensor, launch.target) for tensor in launch.tensors.values()),
        arguments=",\n    ".join(map(_argument, launch.args)),
    )

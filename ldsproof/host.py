"""Writes a small HIP program that launches a kernel at any size, checks its result and times it.

The program is `host.cpp.in`; only the kernel's contract is filled in here.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from string import Template

import ml_dtypes
import numpy as np
from sympy import ccode

from ldsproof.audit.launch import Scalar
from ldsproof.emulator.formats import FORMATS, Format
from ldsproof.launcher.terms import ARGUMENT_GRANULE, Number, TensorTerms, Terms, described
from ldsproof.model.epilogue import PARAMETERS
from ldsproof.model.expr import Index
from ldsproof.model.reals import Real, addend_of, finished, product_of, real

# Small integers and powers of two: every order of addition then gives the same sum.
_ELEMENTS, _SCALES = (-3, -2, -1, 1, 2, 3), (0.5, 1, 2)
_OPERATIONS = {
    "add": "({} + {})",
    "mul": "({} * {})",
    "rcp": "(1 / {})",
    "above": "({} > {} ? {} : {})",
    **{name: f"std::{name}({{}}, {{}})" for name in ("max", "min")},
    **{name: f"std::{name}({{}})" for name in ("abs", "exp2")},
}


def _code(item: object) -> str:
    if isinstance(item, tuple):
        return "{" + ", ".join(map(_code, item)) + "}"
    return str(ccode(item) if isinstance(item, Index) else item)


def _lines(items: Iterable[object], separator: str = ",\n      ") -> str:
    return separator.join(map(_code, items))


def _bits(number: Format, value: float) -> str:
    code = int(number.encode(np.array([value]))[0]) if number.is_float else int(value)
    return f"{code % (1 << number.bits):#x}u"


def _format(number: Format) -> tuple[float, ...]:
    """Bits, mantissa bits, exponent bias and largest value. An integer has no mantissa."""
    if not number.is_float:
        return number.bits, -1, 0, float(np.iinfo(number.dtype).max)
    facts = ml_dtypes.finfo(number.dtype)  # type: ignore[no-untyped-call]
    return number.bits, facts.nmant, 1 - facts.minexp, float(facts.max)


def _tensor(tensor: TensorTerms) -> tuple[object, ...]:
    number = FORMATS[tensor.dtype]
    values = (
        _SCALES if tensor.role.startswith("scale") else () if tensor.role in ("metadata", "D") else _ELEMENTS
    )
    samples = tuple((value, _bits(number, value)) for value in values)
    fields = (
        _format(number),
        tensor.shape,
        tensor.digits,
        *map(json.dumps, (tensor.is_sparse, tensor.is_vector)),
        samples,
    )
    return json.dumps(tensor.role), fields


def _argument(argument: TensorTerms | Number | Scalar) -> tuple[object, ...]:
    if isinstance(argument, TensorTerms):
        return json.dumps(argument.role), 8, 0
    number = FORMATS[argument.dtype]
    if isinstance(argument, Number):
        return "nullptr", number.bits // 8, f"uint64_t({_code(argument.value)})"
    if argument.role in PARAMETERS:
        return "nullptr", number.bits // 8, _bits(number, argument.value)
    kind = {"f16": "_Float16", "f32": "float", "f64": "double", "i32": "int32_t"}[argument.dtype]
    return "nullptr", number.bits // 8, f'factor<{kind}>("--{argument.role}", request.{argument.role})'


def _real(formula: Real) -> str:
    if formula.args:
        return _OPERATIONS[formula.op].format(*map(_real, formula.args))
    return formula.name or repr(float(formula.number))


def _epilogue(terms: Terms) -> dict[str, str]:
    """Three expressions of `sum`, `c`, `m` and `n`."""
    given = {"C": real("c"), **{name: real(f"request.{name}") for name in ("alpha", "beta")}}
    for role, tensor in terms.tensors.items():
        if tensor.is_vector:
            at = "0" if tensor.shape[2].is_fixed else str(tensor.shape[2]).lower()
            given[role] = real(f'double(tensors.at("{role}").values[{at}])')
    numbers = [arg.value for arg in terms.args if isinstance(arg, Scalar) and arg.role in PARAMETERS]
    last = finished(real("sum"), given, (terms.activation, numbers) if terms.activation else None, None)
    return {"product": _real(product_of(given)), "addend": _real(addend_of(given)), "finished": _real(last)}


def _checks(terms: Terms, strides: Mapping[str, str]) -> Iterator[str]:
    """A formula is used only once its parameters are known to be in range."""
    for parameter, span in sorted(terms.ranges.items(), key=lambda item: item[0].name in strides):
        name = parameter.name
        value = _code(terms.formula(strides[name])) if name in strides else f"request.{name}"
        limits = f"{span[0]}, {span[-1]}, {span.step}, {json.dumps(described(span))}"
        yield f'const int64_t {name} = parameter("{name}", {value}, {limits});'
    for text, holds in terms.conditions:
        yield f"require(({_code(holds)}) != 0, {json.dumps(text)});"


def host_program(
    terms: Terms,
    strides: Mapping[str, str],
    size: tuple[int, int, int],
    batch: int,
    alpha: float,
    beta: float,
) -> str:
    """C++ source. `strides` gives all other parameters as formulas of M, N, K and the batch. The rest is what
    it launches if its command line says nothing."""
    template = Template(resources.files("ldsproof").joinpath("host.cpp.in").read_text("utf-8"))
    return template.substitute(
        kernel=json.dumps(terms.kernel),
        block=_code(tuple(terms.block)),
        lds_bytes=terms.lds_bytes,
        adds_to_d=json.dumps(terms.adds_to_d),
        argument_granule=ARGUMENT_GRANULE,
        request=_code((*size, batch, float(alpha), float(beta))),
        checks=_lines(_checks(terms, strides), "\n  "),
        grid=_code(tuple(terms.grid)),
        tensors=_lines(map(_tensor, terms.tensors.values())),
        arguments=_lines(map(_argument, terms.args)),
        **_epilogue(terms),
    )

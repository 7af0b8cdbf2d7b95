"""Launcher: an emitted kernel as a Python function of DLPack tensors."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Any

from ldsproof.audit.device import scalar_bytes
from ldsproof.audit.launch import OUTPUT_ROLES, Scalar
from ldsproof.emulator.formats import FORMATS
from ldsproof.errors import InputError
from ldsproof.launcher.binding import bind, reach_bytes
from ldsproof.launcher.dlpack import Borrowed, Form, borrow
from ldsproof.launcher.folder import read_folder
from ldsproof.launcher.hip import Module, find_runtime
from ldsproof.launcher.terms import ARGUMENT_GRANULE, POINTER_ALIGNMENT, Number, TensorTerms
from ldsproof.model.expr.evaluate import value_at
from ldsproof.support.files import File
from ldsproof.support.validation import blaming, integer, number

_REMEMBERED_SHAPES = 1024


class Launcher:
    """The kernel in a folder that `emit` wrote. `runtime` is the path of libamdhip64.so, if it must be named.

    It has been tested against a mock of the HIP runtime, and has not met a GPU.
    """

    def __init__(self, folder: File, *, runtime: File | None = None) -> None:
        self._image, self._terms = read_folder(Path(folder))
        self._runtime = runtime
        self._module: Module | None = None
        self._plan = lru_cache(_REMEMBERED_SHAPES)(self._planned)

    def __call__(
        self,
        A: Any,
        B: Any,
        D: Any,
        *,
        alpha: float = 1,
        beta: float = 0,
        stream: int | None = None,
        **others: Any,
    ) -> None:
        """D = alpha * A * B^T + beta * C. `others` are C, bias and the like, by their contract's roles,
        and the numbers activationAlpha and activationBeta.

        Without a `stream` the call waits for the kernel. Raises InputError unless the contract covers it.
        """
        terms = self._terms
        factors = self._factors({"alpha": alpha, "beta": beta, **others})
        others = {name: tensor for name, tensor in others.items() if name not in factors}
        with blaming("stream"):
            stream = None if stream is None else integer(0, (1 << 64) - 1)(stream)
        tensors = self._borrowed({"A": A, "B": B, "D": D, **others}, any(factors["beta"]), stream or 0)
        grid, numbers = self._plan(tuple((role, tensor.form) for role, tensor in tensors.items()))
        _check_memory(tensors)
        zeroed = _whole_span(tensors["D"]) if terms.adds_to_d else range(0)
        # A tensor that is not read still needs an address.
        addresses = {role: tensor.address for role, tensor in tensors.items() if all(tensor.form.shape)}
        arguments = b""
        for position, arg in enumerate(terms.args):
            if isinstance(arg, TensorTerms):
                field = addresses.get(arg.role, addresses["D"]).to_bytes(8, "little")
            else:
                field = numbers[position] if isinstance(arg, Number) else factors[str(arg.role)]
            arguments += bytes(-len(arguments) % len(field)) + field
        arguments += bytes(-len(arguments) % ARGUMENT_GRANULE)
        if self._module is None:  # not before now, when the tensors' library has loaded its runtime
            runtime = os.fspath(self._runtime or find_runtime())
            self._module = Module(runtime, self._image, terms.kernel, terms.target)
        self._module.launch(
            tensors["D"].device, [*grid, *terms.block], terms.lds_bytes, arguments, stream, zeroed
        )

    def _factors(self, values: Mapping[str, float]) -> dict[str, bytes]:
        factors = {}
        for arg in self._terms.args:
            if isinstance(arg, Scalar) and arg.role:
                with blaming(arg.role):
                    if arg.role not in values:
                        raise InputError("is missing")
                    factors[arg.role] = scalar_bytes(Scalar(arg.dtype, _factor(values[arg.role], arg.dtype)))
        return factors

    def _borrowed(self, given: Mapping[str, Any], reads_c: bool, stream: int) -> dict[str, Borrowed]:
        roles, tensors = self._terms.tensors, {}
        for role in given:
            if role not in roles:
                raise InputError(f"is no argument of this kernel, which takes {', '.join(roles)}", role)
        for role in roles:
            if role != "C" or reads_c:
                with blaming(role):
                    if given.get(role) is None:
                        raise InputError("is missing, and beta is not 0" if role == "C" else "is missing")
                    tensors[role] = borrow(given[role], stream)
        return tensors

    def _planned(self, forms: tuple[tuple[str, Form], ...]) -> tuple[list[int], dict[int, bytes]]:
        """The grid, and by position the arguments that follow from shapes and strides."""
        by_role = dict(forms)
        point = bind(self._terms, by_role | {"C": by_role.get("C", by_role["D"])})
        numbers = {
            position: scalar_bytes(Scalar(arg.dtype, value_at(arg.value, point)))
            for position, arg in enumerate(self._terms.args)
            if isinstance(arg, Number)
        }
        return [value_at(size, point) for size in self._terms.grid], numbers


def _factor(given: object, dtype: str) -> float:
    kind, value = FORMATS[dtype], number(given) + 0.0  # the sum has no negative zero
    if not kind.is_float and not value.is_integer():
        raise InputError(f"is {value}, but this kernel sums integers")
    if not abs(value) <= (float(kind.limits.max) if kind.is_float else (1 << kind.bits - 1) - 1):
        raise InputError(f"{value} does not fit {dtype}")
    return value


def _span(tensor: Borrowed) -> range:
    return range(tensor.address, tensor.address + reach_bytes(tensor.form))


def _whole_span(result: Borrowed) -> range:
    if 8 * len(span := _span(result)) != prod(result.form.shape) * result.form.item_bits:
        raise InputError("has gaps, but a kernel that splits K needs it cleared in one piece", "D")
    return span


def _check_memory(tensors: Mapping[str, Borrowed]) -> None:
    device = tensors["D"].device
    spans = {role: _span(t) for role, t in tensors.items()}
    for role, tensor in tensors.items():
        span = spans[role]
        if tensor.device != device:
            raise InputError(f"lies on device {tensor.device}, but D on device {device}", role)
        if span and (span.start % POINTER_ALIGNMENT or not span.start):
            needed = f"a positive multiple of {POINTER_ALIGNMENT}"
            raise InputError(f"starts at {span.start:#x}, but the contract needs {needed}", role)
        if role not in OUTPUT_ROLES:
            continue
        if not tensor.is_writable:
            raise InputError("is read-only, or its library handed over a copy", role)
        for other, theirs in spans.items():
            if other != role and max(span.start, theirs.start) < min(span.stop, theirs.stop):
                raise InputError(f"overlaps {other}, but the contract needs them apart", role)

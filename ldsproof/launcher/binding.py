"""Finds the values of a contract's parameters from the shapes and strides of the tensors in a call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ldsproof.emulator.formats import FORMATS
from ldsproof.errors import InputError
from ldsproof.launcher.dlpack import Form
from ldsproof.launcher.terms import Digit, TensorTerms, Terms
from ldsproof.model.expr import ONE, Index
from ldsproof.model.expr.evaluate import value_at
from ldsproof.model.rounding import ceil_div, round_up
from ldsproof.support.validation import blaming

# What may stand for a type that few libraries have.
_STAND_INS = {"xf32": "f32", **dict.fromkeys(("fp4", "fp6", "bf6", "e8m0"), "u8")}


class Axis(NamedTuple):
    """One axis of a tensor, in elements, and what the contract says of it. With no stride, any will do."""

    size: int
    stride: int | None
    terms: Digit


def bind(terms: Terms, forms: Mapping[str, Form]) -> dict[Index, int]:
    """The launch of the contract that has these tensors. Raises InputError if there is none."""
    point: dict[Index, int] = {}
    axes: dict[str, list[Axis]] = {}
    for role in sorted(forms, key=lambda role: role != "D"):  # D says how large the batch is
        with blaming(role):
            axes[role] = _axes(terms.tensors[role], forms[role], axes["D"][0].size if axes else None)
            for axis in axes[role]:
                _learn(terms, point, axis.terms.size, axis.size)
    for role, found in axes.items():
        with blaming(role):
            _check_shape(found, point)
            for position, axis in enumerate(found):
                if axis.stride is not None:
                    _learn(terms, point, axis.terms.stride, axis.stride)
                    _check_stride(found, position, point)
    _choose_the_rest(terms, point, axes)
    terms.check_conditions(point)
    return point


def reach_bytes(form: Form) -> int:
    """From the first element to the end of the last."""
    items = 1 + sum((size - 1) * stride for size, stride in zip(form.shape, form.strides, strict=True))
    return ceil_div(items * form.item_bits, 8) if all(form.shape) else 0


def _axes(tensor: TensorTerms, form: Form, batch: int | None) -> list[Axis]:
    """The batch, and then an axis for each digit of the rows and of the columns, most significant first."""
    if form.dtype not in (tensor.dtype, _STAND_INS.get(tensor.dtype)):
        raise InputError(f"holds {form.dtype}, but the kernel takes {tensor.dtype}")
    digits = [digit for dimension in tensor.digits for digit in reversed(dimension)]
    if tensor.is_vector:
        return _of_vector(form, digits[0], digits[-1])
    if len(form.shape) not in (len(digits) - 1, len(digits)):
        sizes, strides = (_listed(column) for column in zip(*digits[1:], strict=True))
        raise InputError(
            f"has {len(form.shape)} axes, but the kernel takes the shape {sizes} with the strides {strides}, "
            "and optionally a batch in front"
        )
    given = [(1, 0), *zip(form.shape, form.strides, strict=True)][-len(digits) :]
    if batch is not None and given[0][0] == 1:  # one matrix serves the whole batch
        given[0] = batch, 0
    bits, axes = FORMATS[tensor.dtype].bits, []
    for (size, stride), digit in zip(given, digits, strict=True):
        matters = size > 1 and all(form.shape)
        if digit.stride is ONE:  # the elements of an item lie along this axis
            size = _elements(size, form.item_bits, bits)
        elif matters:
            stride = _elements(stride, form.item_bits, bits)
        axes.append(Axis(size, stride if matters else None, digit))
    if form.item_bits != bits and not any(digit.stride is ONE for digit in digits):
        raise InputError(f"has items of {form.item_bits} bits, but the kernel takes single elements")
    return axes


def _of_vector(form: Form, batch: Digit, length: Digit) -> list[Axis]:
    if len(form.shape) > 1:
        raise InputError(f"has {len(form.shape)} axes, but the kernel takes the shape ({length.size})")
    size, stride = (*form.shape, 1)[0], (*form.strides, 1)[0]
    return [Axis(1, None, batch), Axis(size, stride if size > 1 else None, length)]


def _elements(items: int, item_bits: int, bits: int) -> int:
    if items * item_bits % bits:
        raise InputError(f"{items} items of {item_bits} bits are no whole number of {bits}-bit elements")
    return items * item_bits // bits


def _listed(items: tuple[object, ...] | list[object]) -> str:
    return f"({', '.join(map(str, items))})"


def _multiple(formula: Index) -> tuple[int, Index] | None:
    """The factor and the parameter, if the formula is their product."""
    parts, constant = ((), 0) if formula.is_fixed else formula.linear()
    return parts[0] if len(parts) == 1 and not constant and parts[0][1].op == "var" else None


def _learn(terms: Terms, point: dict[Index, int], formula: Index, value: int) -> None:
    if (multiple := _multiple(formula)) and multiple[1] not in point:
        factor, parameter = multiple
        terms.check_range(parameter, value // factor)
        point[parameter] = value // factor


def _check_shape(axes: list[Axis], point: Mapping[Index, int]) -> None:
    shown = axes[axes[0].size == value_at(axes[0].terms.size, point) :]
    found, needed = [axis.size for axis in shown], [value_at(axis.terms.size, point) for axis in shown]
    if found != needed:
        formulas = _listed([axis.terms.size for axis in shown])
        raise InputError(
            f"has {tuple(found)} elements, but the other tensors make {formulas} {tuple(needed)}"
        )


def _check_stride(axes: list[Axis], position: int, point: Mapping[Index, int]) -> None:
    size, stride, terms = axes[position]
    if stride != value_at(terms.stride, point):
        needed = _listed([axis.terms.stride for axis in axes[1:]])
        raise InputError(
            f"axis {position - len(axes)}, of {size} elements, has the stride {stride}, "
            f"but the kernel takes the strides {needed}"
        )


def _choose_the_rest(terms: Terms, point: dict[Index, int], axes: Mapping[str, list[Axis]]) -> None:
    """A stride that is never taken is as small as the contract allows, or else steps over the other axes."""
    free = {parameter: span for parameter, span in terms.ranges.items() if parameter not in point}
    point |= {parameter: span[0] for parameter, span in free.items()}
    for _, *matrix in axes.values():
        for axis in matrix:
            if not (multiple := _multiple(axis.terms.stride)) or multiple[1] not in free:
                continue
            factor, parameter = multiple
            if all(value_at(holds, point) for _, holds in terms.conditions if parameter in holds.variables):
                continue
            reach = max(a.size * value_at(a.terms.stride, point) for a in matrix if a is not axis)
            point[parameter] = max(round_up(ceil_div(reach, factor), free[parameter].step), point[parameter])
            terms.check_range(parameter, point[parameter])

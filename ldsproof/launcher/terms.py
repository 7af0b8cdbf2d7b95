"""The terms of a contract, as a host needs them: it has values, and asks whether they are covered."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ldsproof.audit.launch import Scalar
from ldsproof.emit.inputs import LOAD_BYTES
from ldsproof.emulator.formats import native_format
from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs.formula import parse_formula
from ldsproof.model.epilogue import PARAMETERS
from ldsproof.model.expr import ONE, ZERO, Index, by_name, index, variable
from ldsproof.model.expr.evaluate import value_at

POINTER_ALIGNMENT = 256  # of every contract
ARGUMENT_GRANULE = LOAD_BYTES  # a kernel declares, and the runtime may read, a multiple of so many bytes


class Digit(NamedTuple):
    size: Index
    stride: Index


@dataclass(frozen=True)
class TensorTerms:
    """`shape` is (batch, rows, columns), and each of them has digits, least significant first.
    A vector, such as the bias, is one row."""

    role: str
    dtype: str
    shape: tuple[Index, ...]
    digits: tuple[tuple[Digit, ...], ...]
    is_sparse: bool = False
    is_vector: bool = False


@dataclass(frozen=True)
class Number:
    """An argument that follows from the parameters."""

    dtype: str
    value: Index


class Condition(NamedTuple):
    text: str
    holds: Index


class Terms:
    """Each parameter is a variable of its own name. A formula means something only within their `ranges`.

    A `Scalar` among the `args` is alpha, beta or a parameter of the activation, which may have any value:
    the emitter's hinted proof leaves them free. Its role is its name.
    """

    def __init__(self, document: Mapping[str, Any]) -> None:
        self.kernel: str = document["kernel"]
        self.target: str = document["target"]
        self.block: list[int] = document["block"]
        self.lds_bytes: int = document["lds_bytes"]
        self.ranges = {
            variable(name, span["max"] - span["min"] + 1, span["min"]): range(
                span["min"], span["max"] + 1, span.get("step", 1)
            )
            for name, span in document["parameters"].items()
        }
        self._names = dict(zip(document["parameters"], self.ranges, strict=True))
        self.conditions = [Condition(text, self.formula(text)) for text in _clauses(document["assume"])]
        self.activation: str = document.get("activation", [""])[0]
        self.adds_to_d = any("fill" in arg for arg in document["args"])  # which must hold zeros
        self.grid = [self.formula(size) for size in document["grid"]]
        self.args = [self._argument(arg) for arg in document["args"]]
        self.tensors = {arg.role: arg for arg in self.args if isinstance(arg, TensorTerms)}

    def formula(self, text: str | int) -> Index:
        return parse_formula(text, self._names) if isinstance(text, str) else index(text)

    def _argument(self, arg: Mapping[str, Any]) -> TensorTerms | Number | Scalar:
        if "offset" in arg or not arg.keys() & {"value", "shape"}:
            raise Unsupported(f"{arg['name']}: only tensors and numbers can be passed, one after the other")
        if "value" in arg and ("role" in arg or arg["name"] in PARAMETERS):
            return Scalar(arg["dtype"], arg["value"], arg["name"])
        if "value" in arg:
            return Number(arg["dtype"], self.formula(arg["value"]))
        if len(arg["shape"]) < 3:
            shape = ONE, ONE, self.formula(arg["shape"][0])
            digits = (Digit(ONE, ZERO),), (Digit(ONE, ZERO),), (Digit(shape[2], ONE),)
            return TensorTerms(arg["role"], arg["dtype"], shape, digits, is_vector=True)
        tiling = arg.get("tiling") or [[digit] for digit in zip(arg["shape"], arg["strides"], strict=True)]
        return TensorTerms(
            arg["role"],
            native_format(arg["dtype"], self.target),
            tuple(map(self.formula, arg["shape"])),
            tuple(tuple(Digit(*map(self.formula, digit)) for digit in digits) for digits in tiling),
            arg.get("sparse", False),
        )

    def check_range(self, parameter: Index, value: int) -> None:
        span = self.ranges[parameter]
        if value not in span:
            raise InputError(f"{parameter.name} is {value}, but the contract needs {described(span)}")

    def check_conditions(self, point: Mapping[Index, int]) -> None:
        for text, holds in reversed(self.conditions):  # those of D first, which may stand in for C
            if not value_at(holds, point):
                values = ", ".join(f"{v.name} is {point[v]}" for v in by_name(holds.variables))
                raise InputError(f"the contract needs {text}, but {values}")


def described(span: range) -> str:
    return f"{f'a multiple of {span.step}' if span.step > 1 else 'a value'} from {span[0]} to {span[-1]}"


def _clauses(text: str) -> Iterator[str]:
    tree = ast.parse(text, mode="eval").body
    is_conjunction = isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)
    return map(ast.unparse, tree.values if isinstance(tree, ast.BoolOp) and is_conjunction else [tree])

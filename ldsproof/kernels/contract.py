"""A contract: a launch file whose sizes, strides and values are formulas of its `parameters`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from math import gcd, lcm
from typing import Any

from ldsproof.asm.program import Program
from ldsproof.asm.source import declared_arguments
from ldsproof.audit.device import pointer_of, scalar_bytes
from ldsproof.audit.fit import check_fit, lds_bytes
from ldsproof.audit.launch import OUTPUT_ROLES, Launch, Pointer, Scalar, Tensor, Workspace, size_of
from ldsproof.audit.launch_file import parse_launch
from ldsproof.audit.tensor import GRANULE_BITS
from ldsproof.emulator.formats import FORMATS, native_format
from ldsproof.errors import InputError, Unsupported
from ldsproof.inputs.formula import truth
from ldsproof.inputs.layout_file_section import Section
from ldsproof.inputs.parameters import read_parameters
from ldsproof.kernels.family import Document, Pinned, Values
from ldsproof.kernels.result import result_under
from ldsproof.model.expr import Index, index, maximum, total
from ldsproof.model.expr.evaluate import value_at
from ldsproof.model.rounding import round_up
from ldsproof.prove.engine.solver import Undecided
from ldsproof.prove.kernel.formulas import as_term, parameter
from ldsproof.prove.kernel.oracle import Oracle
from ldsproof.prove.lift.launches import SEGMENTS, Launches, Region, Workgroup
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.rewrite import symbols_in
from ldsproof.prove.lift.terms import ZERO, Term, call, const, eq, join, resize, ult
from ldsproof.support.validation import in_file, whole

_MOST_PARAMETERS, _LARGEST = 32, 1 << 40
_FORMULA_KEYS = ("shape", "strides", "tiling", "parts", "value", "bytes")
_SEGMENT_BYTES = 64
_FLOAT_WORDS = ("nan", "inf", "-inf")
_MODEST = (2, 16, 256, 1 << 16, 1 << 64)  # steps above a parameter's least value


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(item, function) for key, item in value.items()}
    return [_mapped(item, function) for item in value] if isinstance(value, list | tuple) else function(value)


def pointer(position: int) -> Term:
    """Any multiple of 256 in the lower half of the address space, but for its first and last 4 GiB."""
    low = call(Symbol("pointer", key=(position, 0), ones=-256))
    return join(low, call(Symbol("pointer", key=(position, 1), lo=1, hi=0x7000, ones=0x7FFF)))


class Contract:
    """`template` is the document with an `Index` for each formula, and `example` one of its launches."""

    def __init__(self, program: Program, document: Mapping[str, Any], file: str, budget: int) -> None:
        self.file, self._program = file, program
        with in_file(file):
            top = Section({key: value for key, value in document.items() if key in ("parameters", "assume")})
            self.parameters, self.given = read_parameters(
                top.section("parameters"), {}, _MOST_PARAMETERS, _LARGEST
            )
            if "assume" in top:
                self.given &= truth(top.formula("assume", self.parameters))
            self.template = dict(self._template(document))
            self.variables = sorted({v for f in self.parameters.values() for v in f.variables}, key=str)
            self._facts = (*(~eq(as_term(part), 0) for part in _conjuncts(self.given)), *self._ranges())
            self.example = parse_launch(self.at(self._least(budget)), file)
        check_fit(program, self.example)

    def _template(self, document: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in document.items():
            if key == "args" and isinstance(value, list):
                yield key, [self._argument(arg, f"args[{n}]") for n, arg in enumerate(value)]
            elif key not in ("parameters", "assume", "workgroups"):
                yield key, self._formulas(value, key) if key == "grid" else value

    def _argument(self, arg: Any, path: str) -> Any:
        if not isinstance(arg, Mapping):
            return arg
        return {k: self._formulas(v, f"{path}.{k}") if k in _FORMULA_KEYS else v for k, v in arg.items()}

    def _formulas(self, value: Any, path: str) -> Any:
        if isinstance(value, list):
            return [self._formulas(item, f"{path}[{n}]") for n, item in enumerate(value)]
        if not isinstance(value, str) or _is_float(value):
            number = None if path.endswith(".value") else whole(value)  # also "64" and 64.0
            return value if number is None else number
        return Section({path: value}).formula(path, self.parameters)

    @property
    def _grid_formulas(self) -> list[Index]:
        grid = self.template.get("grid")
        return [size for size in grid if isinstance(size, Index)] if isinstance(grid, list) else []

    def _ranges(self) -> Iterator[Term]:
        """A grid has at least one workgroup along each axis."""
        for size in self._grid_formulas:
            if size.lo < 1 or size.hi >> 32:
                yield ult(as_term(size) - 1, (1 << 32) - 1)

    def _least(self, budget: int) -> dict[Index, int]:
        least, sizes = {variable: variable.lo for variable in self.variables}, self._grid_formulas
        if value_at(self.given, least) and all(value_at(size, least) > 0 for size in sizes):
            return least
        oracle = Oracle(Workgroup(self._program, Launches((1, 1, 1), 0, facts=self._facts)), {}, budget)
        for most in _MODEST:
            try:
                found = oracle.example(
                    [ult(symbol, min(most, symbol.hi + 1)) for symbol in self.unknowns()], self.unknowns()
                )
            except Undecided:
                raise Unsupported(f"{self.file}: no launch was found that meets the contract") from None
            if found is not None:
                return self._point(dict(zip(self.unknowns(), found, strict=True)))
        raise InputError(
            "no launch meets it: no values of the parameters make this true",
            "assume" if self.given.lo == 0 else "grid",
        )

    def _point(self, values: Values) -> dict[Index, int]:
        return {variable: variable.lo + values.get(parameter(variable), 0) for variable in self.variables}

    def at(self, point: Mapping[Index, int]) -> Document:
        document: Document = _mapped(
            self.template, lambda v: value_at(v, point) if isinstance(v, Index) else v
        )
        return document

    @cached_property
    def launches(self) -> Launches:
        example = self.example
        grid = [*self.template["grid"], 1, 1][:3]
        sizes = tuple(resize(as_term(index(size)), 32) for size in grid)
        size, regions = lds_bytes(self._program, example), tuple(self._regions())
        return Launches(
            example.block,
            size,
            sizes,
            dict(self._words(example)),
            self._facts,
            example.cluster,
            regions,
            result_under(example, regions) if example.is_gemm else None,
            example.narrows_inputs,
        )

    def _regions(self) -> Iterator[Region]:
        example, program = self.example, self._program
        ends = [start + size_of(arg) for start, arg in zip(example.starts, example.args, strict=True)]
        ends += [arg[".offset"] + arg[".size"] for arg in declared_arguments(program.metadata, program.file)]
        sizes = round_up(max(1, program.setting("kernarg_size"), *ends), _SEGMENT_BYTES), _SEGMENT_BYTES
        for halves, size in zip(SEGMENTS.values(), sizes, strict=True):
            yield Region(join(*halves), const(size, 64), False)
        for position, (arg, given) in enumerate(zip(example.args, self.template["args"], strict=True)):
            if isinstance(arg, Workspace):
                yield Region(pointer(position), as_term(index(given["bytes"])), True)
            elif isinstance(arg, Tensor):
                native = replace(arg, dtype=native_format(arg.dtype, program.target))
                yield _tensor_region(pointer(position), _as_matrix(given, arg.role), native)

    def _words(self, example: Launch) -> Iterator[tuple[int, Term]]:
        """Bytes that the contract does not name are 0, as they are in a launch."""
        words = dict.fromkeys(range(0, self._program.setting("kernarg_size") + 64, 4), ZERO)
        for position, (start, arg) in enumerate(zip(example.starts, example.args, strict=True)):
            value, size = self.value_of(position), size_of(arg)
            for offset in range(start & -4, start + size, 4):
                bits = value >> 8 * (offset - start) if offset >= start else value << 8 * (start - offset)
                words[offset] = words.get(offset, ZERO) + resize(bits, 32)
        declared = declared_arguments(self._program.metadata, self._program.file)
        hidden = {
            offset
            for arg in declared
            if str(arg.get(".value_kind")).startswith("hidden")
            for offset in range(arg[".offset"] & -4, arg[".offset"] + arg[".size"], 4)
        }
        named = {
            offset
            for start, arg in zip(example.starts, example.args, strict=True)
            for offset in range(start & -4, start + size_of(arg), 4)
        }
        return ((offset, word) for offset, word in words.items() if offset in named or offset not in hidden)

    def value_of(self, position: int) -> Term:
        """An argument's bits, in 64."""
        arg, given = self.example.args[position], self.template["args"][position].get("value")
        if isinstance(arg, Pointer):
            low, high = SEGMENTS["kernarg_segment_ptr"]
            return join(low + arg.offset, high)
        if not isinstance(arg, Scalar):
            return pointer(position)
        kind = FORMATS[arg.dtype]
        if isinstance(given, Index) and kind.is_float and not given.is_fixed:
            raise InputError(
                "a float cannot be a formula of parameters", f"args[{position}].value", self.file
            )
        if isinstance(given, Index) and not kind.is_float:
            return as_term(given) & (1 << kind.bits) - 1
        return const(int.from_bytes(scalar_bytes(arg), "little"), 64)

    @property
    def parameter_terms(self) -> list[Term]:
        return [as_term(formula) for formula in self.parameters.values() if formula.lo >= 0]

    def name_of(self, symbol: Term) -> None:
        """A parameter's symbol counts its steps, which would only confuse."""

    def unknowns(self) -> list[Term]:
        return [parameter(variable) for variable in self.variables]

    def pointers(self, conditions: Sequence[Term]) -> tuple[Pinned, list[int]]:
        symbols = [symbol for symbol in symbols_in(conditions) if symbol.value.name == "pointer"]
        pinned = {symbol: (pointer_of(symbol.value.key[0]), symbol.value.key[1]) for symbol in symbols}
        return pinned, [pointer_of(n) for n, arg in enumerate(self.template["args"]) if "bytes" in arg]

    def document(self, values: Values, spare: int) -> tuple[Document, dict[int, int]]:
        """A pointer's low word is the solution's, which may put a 4 GiB boundary inside the tensor."""
        document, workspaces = self.at(self._point(values)), {}
        for position, arg in enumerate(document["args"]):
            low = values.get(call(Symbol("pointer", key=(position, 0), ones=-256)))
            if low is not None and low != pointer_of(position) % (1 << 32):
                arg["straddle"] = -low % (1 << 32)
            if "bytes" in arg:
                workspaces[pointer_of(position, arg.get("straddle"))] = position
        named = {name: value_at(formula, self._point(values)) for name, formula in self.parameters.items()}
        return {**document, **({"at": named} if named else {})}, workspaces


def _conjuncts(condition: Index) -> Iterator[Index]:
    if condition.op == "and" and all(arg.lo >= 0 and arg.hi <= 1 for arg in condition.args):
        for arg in condition.args:
            yield from _conjuncts(arg)
    else:
        yield condition


def _as_matrix(given: Mapping[str, Any], role: str) -> Mapping[str, Any]:
    """A vector is a row, but the scales of an operand are a column."""
    if len(given["shape"]) > 1 or "tiling" in given:
        return given
    order = -1 if role in ("scaleA", "scaleB") else 1
    return {
        **given,
        "shape": [1, *given["shape"]][::order],
        "strides": [0, *given.get("strides", [1])][::order],
    }


def _digits(given: Mapping[str, Any]) -> list[tuple[Index, Index]]:
    plain = zip(given["shape"], given.get("strides", [1]), strict=False)
    digits = [digit for axis in given["tiling"] for digit in axis] if "tiling" in given else plain
    parts = [given["parts"]] if "parts" in given else []
    return [(index(size), index(stride)) for size, stride in (*digits, *parts)]


def _tensor_region(start: Term, given: Mapping[str, Any], tensor: Tensor) -> Region:
    bits, pairs, shape = FORMATS[tensor.dtype].bits, _digits(given), [*map(index, given["shape"])]
    per_byte = 8 // gcd(bits, 8)
    dimensions = [(extent, stride * (bits * per_byte // 8)) for extent, stride in pairs]
    is_matrix = len(shape) in (2, 3) and not given.keys() & {"parts", "block"}
    is_matrix &= len(pairs) != len(shape) or [size for size, _ in pairs] == shape
    return Region(
        start,
        as_term(_tensor_bytes(given, tensor)),
        tensor.role in OUTPUT_ROLES,
        tuple((as_term(extent), as_term(stride)) for extent, stride in dimensions),
        tensor.role,
        tensor.dtype,
        bits // 8,
        tuple(map(as_term, shape)) if is_matrix else (),
        tuple(map(len, given["tiling"])) if "tiling" in given else (1,) * len(shape),
        per_byte,
        tensor.is_sparse,
    )


def _tensor_bytes(given: Mapping[str, Any], tensor: Tensor) -> Index:
    """As `Tensor.size_bytes`: whole pitches, in whole granules."""
    pairs = _digits(given)
    span = reduce(
        maximum,
        (size * stride for size, stride in pairs),
        1 + total((size - 1) * stride for size, stride in pairs),
    )
    bits = FORMATS[tensor.dtype].bits
    granule = lcm(bits, GRANULE_BITS)
    return (span * bits + granule - 1) // granule * (granule // 8)


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return not text.strip().isidentifier() or text.strip().lower() in _FLOAT_WORDS

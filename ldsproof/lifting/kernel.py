"""One kernel, lifted: its tensors, their formulas, and what could not be put into one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from keyword import iskeyword

import numpy as np

from ldsproof.asm.cfg import Code
from ldsproof.asm.program import Program
from ldsproof.asm.source import declared_arguments
from ldsproof.kernels.contract import Contract
from ldsproof.kernels.request import KernelOptions
from ldsproof.kernels.scope import family_of
from ldsproof.lifting.dataflow import Dataflow
from ldsproof.lifting.expressions import as_formula
from ldsproof.lifting.fit import counters
from ldsproof.lifting.issues import Issue, issues_of
from ldsproof.lifting.sources import Load, Sources
from ldsproof.lifting.tensors import NO_TENSOR, LiftedTensor, Series, tensors_of
from ldsproof.model.expr import Index, index
from ldsproof.model.formulas import ADDRESS
from ldsproof.model.layout import REGISTER, toggle_mask
from ldsproof.model.product import ROLES, Threads
from ldsproof.prove.kernel.study import Study
from ldsproof.prove.lift.plan import Plan
from ldsproof.prove.verdict import Options

TENSOR_OF_ROLE = {role: name for name, role in ROLES.items()}
# Not one of the names that formulas have of their own.
_USABLE_NAME = re.compile(
    r"(?!(wave|lane|turn|load|address|lds|[ijuvwz])$|arg_|workgroup)[A-Za-z_]\w{0,47}", re.ASCII
)


class LiftedKernel:
    def __init__(self, name: str, program: Program, given: KernelOptions) -> None:
        self.name, self.program, self.code, options = name, program, Code(program), Options()
        self.given = given
        self.family, _ = family_of(program, given, options.budget)
        launches = self.family.launches
        self.study = Study(Plan(self.code), launches, options)
        self.threads = Threads(self.study.group.waves, program.lanes)
        self._names = self._argument_names()
        issues, self._others = issues_of(self.study)
        self.dataflow = Dataflow(self.code)
        loads = {load for issue in issues if issue.is_write and (load := self._load(issue))}
        self._sources = Sources(self.code, launches, self._names, loads)
        self._pointer = cache(self._sources.pointer)
        self.tensors = tensors_of(issues, self._source, self.threads)

    def _argument_names(self) -> dict[int, str]:
        """A launch's roles, its names, and those of the metadata. No two arguments get the same."""
        declared = declared_arguments(self.program.metadata, self.program.file)
        names = {int(arg[".offset"]): arg.get(".name") for arg in declared}
        roles: dict[int, str] = {}
        if isinstance(self.family, Contract):
            launch = self.family.example
            for start, arg, given in zip(
                launch.starts, launch.args, self.family.template["args"], strict=True
            ):
                value = given.get("value")
                parameter = next((n for n, f in self.family.parameters.items() if f is value), None)
                names[start] = given.get("name") or names.get(start) or parameter
                roles |= {start: TENSOR_OF_ROLE.get(arg.role, arg.role)} if arg.role else {}
        found: dict[str, int] = {}
        for offset, name in (*roles.items(), *(pair for pair in names.items() if pair[0] not in roles)):
            if isinstance(name, str) and _USABLE_NAME.fullmatch(name) and not iskeyword(name):
                found.setdefault(name, offset)
        return {offset: name for name, offset in found.items()}

    def _load(self, write: Issue) -> Load | None:
        statement = self.dataflow.load_of(write.statement, write.operand)
        return None if statement is None else (statement, write.wave)

    def _source(self, write: Issue) -> str | None:
        if (load := self._load(write)) is None and self.dataflow.stores_constant(write.statement):
            return None
        offset = None if load is None else self._pointer(load)
        return NO_TENSOR if offset is None else self._names.get(offset, f"arg_{offset}")

    def at(self, statements: Iterable[int]) -> str:
        first, *others = dict.fromkeys(statements)
        return self.study.evidence.at(first) + (f" and {len(others)} more" if others else "")

    def where(self, series: Series) -> str:
        return self.at(issue.statement for row in series.issues for issue in row)

    @property
    def gaps(self) -> list[str]:
        """Why the tensors may not have every access of the kernel."""
        gaps = [f"not every path was followed: {self.study.gap[1]}"] if self.study.gap else []
        return gaps + ([f"{self.at(self._others)}: a layout has no such instruction"] if self._others else [])

    def address(self, series: Series) -> Index | None:
        if series.first.moving is None or series.address is None:
            return series.address
        moving = as_formula(series.first.moving, self.threads, self._names)
        return None if moving is None else (moving + series.address) % (1 << 32)

    def _global_offset(self, series: Series) -> Index | None:
        """Where loads and stores do not pair off, the loads have a counter of their own."""
        rows = [tuple(map(self._load, row)) for row in series.issues]
        distinct = list(dict.fromkeys(rows))
        loads = [load for row in distinct for load in row if load]
        if len(loads) < len(distinct) * self.threads.waves:
            return None
        own = series.counters if len(distinct) == len(rows) else counters([len(distinct)], "load")
        wanted = series.active[[rows.index(row) for row in distinct]]
        return self._sources.offsets(loads, series.variables(own), wanted)

    def _formulas(self, tensor: LiftedTensor) -> Iterator[tuple[str, Index | None, Series]]:
        for role, suffix, series in tensor.named():
            yield f"{role}_address{suffix}", self.address(series), series
            if not series.active.all():
                yield f"{role}_active{suffix}", series.condition, series
            if role == "write" and tensor.name != NO_TENSOR:
                yield f"global_offset{suffix}", self._global_offset(series), series

    @cached_property
    def _listed(self) -> tuple[dict[str, dict[str, Index]], list[str]]:
        formulas, missing = {tensor.name: dict[str, Index]() for tensor in self.tensors}, []
        for tensor in self.tensors:
            own = formulas[tensor.name]
            for name, formula, series in self._formulas(tensor):
                if formula is None:
                    missing.append(
                        f"{tensor.name}.{name}: no short formula was found for {self.where(series)}"
                    )
                else:
                    own[name] = formula
            if tensor.buffers == 2:
                own["swap_mask"] = _swap_mask(tensor)
            if tensor.buffers > 1:
                own |= {"buffers": index(tensor.buffers), "buffer_stride": index(tensor.stride)}
        return {name: own for name, own in formulas.items() if own}, missing

    @property
    def formulas(self) -> dict[str, dict[str, Index]]:
        return self._listed[0]

    @property
    def not_lifted(self) -> list[str]:
        return [*self.gaps, *self._listed[1]]


def _swap_mask(tensor: LiftedTensor) -> Index:
    first = np.concatenate([each.addresses[each.active] for each in tensor.fixed])
    masks = np.unique(first ^ first + tensor.stride)
    return index(int(masks[0])) if len(masks) == 1 else toggle_mask(tensor.stride).subs({REGISTER: ADDRESS})

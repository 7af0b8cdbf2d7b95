"""The launches that a proof covers, and the state in which their waves start."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from ldsproof.asm.controls import hardware_field
from ldsproof.asm.entry import entry_registers, workgroup_axes
from ldsproof.asm.operands import EXEC, FIRST_TTMP, Instruction
from ldsproof.asm.program import Program
from ldsproof.asm.source import MAX_KERNARG_BYTES, declared_arguments
from ldsproof.model.reals import Result
from ldsproof.model.rounding import ceil_div
from ldsproof.prove.lift.nodes import BY_LANE, BY_WAVE, Symbol
from ldsproof.prove.lift.rewrite import symbols_in
from ldsproof.prove.lift.terms import (
    FALSE,
    TRUE,
    ZERO,
    Term,
    apply,
    ballot,
    call,
    const,
    linear,
    resize,
    ult,
    weighted,
)

_ROUNDING_BITS, _DENORMAL_BITS = 0x3, 0xF0  # of MODE
MOST_TURNS = 1 << 62  # of a loop
MOST_WORKGROUPS = ((1 << 32) - 1, 1 << 16, 1 << 16)
# The two segments that the runtime fills. Neither crosses a 4 GiB boundary.
SEGMENTS = {
    name: (
        call(Symbol(name, key=(0,), hi=(1 << 32) - 2 * MAX_KERNARG_BYTES, ones=-16)),
        call(Symbol(name, key=(1,), ones=0xFFFF)),
    )
    for name in ("kernarg_segment_ptr", "dispatch_ptr")
}
FREE_GRID = tuple(call(Symbol("grid", key=(n,), lo=1, hi=most)) for n, most in enumerate(MOST_WORKGROUPS))


class Region(NamedTuple):
    """Global memory that a kernel is given."""

    start: Term
    size: Term
    is_writable: bool
    dimensions: tuple[tuple[Term, Term], ...] = ()  # of a tensor: each extent, and its stride in bytes
    role: str = ""
    dtype: str = ""
    element_bytes: int = 0  # if a store must keep to whole elements
    shape: tuple[Term, ...] = ()  # its batches if it has any, rows and columns; none if it is no such matrix
    digits: tuple[int, ...] = ()  # how many of the dimensions make up each of those
    per_byte: int = 1  # strides count parts of a byte, if an element is no whole number of bytes
    is_sparse: bool = False

    def is_named_in(self, address: Term) -> bool:
        return set(symbols_in([address])).issuperset(symbols_in([self.start]))

    @property
    def is_plain(self) -> bool:
        return bool(self.shape) and len(self.shape) == len(self.dimensions)


class Coordinate(NamedTuple):
    number: Term
    total: Term


@dataclass(frozen=True)
class Launches:
    """Any argument that `arguments` does not give, by the byte offset of its dword, may have any value."""

    block: tuple[int, int, int]
    lds_bytes: int
    grid: tuple[Term, ...] = FREE_GRID
    arguments: Mapping[int, Term] = field(default_factory=dict)
    facts: tuple[Term, ...] = ()
    cluster: tuple[int, int, int] | None = None  # None for any
    regions: tuple[Region, ...] = ()  # none if nothing is known of global memory
    result: Result | None = None  # of a GEMM
    narrows_inputs: bool = False  # whether A and B may be rounded to a shorter type
    tiles: tuple[Coordinate, ...] = ()  # in place of the grid's axes
    aliases: Mapping[Term, Term] = field(default_factory=dict)  # how the kernel works out their numbers
    hints: dict[int, Term] = field(default_factory=dict)  # what a statement gave on some path; only a guess

    def workgroup(self, axis: int) -> Term:
        return call(Symbol("workgroup", key=(axis,), hi=self.grid[axis].hi - 1))

    @property
    def _axes(self) -> tuple[Coordinate, ...]:
        return tuple(Coordinate(self.workgroup(axis), size) for axis, size in enumerate(self.grid))

    @property
    def coordinates(self) -> tuple[Coordinate, ...]:
        """One workgroup has each set of their numbers."""
        return self.tiles or self._axes

    @property
    def premises(self) -> list[Term]:
        return [*self.facts, *(ult(*each) for each in dict.fromkeys(self._axes + self.tiles))]


class Workgroup:
    """The threads of any one workgroup of those launches, and the source of new symbols."""

    def __init__(self, program: Program, launches: Launches) -> None:
        self.program, self.launches, self.lanes = program, launches, program.lanes
        self.waves = ceil_div(prod(launches.block), self.lanes)
        self.wave, self.lane = const(np.arange(self.waves)[:, None]), const(np.arange(self.lanes))
        self._serial, self.most_turns = 0, MOST_TURNS
        self.carries: dict[
            tuple[bool, Term, Term], tuple[Term, Term]
        ] = {}  # the words that each carry came from
        self.aliases = dict(launches.aliases)  # results that have a simpler name
        self.rules_out: Callable[[Sequence[Term]], bool] = lambda _: False  # a solver's help, if there is any
        self._arguments = {**self._hidden_arguments(), **launches.arguments}

    def named(self, result: Term) -> Term:
        while (alias := self.aliases.get(result, result)) is not result:
            result = alias
        for whole, name in self._sums if result.op == "sum" else ():  # a compiler may spread one over a sum
            weights, own = linear(result)[0], linear(whole)[0]
            times = weights.get(whole.args[0], 0) // whole.value[0]
            if times and all(weights.get(part) == times * weight for part, weight in own.items()):
                result += (name - whole) * times
        return result

    @cached_property
    def _sums(self) -> list[tuple[Term, Term]]:
        """The tile's coordinates that are sums of several parts, with their names."""
        return [(whole, name) for whole, name in self.launches.aliases.items() if len(linear(whole)[0]) > 1]

    def never(self, *conditions: Term) -> bool:
        """Whether it is known that no launch meets them all."""
        return FALSE in conditions or (any(c is not TRUE for c in conditions) and self.rules_out(conditions))

    @cached_property
    def changes_float_mode(self) -> bool:
        """Whether some instruction may change what becomes of denormals."""
        return self._may_set(_DENORMAL_BITS, "s_denorm")

    @cached_property
    def rounds_to_nearest(self) -> bool:
        return not self.program.setting("float_round_mode_32") and not self._may_set(
            _ROUNDING_BITS, "s_round"
        )

    @cached_property
    def keeps_float_mode(self) -> bool:
        return not self._may_set(0xF, "s_round") and not self.changes_float_mode

    def _may_set(self, bits: int, shortcut: str) -> bool:
        program = self.program
        writes = [
            Instruction(program, s, s.text) for s in program.statements if s.text.startswith("s_setreg")
        ]
        fields = [hardware_field(ins, ins.texts[0]) for ins in writes if ins.texts]
        is_set = any(register == "MODE" and mask << first & bits for register, first, mask in fields)
        return is_set or any(statement.text.startswith(shortcut) for statement in program.statements)

    def serial(self) -> int:
        self._serial += 1
        return self._serial

    def rewind(self, serial: int) -> None:
        """Hands out the serials after this one again, for a caller that drops all terms that have them."""
        self._serial = serial

    def indices(self, varies: int) -> list[Term]:
        return [index for axis, index in ((BY_WAVE, self.wave), (BY_LANE, self.lane)) if varies & axis]

    def unknown(self, name: str, varies: int = 0, width: int = 32, ones: int = -1) -> Term:
        """A new symbol, with a value for each wave or lane if it `varies` so."""
        return call(Symbol(name, self.serial(), ones=ones), *self.indices(varies), width=width)

    def among(self, waves: int) -> Term:
        """Whether a thread is in one of these waves, given as bits."""
        return const((waves >> np.arange(self.waves) & 1)[:, None], 1)

    def word_of(self, segment: str, offset: int) -> Term:
        if segment == "kernarg_segment_ptr":
            return self._arguments.get(offset) or call(Symbol("argument", key=(offset,)))
        x, y, z = self.launches.block
        sizes = {12 + 4 * n: groups * self.launches.block[n] for n, groups in enumerate(self.launches.grid)}
        packet = {4: const(x | y << 16), 8: const(z), **sizes}
        return packet.get(offset) or call(Symbol("packet", key=(offset,)))

    def _hidden_arguments(self) -> dict[int, Term]:
        """The sizes that the runtime appends. Grids are taken to be made of whole workgroups."""
        values: dict[str, Term] = {}
        for n, axis in enumerate("xyz"):
            values[f"hidden_block_count_{axis}"] = self.launches.grid[n]
            values[f"hidden_group_size_{axis}"] = const(self.launches.block[n])
            values[f"hidden_remainder_{axis}"] = ZERO
        words: dict[int, Term] = {}
        for argument in declared_arguments(self.program.metadata, self.program.file):
            if value := values.get(str(argument.get(".value_kind"))):
                dword, byte = divmod(int(argument[".offset"]), 4)
                words[4 * dword] = words.get(4 * dword, ZERO) + (value << 8 * byte)
        return words

    def registers_at_entry(self) -> dict[int, Term]:
        program, (width, height, _) = self.program, self.launches.block
        thread = np.arange(self.waves * self.lanes).reshape(self.waves, self.lanes)
        ids = [thread % width, thread // width % height, thread // (width * height)]
        enabled = ids[: program.setting("system_vgpr_workitem_id") + 1]
        present = ballot(const(thread < prod(self.launches.block), 1), self.lanes)
        registers = {0: const(sum(value << 10 * n for n, value in enumerate(enabled)))}
        registers |= {EXEC: resize(present, 32), EXEC + 1: resize(resize(present, 64) >> 32, 32)}
        for index, (name, number) in entry_registers(program).items():
            if name == "argument":
                registers[index] = self.word_of("kernarg_segment_ptr", number)
            elif name == "workgroup":
                registers[index] = self.launches.workgroup(number)
            elif name in SEGMENTS:
                registers[index] = SEGMENTS[name][number]
        return registers | (self._trap_temporaries() if program.target == "gfx1250" else {})

    def _trap_temporaries(self) -> dict[int, Term]:
        """With clusters, the numbers are those of the cluster, and ttmp6 has the place in it."""
        places, sizes = [self.launches.workgroup(axis) for axis in range(3)], self.launches.cluster
        x, y, z = (apply("div", place, size) for place, size in zip(places, sizes or (1, 1, 1), strict=True))
        within = call(Symbol("cluster"))
        if sizes:
            nibbles = [apply("rem", place, size) for place, size in zip(places, sizes, strict=True)]
            nibbles += [const(size - 1) for size in (*sizes, prod(sizes))]
            within = weighted(((nibble, 1 << 4 * n) for n, nibble in enumerate(nibbles)), 32)
        registers = {
            FIRST_TTMP + 6: within,
            FIRST_TTMP + 8: call(Symbol("ttmp8", ones=~(31 << 25))) + (self.wave << 25),
            FIRST_TTMP + 9: x,
        }
        return registers | (
            {FIRST_TTMP + 7: y + (z << 16)} if max(workgroup_axes(self.program), default=0) else {}
        )

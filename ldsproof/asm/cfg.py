"""A kernel's control-flow graph: each statement that can be reached, decoded, with its successors."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from ldsproof.asm.controls import branch_address
from ldsproof.asm.effects import Decoded, decode
from ldsproof.asm.expressions import signed
from ldsproof.asm.operands import SCC, Instruction
from ldsproof.asm.program import Program

_WORD = 1 << 32
_ADDRESS_STEPS = 12  # from s_getpc to the finished address of a long branch or a call


class Code:
    """Statements are named by their index. `instructions` and `successors` have those that can be reached.

    A jump through a register may go to any address that the code forms from its program counter, and
    back to any call. That is a guess, which whoever follows the registers must confirm.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.statements = program, program.statements
        self._addresses = [statement.address for statement in self.statements]
        self._decoded: dict[tuple[str | int, int], Decoded] = {}
        self.entry = self.index_at(program.entry)
        self.instructions: dict[int, Decoded] = {}
        self.successors: dict[int, tuple[int, ...]] = {}  # a taken branch comes last
        self.banks: dict[int, set[int]] = {}  # the settings of s_set_vgpr_msb that reach each statement
        self._formed: set[int] = set()
        self._jumps: dict[int, set[int]] = {}  # jumps whose register is formed just before
        self._returns: set[int] = set()
        self._indirect: list[int] = []
        self._walk([(self.entry, 0)])
        while grown := self._follow_registers():
            self._walk(grown)

    def index_at(self, address: int) -> int:
        """The first statement from this address on; one past the last if there is none."""
        return bisect_left(self._addresses, address)

    def where(self, index: int) -> str:
        return self.program.where(self.statements[index].line)

    def decoded(self, index: int, banks: int = 0) -> Decoded:
        statement = self.statements[index]
        # A scalar operand may be a label, whose value depends on where it stands.
        key = (index if statement.text.startswith("s_add") else statement.text, banks)
        if key not in self._decoded:
            self._decoded[key] = decode(self.program, statement, banks)
        return self._decoded[key]

    def branch_target(self, index: int) -> int:
        here = self.statements[index]
        return self.index_at(branch_address(Instruction(self.program, here, here.text)))

    def _walk(self, work: list[tuple[int, int]]) -> None:
        while work:
            index, banks = work.pop()
            if index >= len(self.statements) or banks in self.banks.setdefault(index, set()):
                continue
            self.banks[index].add(banks)
            ins = self.decoded(index, banks)
            earlier = self.instructions.setdefault(index, ins)
            if earlier is not ins and (earlier.reads, earlier.writes) != (ins.reads, ins.writes):
                self.instructions[index] = replace(ins, unit="unknown")  # its registers depend on the path
            if ins.name == "s_add_pc_i64" and ins.reads:
                self.instructions[index] = ins = replace(ins, unit="unknown")  # it could go anywhere
            if index not in self.successors:
                self.successors[index] = self._successors(index, ins)
            if ins.name == "s_set_vgpr_msb":
                statement = self.statements[index]
                banks = Instruction(self.program, statement, statement.text).number(ins.rest) & 0xFF
            work += ((following, banks) for following in self.successors[index])

    def _successors(self, index: int, ins: Decoded) -> tuple[int, ...]:
        if ins.unit != "branch":
            if ins.name in ("s_getpc_b64", "s_get_pc_i64"):
                here = self.statements[index]
                self._form_address(index + 1, {ins.writes[0]: here.address + here.size}, ins.writes[0])
            return () if ins.name in ("s_code_end", "v_illegal") else (index + 1,)
        if ins.name.startswith("s_call"):
            self._returns.add(index + 1)
            return (self.branch_target(index),)
        if ins.name == "s_add_pc_i64":
            return (self.branch_target(index),)
        if ins.operands and not ins.name.startswith("s_rfe"):
            self._indirect.append(index)
            self._returns.update([index + 1] if ins.results else [])
            return ()
        if ins.name.startswith(("s_endpgm", "s_trap", "s_rfe")):
            return ()
        target = self.branch_target(index)
        return (target,) if ins.name == "s_branch" else (index + 1, target)

    def _form_address(self, index: int, known: dict[int, int], low: int) -> None:
        """Follow the arithmetic on the low word of the program counter."""
        start = known[low]
        for _ in range(_ADDRESS_STEPS):
            if index >= len(self.statements):
                break
            ins = self.decoded(index)
            if ins.name.startswith("s_cbranch_scc") and SCC in known:
                index = self.branch_target(index) if known[SCC] == int(ins.name[-1]) else index + 1
                continue
            if ins.unit == "branch":
                if ins.operands and ins.operands[-1].index == low and ins.name != "s_add_pc_i64":
                    self._jumps.setdefault(index, set()).add(self.index_at(known[low] % _WORD))
                    return
                break
            result = _folded(ins, known)
            if result is None and low in ins.writes:
                break
            known = {register: value for register, value in known.items() if register not in ins.writes}
            if result is not None:
                known[ins.operands[0].index if ins.results else SCC] = result
            index += 1
        target = self.index_at(known[low] % _WORD)
        if known[low] != start and self._addresses[target : target + 1] == [known[low] % _WORD]:
            self._formed.add(target)

    def _follow_registers(self) -> list[tuple[int, int]]:
        return [(target, banks) for index, target in self._new_edges() for banks in self.banks[index]]

    def _new_edges(self) -> Iterator[tuple[int, int]]:
        for index in self._indirect:
            is_call = self.instructions[index].results
            targets = self._jumps.get(index) or (self._formed if is_call else self._returns or self._formed)
            yield from ((index, target) for target in targets.difference(self.successors[index]))
            self.successors[index] = tuple(sorted(targets.union(self.successors[index])))


def _folded(ins: Decoded, known: dict[int, int]) -> int | None:
    """The signed low word of the result, for the few instructions with which addresses are formed."""
    values = [known.get(o.index) if o.count else int(o.value) for o in ins.sources]
    numbers = [signed(value, 32) for value in values if value is not None]
    if ins.unit != "salu" or len(numbers) < len(values) or SCC in ins.reads:
        return None
    match ins.name.split("_")[1:3], numbers:
        case ["add", _], [a, b]:
            return a + b
        case ["sub", _], [a, b]:
            return a - b
        case ["abs", _], [a]:
            return abs(a)
        case ["mov", _], [a]:
            return a
        case ["cmp", "ge"], [a, b]:
            return int(a >= b)
    return None

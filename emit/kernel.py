"""Layout -> kernel: finds a plan whose registers fit, then runs the passes in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile

from ldsproof.emit import code_object
from ldsproof.emit.builder import Builder
from ldsproof.emit.context import Context, Plan
from ldsproof.emit.epilogue import Epilogue
from ldsproof.emit.hazards import insert_nops
from ldsproof.emit.isa import BANK, MEMORY, Instruction, Register
from ldsproof.emit.known import Tables
from ldsproof.emit.loop import CLEARING, Loop, streamed_axis
from ldsproof.emit.meaning import LOOP, LOOP_END, Counts, Kernel, Line, Multiplies
from ldsproof.emit.registers import OutOfRegisters, Renamer, allocate
from ldsproof.emit.vgpr_banks import select_banks
from ldsproof.emit.waits import insert_waits
from ldsproof.errors import InputError
from ldsproof.model.gemm import Gemm
from ldsproof.model.layout import Layout

_FEW_SUMS = 128  # registers: up to this many leave room enough in the first 256 for all the rest
_SUM_ALIGNMENT = 8


class _Budget:
    """Where the accumulators go, and what they leave for everything else."""

    def __init__(self, gemm: Gemm) -> None:
        product, target = gemm.product, gemm.layout.target
        size, axis = (
            product.instruction.results * product.instruction.accumulator.bits // 32,
            streamed_axis(product),
        )
        tiles = [(a, b) for a in range(product.tiles[0]) for b in range(product.tiles[1])]
        tiles.sort(key=lambda pair: pair[axis])
        self.limit, self.sums = target.registers_per_wave(gemm.layout.threads.waves), size * len(tiles)
        self.gfx9, many = target.family == "gfx9", self.sums > _FEW_SUMS
        self.agprs = min(self.sums, BANK) if self.gfx9 and many and not product.instruction.is_valu else 0
        self.accumulators = {
            pair: Register("a", n * size, size)
            if n * size < self.agprs
            else Register("C", n * size - self.agprs, size)
            for n, pair in enumerate(tiles)
        }
        self.in_vgprs = self.sums - self.agprs
        self.banked = not self.gfx9 and many and self.limit > BANK
        room = min(self.limit - self.agprs, BANK) if self.gfx9 else self.limit
        self.rest = (room - self.in_vgprs) // 4 * 4

    def first_accumulator(self, others: int) -> int:
        """Whole banks of accumulators need the fewest changes of bank."""
        if self.banked and others <= BANK <= self.rest:
            return BANK
        return min(-(-others // _SUM_ALIGNMENT) * _SUM_ALIGNMENT, self.rest)


def _plans(gemm: Gemm, room: int) -> Iterator[Plan]:
    """From the most generous down. Those whose operands alone would not fit are passed over."""
    product, axis = gemm.product, streamed_axis(gemm.product)
    streamed, held = (product.instruction.registers(a ^ product.swapped) for a in (axis, 1 - axis))
    held *= product.tiles[1 - axis] * min(product.steps, 2)
    sizes = dict.fromkeys(
        -(-product.tiles[axis] // parts) for parts in (1, 2, 3, 4, 8, 1 << 12)[product.steps == 1 :]
    )
    for keep_offsets in (True, False):
        yield from (Plan(size, True, keep_offsets) for size in sizes if held + 2 * size * streamed < room - 4)
    yield from (Plan(size, False, False) for size in (min(2, product.tiles[axis]), 1))


def _write(
    gemm: Gemm, tables: Tables, plan: Plan, budget: _Budget
) -> tuple[Builder, Loop, list[Instruction]]:
    builder = Builder(gemm.layout.target)
    loop = Loop(
        Context(builder, gemm, tables, thrifty=not plan.keep_offsets),
        plan,
        budget.accumulators,
        in_bursts=budget.banked,
    )
    code = loop.write()
    with builder.writing([]) as ending:  # it starts afresh, so that nothing is kept through the loop for it
        Epilogue(Context(builder, gemm, tables), budget.accumulators, 8 if plan.lookahead else 2).write()
    return builder, loop, [*builder.code, *code, *ending]


def _count(code: Sequence[Instruction], vgprs: int, agprs: int, sgprs: int) -> Counts:
    def multiplies(instruction: Instruction) -> bool:
        return isinstance(instruction.meaning, Multiplies)

    ahead = takewhile(lambda instruction: not multiplies(instruction), code)
    setup = [i for i in ahead if i.kind == "valu" and i.comment != CLEARING]
    names = [instruction.op for instruction in code]
    loop = code[names.index(LOOP) + 1 : names.index(LOOP_END)]
    formulas = ("_address", "_offset", " swap", " swap mask", ".descriptor")
    return Counts(
        vgprs,
        agprs,
        sgprs,
        setup_valu=len(setup),
        read_setup_valu=sum(i.comment.endswith(".read_address") or i.comment == "wave" for i in setup),
        address_instructions=sum(
            i.kind in ("valu", "salu") and i.comment.endswith(formulas) for i in code[: names.index(LOOP_END)]
        ),
        loop_other=sum(i.kind not in MEMORY and not multiplies(i) for i in loop),
        loop_matrix=sum(map(multiplies, loop)),
    )


def _attempt(gemm: Gemm, tables: Tables, plan: Plan, budget: _Budget, room: int) -> Kernel:
    target = gemm.layout.target
    builder, loop, code = _write(gemm, tables, plan, budget)
    allocation = allocate(code, builder, room)
    first = budget.first_accumulator(allocation.vector_count)
    rename, sgprs = Renamer(allocation, first), allocation.scalar_count
    code = insert_nops(insert_waits(list(map(rename, code)), target), target, gemm.product.instruction)
    if not budget.gfx9:
        code = [*code_object.GFX1250_ENTRY, *select_banks(code, target)]
        sgprs = max(sgprs, code_object.GFX1250_ENTRY_SGPRS)
    counts = _count(code, first + budget.in_vgprs, budget.agprs, sgprs)
    name = code_object.kernel_name(gemm)
    return Kernel(
        name,
        gemm,
        code_object.header(name, gemm),
        tuple(Line(str(instruction), instruction.comment, instruction.meaning) for instruction in code),
        code_object.footer(name, gemm, counts),
        counts,
        invariants={rename.register(register): formula for register, formula in loop.invariants().items()},
        accumulators={pair: rename.register(register) for pair, register in budget.accumulators.items()},
    )


def emit_kernel(layout: Layout) -> Kernel:
    """The same layout always gives the same text. Nothing here checks that the layout is right."""
    gemm = Gemm(layout)
    budget, tables, short = _Budget(gemm), Tables(layout.threads), "vector"
    # On gfx1250, what is not an accumulator stays in the first bank if it can.
    one_bank = min(budget.rest, BANK if budget.banked else BANK - budget.in_vgprs)
    for room in dict.fromkeys((one_bank, budget.rest)):
        for plan in _plans(gemm, room) if room > 0 else ():
            try:
                return _attempt(gemm, tables, plan, budget, room)
            except OutOfRegisters as error:
                short = str(error)
    waves = layout.threads.waves
    cause = f"the wave tile does not fit the {short} registers"
    if short == "vector":
        cause += f": in a workgroup of {waves} each wave may use {budget.limit},"
        cause += f" and the sums alone take {budget.sums}"
    raise InputError(cause, "MatrixInstruction")

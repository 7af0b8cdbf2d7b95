"""Layout -> kernel: finds a plan whose registers fit, then runs the passes in order."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from ldsproof.emit import text as code_object
from ldsproof.emit.context import Context, Plan
from ldsproof.emit.epilogue import Epilogue
from ldsproof.emit.isa import MEMORY, Instruction
from ldsproof.emit.loop import CLEARING, Loop
from ldsproof.emit.lower.builder import Builder
from ldsproof.emit.lower.known import Tables
from ldsproof.emit.passes.nops import insert_nops
from ldsproof.emit.passes.registers import OutOfRegisters, Renamer, allocate
from ldsproof.emit.passes.revisions import with_unit_scales
from ldsproof.emit.passes.vgpr_banks import select_banks
from ldsproof.emit.passes.waits import insert_waits
from ldsproof.emit.plans import Budget, attempts
from ldsproof.emit.value_check import ValueCheck
from ldsproof.errors import InputError
from ldsproof.model.gemm.annotations import LOOP, LOOP_END, Counts, Kernel, Line, Multiplies
from ldsproof.model.gemm.workgroup import Gemm
from ldsproof.model.layout import Layout


def _write(gemm: Gemm, tables: Tables, plan: Plan, budget: Budget) -> tuple[Builder, Loop, list[Instruction]]:
    builder = Builder(gemm.layout.target)
    context, check = Context(builder, gemm, tables, thrifty=not plan.keep_offsets), ValueCheck(builder, gemm)
    with builder.noting("the order of tiles"):
        context.lowering.hoist(part for part in gemm.order.fixed_parts() if part.op != "var")
    loop = Loop(context, plan, budget.accumulators, check, budget.banked)
    code = loop.write()
    with builder.writing([]) as ending:  # it starts afresh, so that nothing is kept through the loop for it
        context = Context(builder, gemm, tables)
        Epilogue(context, budget.accumulators, budget.batch(plan)).write()
        check.trap(context.inputs)
        builder.add("s_endpgm")
    return builder, loop, [*builder.code, *code, *ending]


def _count(code: Sequence[Instruction], vgprs: int, agprs: int, sgprs: int) -> Counts:
    def multiplies(instruction: Instruction) -> bool:
        return isinstance(instruction.annotation, Multiplies)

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


def _attempt(gemm: Gemm, tables: Tables, plan: Plan, budget: Budget, room: int) -> Kernel:
    target = gemm.layout.target
    builder, loop, code = _write(gemm, tables, plan, budget)
    allocation = allocate(code, builder, room)
    first = budget.first_accumulator(allocation.vector_count)
    rename, sgprs = Renamer(allocation, first), allocation.scalar_count
    code = list(with_unit_scales(map(rename, code), gemm.issued.instruction))
    code = insert_nops(insert_waits(code, target), target, gemm.issued.instruction)
    if target.family == "gfx12":
        matrix = gemm.issued.instruction
        overlap = [] if matrix.sparse or matrix.is_valu else [code_object.GFX1250_OVERLAP]
        code = [*code_object.GFX1250_ENTRY, *overlap, *select_banks(code, target)]
        sgprs = max(sgprs, code_object.GFX1250_ENTRY_SGPRS)
    counts = _count(code, first + budget.in_vgprs, budget.agprs, sgprs)
    name = code_object.kernel_name(gemm)
    return Kernel(
        name,
        gemm,
        code_object.header(name, gemm),
        tuple(Line(str(instruction), instruction.comment, instruction.annotation) for instruction in code),
        code_object.footer(name, gemm, counts, code),
        counts,
        invariants={rename.register(register): formula for register, formula in loop.invariants().items()},
        accumulators={pair: rename.register(register) for pair, register in budget.accumulators.items()},
    )


def emit_kernel(layout: Layout) -> Kernel:
    """The same layout always gives the same text. Nothing here checks that the layout is right."""
    gemm = Gemm(layout)
    if gemm.lds_bytes > (capacity := layout.target.lds_bytes):
        raise InputError(
            f"the kernel needs {gemm.lds_bytes} bytes of LDS, but {layout.target.name} has {capacity}"
        )
    tables, short = Tables(gemm.layout.threads), "vector"
    for budget, room, plan in attempts(gemm):
        try:
            return _attempt(gemm, tables, plan, budget, room)
        except OutOfRegisters as error:
            short = str(error)
    cause, budget = f"the wave tile does not fit the {short} registers", Budget(gemm, apart=True)
    if short == "vector":
        cause += f": in a workgroup of {gemm.layout.threads.waves} each wave may use {budget.limit},"
        cause += f" and the accumulators alone take {budget.accumulator_registers}"
    raise InputError(cause, gemm.tile_key)

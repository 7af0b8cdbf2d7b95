"""Every instruction that the prover models, in the forms in which it models it.

Any other opcode, kind of operand or modifier is `Unmodelled`. No form here has an effect beyond its
printed results and SCC, and each one assembles. A form has a word for each operand: the kinds that may
stand there, and how many registers if that is not one.

    v vector register    a AGPR    s scalar register    t ttmp    m M0    n null
    i inline constant    l literal    C all of VCC    E all of EXEC
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ldsproof.asm.effects import Decoded
from ldsproof.asm.operands import EXEC, FIRST_AGPR, FIRST_SGPR, FIRST_TTMP, M0, NULL, VCC, Operand
from ldsproof.model.hardware.matrix import MatrixInstruction, matrix_instructions
from ldsproof.model.hardware.targets import Target
from ldsproof.model.rounding import ceil_div
from ldsproof.prove.emitted.faults import Fault, Unmodelled

GFX9_SPELLINGS = {
    "v_add_nc_u32": "v_add_u32",
    "v_sub_nc_u32": "v_sub_u32",
    "s_add_co_u32": "s_add_u32",
    "s_sub_co_u32": "s_sub_u32",
    "s_add_co_ci_u32": "s_addc_u32",
    "s_load_b128": "s_load_dwordx4",
}
_DECIMAL = r"(?:0|[1-9]\d{0,9})"  # a leading 0 means octal in some places and not in others
_NUMBER = f"(?:0x[0-9a-f]{{1,8}}|{_DECIMAL})"
_S, _X = "stmil", "vstmil"  # any source of a scalar, and of a vector instruction


class Form(NamedTuple):
    operands: str
    rest: str = ""  # a pattern for the text after them
    short: bool = False  # it has a 32-bit encoding, the only one that can carry a literal on gfx9


# Opcodes, by their gfx9 spellings.
_ALU = {
    "s_mov_b32": Form(f"sm {_S}"),
    "s_add_u32 s_addc_u32 s_sub_u32 s_mul_i32 s_mul_hi_u32 s_and_b32 s_or_b32 s_xor_b32 s_min_i32 s_max_i32 "
    "s_lshl_b32 s_lshr_b32 s_ashr_i32 s_bfe_u32 s_cselect_b32 "
    "s_lshl1_add_u32 s_lshl2_add_u32 s_lshl3_add_u32 s_lshl4_add_u32": Form(f"sm {_S} {_S}"),
    "s_cmp_lt_i32 s_cmp_eq_u32 s_cmp_lg_u32": Form(f"{_S} {_S}"),
    "s_mov_b64": Form("s2 si2"),
    "s_load_dwordx4": Form("s4 s2 il"),
    "v_nop": Form(""),
    "v_mov_b32": Form(f"v {_X}", short=True),
    "v_readfirstlane_b32": Form("s v"),
    "v_add_u32 v_sub_u32 v_and_b32 v_or_b32 v_xor_b32 v_min_i32 v_max_i32 v_mul_u32_u24 v_lshlrev_b32 "
    "v_lshrrev_b32 v_ashrrev_i32 v_add_f32 v_sub_f32 v_mul_f32": Form(f"v {_X} {_X}", short=True),
    "v_mul_lo_u32": Form(f"v {_X} {_X}"),
    "v_lshl_add_u32 v_add3_u32 v_bfe_u32 v_bfe_i32 v_mad_u32_u24 v_perm_b32 v_fma_f32": Form(
        f"v {_X} {_X} {_X}"
    ),
    "v_cmp_lt_i32 v_cmp_eq_u32 v_cmp_ne_u32 v_cmp_u_f32 v_cmp_gt_f32": Form(f"C {_X} {_X}", short=True),
    "v_cndmask_b32": Form(f"v {_X} {_X} C"),
    "v_pk_mul_f32": Form("v2 v2 v2"),
    "v_add_f64 v_mul_f64": Form("v2 vs2 vs2"),
    "v_fma_f64": Form("v2 vs2 vs2 vs2"),
    "v_cvt_f32_f16 v_cvt_f16_f32 v_cvt_f32_i32 v_cvt_i32_f32 v_rndne_f32 v_exp_f32 v_rcp_f32": Form("v v"),
    "v_cvt_pk_f32_fp8 v_cvt_pk_f32_bf8": Form("v2 v"),
    "v_cvt_pk_fp8_f32 v_cvt_pk_bf8_f32": Form("v v v"),
}
_AFTER_GFX942 = {
    "v_bitop3_b32": Form(f"v {_X} {_X} {_X}", " bitop3:0x[0-9a-f]{1,2}"),
    "v_cvt_pk_bf16_f32": Form("v v v"),
    "v_maximum3_f32 v_minimum3_f32": Form(f"v {_X} {_X} {_X}"),
}
_GFX942 = {"v_max_f32 v_min_f32": Form(f"v {_X} {_X}")}
_GFX950 = {"v_permlane16_swap_b32 v_permlane32_swap_b32": Form("v v")}
_CONTROL = {
    "s_endpgm": Form(""),
    "s_nop s_trap": Form("", f" {_NUMBER}"),
    "s_cbranch_scc0 s_cbranch_scc1 s_cbranch_vccz": Form("", r" \.L\w+"),
}
_BY_FAMILY = {
    "gfx9": {
        "s_barrier": Form(""),
        "s_waitcnt": Form("", rf"(?=.)( vmcnt\({_NUMBER}\))?( lgkmcnt\({_NUMBER}\))?"),
        "v_accvgpr_write_b32": Form("a vi"),
        "v_accvgpr_read_b32": Form("v a"),
    },
    "gfx12": {
        "s_barrier_signal s_barrier_wait": Form("", " -1"),
        "s_set_vgpr_msb s_wait_xcnt s_wait_loadcnt s_wait_storecnt s_wait_dscnt s_wait_kmcnt "
        "s_wait_tensorcnt s_wait_asynccnt": Form("", f" {_NUMBER}"),
        "s_setreg_imm32_b32": Form("", r" hwreg\(26, 2, 1\), 1"),  # it changes only when a wave may issue
        "global_prefetch_b8": Form("", r" v0, s\[64:65\] scope:SCOPE_SE"),
    },
}
_TO_EXEC = Form("E Ci")
_OFFSET = f"( offset:{_NUMBER})?"


def _memory_forms(target: Target) -> Iterator[tuple[str, Form]]:
    address = "v s4 si" if target.family == "gfx9" else "v s4 sn"
    for width in (1, 2, 4, 8, 12, 16):
        form = Form(f"v{ceil_div(width, 4)} {address}", f" offen{_OFFSET}")
        yield from ((target.buffer_access(verb, width), form) for verb in ("load", "store"))
    scope = "" if target.family == "gfx9" else " scope:SCOPE_DEV"
    yield "buffer_atomic_add_f32", Form(f"v {address}", f" offen{_OFFSET}{scope}")
    for instruction in target.instructions:
        name, size, path = instruction.name, ceil_div(instruction.width, 4), instruction.path
        offsets = f"( offset0:{_NUMBER})?( offset1:{_NUMBER})?" if instruction.is_paired else _OFFSET
        if path == "read" and "d16" not in name:
            yield name, Form(f"v{2 * size if instruction.is_paired else size} v", offsets)
        elif path == "store" and "d16" not in name:
            yield name, Form(f"v v{size} v{size}" if instruction.is_paired else f"v v{size}", offsets)
        elif path == "direct" and name.startswith("buffer"):
            yield f"{name} lds", Form(address, f" offen{_OFFSET} lds")
        elif path in ("async", "tensor"):
            yield name, Form("v v s2" if path == "async" else "s4 s8")


def _matrix_form(row: MatrixInstruction) -> Form:
    """Rows that share a mnemonic differ in the sizes of their sources, which the product's check pins."""
    gfx9, size = row.wave_size == 64, row.result_registers
    accumulator = f"va{size}" if gfx9 and not row.is_valu else f"v{size}"
    operands = [accumulator, "v0", "v0", f"v{ceil_div(row.index_items, 4)}" if row.sparse else accumulator]
    rest = re.escape(f" {row.format_modifiers}") if row.format_modifiers else ""
    if row.mnemonic.endswith("f8f6f4"):
        formats = "MATRIX_FMT_(FP8|BF8|FP6|BF6|FP4)"
        rest = " cbsz:[0-4] blgp:[0-4]" if gfx9 else f" matrix_a_fmt:{formats} matrix_b_fmt:{formats}"
    if row.sparse and gfx9:
        rest += "( abid:[0-3])?"
    elif row.scale_block and gfx9:
        operands += ["v", "v"]
        rest = rf" op_sel:\[[01],[01],0\] op_sel_hi:\[[01],[01],0\]{rest}"
    elif row.scale_block:
        operands += [f"vi{row.scale_items // 4}"] * 2
        rest += "( matrix_a_scale:MATRIX_SCALE_ROW1)?( matrix_b_scale:MATRIX_SCALE_ROW1)?"
    return Form(" ".join(operands), rest)


class Forms:
    def __init__(self, target: Target) -> None:
        self._gfx9 = target.family == "gfx9"
        rows = {row.mnemonic: row for row in matrix_instructions(target)}
        self.table = {name: _matrix_form(row) for name, row in rows.items()} | dict(_memory_forms(target))
        groups = _ALU | _CONTROL | _BY_FAMILY[target.family]
        groups |= {"gfx942": _GFX942, "gfx950": _AFTER_GFX942 | _GFX950}.get(target.name, _AFTER_GFX942)
        spellings = {} if self._gfx9 else {old: new for new, old in GFX9_SPELLINGS.items()}
        self.table |= {spellings.get(op, op): form for ops, form in groups.items() for op in ops.split()}
        masks, self._exec_move = ("vcc|exec", "s_mov_b64") if self._gfx9 else ("vcc_lo|exec_lo", "s_mov_b32")
        operand = rf"(?:(?:[vas]|ttmp){_DECIMAL}|[vas]\[{_DECIMAL}:{_DECIMAL}\]|-?{_NUMBER}|m0|null|{masks})"
        self._operands = re.compile(rf"(?: {operand}(?:, {operand})*(?= |$))?")

    def form(self, text: str) -> Form:
        """The form of an instruction, if its opcode and modifiers are modelled and it is plainly spelt."""
        op = text.partition(" ")[0]
        form = self.table.get(f"{op} lds" if text.endswith(" lds") else op)
        if form is None:
            raise Unmodelled(f"the prover does not model {op} here")
        operands = self._operands.match(text, len(op)) if form.operands else None
        rest = text[operands.end() if operands else len(op) :]
        if rest != form.rest and not re.fullmatch(form.rest, rest):
            raise Unmodelled(f"the prover does not model {op} with `{rest.strip(' ,') or 'no modifier'}`")
        return _TO_EXEC if op == self._exec_move and text.startswith(" exec", len(op)) else form

    def check_operands(self, ins: Decoded, form: Form) -> None:
        wanted = _wanted(form.operands)
        if len(ins.operands) != len(wanted):
            raise Unmodelled(f"the prover models {ins.name} only with {len(wanted)} operands")
        kinds = ""
        for position, (operand, (allowed, size)) in enumerate(zip(ins.operands, wanted, strict=True), 1):
            kinds += (kind := _kind(operand))
            if kind not in allowed or (size and kind not in "ilCE" and operand.count != size):
                raise Unmodelled(f"the prover does not model this kind of operand {position} of {ins.name}")
            if operand.count > 1 and _misaligned(ins, operand):
                raise Fault(f"the registers of operand {position} are not aligned", "hazard")
        if ins.unit in ("salu", "valu") and not self._fits(ins, form, kinds[ins.results :]):
            raise Fault("one instruction cannot encode these scalars and constants", "hazard")

    def _fits(self, ins: Decoded, form: Form, kinds: str) -> bool:
        """One literal at most. A vector instruction reads one scalar or literal on gfx9, and two on gfx12."""
        if len(kinds.strip("vi")) <= 1 and "l" not in kinds:
            return True
        scalars = {source for source, kind in zip(ins.sources, kinds, strict=True) if kind not in "vai"}
        literals = sum(source.count == 0 for source in scalars)
        if ins.unit == "salu":
            return literals <= 1
        if self._gfx9:
            return len(scalars) <= 1 and (not literals or (form.short and kinds in ("l", "lv")))
        return len(scalars) <= 2 and literals <= 1


forms_of = cache(Forms)


@cache
def _wanted(operands: str) -> list[tuple[str, int]]:
    return [(kinds, int(size or 1)) for kinds, size in re.findall(r"([a-zA-Z]+)(\d*)", operands)]


def _kind(operand: Operand) -> str:
    index = operand.index
    if operand.count == 0:
        return "i" if -16 <= operand.value <= 64 else "l" if -(1 << 31) <= operand.value < 1 << 32 else "?"
    if index < VCC:
        return "v" if index < FIRST_AGPR else "a" if index < FIRST_SGPR else "s"
    return {VCC: "C", M0: "m", NULL: "n", EXEC: "E"}.get(index, "t" if FIRST_TTMP <= index < M0 else "?")


def _misaligned(ins: Decoded, operand: Operand) -> bool:
    if operand.is_vector:
        return operand.index % 2 == 1 and not (operand.count == 3 and "_tr" in ins.name)
    return operand.index % min(operand.count, 4) != 0

"""What an instruction reads and writes, implicit operands included. What it computes is not said here.

    v_addc_co_u32 v3, vcc, 0, v3, vcc     reads v3, vcc and exec; writes v3 and vcc
    s_and_saveexec_b64 s[4:5], vcc        reads vcc and exec; writes s[4:5], exec and scc

    s_movreld_b32 s8, s2                  reads s2 and m0; reads and writes s8 and every SGPR after it

An instruction that fits no row has the unit "unknown", and nothing may be assumed about it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from ldsproof.asm.operands import (
    DST,
    EXEC,
    EXECZ,
    FIRST_AGPR,
    M0,
    NULL,
    SCC,
    SRC0,
    SRC1,
    SRC2,
    VCC,
    VCCZ,
    Instruction,
    Operand,
)
from ldsproof.asm.program import Program, Statement

Unit = Literal["salu", "smem", "valu", "matrix", "lds", "vmem", "tensor", "branch", "control", "unknown"]


@dataclass(eq=False, slots=True)
class Decoded:
    """One instruction, never changed. Equal text under equal register banks gives the same object."""

    name: str  # without _e32, _e64, _dpp and _sdwa; a half of a dual instruction has its plain name
    mnemonic: str
    rest: str  # the text after the mnemonic
    unit: Unit
    operands: tuple[Operand, ...] = ()  # as printed; `off` is the constant 0; control and labels give none
    results: int = 0  # how many of the first operands are written
    modifiers: Mapping[str, str] = field(default_factory=dict)
    reads: tuple[int, ...] = ()  # registers, numbered as in `Operand`
    writes: tuple[int, ...] = ()
    halves: tuple[Decoded, ...] = ()  # of a dual instruction, which reads and writes what both do

    @property
    def sources(self) -> tuple[Operand, ...]:
        return self.operands[self.results :]


class _Row(NamedTuple):
    """`operands` has a letter for each printed operand, and its last one repeats:
    w written, p written in part, b both read and written, r read, - no register, ? an atomic's data.
    `implicit` names further registers that are written or, with <, read."""

    pattern: str
    unit: Unit
    operands: str = ""
    implicit: str = ""


_TYPE = r"(?:[biuf](?:4|6|8|16|24|32|64)|bf16|bf[68]|fp[468]|iu[48]|xf32|ubyte[0-3]|nc|num|legacy|dx9_zero)"
_TYPES = rf"(?:_{_TYPE})+"
_WIDTH = r"(?:_d16(?:_hi)?)?_(?:[us]?(?:byte|short)|dword(?:x\d+)?|[biu]\d+)(?:_d16(?:_hi)?)?"
_LOGIC = r"(?:n?and|n?or|xn?or|(?:and|or)(?:n[12]|_not[01]))"
_ATOMIC = r"(?:swap|cmpswap|add|sub|[su]?min|[su]?max|and|or|xor|inc|dec|pk_add|cond_sub|sub_clamp)"
_DS_ATOMIC = rf"(?:{_ATOMIC}|rsub|mskor|cmpst|cmpstore|wrxchg|storexchg)"
_VECTOR = (
    r"mov|not|and|or|xor|xnor|or3|xor3|and_or|lshl_or|lshl_add|add_lshl|xad|add3|bfe|bfi|bfm|bfrev|bitop[23]"
    r"|lshlrev|lshrrev|ashrrev|align(?:bit|byte)|perm|add|sub|subrev|mul|mul_lo|mul_hi|mad|fma|fmamk|fmaak"
    r"|madmk|madak|min|max|min3|max3|med3|minmax|maxmin|minimum3?|maximum3?|add_min|add_max|sad|ffb[hl]|clz|ctz"
    r"|cls|bcnt|mbcnt_lo|mbcnt_hi|rcp|rcp_iflag|rsq|sqrt|exp|log|sin|cos|tanh|ldexp|frexp_exp|frexp_mant|fract"
    r"|trunc|floor|ceil|rndne|div_fixup|pack|dot[248]|prng|ashr_pk|sat_pk|sad_hi"
    r"|maximumminimum|minimummaximum|trig_preop"
)
_CONVERT = (
    rf"v_cvt(?:_(?:scalef32|scale|sr|2xpk16|pk\d*|(?:pk)?(?:rtz|norm)|flr|rpi|floor|nearest|off))*{_TYPES}"
)

_ROWS = (
    _Row(r"s_branch|s_cbranch_scc[01]|s_cbranch_(?:vcc|exec)n?z|s_endpgm|s_trap", "branch"),
    _Row(r"s_set_?pc_[bi]64|s_rfe_[bi]64", "branch", "r"),
    _Row(r"s_swap_?pc_[bi]64", "branch", "wr"),
    _Row(r"s_call_[bi]64", "branch", "w-"),
    _Row(r"s_add_pc_i64", "branch", "r"),
    _Row(
        r"s_waitcnt|s_wait_(?:(?:load|store|ds|km|tensor|async|x)cnt(?:_dscnt)?|alu|idle)|s_barrier(?:_signal|_wait)?"
        r"|s_nop|s_sleep(?:_var)?|s_wakeup|s_setprio(?:_inc_wg)?|s_sendmsg|s_clause|s_delay_alu|s_version|s_set_vgpr_msb"
        r"|s_setreg_imm32_b32|s_[id]cache_(?:inv|wb)(?:_vol)?|s_set_gpr_idx_off|s_ttracedata\w*"
        r"|s_(?:denorm|round)_mode|s_(?:inc|dec)perflevel|s_(?:buffer_)?prefetch_\w+|flat_prefetch_b8"
        r"|buffer_(?:wbl2|inv|invl2|wbinvl1(?:_vol)?)|global_(?:inv|wb|wbinv|prefetch_b8)",
        "control",
    ),
    _Row(r"s_set_gpr_idx_on", "salu", "r-", "m0< m0"),
    _Row(r"s_set_gpr_idx_idx", "salu", "r", "m0< m0"),
    _Row(r"s_set_gpr_idx_mode", "salu", "-", "m0< m0"),
    _Row(r"s_setvskip", "salu", "r"),
    _Row(r"s_movrel[sd]_b(?:32|64)", "salu", "wr", "m0<"),
    _Row(r"v_movrel(?:s|d|sd)_b32", "valu", "wr", "m0<"),
    _Row(r"ds_(?:read|load)_addtid_b32", "lds", "w", "m0<"),
    _Row(r"ds_(?:write|store)_addtid_b32", "lds", "r", "m0<"),
    _Row(r"s_setreg_b32", "salu", "-r"),
    _Row(r"s_getreg_b32", "salu", "w-"),
    _Row(rf"s_(?:cmpk?_(?:eq|lg|n?[gl][te]|neq|nlg|[ou])|bitcmp[01])_{_TYPE}", "salu", "r", "scc"),
    _Row(rf"s_{_LOGIC}_(?:save|wr)exec_b(?:32|64)", "salu", "wr", "exec< exec scc"),
    _Row(r"s_(?:addc|subb|add_co_ci|sub_co_ci)_u32", "salu", "wr", "scc< scc"),
    _Row(r"s_cselect_b(?:32|64)", "salu", "wr", "scc<"),
    _Row(r"s_cmovk?_[bi](?:32|64)", "salu", "br", "scc<"),
    _Row(r"s_addk(?:_co)?_i32", "salu", "br", "scc"),
    _Row(r"s_mulk_i32|s_bitset[01]_b(?:32|64)|s_fmac_f(?:16|32)", "salu", "br"),
    _Row(
        rf"s_(?:{_LOGIC}|not|(?:add|sub)(?!_u64)(?:_co)?|lshl[1-4]_add|lshl|lshr|ashr|bfe|abs|absdiff|min|max|bcnt[01]|wqm)"
        r"(?:_[biu](?:32|64))+",
        "salu",
        "wr",
        "scc",
    ),
    _Row(
        r"s_(?:movk?|mul|mul_hi|add|sub|min|max|bfm|brev|sext|ff[01]|flbit|ctz|clz|cls|pack_[lh][lh]|get_?pc|cvt"
        rf"|cvt_hi|cvt_pk_rtz|fmamk|fmaak|trunc|floor|ceil|rndne|minimum|maximum|bitreplicate){_TYPES}",
        "salu",
        "wr",
    ),
    _Row(r"s_get_shader_cycles_u64", "salu", "w"),
    _Row(rf"s_(?:buffer_)?load{_WIDTH}", "smem", "wr"),
    _Row(rf"s_(?:buffer_)?store{_WIDTH}", "smem", "r"),
    _Row(rf"s_(?:buffer_)?atomic_{_ATOMIC}(?:_x2)?", "smem", "?r"),
    _Row(r"v_(?:smfmac|swmmac)_[fib]\w+", "matrix", "br"),
    _Row(r"v_(?:mfma|wmma)(?:_scale(?:16)?)?_(?:[fi]\d+|bf16\w*)_\d+x\d+x\d+\w*", "matrix", "wr"),
    _Row(r"v_nop", "valu"),
    _Row(rf"v_cmpx?_(?:eq|ne|lg|n?[gl][te]|neq|nlg|[ouft]|tru|class)_{_TYPE}", "valu", "wr"),
    _Row(r"v_(?:(?:add|sub|subrev)_co(?:_ci)?|(?:addc|subb|subbrev)_co)_u32|v_div_scale_f\d+", "valu", "wwr"),
    _Row(r"v_mad(?:_co)?_(?:u64_u32|i64_i32)", "valu", "wwr"),
    _Row(r"v_div_fmas_f\d+", "valu", "wr", "vcc<"),
    _Row(r"v_swap_b(?:16|32)|v_permlane(?:16|32)_swap_b32", "valu", "b"),
    _Row(
        rf"v_(?:(?:pk_)?fmac|mac|dot[248]c|writelane|permlanex?16(?:_var)?|permlane64){_TYPES}", "valu", "br"
    ),
    _Row(
        r"v_cvt_(?:scalef32_)?(?:sr_)?(?:pk_)?(?:fp[48]|bf8)_b?f(?:16|32)|v_cvt_scalef32_f16_\w+",
        "valu",
        "pr",
    ),
    _Row(
        r"v_cndmask_b(?:16|32)|v_read(?:first)?lane_b32|v_accvgpr_(?:read|write|mov)(?:_b32)?", "valu", "wr"
    ),
    _Row(rf"v_(?:pk_|s_)?(?:{_VECTOR}){_TYPES}|{_CONVERT}|v_(?:fma|mad)_mix{_TYPES}", "valu", "wr"),
    _Row(rf"v_(?:fma|mad)_mix(?:lo|hi)_{_TYPE}", "valu", "pr"),
    _Row(
        r"ds_(?:read|load)(?:2(?:st64)?|_2addr(?:_stride64)?|_tr\d+)?_[biu]\d+(?:_d16(?:_hi)?|_tr_b\d+)?",
        "lds",
        "wr",
    ),
    _Row(r"ds_(?:write|store)(?:2(?:st64)?|_2addr(?:_stride64)?)?_b\d+(?:_d16_hi)?", "lds", "r"),
    _Row(rf"ds_(?:b?permute|bpermute_fi|swizzle)_b32|ds_{_DS_ATOMIC}(?:_num)?_rtn{_TYPES}", "lds", "wr"),
    _Row(rf"ds_{_DS_ATOMIC}{_TYPES}", "lds", "r"),
    _Row(rf"global_load_lds{_WIDTH}", "vmem", "r", "m0<"),
    _Row(r"global_(?:load_async_to|store_async_from)_lds_b\d+", "vmem", "r"),
    _Row(rf"(?:buffer|global|flat|scratch)_load(?:_tr\d+)?{_WIDTH}", "vmem", "wr"),
    _Row(rf"(?:buffer|global|flat|scratch)_store{_WIDTH}", "vmem", "r"),
    _Row(rf"(?:buffer|global|flat)_atomic_{_ATOMIC}(?:_{_TYPE})*(?:_x2)?", "vmem", "?r"),
    _Row(r"tensor_(?:load_to|store_from)_lds(?:_d2)?", "tensor", "r"),
)
_RETURNS = re.compile(r"\b(?:glc|sc0|TH_ATOMIC_(?:NT_)?RETURN)\b")
_VECTOR_UNITS = ("valu", "matrix", "lds", "vmem")
_LEAST_OPERANDS = {"matrix": 4, "lds": 2, "vmem": 2, "smem": 2, "tensor": 2}
_ONE_OPERAND = re.compile("_addtid_|s_get_?pc")


@cache
def _row(name: str) -> _Row:
    return next((row for row in _ROWS if re.fullmatch(row.pattern, name)), _Row("", "unknown"))


class _Spelling(NamedTuple):
    """All that decides what an instruction does with each operand."""

    name: str
    operands: int
    lanes: int
    returns: bool  # an atomic gives back the old value only if it is asked to
    to_lds: bool


def _letters(ins: _Spelling, row: _Row) -> tuple[str, list[str]]:
    """The row's letters and implicit registers, as this instruction's operands and modifiers settle them."""
    name, count, letters, implicit = ins.name, ins.operands, row.operands, row.implicit.split()
    if letters[:1] == "?":
        returned = "b" if name.startswith(("s_", "buffer_")) else "w"
        letters = (returned if ins.returns else "r") + "r"
    elif name.startswith("buffer_load") and ins.to_lds:
        letters, implicit = "r", ["m0<"]
    elif name.startswith("v_cmp"):
        sets_exec = name.startswith("v_cmpx")
        implicit += ["exec"] if sets_exec else []
        if count == 2:
            letters = "r"
            implicit += [] if sets_exec and ins.lanes == 32 else ["vcc"]
    elif name.startswith("v_cndmask") and count == 3:
        implicit.append("vcc<")
    elif name.startswith("s_cbranch"):
        implicit.append(re.sub(r"s_cbranch_(scc|vcc|exec).*", r"\1<", name))
    if row.unit in _VECTOR_UNITS:
        implicit.append("exec<")
    return letters and letters.ljust(count, letters[-1])[:count], implicit


def _slots(name: str, unit: Unit, letters: str) -> list[int | None]:
    """For each operand, the field of s_set_vgpr_msb that extends it."""
    has_result = letters[:1] in ("w", "b", "p")
    slots: list[int | None] = [SRC0, SRC1, SRC2]
    if name.startswith("v_") and letters.startswith("ww"):
        slots[:0] = [DST, None]
    elif name.startswith("ds_store_addtid"):
        slots[0] = SRC1
    elif name.startswith("v_cmp"):
        slots[:0] = [None] if has_result else []
    elif has_result or name.startswith(("buffer_", "global_load_async")):
        slots.insert(0, DST)
    return slots + [None] * len(letters) if unit in _VECTOR_UNITS else [None] * len(letters)


def _implicit(names: Iterable[str], lanes: int) -> list[int]:
    masks = lanes // 32
    places = {"scc": (SCC, 1), "m0": (M0, 1), "vcc": (VCC, masks), "exec": (EXEC, masks)}
    return [places[name][0] + n for name in names for n in range(places[name][1])]


class _Shape(NamedTuple):
    uses: tuple[tuple[str, int | None], ...]  # each operand's letter and slot
    results: int
    least: int  # operands
    reads: list[int]  # implicitly
    writes: list[int]


@cache
def _shape(ins: _Spelling) -> _Shape:
    letters, implicit = _letters(ins, row := _row(ins.name))
    return _Shape(
        tuple(zip(letters, _slots(ins.name, row.unit, letters), strict=False)),
        len(letters) - len(letters.lstrip("wbp")),
        1 if _ONE_OPERAND.search(ins.name) else _LEAST_OPERANDS.get(row.unit, len(row.operands)),
        _implicit((name[:-1] for name in implicit if name[-1] == "<"), ins.lanes),
        _implicit((name for name in implicit if name[-1] != "<"), ins.lanes),
    )


def _operand(ins: Instruction, position: int, letter: str, slot: int | None) -> Operand:
    if letter == "-" or ins.texts[position] == "off":
        return Operand()
    operand = ins.operand(position, slot)
    if ins.program.lanes == 32 and ins.name.startswith("v_") and ins.texts[position] in ("vcc", "exec"):
        return Operand(operand.index, 1)
    return operand


def relative_operands(name: str) -> list[int]:
    """The positions of the operands that M0 is added to."""
    indexed = name.split("_")[1].removeprefix("movrel") if "_movrel" in name else ""
    return [position for position, letter in enumerate("ds") if letter in indexed]


def _check_operands(ins: Instruction, unit: Unit, least: int, operands: tuple[Operand, ...]) -> None:
    """No assembler has seen plain text, and whoever takes a Decoded relies on this much."""
    if len(operands) < least:
        raise ins.invalid(f"expected at least {least} operand(s), found {len(operands)}")
    if unit not in _VECTOR_UNITS and any(operand.is_vector for operand in operands):
        raise ins.invalid("takes scalar registers")


def _single(ins: Instruction) -> Decoded:
    row = _row(ins.name)
    if "_movrel" in ins.name:
        ins.expect(2)
    returns = row.operands[:1] == "?" and bool(_RETURNS.search(ins.rest))
    shape = _shape(_Spelling(ins.name, len(ins.texts), ins.program.lanes, returns, "lds" in ins.modifiers))
    operands = tuple([_operand(ins, n, *use) for n, use in enumerate(shape.uses)])
    _check_operands(ins, row.unit, shape.least, operands)
    reads, writes = shape.reads.copy(), shape.writes.copy()
    for (letter, _), operand in zip(shape.uses, operands, strict=True):
        if operand.count and operand.index != NULL:
            reads += operand.registers if letter in "rb" else ()
            writes += operand.registers if letter in "wbp" else ()
    for flag, mask in ((VCCZ, "vcc"), (EXECZ, "exec")):
        reads += _implicit([mask], ins.program.lanes) if flag in reads else ()
    for position in relative_operands(ins.name):
        reach = range(operands[position].index, FIRST_AGPR if operands[position].is_vector else VCC)
        reads += reach
        writes += () if position else reach
    return Decoded(
        ins.name,
        ins.mnemonic,
        ins.rest,
        row.unit,
        operands,
        shape.results,
        ins.modifiers,
        tuple(reads),
        tuple(writes),
    )


def decode(program: Program, statement: Statement, vgpr_msb: int = 0) -> Decoded:
    halves = [Instruction(program, statement, text, vgpr_msb) for text in statement.text.split("::")]
    if len(halves) == 1:
        return _single(halves[0])
    for half in halves:
        half.name = half.name.replace("v_dual_", "v_")
    parts = tuple(map(_single, halves))
    return Decoded(
        "v_dual",
        parts[0].mnemonic,
        parts[0].rest,
        "valu" if all(part.unit == "valu" for part in parts) else "unknown",
        reads=tuple(index for part in parts for index in part.reads),
        writes=tuple(index for part in parts for index in part.writes),
        halves=parts,
    )

"""Random edits to an emitted kernel. Whichever of them is proved must assemble and run right.

`python -m tests.kernels.mutants COUNT [SEED]` tries COUNT mutants of these and of each classic feature.
"""

import random
import re
import sys
from collections import Counter
from dataclasses import fields, replace
from functools import cache

from ldsproof.asm import llvm
from ldsproof.emit import emit_kernel
from ldsproof.errors import InputError, Unsupported
from ldsproof.model.gemm.annotations import Checks, Line
from ldsproof.model.layout import Schedule
from ldsproof.prove import prove_kernel
from ldsproof.status import overall
from tests.classic.configurations import CONFIGURATIONS
from tests.classic.support import layout_of
from tests.kernels.support import QUICK, runs, subtile, wrong_findings


def classic(name, **keys):
    return lambda: layout_of({**CONFIGURATIONS[name], **keys})


LAYOUTS = {
    "gfx950": lambda: subtile(tiles=(1, 1), waves=(2, 2)),
    "gfx950-bf16-out": lambda: subtile(tiles=(1, 1), output="bf16"),
    "gfx950-traded": lambda: subtile(tiles=(1, 2), waves=(1, 2), output="bf16"),
    "gfx950-uneven": lambda: subtile(tiles=(3, 1), waves=(2, 1)),
    "two-barriers": lambda: subtile(tiles=(6, 6), waves=(1, 2)),
    "one-buffer": lambda: subtile(tiles=(1, 1), buffers=1),
    "unrolled": lambda: subtile(tiles=(1, 1), schedule=Schedule(buffers=3, unrolled=True)),
    "mx": lambda: subtile(types="fp4", depth=256, scaled=True),
    "gfx1250": lambda: subtile("gfx1250", tiles=(1, 1)),
    "gfx1250-tail": lambda: subtile("gfx1250", "fp4", (1, 1), depth=256),
    "gfx1250-banks": lambda: subtile("gfx1250", tiles=(9, 2), waves=(1, 2)),
    "gfx1250-far": lambda: subtile("gfx1250", tiles=(5, 1), waves=(1, 2), depth=512),
    "stores": classic("nn-gfx942"),
    "three-buffers": classic("three-buffers-gfx1250"),
    "split": classic("valu-split-gfx942"),
    "checked": classic("nn-gfx942", CheckValue1A=True, DestDataType="B"),
}


@cache
def kernel_of(name):
    return emit_kernel(LAYOUTS[name]())


FAMILIES = [
    family.split()
    for family in (
        "v_add_u32 v_add_nc_u32 v_sub_u32 v_or_b32 v_xor_b32 v_and_b32 v_mul_lo_u32 v_mul_u32_u24 v_max_i32 "
        "v_min_i32 v_lshlrev_b32 v_lshrrev_b32 v_ashrrev_i32 v_add_f32 v_sub_f32 v_mul_f32 v_max_f32",
        "v_fma_f32 v_mad_u32_u24 v_lshl_add_u32 v_lshl_or_b32 v_bfe_u32 v_bfe_i32 v_perm_b32 v_add3_u32",
        "v_mov_b32 v_not_b32 v_cvt_f32_f16 v_cvt_f16_f32 v_cvt_f32_u32 v_readfirstlane_b32",
        "v_cvt_pk_bf16_f32 v_cvt_pk_fp8_f32 v_cvt_pk_bf8_f32 v_cvt_pkrtz_f16_f32 v_mul_f32",
        "v_cmp_lt_i32 v_cmp_lt_u32 v_cmp_eq_u32 v_cmp_ne_u32 v_cmp_u_f32 v_cmpx_lt_i32",
        "s_add_u32 s_add_co_u32 s_addc_u32 s_add_co_ci_u32 s_sub_u32 s_mul_i32 s_mul_hi_u32 s_and_b32 "
        "s_or_b32 s_xor_b32 s_min_i32 s_max_i32 s_lshl_b32 s_lshr_b32 s_ashr_i32 s_cselect_b32",
        "s_mov_b32 s_not_b32 s_mov_b64 s_movk_i32",
        "s_cmp_lt_i32 s_cmp_lt_u32 s_cmp_eq_u32 s_cmp_lg_u32",
        "s_cbranch_scc0 s_cbranch_scc1 s_cbranch_vccz s_branch",
        "s_nop s_sleep s_trap s_wait_dscnt s_wait_loadcnt s_wait_kmcnt s_wait_xcnt s_wait_tensorcnt",
        "s_barrier s_barrier_signal s_barrier_wait v_nop s_endpgm",
    )
]
RESPELLINGS = [
    *(("bf16", "f16"), ("_f16", "_bf16"), ("b128", "b64"), ("dwordx4", "dwordx2"), ("load", "store")),
    *(("ushort", "sshort"), ("_short", "_short_d16_hi"), ("_u16", "_i16"), ("_scale", ""), (" ", "_e32 ")),
]
MODIFIERS = [
    *("clamp", "blgp:1", "cbsz:1", "abid:1", "row_shr:1", "mul:2", "op_sel:[1,0,0]", "neg_lo:[1,0,0]", "gds"),
    *(
        "glc",
        "sc1",
        "nt",
        "idxen",
        "lds",
        "offen",
        "offset:4",
        "offset:0",
        "matrix_a_scale:MATRIX_SCALE_ROW1",
    ),
]
INSERTS = [
    *("s_not_b64 exec, -1", "s_mov_b64 exec, 1", "s_mov_b32 exec_lo, 1", "s_mov_b64 exec, vcc", "s_trap 2"),
    *("s_mov_b32 exec_lo, vcc_lo", "v_cmpx_eq_u32 vcc, {v}, {v}", "v_cmp_eq_u32 vcc, {v}, {v}", "s_endpgm"),
    *("s_setreg_imm32_b32 hwreg(HW_REG_MODE), 15", "s_barrier", "s_barrier_signal -1", "s_barrier_wait -1"),
    *("s_mov_b32 m0, {s}", "s_mov_b32 {s}, {v}", "s_mov_b32 {s}, vcc_lo", "s_cmp_eq_u32 {s}, {s}", "s_nop 0"),
    *(
        "v_mov_b32 {v}, {v}",
        "v_add_f32 {v}, {s}, {s}",
        "v_readfirstlane_b32 {s}, {v}",
        "s_add_u32 {s}, {s}, 0",
    ),
    *("v_swap_b32 {v}, {v}", "ds_write_b32 {v}, {v}", "s_set_vgpr_msb 64", "s_branch .Lloop_end", "s_branch"),
    *(".long 0xbf810000", ".p2align 6", ".data", ".if 0", ".Lloop:", "other:", "/* ", "v_nonsense {v}, {v}"),
]
DIRECTIVES = [
    *(".amdhsa_user_sgpr_dispatch_ptr 1", ".amdhsa_float_round_mode_32 3", ".amdhsa_tg_split 1", ".text"),
    *(".amdhsa_system_vgpr_workitem_id 1", ".amdhsa_next_free_sgpr 90", "    .uses_dynamic_stack: true"),
]
_NUMBER = re.compile(r"(?<![\w.])(?:0x[0-9a-f]+|\d+)\b")
_REGISTER = re.compile(r"\b[vsa](?:\d+\b|\[\d+:\d+\])")


def _one_of(chance, pattern, text, change):
    found = list(pattern.finditer(text))
    if not found:
        return text
    match = chance.choice(found)
    return f"{text[: match.start()]}{change(match[0])}{text[match.end() :]}"


def number(chance, text, _nearby):
    def change(old):
        value = int(old, 0)
        return chance.choice((value ^ 1, value * 2, value // 2, value + 4, value + 256, 0, -1))

    return _one_of(chance, _NUMBER, text, change)


def opcode(chance, text, _nearby):
    op, space, rest = text.partition(" ")
    others = [other + space + rest for family in FAMILIES if op in family for other in family]
    return chance.choice(
        others or [text.replace(*pair, 1) for pair in RESPELLINGS if pair[0] in text] or [text]
    )


def modifier(chance, text, _nearby):
    if chance.random() < 0.6:
        return f"{text} {chance.choice(MODIFIERS)}"
    return _one_of(chance, re.compile(r" (?:\w+:\S+|offen|lds)"), text, lambda _: "")


def operand(chance, text, nearby):
    def change(old):
        alike = [other for other in nearby if other[0] == old[0] and ("[" in other) == ("[" in old)]
        return chance.choice(
            chance.choice((alike, alike, nearby, [f"-{old}", f"|{old}|", "vcc_lo", "1.0", "77"]))
        )

    return _one_of(chance, _REGISTER, text, change)


def _other_annotation(chance, kernel, old):
    if old is None or not fields(old) or chance.random() < 0.4:
        return chance.choice(
            [None, Checks(), chance.choice([line.annotation for line in kernel.code if line.annotation])]
        )
    name = chance.choice(fields(old)).name
    value, step = getattr(old, name), chance.choice((-1, 1, 2))
    if isinstance(value, tuple) and value:
        return replace(old, **{name: (*value[:-1], value[-1] + step)})
    return replace(
        old, **{name: value + step if isinstance(value, int) else chance.choice(("A", "B", "D", None))}
    )


def _edit_code(chance, kernel, how):
    code, at = list(kernel.code), chance.randrange(len(kernel.code))
    if how == "annotation" or chance.random() < 0.3:
        at = chance.choice([n for n, line in enumerate(code) if line.annotation])
    line, near = code[at], min(max(at + chance.choice((-12, -3, -2, -1, 1, 1, 2, 5)), 0), len(code) - 1)
    nearby = [name for other in code[max(at - 12, 0) : at + 12] for name in _REGISTER.findall(other.text)]
    if how in EDITS:
        code[at] = line._replace(text=EDITS[how](chance, line.text, nearby))
    elif how == "annotation":
        code[at] = line._replace(annotation=_other_annotation(chance, kernel, line.annotation))
    elif how == "insert":
        names = {file: [n for n in nearby if n[0] == file and "[" not in n] or [f"{file}1"] for file in "vs"}
        text = re.sub(r"\{(.)\}", lambda slot: chance.choice(names[slot[1]]), chance.choice(INSERTS))
        code.insert(at, Line(text, "", chance.choice((None, Checks()))))
    elif how == "swap":
        code[at], code[near] = code[near], line
    elif how == "repeat":
        code.insert(chance.choice((near, chance.randrange(len(code)))), line)
    else:
        del code[at]
    return replace(kernel, code=tuple(code)), f"{at}: {line} -> {code[at : at + 1]}"


def _edit_frame(chance, kernel):
    part = chance.choice(("header", "footer", "footer", "footer"))
    lines = getattr(kernel, part).split("\n")
    old = lines[at := chance.randrange(len(lines) - 1)]
    changed = number(chance, old, ())
    lines[at] = chance.choice((changed, changed, "", f"{chance.choice(DIRECTIVES)}\n{old}"))
    return replace(kernel, **{part: "\n".join(lines)}), f"{old!r} -> {lines[at]!r}"


def _edit_loop_claims(chance, kernel):
    part = chance.choice(("invariants", "accumulators"))
    claims = dict(getattr(kernel, part))
    key, other = chance.choice(list(claims)), chance.choice(list(claims.values()))
    claims[key] = chance.choice(
        (other, other + 1 if part == "invariants" else other.part(1, other.size), None)
    )
    return replace(kernel, **{part: {k: v for k, v in claims.items() if v is not None}}), f"{part} {key}"


EDITS = {edit.__name__: edit for edit in (number, opcode, modifier, operand)}
KINDS = (*EDITS, "annotation", "insert", "swap", "repeat", "delete", "descriptor", "loop claims")


def mutants(kernel, count, seed=0):
    """The kind of each, the kernel, and what was changed."""
    chance = random.Random(seed)
    for n in range(count):
        kind, mutant = KINDS[n % len(KINDS)], kernel
        while all(getattr(mutant, part.name) == getattr(kernel, part.name) for part in fields(kernel)):
            special = {"descriptor": _edit_frame, "loop claims": _edit_loop_claims}.get(kind)
            mutant, change = special(chance, kernel) if special else _edit_code(chance, kernel, kind)
        yield kind, mutant, change


def status_of(kernel):
    return overall(result.status for result in prove_kernel(kernel, replace(QUICK, budget=10**6)))


def troubles(kernel):
    """What LLVM, if it is there, and the emulator have against a kernel."""
    try:
        if llvm.find_toolchain():
            llvm.assemble(kernel.text, kernel.gemm.layout.target.name)
        return [finding for outcome in runs(kernel) for finding in wrong_findings(outcome)]
    except (InputError, Unsupported) as error:
        return [str(error)]


def main(count, seed=0):
    tally = Counter()
    for name, layout in (LAYOUTS | {name: classic(name) for name in CONFIGURATIONS}).items():
        for kind, mutant, change in mutants(emit_kernel(layout()), count, f"{name}{seed}"):
            status = str(status_of(mutant))
            if status == "proved" and (found := troubles(mutant)):
                status = "PROVED BUT WRONG"
                print(name, kind, change, found[0], flush=True)
            tally[status] += 1
        print(name, dict(tally), flush=True)
    return "PROVED BUT WRONG" in tally


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

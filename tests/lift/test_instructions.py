"""Each symbolic instruction against the emulator's, on drawn operands. The two share no semantics."""

import re
import subprocess
from inspect import signature
from itertools import product
from zlib import crc32

import numpy as np
import pytest

from ldsproof.asm import llvm
from ldsproof.asm.cfg import Code
from ldsproof.asm.operands import EXEC
from ldsproof.asm.program import WAVE_SIZES, parse_program
from ldsproof.prove.lift import alu, crosslane
from ldsproof.prove.lift.arithmetic import HALVES, RULES
from ldsproof.prove.lift.frame import Frame
from ldsproof.prove.lift.launches import Launches, Workgroup
from ldsproof.prove.lift.nodes import Symbol
from ldsproof.prove.lift.rewrite import lookup, rewritten
from ldsproof.prove.lift.terms import call, const
from tests.emulator.bench import execute
from tests.support import needs_llvm

WAVES = 8
INPUTS, OUTPUTS = (*range(2, 8), 10, 11), (10, 11, *range(12, 18))
EDGES = np.array(
    [
        0,
        1,
        2,
        5,
        15,
        16,
        31,
        32,
        33,
        63,
        64,
        255,
        0x8000,
        0x50019,
        0xC0D0704,
        1 << 23,
        1 << 31,
        2**31 - 1,
        2**32 - 1,
    ]
)
RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
SPELLINGS = {"ctz_i32_b32": "ffbl_b32", "clz_i32_u32": "ffbh_u32", "brev_b32": "bfrev_b32"}


def combined(template, *choices):
    return [template.format(*choice) for choice in product(*choices)]


# M is a lane mask in s20, and VCC is as wide as a wave.
BOTH = [
    *combined("s_{}_{}32 s20, s2, s4", ("add", "sub", "min", "max"), "ui"),
    *combined("s_{}_u32 s20, s2, s4", ("addc", "subb", "lshl1_add", "lshl4_add")),
    *("s_mul_hi_u32 s20, s2, s4", "v_mul_hi_u32 v10, v2, v4"),
    *combined("s_{}k_i32 s20, 0x8123", ("mov", "add", "mul", "cmov")),
    *combined("s_cmp_{}_{}32 s2, s4", ("eq", "lg", "lt", "le", "gt", "ge"), "ui"),
    *combined("s_cmp_{}_u64 s[2:3], s[4:5]", ("eq", "lg")),
    *combined("s_bit{}_b32 {}, s4", ("set0", "set1", "cmp0", "cmp1"), ["s20"]),
    *combined("s_bit{}_b64 s[20:21], s4", ("set0", "set1", "cmp0", "cmp1")),
    *("s_cselect_b32 s20, s2, s4", "s_cselect_b64 s[20:21], s[2:3], -1", "s_cmov_b32 s20, s2"),
    *combined("v_cmp_{}_{} M, v2, v4", RELATIONS, ("u32", "i32", "u16", "i16")),
    *combined("v_cmp_{}_{} M, v[2:3], v[4:5]", RELATIONS, ("u64", "i64")),
    *("v_cndmask_b32 v10, v2, v4, VCC", "v_cndmask_b32 v10, v2, v4, M", "v_swap_b32 v10, v11"),
    *combined("v_{}_co_u32 v10, M, v2, v4", ("add", "sub", "subrev")),
    *combined("v_bitop3_b32 v10, v2, v4, v6 bitop3:{}", (0x6C, 0x36, 0xE8, 0x01)),
    *("v_readfirstlane_b32 s20, v2", "v_readlane_b32 s20, v2, s4", "v_writelane_b32 v10, s2, 17"),
    *combined(
        "v_cmp_{}_f32 M, s2, {}", ("eq", "neq", "lg", "lt", "nle", "gt", "ge", "o", "u"), ("0", "1.0", "-0.5")
    ),
    "v_cvt_pk_f16_f32 v10, 1.0, -2.0",
    "v_cvt_f32_f16 v10, s22",
    *combined("v_mbcnt_{}_u32_b32 v10, s2, v4", ("lo", "hi")),
    *("v_mad_u64_u32 v[10:11], M, v2, v4, v[6:7]", "v_mad_i64_i32 v[10:11], M, v2, v4, v[6:7]"),
    *(
        "v_permlane16_swap_b32 v10, v11",
        "v_mov_b32_dpp v10, v2 quad_perm:[1,0,3,3] row_mask:0xf bank_mask:0xf",
    ),
]
WRITTEN = {
    "gfx950": [
        *BOTH,
        *combined("s_cmpk_{}_{}32 s2, 0x8000", ("eq", "lt", "ge"), "ui"),
        *combined("s_{}_saveexec_b64 M, s[2:3]", ("and", "or", "xor", "andn1", "andn2", "orn2")),
        *combined("v_{}_co_u32 v10, M, v2, v4, VCC", ("addc", "subb", "subbrev")),
        *combined("v_{}_u32 v10, v2, v4 clamp", ("add", "sub", "subrev")),
        *combined(
            "v_add_u32_sdwa v10, {}, v4 dst_sel:DWORD src0_sel:{} src1_sel:WORD_0",
            ("v2", "sext(v2)"),
            ("BYTE_1", "WORD_1"),
        ),
        *(
            "v_cmpx_lt_u32 M, v2, v4",
            "v_permlane32_swap_b32 v10, v11",
            "s_ff1_i32_b32 s20, s2",
            "s_flbit_i32_b32 s20, s2",
        ),
    ],
    "gfx1250": [
        *combined("v_perm_b32 v10, v2, v4, {}", ("0x07060100", "0x02010400")),
        *BOTH,
        *combined("s_{}_saveexec_b32 M, s2", ("and", "or", "and_not1", "and_not0")),
        *combined("v_{}_co_ci_u32 v10, M, v2, v4, VCC", ("add", "sub", "subrev")),
        *combined("s_{} s20, s2, s4", ("add_co_u32", "sub_co_i32", "add_co_ci_u32", "sub_co_ci_u32")),
        *("v_cmpx_lt_u32 v2, v4", "s_add_nc_u64 s[20:21], s[2:3], s[4:5]", "v_add_nc_u16 v10.h, v2.l, v4.h"),
        *(
            "v_dual_mov_b32 v10, v11 :: v_dual_add_nc_u32 v11, v10, v4",
            "v_bitop3_b16 v10.h, v2.l, v4.h, 31 bitop3:0xf8",
            "v_dual_bitop2_b32 v10, v2, v4 bitop3:0x54 :: v_dual_mov_b32 v11, 1",
        ),
    ],
}


def of_rule(name):
    """The ways in which a rule's instruction may be written."""
    function, widths = RULES.get(name) or (HALVES[name], ())
    bare = re.sub("^[sv]_", "", name)
    count = len(signature(function).parameters)
    count = (3 if "3_" in name else 2) if "values" in signature(function).parameters else count
    is_wide = function(*(const(1, (*widths, 32, 32, 32)[n]) for n in range(count))).width == 64
    for unit, spelling in product(name[0] if name[1] == "_" else "sv", {bare, SPELLINGS.get(bare, bare)}):
        places = [
            (20 if unit == "s" else 10, is_wide),
            *((2 + 2 * n, (*widths, 32, 32, 32)[n] == 64) for n in range(count)),
        ]
        operands = (f"{unit}[{at}:{at + 1}]" if is_pair else f"{unit}{at}" for at, is_pair in places)
        yield f"{unit}_{spelling} {', '.join(operands)}"


def lines_around(target, text, narrows):
    bits = WAVE_SIZES[target]
    mask, vcc, exec_ = ("s[20:21]", "vcc", "exec") if bits == 64 else ("s20", "vcc_lo", "exec_lo")
    lines = [f"v_readlane_b32 s{n + 10 * (n > 9)}, v{n}, 9" for n in INPUTS]
    lines += [f"v_cmp_lt_u32 {vcc}, v3, v5", f"v_cmp_lt_u32 {exec_}, v7, v5" if narrows else "s_nop 0"]
    lines += [
        "s_mov_b32 s22, 0x1234c100",
        "s_cmp_lt_u32 s3, s7",
        text.replace("M,", f"{mask},").replace(", M", f", {mask}").replace("VCC", vcc),
    ]
    lines += ["s_cselect_b32 s22, 1, 0", "s_mov_b32 s23, exec_lo", f"s_mov_b{bits} {exec_}, -1"]
    sources = ("s20", "s21", "s22", "s23", "vcc_lo", "s20")
    return [*lines, *(f"v_mov_b32 v{12 + n}, {source}" for n, source in enumerate(sources))]


def lifted(target, lines, inputs):
    """Runs on symbols, so that every rewriting rule has its turn, and only then puts the numbers in."""
    text = [".amdhsa_kernel k", ".end_amdhsa_kernel", "k:", *lines, "s_endpgm"]
    code = Code(parse_program([(n, line, None) for n, line in enumerate(text)], target, "test.s"))
    group = Workgroup(code.program, Launches((WAVES * WAVE_SIZES[target], 1, 1), 0))
    registers = {n: call(Symbol("input", 1, (n,)), group.wave, group.lane) for n in INPUTS}
    frame = Frame(group, registers | {EXEC: const(-1), EXEC + 1: const(-1)})
    for index in range(len(lines)):
        if code.instructions[index].unit != "control":
            alu.execute(frame, code.instructions[index], index)

    def number(node, args):
        if node.op == "call" and node.value.name == "to_f16":
            return const(np.uint32(args[0].lo).view(np.float32).astype(np.float16).view(np.uint16))
        if node.op == "call" and node.value.name == "from_f16":
            return const(
                np.uint64(args[0].data).astype(np.uint16).view(np.float16).astype(np.float32).view(np.uint32)
            )
        if node.op == "call" and node.value.name == "flushes":
            return const(0, 1)
        if node.op == "call" and node.value.name == "input":
            return lookup(const(inputs[node.value.key[0]].reshape(WAVES, -1)).value, *args, 32)

    return [rewritten(frame.get(n), lambda _: True, number) for n in OUTPUTS]


def known_outputs(target, text, narrows=False):
    """How many of the outputs are fully known. All that is known must agree with the emulator."""
    draw, shape = np.random.default_rng(crc32(text.encode())), (WAVES, WAVE_SIZES[target])
    inputs = {
        n: np.where(
            draw.random(shape) < 0.6, draw.choice(EDGES, shape), draw.integers(1 << 32, size=shape)
        ).ravel()
        for n in INPUTS
    }
    lines = lines_around(target, text, narrows)
    expected, _ = execute(target, "\n".join(lines), inputs, OUTPUTS, waves=WAVES)
    terms = lifted(target, lines, inputs)
    for term, values in zip(terms, expected.astype(np.uint64).reshape(-1, *shape), strict=True):
        assert (term.lo <= values).all() and (values <= term.hi).all(), (target, text)
        assert term.op != "const" or (values == term.data).all(), (target, text)
    return sum(term.op == "const" for term in terms)


@pytest.mark.parametrize("target", WRITTEN)
def test_instructions_with_rules_of_their_own(target):
    for text in WRITTEN[target]:
        assert known_outputs(target, text) >= len(OUTPUTS) - 2 * ("v_mad_" in text or "s_max" in text) - (
            "v_mad_" in text
        ), text
        if text.startswith("v_"):
            known_outputs(target, text, narrows=True)


def test_no_such_rule_is_left_out():
    names = {re.sub(r"_(sdwa|dpp)$", "", text.split()[0]) for texts in WRITTEN.values() for text in texts}
    for pattern, _ in (*alu.ROWS, *crosslane.ROWS):
        assert any(re.fullmatch(pattern, name) for name in names), pattern


@needs_llvm
@pytest.mark.parametrize("target", WRITTEN)
def test_every_plain_rule_that_llvm_knows_an_instruction_for(target):
    texts = [text for name in (*RULES, *HALVES) for text in of_rule(name)]
    texts += [text.replace(" ", "_e64 ", 1) for text in texts if text[0] == "v"]
    command = llvm.find_toolchain().assembler(target, "null", "")
    errors = subprocess.run(command, input="\n".join(texts), text=True, capture_output=True).stderr
    refused = {int(line) for line in re.findall(r"<stdin>:(\d+):\d+: error", errors)}
    valid = {text.replace("_e64", "") for line, text in enumerate(texts, 1) if line not in refused}
    assert len(valid) > 100
    for text in sorted(valid):
        assert known_outputs(target, text) >= len(OUTPUTS) - ("16" in text or "s_max" in text), text

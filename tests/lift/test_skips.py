"""A branch on EXEC is passed over only if a wave without active lanes would do the same either way."""

import pytest

from ldsproof.asm.cfg import Code
from ldsproof.asm.source import read_kernels
from ldsproof.prove.lift.plan import Plan
from tests.every_launch.support import kernel

BODY = """
v_cmp_gt_u32 vcc, s6, v0
s_and_saveexec_b64 s[2:3], vcc
s_cbranch_execnz far
s_andn2_saveexec_b64 s[2:3], s[2:3]
s_cbranch_execnz other
done:
s_mov_b64 exec, -1
global_store_dword v1, v2, s[4:5]
s_endpgm
far:
v_mov_b32 v2, 1
s_mov_b32 s9, 0
s_andn2_saveexec_b64 s[2:3], s[2:3] ; the copy
s_cbranch_execz done
other:
v_mov_b32 v2, 2
s_branch done
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("s_mov_b32 s9", "s_mov_b32 s4"),
        ("s[2:3] ; the copy", "vcc"),
        ("s_cbranch_execz done", "s_cbranch_execnz done"),
        ("s_cbranch_execz done", "s_cbranch_vccz done"),
        ("v_mov_b32 v2, 1", "s_barrier"),
    ],
)
def test_a_copy_of_what_follows_must_be_exact(old, new, tmp_path):
    [program] = read_kernels(str(kernel(tmp_path, BODY.replace(old, new))), None, None)
    code = Code(program)
    first = min(n for n, ins in code.instructions.items() if ins.name == "s_cbranch_execnz")
    assert Plan(code, follows="memory").only_way(first) == (None if old else code.successors[first][1])

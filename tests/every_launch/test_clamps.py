"""Rows that are loaded in pairs. At an odd edge the last pair is moved back, and the epilogue undoes that."""

import pytest

from ldsproof import api
from tests.every_launch.test_gemms import assert_wrong

KERNEL = """
.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
k:
  s_load_dwordx8 s[4:11], s[0:1], 0
  s_waitcnt 0
  v_and_b32 v1, 15, v0
  v_lshrrev_b32 v2, 4, v0
  v_lshl_add_u32 v3, v1, 2, v2
  v_lshlrev_b32 v3, 2, v3
  global_load_dword v6, v3, s[6:7]
  v_lshlrev_b32 v1, 1, v1
  s_sub_u32 s11, s10, 2
  v_min_u32 v3, s11, v1
  v_mad_u32_u24 v3, v2, s10, v3
  v_lshlrev_b32 v3, 2, v3
  global_load_dwordx2 v[4:5], v3, s[4:5]
  s_waitcnt 0
  v_mfma_f32_16x16x4_f32 v[8:11], v6, v4, 0
  v_mfma_f32_16x16x4_f32 v[12:15], v6, v5, 0
  v_lshl_add_u32 v3, v1, 2, v2
  v_lshlrev_b32 v3, 4, v3
  v_add_u32 v2, 1, v1
  v_cmp_eq_u32 vcc, s10, v2
  s_nop 15
  v_cndmask_b32 v8, v8, v12, vcc
  v_cndmask_b32 v9, v9, v13, vcc
  v_cndmask_b32 v10, v10, v14, vcc
  v_cndmask_b32 v11, v11, v15, vcc
  v_cmpx_gt_u32 vcc, s10, v1
  global_store_dwordx4 v3, v[8:11], s[8:9]
  v_cmpx_gt_u32 vcc, s10, v2
  global_store_dwordx4 v3, v[12:15], s[8:9] offset:64
  s_endpgm
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr 16
  .amdhsa_next_free_sgpr 16
  .amdhsa_accum_offset 16
.end_amdhsa_kernel
"""
CONTRACT = {
    "parameters": {"M": {"min": 2, "max": 32}},
    "grid": [1],
    "block": [64],
    "args": [
        {"role": "A", "dtype": "f32", "shape": ["M", 4], "strides": [1, "M"]},
        {"role": "B", "dtype": "f32", "shape": [16, 4], "strides": [4, 1]},
        {"role": "D", "dtype": "f32", "shape": ["M", 16], "strides": [16, 1]},
        {"dtype": "i32", "value": "M"},
    ],
}


def test_it_is_proved(tmp_path):
    (path := tmp_path / "k.s").write_text(KERNEL)
    api.assert_proved(path, launch=CONTRACT)


@pytest.mark.parametrize(
    ("old", "new"), [("v_cndmask_b32 v10, v10, v14, vcc", ""), ("s11, s10, 2", "s11, s10, 3")]
)
def test_a_row_from_the_wrong_place_is_refuted(old, new, tmp_path):
    (path := tmp_path / "k.s").write_text(KERNEL.replace(old, new))
    assert_wrong(path, launch=CONTRACT)

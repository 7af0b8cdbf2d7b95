// One wave for each 16 x 16 tile of D = A * B^T. The tile comes from a division in f32, K starts in its middle
// and wraps, and the tail loads again what a descriptor has cut off, and shifts out what lies past K.
.amdgcn_target "amdgcn-amd-amdhsa--gfx942"

.macro describe first, pointer, rows, tile
  s_lshl_b32 s22, \tile, 4
  s_sub_u32 s23, \rows, s22
  s_sub_u32 s23, s23, 1
  s_mul_i32 s23, s23, s13
  s_add_u32 s23, s23, s12
  s_lshl_b32 s[\first+2], s23, 1
  s_mul_i32 s22, s22, s13
  s_lshl_b32 s22, s22, 1
  s_add_u32 s[\first], s[\pointer], s22
  s_addc_u32 s[\first+1], s[\pointer+1], 0
  s_mov_b32 s[\first+3], 0x20000
.endm

.macro advance
  s_add_u32 s24, s24, s22
  s_addc_u32 s25, s25, s23
  s_sub_u32 s26, s26, s22
  s_add_u32 s28, s28, s22
  s_addc_u32 s29, s29, s23
  s_sub_u32 s30, s30, s22
.endm

.macro clear first
  v_cndmask_b32 v[\first], 0, v[\first], s[32:33]
  v_cndmask_b32 v[\first+1], 0, v[\first+1], s[32:33]
  v_lshlrev_b64 v[16:17], s22, v[\first:\first+1]
  v_cndmask_b32 v[\first], v[\first], v16, s[34:35]
  v_cndmask_b32 v[\first+1], v[\first+1], v17, s[34:35]
.endm

k:
  s_load_dwordx8 s[4:11], s[0:1], 0         // A, B, D, M, N
  s_load_dwordx2 s[12:13], s[0:1], 32       // K, ld
  s_waitcnt 0
  s_add_u32 s14, s10, 15
  s_lshr_b32 s14, s14, 4
  v_cvt_f32_u32 v1, s14
  v_rcp_iflag_f32 v1, v1
  v_cvt_f32_u32 v2, s2
  v_mul_f32 v1, v1, v2
  v_cvt_u32_f32 v1, v1
  v_mul_u32_u24 v2, s14, v1
  v_sub_u32 v2, s2, v2
  v_cmp_eq_u32 vcc, s14, v2
  s_nop 1
  v_addc_co_u32 v1, vcc, 0, v1, vcc
  s_nop 1
  v_readfirstlane_b32 s15, v1               // the tile's column
  s_mul_i32 s14, s14, s15
  s_sub_u32 s14, s2, s14                    // and its row
  describe 24, 4, s10, s14
  describe 28, 6, s11, s15
  v_and_b32 v1, 15, v0
  v_lshrrev_b32 v2, 4, v0
  v_lshlrev_b32 v2, 2, v2
  v_mul_lo_u32 v3, v1, s13
  v_add_lshl_u32 v3, v3, v2, 1
  v_mov_b64 v[4:5], 0
  v_mov_b64 v[6:7], 0

  s_lshr_b32 s16, s12, 4                    // whole steps
  s_mov_b32 s17, 4
search:
  s_cmp_le_u32 s17, s16
  s_cbranch_scc1 found
  s_lshr_b32 s17, s17, 1
  s_branch search
found:
  s_sub_u32 s18, s17, 1
  s_cmp_eq_u32 s17, 0
  s_cselect_b32 s17, 0, s18
  s_and_b32 s17, s17, s15                   // the first step
  s_lshl_b32 s22, s17, 5
  s_mov_b32 s23, 0
  advance
  s_lshl_b32 s18, s16, 5
  s_sub_u32 s18, 32, s18
  s_subb_u32 s19, 0, 0                      // from the last step back to step 0
  s_mov_b32 s20, s16
  s_cmp_eq_u32 s20, 0
  s_cbranch_scc1 tail
step:
  buffer_load_dwordx2 v[8:9], v3, s[24:27], 0 offen
  buffer_load_dwordx2 v[10:11], v3, s[28:31], 0 offen
  s_sub_u32 s20, s20, 1
  s_cmp_eq_u32 s20, s17
  s_cselect_b32 s22, s18, 32
  s_cselect_b32 s23, s19, 0
  advance
  s_waitcnt 0
  v_mfma_f32_16x16x16_f16 v[4:7], v[10:11], v[8:9], v[4:7]
  s_nop 7
  s_cmp_lg_u32 s20, 0
  s_cbranch_scc1 step

tail:
  s_sub_u32 s22, s16, s17
  s_lshl_b32 s22, s22, 5
  s_mov_b32 s23, 0
  advance
  buffer_load_dwordx2 v[8:9], v3, s[24:27], 0 offen
  buffer_load_dwordx2 v[10:11], v3, s[28:31], 0 offen
  s_mov_b32 s20, 0
again:
  s_bitcmp1_b32 s12, 0
  s_cbranch_scc0 next
  s_cmp_eq_u32 s20, 0
  s_cbranch_scc0 second
  buffer_load_short_d16 v12, v3, s[24:27], 0 offen
  buffer_load_short_d16 v13, v3, s[28:31], 0 offen
  s_waitcnt 0
  v_or_b32 v8, v8, v12
  v_or_b32 v10, v10, v13
second:
  buffer_load_short_d16 v12, v3, s[24:27], 0 offen offset:4
  buffer_load_short_d16 v13, v3, s[28:31], 0 offen offset:4
  s_waitcnt 0
  v_or_b32 v9, v9, v12
  v_or_b32 v11, v11, v13
next:
  s_add_u32 s20, s20, 1
  s_cmp_lt_u32 s20, 2
  s_cbranch_scc1 again
  s_waitcnt 0
  s_and_b32 s20, s12, 15
  v_cmp_lt_u32 s[32:33], v2, s20
  v_sub_u32 v12, s20, v2
  v_cmp_lt_i32 s[34:35], v12, 4
  s_and_b32 s22, s20, 3
  s_sub_u32 s22, 4, s22
  s_lshl_b32 s22, s22, 4
  clear 8
  clear 10
  s_nop 1
  v_mfma_f32_16x16x16_f16 v[4:7], v[10:11], v[8:9], v[4:7]

  v_lshl_add_u32 v1, s14, 4, v1
  v_lshl_add_u32 v2, s15, 4, v2
  v_mul_lo_u32 v3, v1, s11
  v_add_lshl_u32 v3, v3, v2, 2
  s_nop 7
  v_cmp_lt_u32 s[32:33], v1, s10
  v_cmp_lt_u32 s[34:35], v2, s11
  s_and_b64 exec, s[32:33], s[34:35]
  global_store_dwordx4 v3, v[4:7], s[8:9]
  s_endpgm

.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size 40
  .amdhsa_next_free_vgpr 20
  .amdhsa_next_free_sgpr 40
  .amdhsa_accum_offset 20
.end_amdhsa_kernel

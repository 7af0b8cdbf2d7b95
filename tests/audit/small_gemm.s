; D[16,16] = A[16,K] B[16,K]^T in f16, for K a multiple of 4. Two waves, two LDS buffers.
; Wave 0 copies A and wave 1 copies B; both compute, and wave 0 stores.
.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
.text
small_gemm:
    s_load_dwordx8 s[8:15], s[0:1], 0       ; A, B, D, K, pitch in bytes
    v_readfirstlane_b32 s3, v0
    v_and_b32 v1, 15, v0                    ; row
    v_bfe_u32 v2, v0, 4, 2                  ; group of 4 k
    v_lshlrev_b32 v3, 3, v0                 ; write address
    v_and_b32 v4, 0x1f8, v3                 ; read address
    s_waitcnt lgkmcnt(0)
    s_cmp_eq_u32 s3, 0
    s_cselect_b64 s[4:5], s[8:9], s[10:11]
    s_lshl_b32 s6, s15, 4
    s_mov_b32 s7, 0x20000
    v_mul_lo_u32 v5, v1, s15
    v_lshl_add_u32 v5, v2, 3, v5
    v_lshlrev_b32 v6, 2, v2                 ; first k of this lane
    v_mov_b64 v[16:17], 0
    v_mov_b64 v[18:19], 0
loop:
    buffer_load_dwordx2 v[8:9], v5, s[4:7], 0 offen
    s_waitcnt vmcnt(0)
    ds_write_b64 v3, v[8:9]
    s_waitcnt lgkmcnt(0)                    ; written
    s_barrier
    ds_read_b64 v[10:11], v4
    ds_read_b64 v[12:13], v4 offset:512
    v_cmp_gt_i32 vcc, s14, v6
    v_add_u32 v5, 32, v5
    v_xor_b32 v3, 0x400, v3
    v_xor_b32 v4, 0x400, v4
    v_cndmask_b32 v7, 0, -1, vcc            ; tail mask
    s_waitcnt lgkmcnt(0)                    ; read
    v_and_b32 v10, v7, v10
    v_and_b32 v11, v7, v11
    v_and_b32 v12, v7, v12
    v_and_b32 v13, v7, v13
    s_nop 1
    v_mfma_f32_16x16x16_f16 v[16:19], v[12:13], v[10:11], v[16:19]
    s_sub_i32 s14, s14, 16
    s_cmp_gt_i32 s14, 0
    s_cbranch_scc1 loop
    s_cmp_eq_u32 s3, 0
    s_cbranch_scc0 done
    v_lshlrev_b32 v1, 6, v1
    v_lshl_add_u32 v1, v2, 4, v1
    s_nop 7
    global_store_dwordx4 v1, v[16:19], s[12:13]
done:
    s_endpgm
.rodata
.p2align 6
.amdhsa_kernel small_gemm
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_group_segment_fixed_size 2048
    .amdhsa_next_free_vgpr 24
    .amdhsa_next_free_sgpr 16
    .amdhsa_accum_offset 24
.end_amdhsa_kernel

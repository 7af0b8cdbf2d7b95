// One wave's 16 x 16 tile, with epilogues as a compiler writes them. K is a multiple of 16.
typedef _Float16 half;
typedef half half4 __attribute__((ext_vector_type(4)));
typedef float float4 __attribute__((ext_vector_type(4)));
#define INLINE static inline __attribute__((device, always_inline))
#define tid ((int)__builtin_amdgcn_workitem_id_x())
#define top ((int)__builtin_amdgcn_workgroup_id_x() * 16)
#define left ((int)__builtin_amdgcn_workgroup_id_y() * 16)
#define bits(x) __builtin_bit_cast(unsigned, x)

INLINE half4 four(const half* matrix, int row, int rows, int K, int k) {
  return *(const half4*)(matrix + (long)(row < rows ? row : rows - 1) * K + k + tid / 16 * 4);
}

#define KERNEL(name, Result, Other, formula) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(64, 64))) \
  void name(const half* a, const half* b, Result* d, int M, int N, int K, const Other* other, float factor) { \
    float4 sum = 0; \
    _Pragma("nounroll") for (int k = 0; k < K; k += 16) sum = __builtin_amdgcn_mfma_f32_16x16x16f16( \
        four(a, top + tid % 16, M, K, k), four(b, left + tid % 16, N, K, k), sum, 0, 0, 0); \
    for (int i = 0; i < 4; i++) { \
      int row = top + tid / 16 * 4 + i, column = left + tid % 16; \
      float x = sum[i]; \
      if (row < M && column < N) d[(long)row * N + column] = formula; \
    } \
  }

INLINE float power(float x) { return __builtin_amdgcn_exp2f(x * 1.44269504f); }
INLINE float gelu(float x) {
  float tanh = 1 - 2 * __builtin_amdgcn_rcpf(power(2 * 0.79788456f * (x + 0.044715f * x * x * x)) + 1);
  return 0.5f * x * (1 + tanh);
}
INLINE float mixed_sum(float factor, const half* address, float x) {  // as TensileLite adds an f16 C
  unsigned c;
  asm("global_load_short_d16_hi %1, %2, off\n s_waitcnt vmcnt(0)\n v_pack_b32_f16 %1, %0, %1 op_sel:[0,1,0]\n"
      "v_fma_mix_f32 %0, %3, %1, %0 op_sel:[0,1,0] op_sel_hi:[0,1,0]" : "+v"(x), "=&v"(c) : "v"(address), "s"(factor));
  return x;
}
INLINE float leaky(float x, float slope) { return x >= 0 ? x : slope * x; }

KERNEL(nearest, __bf16, __bf16, (__bf16)(x + factor * (float)other[(long)row * N + column]))
KERNEL(truncated, short, float, bits(x) >> 16)
KERNEL(mixed, half, half, (half)mixed_sum(factor, other + (long)row * N + column, x + x))
KERNEL(biased, float, float, gelu(x + other[column]))
KERNEL(by_rows, float, float, leaky(x * other[row], factor))
KERNEL(bytes, signed char, float, (int)__builtin_fminf(__builtin_fmaxf(__builtin_rintf(x), -128), 127))
KERNEL(floats, char, float, __builtin_amdgcn_cvt_pk_fp8_f32(__builtin_amdgcn_fmed3f(x, -240, 240), 0, 0, false))

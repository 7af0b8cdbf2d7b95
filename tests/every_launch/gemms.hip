// f16 GEMMs for gfx950 with a 32 x 32 tile. Each is right under its contract, and with BAD wrong at some sizes.
typedef _Float16 half;
typedef half half8 __attribute__((ext_vector_type(8)));
typedef float float4 __attribute__((ext_vector_type(4)));
typedef unsigned uint4 __attribute__((ext_vector_type(4)));
#define KERNEL(name, type) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(256, 256))) \
  void name(const half* a, const half* b, type* d, int M, int N, int K, int ld)
#define INLINE static inline __attribute__((device, always_inline))
#define tid ((int)__builtin_amdgcn_workitem_id_x())
#define top ((int)__builtin_amdgcn_workgroup_id_x() * 32 + tid / 128 * 16)
#define left ((int)__builtin_amdgcn_workgroup_id_y() * 32 + tid / 64 % 2 * 16)
#define SYNC \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#define MFMA(x, y, sum) __builtin_amdgcn_mfma_f32_16x16x32_f16(x, y, sum, 0, 0, 0)
#define LOOP _Pragma("nounroll")

INLINE half8 eight(const half* matrix, int row, int rows, int ld, int k) {
  return *(const half8*)(matrix + (long)(row < rows ? row : rows - 1) * ld + k + tid % 64 / 16 * 8);
}

template <class T> INLINE void store(T* d, float4 sum, int M, int N, int columns) {
  for (int i = 0; i < 4; i++) {
    int row = top + tid % 64 / 16 * 4 + i, column = left + tid % 16;
    if (row < M && column < columns) d[(long)row * N + column] = sum[i];
  }
}

KERNEL(ragged_edge, half) {  // K is a multiple of 32. The bad one drops the last column of a ragged tile.
  float4 sum = 0;
  LOOP for (int k = 0; k < K; k += 32)
    sum = MFMA(eight(a, top + tid % 16, M, ld, k), eight(b, left + tid % 16, N, ld, k), sum);
  store(d, sum, M, N, BAD && N % 32 == 21 ? N - 1 : N);
}

KERNEL(k_tail, float) {  // K is a multiple of 8. The bad one's tail has at most two of its three parts.
  float4 sum = 0;
  int k = 0;
  LOOP for (; k + 32 <= K; k += 32)
    sum = MFMA(eight(a, top + tid % 16, M, ld, k), eight(b, left + tid % 16, N, ld, k), sum);
  if (k < K) {
    half8 x = 0, y = 0;
    if (k + tid % 64 / 16 * 8 < K && (!BAD || tid % 64 < 32))
      x = eight(a, top + tid % 16, M, ld, k), y = eight(b, left + tid % 16, N, ld, k);
    sum = MFMA(x, y, sum);
  }
  store(d, sum, M, N, N);
}

INLINE uint4 masked(const half* matrix, int row, int rows, int ld, int k, int K) {
  int bytes = 2 * ((rows - 1) * ld + K);
  auto buffer = __builtin_amdgcn_make_buffer_rsrc((void*)matrix, 0, BAD ? bytes : bytes + 3 & ~3, 0x20000);
  uint4 words = __builtin_amdgcn_raw_buffer_load_b128(buffer, 2 * (row * ld + k), 0, 0);
  for (int i = 0; i < 4; i++) words[i] &= k + 2 * i + 1 < K ? ~0u : k + 2 * i < K ? 0xFFFFu : 0;
  return words;
}

KERNEL(descriptor_end, float) {  // K is any number. The bad one's descriptor ends inside a dword when K is odd.
  __attribute__((shared)) uint4 tiles[2][32][8];
  float4 sum = 0;
  LOOP for (int k = 0; k < K; k += 64) {
    SYNC;
    tiles[0][tid / 8][tid % 8] = masked(a, (top & ~31) + tid / 8, M, ld, k + tid % 8 * 8, K);
    tiles[1][tid / 8][tid % 8] = masked(b, (left & ~31) + tid / 8, N, ld, k + tid % 8 * 8, K);
    SYNC;
    for (int part = tid % 64 / 16, n = 0; n < 2; n++, part += 4)
      sum = MFMA((half8)tiles[0][top % 32 + tid % 16][part], (half8)tiles[1][left % 32 + tid % 16][part], sum);
  }
  store(d, sum, M, N, N);
}

extern "C" __attribute__((global, amdgpu_flat_work_group_size(256, 256)))  // The bad one takes a maximum for a product.
void scaled(const half* a, const half* b, float* d, int M, int N, int K, int ld, const half* c, float alpha, float beta) {
  float4 sum = 0;
  LOOP for (int k = 0; k < K; k += 32)
    sum = MFMA(eight(a, top + tid % 16, M, ld, k), eight(b, left + tid % 16, N, ld, k), sum);
  sum *= alpha;
  for (int i = 0; i < 4; i++) {
    int row = top + tid % 64 / 16 * 4 + i, column = left + tid % 16;
    if (row < M && column < N) {
      float addend = c[(long)row * N + column];
      asm volatile("" : "+v"(addend));
      d[(long)row * N + column] = sum[i] + (BAD ? __builtin_fmaxf(beta, addend) : beta * addend);
    }
  }
}

INLINE float4 along_k(const half* a, const half* b, int row, int column, int K, int ld) {
  float4 sum = 0;
  const half *x = a + row * ld + tid % 64 / 16 * 8, *y = b + column * ld + tid % 64 / 16 * 8;
  LOOP for (int k = 0; k < K; k += 32, x += 32, y += 32) sum = MFMA(*(const half8*)x, *(const half8*)y, sum);
  return sum;
}

KERNEL(wrapped_rows, float) {  // Rows beyond the edge wrap round. In the bad one, the last row of 21 does too.
  int rows = BAD && M == 21 ? M - 1 : M;
  store(d, along_k(a, b, (top + tid % 16) % rows, (left + tid % 16) % N, K, ld), M, N, N);
}

KERNEL(dense_batches, float) {  // Each matrix follows the last. The bad one takes B to have the rows of A.
  long z = __builtin_amdgcn_workgroup_id_z();
  int row = top + tid % 16, column = left + tid % 16;
  a += z * M * ld, b += z * (BAD ? M : N) * ld;
  store(d + z * M * N, along_k(a, b, row < M ? row : 0, column < N ? column : 0, K, ld), M, N, N);
}

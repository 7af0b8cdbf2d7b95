// One-wave GEMMs for gfx942, each with another kind of operand. Sizes are whole tiles, and rows are packed.
// FAULT numbers the wrong versions of each kernel.
typedef _Float16 half;
template <class T, int n> using Vector = T __attribute__((ext_vector_type(n)));
#define KERNEL(name, A, B, D) \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(64, 64))) \
  void name(const A* a, const B* b, D* d, int K, const unsigned char* indices)
#define INLINE static inline __attribute__((device, always_inline))
#define lane ((int)__builtin_amdgcn_workitem_id_x())
#define LOOP(step) _Pragma("nounroll") for (int k = 0; k < K; k += step)
#define UNLESS(fault, right, wrong) (FAULT == fault ? wrong : right)

template <int n, class T> INLINE Vector<T, n> load(const T* at) { return *(const Vector<T, n>*)at; }
template <class T> INLINE void store(T* d, Vector<T, 4> sum) {
  for (int i = 0; i < 4; i++) d[(lane / 16 * 4 + i) * 16 + lane % 16] = sum[i];
}

KERNEL(broadcast, half, half, float) {  // 16 x 64. Each block holds other k of A, and gives them to all in turn.
  Vector<float, 16> sum = 0;
#define BLOCK(n, cbsz, abid) \
  sum = __builtin_amdgcn_mfma_f32_16x16x4f16(x, load<4>(b + lane * K + k + 4 * n), sum, cbsz, abid, 0)
  LOOP(16) {
    auto x = load<4>(a + lane % 16 * K + k + lane / 16 * 4);
    BLOCK(0, UNLESS(1, 2, 0), 0), BLOCK(1, 2, UNLESS(2, 1, 2)), BLOCK(2, 2, 2), BLOCK(3, 2, 3);
  }
  for (int i = 0; i < 16; i++) d[(lane / 16 * 4 + i % 4) * 64 + i / 4 * 16 + lane % 16] = sum[i];
}

KERNEL(lane_groups, float, float, float) {  // 64 x 16, and the same with B
  Vector<float, 16> sum = 0;
#define GROUP(n, blgp) sum = __builtin_amdgcn_mfma_f32_16x16x1f32(a[lane * K + k + n], y, sum, 0, 0, blgp)
  LOOP(4) {
    float y = b[lane % 16 * K + k + lane / 16];
    GROUP(0, UNLESS(1, 4, 1)), GROUP(1, UNLESS(2, 5, 6)), GROUP(2, 6), GROUP(3, 7);
  }
  for (int i = 0; i < 16; i++) d[(i / 4 * 16 + lane / 16 * 4 + i % 4) * 16 + lane % 16] = sum[i];
}

KERNEL(sparse, half, half, float) {  // A lane takes 16 k in a row, and so two bytes of indices.
  Vector<float, 4> sum = 0;
#define HALF(n, index, abid) sum = __builtin_amdgcn_smfmac_f32_16x16x32_f16( \
    load<4>(a + at / 2 + 4 * n), load<8>(b + at + 8 * n), sum, index, 0, abid)
  LOOP(64) {
    unsigned at = lane % 16 * K + k + lane / 16 * 16;
    int index = *(const unsigned short*)(indices + at / 8);
    HALF(0, UNLESS(1, index, 0x44), 0), HALF(1, index, UNLESS(2, 1, 0));
  }
  store(d, sum);
}

KERNEL(tiled, half, half, float) {  // B lies in tiles of 16 x 4.
  Vector<float, 4> sum = 0;
  LOOP(16) {
    auto x = load<4>(a + lane % 16 * K + k + lane / 16 * 4);
    auto y = load<4>(b + k * 16 + UNLESS(1, lane * 4, lane % 16 * 16 + lane / 16 * 4));
    sum = __builtin_amdgcn_mfma_f32_16x16x16f16(UNLESS(2, x, y), UNLESS(2, y, x), sum, 0, 0, 0);
  }
  store(d, sum);
}

KERNEL(converted, char, float, float) {  // A is fp8, and B is rounded.
  Vector<float, 4> sum = 0;
  LOOP(16) {
    int at = lane % 16 * K + k + lane / 16 * 4, bytes = *(const int*)(a + at);
    auto low = UNLESS(1, __builtin_amdgcn_cvt_pk_f32_fp8(bytes, 0), __builtin_amdgcn_cvt_pk_f32_bf8(bytes, 0));
    auto high = __builtin_amdgcn_cvt_pk_f32_fp8(bytes, UNLESS(2, 1, 0));
    Vector<half, 4> x = {(half)low[0], (half)low[1], (half)high[0], (half)high[1]};
    sum = __builtin_amdgcn_mfma_f32_16x16x16f16(x, __builtin_convertvector(load<4>(b + at), Vector<half, 4>), sum, 0, 0, 0);
  }
  store(d, sum);
}

KERNEL(doubles, double, double, double) {  // 8 x 8
  double sum = 0;
  LOOP(1) {
    double y = b[lane % 8 * K + k];
    sum = __builtin_fma(a[lane / 8 * K + k], UNLESS(1, y, -y), sum);
    if (FAULT == 2) sum = __builtin_bit_cast(double, __builtin_bit_cast(Vector<int, 2>, sum).yx);
  }
  d[lane] = sum;
}

KERNEL(mixed, half, half, float) {  // 8 x 8, by v_fma_mix_f32
  float sum = 0;
  LOOP(2) {
    auto x = load<2>(a + lane / 8 * K + k), y = load<2>(b + lane % 8 * K + k);
    sum = __builtin_fmaf(x[0], y[UNLESS(1, 0, 1)], sum);
    asm("" : "+v"(sum));  // or the two become a dot product
    sum = __builtin_fmaf(x[1], UNLESS(2, y, x)[1], sum);
  }
  d[lane] = sum;
}

KERNEL(shared_k, char, char, int) {  // 8 x 4. Neighbouring lanes share out the k of one element.
  int sum = 0;
  LOOP(8) {
    int own = k + UNLESS(1, lane % 2 * 4, 0);
    sum = __builtin_amdgcn_sdot4(*(const int*)(a + lane / 8 * K + own), *(const int*)(b + lane / 2 % 4 * K + own), sum, 0);
  }
  sum += __builtin_amdgcn_ds_bpermute((lane ^ UNLESS(2, 1, 3)) * 4, sum);
  if (lane % 2 == 0) d[lane / 2] = sum;
}

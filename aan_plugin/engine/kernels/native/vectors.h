// Vectors of AAN_LANES floats, and the few operations on them that need an intrinsic.

#define AAN_INLINE inline __attribute__((always_inline))
#define AAN_UNROLL _Pragma("GCC unroll 16")
#if AAN_LANES == 16 && !defined(AAN_EMULATE_AVX512)
#define AAN_AVX512
#endif

constexpr i64 kLanes = AAN_LANES;
constexpr float kLog2e = 1.4426950408889634f, kLn2 = 0.6931471805599453f;

typedef float vf __attribute__((vector_size(4 * kLanes)));
typedef i32 vi __attribute__((vector_size(4 * kLanes)));
typedef std::uint32_t vu __attribute__((vector_size(4 * kLanes)));
typedef u16 vhalf __attribute__((vector_size(2 * kLanes)));
typedef u8 vbyte __attribute__((vector_size(kLanes)));
typedef float v4 __attribute__((vector_size(16)));

template <class V>
AAN_INLINE V read(const void* from) {
  V v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
AAN_INLINE void write(void* to, V v) {
  std::memcpy(to, &v, sizeof v);
}

AAN_INLINE vf splat(float x) { return x - vf{}; }

#if AAN_LANES == 8
AAN_INLINE vf larger(vf a, vf b) { return _mm256_max_ps(a, b); }
AAN_INLINE vf smaller(vf a, vf b) { return _mm256_min_ps(a, b); }
AAN_INLINE vi nearest(vf x) { return (vi)_mm256_cvtps_epi32(x); }
AAN_INLINE unsigned at_least(vf x, vf floor) { return _mm256_movemask_ps(_mm256_cmp_ps(x, floor, _CMP_GE_OQ)); }
AAN_INLINE vu widen(vhalf x) { return (vu)_mm256_cvtepu16_epi32((__m128i)x); }
AAN_INLINE vhalf low_halves(vu x) {
  return (vhalf)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
}
AAN_INLINE vbyte low_bytes(vi x) {
  const __m128i halves = (__m128i)low_halves((vu)x & 255), bytes = _mm_packus_epi16(halves, halves);
  return read<vbyte>(&bytes);
}
AAN_INLINE vf swap_lanes(vf x, int distance) {
  if (distance == 4) return _mm256_permute2f128_ps(x, x, 1);
  return distance == 2 ? _mm256_permute_ps(x, 0x4e) : _mm256_permute_ps(x, 0xb1);
}
AAN_INLINE v4 quarter(vf x, int i) { return i ? _mm256_extractf128_ps(x, 1) : _mm256_castps256_ps128(x); }
#elif defined(AAN_AVX512)
AAN_INLINE vf larger(vf a, vf b) { return _mm512_max_ps(a, b); }
AAN_INLINE vf smaller(vf a, vf b) { return _mm512_min_ps(a, b); }
AAN_INLINE vi nearest(vf x) { return (vi)_mm512_cvtps_epi32(x); }
AAN_INLINE unsigned at_least(vf x, vf floor) { return _mm512_cmp_ps_mask(x, floor, _CMP_GE_OQ); }
AAN_INLINE vu widen(vhalf x) { return (vu)_mm512_cvtepu16_epi32((__m256i)x); }
AAN_INLINE vhalf low_halves(vu x) { return (vhalf)_mm512_cvtepi32_epi16((__m512i)x); }
AAN_INLINE vbyte low_bytes(vi x) { return (vbyte)_mm512_cvtepi32_epi8((__m512i)x); }
AAN_INLINE vf swap_lanes(vf x, int distance) {
  if (distance > 2) return distance == 8 ? _mm512_shuffle_f32x4(x, x, 0x4e) : _mm512_shuffle_f32x4(x, x, 0xb1);
  return distance == 2 ? _mm512_permute_ps(x, 0x4e) : _mm512_permute_ps(x, 0xb1);
}
AAN_INLINE v4 quarter(vf x, int i) {
  if (i < 2) return i ? _mm512_extractf32x4_ps(x, 1) : _mm512_castps512_ps128(x);
  return i == 2 ? _mm512_extractf32x4_ps(x, 2) : _mm512_extractf32x4_ps(x, 3);
}
#else
AAN_INLINE vf larger(vf a, vf b) { return a > b ? a : b; }
AAN_INLINE vf smaller(vf a, vf b) { return a < b ? a : b; }
vi nearest(vf x) {
  vi out;
  for (int i = 0; i < kLanes; ++i) out[i] = _mm_cvtss_si32(_mm_set_ss(x[i]));
  return out;
}
unsigned at_least(vf x, vf floor) {
  unsigned bits = 0;
  for (int i = 0; i < kLanes; ++i) bits |= unsigned{x[i] >= floor[i]} << i;
  return bits;
}
AAN_INLINE vu widen(vhalf x) { return __builtin_convertvector(x, vu); }
AAN_INLINE vhalf low_halves(vu x) { return __builtin_convertvector(x, vhalf); }
AAN_INLINE vbyte low_bytes(vi x) { return __builtin_convertvector(x, vbyte); }
vf swap_lanes(vf x, int distance) {
  vf out;
  for (int i = 0; i < kLanes; ++i) out[i] = x[i ^ distance];
  return out;
}
AAN_INLINE v4 quarter(vf x, int i) { return v4{x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]}; }
#endif

AAN_INLINE vf to_float(vi x) { return __builtin_convertvector(x, vf); }

// Storage is float, or bf16 held in a u16.
AAN_INLINE vf load(const float* from) { return read<vf>(from); }
AAN_INLINE vf load(const u16* from) { return (vf)(widen(read<vhalf>(from)) << 16); }
AAN_INLINE void store(float* to, vf x) { write(to, x); }
AAN_INLINE void store(u16* to, vf x) { write(to, low_halves(((vu)x + 0x7fff + ((vu)x >> 16 & 1)) >> 16)); }

template <class T>
__attribute__((noinline)) vf load_tail(const T* from, i64 n) {
  T part[kLanes] = {};
  std::memcpy(part, from, n * sizeof(T));
  return load(part);
}

template <class T>
__attribute__((noinline)) void store_tail(T* to, vf x, i64 n) {
  T part[kLanes];
  store(part, x);
  std::memcpy(to, part, n * sizeof(T));
}

// With `n` values left in the row: lanes past its end read as zero and are not written.
template <class T>
AAN_INLINE vf load(const T* from, i64 n) {
  return __builtin_expect(n >= kLanes, 1) ? load(from) : load_tail(from, n);
}

template <class T>
AAN_INLINE void store(T* to, vf x, i64 n) {
  __builtin_expect(n >= kLanes, 1) ? store(to, x) : store_tail(to, x, n);
}

AAN_INLINE vf fill_from(vf x, i64 n, float filler) {
  if (__builtin_expect(n >= kLanes, 1)) return x;
  float lanes[kLanes];
  store(lanes, x);
  for (i64 i = std::max<i64>(n, 0); i < kLanes; ++i) lanes[i] = filler;
  return load(lanes);
}

// Lane i of the result covers the lanes that are i modulo 4.
AAN_INLINE v4 sum4(vf x) {
  const v4 low = quarter(x, 0) + quarter(x, 1);
  return kLanes == 8 ? low : low + (quarter(x, 2) + quarter(x, 3));
}

AAN_INLINE v4 max4(vf x) {
  const v4 low = _mm_max_ps(quarter(x, 0), quarter(x, 1));
  return kLanes == 8 ? low : (v4)_mm_max_ps(low, _mm_max_ps(quarter(x, 2), quarter(x, 3)));
}

AAN_INLINE float sum(vf x) {
  const v4 s = sum4(x);
  return (s[0] + s[2]) + (s[1] + s[3]);
}

AAN_INLINE float largest(vf x) {
  const v4 m = max4(x);
  return std::max(std::max(m[0], m[2]), std::max(m[1], m[3]));
}

// The sums of four vectors, side by side.
AAN_INLINE v4 sums(vf a, vf b, vf c, vf d) {
  const v4 p = sum4(a), q = sum4(b), r = sum4(c), s = sum4(d);
  const v4 pq = _mm_unpacklo_ps(p, q) + _mm_unpackhi_ps(p, q), rs = _mm_unpacklo_ps(r, s) + _mm_unpackhi_ps(r, s);
  return _mm_movelh_ps(pq, rs) + _mm_movehl_ps(rs, pq);
}

// 2^(x - shift) for a whole shift, to 2e-7. The shift touches only the exponent, so it causes no rounding. The result is
// held above 2^-100: it must not become subnormal, which is slow.
AAN_INLINE vf exp2(vf x, float shift = 0) {
  x = larger(splat(shift - 100), x);
  const vi whole = nearest(x);
  const vf f = x - to_float(whole);
  const vf tail = ((1.327647e-3f * f + 9.675541e-3f) * f + 5.550713e-2f) * f + 2.402212e-1f;
  const vu exponent = (vu)whole - static_cast<std::uint32_t>(_mm_cvtss_si32(_mm_set_ss(shift))) + 127;
  return ((tail * f + 6.931470e-1f) * f + 1.00000007f) * (vf)(exponent << 23);
}

AAN_INLINE vf sigmoid(vf x) { return 1 / (1 + exp2(smaller(splat(100), x * -kLog2e))); }

enum Activation : i64 { kLinear, kRelu, kReluSquared, kGelu, kGeluAccurate, kTanh };  // as in engine/spec.py

__attribute__((noinline)) vf activate_smoothly(vf x, Activation kind) {
  if (kind == kReluSquared) return larger(vf{}, x) * x;
  if (kind == kTanh) return 2 * sigmoid(2 * x) - 1;
  if (kind == kGeluAccurate) return x * sigmoid(1.5957691216f * (x + 0.044715f * x * x * x));
  // The error function by Abramowitz and Stegun, 7.1.26.
  const vf size = larger(x, -x), t = 1 / (1 + 0.3275911f * 0.7071067812f * size);
  const vf series = ((((1.061405429f * t - 1.453152027f) * t + 1.421413741f) * t - 0.284496736f) * t + 0.254829592f) * t;
  return larger(vf{}, x) - 0.5f * size * series * exp2(-0.5f * kLog2e * x * x);
}

AAN_INLINE vf activate(vf x, Activation kind) {
  return kind == kLinear ? x : kind == kRelu ? larger(vf{}, x) : activate_smoothly(x, kind);
}

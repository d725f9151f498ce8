// The traits of AVX2 with FMA. docs/native.md says what each must do.

constexpr char kName[] = "avx2", kTitle[] = "AVX2";
constexpr i64 kLanes = 8, kRegisters = 16;
constexpr i64 kTileRows = 4, kTileVectors = 2;  // 8 sums, 2 vectors of weights and 2 temporaries

#include "vector_types.h"

void relax() { _mm_pause(); }

AAN_INLINE vf broadcast(const void* word) { return _mm256_broadcast_ss(static_cast<const float*>(word)); }
AAN_INLINE vf larger(vf a, vf b) { return _mm256_max_ps(a, b); }
AAN_INLINE vf smaller(vf a, vf b) { return _mm256_min_ps(a, b); }
AAN_INLINE vi nearest(vf x) { return (vi)_mm256_cvtps_epi32(x); }
AAN_INLINE unsigned at_least(vf x, vf floor) { return _mm256_movemask_ps(_mm256_cmp_ps(x, floor, _CMP_GE_OQ)); }
AAN_INLINE vu widen(vhalf x) { return (vu)_mm256_cvtepu16_epi32((__m128i)x); }
AAN_INLINE vi widen_signed(vbyte x) { return (vi)_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(read<i64>(&x))); }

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

AAN_INLINE void zip_bytes(vi& a, vi& b) {
  const vi low = (vi)_mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
  b = (vi)_mm256_unpackhi_epi8((__m256i)a, (__m256i)b), a = low;
}

AAN_INLINE void zip_halves(vi& a, vi& b) {
  const vi low = (vi)_mm256_unpacklo_epi16((__m256i)a, (__m256i)b);
  b = (vi)_mm256_unpackhi_epi16((__m256i)a, (__m256i)b), a = low;
}

AAN_INLINE v4 quarter(vf x, int i) { return i ? _mm256_extractf128_ps(x, 1) : _mm256_castps256_ps128(x); }
AAN_INLINE v4 larger4(v4 a, v4 b) { return _mm_max_ps(a, b); }

AAN_INLINE vi multiply(vi levels, vi weights) { return (vi)_mm256_maddubs_epi16((__m256i)levels, (__m256i)weights); }
AAN_INLINE vi add_halves(vi x) { return (vi)_mm256_madd_epi16((__m256i)x, _mm256_set1_epi16(1)); }

// Written as assembly because compilers reorder these chains of additions and then run out of registers.
AAN_INLINE void accumulate(vi& sum, vi levels, vi weights) {
  vi product;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+x"(sum), "=&x"(product) : "x"(levels), "x"(weights));
}

#include "narrow_sums.h"

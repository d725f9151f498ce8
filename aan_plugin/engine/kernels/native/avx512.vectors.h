// The traits that AVX-512 has with and without VNNI.

constexpr i64 kLanes = 16, kRegisters = 32;

#include "vector_types.h"

void relax() { _mm_pause(); }

AAN_INLINE vf broadcast(const void* word) { return (vf)(read<i32>(word) - vi{}); }
AAN_INLINE v4 larger4(v4 a, v4 b) { return _mm_max_ps(a, b); }

#ifndef AAN_EMULATE_AVX512

AAN_INLINE vf larger(vf a, vf b) { return _mm512_max_ps(a, b); }
AAN_INLINE vf smaller(vf a, vf b) { return _mm512_min_ps(a, b); }
AAN_INLINE vi nearest(vf x) { return (vi)_mm512_cvtps_epi32(x); }
AAN_INLINE unsigned at_least(vf x, vf floor) { return _mm512_cmp_ps_mask(x, floor, _CMP_GE_OQ); }
AAN_INLINE vu widen(vhalf x) { return (vu)_mm512_cvtepu16_epi32((__m256i)x); }
AAN_INLINE vi widen_signed(vbyte x) { return (vi)_mm512_cvtepi8_epi32((__m128i)x); }
AAN_INLINE vhalf low_halves(vu x) { return (vhalf)_mm512_cvtepi32_epi16((__m512i)x); }
AAN_INLINE vbyte low_bytes(vi x) { return (vbyte)_mm512_cvtepi32_epi8((__m512i)x); }

AAN_INLINE vf swap_lanes(vf x, int distance) {
  if (distance > 2) return distance == 8 ? _mm512_shuffle_f32x4(x, x, 0x4e) : _mm512_shuffle_f32x4(x, x, 0xb1);
  return distance == 2 ? _mm512_permute_ps(x, 0x4e) : _mm512_permute_ps(x, 0xb1);
}

AAN_INLINE void zip_bytes(vi& a, vi& b) {
  const vi low = (vi)_mm512_unpacklo_epi8((__m512i)a, (__m512i)b);
  b = (vi)_mm512_unpackhi_epi8((__m512i)a, (__m512i)b), a = low;
}

AAN_INLINE void zip_halves(vi& a, vi& b) {
  const vi low = (vi)_mm512_unpacklo_epi16((__m512i)a, (__m512i)b);
  b = (vi)_mm512_unpackhi_epi16((__m512i)a, (__m512i)b), a = low;
}

AAN_INLINE v4 quarter(vf x, int i) {
  if (i < 2) return i ? _mm512_extractf32x4_ps(x, 1) : _mm512_castps512_ps128(x);
  return i == 2 ? _mm512_extractf32x4_ps(x, 2) : _mm512_extractf32x4_ps(x, 3);
}

#else  // The same operations, slowly, on any AVX2 machine. Only tests build this.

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
AAN_INLINE vi widen_signed(vbyte x) { return (__builtin_convertvector(x, vi) ^ 128) - 128; }
AAN_INLINE vhalf low_halves(vu x) { return __builtin_convertvector(x, vhalf); }
AAN_INLINE vbyte low_bytes(vi x) { return __builtin_convertvector(x, vbyte); }

vf swap_lanes(vf x, int distance) {
  vf out;
  for (int i = 0; i < kLanes; ++i) out[i] = x[i ^ distance];
  return out;
}

void zip(vi& a, vi& b, int size) {
  const vi from[] = {a, b};
  vi* to[] = {&a, &b};
  for (int half = 0; half < 2; ++half) {
    for (int at = 0; at < 64; at += size) {
      const int source = at / 16 * 16 + 8 * half + at % 16 / (2 * size) * size;
      std::memcpy((char*)to[half] + at, (const char*)&from[at / size % 2] + source, size);
    }
  }
}

AAN_INLINE void zip_bytes(vi& a, vi& b) { zip(a, b, 1); }
AAN_INLINE void zip_halves(vi& a, vi& b) { zip(a, b, 2); }
AAN_INLINE v4 quarter(vf x, int i) { return v4{x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]}; }

#endif

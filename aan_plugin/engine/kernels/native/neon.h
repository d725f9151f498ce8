// The traits of NEON with the dot-product instructions. docs/native.md says what each must do.

constexpr char kName[] = "neon", kTitle[] = "NEON dot product";
constexpr i64 kLanes = 4, kRegisters = 32;
constexpr i64 kTileRows = 8, kTileVectors = 2;  // 16 sums, 8 vectors of activations and 2 of weights

#include "vector_types.h"

constexpr i32 kZeroLevel = 0, kLevelsEachWay = 127;  // sdot takes signed activations
constexpr float kGroupBudget = kInfinity;

void relax() { asm volatile("isb"); }  // `yield` takes no time on a core with one thread

AAN_INLINE vf broadcast(const void* word) { return (vf)vdupq_n_f32(read<float>(word)); }
AAN_INLINE vf larger(vf a, vf b) { return (vf)vmaxq_f32((float32x4_t)a, (float32x4_t)b); }
AAN_INLINE vf smaller(vf a, vf b) { return (vf)vminq_f32((float32x4_t)a, (float32x4_t)b); }
AAN_INLINE vi nearest(vf x) { return (vi)vcvtnq_s32_f32((float32x4_t)x); }
AAN_INLINE unsigned at_least(vf x, vf floor) { return vaddvq_u32((uint32x4_t)((x >= floor) & vi{1, 2, 4, 8})); }
AAN_INLINE vu widen(vhalf x) { return (vu)vmovl_u16((uint16x4_t)x); }
AAN_INLINE vhalf low_halves(vu x) { return (vhalf)vmovn_u32((uint32x4_t)x); }

AAN_INLINE vi widen_signed(vbyte x) {
  const int8x8_t bytes = vreinterpret_s8_u32(vdup_n_u32(read<u32>(&x)));
  return (vi)vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
}

AAN_INLINE vbyte low_bytes(vi x) {
  const uint16x4_t halves = vmovn_u32((uint32x4_t)x);
  const u32 bytes = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(halves, halves))), 0);
  return read<vbyte>(&bytes);
}

AAN_INLINE vf swap_lanes(vf x, int distance) {
  const float32x4_t lanes = (float32x4_t)x;
  return (vf)(distance == 2 ? vextq_f32(lanes, lanes, 2) : vrev64q_f32(lanes));
}

AAN_INLINE void zip_bytes(vi& a, vi& b) {
  const vi low = (vi)vzip1q_u8((uint8x16_t)a, (uint8x16_t)b);
  b = (vi)vzip2q_u8((uint8x16_t)a, (uint8x16_t)b), a = low;
}

AAN_INLINE void zip_halves(vi& a, vi& b) {
  const vi low = (vi)vzip1q_u16((uint16x8_t)a, (uint16x8_t)b);
  b = (vi)vzip2q_u16((uint16x8_t)a, (uint16x8_t)b), a = low;
}

AAN_INLINE v4 quarter(vf x, int) { return x; }
AAN_INLINE v4 larger4(v4 a, v4 b) { return larger(a, b); }

AAN_INLINE void add_words(vi& totals, vi levels, vi weights) {
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(totals) : "w"(levels), "w"(weights));
}

// Multiplies one line of weights by word kWord of each row's four. Written as assembly because clang before 16 has the
// intrinsic only where the whole file is compiled for it.
template <int kRows, int kWord, class Lines>
AAN_INLINE void add_line(vi* totals, const vi* words, Lines lines, int first) {
  const vi weights[] = {lines.vector(first + kWord, 0), lines.vector(first + kWord, 1)};
  AAN_UNROLL for (int i = 0; i < 2 * kRows; ++i)
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(totals[i]) : "w"(weights[i % 2]), "w"(words[i / 2]), "i"(kWord));
}

template <int kRows, class Lines>
AAN_INLINE void add_group(vi* totals, const char* const* levels, i64 at, Lines lines) {
  AAN_UNROLL for (int line = 0; line < kGroup; line += 4) {
    vi words[kRows];
    AAN_UNROLL for (int row = 0; row < kRows; ++row) words[row] = read<vi>(levels[row] + at + 4 * line);
    add_line<kRows, 0>(totals, words, lines, line);
    add_line<kRows, 1>(totals, words, lines, line);
    add_line<kRows, 2>(totals, words, lines, line);
    add_line<kRows, 3>(totals, words, lines, line);
  }
}

// The traits of AVX-512 with VNNI. docs/native.md says what each must do.

constexpr char kName[] = "avx512", kTitle[] = "AVX-512 VNNI";
constexpr i64 kTileRows = 6, kTileVectors = 4;  // 8 x 2 has too many loads for its products

#include "avx512.vectors.h"

constexpr i32 kZeroLevel = 128, kLevelsEachWay = 127;  // vpdpbusd takes unsigned activations
constexpr float kGroupBudget = kInfinity;

#ifndef AAN_EMULATE_AVX512

// Written as assembly because compilers reorder these chains of additions and then run out of registers.
AAN_INLINE void add_words(vi& sum, vi levels, vi weights) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(levels), "v"(weights));
}

#else

AAN_NOINLINE void add_words(vi& sum, vi levels, vi weights) {
  for (int shift = 0; shift < 32; shift += 8) {
    const vi unsigned_level = levels >> shift & 255, signed_weight = (vi)((vu)weights << (24 - shift)) >> 24;
    sum += unsigned_level * signed_weight;
  }
}

#endif

template <int kRows, class Lines>
AAN_INLINE void add_group(vi* totals, const char* const* levels, i64 at, Lines lines) {
  AAN_UNROLL for (int line = 0; line < kGroup; ++line) {
    vi weights[kTileVectors];
    AAN_UNROLL for (int v = 0; v < kTileVectors; ++v) weights[v] = lines.vector(line, v);
    AAN_UNROLL for (int row = 0; row < kRows; ++row) {
      const vi word = (vi)broadcast(levels[row] + at + 4 * line);
      AAN_UNROLL for (int v = 0; v < kTileVectors; ++v) add_words(totals[kTileVectors * row + v], word, weights[v]);
    }
  }
}

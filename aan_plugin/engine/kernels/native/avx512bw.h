// The traits of AVX-512 without VNNI. docs/native.md says what each must do.

constexpr char kName[] = "avx512bw", kTitle[] = "AVX-512";
constexpr i64 kTileRows = 8, kTileVectors = 2;

#include "avx512.vectors.h"

AAN_INLINE vi multiply(vi levels, vi weights) { return (vi)_mm512_maddubs_epi16((__m512i)levels, (__m512i)weights); }
AAN_INLINE vi add_halves(vi x) { return (vi)_mm512_madd_epi16((__m512i)x, _mm512_set1_epi16(1)); }

// Written as assembly because compilers reorder these chains of additions and then run out of registers.
AAN_INLINE void accumulate(vi& sum, vi levels, vi weights) {
  vi product;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(sum), "=&v"(product) : "v"(levels), "v"(weights));
}

#include "narrow_sums.h"

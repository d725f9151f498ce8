// Weights of 4 bits, which halve what a step reads. Calibration chooses their levels, from -8 to 7.
//
// A packed line holds two lines of an int8 panel, the first in the low 4 bits. A tile widens them as it multiplies.

// Where sums have room, a level is widened to 16 times itself, which takes fewer instructions.
constexpr i32 kInt4Unit = kGroupBudget < kInfinity ? 1 : 16;

constexpr u8 int4_code(i32 level) { return kInt4Unit == 1 ? level + 8 : level & 15; }

// A vector of int8 weights from one half of each byte.
AAN_INLINE vi widen_int4(vu both, bool is_high) {
  typedef u8 vbytes __attribute__((vector_size(sizeof(vi))));
  if constexpr (kInt4Unit == 1) return (vi)((vbytes)((is_high ? both >> 4 : both) & 0x0f0f0f0f) - 8);
  return (vi)((is_high ? both : both << 4) & 0xf0f0f0f0);
}

struct PackInt4 {
  Matrix matrix;  // zeroed
  Strided<const i8> levels;  // output x rotated input
  const float *steps, *bias;
  AAN_FIELDS(matrix, levels, steps, bias)

  void run(Context& context) const {
    context.pool.run(matrix.panels(), [&](i64 panel, int) {
      for (i64 n = panel * kPanel; n < std::min(matrix.outputs, (panel + 1) * kPanel); ++n) pack(n);
    });
  }

  void pack(i64 n) const {
    const i64 lines = matrix.depth() / 2;
    const i8* from = levels[n];
    i32 total = 0;
    for (i64 line = 0; line < lines; ++line, from += 8) {
      u8 word[4];
      for (int i = 0; i < 4; ++i) {
        word[i] = int4_code(from[i]) | int4_code(from[i + 4]) << 4;
        total += from[i] + from[i + 4];
      }
      std::memcpy(matrix.word(n, line), word, 4);
    }
    write(matrix.word(n, lines), steps[n] / kInt4Unit);
    write(matrix.word(n, lines + 1), -kZeroLevel * kInt4Unit * total);
    write(matrix.word(n, lines + 2), bias[n]);
  }
};

// int8 products where the CPU has no 32-bit sum of byte products, but `multiply`, `accumulate` and `add_halves`.

// With activations of 7 bits, a 16-bit sum is safe while the positive weights in it add up to at most 258, and likewise
// the negative. Rounding adds up to a half for each of its 2 * kGroup weights.
constexpr i32 kZeroLevel = 64, kLevelsEachWay = 63;
constexpr float kGroupBudget = 258 - kGroup;

AAN_INLINE void add_words(vi& totals, vi levels, vi weights) { totals += add_halves(multiply(levels, weights)); }

template <int kRows, class Lines>
AAN_INLINE void add_group(vi* totals, const char* const* levels, i64 at, Lines lines) {
  vi narrow[2 * kRows];  // two 16-bit sums in each lane
  AAN_UNROLL for (int line = 0; line < kGroup; ++line) {
    const vi left = lines.vector(line, 0), right = lines.vector(line, 1);
    AAN_UNROLL for (int row = 0; row < kRows; ++row) {
      const vi word = (vi)broadcast(levels[row] + at + 4 * line);
      if (line == 0) {
        narrow[2 * row] = multiply(word, left);
        narrow[2 * row + 1] = multiply(word, right);
      } else {
        accumulate(narrow[2 * row], word, left);
        accumulate(narrow[2 * row + 1], word, right);
      }
    }
  }
  AAN_UNROLL for (int i = 0; i < 2 * kRows; ++i) totals[i] += add_halves(narrow[i]);
}

// The layout of packed weights, and the quantisation of weights and activations.
//
// A matrix is a row of panels, each of two vectors' worth of outputs. A panel is `depth` lines of one 4-byte word per
// output (a float, or four int8), then three lines: the scale, the product with a row of zero levels
// (an integer), and the bias.

constexpr i64 kPanel = 2 * kLanes, kLine = 4 * kPanel;
constexpr i64 kGroup = 8;  // int8 lines whose products AVX2 sums in 16 bits; the depth is a multiple of this

// AVX2 has no 32-bit sum of byte products. With activations of 7 bits, a 16-bit sum is safe while the positive weights
// in it add up to at most 258, and likewise the negative. Pack picks each output's scale so that they do.
constexpr i32 kZeroLevel = kLanes == 8 ? 64 : 128;  // activations are unsigned, and this level stands for 0
constexpr float kGroupBudget = 258 - kGroup;  // rounding adds up to a half for each of the 2 * kGroup weights

struct Matrix {
  char* data;
  i64 outputs, inputs, int8;

  i64 depth() const { return int8 ? round_up(inputs, kRotated) / 4 : inputs; }
  i64 panels() const { return ceil_div(outputs, kPanel); }
  i64 panel_bytes() const { return (depth() + 3) * kLine; }
  i64 bytes() const { return panels() * panel_bytes(); }
  char* panel(i64 i) const { return data + i * panel_bytes(); }
  char* word(i64 output, i64 line) const { return panel(output / kPanel) + line * kLine + output % kPanel * 4; }
};

struct Pack {
  Matrix matrix;  // zeroed
  const float *weight, *bias, *factors;

  void run(Context& context) const {
    const i64 padded = round_up(matrix.inputs, kRotated);
    auto* rotated = reinterpret_cast<float*>(context.scratch.reserve(context.pool.threads() * padded * sizeof(float)));
    context.pool.run(matrix.panels(), [&](i64 panel, int thread) {
      for (i64 n = panel * kPanel; n < std::min(matrix.outputs, (panel + 1) * kPanel); ++n) {
        if (matrix.int8) quantise(n, rotated + thread * padded, padded);
        for (i64 k = 0; k < matrix.inputs && !matrix.int8; ++k) write(matrix.word(n, k), weight[n * matrix.inputs + k]);
        write(matrix.word(n, matrix.depth() + 2), bias ? bias[n] : 0);
      }
    });
  }

  // The most that the positive weights of one 16-bit sum add up to, or the negative ones.
  static float heaviest_group(const float* row, i64 length) {
    float heaviest = 0;
    for (i64 start = 0; start < length; start += 4 * kGroup) {
      vf positive = {}, negative = {};
      for (i64 k = start; k < start + 4 * kGroup; k += kLanes) {
        positive += larger(vf{}, load(row + k));
        negative += larger(vf{}, -load(row + k));
      }
      const v4 p = sum4(positive), n = sum4(negative);  // bytes 0 and 1 of each word share a sum, as do 2 and 3
      heaviest = std::max({heaviest, p[0] + p[1], p[2] + p[3], n[0] + n[1], n[2] + n[3]});
    }
    return heaviest;
  }

  void quantise(i64 n, float* row, i64 length) const {
    float scale = std::max(rotate(row, weight + n * matrix.inputs, factors, matrix.inputs) / 127, 1e-20f);
    if (kLanes == 8) scale = std::max(scale, heaviest_group(row, length) / kGroupBudget);
    const float inverse = 1 / scale;
    char* words = matrix.word(n, 0);
    vi totals = {};
    for (i64 k = 0; k < length; k += kLanes) {
      const vi levels = nearest(load(row + k) * inverse);
      const vbyte bytes = low_bytes(levels);
      for (i64 i = 0; i < kLanes; i += 4) std::memcpy(words + (k + i) / 4 * kLine, (const char*)&bytes + i, 4);
      totals += levels;
    }
    write(matrix.word(n, matrix.depth()), scale);
    write(matrix.word(n, matrix.depth() + 1), kZeroLevel * static_cast<i32>(sum(to_float(totals))));
  }
};

// Copies a packed matrix with each output's words together, which is how Select can read them quickly.
struct Unpack {
  Matrix matrix;
  i32* rows;

  void run(Context& context) const {
    const i64 lines = matrix.depth() + 3;
    context.pool.run(matrix.panels(), [&](i64 panel, int) {
      for (i64 n = panel * kPanel; n < std::min(matrix.outputs, (panel + 1) * kPanel); ++n)
        for (i64 line = 0; line < lines; ++line) rows[n * lines + line] = read<i32>(matrix.word(n, line));
    });
  }
};

// Packs, for each of `count` slots, a matrix of the outputs on its shortlist. The slots' matrices lie end to end.
struct Select {
  Matrix lists;
  const i32 *rows, *slots, *ids;
  i64 count;

  void run(Context& context) const {
    const i64 lines = lists.depth() + 3, panels = lists.panels();
    context.pool.run(count * panels, [&](i64 task, int) {
      const i64 first = task % panels * kPanel, last = std::min(lists.outputs, first + kPanel) - 1;
      const i32* sources[kPanel];
      for (i64 n = 0; n < kPanel; ++n)
        sources[n] = rows + ids[task / panels * lists.outputs + std::min(first + n, last)] * lines;
      char* out = lists.word(first, 0) + slots[task / panels] * lists.bytes();
      for (i64 line = 0; line < lines; ++line)
        for (i64 n = 0; n < kPanel; ++n) write(out + line * kLine + 4 * n, sources[n][line]);
    });
  }
};

// A quantised row is its step, as a float, and kHeader bytes on, a level for each rotated input.
constexpr i64 kHeader = 64;

struct Quantise {
  i64 rows;
  Strided<u8> out;
  Strided<const float> x;
  const float* factors;
  i64 inputs;

  void run(i64 row) const {
    const i64 length = round_up(inputs, kRotated);
    auto* rotated = static_cast<float*>(__builtin_alloca_with_align(length * sizeof(float), 8 * sizeof(vf)));
    const float step = std::max(rotate(rotated, x[row], factors, inputs) / (kZeroLevel - 1), 1e-15f), inverse = 1 / step;
    u8* to = out[row];
    write(to, step);
    for (i64 k = 0; k < length; k += kLanes)
      write(to + kHeader + k, low_bytes(nearest(load(rotated + k) * inverse) + kZeroLevel));
  }
};

// The layout of packed weights, and the quantisation of weights and activations.
//
// A matrix is a row of panels, each of kTileVectors vectors of outputs. A panel is `depth` lines of one 4-byte word per
// output (a float, or four int8), then three lines: the scale, the integer that sums start from (minus
// the product with a row of zero levels), and the bias. In int4, one line holds two (see int4.h).

struct Matrix {
  char* data;
  i64 outputs, inputs, int8, int4;
  AAN_FIELDS(data, outputs, inputs, int8, int4)

  i64 depth() const { return int8 ? round_up(inputs, kRotationBlock) / 4 : inputs; }
  i64 panels() const { return ceil_div(outputs, kPanel); }
  i64 panel_bytes() const { return ((int4 ? depth() / 2 : depth()) + 3) * kLine; }
  i64 bytes() const { return panels() * panel_bytes(); }
  void count_products(i64 rows) const { int8_products += int8 ? rows * outputs * inputs : 0; }
  char* panel(i64 i) const { return data + i * panel_bytes(); }
  char* word(i64 output, i64 line) const { return panel(output / kPanel) + line * kLine + output % kPanel * 4; }
};

i64 packed_bytes(i64 outputs, i64 inputs, i64 int8, i64 int4) {
  return Matrix{nullptr, outputs, inputs, int8, int4}.bytes();
}

// Each column's mean magnitude, rounded as ../int8.py rounds it.
struct ColumnSizes {
  float* sizes;  // zeroed
  const float* weight;
  i64 outputs, inputs;
  AAN_FIELDS(sizes, weight, outputs, inputs)

  static constexpr i64 kRowsAtOnce = 256;

  void run(Context& context) const {
    const i64 blocks = ceil_div(outputs, kRowsAtOnce), padded = round_up(inputs, kLanes);
    const Strided<float> sums = {context.scratch.floats(blocks * padded), padded};
    context.pool.run(blocks, [&](i64 block, int) { sum_block(sums[block], block * kRowsAtOnce); });
    for (i64 block = 0; block < blocks; ++block)
      for (i64 k = 0; k < inputs; ++k) sizes[k] += sums[block][k] / outputs;
  }

  void sum_block(float* sums, i64 first) const {
    const i64 width = inputs;
    std::fill_n(sums, round_up(width, kLanes), 0.0f);
    for (i64 n = first; n < std::min(outputs, first + kRowsAtOnce); ++n) {
      const float* row = weight + n * width;
      for (i64 k = 0; k < width; k += kLanes) store(sums + k, load(sums + k) + magnitude(load(row + k, width - k)));
    }
  }
};

struct Pack {
  Matrix matrix;  // zeroed
  const float *weight, *bias, *factors;
  AAN_FIELDS(matrix, weight, bias, factors)

  void run(Context& context) const {
    const i64 padded = round_up(matrix.inputs, kRotationBlock);
    const Strided<float> rotated = {context.scratch.floats(context.pool.threads() * padded), padded};
    context.pool.run(matrix.panels(), [&](i64 panel, int thread) {
      for (i64 n = panel * kPanel; n < std::min(matrix.outputs, (panel + 1) * kPanel); ++n) {
        if (matrix.int8) quantise(n, rotated[thread], padded);
        else copy(n);
        write(matrix.word(n, matrix.depth() + 2), bias ? bias[n] : 0);
      }
    });
  }

  void copy(i64 n) const {
    const i64 inputs = matrix.inputs;
    const float* row = weight + n * inputs;
    char* words = matrix.word(n, 0);
    for (i64 k = 0; k < inputs; ++k) write(words + k * kLine, row[k]);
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
    if constexpr (kGroupBudget < kInfinity) scale = std::max(scale, heaviest_group(row, length) / kGroupBudget);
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
    write(matrix.word(n, matrix.depth() + 1), -kZeroLevel * static_cast<i32>(sum(to_float(totals))));
  }
};

// An embedding in int8, rounded as quantise_table in ../int8.py rounds it.
struct QuantiseTable {
  i64 rows;
  Strided<i8> levels;
  float* token_scales;
  const float* channel_scales;
  Strided<const float> table;
  i64 dim;
  AAN_FIELDS(rows, levels, token_scales, channel_scales, table, dim)

  void run(i64 row) const {
    const i64 width = dim;
    auto* even = static_cast<float*>(__builtin_alloca_with_align(round_up(width, kLanes) * sizeof(float), 8 * sizeof(vf)));
    vf top = {};
    for (i64 c = 0, left = width; left > 0; c += kLanes, left -= kLanes) {
      const vf v = load(table[row] + c, left) / fill_from(load(channel_scales + c, left), left, 1);
      store(even + c, v);
      top = larger(top, magnitude(v));
    }
    const float scale = token_scales[row] = std::max(largest(top), 1e-30f) / 127;
    i8* to = levels[row];
    for (i64 c = 0, left = width; left > 0; c += kLanes, left -= kLanes) store(to + c, load(even + c) / scale, left);
  }
};

// Makes the left side of an int8 product: rows of quantised_row_bytes.
struct Quantise {
  i64 rows;
  Strided<char> out;
  Strided<const float> x;
  const float* factors;
  i64 inputs;
  AAN_FIELDS(rows, out, x, factors, inputs)

  void run(i64 row) const {
    const i64 length = round_up(inputs, kRotationBlock);
    auto* rotated = static_cast<float*>(__builtin_alloca_with_align(length * sizeof(float), 8 * sizeof(vf)));
    const float top = rotate(rotated, x[row], factors, inputs);
    const float step = std::max(top / kLevelsEachWay, 1e-15f), inverse = 1 / step;
    char* to = out[row];
    write(to, step);
    constexpr float kRounder = 0x1.8p23f + kZeroLevel;  // a sum with it is whole, and has the level as its low byte
    for (i64 k = 0; k < length; k += kLanes)
      write(to + kHeader + k, low_bytes((vi)(load(rotated + k) * inverse + kRounder)));
  }
};

// int8 products that skip zeros. After a trained ReLU, all but a few percent of a row's inputs are zero.
//
// Each row takes the sparse way or the dense one by its own count, so its result does not depend on the other rows.

constexpr i64 kStrip = 128;  // outputs; STRIP in __init__.py

// A matrix by inputs. A weight is the product of its level and both of its scales.
struct SparseMatrix {
  const i8* levels;  // strip x input x kStrip
  const float *input_scales, *output_scales, *bias;  // the last two are padded to whole strips
  AAN_FIELDS(levels, input_scales, output_scales, bias)
};

// A quantised row may hold these in place of its levels. Its header then has their number after the step.
struct Nonzero {
  i32 input;
  float value;
};
constexpr i32 kDense = -1;

AAN_INLINE i32 nonzeros_in(const char* row) { return read<i32>(row + sizeof(float)); }

// Lists each row's inputs that are not zero if they fit, which is up to an eighth of them, and otherwise quantises it.
struct Sparsify {
  i64 rows;
  Quantise dense;
  const float* input_scales;
  AAN_FIELDS(rows, dense, input_scales)

  void run(i64 row) const {
    const i32 count = list(reinterpret_cast<Nonzero*>(dense.out[row] + kHeader), dense.x[row]);
    write(dense.out[row] + sizeof(float), count);
    if (count == kDense) dense.run(row);
  }

  i32 list(Nonzero* found, const float* x) const {
    const i64 inputs = dense.inputs, room = inputs / sizeof(Nonzero);
    auto* masks = static_cast<u64*>(__builtin_alloca(ceil_div(inputs, 64) * sizeof(u64)));
    i32 count = 0;
    for (i64 start = 0; start < inputs; start += 64) {
      u64 zeros = 0;  // a NaN is not among them
      AAN_UNROLL for (i64 i = 0; i < 64; i += kLanes) {
        const vf v = start + i < inputs ? load(x + start + i, inputs - start - i) : vf{};
        zeros |= u64{at_least(vf{}, magnitude(v))} << i;
      }
      masks[start / 64] = ~zeros;
      count += __builtin_popcountll(~zeros);
      if (count > room) return kDense;
    }
    for (i64 start = 0; start < inputs; start += 64) {
      for (u64 rest = masks[start / 64]; rest; rest &= rest - 1) {
        const i32 input = start + __builtin_ctzll(rest);
        *found++ = {input, x[input] * input_scales[input]};
      }
    }
    return count;
  }
};

struct SparseLinear {
  Linear dense;  // without an activation
  SparseMatrix matrix;
  AAN_FIELDS(dense, matrix)

  static constexpr i64 kRowsAtOnce = 8, kVectors = 8, kAhead = 12;

  void run(Context& context) const {
    const i64 rows = context.in_use(dense.rows), blocks = ceil_div(rows, kRowsAtOnce);
    i64 dense_rows = 0;
    for (i64 row = 0; row < rows; ++row) dense_rows += nonzeros_in(dense.x[row]) == kDense;
    if (dense_rows == rows) return dense.run(context);
    if (dense_rows) multiply_dense_rows(context, rows, dense_rows);
    // A thread's tasks are neighbours, so it keeps to few strips, which stay in its cache.
    context.pool.run(ceil_div(dense.matrix.outputs, kStrip) * blocks, [&](i64 task, int) {
      const i64 first = task % blocks * kRowsAtOnce;
      for (i64 row = first; row < std::min(rows, first + kRowsAtOnce); ++row) multiply(row, task / blocks);
    });
  }

  // Brings them together first, to fill the tiles.
  void multiply_dense_rows(Context& context, i64 rows, i64 count) const {
    const i64 row_bytes = dense.x.stride, outputs = dense.matrix.outputs;
    char* gathered = context.scratch.reserve(count * (row_bytes + outputs * sizeof(float)));
    const Strided<float> results = {reinterpret_cast<float*>(gathered + count * row_bytes), outputs};
    for (i64 row = 0, i = 0; row < rows; ++row)
      if (nonzeros_in(dense.x[row]) == kDense) std::memcpy(gathered + i++ * row_bytes, dense.x[row], row_bytes);
    Linear{results, {gathered, row_bytes}, count, dense.matrix, kLinear}.run(context);
    for (i64 row = 0, i = 0; row < rows; ++row)
      if (nonzeros_in(dense.x[row]) == kDense) std::copy_n(results[i++], outputs, dense.out[row]);
  }

  void multiply(i64 row, i64 strip) const {
    const i64 count = nonzeros_in(dense.x[row]), outputs = dense.matrix.outputs;
    if (count == kDense) return;
    const auto* nonzeros = reinterpret_cast<const Nonzero*>(dense.x[row] + kHeader);
    const Strided<const i8> levels = {matrix.levels + strip * dense.matrix.inputs * kStrip, kStrip};
    for (i64 i = 0; i < std::min(count, kAhead); ++i) prefetch_span(levels[nonzeros[i].input], kStrip);
    for (i64 part = 0; part < kStrip; part += kVectors * kLanes) {
      vf totals[kVectors] = {};
      for (i64 i = 0; i < count; ++i) {
        if (!part && i + kAhead < count) prefetch_span(levels[nonzeros[i + kAhead].input], kStrip);
        const i8* weights = levels[nonzeros[i].input] + part;
        AAN_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] += nonzeros[i].value * load(weights + v * kLanes);
      }
      AAN_UNROLL for (int v = 0; v < kVectors; ++v) {
        const i64 at = strip * kStrip + part + v * kLanes;
        if (at < outputs)
          store(dense.out[row] + at, totals[v] * load(matrix.output_scales + at) + load(matrix.bias + at), outputs - at);
      }
    }
  }
};

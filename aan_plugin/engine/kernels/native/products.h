// Matrix products: a few rows of activations against one panel of weights at a time, summed in registers.

constexpr i64 kBlockBytes = 288 << 10;  // of activations; they stay in the L2 cache while the panels pass

// Weights come from main memory, so the tiles of one panel share the work of prefetching the next.
struct Prefetch {
  const char *next, *end;
  i64 bytes;  // per group of lines

  Prefetch(const char* panel, i64 panel_bytes, i64 rows)
      : next(panel + panel_bytes),
        end(next + panel_bytes),
        bytes(round_up(kGroup * kLine / ceil_div(rows, kTileRows) + 1, 64)) {}

  AAN_INLINE void step() {
    for (const char* stop = std::min(end, next + bytes); next < stop; next += 64) __builtin_prefetch(next, 0, 2);
  }
};

// Makes a group of int8 lines from half as many int4 lines (see int4.h).
AAN_INLINE void widen_group(vi* to, const char* from) {
  typedef u8 vbytes __attribute__((vector_size(sizeof(vi))));
  AAN_UNROLL for (int i = 0; i < kGroup; ++i) {
    const vu both = read<vu>(from + i * sizeof(vi));
    to[i / 2 * 4 + i % 2] = (vi)((vbytes)((both + both) & 0x1e1e1e1e) - 15);
    to[i / 2 * 4 + i % 2 + 2] = (vi)((vbytes)(both >> 3 & 0x1e1e1e1e) - 15);
  }
}

template <int M, bool kInt4>
void int8_tile(vf* out, Strided<const char> x, const char* w, i64 depth, Prefetch& shared) {
  Prefetch prefetch = shared;
  vi total[2 * M];
  AAN_UNROLL for (int i = 0; i < 2 * M; ++i) total[i] = vi{};
  for (i64 at = kHeader; at < kHeader + 4 * depth; at += 4 * kGroup) {
    prefetch.step();
    const char* levels[M];
    AAN_UNROLL for (int m = 0; m < M; ++m) {
      levels[m] = x[m] + at;
      asm("" : "+r"(levels[m]));  // or the compiler keeps an address for every row and line, on the stack
    }
    vi widened[2 * kGroup];
    if constexpr (kInt4) widen_group(widened, w);
    add_group<M>(total, levels, kInt4 ? reinterpret_cast<const char*>(widened) : w);
    w += kGroup * kLine / (kInt4 ? 2 : 1);
  }
  AAN_UNROLL for (int i = 0; i < 2 * M; ++i) {
    const char* tail = w + i % 2 * kLine / 2;
    const vf scale = read<vf>(tail) * read<float>(x[i / 2]), bias = read<vf>(tail + 2 * kLine);
    const vi of_zero_levels = read<vi>(tail + kLine);
    out[i] = to_float(total[i] - of_zero_levels) * scale + bias;
  }
  shared.next = prefetch.next;
}

template <int M>
void float_tile(vf* out, Strided<const char> x, const char* w, i64 depth, Prefetch& shared) {
  Prefetch prefetch = shared;
  vf total[2 * M];
  AAN_UNROLL for (int i = 0; i < 2 * M; ++i) total[i] = vf{};
  for (i64 k = 0; k < depth;) {
    prefetch.step();
    for (const i64 end = std::min(depth, k + kGroup); k < end; ++k, w += kLine) {
      const vf left = read<vf>(w), right = read<vf>(w + kLine / 2);
      AAN_UNROLL for (int m = 0; m < M; ++m) {
        const vf a = broadcast(x[m] + 4 * k);
        total[2 * m] += a * left;
        total[2 * m + 1] += a * right;
      }
    }
  }
  AAN_UNROLL for (int i = 0; i < 2 * M; ++i) out[i] = total[i] + read<vf>(w + 2 * kLine + i % 2 * kLine / 2);
  shared.next = prefetch.next;
}

// Puts two vectors of results for each of `rows` rows in `out`.
template <int M = kTileRows>
AAN_INLINE void tile(vf* out, i64 rows, Strided<const char> x, const char* panel, const Matrix& matrix, Prefetch& prefetch) {
  if constexpr (M > 1) {
    if (rows < M) return tile<M - 1>(out, rows, x, panel, matrix, prefetch);
  }
  const auto multiply = matrix.int4 ? int8_tile<M, true> : matrix.int8 ? int8_tile<M, false> : float_tile<M>;
  multiply(out, x, panel, matrix.depth(), prefetch);
}

// Even blocks of whole tiles.
i64 block_rows(i64 rows, const Matrix& matrix) {
  const i64 most = std::max<i64>(kBlockBytes / (4 * matrix.depth() + kHeader), 8 * kTileRows);
  return round_up(ceil_div(rows, ceil_div(rows, most)), kTileRows);
}

struct Linear {
  Strided<float> out;
  Strided<const char> x;  // floats, or quantised rows
  i64 rows;
  Matrix matrix;
  Activation activation;
  AAN_FIELDS(out, x, rows, matrix, activation)

  void run(Context& context) const {
    const i64 used = context.in_use(rows), block = block_rows(used, matrix), panels = matrix.panels();
    context.pool.run(ceil_div(used, block) * panels, [&](i64 task, int) {
      const i64 first = task / panels * block;
      multiply(first, std::min(used, first + block), task % panels);
    });
  }

  void multiply(i64 first, i64 end, i64 index) const {
    const Linear op = *this;  // a copy, which the stores below cannot alias
    const char* panel = op.matrix.panel(index);
    const i64 left = op.matrix.outputs - index * kPanel;
    // An int4 group is half the bytes, so it fetches as little as it would with twice the tiles.
    Prefetch prefetch(panel, op.matrix.panel_bytes(), round_up(end - first, kTileRows) * (op.matrix.int4 ? 2 : 1));
    for (i64 row = first; row < end; row += kTileRows) {
      const i64 count = std::min(kTileRows, end - row);
      for (i64 m = 0; m < count; ++m)
        for (i64 i = 0; i < kPanel; i += 16) __builtin_prefetch(op.out[row + m] + index * kPanel + i, 1);
      vf results[2 * kTileRows];
      tile(results, count, {op.x[row], op.x.stride}, panel, op.matrix, prefetch);
      for (i64 m = 0; m < count; ++m) {
        float* to = op.out[row + m] + index * kPanel;
        store(to, activate(results[2 * m], op.activation), left);
        if (left > kLanes) store(to + kLanes, activate(results[2 * m + 1], op.activation), left - kLanes);
      }
    }
  }
};

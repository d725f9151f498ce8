// Matrix products: a few rows of activations against one panel of weights at a time, summed in registers.

constexpr i64 kBlockBytes = 288 << 10;  // of activations; they stay in the L2 cache while the panels pass

// Where a tile puts a panel's outputs for each row. Those below `floor` are raised to it.
struct TileOut {
  Strided<float> rows;
  float floor = -kInfinity;
};

// One panel on its way past some rows, a tile at a time.
//
// Weights come from main memory, so the tiles share the work of prefetching the next panel. The first tile of an int4
// panel leaves it widened for the others.
class PanelPass {
 public:
  PanelPass(const Matrix& matrix, i64 index, i64 rows, char* room)
      : lines_(matrix.panel(index)),
        next_(matrix.panel(index + 1)),
        tail_(next_ - 3 * kLine),
        room_(room),
        depth_(matrix.depth()),
        fetched_(ceil_div(matrix.panel_bytes(), ceil_div(rows, kTileRows) * ceil_div(depth_, kGroup))),
        form_(matrix.int4 ? (rows > kTileRows ? kInt4Kept : kInt4) : matrix.int8 ? kInt8 : kFloat) {}

  // What each thread needs as `room`.
  static i64 room_bytes(const Matrix& matrix) { return matrix.int4 ? matrix.depth() * kLine : 0; }

  template <int M = kTileRows>
  AAN_INLINE void tile(TileOut out, Strided<const char> x, i64 rows) {
    if constexpr (M > 1) {
      if (rows < M) return tile<M - 1>(out, x, rows);
    }
    if (form_ == kInt8) int8_tile<M, kInt8>(out, x);
    else if (form_ == kInt4) int8_tile<M, kInt4>(out, x);
    else if (form_ == kFloat) float_tile<M>(out, x);
    else if constexpr (M == kTileRows) {
      int8_tile<M, kInt4Kept>(out, x);
      lines_ = room_, form_ = kInt8;
    }
  }

 private:
  enum Form { kFloat, kInt8, kInt4, kInt4Kept };

  // A group of lines as add_group reads it.
  template <Form kForm>
  struct Lines {
    const char* from;
    char* kept;

    AAN_INLINE vi vector(int line, int v) const {
      if constexpr (kForm == kInt8) return read<vi>(from + line * kLine + v * sizeof(vi));
      const vi weights = widen_int4(read<vu>(from + line / 2 * kLine + v * sizeof(vi)), line % 2);
      if constexpr (kForm == kInt4Kept) write(kept + line * kLine + v * sizeof(vi), weights);
      return weights;
    }
  };

  static AAN_INLINE void prefetch(const char*& next, i64 bytes) {
    const char* line = next;
    next += bytes;
    do {
      __builtin_prefetch(line, 0, 2);
      __builtin_prefetch(line + 64, 0, 2);
      __builtin_prefetch(line + 128, 0, 2);
    } while ((line += 192) < next);
  }

  template <int M, Form kForm>
  AAN_NOINLINE void int8_tile(TileOut out, Strided<const char> x) {
    const char *w = lines_, *next = next_, *tail = tail_, *levels[M];
    const i64 end = kHeader + 4 * depth_, fetched = fetched_;
    char* kept = room_;
    vi total[M * kTileVectors];
    AAN_UNROLL for (int i = 0; i < M * kTileVectors; ++i) total[i] = read<vi>(part(tail + kLine, i));
    AAN_UNROLL for (int m = 0; m < M; ++m) {
      levels[m] = x[m];
      asm("" : "+r"(levels[m]));  // or the compiler works out each row's address again and again
    }
    for (i64 at = kHeader; at < end; at += 4 * kGroup) {
      asm("" : "+r"(at));  // or it keeps an address for every row and line, on the stack
      prefetch(next, fetched);
      add_group<M>(total, levels, at, Lines<kForm>{w, kept});
      w += kGroup * kLine / (kForm == kInt8 ? 1 : 2);
      if constexpr (kForm == kInt4Kept) kept += kGroup * kLine;
    }
    next_ = next;
    AAN_UNROLL for (int i = 0; i < M * kTileVectors; ++i) {
      const vf scale = read<vf>(part(tail, i)) * read<float>(levels[i / kTileVectors]);
      put(out, i, to_float(total[i]) * scale + read<vf>(part(tail + 2 * kLine, i)));
    }
  }

  template <int M>
  AAN_NOINLINE void float_tile(TileOut out, Strided<const char> x) {
    const char *w = lines_, *next = next_;
    const i64 depth = depth_, fetched = fetched_;
    vf total[M * kTileVectors];
    AAN_UNROLL for (int i = 0; i < M * kTileVectors; ++i) total[i] = vf{};
    for (i64 k = 0; k < depth;) {
      prefetch(next, fetched);
      for (const i64 end = std::min(depth, k + kGroup); k < end; ++k, w += kLine) {
        AAN_UNROLL for (int i = 0; i < M * kTileVectors; ++i)
          total[i] += broadcast(x[i / kTileVectors] + 4 * k) * read<vf>(part(w, i));
      }
    }
    next_ = next;
    AAN_UNROLL for (int i = 0; i < M * kTileVectors; ++i) put(out, i, total[i] + read<vf>(part(w + 2 * kLine, i)));
  }

  // A tile's sums are numbered row by row.
  static AAN_INLINE const char* part(const char* line, int sum) { return line + sum % kTileVectors * sizeof(vf); }

  static AAN_INLINE void put(TileOut out, int sum, vf x) {
    store(out.rows[sum / kTileVectors] + sum % kTileVectors * kLanes, larger(splat(out.floor), x));
  }

  const char *lines_, *next_, *tail_;
  char* room_;
  i64 depth_, fetched_;  // the second is bytes for each group of lines
  Form form_;
};

// A tile's results, for a kernel that goes on with them.
struct TileResults {
  vf vectors[kTileRows * kTileVectors];
  TileOut out() { return {{reinterpret_cast<float*>(vectors), kPanel}}; }
  vf* operator[](i64 row) { return vectors + row * kTileVectors; }
};

// Both take a row of a tile's results.
AAN_INLINE vf larger_of_all(const vf* row) {
  vf top = row[0];
  AAN_UNROLL for (int v = 1; v < kTileVectors; ++v) top = larger(top, row[v]);
  return top;
}

AAN_INLINE u64 columns_at_least(const vf* row, float floor) {
  u64 columns = 0;
  AAN_UNROLL for (int v = 0; v < kTileVectors; ++v) columns |= u64{at_least(row[v], splat(floor))} << v * kLanes;
  return columns;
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
    matrix.count_products(used);
    const i64 room = PanelPass::room_bytes(matrix);
    char* scratch = room ? context.scratch.reserve(context.pool.threads() * room) : nullptr;
    context.pool.run(ceil_div(used, block) * panels, [&](i64 task, int thread) {
      const i64 first = task / panels * block;
      multiply(first, std::min(used, first + block), task % panels, scratch + thread * room);
    });
  }

  void multiply(i64 first, i64 end, i64 index, char* room) const {
    const Linear op = *this;  // a copy, which the stores below cannot alias
    const i64 left = op.matrix.outputs - index * kPanel;
    const bool is_plain = left >= kPanel && (op.activation == kLinear || op.activation == kRelu);
    PanelPass pass(op.matrix, index, end - first, room);
    for (i64 row = first; row < end; row += kTileRows) {
      const i64 count = std::min(kTileRows, end - row);
      const Strided<float> to = {op.out[row] + index * kPanel, op.out.stride};
      TileResults results;
      const TileOut in_place = {to, op.activation == kRelu ? 0 : -kInfinity};
      pass.tile(is_plain ? in_place : results.out(), {op.x[row], op.x.stride}, count);
      for (i64 m = 0; m < count && !is_plain; ++m)
        for (i64 c = 0; c < std::min(left, kPanel); c += kLanes)
          store(to[m] + c, activate(results[m][c / kLanes], op.activation), left - c);
    }
  }
};

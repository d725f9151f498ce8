// Matrix products: a few rows of activations against one panel of weights at a time, summed in registers.

constexpr i64 kBlockBytes = 288 << 10;  // of activations; they stay in the L2 cache while the panels pass

// Where a tile puts its two vectors for each row. Those below `floor` are raised to it.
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
    vi total[2 * M];
    AAN_UNROLL for (int i = 0; i < 2 * M; ++i) total[i] = read<vi>(tail + kLine + i % 2 * kLine / 2);
    AAN_UNROLL for (int m = 0; m < M; ++m) {
      levels[m] = x[m];
      asm("" : "+r"(levels[m]));  // or the compiler works out each row's address again and again
    }
    for (i64 at = kHeader; at < end; at += 4 * kGroup) {
      asm("" : "+r"(at));  // or it keeps an address for every row and line, on the stack
      prefetch(next, fetched);
      vi widened[2 * kGroup];
      if constexpr (kForm != kInt8) widen_group(widened, w);
      if constexpr (kForm == kInt4Kept) AAN_UNROLL for (int i = 0; i < 2 * kGroup; ++i, kept += sizeof(vi)) write(kept, widened[i]);
      add_group<M>(total, levels, at, kForm == kInt8 ? w : reinterpret_cast<const char*>(widened));
      w += kGroup * kLine / (kForm == kInt8 ? 1 : 2);
    }
    next_ = next;
    const vf scales[] = {read<vf>(tail), read<vf>(tail + kLine / 2)};
    const vf biases[] = {read<vf>(tail + 2 * kLine), read<vf>(tail + 5 * kLine / 2)};
    AAN_UNROLL for (int i = 0; i < 2 * M; ++i)
      put(out, i, to_float(total[i]) * (scales[i % 2] * read<float>(levels[i / 2])) + biases[i % 2]);
  }

  template <int M>
  AAN_NOINLINE void float_tile(TileOut out, Strided<const char> x) {
    const char *w = lines_, *next = next_;
    const i64 depth = depth_, fetched = fetched_;
    vf total[2 * M];
    AAN_UNROLL for (int i = 0; i < 2 * M; ++i) total[i] = vf{};
    for (i64 k = 0; k < depth;) {
      prefetch(next, fetched);
      for (const i64 end = std::min(depth, k + kGroup); k < end; ++k, w += kLine) {
        const vf left = read<vf>(w), right = read<vf>(w + kLine / 2);
        AAN_UNROLL for (int m = 0; m < M; ++m) {
          const vf a = broadcast(x[m] + 4 * k);
          total[2 * m] += a * left;
          total[2 * m + 1] += a * right;
        }
      }
    }
    next_ = next;
    AAN_UNROLL for (int i = 0; i < 2 * M; ++i) put(out, i, total[i] + read<vf>(w + 2 * kLine + i % 2 * kLine / 2));
  }

  static AAN_INLINE void put(TileOut out, int i, vf x) { store(out.rows[i / 2] + i % 2 * kLanes, larger(splat(out.floor), x)); }

  const char *lines_, *next_, *tail_;
  char* room_;
  i64 depth_, fetched_;  // the second is bytes for each group of lines
  Form form_;
};

// A tile's results, for a kernel that goes on with them.
struct TileResults {
  vf vectors[2 * kTileRows];
  TileOut out() { return {{reinterpret_cast<float*>(vectors), kPanel}}; }
  const vf* operator[](i64 row) const { return vectors + 2 * row; }
};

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
      pass.tile(is_plain ? TileOut{to, op.activation == kRelu ? 0 : -kInfinity} : results.out(), {op.x[row], op.x.stride}, count);
      for (i64 m = 0; m < count && !is_plain; ++m) {
        store(to[m], activate(results[m][0], op.activation), left);
        if (left > kLanes) store(to[m] + kLanes, activate(results[m][1], op.activation), left - kLanes);
      }
    }
  }
};

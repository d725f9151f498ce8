// The exact logits of chosen pieces, and the candidates among a shortlist.

// The output matrix as Unpack lays it out: each output's words together, and after them all, each output's Tail.
struct ByOutputs {
  Matrix matrix;
  AAN_FIELDS(matrix)

  // Each lane of a product's sums takes its share of the last two, which spares moving numbers between lanes.
  struct Tail {
    float scale, offset_share, bias_share;
  };

  char* words(i64 output) const { return matrix.data + 4 * matrix.depth() * output; }
  Tail* tails() const { return reinterpret_cast<Tail*>(words(matrix.outputs)); }

  // One row's logits for four outputs. Meanwhile the weights of the `next` four are fetched.
  AAN_INLINE v4 logits(const char* x, const i32* outputs, const i32* next) const {
    const i64 depth = matrix.depth();
    const char *w[4], *coming[4];
    AAN_UNROLL for (int i = 0; i < 4; ++i) w[i] = words(outputs[i]), coming[i] = words(next[i]);
    vf lanes[4] = {};
    if (matrix.int8) {
      vi totals[4] = {};
      for (i64 k = 0; k < 4 * depth; k += sizeof(vi)) {
        const vi levels = read<vi>(x + kHeader + k);
        AAN_UNROLL for (int i = 0; i < 4; ++i) {
          __builtin_prefetch(coming[i] + k);
          add_words(totals[i], levels, read<vi>(w[i] + k));
        }
      }
      AAN_UNROLL for (int i = 0; i < 4; ++i) {
        const Tail& tail = tails()[outputs[i]];
        lanes[i] = (to_float(totals[i]) * tail.scale - tail.offset_share) * read<float>(x);
      }
    } else {
      for (i64 k = 0; k < depth; k += kLanes) {
        const vf a = load(reinterpret_cast<const float*>(x) + k, depth - k);
        AAN_UNROLL for (int i = 0; i < 4; ++i) lanes[i] += a * load(reinterpret_cast<const float*>(w[i]) + k, depth - k);
      }
    }
    AAN_UNROLL for (int i = 0; i < 4; ++i) lanes[i] += tails()[outputs[i]].bias_share;
    return sums(lanes[0], lanes[1], lanes[2], lanes[3]);
  }
};

struct Unpack {
  Matrix matrix;
  ByOutputs unpacked;  // as many bytes as the matrix
  AAN_FIELDS(matrix, unpacked)

  void run(Context& context) const {
    const i64 depth = matrix.depth();
    context.pool.run(matrix.panels(), [&](i64 panel, int) {
      for (i64 n = panel * kPanel; n < std::min(matrix.outputs, (panel + 1) * kPanel); ++n) {
        const char* first = matrix.word(n, 0);
        char* to = unpacked.words(n);
        for (i64 line = 0; line < depth; ++line) write(to + 4 * line, read<i32>(first + line * kLine));
        const char* tail = first + depth * kLine;
        const float scale = read<float>(tail), of_zero_levels = -read<i32>(tail + kLine);
        const float bias = read<float>(tail + 2 * kLine);
        unpacked.tails()[n] = {scale, scale * of_zero_levels / kLanes, bias / kLanes};
      }
    });
  }
};

// Each row has its own list, but lists overlap. So all rows go through the vocabulary together, a stretch at a time,
// and find that stretch's weights in the cache.
struct ListedCandidates {
  CandidateRows out;
  Strided<const char> x;
  ByOutputs output;
  Strided<const i32> ids;  // slot x size; it is fastest if they rise
  i64 size;
  AAN_FIELDS(out, x, output, ids, size)

  static constexpr i64 kStretchBytes = 192 << 10;

  void run(Context& context) const {
    const i64 rows = out.rows(), threads = context.pool.threads(), padded = round_up(size, kLanes);
    const i64 window = out.search.window, per_thread = round_up(rows + 2 * window, 16);
    float* memory = context.scratch.floats(rows * padded + threads * per_thread);
    const Strided<float> logits = {memory, padded};
    const Strided<i32> own = {reinterpret_cast<i32*>(logits[rows]), per_thread};
    const i64 part = round_up(ceil_div(size, threads), 16);
    context.pool.run(ceil_div(size, part), [&](i64 i, int thread) {
      multiply(logits, own[thread], rows, i * part, std::min(size, (i + 1) * part));
    });
    context.pool.run(rows, [&](i64 row, int thread) { choose(row, logits[row], reinterpret_cast<Entry*>(own[thread])); });
  }

  const i32* list_of(i64 row) const { return ids[out.row_index.slot[row]]; }

  // The columns from `first` to `end` of every row's list, in bits.
  void multiply(Strided<float> logits, i32* cursors, i64 rows, i64 first, i64 end) const {
    const ByOutputs weights = output;
    const i64 stretch = ceil_div(kStretchBytes, 4 * weights.matrix.depth()), whole = end - (end - first) % 4;
    const float to_bits = out.to_bits();
    std::fill_n(cursors, rows, first);
    for (i64 start = 0; start < weights.matrix.outputs; start += stretch) {
      for (i64 row = 0; row < rows; ++row) {
        const i32* list = list_of(row);
        const char* operand = x[row];
        float* to = logits[row];
        i64 at = cursors[row];
        for (; at < whole && list[at] < start + stretch; at += 4)
          write(to + at, weights.logits(operand, list + at, list + std::min(at + 8, whole - 4)) * to_bits);
        cursors[row] = at;
      }
    }
    for (i64 row = 0; row < rows && whole < end; ++row) {
      i32 last[4] = {};
      std::copy(list_of(row) + whole, list_of(row) + end, last);
      write(logits[row] + whole, weights.logits(x[row], last, last) * to_bits);
    }
  }

  void choose(i64 row, float* logits, Entry* best) const {
    const i64 window = out.search.window;
    const i32* list = list_of(row);
    std::fill(logits + size, logits + round_up(size, kLanes), -kInfinity);
    std::fill_n(best, window, Entry{-kInfinity, kPad});
    vf tops = splat(-kInfinity), total = {};
    for (i64 start = 0; start < size; start += kLanes) {
      tops = larger(tops, load(logits + start));
      unsigned lanes = at_least(load(logits + start), splat(best[window - 1].logit));
      for (lanes &= start ? ~0u : ~kSpecialLanes; lanes; lanes &= lanes - 1) {
        const i32 column = start + __builtin_ctz(lanes);
        if (column < size) out.offer(best, row, {logits[column], column}, list[column]);
      }
    }
    const float top = largest(tops);
    for (i64 start = 0; start < size; start += kLanes) total += exp2(load(logits + start) - top);
    const i32 spare = out.spare_column(row);
    out.put(row, best, logits[kEos], logits[spare], top + std::log2(sum(total)), list);
  }
};

// The output projection, its log-sum-exp and the best tokens in one pass. The logits are never written out.
//
// A chunk's sum is relative to a whole power of two, and chunks are merged in order, so the
// result does not depend on which thread took which chunk.

struct Candidates {
  CandidateRows out;
  Strided<const char> x;
  Matrix matrix;
  AAN_FIELDS(out, x, matrix)

  static constexpr i64 kChunkPanels = 512 / kPanel;
  static constexpr float kLowest = -1e6f;  // the shift before any logit is seen

  struct Partial {
    float sum, shift;
  };
  // What one thread knows of one row. Only a logit that reaches `floor` can enter its best or raise its shift.
  struct alignas(64) Tracker {
    vf sum;
    float floor, shift;
    Entry* best;
    i64 spare_panel;
  };
  struct Shared {
    Tracker* trackers;  // thread x row
    Partial* partials;  // chunk x row
    i64 rows, chunks;
  };

  void run(Context& context) const {
    const i64 rows = out.rows(), threads = context.pool.threads(), window = out.search.window;
    if (!rows) return;
    matrix.count_products(rows);
    const i64 chunks = ceil_div(matrix.panels(), kChunkPanels), n = threads * rows, entries = round_up(window, 8);
    const i64 tracker_bytes = sizeof(Tracker) + entries * sizeof(Entry);
    char* memory = context.scratch.reserve(n * tracker_bytes + chunks * rows * sizeof(Partial));
    auto* trackers = reinterpret_cast<Tracker*>(memory);
    auto* best = reinterpret_cast<Entry*>(trackers + n);
    const Shared shared = {trackers, reinterpret_cast<Partial*>(best + n * entries), rows, chunks};
    for (i64 i = 0; i < n; ++i) {
      trackers[i] = {vf{}, -kInfinity, kLowest, best + i * entries, out.spare_column(i % rows) / kPanel};
      std::fill_n(trackers[i].best, window, Entry{-kInfinity, kPad});
    }
    const i64 block = block_rows(rows, matrix);
    context.pool.run(ceil_div(rows, block) * chunks, [&](i64 task, int thread) {
      const i64 first = task / chunks * block;
      scan(shared, thread, first, std::min(rows, first + block), task % chunks);
    });
    context.pool.run(ceil_div(rows, 8), [&](i64 task, int) {
      for (i64 row = 8 * task; row < std::min(rows, 8 * task + 8); ++row) merge(shared, threads, row);
    });
  }

  void scan(const Shared& shared, int thread, i64 first, i64 end, i64 chunk) const {
    const Matrix weights = matrix;
    const float to_bits = out.to_bits();
    const bool is_scored = out.search.scored;
    Tracker* trackers = shared.trackers + thread * shared.rows;
    for (i64 index = chunk * kChunkPanels; index < std::min(weights.panels(), (chunk + 1) * kChunkPanels); ++index) {
      const i64 left = weights.outputs - index * kPanel;
      PanelPass pass(weights, index, end - first, nullptr);  // the output matrix is never int4
      for (i64 row = first; row < end; row += kTileRows) {
        const i64 count = std::min(kTileRows, end - row);
        TileResults results;
        pass.tile(results.out(), {x[row], x.stride}, count);
        for (i64 m = 0; m < count; ++m) {
          Tracker& tracker = trackers[row + m];
          vf* logits = results[m];
          AAN_UNROLL for (int v = 0; v < kTileVectors; ++v) logits[v] *= to_bits;
          if (left < kPanel) std::fill_n(reinterpret_cast<float*>(logits) + left, kPanel - left, -kInfinity);
          if (at_least(larger_of_all(logits), splat(tracker.floor)) || !index || index == tracker.spare_panel)
            examine(tracker, row + m, index, logits);
          if (!is_scored) continue;
          vf total = exp2(logits[0], tracker.shift);
          AAN_UNROLL for (int v = 1; v < kTileVectors; ++v) total += exp2(logits[v], tracker.shift);
          tracker.sum += total;
        }
      }
    }
    for (i64 row = first; row < end; ++row) {
      shared.partials[chunk * shared.rows + row] = {sum(trackers[row].sum), trackers[row].shift};
      trackers[row].sum = vf{};
    }
  }

  // Until the merge, the logits of EOS and of the last candidate wait in their places among the scores.
  float* last_two(i64 row) const { return out.scores + (row + 1) * (out.search.window + 2) - 2; }

  AAN_NOINLINE void examine(Tracker& tracker, i64 row, i64 index, const vf* vectors) const {
    const auto* logits = reinterpret_cast<const float*>(vectors);
    if (const float top = largest(larger_of_all(vectors)); top > tracker.shift) {
      const float shift = std::ceil(top);
      tracker.sum *= power(tracker.shift - shift);
      tracker.shift = shift;
    }
    if (!index) last_two(row)[0] = logits[kEos];
    if (index == tracker.spare_panel) last_two(row)[1] = logits[out.spare_column(row) % kPanel];
    u64 lanes = columns_at_least(vectors, tracker.floor);
    if (!index) lanes &= ~kSpecialLanes;
    for (; lanes; lanes &= lanes - 1) {
      const i32 lane = __builtin_ctzll(lanes), column = index * kPanel + lane;
      out.offer(tracker.best, row, {logits[lane], column}, column);
    }
    tracker.floor = tracker.best[out.search.window - 1].logit;
  }

  // 2^n for a whole n <= 0, and nothing where that is too small to matter.
  static float power(float n) {
    const i32 bits = n > -60 ? (static_cast<i32>(n) + 127) << 23 : 0;
    return read<float>(&bits);
  }

  void merge(const Shared& shared, i64 threads, i64 row) const {
    Entry* best = shared.trackers[row].best;
    float shift = shared.trackers[row].shift, total = 0;
    for (i64 thread = 1; thread < threads; ++thread) {
      const Tracker& other = shared.trackers[thread * shared.rows + row];
      shift = std::max(shift, other.shift);
      for (i64 i = 0; i < out.search.window; ++i) out.offer(best, row, other.best[i], other.best[i].column);
    }
    for (i64 chunk = 0; chunk < shared.chunks; ++chunk) {
      const Partial& partial = shared.partials[chunk * shared.rows + row];
      total += partial.sum * power(partial.shift - shift);
    }
    out.put(row, best, last_two(row)[0], last_two(row)[1], shift + (out.search.scored ? std::log2(total) : 0));
  }
};

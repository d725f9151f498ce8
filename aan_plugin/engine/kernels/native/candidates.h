// The output projection, its log-sum-exp and the best tokens in one pass. The logits are never written out.
//
// Logits are in bits here. A chunk's sum is relative to a whole power of two, and chunks are merged in order, so the
// result does not depend on which thread took which chunk.

struct Candidates {
  float* scores;
  i32* tokens;
  Strided<const char> x;
  i64 rows;
  Matrix matrix;   // with shortlists, the first slot's
  const i32* ids;  // slot x outputs, or null without shortlists
  const Segment* segments;
  i64 width;
  SearchState search;
  RowIndex row_index;
  AAN_FIELDS(scores, tokens, x, rows, matrix, ids, segments, width, search, row_index)

  static constexpr i64 kChunkPanels = 512 / kPanel;
  static constexpr unsigned kSpecialLanes = 1 << kPad | 1 << kEos | 1 << kUnk;  // of the first panel
  static constexpr float kLowest = -1e6f;  // the shift before any logit is seen

  struct Entry {
    float logit;
    i32 column;
    bool beats(const Entry& other) const { return logit != other.logit ? logit > other.logit : column < other.column; }
  };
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
    i64 chunks;
  };

  void run(Context& context) {
    i64 used = 0;  // the rest are spare
    for (i64 i = 0; i < width; ++i) used += segments[i].queries;
    if (!(rows = used)) return;
    const i64 threads = context.pool.threads(), chunks = ceil_div(matrix.panels(), kChunkPanels), n = threads * rows;
    const i64 entries = round_up(search.window, 8);
    const i64 tracker_bytes = sizeof(Tracker) + entries * sizeof(Entry);
    char* memory = context.scratch.reserve(n * tracker_bytes + chunks * rows * sizeof(Partial));
    auto* trackers = reinterpret_cast<Tracker*>(memory);
    auto* best = reinterpret_cast<Entry*>(trackers + n);
    const Shared shared = {trackers, reinterpret_cast<Partial*>(best + n * entries), chunks};
    for (i64 i = 0; i < n; ++i) {
      trackers[i] = {vf{}, -kInfinity, kLowest, best + i * entries, spare_column(i % rows) / kPanel};
      std::fill_n(trackers[i].best, search.window, Entry{-kInfinity, kPad});
    }
    const i64 block = block_rows(rows, matrix);  // with shortlists, a block is a slot's rows instead
    context.pool.run((ids ? width : ceil_div(rows, block)) * chunks, [&](i64 task, int thread) {
      const i64 i = task / chunks, first = ids ? segments[i].first_query : i * block;
      const i64 end = ids ? first + segments[i].queries : std::min(rows, first + block);
      if (first < end) scan(shared, thread, first, end, task % chunks);
    });
    context.pool.run(ceil_div(rows, 8), [&](i64 task, int) {
      for (i64 row = 8 * task; row < std::min(rows, 8 * task + 8); ++row) merge(shared, threads, row);
    });
  }

  i64 slot_of(i64 row) const { return row_index.slot[row]; }
  // A row's last candidate is the token that the prefix forces, or else UNK.
  i32 spare_column(i64 row) const { return search.is_forced(slot_of(row)) ? search.prefix(slot_of(row)) : kUnk; }
  i32 token_of(i64 row, i32 column) const { return ids ? ids[slot_of(row) * matrix.outputs + column] : column; }

  void scan(const Shared& shared, int thread, i64 first, i64 end, i64 chunk) const {
    const Matrix weights = matrix;
    const float to_bits = kLog2e / search.temperature;
    Tracker* trackers = shared.trackers + thread * rows;
    for (i64 index = chunk * kChunkPanels; index < std::min(weights.panels(), (chunk + 1) * kChunkPanels); ++index) {
      const char* panel = weights.panel(index) + (ids ? slot_of(first) * weights.bytes() : 0);
      const i64 left = weights.outputs - index * kPanel;
      Prefetch prefetch(panel, weights.panel_bytes(), end - first);
      for (i64 row = first; row < end; row += kTileRows) {
        const i64 count = std::min(kTileRows, end - row);
        vf results[2 * kTileRows];
        tile(results, count, {x[row], x.stride}, panel, weights, prefetch);
        for (i64 m = 0; m < count; ++m) {
          Tracker& tracker = trackers[row + m];
          const vf low = fill_from(results[2 * m] * to_bits, left, -kInfinity);
          const vf high = fill_from(results[2 * m + 1] * to_bits, left - kLanes, -kInfinity);
          if (at_least(larger(low, high), splat(tracker.floor)) || !index || index == tracker.spare_panel)
            examine(tracker, row + m, index, low, high);
          tracker.sum += exp2(low, tracker.shift) + exp2(high, tracker.shift);
        }
      }
    }
    for (i64 row = first; row < end; ++row) {
      shared.partials[chunk * rows + row] = {sum(trackers[row].sum), trackers[row].shift};
      trackers[row].sum = vf{};
    }
  }

  AAN_NOINLINE void examine(Tracker& tracker, i64 row, i64 index, vf low, vf high) const {
    float logits[kPanel];
    store(logits, low);
    store(logits + kLanes, high);
    if (const float top = largest(larger(low, high)); top > tracker.shift) {
      const float shift = std::ceil(top);
      tracker.sum *= power(tracker.shift - shift);
      tracker.shift = shift;
    }
    float* last_two = scores + row * (search.window + 2) + search.window;
    if (!index) last_two[0] = logits[kEos];
    if (index == tracker.spare_panel) last_two[1] = logits[spare_column(row) % kPanel];
    const vf floor = splat(tracker.floor);
    unsigned lanes = at_least(low, floor) | at_least(high, floor) << kLanes;
    if (!index) lanes &= ~kSpecialLanes;
    for (; lanes; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      const Entry entry = {logits[lane], static_cast<i32>(index * kPanel + lane)};
      if (entry.logit > -kInfinity && entry.beats(tracker.best[search.window - 1]) && !repeats(row, entry.column))
        insert(tracker.best, entry);
    }
    tracker.floor = tracker.best[search.window - 1].logit;
  }

  // 2^n for a whole n <= 0, and nothing where that is too small to matter.
  static float power(float n) {
    const i32 bits = n > -60 ? (static_cast<i32>(n) + 127) << 23 : 0;
    return read<float>(&bits);
  }

  void insert(Entry* best, Entry entry) const {
    i64 place = search.window - 1;
    for (; place > 0 && entry.beats(best[place - 1]); --place) best[place] = best[place - 1];
    best[place] = entry;
  }

  // Whether this token would complete an n-gram for the second time.
  bool repeats(i64 row, i32 column) const {
    const i64 ngram = search.no_repeat_ngram_size;
    if (!ngram) return false;
    const i32 *cells = search.lineage + row_index.write[row] * search.positions, token = token_of(row, column);
    const i64 step = row_index.position[row];
    for (i64 at = std::max<i64>(ngram - 1, 1); at <= step; ++at) {
      bool same = search.tokens[cells[at]] == token;
      for (i64 back = 1; same && back < ngram; ++back)
        same = search.tokens[cells[at - back]] == search.tokens[cells[step + 1 - back]];
      if (same) return true;
    }
    return false;
  }

  void merge(const Shared& shared, i64 threads, i64 row) const {
    const i64 window = search.window;
    Entry* best = shared.trackers[row].best;
    float shift = shared.trackers[row].shift, total = 0;
    for (i64 thread = 1; thread < threads; ++thread) {
      const Tracker& other = shared.trackers[thread * rows + row];
      shift = std::max(shift, other.shift);
      for (i64 i = 0; i < window && other.best[i].beats(best[window - 1]); ++i) insert(best, other.best[i]);
    }
    for (i64 chunk = 0; chunk < shared.chunks; ++chunk) {
      const Partial& partial = shared.partials[chunk * rows + row];
      total += partial.sum * power(partial.shift - shift);
    }
    const float log_total = std::log2(total);
    float* out = scores + row * (window + 2);
    for (i64 i = 0; i < window + 2; ++i) {
      out[i] = ((i < window ? best[i].logit : out[i]) - shift - log_total) * kLn2;
      tokens[row * (window + 2) + i] = token_of(row, i < window ? best[i].column : i == window ? kEos : spare_column(row));
    }
    if (!search.is_forced(slot_of(row)) && repeats(row, kUnk)) out[window + 1] = -kInfinity;
  }
};

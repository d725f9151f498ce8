// Candidates by way of a selector: its preview picks a few pieces for each row, and only those meet the output matrix.
//
// The floor for a pick only rises, to a value that the row's previews alone decide. So the result does not depend on
// which thread saw which pieces first.

struct SelectedCandidates {
  CandidateRows out;
  Strided<const char> x, low;  // the operands of `output` and of `up`
  ByOutputs output;
  Matrix up;
  i64 most;
  double margin;
  AAN_FIELDS(out, x, low, output, up, most, margin)

  static constexpr i64 kChunkPanels = 1024 / kPanel, kMostHalvings = 20;

  // What one thread has picked for one row. Some may have fallen below the floor since.
  struct Picks {
    Entry* entries;
    i32 count;
    float floor;
  };

  i64 room() const { return 2 * most + out.search.window + 8; }

  void run(Context& context) const {
    const i64 rows = out.rows(), threads = context.pool.threads(), stride = round_up(rows, 4);
    if (!rows) return;
    up.count_products(rows);
    const i64 panel_room = PanelPass::room_bytes(up);
    char* scratch = context.scratch.reserve(threads * (panel_room + stride * (sizeof(Picks) + room() * sizeof(Entry))));
    auto* picks = reinterpret_cast<Picks*>(scratch + threads * panel_room);
    auto* entries = reinterpret_cast<Entry*>(picks + threads * stride);
    for (i64 i = 0; i < threads * stride; ++i) picks[i] = {entries + i * room(), 0, -kInfinity};

    // Vocabularies list frequent pieces first. Each thread starts among those, which raises its floors early.
    const i64 turns = ceil_div(ceil_div(up.panels(), kChunkPanels), threads);
    context.pool.run(threads * turns, [&](i64 task, int thread) {
      scan(picks + thread * stride, rows, task % turns * threads + task / turns, scratch + thread * panel_room);
    });
    context.pool.run(rows, [&](i64 row, int) { finish(row, {picks + row, stride}, threads); });
  }

  void scan(Picks* picks, i64 rows, i64 chunk, char* panel_room) const {
    const Matrix weights = up;
    for (i64 index = chunk * kChunkPanels; index < std::min(weights.panels(), (chunk + 1) * kChunkPanels); ++index) {
      PanelPass pass(weights, index, rows, panel_room);
      for (i64 row = 0; row < rows; row += kTileRows) {
        const i64 count = std::min(kTileRows, rows - row);
        TileResults results;
        pass.tile(results.out(), {low[row], low.stride}, count);
        for (i64 m = 0; m < count; ++m)
          if (at_least(larger_of_all(results[m]), splat(picks[row + m].floor)))
            examine(picks[row + m], index, results[m]);
      }
    }
  }

  AAN_NOINLINE void examine(Picks& picks, i64 index, const vf* previews) const {
    u64 lanes = columns_at_least(previews, picks.floor);
    if (!index) lanes &= ~kSpecialLanes;
    if (const i64 left = up.outputs - index * kPanel; left < kPanel) lanes &= (u64{1} << left) - 1;
    for (; lanes; lanes &= lanes - 1) {
      const int lane = __builtin_ctzll(lanes);
      add(picks, {previews[lane / kLanes][lane % kLanes], static_cast<i32>(index * kPanel + lane)});
    }
  }

  AAN_INLINE void add(Picks& picks, Entry entry) const {
    picks.floor = std::max(picks.floor, entry.logit - static_cast<float>(margin));
    picks.entries[picks.count++] = entry;
    if (picks.count == room()) prune(picks, most + most / 8);
  }

  // Leaves at most `allowed` picks, with the best `most` of those that reach the floor among them.
  AAN_NOINLINE void prune(Picks& picks, i64 allowed) const {
    // Halving an interval of floors takes no branch for each pick, as selection does. Only ties outlast it.
    float too_high = picks.floor + margin;
    for (i64 tries = 0, count = count_from(picks, picks.floor); count > allowed && tries < kMostHalvings; ++tries) {
      const float middle = (picks.floor + too_high) / 2;
      if (const i64 above = count_from(picks, middle); above < most) too_high = middle;
      else picks.floor = middle, count = above;
    }
    i32 kept = 0;
    for (i32 i = 0; i < picks.count; ++i) {
      picks.entries[kept] = picks.entries[i];
      kept += picks.entries[i].logit >= picks.floor;
    }
    picks.count = kept <= allowed ? kept : most;
    if (kept > allowed) std::nth_element(picks.entries, picks.entries + most, picks.entries + kept, Entry::Better{});
  }

  static i64 count_from(const Picks& picks, float floor) {
    constexpr i64 kAtOnce = kLanes / 2;  // every other lane is a column
    i64 count = 0, i = 0;
    for (; i + kAtOnce <= picks.count; i += kAtOnce)
      count += __builtin_popcount(at_least(read<vf>(picks.entries + i), splat(floor)) & 0x5555);
    for (; i < picks.count; ++i) count += picks.entries[i].logit >= floor;
    return count;
  }

  void finish(i64 row, Strided<Picks> by_thread, i64 threads) const {
    Picks picks = *by_thread[0];
    for (i64 thread = 1; thread < threads; ++thread) {
      const Picks& other = *by_thread[thread];
      picks.floor = std::max(picks.floor, other.floor);
      for (i32 i = 0; i < other.count; ++i)
        if (other.entries[i].logit >= picks.floor) add(picks, other.entries[i]);
    }
    prune(picks, most);

    // After the picks come EOS, UNK, and the row's last candidate unless it is among them already.
    Entry* entries = picks.entries;
    const i64 count = picks.count, window = out.search.window;
    const i32 spare = out.spare_column(row);
    const auto is_spare = [spare](const Entry& entry) { return entry.column == spare; };
    i64 all = count;
    entries[all++].column = kEos;
    entries[all++].column = kUnk;
    if (std::none_of(entries, entries + all, is_spare)) entries[all++].column = spare;
    score(row, entries, all);

    Entry* best = entries + all;
    std::fill_n(best, window, Entry{-kInfinity, kPad});
    for (i64 i = 0; i < count; ++i) out.offer(best, row, entries[i], entries[i].column);
    out.put(row, best, entries[count].logit, std::find_if(entries, best, is_spare)->logit, log_sum(entries, all));
  }

  // Gives each entry its exact logit, in bits.
  void score(i64 row, Entry* entries, i64 count) const {
    const ByOutputs weights = output;
    const float to_bits = out.to_bits();
    i32 now[4] = {}, next[4];
    for (i64 at = -4; at < count; at += 4) {
      for (i64 i = 0; i < 4; ++i) next[i] = entries[std::min(at + 4 + i, count - 1)].column;
      const v4 logits = weights.logits(x[row], now, next) * to_bits;
      for (i64 i = std::max<i64>(at, 0); i < std::min(at + 4, count); ++i) entries[i].logit = logits[i - at];
      std::copy_n(next, 4, now);
    }
  }

  // In bits. The terms are added as whole numbers, so their order does not matter.
  static float log_sum(const Entry* entries, i64 count) {
    constexpr float kOne = 1 << 30;
    float top = -kInfinity;
    for (i64 i = 0; i < count; ++i) top = std::max(top, entries[i].logit);
    i64 total = 0;
    for (i64 start = 0; start < count; start += kLanes) {
      float logits[kLanes];
      for (i64 i = 0; i < kLanes; ++i) logits[i] = start + i < count ? entries[start + i].logit : -kInfinity;
      const vi terms = nearest(exp2(load(logits) - top) * kOne);
      AAN_UNROLL for (int lane = 0; lane < kLanes; ++lane) total += terms[lane];
    }
    return top + std::log2(total / kOne);
  }
};

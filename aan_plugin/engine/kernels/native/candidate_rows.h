// What every way of finding candidates shares: the rules for a row's places, and where they are written.
// Logits are in bits.

constexpr u64 kSpecialLanes = 1 << kPad | 1 << kEos | 1 << kUnk;  // of the first columns

struct CandidateRows {
  float* scores;
  i32* tokens;
  const Segment* segments;
  i64 width;
  SearchState search;
  RowIndex row_index;
  AAN_FIELDS(scores, tokens, segments, width, search, row_index)

  i64 rows() const { return rows_in(segments, width); }  // the rest are spare
  float to_bits() const { return kLog2e / search.temperature; }

  // A row's last candidate is the token that the prefix forces, or else UNK.
  bool is_forced(i64 row) const { return search.is_forced(row_index.slot[row]); }
  i32 spare_column(i64 row) const { return is_forced(row) ? search.prefix(row_index.slot[row]) : kUnk; }

  // `best` holds a window of entries, best first.
  AAN_INLINE void offer(Entry* best, i64 row, Entry entry, i32 token) const {
    i64 place = search.window - 1;
    if (entry.logit == -kInfinity || !entry.beats(best[place]) || repeats(row, token)) return;
    for (; place > 0 && entry.beats(best[place - 1]); --place) best[place] = best[place - 1];
    best[place] = entry;
  }

  // Whether this token would complete an n-gram for the second time.
  bool repeats(i64 row, i32 token) const {
    const i64 ngram = search.no_repeat_ngram_size;
    if (!ngram) return false;
    const i32 *cells = search.lineage + row_index.write[row] * search.positions;
    const i64 step = row_index.position[row];
    for (i64 at = ngram - 1; at <= step; ++at) {
      bool same = search.tokens[cells[at]] == token;
      for (i64 back = 1; same && back < ngram; ++back)
        same = search.tokens[cells[at - back]] == search.tokens[cells[step + 1 - back]];
      if (same) return true;
    }
    return false;
  }

  // `list` names the columns, if they are a shortlist.
  void put(i64 row, const Entry* best, float eos, float spare, float log_total, const i32* list = nullptr) const {
    const i64 window = search.window;
    if (!is_forced(row) && repeats(row, kUnk)) spare = -kInfinity;
    for (i64 i = 0; i < window + 2; ++i) {
      const Entry entry = i < window ? best[i] : i == window ? Entry{eos, kEos} : Entry{spare, spare_column(row)};
      scores[row * (window + 2) + i] = (entry.logit - log_total) * kLn2;
      tokens[row * (window + 2) + i] = list ? list[entry.column] : entry.column;
    }
  }
};

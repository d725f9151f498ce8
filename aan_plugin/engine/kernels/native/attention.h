// Attention over keys and values stored as float, bf16 or int8. Each row of memory is a key and then a value.
//
// They are read once a step, mostly from main memory. So each sentence's work also fetches the next sentence's rows.

// What is added to a score for each head and each distance from query to key. It may have no table.
struct RelativeBias {
  Strided<const float> table;
  i64 reach;
  AAN_FIELDS(table, reach)

  AAN_INLINE float at(i64 head, i64 distance) const { return table[head][reach + std::clamp(distance, -reach, reach)]; }

  // For the four columns of a block (see Reading), whose first query is at that distance.
  template <int kQueries>
  AAN_INLINE v4 of_block(i64 head, i64 distance) const {
    if (kQueries == 4 && distance - 3 >= -reach && distance <= reach) {
      const v4 rising = read<v4>(table[head] + reach + distance - 3);
      return v4{rising[3], rising[2], rising[1], rising[0]};
    }
    const auto of = [&](int i) { return at(head + i / kQueries, distance - i % kQueries); };
    return v4{of(0), of(1), of(2), of(3)};
  }
};

// Each thread has this much room for scores: four for each key, and a vector's worth of padding.
constexpr i64 score_floats(i64 keys) { return round_up(4 * keys + kLanes, 32); }

// Turns four columns of scores into unnormalised weights, and returns each column's total.
AAN_INLINE v4 exponentiate(float* scores, i64 keys, v4 top) {
  float tops[kLanes];
  for (i64 i = 0; i < kLanes; i += 4) write(tops + i, top);
  store(scores + 4 * keys, splat(-kInfinity));
  vf total = {};
  for (i64 i = 0; i < 4 * keys; i += kLanes) {
    const vf weight = exp2((load(scores + i) - load(tops)) * kLog2e);
    store(scores + i, weight);
    total += weight;
  }
  return sum4(total);
}

constexpr i64 kPair = 2 * kLanes;

// One head's channels of a key or a value, a vector at a time. `kWidth` is 0 unless the compiler knows the width.
//
// Two vectors of bf16 are widened fastest into their even and their odd channels. Queries are sorted to match.
template <class T, i64 kWidth>
struct Channels {
  static constexpr bool kSorted = std::is_same_v<T, u16> && kWidth;

  static AAN_INLINE vf part(const T* head, i64 c, i64 width) {
    if constexpr (!kSorted) return load(head + c, width - c);
    const vu pairs = read<vu>(head + c / kPair * kPair);
    return (vf)(c % kPair ? pairs & 0xffff0000 : pairs << 16);
  }

  static AAN_INLINE void sort(float* __restrict to, const float* __restrict from) {
    for (i64 c = 0; c < kWidth; c += kPair)
      for (i64 i = 0; i < kLanes; ++i) to[c + i] = from[c + 2 * i], to[c + kLanes + i] = from[c + 2 * i + 1];
  }

  static AAN_INLINE void put_unsorted(float* to, vf even, vf odd) {
    float sorted[kPair];
    store(sorted, even), store(sorted + kLanes, odd);
    for (i64 i = 0; i < kLanes; ++i) to[2 * i] = sorted[i], to[2 * i + 1] = sorted[kLanes + i];
  }
};

// Some queries that attend to the same keys. `memory(j)` is key j, and the first query stands at `position`.
template <class T, class Memory>
struct Reading {
  Strided<float> out;
  Strided<const float> queries;
  Memory memory;
  Grid grid;
  RelativeBias bias;
  i64 count, position, keys, heads, dim;

  // Four heads from `first_head`, or as many as there are. A block has four columns: one, two or four queries, each in
  // four heads, two or one.
  void attend(i64 first_head, float* scores, Lookahead& ahead) const {
    const i64 end = std::min(heads, first_head + 4);
    for (i64 first = 0; first < count; first += 4) {
      i64 head = first_head;
      for (; count - first == 1 && head + 4 <= end; head += 4) block<1>(first, head, scores, ahead);
      for (; count - first <= 2 && head + 2 <= end; head += 2) block<2>(first, head, scores, ahead);
      for (; head < end; ++head) block<4>(first, head, scores, ahead);
    }
  }

  // About how often `attend` steps its lookahead.
  static i64 steps(i64 count, i64 keys) { return 2 * keys * (count % 4 == 3 ? count + 1 : count); }

  // The usual widths of a head are known to the compiler.
  template <int kQueries>
  void block(i64 first, i64 head, float* scores, Lookahead& ahead) const {
    const i64 width = dim / heads;
    if (width == 64) block<kQueries, 64>(first, head, scores, ahead);
    else if (width == 32) block<kQueries, 32>(first, head, scores, ahead);
    else block<kQueries, 0>(first, head, scores, ahead);
  }

  // Column i is query i % kQueries in head i / kQueries. Columns past the last query repeat it, and are dropped.
  template <int kQueries, i64 kWidth>
  AAN_NOINLINE void block(i64 first, i64 head, float* scores, Lookahead& ahead) const {
    i64 rows[kQueries];
    AAN_UNROLL for (int i = 0; i < kQueries; ++i) rows[i] = std::min(first + i, count - 1);
    const v4 top = score<kQueries, kWidth>(rows, head, scores, ahead);
    mix<kQueries, kWidth>(rows, head, scores, 1 / exponentiate(scores, keys, top), ahead);
  }

  // Returns each column's greatest score. A key's centre adds the same to all of them, so only its steps matter.
  template <int kQueries, i64 kWidth>
  AAN_INLINE v4 score(const i64* rows, i64 head, float* scores, Lookahead& shared) const {
    using Layout = Channels<T, kWidth>;
    const i64 width = kWidth ? kWidth : dim / heads, padded = round_up(width, kLanes), length = keys;
    alignas(vf) float fixed[4 * std::max<i64>(kWidth, 1)];
    float* asked = kWidth ? fixed : static_cast<float*>(__builtin_alloca(4 * padded * sizeof(float)));
    AAN_UNROLL for (int i = 0; i < 4; ++i) {
      const i64 at = (head + i / kQueries) * width;
      const float* query = queries[rows[i % kQueries]] + at;
      if constexpr (Layout::kSorted) Layout::sort(asked + i * padded, query);
      for (i64 c = 0; c < width && !Layout::kSorted; c += kLanes)
        store(asked + i * padded + c, grid.times_steps<T>(load(query + c, width - c), at + c, width - c));
    }

    const Memory key_at = memory;
    const RelativeBias added = bias;
    Lookahead ahead = shared;
    v4 top = -kInfinity - v4{};
    for (i64 j = 0; j < length; ++j) {
      ahead.step();
      const T* key = key_at(j) + head * width;
      asm("" : "+r"(key));  // or the compiler keeps an offset for every vector, on the stack
      vf dots[4];
      AAN_UNROLL for (int i = 0; i < 4; ++i)
        dots[i] = load(asked + i * padded) * Layout::part(key + i / kQueries * width, 0, width);
      AAN_UNROLL for (i64 c = kLanes; c < width; c += kLanes) {
        AAN_UNROLL for (int i = 0; i < 4; ++i)
          dots[i] += load(asked + i * padded + c) * Layout::part(key + i / kQueries * width, c, width);
      }
      v4 found = sums(dots[0], dots[1], dots[2], dots[3]);
      if (added.table.data) found += added.of_block<kQueries>(head, j - position - rows[0]);
      top = larger4(top, found);
      write(scores + 4 * j, found);
    }
    shared = ahead;
    return top;
  }

  template <int kQueries, i64 kWidth>
  AAN_INLINE void mix(const i64* rows, i64 head, const float* weights, v4 inverse, Lookahead& shared) const {
    using Layout = Channels<T, kWidth>;
    constexpr i64 kVectors = std::min(kRegisters / 8, kWidth ? kWidth / kLanes : 1);  // as many as the registers hold
    const i64 width = kWidth ? kWidth : dim / heads, length = keys;
    const Memory key_at = memory;
    Lookahead ahead = shared;
    for (i64 start = 0; start < width; start += kVectors * kLanes) {
      const i64 left = kWidth ? kVectors * kLanes : width - start, first = dim + head * width + start;
      vf mixed[4 * kVectors];
      AAN_UNROLL for (int n = 0; n < 4 * kVectors; ++n) mixed[n] = vf{};
      for (i64 j = 0; j < length; ++j) {
        if (!start) ahead.step();
        const T* value = key_at(j) + first;
        asm("" : "+r"(value));
        AAN_UNROLL for (int n = 0; n < 4 * kVectors; ++n)
          mixed[n] += weights[4 * j + n % 4] * Layout::part(value + n % 4 / kQueries * width, n / 4 * kLanes, left);
      }
      AAN_UNROLL for (int n = 0; n < 4 * kVectors; ++n) {
        const i64 i = n % 4, c = n / 4 * kLanes, at = first + i / kQueries * width + c;
        if (rows[0] + i % kQueries >= count) continue;
        float* to = out[rows[i % kQueries]] + at - dim;
        if constexpr (!Layout::kSorted) store(to, grid.decoded<T>(mixed[n] * inverse[i], at, left - c), left - c);
        else if (c % kPair == 0) Layout::put_unsorted(to, mixed[n] * inverse[i], mixed[n + 4] * inverse[i]);
      }
    }
    shared = ahead;
  }
};

// Attention to a source: by its beams in the decoder, or by its own tokens in the encoder.
template <class T>
struct Attend {
  Strided<float> out;
  Strided<const float> queries;
  Strided<const T> memory;
  Grid grid;
  const Segment* segments;
  RelativeBias bias;
  i64 count, heads, dim;
  AAN_FIELDS(out, queries, memory, grid, segments, bias, count, heads, dim)

  void run(Context& context) const {
    i64 most = 0, used = 0;
    for (i64 i = 0; i < count; ++i) {
      if (!segments[i].queries) continue;
      most = std::max<i64>(most, segments[i].keys);
      used = i + 1;
    }
    const i64 room = score_floats(most), groups = ceil_div(heads, 4);
    float* scores = context.scratch.floats(context.pool.threads() * room);
    context.pool.run(used * groups, [&](i64 task, int thread) {
      const Segment* segment = segments + task / groups;
      attend(*segment, segment + 1 < segments + used ? segment[1] : Segment{}, task % groups, scores + thread * room);
    });
  }

  void attend(const Segment& segment, const Segment& next, i64 group, float* scores) const {
    const auto key = [keys = memory[segment.first_key], stride = memory.stride](i64 j) { return keys + j * stride; };
    const i64 first = segment.first_query;
    const Reading<T, decltype(key)> reading = {
        {out[first], out.stride}, {queries[first], queries.stride}, key,
        grid, bias, segment.queries, 0, segment.keys, heads, dim};

    // Each group of heads fetches its share of the next sentence.
    const i64 share = next.keys * memory.stride / ceil_div(heads, 4);
    const void* span = memory[next.first_key] + group * share;
    Lookahead ahead(&span, 1, share * sizeof(T), reading.steps(segment.queries, segment.keys));
    reading.attend(4 * group, scores, ahead);
  }
};

// Self-attention of a stock Transformer. Each row follows its own lineage, so there is one query to each key.
template <class T>
struct AttendCache {
  Strided<float> out;
  Strided<const float> qkv;
  Strided<T> cache;
  Grid grid;
  Strided<const i32> lineage;
  RelativeBias bias;
  RowIndex row_index;
  i64 rows, heads, dim;
  AAN_FIELDS(out, qkv, cache, grid, lineage, bias, row_index, rows, heads, dim)

  static constexpr i64 kRowsAtOnce = 4;

  // A task has a few rows, since those of a sentence share most of their cells. Too few tasks are split by heads.
  void run(Context& context) const {
    const i64 used = context.in_use(rows), threads = context.pool.threads(), blocks = ceil_div(used, kRowsAtOnce);
    const i64 groups = ceil_div(heads, 4), parts = blocks < 2 * threads ? groups : 1;
    const i64 score_room = score_floats(lineage.stride);
    const i64 room = score_room + round_up(kRowsAtOnce * lineage.stride * sizeof(void*) / sizeof(float), 32);
    float* scratch = context.scratch.floats(threads * room);
    context.pool.run(blocks * parts, [&](i64 task, int thread) {
      const i64 first = task / parts * kRowsAtOnce, end = std::min(used, first + kRowsAtOnce), part = task % parts;
      float* scores = scratch + thread * room;
      auto* cells = reinterpret_cast<const void**>(scores + score_room);
      const i64 coming = part ? 0 : list_cells(cells, end, std::min(used, end + kRowsAtOnce));
      i64 steps = 0;
      for (i64 row = first; row < end; ++row) steps += 2 * (row_index.position[row] + 1) * groups / parts;
      Lookahead ahead(cells, coming, 2 * dim * sizeof(T), steps);
      for (i64 row = first; row < end; ++row)
        for (i64 group = part; group < groups; group += parts) attend(row, 4 * group, scores, ahead);
    });
  }

  // Those of these rows, but for any that a row shares with the one before it. Returns their number.
  i64 list_cells(const void** found, i64 first, i64 end) const {
    i64 count = 0;
    for (i64 row = first; row < end; ++row) {
      const i32 *own = lineage[row_index.write[row]], *before = lineage[row_index.write[row - 1]];
      for (i64 j = row_index.position[row]; j >= 0 && own[j] != before[j]; --j) found[count++] = cache[own[j]];
    }
    return count;
  }

  void attend(i64 row, i64 first_head, float* scores, Lookahead& ahead) const {
    const i64 position = row_index.position[row], width = dim / heads;
    const i64 first = first_head * width, end = std::min(heads, first_head + 4) * width;
    const auto cell = [cache = cache, cells = lineage[row_index.write[row]]](i64 j) { return cache[cells[j]]; };
    for (i64 half = 0; half < 2 * dim; half += dim) grid.keep(cell(position), qkv[row] + dim, half + first, half + end);
    const Reading<T, decltype(cell)> reading = {
        {out[row], 0}, {qkv[row], 0}, cell, grid, bias, 1, position, position + 1, heads, dim};
    reading.attend(first_head, scores, ahead);
  }
};

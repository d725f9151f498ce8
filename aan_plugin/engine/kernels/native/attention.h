// Attention over keys and values stored as float or bf16.

// Each thread has this much room for one head's scores: four for each key, and a vector's worth of padding.
constexpr i64 score_floats(i64 keys) { return round_up(4 * keys + kLanes, 32); }

// What is added to a score for each head and each distance from query to key. It may have no table.
struct RelativeBias {
  Strided<const float> table;
  i64 reach;
  AAN_FIELDS(table, reach)

  AAN_INLINE float at(i64 head, i64 distance) const { return table[head][reach + std::clamp(distance, -reach, reach)]; }
};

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

// One query, and up to four of its heads side by side. `memory(j)` is key j, and its value follows `dim` later.
template <class Memory>
struct LoneQuery {
  float* out;
  const float* query;
  Memory memory;
  RelativeBias bias;
  i64 position, keys, heads, dim;

  void attend(i64 first_head, float* scores) const {
    const i64 width = dim / heads;
    if (width == 64) attend<64>(first_head, scores);
    else if (width == 32) attend<32>(first_head, scores);
    else attend<0>(first_head, scores);
  }

  // The usual widths of a head are known to the compiler.
  template <i64 kWidth>
  void attend(i64 first_head, float* scores) const {
    const i64 width = kWidth ? kWidth : dim / heads, used = std::min<i64>(4, heads - first_head);
    const i64 first = first_head * width;
    i64 head[4];
    for (i64 i = 0; i < 4; ++i) head[i] = first_head + std::min(i, used - 1);

    for (i64 j = 0; j < std::min(keys, kAhead); ++j) prefetch_span(memory(j) + first, used * width);
    v4 top = -kInfinity - v4{};
    for (i64 j = 0; j < keys; ++j) {
      const auto* key = memory(j);
      if (j + kAhead < keys) prefetch_span(memory(j + kAhead) + first, used * width);
      prefetch_span(key + dim + first, used * width);
      vf dots[4] = {};
      for (i64 c = 0; c < width; c += kLanes) {
        AAN_UNROLL for (int i = 0; i < 4; ++i)
          dots[i] += load(query + head[i] * width + c, width - c) * load(key + head[i] * width + c, width - c);
      }
      v4 score = sums(dots[0], dots[1], dots[2], dots[3]);
      if (const i64 far = j - position; bias.table.data)
        score += v4{bias.at(head[0], far), bias.at(head[1], far), bias.at(head[2], far), bias.at(head[3], far)};
      top = larger4(top, score);
      write(scores + 4 * j, score);
    }
    const v4 inverse = 1 / exponentiate(scores, keys, top);

    for (i64 c = 0; c < width; c += 2 * kLanes) {
      const i64 left = kWidth ? 2 * kLanes : width - c;
      vf mixed[8] = {};
      for (i64 j = 0; j < keys; ++j) {
        const auto* value = memory(j) + dim + c;
        AAN_UNROLL for (int i = 0; i < 4; ++i) {
          mixed[2 * i] += scores[4 * j + i] * load(value + head[i] * width, left);
          if (left > kLanes) mixed[2 * i + 1] += scores[4 * j + i] * load(value + head[i] * width + kLanes, left - kLanes);
        }
      }
      AAN_UNROLL for (int i = 0; i < 4; ++i) {
        if (i >= used) break;
        store(out + head[i] * width + c, mixed[2 * i] * inverse[i], left);
        if (left > kLanes) store(out + head[i] * width + c + kLanes, mixed[2 * i + 1] * inverse[i], left - kLanes);
      }
    }
  }

  static constexpr i64 kAhead = 2;
};

// Four queries at a time share each key and value that is loaded: a sentence's beams, or neighbours in the encoder.
template <class T>
struct Attend {
  Strided<float> out;
  Strided<const float> queries;
  Strided<const T> memory;
  const Segment* segments;
  RelativeBias bias;
  i64 count, heads, dim;
  AAN_FIELDS(out, queries, memory, segments, bias, count, heads, dim)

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
      attend(segments[task / groups], task % groups * 4, scores + thread * room);
    });
  }

  // Up to four heads. One or two queries that are left over go alone.
  void attend(const Segment& segment, i64 first_head, float* scores) const {
    const i64 alone = segment.queries % 4 <= 2 ? segment.queries % 4 : 0, in_blocks = segment.queries - alone;
    for (i64 head = first_head; head < std::min(heads, first_head + 4); ++head) {
      for (i64 first = 0; first < in_blocks; first += 4) {
        if (dim / heads % (2 * kLanes)) block<false>(segment, head, first, scores);
        else block<true>(segment, head, first, scores);
      }
    }
    const auto key = [keys = memory[segment.first_key], stride = memory.stride](i64 j) { return keys + j * stride; };
    for (i64 i = in_blocks; i < segment.queries; ++i) {
      const i64 row = segment.first_query + i;
      LoneQuery<decltype(key)>{out[row], queries[row], key, bias, i, segment.keys, heads, dim}.attend(first_head, scores);
    }
  }

  // With kWhole, a head is a whole number of pairs of vectors.
  template <bool kWhole>
  void block(const Segment& segment, i64 head, i64 first, float* scores) const {
    const i64 width = dim / heads, keys = segment.keys, stride = memory.stride;
    const i64 used = std::min<i64>(4, segment.queries - first);
    const T *key = memory[segment.first_key] + head * width, *value = key + dim;
    const float* q[4];
    for (i64 i = 0; i < 4; ++i) q[i] = queries[segment.first_query + first + std::min(i, used - 1)] + head * width;

    v4 top = -kInfinity - v4{};
    for (i64 j = 0; j < keys; ++j) {
      if (!first) prefetch_span(value + j * stride, width);
      vf dots[4] = {};
      for (i64 c = 0; c < width; c += kLanes) {
        const i64 left = kWhole ? kLanes : width - c;
        const vf k = load(key + j * stride + c, left);
        AAN_UNROLL for (int i = 0; i < 4; ++i) dots[i] += load(q[i] + c, left) * k;
      }
      v4 score = sums(dots[0], dots[1], dots[2], dots[3]);
      if (const i64 far = j - first; bias.table.data)
        score += v4{bias.at(head, far), bias.at(head, far - 1), bias.at(head, far - 2), bias.at(head, far - 3)};
      top = larger4(top, score);
      write(scores + 4 * j, score);
    }
    const v4 inverse = 1 / exponentiate(scores, keys, top);

    for (i64 c = 0; c < width; c += 2 * kLanes) {
      const i64 left = kWhole ? 2 * kLanes : width - c;
      vf mixed[8] = {};
      for (i64 j = 0; j < keys; ++j) {
        if (!first && !c) prefetch_span(key + j * stride + width, width);  // the next head's
        const vf low = load(value + j * stride + c, left);
        const vf high = left > kLanes ? load(value + j * stride + c + kLanes, left - kLanes) : vf{};
        AAN_UNROLL for (int i = 0; i < 4; ++i) {
          mixed[2 * i] += scores[4 * j + i] * low;
          mixed[2 * i + 1] += scores[4 * j + i] * high;
        }
      }
      AAN_UNROLL for (int i = 0; i < 4; ++i) {
        if (i >= used) break;
        float* to = out[segment.first_query + first + i] + head * width + c;
        store(to, mixed[2 * i] * inverse[i], left);
        if (left > kLanes) store(to + kLanes, mixed[2 * i + 1] * inverse[i], left - kLanes);
      }
    }
  }
};

// Self-attention of a stock Transformer. Each row follows its own lineage, so there is one query to each key.
template <class T>
struct AttendCache {
  Strided<float> out;
  Strided<const float> qkv;
  Strided<T> cache;
  Strided<const i32> lineage;
  RelativeBias bias;
  RowIndex row_index;
  i64 rows, heads, dim;
  AAN_FIELDS(out, qkv, cache, lineage, bias, row_index, rows, heads, dim)

  void run(Context& context) const {
    const i64 used = context.in_use(rows), room = score_floats(lineage.stride), groups = ceil_div(heads, 4);
    float* scores = context.scratch.floats(context.pool.threads() * room);
    // A sentence's rows share most of their cells, so they follow each other with the same heads.
    context.pool.run(groups * used, [&](i64 task, int thread) { attend(task % used, task / used * 4, scores + thread * room); });
  }

  void attend(i64 row, i64 first_head, float* scores) const {
    const i64 position = row_index.position[row], width = dim / heads;
    const i64 first = first_head * width, end = std::min(heads, first_head + 4) * width;
    const auto cell = [cache = cache, cells = lineage[row_index.write[row]]](i64 j) { return cache[cells[j]]; };
    for (i64 half = 0; half < 2 * dim; half += dim)
      for (i64 c = first; c < end; c += kLanes) store(cell(position) + half + c, load(qkv[row] + dim + half + c, end - c), end - c);
    LoneQuery<decltype(cell)>{out[row], qkv[row], cell, bias, position, position + 1, heads, dim}.attend(first_head, scores);
  }
};

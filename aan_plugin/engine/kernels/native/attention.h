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
    i64 most = 0;
    for (i64 i = 0; i < count; ++i) most = std::max<i64>(most, segments[i].keys);
    const i64 room = score_floats(most);
    float* scores = context.scratch.floats(context.pool.threads() * room);
    context.pool.run(count * heads, [&](i64 task, int thread) {
      const Segment& segment = segments[task / heads];
      for (i64 first = 0; first < segment.queries; first += 4) {
        if (dim / heads % (2 * kLanes)) block<false>(segment, task % heads, first, scores + thread * room);
        else block<true>(segment, task % heads, first, scores + thread * room);
      }
    });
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

  // Turns the scores into unnormalised weights, and returns each query's total.
  static v4 exponentiate(float* scores, i64 keys, v4 top) {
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
    const i64 padded = round_up(lineage.stride, 32), room = heads * padded;
    float* scores = context.scratch.floats(context.pool.threads() * room);
    context.pool.run(context.in_use(rows), [&](i64 row, int thread) { attend(row, {scores + thread * room, padded}); });
  }

  void attend(i64 row, Strided<float> scores) const {
    const i64 d = dim, width = d / heads, keys = row_index.position[row] + 1;
    const i32* cells = lineage[row_index.write[row]];
    const float* q = qkv[row];
    for (i64 c = 0; c < 2 * d; c += kLanes) store(cache[cells[keys - 1]] + c, load(q + d + c, 2 * d - c), 2 * d - c);
    for (i64 j = 0; j < keys; ++j) {
      const T *key = cache[cells[j]], *next = cache[cells[std::min(j + 1, keys - 1)]];
      for (i64 head = 0, start = 0; head < heads; ++head, start += width) {
        prefetch_span(next + start, width);
        prefetch_span(key + d + start, width);
        vf dot = {};
        for (i64 c = 0; c < width; c += kLanes) dot += load(q + start + c, width - c) * load(key + start + c, width - c);
        scores[head][j] = sum(dot) + (bias.table.data ? bias.at(head, j + 1 - keys) : 0);
      }
    }
    for (i64 head = 0; head < heads; ++head) {
      const float inverse = 1 / exponentiate(scores[head], keys), *weights = scores[head];
      for (i64 c = 0; c < width; c += 2 * kLanes) {
        const i64 left = width - c, start = head * width + c;
        vf low = {}, high = {};
        for (i64 j = 0; j < keys; ++j) {
          const T* value = cache[cells[j]] + d + start;
          low += weights[j] * load(value, left);
          if (left > kLanes) high += weights[j] * load(value + kLanes, left - kLanes);
        }
        store(out[row] + start, low * inverse, left);
        if (left > kLanes) store(out[row] + start + kLanes, high * inverse, left - kLanes);
      }
    }
  }

  static float exponentiate(float* scores, i64 keys) {
    std::fill(scores + keys, scores + round_up(keys, kLanes), -kInfinity);
    vf top = load(scores), total = {};
    for (i64 j = kLanes; j < keys; j += kLanes) top = larger(top, load(scores + j));
    top = splat(largest(top));
    for (i64 j = 0; j < keys; j += kLanes) {
      const vf weight = exp2((load(scores + j) - top) * kLog2e);
      store(scores + j, weight);
      total += weight;
    }
    return sum(total);
  }
};

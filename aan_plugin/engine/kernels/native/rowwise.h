// Kernels that work on one row at a time. Those that follow each other run fused (see Kernel in core.h).

template <class T>
struct Embed {
  i64 rows;
  Strided<float> x;
  Strided<const T> table;
  const float *token_scales, *channel_scales;  // only an int8 table has them
  Strided<const float> position_embeddings;
  const i32 *tokens, *positions;
  i64 dim;
  double scale;
  AAN_FIELDS(rows, x, table, token_scales, channel_scales, position_embeddings, tokens, positions, dim, scale)

  void run(i64 row) const {
    const i32 token = tokens[row];
    const T* word = table[token];
    const float *offset = position_embeddings[positions[row]], factor = scale;
    for (i64 c = 0, left = dim; left > 0; c += kLanes, left -= kLanes) {
      vf entry = load(word + c, left);
      if constexpr (std::is_same_v<T, i8>) entry = entry * token_scales[token] * load(channel_scales + c, left);
      store(x[row] + c, entry * factor + load(offset + c, left), left);
    }
  }
};

struct Gate {
  i64 rows;
  Strided<float> halves;
  i64 dim;
  Activation activation;
  AAN_FIELDS(rows, halves, dim, activation)

  void run(i64 row) const {
    float *first = halves[row], *second = first + dim;
    for (i64 c = 0, left = dim; left > 0; c += kLanes, left -= kLanes)
      store(first + c, activate(load(first + c, left), activation) * load(second + c, left), left);
  }
};

struct AddNorm {
  i64 rows;
  Strided<float> y, x;
  Strided<const float> h, gated;
  const float *weight, *bias;
  i64 dim, post, centred;
  double epsilon;
  AAN_FIELDS(rows, y, x, h, gated, weight, bias, dim, post, centred, epsilon)

  void run(i64 row) const {
    const AddNorm op = *this;  // a copy, which the stores below cannot alias
    float *stream = op.x[row], *out = op.y[row];
    const float *added = op.h.data && !op.gated.data ? op.h[row] : nullptr;
    if (op.gated.data) add_gated(stream, op.h[row], op.gated[row]);

    // An RMS norm needs only the squares, and so only this pass.
    const float total = sum_over(op.dim, [&](i64 c, i64 left) {
      vf v = load(stream + c, left);
      if (added) store(stream + c, v += load(added + c, left), left);
      return op.centred ? v : v * v;
    });
    if (!op.weight) {
      std::memcpy(out, stream, op.dim * sizeof(float));
      return;
    }
    const float mean = op.centred ? total / op.dim : 0;
    const float squares = !op.centred ? total : sum_over(op.dim, [&](i64 c, i64 left) {
      const vf deviation = fill_from(load(stream + c, left) - mean, left, 0);
      return deviation * deviation;
    });
    const float inverse = 1 / std::sqrt(squares / op.dim + static_cast<float>(op.epsilon));
    for_vectors(op.dim, [&](i64 c, i64 left, int) {
      const vf v = (load(stream + c, left) - mean) * inverse * load(op.weight + c, left) + load(op.bias + c, left);
      store(out + c, v, left);
      if (op.post) store(stream + c, v, left);
    });
  }

  void add_gated(float* stream, const float* logits, const float* halves) const {
    const i64 width = dim;
    for (i64 c = 0, left = width; left > 0; c += kLanes, left -= kLanes) {
      vf v = load(stream + c, left);
      v += sigmoid(load(logits + c, left)) * load(halves + c, left);
      v += sigmoid(load(logits + width + c, left)) * load(halves + width + c, left);
      store(stream + c, v, left);
    }
  }

  // Calls body(first channel, channels left, which of four). Whole vectors go four at a time, with no checks for the end.
  template <class Body>
  static AAN_INLINE void for_vectors(i64 width, Body body) {
    i64 c = 0;
    for (; c + 4 * kLanes <= width; c += 4 * kLanes) AAN_UNROLL for (int i = 0; i < 4; ++i) body(c + i * kLanes, kLanes, i);
    for (; c < width; c += kLanes) body(c, width - c, 0);
  }

  template <class Term>
  static AAN_INLINE float sum_over(i64 width, Term term) {
    vf totals[4] = {};
    for_vectors(width, [&](i64 c, i64 left, int i) { totals[i] += term(c, left); });
    return sum((totals[0] + totals[1]) + (totals[2] + totals[3]));
  }
};

struct Recur {
  i64 rows;
  Strided<float> out;
  Strided<const float> value, forget, rates;
  Strided<float> state;
  RowIndex row_index;
  i64 dim;
  AAN_FIELDS(rows, out, value, forget, rates, state, row_index, dim)

  void run(i64 row) const {
    const float *before = row_index.read[row] < 0 ? nullptr : state[row_index.read[row]], *target = value[row];
    const float *table = rates.data ? rates[row_index.position[row]] : nullptr, *logits = table ? nullptr : forget[row];
    float *after = state[row_index.write[row]], *to = out[row];
    for (i64 c = 0, left = dim; left > 0; c += kLanes, left -= kLanes) {
      const vf old = before ? load(before + c, left) : vf{};
      const vf rate = table ? load(table + c, left) : sigmoid(-load(logits + c, left));
      const vf now = old + rate * (load(target + c, left) - old);
      store(after + c, now, left);
      store(to + c, table ? now : larger(vf{}, now), left);
    }
  }
};

struct GatedRecur {
  i64 rows;
  Strided<float> out;
  Strided<const float> parts;
  const float* lags;
  Strided<float> state;
  RowIndex row_index;
  i64 dim;
  AAN_FIELDS(rows, out, parts, lags, state, row_index, dim)

  void run(i64 row) const {
    const float* before = row_index.read[row] < 0 ? nullptr : state[row_index.read[row]];
    const float *forget = parts[row], *value = forget + dim, *gate = value + dim;
    float *after = state[row_index.write[row]], *to = out[row];
    for (i64 c = 0, left = dim; left > 0; c += kLanes, left -= kLanes) {
      const vf old = before ? load(before + c, left) : vf{};
      const vf now = old + sigmoid(-load(forget + c, left)) * (load(value + c, left) - old);
      store(after + c, now, left);
      const vf lagged = now + load(lags + c, left) * (old - now);
      store(to + c, lagged * 2.0f * sigmoid(load(gate + c, left)), left);
    }
  }
};

struct LogProbabilities {
  i64 rows;
  float* scores;
  Strided<const float> logits;
  const i32* tokens;
  i64 width;
  AAN_FIELDS(rows, scores, logits, tokens, width)

  void run(i64 row) const {
    vf tops = splat(-kInfinity), total = {};
    for (i64 c = 0; c < width; c += kLanes) tops = larger(tops, logits_at(row, c));
    const float top = largest(tops);
    for (i64 c = 0; c < width; c += kLanes) total += exp2((logits_at(row, c) - top) * kLog2e);
    scores[row] = logits[row][tokens[row]] - top - std::log(sum(total));
  }

  AAN_INLINE vf logits_at(i64 row, i64 c) const {
    const i64 left = width - c;
    return fill_from(load(logits[row] + c, left), left, -kInfinity);
  }
};

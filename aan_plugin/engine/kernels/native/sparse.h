// int8 products that skip zeros. After a trained ReLU, all but a few percent of a row's inputs are zero.
//
// Each row takes the sparse way or the dense one by its own count, so its result does not depend on the other rows.

constexpr i64 kStrip = 128;  // outputs; STRIP in __init__.py

// A matrix by inputs. A weight is the product of its level and both of its scales.
struct SparseMatrix {
  const i8* levels;  // strip x input x kStrip
  const float *input_scales, *output_scales, *bias;  // the last two are padded to whole strips
  AAN_FIELDS(levels, input_scales, output_scales, bias)
};

// In place of its levels, a quantised row may list the inputs that are above zero, if they are at most a quarter. Its
// header then has their number after the step. Each is a whole number of steps, in two digits of 7 bits.
struct Listing {
  char* row;
  i64 room;

  Listing(const char* row, i64 inputs) : row(const_cast<char*>(row)), room(round_up(inputs, kRotationBlock) / 4) {}
  i32& count() const { return reinterpret_cast<i32*>(row)[1]; }
  u16* inputs() const { return reinterpret_cast<u16*>(row + kHeader); }
  char* high_digits() const { return row + kHeader + 2 * room; }
  char* low_digits() const { return row + kHeader + 3 * room; }

  static constexpr i32 kDense = -1, kBase = 128;
};

// Lists each row that can be, and otherwise quantises it.
struct Sparsify {
  i64 rows;
  Quantise dense;
  const float* input_scales;
  AAN_FIELDS(rows, dense, input_scales)

  void run(i64 row) const {
    const Listing listing(dense.out[row], dense.inputs);
    auto* found = static_cast<u16*>(__builtin_alloca((listing.room + 64 + kLanes) * sizeof(u16)));
    const i64 count = find(found, dense.x[row], listing.room);
    const bool is_listed = count <= listing.room && list(listing, found, count, dense.x[row]);
    listing.count() = is_listed ? count : Listing::kDense;
    if (!is_listed) dense.run(row);
  }

  // The inputs that are not zero. It gives up once they are more than `room`.
  i64 find(u16* found, const float* x, i64 room) const {
    const i64 inputs = dense.inputs;
    if (inputs > 1 << 16) return room + 1;
    i64 count = 0;
    for (i64 start = 0; start < inputs && count <= room; start += 64) {
      u64 zeros = 0;  // a NaN is not among them
      AAN_UNROLL for (i64 i = 0; i < 64; i += kLanes) {
        const vf v = start + i < inputs ? load(x + start + i, inputs - start - i) : vf{};
        zeros |= u64{at_least(vf{}, magnitude(v))} << i;
      }
      // Eight at a time whether they are there or not, which spares branches that no CPU could predict.
      u64 rest = ~zeros;
      u16* to = found + count;
      count += __builtin_popcountll(rest);
      do {
        AAN_UNROLL for (int i = 0; i < 8; ++i, rest &= rest - 1) *to++ = start + __builtin_ctzll(rest | u64{1} << 63);
      } while (rest);
    }
    return count;
  }

  // False if one of them is negative or not finite.
  bool list(const Listing& listing, u16* found, i64 count, const float* x) const {
    const i64 padded = round_up(count, kLanes);
    auto* values = static_cast<float*>(__builtin_alloca((count + kLanes) * sizeof(float)));
    for (i64 i = 0; i < count; ++i) values[i] = x[found[i]] * input_scales[found[i]];
    store(values + count, vf{});
    write(found + count, vhalf{});
    vf tops = {};
    for (i64 i = 0; i < padded; i += kLanes) {
      const vf v = load(values + i);
      if ((at_least(v, vf{}) & at_least(splat(1e38f), v)) != (1u << kLanes) - 1) return false;
      tops = larger(tops, v);
    }
    const float step = std::max(largest(tops) / (Listing::kBase * Listing::kBase - 1), 1e-30f), inverse = 1 / step;
    write(listing.row, step);
    for (i64 i = 0; i < padded; i += kLanes) {
      const vi steps = nearest(load(values + i) * inverse);
      write(listing.inputs() + i, read<vhalf>(found + i));
      write(listing.high_digits() + i, low_bytes(steps >> 7));
      write(listing.low_digits() + i, low_bytes(steps & (Listing::kBase - 1)));
    }
    return true;
  }
};

struct SparseLinear {
  Linear dense;  // without an activation
  SparseMatrix matrix;
  AAN_FIELDS(dense, matrix)

  static constexpr i64 kRowsAtOnce = 8;
  static constexpr i64 kRowsAhead = 3;  // one row's work is too short to cover a fetch from main memory
  static constexpr i64 kPart = kRegisters / 16 * sizeof(vi);  // outputs whose sums the registers hold

  Listing listing(i64 row) const { return {dense.x[row], dense.matrix.inputs}; }
  bool is_dense(i64 row) const { return listing(row).count() == Listing::kDense; }
  i64 strips() const { return ceil_div(dense.matrix.outputs, kStrip); }

  // The weights of one strip that one row needs.
  struct Needs {
    const i8* levels;
    const u16* inputs;
    i64 count;

    AAN_INLINE void fetch(i64 first, i64 end) const {
      for (i64 i = first; i < end; ++i) prefetch_span(levels + inputs[i] * kStrip, kStrip);
    }
  };

  // A dense row has none, and nor has a strip past the last.
  Needs needs(i64 row, i64 strip) const {
    if (is_dense(row) || strip >= strips()) return {};
    return {matrix.levels + strip * dense.matrix.inputs * kStrip, listing(row).inputs(), listing(row).count()};
  }

  void run(Context& context) const {
    const i64 rows = context.in_use(dense.rows), blocks = ceil_div(rows, kRowsAtOnce);
    i64 dense_rows = 0;
    for (i64 row = 0; row < rows; ++row) dense_rows += is_dense(row);
    if (dense_rows == rows) return dense.run(context);
    if (dense_rows) multiply_dense_rows(context, rows, dense_rows);
    // A thread's tasks are neighbours, so it keeps to few strips, which stay in its cache.
    context.pool.run(strips() * blocks, [&](i64 task, int) {
      const i64 first = task % blocks * kRowsAtOnce;
      for (i64 row = first; row < std::min(rows, first + kRowsAtOnce); ++row)
        if (!is_dense(row)) multiply(row, task / blocks, rows);
    });
  }

  // Brings them together first, to fill the tiles.
  void multiply_dense_rows(Context& context, i64 rows, i64 count) const {
    const i64 row_bytes = dense.x.stride, outputs = dense.matrix.outputs;
    char* gathered = context.scratch.reserve(count * (row_bytes + outputs * sizeof(float)));
    const Strided<float> results = {reinterpret_cast<float*>(gathered + count * row_bytes), outputs};
    for (i64 row = 0, i = 0; row < rows; ++row)
      if (is_dense(row)) std::memcpy(gathered + i++ * row_bytes, dense.x[row], row_bytes);
    Linear{results, {gathered, row_bytes}, count, dense.matrix, kLinear}.run(context);
    for (i64 row = 0, i = 0; row < rows; ++row)
      if (is_dense(row)) std::copy_n(results[i++], outputs, dense.out[row]);
  }

  // Meanwhile it fetches the weights of a later row, which may be one of the next strip.
  void multiply(i64 row, i64 strip, i64 rows) const {
    const i64 ahead = std::min(kRowsAhead, rows);
    const Needs own = needs(row, strip), coming = needs((row + ahead) % rows, strip + (row + ahead) / rows);
    if (!strip && row < ahead) own.fetch(0, own.count);
    const i64 fetched = std::min(own.count, coming.count);
    for (i64 part = 0; part < kStrip; part += kPart) {
      float sums[kPart];
      add_up(sums, own.levels + part, listing(row), coming, part ? 0 : fetched);
      put(row, strip * kStrip + part, sums);
    }
    coming.fetch(fetched, coming.count);
  }

  static AAN_NOINLINE void add_up(float* sums, const i8* levels, Listing own, Needs coming, i64 fetched) {
    constexpr int kVectors = kPart / kLanes;
    vi high[kVectors], low[kVectors];
    AAN_UNROLL for (int v = 0; v < kVectors; ++v) high[v] = low[v] = vi{};
    for (i64 i = 0, count = own.count(); i < count; i += 4) {
      if (i < fetched) coming.fetch(i, i + 4);
      const vi high_digits = (vi)broadcast(own.high_digits() + i), low_digits = (vi)broadcast(own.low_digits() + i);
      const i8* weights[4];
      AAN_UNROLL for (int k = 0; k < 4; ++k) weights[k] = levels + own.inputs()[i + k] * kStrip;
      AAN_UNROLL for (int v = 0; v < kVectors; v += 4) {
        vi words[4];
        AAN_UNROLL for (int k = 0; k < 4; ++k) words[k] = read<vi>(weights[k] + v * kLanes);
        transpose(words);
        AAN_UNROLL for (int k = 0; k < 4; ++k) {
          add_words(high[v + k], high_digits, words[k]);
          add_words(low[v + k], low_digits, words[k]);
        }
      }
    }
    AAN_UNROLL for (int v = 0; v < kVectors; ++v) {
      const vf total = to_float(high[v]) * float{Listing::kBase} + to_float(low[v]);
      AAN_UNROLL for (int q = 0; q < kLanes / 4; ++q)
        write(sums + v / 4 * 4 * kLanes + 16 * q + v % 4 * 4, quarter(total, q));
    }
  }

  // From a vector of outputs for each of four inputs, to words of four inputs. Of each 16 outputs, vector k gets four
  // from 4 k on.
  static AAN_INLINE void transpose(vi* words) {
    zip_bytes(words[0], words[1]);
    zip_bytes(words[2], words[3]);
    zip_halves(words[0], words[2]);
    zip_halves(words[1], words[3]);
    const vi second = words[2];
    words[2] = words[1], words[1] = second;
  }

  AAN_INLINE void put(i64 row, i64 first, const float* sums) const {
    const i64 outputs = dense.matrix.outputs;
    const float step = read<float>(dense.x[row]);
    for (i64 at = first; at < std::min(outputs, first + kPart); at += kLanes) {
      const vf product = load(sums + at - first) * step * load(matrix.output_scales + at);
      store(dense.out[row] + at, product + load(matrix.bias + at), outputs - at);
    }
  }
};

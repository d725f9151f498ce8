// Draws each row's next token from its logits. The vocabulary is never sorted: top-k and top-p are a floor on the
// logits, and a block of them whose maximum is below a floor is not read again.

// The logits of each row's shortlist, in bits.
struct ListedLogits {
  ListedCandidates listed;
  Strided<float> logits;
  AAN_FIELDS(listed, logits)

  void run(Context& context) const {
    const i64 rows = listed.out.rows(), threads = context.pool.threads(), size = listed.size;
    const i64 part = round_up(ceil_div(size, threads), 16), per_thread = round_up(rows, 16);
    const Strided<i32> cursors = {reinterpret_cast<i32*>(context.scratch.floats(threads * per_thread)), per_thread};
    context.pool.run(ceil_div(size, part), [&](i64 i, int thread) {
      listed.multiply(logits, cursors[thread], rows, i * part, std::min(size, (i + 1) * part));
    });
  }
};

// One row's logits, in bits and in whole blocks. A piece's mass is relative to that of the best.
class Sampler {
 public:
  static constexpr i64 kBlock = 128;
  static constexpr float kDepth = 64;  // bits below the best; what lies deeper has no chance that a float can hold

  static i64 scratch_floats(i64 blocks) { return round_up(blocks * (kBlock + 2), 16); }

  Sampler(const float* logits, i64 blocks, float* scratch)
      : logits_(logits), blocks_(blocks), maxima_(scratch), masses_(scratch + blocks), band_(scratch + 2 * blocks) {
    for (i64 block = 0; block < blocks; ++block) {
      vf tops = splat(-kInfinity);
      AAN_UNROLL for (i64 i = 0; i < kBlock; i += kLanes) tops = larger(tops, load(logits + block * kBlock + i));
      maxima_[block] = largest(tops);
      top_ = std::max(top_, maxima_[block]);
    }
  }

  float top() const { return top_; }

  // The highest floor that keeps `count` pieces, or that much mass. One of the two is infinite.
  float floor_for(double count, double mass) const {
    const auto suffices = [&](const Kept& kept) { return kept.count >= count || kept.mass >= mass; };
    Kept few = {kInfinity, 0, 0}, enough = keep(top_ - 2);
    for (float depth = 4; !suffices(enough); depth *= 2) {
      if (depth > kDepth) return enough.floor;
      few = enough, enough = keep(top_ - depth);
    }
    while (enough.count - few.count > kMostSorted) {
      const float ceiling = std::min(few.floor, top_), middle = (enough.floor + ceiling) / 2;
      if (middle <= enough.floor || middle >= ceiling) break;
      const Kept kept = keep(middle);
      (suffices(kept) ? enough : few) = kept;
    }
    const i64 size = gather(enough.floor, few.floor);
    std::sort(band_, band_ + size);
    for (i64 i = size - 1; i > 0; --i) {
      few.count += 1, few.mass += std::exp2(band_[i] - top_);
      if (suffices(few)) return band_[i];
    }
    return enough.floor;
  }

  // The first column at which the running mass of those that reach the floor passes this share of their whole.
  i32 draw(float floor, float share) const {
    double left = share * keep(floor).mass;
    const i64 block = passing(masses_, blocks_, left);
    for (i64 i = 0; i < kBlock; i += kLanes) store(band_ + i, mass_of(load(logits_ + block * kBlock + i), floor));
    return block * kBlock + passing(band_, kBlock, left);
  }

 private:
  static constexpr i64 kMostSorted = 64;

  struct Kept {
    float floor;
    double count, mass;
  };

  AAN_INLINE vf mass_of(vf x, float floor) const { return x >= splat(floor) ? exp2(x - top_) : vf{}; }

  // It also notes each block's mass.
  Kept keep(float floor) const {
    vi counts = {};
    double total = 0;
    for (i64 block = 0; block < blocks_; ++block) {
      masses_[block] = 0;
      if (maxima_[block] < floor) continue;
      vf mass = {};
      for (i64 i = 0; i < kBlock; i += kLanes) {
        const vf x = load(logits_ + block * kBlock + i);
        mass += mass_of(x, floor);
        counts -= x >= splat(floor);
      }
      total += masses_[block] = sum(mass);
    }
    return {floor, sum(to_float(counts)), total};
  }

  // Copies the logits from `low` up to but not `high`, and returns their number.
  i64 gather(float low, float high) const {
    i64 size = 0;
    for (i64 block = 0; block < blocks_; ++block) {
      for (i64 at = block * kBlock; maxima_[block] >= low && at < (block + 1) * kBlock; at += kLanes) {
        const vf x = load(logits_ + at);
        for (unsigned lanes = at_least(x, splat(low)) & ~at_least(x, splat(high)); lanes; lanes &= lanes - 1)
          band_[size++] = logits_[at + __builtin_ctz(lanes)];
      }
    }
    return size;
  }

  // Takes masses from `left` until one is more than it. If rounding leaves none that is, the last stands in.
  static i64 passing(const float* masses, i64 size, double& left) {
    i64 last = size - 1;
    while (last > 0 && !(masses[last] > 0)) --last;
    for (i64 i = 0; i < last; left -= masses[i++])
      if (masses[i] > left) return i;
    return last;
  }

  const float* logits_;
  i64 blocks_;
  float *maxima_, *masses_, *band_, top_ = -kInfinity;
};

struct Draw {
  CandidateRows out;
  Strided<float> logits;   // with room for whole blocks; they are changed
  Strided<const i32> ids;  // slot x columns, if the logits are those of ListedLogits
  const float* uniforms;   // slot x position
  i64 columns, topk;
  double topp;
  AAN_FIELDS(out, logits, ids, uniforms, columns, topk, topp)

  i64 blocks() const { return ceil_div(columns, Sampler::kBlock); }

  void run(Context& context) const {
    const i64 per_thread = Sampler::scratch_floats(blocks());
    float* scratch = context.scratch.floats(context.pool.threads() * per_thread);
    context.pool.run(out.rows(), [&](i64 row, int thread) { sample(row, scratch + thread * per_thread); });
  }

  void sample(i64 row, float* scratch) const {
    const SearchState& search = out.search;
    const i64 slot = out.row_index.slot[row], step = out.row_index.position[row], places = search.window + 2;
    const i32* list = ids.data ? ids[slot] : nullptr;
    float* own = logits[row];
    const float log_total = log_sum(own, list ? 1 : out.to_bits()), unk = own[kUnk];

    i32 column = out.is_forced(row) ? search.prefix(slot) : kEos;
    if (!out.is_forced(row) && step < search.status[slot].limit && std::isfinite(log_total)) {
      own[kPad] = -kInfinity;
      own[kUnk] -= static_cast<float>(search.unkpen) * kLog2e;
      if (step < search.min_len && search.prefix(slot) == SearchState::kNoPrefix) own[kEos] = -kInfinity;
      if (search.no_repeat_ngram_size) ban_repeats(row, own, list);
      column = draw(Sampler(own, blocks(), scratch), log_total, uniforms[slot * search.positions + step]);
    }

    std::fill_n(out.scores + row * places, places, -kInfinity);
    std::fill_n(out.tokens + row * places, places, kPad);
    const i64 place = (row + 1) * places - (column == kEos ? 2 : 1);
    out.scores[place] = ((column == kUnk ? unk : own[column]) - log_total) * kLn2;
    out.tokens[place] = list ? list[column] : column;
  }

  // PAD, whose logit is -inf, if nothing is allowed.
  i32 draw(const Sampler& sampler, float log_total, float share) const {
    if (!std::isfinite(sampler.top())) return kPad;
    if (topk) return sampler.draw(sampler.floor_for(topk, kInfinity), share);
    if (topp >= 1) return sampler.draw(sampler.top() - Sampler::kDepth, share);
    return sampler.draw(sampler.floor_for(kInfinity, topp * std::exp2(double{log_total} - sampler.top())), share);
  }

  // It also scales the logits, and fills up their last block.
  float log_sum(float* own, float to_bits) const {
    const i64 padded = blocks() * Sampler::kBlock;
    vf tops = splat(-kInfinity), total = {};
    for (i64 at = 0; at < padded; at += kLanes) {
      const vf x = fill_from(load(own + at) * to_bits, columns - at, -kInfinity);
      store(own + at, x);
      tops = larger(tops, x);
    }
    const float top = largest(tops);
    for (i64 at = 0; at < padded; at += kLanes) total += exp2(load(own + at) - top);
    return top + std::log2(sum(total));
  }

  void ban_repeats(i64 row, float* own, const i32* list) const {
    const SearchState& search = out.search;
    const i32* cells = search.lineage + out.row_index.write[row] * search.positions;
    const i64 step = out.row_index.position[row], ngram = search.no_repeat_ngram_size;
    for (i64 at = ngram - 1; at <= step; ++at) {
      const i32 token = search.tokens[cells[at]];
      bool same = token != kEos;
      for (i64 back = 1; same && back < ngram; ++back)
        same = search.tokens[cells[at - back]] == search.tokens[cells[step + 1 - back]];
      if (!same) continue;
      const i64 column = list ? std::find(list, list + columns, token) - list : token;
      if (column < columns) own[column] = -kInfinity;
    }
  }
};

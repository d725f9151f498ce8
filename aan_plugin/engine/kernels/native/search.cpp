// The beam search's bookkeeping. ../contract.py says what each kernel does.
#include "core.h"

namespace aan {
namespace {

struct Locate {
  SearchState search;
  RowIndex row_index;
  Segment* segments;
  i64 width;
  AAN_FIELDS(search, row_index, segments, width)

  void run(Context&) const {
    const i64 beam = search.beam, positions = search.positions;
    for (i64 i = 0; i < width; ++i) {
      const i64 slot = search.active[i], step = search.status[slot].step, half = 2 * slot + step % 2;
      segments[i].first_query = i * beam;
      segments[i].queries = beam;
      segments[i].first_key = slot * search.source;
      segments[i].keys = search.status[slot].source_length;
      for (i64 k = 0; k < beam; ++k) {
        const i64 row = i * beam + k, cell = (slot * positions + step) * beam + k;
        const i64 read = step ? (half ^ 1) * beam + search.parents[cell] : -1, write = half * beam + k;
        row_index.token[row] = search.tokens[cell];
        row_index.position[row] = step;
        row_index.read[row] = read;
        row_index.write[row] = write;
        if (!search.lineage) continue;
        if (step) std::copy_n(search.lineage + read * positions, step, search.lineage + write * positions);
        search.lineage[write * positions + step] = cell;
      }
    }
  }
};

struct Advance {
  SearchState search;
  const float* scores;
  const i32* tokens;
  i64 width;
  AAN_FIELDS(search, scores, tokens, width)

  struct Choice {
    float total;
    i32 index;
    bool operator<(const Choice& other) const { return total != other.total ? total > other.total : index < other.index; }
  };

  i64 per_beam() const { return search.window + 2; }

  void run(Context& context) const {
    auto* choices = reinterpret_cast<Choice*>(context.scratch.reserve(search.beam * per_beam() * sizeof(Choice)));
    for (i64 i = 0; i < width; ++i) {
      if (search.status[search.active[i]].done) continue;
      rank(i, choices);
      choose(i, choices);
      context.sentence_ended |= search.status[search.active[i]].done;
    }
  }

  // At most `beam` of the choices end a hypothesis, so the best 2 * beam are all that can matter.
  void rank(i64 i, Choice* choices) const {
    const i64 slot = search.active[i], beam = search.beam, n = per_beam();
    const Status& status = search.status[slot];
    const bool is_forced = search.is_forced(slot);
    const bool may_end = status.step >= search.min_len || search.prefix(slot) != SearchState::kNoPrefix;
    for (i64 k = 0; k < beam; ++k) {
      for (i64 j = 0; j < n; ++j) {
        const i64 at = (i * beam + k) * n + j;
        float total = scores[at] - (tokens[at] == kUnk ? static_cast<float>(search.unkpen) : 0);
        if (is_forced && search.free_prefix) total = 0;
        total += search.scores[(slot * search.positions + status.step) * beam + k];
        const bool allowed = is_forced ? j == n - 1 : j == n - 2 ? may_end : status.step < status.limit;
        choices[k * n + j] = {allowed && !std::isnan(total) ? total : -kInfinity, static_cast<i32>(k * n + j)};
      }
    }
    std::partial_sort(choices, choices + 2 * beam, choices + beam * n);
  }

  void choose(i64 i, const Choice* choices) const {
    const i64 slot = search.active[i], beam = search.beam, n = per_beam();
    Status& status = search.status[slot];
    const i64 next = (slot * search.positions + status.step + 1) * beam;
    const bool at_limit = status.step >= status.limit;
    for (i64 rank = 0, going_on = 0; rank < 2 * beam; ++rank) {
      const auto [total, index] = choices[rank];
      if (index % n == n - 2) {
        if (rank < search.window && total > -kInfinity) keep(slot, index / n, total);
      } else if (going_on < beam && !at_limit) {
        search.tokens[next + going_on] = tokens[i * beam * n + index];
        search.parents[next + going_on] = index / n;
        search.scores[next + going_on++] = total;
      }
    }
    status.done = at_limit || (status.kept == beam && !(search.paper_rule && can_improve(slot, search.scores[next])));
    status.step += !status.done;
  }

  i64 worst(i64 slot) const {
    i64 found = slot * search.beam;
    for (i64 j = found + 1; j < (slot + 1) * search.beam; ++j)
      if (search.kept_scores[2 * j + 1] < search.kept_scores[2 * found + 1]) found = j;
    return found;
  }

  void keep(i64 slot, i32 parent, float total) const {
    Status& status = search.status[slot];
    const float normalised = total / search.penalties[status.step];
    const bool has_room = status.kept < search.beam;
    const i64 place = has_room ? slot * search.beam + status.kept++ : worst(slot);
    if (!has_room && !(search.paper_rule && normalised > search.kept_scores[2 * place + 1])) return;
    search.kept_at[2 * place] = status.step;
    search.kept_at[2 * place + 1] = parent;
    search.kept_scores[2 * place] = total;
    search.kept_scores[2 * place + 1] = normalised;
  }

  bool can_improve(i64 slot, float best_live) const {
    const Status& status = search.status[slot];
    const float bound = std::max(best_live / search.penalties[status.limit], best_live / search.penalties[status.step + 1]);
    return search.kept_scores[2 * worst(slot) + 1] < bound;
  }
};

struct Backtrack {
  SearchState search;
  i32* tokens;
  float* sums;
  const i32* slots;
  i64 count, length;
  AAN_FIELDS(search, tokens, sums, slots, count, length)

  void run(Context&) const {
    for (i64 i = 0; i < count; ++i) {
      const i64 slot = slots[i];
      for (i64 j = 0; j < search.status[slot].kept; ++j) {
        const i64 place = slot * search.beam + j, out = (i * search.beam + j) * length, end = search.kept_at[2 * place];
        tokens[out + end] = kEos;
        sums[out + end] = search.kept_scores[2 * place];
        for (i64 at = end, beam = search.kept_at[2 * place + 1]; at > 0; --at) {
          const i64 cell = (slot * search.positions + at) * search.beam + beam;
          tokens[out + at - 1] = search.tokens[cell];
          sums[out + at - 1] = search.scores[cell];
          beam = search.parents[cell];
        }
      }
    }
  }
};

}  // namespace

const Kernel kSearchKernels[] = {
    whole_kernel<Locate>("locate"), whole_kernel<Advance>("advance"), whole_kernel<Backtrack>("backtrack"), {}};

}  // namespace aan

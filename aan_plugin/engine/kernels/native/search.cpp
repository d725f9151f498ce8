// The beam search's bookkeeping. ../contract.py says what each kernel does.
#include "core.h"

namespace aan {
namespace {

struct UseRows {
  const Segment* segments;
  i64 count;
  AAN_FIELDS(segments, count)

  void run(Context& context) const { context.live_rows = rows_in(segments, count); }
};

struct Locate {
  SearchState search;
  RowIndex row_index;
  Segment* segments;
  i64 width, room, idle;
  AAN_FIELDS(search, row_index, segments, width, room, idle)

  void run(Context& context) const {
    i64 wanted = 0, row = 0;
    for (i64 i = 0; i < width; ++i) {
      const i64 slot = search.active[i];
      const Status& status = search.status[slot];
      const i32 live = status.done ? 0 : status.live;
      wanted += live;
      const i32 count = wanted <= room ? live : 0;
      segments[i] = {count ? static_cast<i32>(row) : 0, count, static_cast<i32>(slot * search.source), status.source_length};
      for (i64 k = 0; k < count; ++k) place(row++, slot, k);
    }
    context.live_rows = row;
    while (row < room) place(row++, idle, 0);
  }

  void place(i64 row, i64 slot, i64 k) const {
    const i64 beam = search.beam, positions = search.positions, step = search.status[slot].step;
    const i64 half = 2 * slot + step % 2, cell = (slot * positions + step) * beam + k;
    const i64 read = step ? (half ^ 1) * beam + search.parents[cell] : -1, write = half * beam + k;
    row_index.slot[row] = slot;
    row_index.token[row] = search.tokens[cell];
    row_index.position[row] = step;
    row_index.read[row] = read;
    row_index.write[row] = write;
    if (!search.lineage) return;
    if (step) std::copy_n(search.lineage + read * positions, step, search.lineage + write * positions);
    search.lineage[write * positions + step] = cell;
  }
};

struct Advance {
  SearchState search;
  const float* scores;
  const i32* tokens;
  const Segment* segments;
  i64 width;
  AAN_FIELDS(search, scores, tokens, segments, width)

  struct Choice {
    float total;
    i32 index;
    bool operator<(const Choice& other) const { return total != other.total ? total > other.total : index < other.index; }
  };

  i64 per_beam() const { return search.window + 2; }

  void run(Context& context) const {
    auto* choices = reinterpret_cast<Choice*>(context.scratch.reserve(search.beam * per_beam() * sizeof(Choice)));
    for (i64 i = 0; i < width; ++i) {
      if (!segments[i].queries) continue;
      const i64 ranked = rank(i, choices);
      choose(i, choices, ranked);
      context.sentence_ended |= search.status[search.active[i]].done;
    }
  }

  // Sorts the choices that can matter to the front, and returns their number. At most `beam` of them end a hypothesis,
  // so that is at most 2 * beam.
  i64 rank(i64 i, Choice* choices) const {
    const i64 slot = search.active[i], beam = search.beam, n = per_beam();
    const Status& status = search.status[slot];
    const bool is_forced = search.is_forced(slot);
    const bool may_end = status.step >= search.min_len || search.prefix(slot) != SearchState::kNoPrefix;
    i64 count = 0;
    for (i64 k = 0; k < segments[i].queries; ++k) {
      for (i64 j = 0; j < n; ++j) {
        const i64 at = (segments[i].first_query + k) * n + j;
        float total = scores[at] - (tokens[at] == kUnk ? static_cast<float>(search.unkpen) : 0);
        if (is_forced && search.free_prefix && total > -kInfinity) total = 0;
        total += search.scores[(slot * search.positions + status.step) * beam + k];
        const bool allowed = is_forced ? j == n - 1 : j == n - 2 ? may_end : status.step < status.limit;
        if (allowed && total > -kInfinity) choices[count++] = {total, static_cast<i32>(k * n + j)};
      }
    }
    i64 ranked = std::min(count, 2 * beam);
    std::partial_sort(choices, choices + ranked, choices + count);
    while (ranked && choices[ranked - 1].total < floor(slot, choices[0].total)) --ranked;
    return ranked;
  }

  // The least sum that the threshold lets through.
  float floor(i64 slot, float best) const {
    const Status& status = search.status[slot];
    for (i64 j = slot * search.beam; j < slot * search.beam + status.kept; ++j)
      best = std::max(best, search.kept_scores[2 * j + 1] * search.penalties[status.step]);
    return best - static_cast<float>(search.threshold);
  }

  void choose(i64 i, const Choice* choices, i64 ranked) const {
    const i64 slot = search.active[i], beam = search.beam, n = per_beam();
    Status& status = search.status[slot];
    const i64 next = (slot * search.positions + status.step + 1) * beam;
    status.live = 0;
    for (i64 rank = 0, going_on = 0; rank < ranked; ++rank) {
      const auto [total, index] = choices[rank];
      if (index % n == n - 2) {
        if (rank < search.window) keep(slot, index / n, total);
      } else if (going_on++ < beam && status.step < status.limit) {
        search.tokens[next + status.live] = tokens[segments[i].first_query * n + index];
        search.parents[next + status.live] = index / n;
        search.scores[next + status.live] = total;
        status.live += !repeats_a_better_beam(slot, status.live);
      }
    }
    status.done = !status.live || (status.kept == beam && !(search.paper_rule && can_improve(slot, search.scores[next])));
    status.step += !status.done;
  }

  // Whether beam k of the next step has the same last `recombine` tokens as one before it.
  bool repeats_a_better_beam(i64 slot, i64 k) const {
    const i64 position = search.status[slot].step + 1;
    if (!search.recombine || position < search.recombine) return false;
    for (i64 better = 0; better < k; ++better) {
      i64 same = 0;
      for (i64 a = k, b = better; same < search.recombine; ++same) {
        const i64 cells = (slot * search.positions + position - same) * search.beam;
        if (search.tokens[cells + a] != search.tokens[cells + b]) break;
        a = search.parents[cells + a], b = search.parents[cells + b];
      }
      if (same == search.recombine) return true;
    }
    return false;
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
    whole_kernel<UseRows>("use_rows"),
    whole_kernel<Locate>("locate"),
    whole_kernel<Advance>("advance"),
    whole_kernel<Backtrack>("backtrack"),
    {},
};

}  // namespace aan

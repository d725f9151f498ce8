// The beam search's bookkeeping. ../reference_search.py defines what each kernel does.
#include "core.h"

namespace aan {
namespace {

struct Locate {
  Board board;
  Where rows;
  i32* segments;
  i64 width;

  void run(Context&) const {
    const i64 beam = board.beam, positions = board.positions;
    for (i64 i = 0; i < width; ++i) {
      const i64 slot = board.active[i], step = board.status[slot].step, half = 2 * slot + step % 2;
      const i64 segment[] = {i * beam, beam, slot * board.source, board.status[slot].source_length};
      std::copy_n(segment, 4, segments + 4 * i);
      for (i64 k = 0; k < beam; ++k) {
        const i64 row = i * beam + k, cell = (slot * positions + step) * beam + k;
        const i64 read = step ? (half ^ 1) * beam + board.parents[cell] : -1, write = half * beam + k;
        rows.token[row] = board.tokens[cell];
        rows.position[row] = step;
        rows.read[row] = read;
        rows.write[row] = write;
        if (!board.lineage) continue;
        if (step) std::copy_n(board.lineage + read * positions, step, board.lineage + write * positions);
        board.lineage[write * positions + step] = cell;
      }
    }
  }
};

struct Advance {
  Board board;
  const float* scores;
  const i32* tokens;
  i64 width;

  struct Choice {
    float total;
    i32 index;
    bool operator<(const Choice& other) const { return total != other.total ? total > other.total : index < other.index; }
  };

  i64 per_beam() const { return board.window + 2; }

  void run(Context& context) const {
    auto* choices = reinterpret_cast<Choice*>(context.scratch.reserve(board.beam * per_beam() * sizeof(Choice)));
    for (i64 i = 0; i < width; ++i) {
      if (board.status[board.active[i]].done) continue;
      rank(i, choices);
      choose(i, choices);
      context.sentence_ended |= board.status[board.active[i]].done;
    }
  }

  // At most `beam` of the choices end a hypothesis, so the best 2 * beam are all that can matter.
  void rank(i64 i, Choice* choices) const {
    const i64 slot = board.active[i], beam = board.beam, n = per_beam();
    const Status& status = board.status[slot];
    for (i64 k = 0; k < beam; ++k) {
      for (i64 j = 0; j < n; ++j) {
        float total = scores[(i * beam + k) * n + j] - (j == n - 1 ? static_cast<float>(board.unkpen) : 0);
        total += board.scores[(slot * board.positions + status.step) * beam + k];
        const bool allowed = j == n - 2 ? status.step >= board.min_len : status.step < status.limit;
        choices[k * n + j] = {allowed && !std::isnan(total) ? total : -kInfinity, static_cast<i32>(k * n + j)};
      }
    }
    std::partial_sort(choices, choices + 2 * beam, choices + beam * n);
  }

  void choose(i64 i, const Choice* choices) const {
    const i64 slot = board.active[i], beam = board.beam, n = per_beam();
    Status& status = board.status[slot];
    const i64 next = (slot * board.positions + status.step + 1) * beam;
    const bool at_limit = status.step >= status.limit;
    for (i64 rank = 0, going_on = 0; rank < 2 * beam; ++rank) {
      const auto [total, index] = choices[rank];
      if (index % n == n - 2) {
        if (rank < board.window && total > -kInfinity) keep(slot, index / n, total);
      } else if (going_on < beam && !at_limit) {
        board.tokens[next + going_on] = tokens[i * beam * n + index];
        board.parents[next + going_on] = index / n;
        board.scores[next + going_on++] = total;
      }
    }
    status.done = at_limit || (status.kept == beam && !(board.paper_rule && can_improve(slot, board.scores[next])));
    status.step += !status.done;
  }

  i64 worst(i64 slot) const {
    i64 found = slot * board.beam;
    for (i64 j = found + 1; j < (slot + 1) * board.beam; ++j)
      if (board.kept_scores[2 * j + 1] < board.kept_scores[2 * found + 1]) found = j;
    return found;
  }

  void keep(i64 slot, i32 parent, float total) const {
    Status& status = board.status[slot];
    const float normalised = total / board.penalties[status.step];
    const bool has_room = status.kept < board.beam;
    const i64 place = has_room ? slot * board.beam + status.kept++ : worst(slot);
    if (!has_room && !(board.paper_rule && normalised > board.kept_scores[2 * place + 1])) return;
    board.kept_at[2 * place] = status.step;
    board.kept_at[2 * place + 1] = parent;
    board.kept_scores[2 * place] = total;
    board.kept_scores[2 * place + 1] = normalised;
  }

  bool can_improve(i64 slot, float best_live) const {
    const Status& status = board.status[slot];
    const float bound = std::max(best_live / board.penalties[status.limit], best_live / board.penalties[status.step + 1]);
    return board.kept_scores[2 * worst(slot) + 1] < bound;
  }
};

struct Backtrack {
  Board board;
  i32* tokens;
  float* sums;
  const i32* slots;
  i64 count, length;

  void run(Context&) const {
    for (i64 i = 0; i < count; ++i) {
      const i64 slot = slots[i];
      for (i64 j = 0; j < board.status[slot].kept; ++j) {
        const i64 place = slot * board.beam + j, out = (i * board.beam + j) * length, end = board.kept_at[2 * place];
        tokens[out + end] = kEos;
        sums[out + end] = board.kept_scores[2 * place];
        for (i64 at = end, beam = board.kept_at[2 * place + 1]; at > 0; --at) {
          const i64 cell = (slot * board.positions + at) * board.beam + beam;
          tokens[out + at - 1] = board.tokens[cell];
          sums[out + at - 1] = board.scores[cell];
          beam = board.parents[cell];
        }
      }
    }
  }
};

}  // namespace

const Kernel kSearchKernels[] = {
    whole_kernel<Locate>("locate"), whole_kernel<Advance>("advance"), whole_kernel<Backtrack>("backtrack"), {}};

}  // namespace aan

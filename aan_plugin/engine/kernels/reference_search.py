"""The beam search's kernels in plain torch. They are its specification: the C++ and Triton ones must equal them.

In shapes, S is the number of active slots, K the beam, and W the window (``SearchOptions.window``).
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.search_state import (
    DONE,
    KEPT,
    LIMIT,
    LIVE,
    NO_PREFIX,
    SOURCE_LENGTH,
    STEP,
    RowIndex,
    SearchState,
)
from aan_plugin.engine.spec import EOS, PAD, UNK

# The last two of a row's W + 2 candidates. The spare one is the token that the prefix forces, or else UNK.
_EOS_COLUMN, _SPARE_COLUMN = -2, -1


def locate(rows: RowIndex, segments: Tensor, search: SearchState) -> None:
    beam, active, room = search.beam, search.active[: len(segments)], len(rows.slot)
    counts = torch.where(search.status[active, DONE] == 0, search.status[active, LIVE], 0)  # S
    counts[counts.cumsum(0) > room] = 0

    # A slot's rows attend together to its source.
    segments[:, 0], segments[:, 1] = torch.where(counts > 0, counts.cumsum(0) - counts, 0), counts
    segments[:, 2], segments[:, 3] = active * search.shape.source, search.status[active, SOURCE_LENGTH]

    owner, k = beams_in_use(segments, beam).nonzero(as_tuple=True)
    slot, k = F.pad(active[owner], (0, room - len(k)), value=search.idle), F.pad(k, (0, room - len(k)))
    step = search.status[slot, STEP]

    # A slot writes the half of its state that matches its step's parity, and reads its parents in the other.
    own_half = 2 * slot + step % 2
    rows.slot.copy_(slot)
    rows.token.copy_(search.tokens[slot, step, k])
    rows.position.copy_(step)
    rows.read.copy_(torch.where(step > 0, (own_half ^ 1) * beam + search.parents[slot, step, k], -1))
    rows.write.copy_(own_half * beam + k)

    if search.lineage is not None:  # a row's cells are its parent's, and then its own
        search.lineage[rows.write] = search.lineage[rows.read]
        search.lineage[rows.write, step] = ((slot * search.shape.positions + step) * beam + k).int()


def beams_in_use(segments: Tensor, beam: int) -> Tensor:
    """S x K. Those that are true are the rows, in order."""
    return torch.arange(beam, device=segments.device) < segments[:, 1:2]


def by_slot(of_rows: Tensor, segments: Tensor, beam: int, filler: float) -> Tensor:
    """From rows x N to S x K x N, with ``filler`` for each beam that has no row."""
    in_use = beams_in_use(segments, beam)
    spread = of_rows.new_full((*in_use.shape, of_rows.shape[1]), filler)
    spread[in_use] = of_rows[: int(in_use.sum())]
    return spread


def candidates(
    scores: Tensor, tokens: Tensor, logits: Tensor, ids: Tensor | None, search: SearchState, rows: RowIndex
) -> None:
    """``ids`` (rows x columns) names the columns of the logits where they are a shortlist."""
    options = search.options
    tempered = logits if options.temperature == 1 else logits.float() / options.temperature
    lprobs = tempered.log_softmax(1, dtype=torch.float32)  # bans come after this, and nothing is normalised again
    prefix = search.prefixes[rows.slot, rows.position]
    is_forced = _is_forced(prefix)
    spare = torch.where(is_forced, prefix, UNK)[:, None].long()  # rows x 1
    spare_lprobs = lprobs.gather(1, spare)[:, 0]
    _ban_repeats(lprobs, ids, search, rows)

    # The last two have rules of their own, so they always come along, and do not compete for the W places.
    scores.fill_(-torch.inf)
    tokens.fill_(PAD)
    scores[:, _EOS_COLUMN], tokens[:, _EOS_COLUMN] = lprobs[:, EOS], EOS
    scores[:, _SPARE_COLUMN] = torch.where(is_forced, spare_lprobs, lprobs[:, UNK])
    tokens[:, _SPARE_COLUMN] = (spare if ids is None else ids.gather(1, spare))[:, 0]
    lprobs[:, [PAD, EOS, UNK]] = -torch.inf
    count = min(options.window, lprobs.shape[1])
    scores[:, :count], columns = lprobs.topk(count)
    tokens[:, :count] = columns if ids is None else ids.gather(1, columns)


def draw(
    scores: Tensor, tokens: Tensor, logits: Tensor, ids: Tensor | None, search: SearchState, rows: RowIndex
) -> None:
    """As ``candidates``, for sampling."""
    options, step = search.options, rows.position
    lprobs, prefix = (logits.float() / options.temperature).log_softmax(1), search.prefixes[rows.slot, step]
    ruled = lprobs.double()
    ruled[:, PAD] = -torch.inf
    ruled[:, UNK] -= options.unkpen
    ruled[(step < options.min_len) & (prefix == NO_PREFIX), EOS] = -torch.inf
    _ban_repeats(ruled, ids, search, rows)

    running = ruled.masked_fill(ruled < _floor(ruled, options), -torch.inf).softmax(1).cumsum(1)
    drawn = (running <= search.uniforms[rows.slot, step][:, None] * running[:, -1:]).sum(1)
    is_forced, must_end = _is_forced(prefix), step >= search.status[rows.slot, LIMIT]
    column = torch.where(is_forced, prefix, torch.where(must_end, EOS, drawn))[:, None]  # rows x 1
    is_possible = is_forced | must_end | (ruled.amax(1) > -torch.inf)

    place = torch.where(column == EOS, _EOS_COLUMN, _SPARE_COLUMN) + scores.shape[1]
    scores.fill_(-torch.inf).scatter_(1, place, torch.where(is_possible[:, None], lprobs.gather(1, column), -torch.inf))
    tokens.fill_(PAD).scatter_(1, place, column.int() if ids is None else ids.gather(1, column))


def _floor(lprobs: Tensor, options: SearchOptions) -> Tensor | float:
    """Each row's least log-probability that may be drawn. Top-p keeps the token that crosses p."""
    if options.sampling_topk:
        return lprobs.topk(min(options.sampling_topk, lprobs.shape[1])).values[:, -1:]
    if options.sampling_topp in (None, 1):
        return -torch.inf
    ranked = lprobs.sort(descending=True).values
    return ranked.gather(1, (ranked[:, :-1].exp().cumsum(1) < options.sampling_topp).sum(1, keepdim=True))


def _ban_repeats(lprobs: Tensor, ids: Tensor | None, search: SearchState, rows: RowIndex) -> None:
    if search.options.no_repeat_ngram_size:
        row, column = _repeats(search, rows)
        if ids is not None:  # from tokens to columns; one that is not on the list needs no ban
            listed, column = (ids[row] == column[:, None]).nonzero(as_tuple=True)
            row = row[listed]
        lprobs[row, column] = -torch.inf


def _is_forced(prefix: Tensor) -> Tensor:
    """A PAD leaves its step free, and an EOS is forced by the length limit."""
    return (prefix != NO_PREFIX) & (prefix != PAD) & (prefix != EOS)


def _repeats(search: SearchState, rows: RowIndex) -> tuple[Tensor, Tensor]:
    """The rows and tokens that would complete an n-gram for the second time."""
    assert search.lineage is not None
    n, step = search.options.no_repeat_ngram_size, rows.position[:, None].long()
    history = search.tokens.flatten()[search.lineage[rows.write]]  # rows x positions; position 0 is the start token
    position = torch.arange(history.shape[1], device=history.device)
    # A past token is banned if the n - 1 tokens before it are the row's last n - 1.
    is_banned = (position >= n - 1) & (position <= step)
    for back in range(1, min(n, history.shape[1])):
        recent = history.gather(1, (step + 1 - back).clamp(min=0))
        is_banned &= history.roll(back, 1) == recent
    is_banned &= history != EOS  # as a start token, it does not stop a sentence from ending
    return is_banned.nonzero()[:, 0], history[is_banned]


class _Ranking(NamedTuple):
    """Each slot's K (W + 2) continuations, best first. Ties go to the earlier beam, and then the earlier candidate."""

    total: Tensor
    parent: Tensor
    token: Tensor
    ends: Tensor


def advance(search: SearchState, scores: Tensor, tokens: Tensor, segments: Tensor) -> None:
    beam, has_rows = search.beam, segments[:, 1] > 0
    slot, segments = search.active[: len(segments)][has_rows], segments[has_rows]
    step, limit = search.status[slot, STEP], search.status[slot, LIMIT]
    scores, tokens = by_slot(scores, segments, beam, -torch.inf), by_slot(tokens, segments, beam, PAD)

    ranking = _rank(search, slot, scores, tokens)
    kept = _keep_finished(search, slot, ranking)

    # The best K that do not end are the next step's beams.
    survivors = ranking.ends.byte().argsort(dim=1, stable=True)[:, :beam]
    totals, parents, next_tokens = (x.gather(1, survivors) for x in (ranking.total, ranking.parent, ranking.token))
    if search.options.recombine:
        totals = totals.masked_fill(_repeats_a_better_beam(search, slot, parents, next_tokens), -torch.inf)
        totals, order = totals.sort(dim=1, descending=True, stable=True)
        parents, next_tokens = parents.gather(1, order), next_tokens.gather(1, order)

    done = kept == beam
    if search.options.rule == "paper":
        # A sum can only fall, so the best live one is bounded by its value under the first or the last penalty.
        soonest, latest = (totals[:, 0] / search.penalties[at] for at in (torch.minimum(step + 1, limit), limit))
        done &= search.kept_scores[slot, :, 1].amin(1) >= torch.maximum(soonest, latest)
    live = (totals > -torch.inf).sum(1, dtype=torch.int32)
    done |= (step >= limit) | (live == 0)

    goes_on = ~done
    next_cells = slot[goes_on], step[goes_on] + 1
    search.tokens[next_cells] = next_tokens[goes_on]
    search.parents[next_cells] = parents[goes_on]
    search.scores[next_cells] = totals[goes_on]
    search.status[slot, STEP] = step + goes_on.int()
    search.status[slot, KEPT] = kept
    search.status[slot, LIVE] = live
    search.status[slot, DONE] = done.int()


def _rank(search: SearchState, slot: Tensor, lprobs: Tensor, tokens: Tensor) -> _Ranking:
    """Apply the penalty on UNK, the prefix and the rules of length, add each beam's sum, sort, and prune."""
    step, limit, per_beam = search.status[slot, STEP], search.status[slot, LIMIT], lprobs.shape[2]
    lprobs = torch.where(tokens == UNK, lprobs - search.options.unkpen, lprobs)
    prefix = search.prefixes[slot, step]
    lprobs[_is_forced(prefix), :, :_SPARE_COLUMN] = -torch.inf
    if search.options.free_prefix:
        forced = lprobs[_is_forced(prefix), :, _SPARE_COLUMN]
        lprobs[_is_forced(prefix), :, _SPARE_COLUMN] = torch.where(forced > -torch.inf, 0, forced)
    too_short = (step < search.options.min_len) & (prefix == NO_PREFIX)
    ending = lprobs[:, :, _EOS_COLUMN].masked_fill(too_short[:, None], -torch.inf)
    lprobs[step >= limit] = -torch.inf  # at the limit only EOS is left, at its real score
    lprobs[:, :, _EOS_COLUMN] = ending

    totals = (lprobs + search.scores[slot, step][:, :, None]).flatten(1)  # S x K (W + 2)
    totals, order = totals.masked_fill(totals.isnan(), -torch.inf).sort(dim=1, descending=True, stable=True)
    is_kept = torch.arange(search.beam, device=slot.device) < search.status[slot, KEPT, None]
    best_ended = search.kept_scores[slot, :, 1].masked_fill(~is_kept, -torch.inf).amax(1)
    floor = torch.maximum(totals[:, 0], best_ended * search.penalties[step]) - search.options.threshold
    totals = totals.masked_fill(totals < floor[:, None], -torch.inf)
    parent, column = (order // per_beam).int(), order % per_beam
    return _Ranking(totals, parent, tokens.flatten(1).gather(1, order), column == per_beam + _EOS_COLUMN)


def _repeats_a_better_beam(search: SearchState, slot: Tensor, parents: Tensor, tokens: Tensor) -> Tensor:
    """S x K: whether each of the next step's beams has the same last ``recombine`` tokens as one before it."""
    step, recombine = search.status[slot, STEP], search.options.recombine
    same = (tokens[:, :, None] == tokens[:, None]) & (step + 1 >= recombine)[:, None, None]  # S x K x K
    for back in range(recombine - 1):
        cells = slot[:, None], (step - back).clamp(min=0)[:, None], parents
        tokens, parents = search.tokens[cells], search.parents[cells]
        same &= tokens[:, :, None] == tokens[:, None]
    return same.tril(-1).any(2)


def _keep_finished(search: SearchState, slot: Tensor, ranking: _Ranking) -> Tensor:
    """An EOS among a slot's best W ends a hypothesis. Returns how many each slot then holds.

    fairseq keeps the first K. The paper's rule keeps the best K, so a later one may take the place of the worst.
    """
    step, kept = search.status[slot, STEP], search.status[slot, KEPT]
    finishes = (ranking.ends & (ranking.total > -torch.inf))[:, : search.options.window]  # S x W
    for rank in finishes.any(0).nonzero()[:, 0].tolist():
        total = ranking.total[:, rank]
        normalised = total / search.penalties[step]
        worst, worst_place = search.kept_scores[slot, :, 1].min(1)
        has_room = kept < search.beam
        is_welcome = has_room | (normalised > worst) if search.options.rule == "paper" else has_room
        keep = finishes[:, rank] & is_welcome
        places = slot[keep], torch.where(has_room, kept, worst_place)[keep]
        search.kept_at[places] = torch.stack([step, ranking.parent[:, rank]], 1)[keep]
        search.kept_scores[places] = torch.stack([total, normalised], 1)[keep]
        kept = kept + (keep & has_room).int()
    return kept


def backtrack(tokens: Tensor, sums: Tensor, search: SearchState, slots: Tensor) -> None:
    """Follows every finished hypothesis at once, from its EOS back along its parents."""
    is_kept = torch.arange(search.beam, device=slots.device) < search.status[slots, KEPT, None]  # S x K
    last_step, beam = search.kept_at[slots].unbind(2)
    final_sums = search.kept_scores[slots, :, 0]
    for step in reversed(range(tokens.shape[2])):
        ends_here, ends_later = is_kept & (last_step == step), is_kept & (last_step > step)
        cell = (
            slots[:, None],
            min(step + 1, search.shape.positions - 1),
            beam,
        )  # a step's choice is the next one's input
        tokens[:, :, step] = torch.where(ends_here, EOS, torch.where(ends_later, search.tokens[cell], 0))
        sums[:, :, step] = torch.where(ends_here, final_sums, torch.where(ends_later, search.scores[cell], 0))
        beam = torch.where(ends_later, search.parents[cell], beam)

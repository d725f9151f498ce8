"""The beam search's kernels in plain torch. ``TorchKernels`` says what each is for."""

import torch
from torch import Tensor

from aan_plugin.engine.search_state import DONE, KEPT, LIMIT, SOURCE_LENGTH, STEP, RowIndex, SearchState
from aan_plugin.engine.spec import EOS, PAD, UNK


def locate(rows: RowIndex, segments: Tensor, search: SearchState) -> None:
    slot, beam = search.active[: len(segments)], search.beam
    step, k = search.status[slot, STEP], torch.arange(beam, device=slot.device)
    half = (2 * slot + step % 2)[:, None]
    rows.token.copy_(search.tokens[slot, step].flatten())
    rows.position.copy_(step.repeat_interleave(beam))
    rows.read.copy_(torch.where(step[:, None] > 0, (half ^ 1) * beam + search.parents[slot, step], -1).flatten())
    rows.write.copy_((half * beam + k).flatten())
    segments[:, 0], segments[:, 1] = torch.arange(len(slot), device=slot.device) * beam, beam
    segments[:, 2], segments[:, 3] = slot * search.shape.source, search.status[slot, SOURCE_LENGTH]
    if search.lineage is not None:
        search.lineage[rows.write] = search.lineage[rows.read]
        cells = (slot * search.shape.positions + step)[:, None] * beam + k
        search.lineage[rows.write, rows.position] = cells.flatten().int()


def candidates(
    scores: Tensor, tokens: Tensor, logits: Tensor, ids: Tensor | None, search: SearchState, rows: RowIndex
) -> None:
    """``ids`` (active slots x columns) names the columns of the logits where they are a shortlist."""
    temperature = search.options.temperature
    lprobs = (logits if temperature == 1 else logits.float() / temperature).log_softmax(1, dtype=torch.float32)
    ids = None if ids is None else ids.repeat_interleave(search.beam, 0)
    if search.options.no_repeat_ngram_size:
        row, token = _repeats(search, rows)
        if ids is not None:
            which, token = (ids[row] == token[:, None]).nonzero(as_tuple=True)
            row = row[which]
        lprobs[row, token] = -torch.inf
    scores.fill_(-torch.inf)
    tokens.fill_(PAD)
    scores[:, -2:], tokens[:, -2], tokens[:, -1] = lprobs[:, EOS : UNK + 1], EOS, UNK
    lprobs[:, PAD : UNK + 1] = -torch.inf
    count = min(search.options.window, lprobs.shape[1])
    scores[:, :count], columns = lprobs.topk(count)
    tokens[:, :count] = columns if ids is None else ids.gather(1, columns)


def _repeats(search: SearchState, rows: RowIndex) -> tuple[Tensor, Tensor]:
    """The rows and tokens that would complete an n-gram for the second time."""
    assert search.lineage is not None
    history, step = search.tokens.flatten()[search.lineage[rows.write]], rows.position[:, None].long()
    n = search.options.no_repeat_ngram_size
    at = torch.arange(history.shape[1], device=history.device)
    match = (at >= max(n - 1, 1)) & (at <= step)
    for back in range(1, min(n, history.shape[1])):
        match &= history.roll(back, 1) == history.gather(1, (step + 1 - back).clamp(min=0))
    return match.nonzero()[:, 0], history[match]


def advance(search: SearchState, scores: Tensor, tokens: Tensor) -> None:
    options, beam, per_beam = search.options, search.beam, scores.shape[1]
    slot = search.active[: len(scores) // beam]
    live = search.status[slot, DONE] == 0
    slot, tokens = slot[live], tokens.view(len(live), -1)[live]
    step, limit, kept = (search.status[slot, column] for column in (STEP, LIMIT, KEPT))

    lprobs = scores.view(len(live), beam, per_beam)[live]
    lprobs[:, :, -1] -= options.unkpen
    ends = lprobs[:, :, -2].masked_fill((step < options.min_len)[:, None], -torch.inf)
    lprobs[step >= limit] = -torch.inf
    lprobs[:, :, -2] = ends
    totals = (lprobs + search.scores[slot, step][:, :, None]).flatten(1)
    best, index = totals.masked_fill(totals.isnan(), -torch.inf).sort(dim=1, descending=True, stable=True)
    parent, is_end = (index // per_beam).int(), index % per_beam == per_beam - 2

    ending = (is_end & (best > -torch.inf))[:, : options.window]
    for rank in ending.any(0).nonzero()[:, 0].tolist():
        normalised = best[:, rank] / search.penalties[step]
        worst, worst_place = search.kept_scores[slot, :, 1].min(1)
        has_room = kept < beam
        keep = ending[:, rank] & (has_room | (normalised > worst) if options.rule == "paper" else has_room)
        where = slot[keep], torch.where(has_room, kept, worst_place)[keep]
        search.kept_at[where] = torch.stack([step, parent[:, rank]], 1)[keep]
        search.kept_scores[where] = torch.stack([best[:, rank], normalised], 1)[keep]
        kept = kept + (keep & has_room)

    going_on = is_end.byte().argsort(dim=1, stable=True)[:, :beam]
    sums = best.gather(1, going_on)
    done = kept == beam
    if options.rule == "paper":
        bounds = (sums[:, 0] / search.penalties[at] for at in (limit, torch.minimum(step + 1, limit)))
        done &= search.kept_scores[slot, :, 1].amin(1) >= torch.maximum(*bounds)
    done |= step >= limit
    where = slot[~done], step[~done] + 1
    search.tokens[where] = tokens.gather(1, index.gather(1, going_on))[~done]
    search.parents[where], search.scores[where] = parent.gather(1, going_on)[~done], sums[~done]
    search.status[slot, STEP], search.status[slot, KEPT], search.status[slot, DONE] = step + ~done, kept, done.int()


def backtrack(tokens: Tensor, sums: Tensor, search: SearchState, slots: Tensor) -> None:
    real = torch.arange(search.beam, device=slots.device) < search.status[slots, KEPT, None]
    end, beam = search.kept_at[slots].unbind(2)
    slot = slots[:, None]
    for at in reversed(range(tokens.shape[2])):
        last, before = real & (end == at), real & (end > at)
        cell = slot, min(at + 1, search.shape.positions - 1), beam
        tokens[:, :, at] = torch.where(last, EOS, torch.where(before, search.tokens[cell], 0))
        sums[:, :, at] = torch.where(last, search.kept_scores[slots, :, 0], torch.where(before, search.scores[cell], 0))
        beam = torch.where(before, search.parents[cell], beam)

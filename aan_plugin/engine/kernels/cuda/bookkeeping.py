"""Triton kernels for the beam search's bookkeeping, one program for each slot. ``BEAMS`` is ``BEAM`` rounded up."""

import triton
import triton.language as tl

from aan_plugin.engine import search_state, spec

EOS, FIELDS = tl.constexpr(spec.EOS), tl.constexpr(search_state.STATUS_COLUMNS)
STEP, LIMIT, SOURCE_LENGTH = (
    tl.constexpr(search_state.STEP),
    tl.constexpr(search_state.LIMIT),
    tl.constexpr(search_state.SOURCE_LENGTH),
)
KEPT, DONE, LIVE = tl.constexpr(search_state.KEPT), tl.constexpr(search_state.DONE), tl.constexpr(search_state.LIVE)
PAD, UNK, NO_PREFIX = tl.constexpr(spec.PAD), tl.constexpr(spec.UNK), tl.constexpr(search_state.NO_PREFIX)


@triton.jit(do_not_specialize=["width", "room"])
def locate(
    row_slots: tl.tensor,
    row_tokens: tl.tensor,
    row_positions: tl.tensor,
    reads: tl.tensor,
    writes: tl.tensor,
    segments: tl.tensor,
    width: int,
    room: int,
    idle: int,
    active: tl.tensor,
    status: tl.tensor,
    tokens: tl.tensor,
    parents: tl.tensor,
    lineage: tl.tensor,
    source: int,
    positions: int,
    BEAM: tl.constexpr,
    BEAMS: tl.constexpr,
    SLOTS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    i, k, every = tl.program_id(0), tl.arange(0, BEAMS), tl.arange(0, SLOTS)
    statuses = status + tl.load(active + every, every < width, idle) * FIELDS
    counts = tl.where(tl.load(statuses + DONE) == 0, tl.load(statuses + LIVE), 0)
    counts = tl.where(tl.cumsum(counts, 0) <= room, counts, 0)
    first, count = tl.sum(tl.where(every < i, counts, 0)), tl.sum(tl.where(every == i, counts, 0))

    # Each program takes its share of the spare rows.
    spare = tl.sum(counts) + i * BEAM + k
    is_spare = (k < BEAM) & (spare < room)
    tl.store(row_slots + spare, idle, is_spare)
    tl.store(row_tokens + spare, 0, is_spare)
    tl.store(row_positions + spare, 0, is_spare)
    tl.store(reads + spare, -1, is_spare)
    tl.store(writes + spare, 2 * idle * BEAM, is_spare)

    slot, real, rows = tl.load(active + i), k < count, first + k
    step = tl.load(status + slot * FIELDS + STEP)
    half, cells = 2 * slot + step % 2, (slot * positions + step) * BEAM + k
    read, write = tl.where(step > 0, (half ^ 1) * BEAM + tl.load(parents + cells, real, 0), -1), half * BEAM + k
    tl.store(row_slots + rows, slot, real)
    tl.store(row_tokens + rows, tl.load(tokens + cells, real), real)
    tl.store(row_positions + rows, step, real)
    tl.store(reads + rows, read, real)
    tl.store(writes + rows, write, real)
    tl.store(segments + 4 * i, tl.where(count > 0, first, 0))
    tl.store(segments + 4 * i + 1, count)
    tl.store(segments + 4 * i + 2, slot * source)
    tl.store(segments + 4 * i + 3, tl.load(status + slot * FIELDS + SOURCE_LENGTH))
    if lineage is not None:
        tl.store(lineage + 2 * idle * BEAM * positions, idle * positions * BEAM)
        for start in range(0, step, BLOCK):
            at = start + tl.arange(0, BLOCK)[None, :]
            copied = real[:, None] & (at < step)
            past = tl.load(lineage + read[:, None] * positions + at, copied)
            tl.store(lineage + write[:, None] * positions + at, past, copied)
        tl.store(lineage + write * positions + step, cells, real)


@triton.jit
def advance(
    candidate_scores: tl.tensor,
    candidate_tokens: tl.tensor,
    segments: tl.tensor,
    active: tl.tensor,
    status: tl.tensor,
    tokens: tl.tensor,
    parents: tl.tensor,
    scores: tl.tensor,
    kept_at: tl.tensor,
    kept_scores: tl.tensor,
    penalties: tl.tensor,
    prefixes: tl.tensor,
    positions: int,
    min_len: int,
    unkpen: float,
    threshold: float,
    PAPER: tl.constexpr,
    FREE_PREFIX: tl.constexpr,
    RECOMBINE: tl.constexpr,
    BEAM: tl.constexpr,
    BEAMS: tl.constexpr,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    slot = tl.load(active + tl.program_id(0))
    own, segment = status + slot * FIELDS, segments + 4 * tl.program_id(0)
    count = tl.load(segment + 1)
    if count == 0:
        return
    step, limit, kept = tl.load(own + STEP), tl.load(own + LIMIT), tl.load(own + KEPT)
    index, k, first = tl.arange(0, BLOCK), tl.arange(0, BEAMS), tl.load(segment) * (WINDOW + 2)
    left, column, cell = index < BEAM * (WINDOW + 2), index % (WINDOW + 2), (slot * positions + step) * BEAM
    is_live = index < count * (WINDOW + 2)
    is_unk = tl.load(candidate_tokens + first + index, is_live, 0) == UNK
    totals = tl.load(candidate_scores + first + index, is_live, float("-inf")) - tl.where(is_unk, unkpen, 0.0)
    prefix = tl.load(prefixes + slot * positions + step)
    is_forced = (prefix != NO_PREFIX) & (prefix != PAD) & (prefix != EOS)
    if FREE_PREFIX:
        totals = tl.where(is_forced & (totals > float("-inf")), 0.0, totals)
    totals += tl.load(scores + cell + index // (WINDOW + 2), is_live, 0.0)
    allowed = tl.where(column == WINDOW, (step >= min_len) | (prefix != NO_PREFIX), step < limit)
    allowed = tl.where(is_forced, column == WINDOW + 1, allowed) & (totals == totals)
    totals = tl.where(allowed, totals, float("-inf"))
    finished = tl.load(kept_scores + 2 * (slot * BEAM + k) + 1, k < kept, float("inf"))
    penalty = tl.load(penalties + step)
    best_ended = tl.max(tl.where(k < kept, finished, float("-inf")))
    totals = tl.where(totals < tl.maximum(tl.max(totals), best_ended * penalty) - threshold, float("-inf"), totals)
    going_on, chosen, sums = tl.zeros([], tl.int32), tl.zeros([BEAMS], tl.int32), tl.zeros([BEAMS], tl.float32)
    tl.debug_barrier()  # every thread has read the status and the kept scores before any is written

    for rank in range(2 * BEAM):
        total = tl.max(tl.where(left, totals, float("-inf")))
        best = tl.min(tl.where(left & (totals == total), index, BLOCK))
        left = left & (index != best)
        ends = best % (WINDOW + 2) == WINDOW
        chosen, sums = tl.where(~ends & (k == going_on), best, chosen), tl.where(~ends & (k == going_on), total, sums)
        going_on += tl.where(ends, 0, 1)

        welcome, place = kept < BEAM, kept
        if PAPER:
            place = tl.where(welcome, kept, tl.argmin(finished, 0).to(tl.int32))
            welcome = welcome | (total / penalty > tl.min(finished))
        keep, entry = ends & welcome & (rank < WINDOW) & (total > float("-inf")), 2 * (slot * BEAM + place)
        tl.store(kept_at + entry, step, keep)
        tl.store(kept_at + entry + 1, best // (WINDOW + 2), keep)
        tl.store(kept_scores + entry, total, keep)
        tl.store(kept_scores + entry + 1, total / penalty, keep)
        finished = tl.where(keep & (k == place), total / penalty, finished)
        kept += tl.where(keep & (kept < BEAM), 1, 0)

    done = kept == BEAM
    if PAPER:
        live = tl.max(tl.where(k < BEAM, sums, float("-inf")))
        soonest, latest = tl.load(penalties + tl.minimum(step + 1, limit)), tl.load(penalties + limit)
        done = done & (tl.min(finished) >= tl.maximum(live / soonest, live / latest))
    alive, parent = (k < BEAM) & (sums > float("-inf")), chosen // (WINDOW + 2)
    token = tl.load(candidate_tokens + first + chosen, alive, 0)
    if RECOMBINE > 0:
        same, ancestor = (
            (token[:, None] == token[None, :]) & (k[None, :] < k[:, None]) & (step + 1 >= RECOMBINE),
            parent,
        )
        for back in tl.static_range(RECOMBINE - 1):
            earlier = cell - tl.minimum(back, step) * BEAM + ancestor
            past, ancestor = tl.load(tokens + earlier), tl.load(parents + earlier)
            same = same & (past[:, None] == past[None, :])
        alive = alive & (tl.sum(tl.where(same, 1, 0), 1) == 0)
    survivors = tl.sum(tl.where(alive, 1, 0))
    done = done | (step >= limit) | (survivors == 0)
    next_cells, going = cell + BEAM + tl.cumsum(tl.where(alive, 1, 0), 0) - 1, alive & (k < tl.where(done, 0, BEAM))
    tl.store(tokens + next_cells, token, going)
    tl.store(parents + next_cells, parent, going)
    tl.store(scores + next_cells, sums, going)
    tl.store(own + STEP, step + tl.where(done, 0, 1))
    tl.store(own + KEPT, kept)
    tl.store(own + LIVE, survivors)
    tl.store(own + DONE, tl.where(done, 1, 0))


@triton.jit(do_not_specialize=["length"])
def backtrack(
    out_tokens: tl.tensor,
    out_sums: tl.tensor,
    slots: tl.tensor,
    status: tl.tensor,
    tokens: tl.tensor,
    parents: tl.tensor,
    scores: tl.tensor,
    kept_at: tl.tensor,
    kept_scores: tl.tensor,
    positions: int,
    length: int,
    BEAM: tl.constexpr,
    BEAMS: tl.constexpr,
) -> None:
    slot, k = tl.load(slots + tl.program_id(0)), tl.arange(0, BEAMS)
    real, entry = k < tl.load(status + slot * FIELDS + KEPT), 2 * (slot * BEAM + k)
    end, beam = tl.load(kept_at + entry, real, 0), tl.load(kept_at + entry + 1, real, 0)
    out = (tl.program_id(0) * BEAM + k) * length
    tl.store(out_tokens + out + end, EOS, real)
    tl.store(out_sums + out + end, tl.load(kept_scores + entry, real), real)
    for back in range(tl.max(end)):
        at = end - back
        cell = (slot * positions + at) * BEAM + beam
        tl.store(out_tokens + out + at - 1, tl.load(tokens + cell, at > 0), at > 0)
        tl.store(out_sums + out + at - 1, tl.load(scores + cell, at > 0), at > 0)
        beam = tl.load(parents + cell, at > 0, 0)

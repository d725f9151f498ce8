"""Triton kernels from logits to each row's candidates.

One pass keeps each chunk's maximum and exponential sum. A second finds the best tokens by opening only the best chunks.
"""

import triton
import triton.language as tl

from aan_plugin.engine import search_state, spec

PAD, EOS, UNK = tl.constexpr(spec.PAD), tl.constexpr(spec.EOS), tl.constexpr(spec.UNK)
NO_PREFIX = tl.constexpr(search_state.NO_PREFIX)


@triton.jit
def shortlist_logits(
    logits: tl.tensor,
    y: tl.tensor,
    y_stride: int,
    weight: tl.tensor,
    bias: tl.tensor,
    ids: tl.tensor,
    active: tl.tensor,
    segments: tl.tensor,
    COLUMNS: tl.constexpr,
    BEAMS: tl.constexpr,
    DIM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One program for each active slot and block of its shortlist."""
    k, column = tl.arange(0, BEAMS), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    segment = segments + 4 * tl.program_id(0)
    rows, is_live = (tl.load(segment) + k)[:, None], (k < tl.load(segment + 1))[:, None]
    tokens = tl.load(ids + tl.load(active + tl.program_id(0)) * COLUMNS + column, column < COLUMNS, 0).to(tl.int64)
    total = tl.zeros([BEAMS, BLOCK], tl.float32)
    for start in range(0, DIM, BLOCK):
        c = start + tl.arange(0, BLOCK)[None, :]
        features = tl.load(y + rows * y_stride + c, is_live & (c < DIM), 0.0)
        words = tl.load(weight + tokens[:, None] * DIM + c, c < DIM, 0.0)
        total += tl.dot(features, tl.trans(words), input_precision="ieee")
    if bias is not None:
        total += tl.load(bias + tokens).to(tl.float32)[None, :]
    tl.store(logits + rows * COLUMNS + column[None, :], total, is_live & (column < COLUMNS)[None, :])


@triton.jit
def selected_logits(
    logits: tl.tensor,
    y: tl.tensor,
    y_stride: int,
    weight: tl.tensor,
    bias: tl.tensor,
    columns: tl.tensor,
    PICKS: tl.constexpr,
    VOCABULARY: tl.constexpr,
    DIM: tl.constexpr,
    TOGETHER: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One program for each row and block of its picks. It writes only their logits."""
    row, pick = tl.program_id(0).to(tl.int64), tl.program_id(1) * TOGETHER + tl.arange(0, TOGETHER)
    tokens = tl.load(columns + row * PICKS + pick, pick < PICKS, EOS)
    total = tl.zeros([TOGETHER], tl.float32)
    for start in range(0, DIM, BLOCK):
        c = start + tl.arange(0, BLOCK)[None, :]
        words = tl.load(weight + tokens[:, None] * DIM + c, c < DIM, 0.0).to(tl.float32)
        total += tl.sum(words * tl.load(y + row * y_stride + c, c < DIM, 0.0).to(tl.float32), 1)
    if bias is not None:
        total += tl.load(bias + tokens).to(tl.float32)
    tl.store(logits + row * VOCABULARY + tokens, total)


@triton.jit
def ban_repeats(
    banned: tl.tensor,
    tokens: tl.tensor,
    lineage: tl.tensor,
    lineage_stride: int,
    positions: tl.tensor,
    writes: tl.tensor,
    VOCABULARY: tl.constexpr,
    N: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Mark, in rows x vocabulary, the tokens that would complete an n-gram for the second time."""
    row = tl.program_id(0)
    step, cells = tl.load(positions + row), lineage + tl.load(writes + row) * lineage_stride
    for start in range(0, step + 1, BLOCK):
        at = start + tl.arange(0, BLOCK)
        match = (at >= N - 1) & (at <= step)
        for back in range(1, N):
            recent = tl.load(tokens + tl.load(cells + tl.maximum(step + 1 - back, 0)))
            match = match & (tl.load(tokens + tl.load(cells + at - back, match, 0)) == recent)
        token = tl.load(tokens + tl.load(cells + at, match, 0))
        tl.store(banned + row.to(tl.int64) * VOCABULARY + token, 1, match & (token != EOS))


@triton.jit
def _allowed(
    column: tl.tensor,
    row: tl.tensor,
    banned: tl.tensor,
    ids: tl.tensor,
    slot: tl.tensor,
    COLUMNS: tl.constexpr,
    VOCABULARY: tl.constexpr,
) -> tl.tensor:
    """Whether each column is an ordinary token that is not banned."""
    allowed = (column < COLUMNS) & ((column < PAD) | (column > UNK))
    if banned is not None:
        token = column
        if ids is not None:
            token = tl.load(ids + slot * COLUMNS + column, allowed, 0)
        allowed = allowed & (tl.load(banned + row * VOCABULARY + token, allowed, 0) == 0)
    return allowed


@triton.jit
def summarise(
    summary: tl.tensor,
    logits: tl.tensor,
    banned: tl.tensor,
    ids: tl.tensor,
    slots: tl.tensor,
    sharpness: float,
    COLUMNS: tl.constexpr,
    VOCABULARY: tl.constexpr,
    CHUNK: tl.constexpr,
    CHUNKS: tl.constexpr,
    TOGETHER: tl.constexpr,
) -> None:
    """``summary`` is rows x 3 x CHUNKS: the maximum, the sum relative to it, and the maximum of what is allowed."""
    row, chunk = tl.program_id(0).to(tl.int64), tl.program_id(1) * TOGETHER + tl.arange(0, TOGETHER)
    column = chunk[:, None] * CHUNK + tl.arange(0, CHUNK)[None, :]
    values = tl.load(logits + row * COLUMNS + column, column < COLUMNS, float("-inf")).to(tl.float32) * sharpness
    top = tl.maximum(tl.max(values, 1), -1e30)
    allowed = _allowed(column, row, banned, ids, tl.load(slots + row), COLUMNS, VOCABULARY)
    out = summary + row * 3 * CHUNKS + chunk
    tl.store(out, top, chunk < CHUNKS)
    tl.store(out + CHUNKS, tl.sum(tl.exp(values - top[:, None]), 1), chunk < CHUNKS)
    tl.store(out + 2 * CHUNKS, tl.max(tl.where(allowed, values, float("-inf")), 1), chunk < CHUNKS)


@triton.jit
def pick(
    scores: tl.tensor,
    tokens: tl.tensor,
    prefixes: tl.tensor,
    prefix_stride: int,
    positions: tl.tensor,
    summary: tl.tensor,
    logits: tl.tensor,
    banned: tl.tensor,
    ids: tl.tensor,
    slots: tl.tensor,
    sharpness: float,
    COLUMNS: tl.constexpr,
    VOCABULARY: tl.constexpr,
    CHUNK: tl.constexpr,
    CHUNKS: tl.constexpr,
    BLOCK: tl.constexpr,
    WINDOW: tl.constexpr,
) -> None:
    row, chunk = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    slot, found, own = tl.load(slots + row), summary + row * 3 * CHUNKS + chunk, logits + row * COLUMNS
    tops = tl.load(found, chunk < CHUNKS, float("-inf"))
    top = tl.max(tops)
    log_total = top + tl.log(tl.sum(tl.load(found + CHUNKS, chunk < CHUNKS, 0.0) * tl.exp(tops - top)))
    bests = tl.load(found + 2 * CHUNKS, chunk < CHUNKS, float("-inf"))
    out = row * (WINDOW + 2)
    last_value, last_column = tl.full([], float("inf"), tl.float32), tl.full([], -1, tl.int32)
    for rank in range(WINDOW):
        which = tl.argmax(bests, 0)
        column = which * CHUNK + tl.arange(0, CHUNK)
        allowed = _allowed(column, row, banned, ids, slot, COLUMNS, VOCABULARY)
        values = tl.load(own + column, allowed, float("-inf")).to(tl.float32) * sharpness
        untaken = (values < last_value) | ((values == last_value) & (column > last_column))
        values = tl.where(untaken, values, float("-inf"))
        last_value, last_column = tl.max(values), (which * CHUNK + tl.argmax(values, 0)).to(tl.int32)
        bests = tl.where(chunk == which, tl.max(tl.where(column == last_column, float("-inf"), values)), bests)
        token = tl.where(last_value > float("-inf"), last_column, PAD)
        if ids is not None:
            token = tl.load(ids + slot * COLUMNS + token)
        tl.store(scores + out + rank, last_value - log_total)
        tl.store(tokens + out + rank, token)
    # Then EOS, and the token that the prefix forces, or else UNK.
    prefix, which_last = tl.load(prefixes + slot * prefix_stride + tl.load(positions + row)), tl.arange(0, 2)
    is_forced = (which_last == 1) & (prefix != NO_PREFIX) & (prefix != PAD) & (prefix != EOS)
    last = tl.where(is_forced, prefix, EOS + which_last)
    last_scores = tl.load(own + last).to(tl.float32) * sharpness - log_total
    if ids is not None:
        last = tl.load(ids + slot * COLUMNS + last)
    if banned is not None:
        is_allowed = is_forced | (tl.load(banned + row * VOCABULARY + last) == 0)
        last_scores = tl.where(is_allowed, last_scores, float("-inf"))
    tl.store(scores + out + WINDOW + which_last, last_scores)
    tl.store(tokens + out + WINDOW + which_last, last)

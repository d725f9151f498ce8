"""The Triton kernel that draws each row's next token, after ``candidates.summarise``.

Top-k and top-p are a floor on the log-probabilities. It is nearly always among the best few, which opening the best
chunks finds. Only a row that needs more bisects.
"""

import triton
import triton.language as tl

from aan_plugin.engine.kernels.cuda.bookkeeping import FIELDS, LIMIT
from aan_plugin.engine.kernels.cuda.candidates import EOS, NO_PREFIX, PAD, UNK

DEPTH = tl.constexpr(44.0)  # below the best; what lies deeper has no chance that a float can hold
MOST_OPENED, BISECTIONS = tl.constexpr(64), tl.constexpr(28)


@triton.jit
def _ruled(column: tl.tensor, rules: tl.tuple, banned: tl.tensor, ids: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    """The tempered logits after the bans and the penalty on UNK. ``banned`` and ``ids`` are those of all rows."""
    own, sharpness, unkpen, too_early, first_ban, first_id = rules
    allowed = (column < COLUMNS) & (column != PAD) & (column != too_early)
    if banned is not None:
        token = column
        if ids is not None:
            token = tl.load(ids + first_id + column, allowed, 0)
        allowed = allowed & (tl.load(banned + first_ban + token, allowed, 0) == 0)
    values = tl.load(own + column, allowed, float("-inf")).to(tl.float32) * sharpness
    return tl.where(column == UNK, values - unkpen, values)


@triton.jit
def _amount(values: tl.tensor, is_kept: tl.tensor, log_total: tl.tensor, BY_COUNT: tl.constexpr) -> tl.tensor:
    """How many are kept, or their probability."""
    return tl.sum(tl.where(is_kept, 1.0 if BY_COUNT else tl.exp(values - log_total), 0.0))


@triton.jit
def _floor(
    bests: tl.tensor,
    wanted: float,
    log_total: tl.tensor,
    rules: tl.tuple,
    banned: tl.tensor,
    ids: tl.tensor,
    BY_COUNT: tl.constexpr,
    COLUMNS: tl.constexpr,
    CHUNK: tl.constexpr,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
) -> tl.tensor:
    """The highest that keeps the amount wanted. ``bests`` has each chunk's maximum."""
    floor, amount, opened = tl.max(bests), tl.zeros([], tl.float32), tl.zeros([], tl.int32)
    low = floor - DEPTH
    while (amount < wanted) & (opened < MOST_OPENED):
        floor, which = tl.max(bests), tl.argmax(bests, 0)
        values = _ruled(which * CHUNK + tl.arange(0, CHUNK), rules, banned, ids, COLUMNS)
        amount += _amount(values, values == floor, log_total, BY_COUNT)
        bests = tl.where(tl.arange(0, BLOCK) == which, tl.max(tl.where(values < floor, values, float("-inf"))), bests)
        opened += 1
    if (amount < wanted) & (floor > low):
        high = floor + 1
        for _ in range(BISECTIONS):
            middle, total = (low + high) / 2, tl.zeros([], tl.float32)
            for start in range(0, COLUMNS, TILE):
                tile = _ruled(start + tl.arange(0, TILE), rules, banned, ids, COLUMNS)
                total += _amount(tile, tile >= middle, log_total, BY_COUNT)
            low, high = tl.where(total >= wanted, middle, low), tl.where(total >= wanted, high, middle)
        floor = low
    return tl.maximum(floor, low)


@triton.jit
def _passing(masses: tl.tensor, target: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    """The first at which the running mass passes the target. If rounding leaves none, the last stands in."""
    index = tl.arange(0, SIZE)
    last = tl.max(tl.where(masses > 0, index, 0))
    return tl.min(tl.where((masses > 0) & (tl.cumsum(masses, 0) > target), index, last))


@triton.jit
def draw(
    scores: tl.tensor,
    tokens: tl.tensor,
    status: tl.tensor,
    prefixes: tl.tensor,
    uniforms: tl.tensor,
    slot_stride: int,
    positions: tl.tensor,
    summary: tl.tensor,
    logits: tl.tensor,
    banned: tl.tensor,
    ids: tl.tensor,
    slots: tl.tensor,
    sharpness: float,
    unkpen: float,
    min_len: int,
    wanted: float,
    CUT: tl.constexpr,
    COLUMNS: tl.constexpr,
    VOCABULARY: tl.constexpr,
    CHUNK: tl.constexpr,
    CHUNKS: tl.constexpr,
    BLOCK: tl.constexpr,
    TILE: tl.constexpr,
    TILES: tl.constexpr,
    WINDOW: tl.constexpr,
) -> None:
    """``CUT`` is "none", or says what ``wanted`` is: a "count" or a "mass"."""
    row, chunk = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    slot, step, own = tl.load(slots + row), tl.load(positions + row), logits + row * COLUMNS
    found = summary + row * 3 * CHUNKS + chunk
    tops = tl.load(found, chunk < CHUNKS, float("-inf"))
    log_total = tl.log(tl.sum(tl.load(found + CHUNKS, chunk < CHUNKS, 0.0) * tl.exp(tops - tl.max(tops))))
    log_total += tl.max(tops)
    prefix = tl.load(prefixes + slot * slot_stride + step)
    too_early = tl.where((step < min_len) & (prefix == NO_PREFIX), EOS, PAD)
    rules = own, sharpness, unkpen, too_early, row * VOCABULARY, slot * COLUMNS

    # The summary leaves EOS and UNK out of the first chunk's best.
    first = tl.max(_ruled(tl.arange(0, CHUNK), rules, banned, ids, COLUMNS))
    bests = tl.where(chunk == 0, first, tl.load(found + 2 * CHUNKS, chunk < CHUNKS, float("-inf")))
    top = tl.max(bests)
    floor = top - DEPTH
    if CUT != "none":
        floor = _floor(bests, wanted, log_total, rules, banned, ids, CUT == "count", COLUMNS, CHUNK, BLOCK, TILE)

    tiles, masses = tl.arange(0, TILES), tl.zeros([TILES], tl.float32)
    for start in range(0, COLUMNS, TILE):
        tile = _ruled(start + tl.arange(0, TILE), rules, banned, ids, COLUMNS)
        masses = tl.where(tiles * TILE == start, _amount(tile, tile >= floor, top, False), masses)
    target = tl.load(uniforms + slot * slot_stride + step) * tl.sum(masses)
    which = _passing(masses, target, TILES)
    values = _ruled(which * TILE + tl.arange(0, TILE), rules, banned, ids, COLUMNS)
    target -= tl.sum(tl.where(tiles < which, masses, 0.0))
    drawn = which * TILE + _passing(tl.where(values >= floor, tl.exp(values - top), 0.0), target, TILE)

    is_forced = (prefix != NO_PREFIX) & (prefix != PAD) & (prefix != EOS)
    must_end = step >= tl.load(status + slot * FIELDS + LIMIT)
    column = tl.where(is_forced, prefix, tl.where(must_end, EOS, drawn))
    score = tl.load(own + column).to(tl.float32) * sharpness - log_total
    score = tl.where(is_forced | must_end | (top > float("-inf")), score, float("-inf"))
    token = column
    if ids is not None:
        token = tl.load(ids + slot * COLUMNS + column)
    place = tl.arange(0, 4)  # the window of one beam is 1 or 2
    is_taken, out = place == tl.where(column == EOS, WINDOW, WINDOW + 1), row * (WINDOW + 2) + place
    tl.store(scores + out, tl.where(is_taken, score, float("-inf")), place < WINDOW + 2)
    tl.store(tokens + out, tl.where(is_taken, token, PAD), place < WINDOW + 2)

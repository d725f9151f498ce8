"""Triton kernels for the network. ``TorchKernels`` defines what each does. They compute in fp32 whatever they store."""

import triton
import triton.language as tl


@triton.jit
def embed(
    x: tl.tensor,
    table: tl.tensor,
    position_embeddings: tl.tensor,
    tokens: tl.tensor,
    positions: tl.tensor,
    scale: float,
    DIM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, c = tl.program_id(0), tl.arange(0, BLOCK)
    word = tl.load(table + tl.load(tokens + row).to(tl.int64) * DIM + c, c < DIM).to(tl.float32)
    offset = tl.load(position_embeddings + tl.load(positions + row) * DIM + c, c < DIM)
    tl.store(x + row * DIM + c, word * scale + offset, c < DIM)


@triton.jit
def gate(halves: tl.tensor, ACTIVATION: tl.constexpr, DIM: tl.constexpr, BLOCK: tl.constexpr) -> None:
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    left = halves + tl.program_id(0).to(tl.int64) * 2 * DIM + c
    x = tl.load(left, c < DIM, 0.0).to(tl.float32)
    if ACTIVATION == "relu":
        x = tl.maximum(x, 0.0)
    elif ACTIVATION == "relu_squared":
        x = tl.maximum(x, 0.0) * x
    elif ACTIVATION == "gelu":
        x = 0.5 * x * (1 + tl.erf(x * 0.7071067812))
    elif ACTIVATION == "gelu_accurate":
        x = x * tl.sigmoid(1.5957691216 * (x + 0.044715 * x * x * x))
    elif ACTIVATION == "tanh":
        x = 2 * tl.sigmoid(2 * x) - 1
    elif ACTIVATION == "swish":
        x = x * tl.sigmoid(x)
    else:
        tl.static_assert(ACTIVATION == "linear")
    gated = x * tl.load(left + DIM, c < DIM, 0.0).to(tl.float32)
    tl.debug_barrier()  # it is written in place, and several threads may have read one value
    tl.store(left, gated, c < DIM)


@triton.jit
def add_norm(
    y: tl.tensor,
    y_stride: int,
    x: tl.tensor,
    h: tl.tensor,
    h_stride: int,
    gated: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    POST: tl.constexpr,
    CENTRED: tl.constexpr,
    EPSILON: tl.constexpr,
    DIM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, c = tl.program_id(0), tl.arange(0, BLOCK)
    real = c < DIM
    stream = tl.load(x + row * DIM + c, real, 0.0)
    if gated is not None:
        for half in tl.static_range(2):
            logits = tl.load(h + row * h_stride + half * DIM + c, real, 0.0).to(tl.float32)
            stream += tl.sigmoid(logits) * tl.load(gated + (2 * row + half) * DIM + c, real, 0.0).to(tl.float32)
    elif h is not None:
        stream += tl.load(h + row * h_stride + c, real, 0.0).to(tl.float32)
    normed = stream
    if weight is not None:
        if CENTRED:
            normed = tl.where(real, stream - tl.sum(stream) / DIM, 0.0)
        inverse = tl.rsqrt(tl.sum(normed * normed) / DIM + EPSILON)
        normed = normed * inverse * tl.load(weight + c, real, 0.0) + tl.load(bias + c, real, 0.0)
    tl.debug_barrier()  # x and y are written in place, and several threads may have read one value
    tl.store(y + row * y_stride + c, normed, real)
    tl.store(x + row * DIM + c, normed if POST else stream, real)


@triton.jit
def recur(
    out: tl.tensor,
    out_stride: int,
    value: tl.tensor,
    forget: tl.tensor,
    stride: int,
    rates: tl.tensor,
    state: tl.tensor,
    positions: tl.tensor,
    reads: tl.tensor,
    writes: tl.tensor,
    DIM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, c = tl.program_id(0), tl.arange(0, BLOCK)
    real, read = c < DIM, tl.load(reads + row)
    old = tl.load(state + read * DIM + c, c < tl.where(read >= 0, DIM, 0), 0.0)
    if rates is not None:
        rate = tl.load(rates + tl.load(positions + row) * DIM + c, real, 0.0)
    else:
        rate = tl.sigmoid(-tl.load(forget + row * stride + c, real, 0.0).to(tl.float32))
    new = old + rate * (tl.load(value + row * stride + c, real, 0.0).to(tl.float32) - old)
    tl.store(state + tl.load(writes + row) * DIM + c, new, real)
    if rates is None:
        new = tl.maximum(new, 0.0)
    tl.store(out + row * out_stride + c, new, real)


@triton.jit
def gated_recur(
    out: tl.tensor,
    out_stride: int,
    parts: tl.tensor,
    stride: int,
    lags: tl.tensor,
    state: tl.tensor,
    reads: tl.tensor,
    writes: tl.tensor,
    DIM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, c = tl.program_id(0), tl.arange(0, BLOCK)
    real, read, own = c < DIM, tl.load(reads + row), parts + row * stride + c
    old = tl.load(state + read * DIM + c, c < tl.where(read >= 0, DIM, 0), 0.0)
    rate = tl.sigmoid(-tl.load(own, real, 0.0).to(tl.float32))
    new = old + rate * (tl.load(own + DIM, real, 0.0).to(tl.float32) - old)
    tl.store(state + tl.load(writes + row) * DIM + c, new, real)
    opening = 2 * tl.sigmoid(tl.load(own + 2 * DIM, real, 0.0).to(tl.float32))
    lagged = new + tl.load(lags + c, real, 0.0) * (old - new)
    tl.store(out + row * out_stride + c, lagged * opening, real)


@triton.jit
def _relative_bias(bias: tl.tensor, distance: tl.tensor, REACH: tl.constexpr) -> tl.tensor:
    """For this program's head, and each ``key - query``."""
    return tl.load(bias + tl.program_id(1) * (2 * REACH + 1) + REACH + tl.minimum(tl.maximum(distance, -REACH), REACH))


@triton.jit
def attend(
    out: tl.tensor,
    queries: tl.tensor,
    query_stride: int,
    memory: tl.tensor,
    memory_stride: int,
    segments: tl.tensor,
    bias: tl.tensor,
    REACH: tl.constexpr,
    DIM: tl.constexpr,
    WIDTH: tl.constexpr,
    CHANNELS: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """One program for each segment, head and block of queries, with a running softmax over blocks of keys."""
    segment = segments + 4 * tl.program_id(0)
    query_count, key_count = tl.load(segment + 1), tl.load(segment + 3)
    if tl.program_id(2) * QUERIES >= query_count:
        return
    i, c = tl.program_id(2) * QUERIES + tl.arange(0, QUERIES), tl.arange(0, CHANNELS)[None, :]
    rows, columns = (tl.load(segment) + i)[:, None], tl.program_id(1) * WIDTH + c
    wanted = (i < query_count)[:, None] & (c < WIDTH)
    q = tl.load(queries + rows * query_stride + columns, wanted, 0.0)
    first = memory + tl.load(segment + 2).to(tl.int64) * memory_stride
    top, total = tl.full([QUERIES], float("-inf"), tl.float32), tl.zeros([QUERIES], tl.float32)
    mixed = tl.zeros([QUERIES, CHANNELS], tl.float32)
    for start in range(0, key_count, KEYS):
        j = start + tl.arange(0, KEYS)
        keys, present = first + j[:, None] * memory_stride + columns, (j < key_count)[:, None] & (c < WIDTH)
        scores = tl.dot(q, tl.trans(tl.load(keys, present, 0.0)), input_precision="ieee")
        if bias is not None:
            scores += _relative_bias(bias, j[None, :] - i[:, None], REACH)
        scores = tl.where((j < key_count)[None, :], scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        values = tl.load(keys + DIM, present, 0.0)
        mixed = mixed * fade[:, None] + tl.dot(weights.to(values.dtype), values, input_precision="ieee")
        top, total = new_top, total * fade + tl.sum(weights, 1)
    tl.store(out + rows * DIM + columns, mixed / total[:, None], wanted)


@triton.jit
def attend_cache(
    out: tl.tensor,
    qkv: tl.tensor,
    cache: tl.tensor,
    lineage: tl.tensor,
    lineage_stride: int,
    positions: tl.tensor,
    writes: tl.tensor,
    bias: tl.tensor,
    REACH: tl.constexpr,
    DIM: tl.constexpr,
    WIDTH: tl.constexpr,
    CHANNELS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """One program for each row and head. The running softmax starts from the row's own key, which it has at hand."""
    row, c = tl.program_id(0), tl.arange(0, CHANNELS)
    real, columns = c < WIDTH, tl.program_id(1) * WIDTH + c
    position, cells = tl.load(positions + row), lineage + tl.load(writes + row) * lineage_stride
    own = qkv + row * 3 * DIM + columns
    q = tl.load(own, real, 0.0).to(tl.float32)
    key, value = tl.load(own + DIM, real, 0.0), tl.load(own + 2 * DIM, real, 0.0)
    newest = cache + tl.load(cells + position).to(tl.int64) * 2 * DIM + columns
    tl.store(newest, key, real)
    tl.store(newest + DIM, value, real)
    top, total, mixed = tl.sum(q * key.to(tl.float32)), tl.full([], 1.0, tl.float32), value.to(tl.float32)
    if bias is not None:
        top += _relative_bias(bias, 0 * position, REACH)
    for start in range(0, position, KEYS):
        j = start + tl.arange(0, KEYS)
        keys = cache + tl.load(cells + j, j < position, 0).to(tl.int64)[:, None] * 2 * DIM + columns[None, :]
        present = (j < position)[:, None] & real[None, :]
        scores = tl.sum(tl.load(keys, present, 0.0).to(tl.float32) * q[None, :], 1)
        if bias is not None:
            scores += _relative_bias(bias, j - position, REACH)
        scores = tl.where(j < position, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores))
        weights, fade = tl.exp(scores - new_top), tl.exp(top - new_top)
        mixed = mixed * fade + tl.sum(weights[:, None] * tl.load(keys + DIM, present, 0.0).to(tl.float32), 0)
        top, total = new_top, total * fade + tl.sum(weights)
    tl.store(out + row * DIM + columns, mixed / total, real)


@triton.jit
def store(
    memory: tl.tensor, destinations: tl.tensor, values: tl.tensor, DIM: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row, c = tl.program_id(0), tl.arange(0, BLOCK)
    target = memory + tl.load(destinations + row).to(tl.int64) * DIM
    tl.store(target + c, tl.load(values + row * DIM + c, c < DIM), c < DIM)

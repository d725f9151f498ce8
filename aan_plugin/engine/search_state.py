"""The state of a beam search over a fixed number of slots, each holding one sentence. It stays on the device."""

from typing import NamedTuple

import numpy as np

from aan_plugin.engine.buffers import Allocator, Array, BufferKind
from aan_plugin.engine.search import SearchOptions

STATUS_COLUMNS = 6
STEP, LIMIT, SOURCE_LENGTH, KEPT, DONE, LIVE = range(STATUS_COLUMNS)
NO_PREFIX = -1


class Shape(NamedTuple):
    """Room for ``slots`` sentences of ``source`` tokens, and ``positions`` steps.

    Their length limits lie below ``limit``, where that is more than ``positions``.
    """

    slots: int
    source: int
    positions: int
    shortlist: int = 0
    limit: int = 0


class RowIndex(NamedTuple):
    """Where each live hypothesis of the active slots stands. A slot's rows lie together, with no gaps between slots.

    Any rows after the last are *spare*. They belong to the idle slot, and a kernel may leave them out.

    Each slot has two halves of recurrent state, which swap roles at every step. A row reads its parent's state in one
    (``read``; -1 at the first step) and writes its own in the other (``write``), so reordering beams moves nothing.
    """

    slot: Array
    token: Array
    position: Array
    read: Array
    write: Array


class SearchState:
    """The buffers are int32 or fp32. There is one slot more than asked for: the idle one, which pads a batch.

    Attributes:
        status: slot x 6; see the column names above. Beams are best first, and the first ``LIVE`` of them go on.
        tokens, parents, scores: slot x position x beam. The input at that position, the beam that it came from, and the
            summed log-probability. The flat index into these is a *cell*.
        lineage: for each row of recurrent state, the cell of each of its positions. Only a key/value cache and n-gram
            blocking look back, so otherwise it is None.
        kept_at: slot x beam x 2. The step and beam at which each finished hypothesis ended.
        kept_scores: slot x beam x 2. Its sum, and its sum divided by the length penalty.
        prefixes: slot x position. The column of the logits that the prefix has at that step, or ``NO_PREFIX``. Without
            a shortlist, and for the special tokens, a column is a token.
        uniforms: slot x position. The random number that decides that step's token, or None if there is no sampling.
        active: the slots that a step works on.
    """

    def __init__(self, kernels: Allocator, shape: Shape, options: SearchOptions, looks_back: bool) -> None:
        slots, beam = shape.slots + 1, options.beam
        self.shape, self.options, self.beam, self.idle = shape, options, beam, shape.slots
        self.cells, self.state_rows = slots * shape.positions * beam, slots * 2 * beam

        self.status = kernels.zeros(BufferKind.INT32, slots, STATUS_COLUMNS)
        self.status[:, SOURCE_LENGTH] = self.status[:, DONE] = 1
        self.tokens = kernels.zeros(BufferKind.INT32, slots, shape.positions, beam)
        self.parents = kernels.zeros(BufferKind.INT32, slots, shape.positions, beam)
        self.scores = kernels.zeros(BufferKind.FP32, slots, shape.positions, beam)

        needs_lineage = looks_back or options.no_repeat_ngram_size
        self.lineage = kernels.zeros(BufferKind.INT32, self.state_rows, shape.positions) if needs_lineage else None
        self.kept_at = kernels.zeros(BufferKind.INT32, slots, beam, 2)
        self.kept_scores = kernels.zeros(BufferKind.FP32, slots, beam, 2)
        self.prefixes = kernels.upload(np.full((slots, shape.positions), NO_PREFIX, np.int32))
        self.uniforms: Array = kernels.zeros(BufferKind.FP32, slots, shape.positions) if options.sampling else None
        self.penalties = kernels.upload(options.penalties(max(shape.positions, shape.limit)).astype(np.float32))
        self.active = kernels.upload(np.full(shape.slots, self.idle, np.int32))

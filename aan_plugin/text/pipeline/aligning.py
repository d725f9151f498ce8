"""Finds where in a translation the gaps of its source lie, with any model and no attention weights.

The spans cut the source into chunks. The model scores the translation once with each chunk left out, and a target
word belongs to the chunk without which it is least likely.
"""

import numpy as np

_MOST_EVIDENCE = 8.0  # nats for one word, so that one very sure word does not outvote its neighbours
_SHARED = 0.7  # the weight of the evidence that chunks outside all tags lend each other
_DIAGONAL = 1.0  # nats lost by a word that lies a whole sentence away from its chunk
_EMPTY = 4.0  # nats lost by a chunk with words that gets none
_UNCALLED = 1.0  # nats lost by a word in a chunk that has none in the source
_BARRED = 1e3  # nats lost by a word in a chunk that it is barred from
_EMPTY_ELEMENT = 1e5  # nats lost by a chunk between tags that gets no word


def chunk_ends(evidence: np.ndarray, is_barred: np.ndarray, lengths: list[int], enclosed: list[bool]) -> list[int]:
    """For each chunk, how many target words belong to it and to those before it.

    Args:
        evidence: chunk x word; how much less likely the word is without the chunk.
        is_barred: chunk x word; whether the word goes there only if all else fails.
        lengths: the chunks' lengths in the source. One of 0 gets only words that fit nowhere else.
        enclosed: whether a chunk lies between a pair of tags. A word may move past a pair without entering it.
    """
    chunks, words = evidence.shape
    gain = evidence.clip(0, _MOST_EVIDENCE)
    outside = [not inside for inside in enclosed]
    if not all(outside) and any(outside):
        gain[outside] = np.maximum(gain[outside], _SHARED * gain[outside].max(axis=0))
    edges = np.cumsum([0, *lengths]) / max(sum(lengths), 1)
    centres = (np.arange(words) + 0.5) / max(words, 1)
    gain -= _DIAGONAL * np.maximum(0, np.maximum(edges[:-1, None] - centres, centres - edges[1:, None]))
    gain -= _BARRED * is_barred

    # best[j] is the greatest gain from giving the first j words to the chunks so far; starts[c][j] is where c began.
    offsets = np.arange(words + 1)
    best, starts = np.where(offsets == 0, 0.0, -np.inf), []
    for chunk in range(chunks):
        if not lengths[chunk] and (enclosed[chunk] or not any(enclosed)):
            starts.append(offsets)
            continue
        gained = np.r_[0, (gain[chunk] - _UNCALLED * (not lengths[chunk])).cumsum()]
        leading = np.maximum.accumulate(best - gained)
        leader = np.maximum.accumulate(np.where(best - gained == leading, offsets, 0))
        emptiness = _EMPTY_ELEMENT if enclosed[chunk] else _EMPTY * bool(lengths[chunk])
        with_words, without = np.r_[-np.inf, leading[:-1]] + gained, best - emptiness
        starts.append(np.where(with_words > without, np.r_[0, leader[:-1]], offsets))
        best = np.maximum(with_words, without)
    ends = [words]
    for chunk_starts in starts[:0:-1]:
        ends.append(int(chunk_starts[ends[-1]]))
    return ends[::-1]

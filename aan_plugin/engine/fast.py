"""What `fast` trades for speed, wherever it is offered."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search import Hypothesis, Request, SearchOptions

# Both were chosen on newstest2013 with t5-small.
THRESHOLD = 0.7  # how far a hypothesis's summed log-probability may lie below the best one's
RECOMBINE = 2  # of the hypotheses that end in the same so many pieces, only the best goes on

_REPEATED_SHARE = 1 / 3  # of a source's pairs of pieces


def with_fast_search(options: SearchOptions, nbest: int, selects: bool) -> SearchOptions:
    """``nbest`` is how many results the user wants. Dropping beams could leave fewer, so then none is dropped."""
    options = replace(options, selects=selects, rounded=selects)
    return replace(options, threshold=THRESHOLD, recombine=RECOMBINE) if nbest == 1 else options


def guarded_search(
    engine: Engine, requests: Sequence[Request], options: SearchOptions, batch_size: int | None = None
) -> list[list[Hypothesis]]:
    """As ``engine.search``, but a fast search ends where exact search does.

    A model that has begun to repeat itself finds one more repeat likelier than the end, each time. Exact search gets
    out by the unlikely beams, which are the ones that are dropped. So it takes over where the source repeats itself,
    and where a translation has run on to its limit.
    """
    drops_beams = options.threshold < math.inf and options.beam > 1
    if not (drops_beams or options.selects):
        return engine.search(requests, options, batch_size)
    exact = replace(options, threshold=math.inf, recombine=0, selects=False, rounded=False)
    found: dict[int, list[Hypothesis]] = {}
    plain = [number for number, request in enumerate(requests) if not repeats_itself(request.source)]
    for number, result in zip(plain, engine.search([requests[i] for i in plain], options, batch_size), strict=True):
        has_run_on = result[0].truncated and len(result[0].tokens) > len(requests[number].source)
        if not has_run_on:
            found[number] = result
    if rest := [number for number in range(len(requests)) if number not in found]:
        found.update(zip(rest, engine.search([requests[i] for i in rest], exact, batch_size), strict=True))
    return [found[number] for number in range(len(requests))]


def repeats_itself(source: Sequence[int] | np.ndarray) -> bool:
    """Whether something stands three times in a row, or much of it stands twice."""
    ids = list(source)
    repeated_pairs = len(ids) - 1 - len(set(pairwise(ids)))
    if repeated_pairs >= max(1, _REPEATED_SHARE * len(ids)):
        return True
    for period in range(1, (repeated_pairs + 1) // 2 + 1):
        run = 0
        for piece, earlier in zip(ids[period:], ids, strict=False):
            run = run + 1 if piece == earlier else 0
            if run == 2 * period:
                return True
    return False

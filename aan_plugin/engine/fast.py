"""What `fast` trades for speed, wherever it is offered."""

from dataclasses import replace

from aan_plugin.engine.search import SearchOptions

# Both were chosen on newstest2013 with t5-small, and on Multi30k's validation set with two tiny models.
THRESHOLD = 1.0  # how far a hypothesis's summed log-probability may lie below the best one's
RECOMBINE = 2  # of the hypotheses that end in the same so many pieces, only the best goes on


def with_fast_search(options: SearchOptions, nbest: int, selects: bool) -> SearchOptions:
    """``nbest`` is how many results the user wants. Dropping beams could leave fewer, so then none is dropped."""
    options = replace(options, selects=selects, rounded=selects)
    return replace(options, threshold=THRESHOLD, recombine=RECOMBINE) if nbest == 1 else options

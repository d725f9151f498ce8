"""What `fast` trades for speed, wherever it is offered."""

from dataclasses import replace

from aan_plugin.engine.search import SearchOptions

# Both were chosen on newstest2013 with t5-small, and on Multi30k's validation set with two tiny models.
GAP = 1.0  # how far a hypothesis's summed log-probability may lie below the best one's
MERGE = 2  # of the hypotheses that end in the same so many pieces, only the best goes on


def hastened(options: SearchOptions, nbest: int, screened: bool, coarse: bool = False) -> SearchOptions:
    """``nbest`` is how many results the user wants. Dropping beams could leave fewer, so then none is dropped."""
    options = replace(options, screened=screened, coarse=coarse)
    return replace(options, gap=GAP, merge=MERGE) if nbest == 1 else options

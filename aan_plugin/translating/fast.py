"""What `fast` trades for speed, wherever it is offered."""

from dataclasses import replace

from aan_plugin.engine.search import SearchOptions

GAP = 1.2  # how far a hypothesis's summed log-probability may lie below the best one's


def hastened(options: SearchOptions, nbest: int, screened: bool) -> SearchOptions:
    """``nbest`` is how many results the user wants. Dropping beams could leave fewer, so then none is dropped."""
    return replace(options, gap=GAP if nbest == 1 else options.gap, screened=screened)

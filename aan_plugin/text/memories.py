"""Picks one language pair from the units of a translation memory, each of which may have any languages."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from aan_plugin.errors import InputError
from aan_plugin.text.cleaning import clean
from aan_plugin.text.languages import matching, standard_code

logger = logging.getLogger(__name__)

Unit = Mapping[str, str]  # texts by their language's code, as the file spells it

_MOST_CODES_NAMED = 12


def unit_pairs(path: str, units: Iterable[tuple[int, Unit]], langs: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """The cleaned pairs of units that come with their line numbers. Those that lack a side are counted in a warning."""
    kept = skipped = first_skipped = 0
    codes: set[str] = set()
    for line, unit in units:
        source, target = (code_for(lang, tuple(unit)) for lang in langs)
        if source and target and source != target:
            kept += 1
            yield clean(unit[source]), clean(unit[target])
            continue
        skipped, first_skipped = skipped + 1, first_skipped or line
        if len(codes) < _MOST_CODES_NAMED:
            codes.update(unit)
    if skipped and not kept:
        found = f"; it has {', '.join(sorted(codes)[:_MOST_CODES_NAMED])}" if codes else ""
        raise InputError(f"{path}: no unit has text in both {langs[0]} and {langs[1]}{found}")
    if skipped:
        message = "%s: skipped %d of its %d units, which lack %s or %s; the first is on line %d"
        logger.warning(message, path, skipped, kept + skipped, *langs, first_skipped)


@lru_cache(1024)
def code_for(lang: str, codes: tuple[str, ...]) -> str | None:
    """The code that best names a language, or the first of several: `en` finds `EN-us`, but `pt-PT` not `pt-BR`."""
    standard = [standard_code(code) for code in codes]
    best = matching(lang, standard)
    return next((code for code, spelt in zip(codes, standard, strict=True) if spelt in best), None)

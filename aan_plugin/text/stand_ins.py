"""Puts reserved symbols into a few training pairs, so that a model learns to copy them to the right place."""

import random
import re
import zlib
from collections import Counter

from aan_plugin.text.reserved import RESERVED

FEWEST_PAIRS = 10_000  # a smaller corpus would show each symbol too seldom to teach it

# Pairs that share a word teach the most, since there the symbol has a place in the sentence.
_SHARE_WITH_WORDS, _SHARE_WITHOUT = 0.08, 0.02
_MOST_WORDS = 4
_WORD = re.compile(r"""(?<![^\s(„“"«])\w+(?:[.,:/@-]+\w+)*(?=[.,!?;:)“”"»]*(?:\s|$))""")
_ANY_RESERVED = re.compile(f"[{''.join(RESERVED)}]")


def with_stand_ins(source: str, target: str, tokenized: bool) -> tuple[str, str] | None:
    """The pair with stand-ins, or None for most pairs. The text seeds the choice, so workers and order do not matter.

    A name or number that is on both sides is replaced, as a URL would be, or wrapped, as by tags. Or the whole
    sentence is wrapped, led or followed by symbols.
    """
    seed = zlib.crc32(f"{source}\t{target}".encode())
    if seed >= _SHARE_WITH_WORDS * 2**32 or _ANY_RESERVED.search(source + target):
        return None
    draw, gap = random.Random(seed), " " if tokenized else ""
    words = _shared_words(source, target)
    if not words and seed >= _SHARE_WITHOUT * 2**32:
        return None
    chosen = set(draw.sample(words, min(len(words), draw.randint(1, _MOST_WORDS))))
    # Half of the pairs start from a later symbol, or only the first few would ever be seen.
    first = draw.choice((0, draw.randrange(len(RESERVED))))
    symbols = iter(RESERVED[first:] + RESERVED[:first])
    before = after = ""
    edges = draw.choice(("both", "both", "start", "end")) if not words or draw.random() < 0.2 else None
    if edges in ("both", "start"):
        before = next(symbols) + (gap if edges == "both" else " ")
    replacements = {
        word: gap.join((next(symbols), word, next(symbols))) if draw.random() < 0.3 else next(symbols)
        for word in words
        if word in chosen
    }
    if edges in ("both", "end"):
        after = (gap if edges == "both" else " ") + next(symbols)

    def rewrite(text: str) -> str:
        return before + _WORD.sub(lambda word: replacements.get(word[0], word[0]), text) + after

    return rewrite(source), rewrite(target)


def _shared_words(source: str, target: str) -> list[str]:
    """Those that each side has once, in the source's order. Short ones, such as "in", are mostly alike by chance."""
    left, right = Counter(_WORD.findall(source)), Counter(_WORD.findall(target))
    return [word for word, count in left.items() if count == right[word] == 1 and (len(word) > 3 or not word.isalpha())]

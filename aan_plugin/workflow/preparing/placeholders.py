"""Puts reserved symbols into a few training pairs, so that a model learns to copy them to the right place."""

import random
import re
import zlib
from collections import Counter

from aan_plugin.text.reserved import RESERVED

FEWEST_PAIRS = 10_000  # a smaller corpus would show each symbol too seldom to teach it

_LEAST_SHARE, _MOST_SHARE = 0.04, 0.2
_ENOUGH_DRAWN = 6000
_MOST_WORDS = 4
_WORD = re.compile(r"""(?<![^\s(„“"«])\w+(?:[.,:/@-]+\w+)*(?=[.,!?;:)“”"»]*(?:\s|$))""")
_ANY_RESERVED = re.compile(f"[{''.join(RESERVED)}]")


def share_for(pairs: int) -> float:
    """The share of pairs with a word in common that get placeholders: more in a small corpus, none in a tiny one."""
    return min(_MOST_SHARE, max(_LEAST_SHARE, _ENOUGH_DRAWN / pairs)) if pairs >= FEWEST_PAIRS else 0.0


def with_placeholders(source: str, target: str, share: float) -> tuple[str, str] | None:
    """The pair with placeholders, or None for most pairs. The text seeds the choice, so their order does not matter.

    Names and numbers that are on both sides are replaced.
    """
    seed = zlib.crc32(f"{source}\t{target}".encode())
    if seed / 2**32 >= share or _ANY_RESERVED.search(source + target):
        return None
    words = _shared_words(source, target)
    if not words:
        return None
    draw = random.Random(seed)
    # Half of the pairs start from a later symbol, or only the first few would ever be seen.
    first = draw.choice((0, draw.randrange(len(RESERVED))))
    symbols = RESERVED[first:] + RESERVED[:first]
    chosen = draw.sample(words, min(len(words), draw.randint(1, _MOST_WORDS)))
    replacements = dict(zip((word for word in words if word in chosen), symbols, strict=False))

    def replace(word: re.Match[str]) -> str:
        return replacements.get(word[0], word[0])

    return _WORD.sub(replace, source), _WORD.sub(replace, target)


def _shared_words(source: str, target: str) -> list[str]:
    """Those that each side has once, in the source's order. Short ones, such as "in", are mostly alike by chance."""
    left, right = Counter(_WORD.findall(source)), Counter(_WORD.findall(target))
    return [word for word, count in left.items() if count == right[word] == 1 and (len(word) > 3 or not word.isalpha())]

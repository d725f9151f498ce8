"""The one normal form of a line: training text, text to translate and text to score all pass through it."""

import re
import unicodedata
from itertools import groupby

# A terminal's colour codes; control characters that are not white space; the soft hyphen, zero-width space, word
# joiner and byte-order mark; and the marks that only steer the direction of display.
_NOISE = re.compile(
    r"\x1b\[[0-9;]*m|"
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f"
    r"\ufeff\ufff9-\ufffb\ufffe\uffff]"
)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# Joiners, variation selectors, fillers and tags: spelling when beside a letter or an emoji, nothing when alone.
_INVISIBLE_WORD = re.compile(
    r"(?<!\S)[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200c\u200d\u2800\u3164\ufe00-\ufe0f\uffa0"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+(?!\S)"
)
_BEYOND_LATIN = re.compile(r"[^\x00-\u02ff\u2010-\u2027]")
# A stretch without letters, digits or spaces, which is where combining marks pile up.
_LONG_RUN = re.compile(r"[^\w\s]{32,}")


def clean(text: str) -> str:
    """Return `text` as one line: composed accents (NFC), single plain spaces, and no invisible noise.

    Any white space, line breaks included, is a space. Text with nothing visible in it becomes "".
    """
    if not text.isprintable():
        text = " ".join(_SURROGATE.sub("\ufffd", _NOISE.sub("", text)).split())
    if not text.isascii() and _BEYOND_LATIN.search(text):
        text = unicodedata.normalize("NFC", _LONG_RUN.sub(_in_canonical_order, _INVISIBLE_WORD.sub("", text)))
    return " ".join(text.split()) if "  " in text else text.strip()


def _in_canonical_order(run: re.Match[str]) -> str:
    """NFD with a fast sort. `unicodedata` orders marks by insertion, which is quadratic unless they are in order."""
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in run[0])
    groups = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)

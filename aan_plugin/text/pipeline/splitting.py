"""Cuts a line into sentences, and a sentence that is too long for a model into parts that fit, losing nothing.

The text may hold masks. The cuts' texts, end to end, are the text that was cut.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import sentencex

from aan_plugin.text.languages import base_language
from aan_plugin.text.pipeline.masks import BREAK, CLOSER, MASK, OPENER, UNSPACED, WORD

_NO_SPACE_AFTER_STOP = {"zh", "ja"}
_ORDINALS_WITH_STOP = {"bs", "cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "nb", "nn", "no", "pl", "sk", "sl"}
_ORDINALS_WITH_STOP |= {"sr", "tr"}

_STOPS = ".!?…‼⁇⁈⁉؟۔।॥։።፧။។;"
_WIDE_STOPS = "。！？｡．"
_CLOSERS = f"\"'”’“‘»«›‹)\\]*_{CLOSER}"
_FOOTNOTE = rf"\[\d{{1,3}}\]|{OPENER}\d{{1,3}}{CLOSER}"
_SPAN_FOR_SPACE = rf"(?:(?<={CLOSER})|(?={OPENER}))(?={OPENER}{{0,8}}[^\W\da-z_])"  # "He ran.&nbsp;She sat."
_END = re.compile(
    rf"(?<![{_STOPS}])(?P<stop>[{_STOPS}]+)"
    rf"(?P<closers>(?:[{_CLOSERS}]|{_FOOTNOTE}| [»›{CLOSER}](?![^\W\d]))*)(?:(?P<space> )|{_SPAN_FOR_SPACE})"
    rf"|(?P<wide>[{_WIDE_STOPS}]+|(?<=[{UNSPACED}])[!?]+)[」』”’）)】》{CLOSER}]* ?"
    rf"|(?<=[a-z]{{2}})(?P<tight>[.!?])(?=[A-Z][a-z]* )"
    rf"|(?P<block>{BREAK}[ {BREAK}]*)"
)
_MAY_END = re.compile(rf"[{_STOPS}{_WIDE_STOPS}{BREAK}].")
_NOT_FOR_LIBRARY = re.compile(rf"[\"“”„«»‹›()\[\]{OPENER}{CLOSER}{BREAK}]|(?<!\w)['‘’]|['‘’](?!\w)")
_CONTEXT = 40  # characters on each side of a stop
_ORDINAL = re.compile(r"(?<![\d.,:])\d{1,3}$")
_LAST_WORD = re.compile(r"[\w.]*$")
_LONGEST_ABBREVIATION = 4  # letters, of those that sentencex does not know
# Words whose capital shows that a sentence starts, even after what might be an ordinal, an initial or an abbreviation.
_STARTS = {
    "en": re.compile(r"(?:I|An?|The|This|That|There|These|He|She|They|We|You|It|But|And|In|If|What|How)[ '’][a-z]"),
    "de": re.compile(
        r"(?:Der|Die|Das|Den|Dem|Dann|Danach|Da|Doch|Dies\w{0,2}|Ein\w{0,2}|Er|Sie|Es|Ich|Wir|Du|Ihr\w{0,2}|Sein\w{0,2}"
        r"|Aber|Und|Auch|I[mn]|A[mn]|Als|Auf|Bei|Mit|Nach|Von|Für|Wenn|Wie|Was|Wer|So|Man|Nicht) "
    ),
}
_AFTER_TIME = re.compile(
    r"(?:[A-Z]{1,3}T|UTC|MSK|Eastern|Central|Mountain|Pacific|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)\b"
)
_NEVER_LAST = {"vs", "v", "cf", "viz", "bzw", "vgl", "ca"}
# Captions and headlines often lack their stop: "... onto a truck A man sleeps". But "vitamin A helps" goes on.
_ENGLISH_START = re.compile(
    r" (?=(?:An?|The|Two|Three|Four|Five|Some|Several|This|There|These|He|She|They|We|It) [a-z])"
    r"(?!A (?:is|was|has|and|or|to|in|of|for|with|on|at)\b)"
)
_MAY_END_CAPTION = re.compile(
    r"(?<!\S)(?!(?:the|an|and|or|of|vitamin|hepatitis|influenza|plan|type|group|class|grade|point|option|team|series"
    r"|section|appendix|annex|figure|table|model|part|letter|column|row|size|phase|category|called|named|said)$)"
    r"[a-z][a-z-]+$"
)


def sentence_gap(lang: str) -> str:
    """What a language writes between two sentences."""
    return "" if base_language(lang) in _NO_SPACE_AFTER_STOP else " "


def split_sentences(text: str, lang: str) -> list[str]:
    """Each sentence has the space that follows it."""
    lang = base_language(lang)
    ends = list(_stopped_ends(text, lang)) if _MAY_END.search(text) else []
    if lang == "en":
        ends += _unstopped_ends(text)
    if not ends:
        return [text]
    return [text[start:end] for start, end in pairwise(sorted({0, *ends, len(text)}))]


def _stopped_ends(text: str, lang: str) -> Iterator[int]:
    start, cased = 0, not text.islower()
    for match in _END.finditer(text):
        before = text[max(start, match.start() - _CONTEXT) : match.start()]
        after = text[match.end() : match.end() + _CONTEXT]
        if match["block"]:
            ends = True
        elif match["wide"]:
            quoted = match[0].endswith(("」", "』", "”")) and after.startswith(("と", "って"))
            ends = not quoted and not (before[-1:].isdigit() and after[:1].isdigit())
        else:
            stop = match["stop"] or match["tight"]
            closed = bool(match["closers"] and match["space"]) or (stop in ("?", "!") and before.endswith(('"', "”")))
            ends = _ends_sentence(before, stop, closed, after, lang, cased)
        if ends:
            start = match.end()
            yield start


def _ends_sentence(before: str, stop: str, closed: bool, after: str, lang: str, cased: bool) -> bool:
    """Whether a stop ends a sentence. ``closed`` says that a quote, a bracket or a tag closes at it."""
    before, after = (_NOT_FOR_LIBRARY.sub("", side).replace(WORD, "Name").lstrip() for side in (before, after))
    if (stop == ";" and lang != "el") or not any(map(str.isalpha, before)):
        return False  # with no letters, it is the number of an item in a list
    word = _LAST_WORD.findall(before)[0]
    first = next(filter(str.isalnum, after), "")
    full_stop = stop == "." and not closed
    if cased and first.islower():
        goes_on = closed or stop not in ".!?" or not after[0].isalpha()  # "Is it?" he asked.
        if goes_on or (full_stop and lang != "en" and len(word) <= _LONGEST_ABBREVIATION):
            return False
    if full_stop:
        if word.lower().lstrip("0123456789.") in ("a.m", "p.m") and _AFTER_TIME.match(after):
            return False
        starts = lang in _STARTS and bool(_STARTS[lang].match(after))
        if lang in _ORDINALS_WITH_STOP and _ORDINAL.search(before):
            return starts if lang == "de" else first.isupper()  # any German noun has a capital
        if len(word) == 1 and word.isupper() and word != "I":
            return starts  # an initial
        if starts and word.isalpha() and word.islower():
            return word not in _NEVER_LAST
        if first.isdigit() and word.isalpha() and len(word) > _LONGEST_ABBREVIATION:
            after = "Name"  # in some languages, sentencex lets no sentence start with a number
    return _library_cuts(before + stop.replace("…", "...") + " ", after, lang)


def _library_cuts(left: str, right: str, lang: str) -> bool:
    """sentencex is shown one stop at a time, and no quotes.

    Given a line, it keeps a quotation of many sentences whole, and its time is quadratic in Chinese stops.
    """
    sentences = sentencex.get_sentence_boundaries(lang, left + right)
    return any(sentence["start_index"] in (len(left) - 1, len(left)) for sentence in sentences)


def _unstopped_ends(text: str) -> Iterator[int]:
    for match in _ENGLISH_START.finditer(text):
        before = text[max(0, match.start() - _CONTEXT) : match.start()]
        if _MAY_END_CAPTION.search(before.rstrip(" " + CLOSER)):
            yield match.end()


def cut_to_fit(sentence: str, count_pieces: Callable[[str], int], room: int) -> list[str]:
    """Parts of at most ``room`` pieces: some words; or, of a word longer than that, some characters."""
    parts, used = [""], 0
    for word in re.findall(r"[^ ]+ ?| ", sentence):
        for stretch, size in _halved(word, count_pieces, room):
            if used and used + size > room:
                parts.append("")
                used = 0
            parts[-1] += stretch
            used += size
    return parts


def _halved(word: str, count_pieces: Callable[[str], int], room: int) -> Iterator[tuple[str, int]]:
    size = count_pieces(MASK.sub(" ", word).strip()) + len(MASK.findall(word))
    if size <= room or len(word) == 1:
        yield word, size
    else:
        yield from _halved(word[: len(word) // 2], count_pieces, room)
        yield from _halved(word[len(word) // 2 :], count_pieces, room)

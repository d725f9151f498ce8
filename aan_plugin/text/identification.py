"""Which language a text is in, by py3langid, and whether that is sure enough to act on."""

import math
import re
from collections.abc import Collection, Sequence
from functools import cache
from statistics import mode
from typing import TYPE_CHECKING, NamedTuple

from aan_plugin.text.languages import base_language
from aan_plugin.text.pipeline.masks import MASK, UNSPACED, Masked
from aan_plugin.text.pipeline.spans import mask_spans
from aan_plugin.text.writing_systems import script_of, usual_scripts

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

_NO_LANGUAGE = "zxx"
# Other codes for one language, and rare variants whose names short text in the common language often gets.
_SAME = {"pcm": "en", "hbo": "he", "grc": "el", "uzs": "uz", "fil": "tl", "nb": "no", "gug": "gn", "fuv": "ff"}
# The identifier confuses these, so text is not called foreign to a model of its neighbour.
_NEIGHBOURS = [{"bs", "hr", "sr", "sh", "hbs"}, {"id", "ms"}, {"no", "nn"}, {"ar", "ary", "arz"}, {"fa", "prs"}]

# Text with enough of its expected language's own words needs no identifier, which takes about a second to load.
_COMMON_WORDS = {
    language: frozenset(words.split())
    for language, words in {
        "de": "und ist nicht ein eine einen einem das mit auf für von sich dem zu im auch wird ich wir sie",
        "en": "the and with that this you are it not from his she they were have has been be at of to your what",
        "es": "el los las y del una por con para es pero más",
        "fr": "les et est une dans pour pas qui sur avec du au ce je vous nous",
        "it": "di che è per della non sono gli più nel anche",
        "nl": "het een van niet zijn voor ik dat ook",
        "pt": "não uma em os com é ao mais foi",
        "ru": "и что это он как был его она из к",
    }.items()
}
_SHARE_OF_COMMON_WORDS = 0.08

_MOST_CHARACTERS = 2000  # that are read of one text
_MOST_SEGMENTS = 20
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W\d_{UNSPACED}]+")
_UNSPACED_RUN = rf"{UNSPACED}\u3001-\u303f\uff01\uff0c\uff1a\uff1b\uff1f"  # with its punctuation
_TOKEN = re.compile(rf"[{_UNSPACED_RUN}]+|[^\s{_UNSPACED_RUN}]+")
_NAME_PARTICLES = frozenset(("al", "bin", "da", "de", "del", "der", "di", "du", "la", "van", "von"))
_CODE = re.compile(r"[\d_=<>{}\[\]\\/|@%$#]|\w[.:]\w|^-+\w|[a-z][A-Z]")


class _Evidence(NamedTuple):
    """What it takes to overrule a presumed language. A lead is as `_Scores.lead` gives it."""

    words: int
    lead: float
    lead_without_names: float


FEWEST_WORDS = 3
_FOR_ANY_LANGUAGE = [_Evidence(FEWEST_WORDS, 3.0, 2.0), _Evidence(6, 2.0, 1.0)]
_FOR_THE_TARGET = [*_FOR_ANY_LANGUAGE, _Evidence(6, 0.6, -2.0)]  # it is far likelier than any other
_CLEAR_LEAD = 1.3  # with less, a German word or two often pass for English
_SHARE_OF_FOREIGN_SCRIPT = 0.7  # of the words; fewer may be a quotation
_FEWEST_WORDS_IN_CAPITALS = 6  # capitals hide which words are names
_ENGLISH_HEAD_START = 1.5  # among a model's sources, since a word or two may pass for any language


class Verdict(NamedTuple):
    """``language`` is as `identified_as` spells it. ``confidence`` is from 0 to 1."""

    language: str
    confidence: float


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # about a second and 80 MB

    return LanguageIdentifier.from_model_file(MODEL_FILE)


@cache
def identifiable() -> frozenset[str]:
    """The languages that the identifier knows. The first call loads it."""
    return frozenset(map(identified_as, _identifier().labels)) - {_NO_LANGUAGE}


def identified_as(code: str) -> str:
    """The name that the identifier gives to text in the language of that code."""
    language = base_language(code)
    return _SAME.get(language, language)


_label_language = cache(identified_as)  # the labels are few


class _Scores:
    """Each language's log-likelihood over the root of the text's length, which is py3langid's calibration."""

    def __init__(self, tokens: Sequence[str]) -> None:
        text = " ".join(tokens)
        scale = math.sqrt(len(text.encode(errors="replace")) or 1)
        self.of: dict[str, float] = {}
        ranked = _identifier().rank(text)
        highest = ranked[0][1]  # for text with no known feature, so low that a head start would be rounded away
        for label, score in ranked:
            if label != _NO_LANGUAGE:
                self.of.setdefault(_label_language(label), (score - highest) / scale)
        self.best = next(iter(self.of))

    def lead(self, language: str, rivals: Collection[str]) -> float:
        return self.of[language] - max(self.of[rival] for rival in rivals)

    def presumed(self, languages: Collection[str]) -> str:
        return max(languages, key=lambda language: self.of[language] + _ENGLISH_HEAD_START * (language == "en"))

    def verdict(self, language: str) -> Verdict:
        likelihoods = {other: math.exp(score - self.of[self.best]) for other, score in self.of.items()}
        return Verdict(language, likelihoods[language] / sum(likelihoods.values()))


class Prose:
    """The words of a document's segments, without markup, addresses, variables and code. A long one is sampled."""

    def __init__(self, segments: Sequence[Masked]) -> None:
        sampled = segments[:: math.ceil(len(segments) / _MOST_SEGMENTS) or 1]
        texts = (MASK.sub(" ", segment.text[: _MOST_CHARACTERS // len(sampled)]) for segment in sampled)
        tokens = _TOKEN.findall(" ".join(MASK.sub(" ", mask_spans(Masked.of([text])).text) for text in texts))
        tokens = [token for token in tokens if _WORD.search(token) and not (token.isascii() and _CODE.search(token))]
        self._in_capitals = "".join(tokens).isupper() and 2 * sum(map(str.isupper, tokens)) > len(tokens)
        self._tokens = [token.lower() for token in tokens] if self._in_capitals else tokens
        self.words = _WORD.findall(" ".join(self._tokens))

    def identify(self, sources: Collection[str], target: str | None = None) -> Verdict | None:
        """The likeliest of ``sources``, unless the text is surely in another language. Both are `identified_as`.

        None if there is no word to go by, or the identifier knows none of ``sources``.
        """
        known = sorted(_with_neighbours(sources) & identifiable())
        if not self.words or not known:
            return None
        scores = _Scores(self._tokens)
        presumed = scores.presumed(known)
        if scores.best not in known and self._is_sure(scores, known, scores.best == target):
            return scores.verdict(scores.best)
        if scores.best not in known and (script := self._foreign_script(known)):
            writers = [language for language in scores.of if script in usual_scripts(language)]
            if writers:
                return scores.verdict(scores.presumed(writers))
        verdict = scores.verdict(presumed)
        if presumed in sources:
            return verdict
        return verdict._replace(language=min(_with_neighbours([presumed]).intersection(sources)))

    def likeliest(self) -> str:
        """However unsure. It is quicker than `identify`."""
        return _label_language(_identifier().classify(" ".join(self._tokens))[0])

    def is_probably(self, language: str, rivals: Collection[str]) -> bool:
        """Whether that language is the likeliest of all, or clearly ahead of ``rivals``, however short the text."""
        known = identifiable().intersection(rivals)
        if not self.words or not known or language not in identifiable():
            return False
        scores = _Scores(self._tokens)
        return scores.lead(language, known) > (0 if scores.best == language else _CLEAR_LEAD)

    def code_of(self, language: str) -> str:
        """The standard code, with the script of Chinese, which the identifier does not tell."""
        if language != "zh":
            return language
        text = "".join(self.words)
        simplified, traditional = (len(text.encode(charset, "ignore")) for charset in ("gb2312", "big5"))
        return "zh-Hant" if traditional > simplified else "zh-Hans"

    def is_surely(self, language: str, rivals: Collection[str]) -> bool:
        """Whether the text is in that language, and in none of ``rivals``."""
        known = identifiable().intersection(rivals) - {language}
        if not self.words or not known:
            return False
        scores = _Scores(self._tokens)
        return scores.best == language and self._is_sure(scores, known, is_target=False)

    def _foreign_script(self, languages: Collection[str]) -> str | None:
        """The text's main script, if few of its words are in a script of ``languages``. A lone letter is a symbol."""
        scripts = [script_of(word) for word in self.words if len(word) > 1]
        theirs = {script for language in languages for script in usual_scripts(language)}
        foreign = [script for script in scripts if script not in theirs]
        return mode(foreign) if len(foreign) > _SHARE_OF_FOREIGN_SCRIPT * len(scripts) else None

    def _is_sure(self, scores: _Scores, rivals: Collection[str], is_target: bool) -> bool:
        """Names say little of the language around them, so the words without a capital must agree."""
        plain = [token for token in self._tokens if token == token.lower()]
        telling = [word for word in _WORD.findall(" ".join(plain)) if word not in _NAME_PARTICLES]
        if len(telling) < (_FEWEST_WORDS_IN_CAPITALS if self._in_capitals else 2):
            return False
        plain_scores = _Scores(plain)
        lead, plain_lead = scores.lead(scores.best, rivals), plain_scores.lead(scores.best, rivals)
        return any(
            len(self.words) >= needed.words and lead > needed.lead and plain_lead > needed.lead_without_names
            for needed in (_FOR_THE_TARGET if is_target else _FOR_ANY_LANGUAGE)
        )


def other_language(segments: Sequence[Masked], expected: str) -> str | None:
    """The language that a text is surely in, if it is not that of the code ``expected``."""
    language = identified_as(expected)
    words = [word for segment in segments for word in segment.text[:_MOST_CHARACTERS].lower().split()]
    common = _COMMON_WORDS.get(language, ())
    if sum(word in common for word in words) >= _SHARE_OF_COMMON_WORDS * len(words):
        return None
    prose = Prose(segments)
    verdict = prose.identify([language]) if len(prose.words) >= FEWEST_WORDS else None
    return verdict.language if verdict and verdict.language != language else None


def _with_neighbours(languages: Collection[str]) -> set[str]:
    return set(languages).union(*(group for group in _NEIGHBOURS if not group.isdisjoint(languages)))

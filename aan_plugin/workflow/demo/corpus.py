"""A synthetic English-German corpus, generated from a small model-written grammar.

The German has gender and case agreement, verb-second order after a fronted adverb, and verb-final order in subordinate
clauses and after a modal, so it cannot be translated word for word.
"""

import random
from typing import NamedTuple

# English, German, gender
_ANIMATE = [
    ("dog", "Hund", "m"), ("teacher", "Lehrer", "m"), ("bird", "Vogel", "m"), ("man", "Mann", "m"),
    ("cat", "Katze", "f"), ("woman", "Frau", "f"), ("sister", "Schwester", "f"), ("mouse", "Maus", "f"),
    ("child", "Kind", "n"), ("horse", "Pferd", "n"), ("girl", "Mädchen", "n"), ("sheep", "Schaf", "n"),
]  # fmt: skip
_PLACES = [("garden", "Garten", "m"), ("forest", "Wald", "m"), ("kitchen", "Küche", "f"), ("house", "Haus", "n")]
_ADJECTIVES = [("small", "klein"), ("big", "groß"), ("young", "jung"), ("quiet", "ruhig"), ("beautiful", "schön")]
# English stem, German third person, German infinitive
_VERBS = [
    ("see", "sieht", "sehen"), ("hear", "hört", "hören"), ("find", "findet", "finden"),
    ("paint", "malt", "malen"), ("visit", "besucht", "besuchen"), ("call", "ruft", "rufen"),
]  # fmt: skip
_MODALS = [("can", "kann"), ("must", "muss"), ("wants to", "will")]
_ADVERBS = [("today", "heute"), ("sometimes", "manchmal"), ("now", "jetzt")]
_OPENINGS = [("I know that", "ich weiß, dass"), ("we hope that", "wir hoffen, dass")]
# By English article and case: the German article and the adjective's ending, for each gender
_FORMS = {
    ("the", "nominative"): {"m": ("der", "e"), "f": ("die", "e"), "n": ("das", "e")},
    ("the", "accusative"): {"m": ("den", "en"), "f": ("die", "e"), "n": ("das", "e")},
    ("the", "dative"): {"m": ("dem", "en"), "f": ("der", "en"), "n": ("dem", "en")},
    ("a", "nominative"): {"m": ("ein", "er"), "f": ("eine", "e"), "n": ("ein", "es")},
    ("a", "accusative"): {"m": ("einen", "en"), "f": ("eine", "e"), "n": ("ein", "es")},
    ("a", "dative"): {"m": ("einem", "en"), "f": ("einer", "en"), "n": ("einem", "en")},
}


class SentencePair(NamedTuple):
    en: str
    de: str


def generate(count: int, seed: int = 1) -> list[SentencePair]:
    """That many pairs, no two alike."""
    rng, pairs = random.Random(seed), dict[SentencePair, None]()
    while len(pairs) < count:
        pairs[_sentence(rng)] = None
    return list(pairs)


def _noun_phrase(rng: random.Random, nouns: list[tuple[str, str, str]], case: str) -> SentencePair:
    (noun, german, gender), article = rng.choice(nouns), rng.choice(["the", "a"])
    determiner, ending = _FORMS[article, case][gender]
    if rng.random() < 0.6:
        return SentencePair(f"{article} {noun}", f"{determiner} {german}")
    adjective, stem = rng.choice(_ADJECTIVES)
    return SentencePair(f"{article} {adjective} {noun}", f"{determiner} {stem}{ending} {german}")


def _sentence(rng: random.Random) -> SentencePair:
    subject, rest = _noun_phrase(rng, _ANIMATE, "nominative"), _noun_phrase(rng, _ANIMATE, "accusative")
    if rng.random() < 0.3:
        place = _noun_phrase(rng, _PLACES, "dative")
        rest = SentencePair(f"{rest.en} in {place.en}", f"{rest.de} in {place.de}".replace("in dem", "im"))
    stem, finite, infinitive = rng.choice(_VERBS)
    verb = f"{stem}s"
    if rng.random() < 0.3:
        modal, finite = rng.choice(_MODALS)
        verb, rest = f"{modal} {stem}", SentencePair(rest.en, f"{rest.de} {infinitive}")
    english, form = f"{subject.en} {verb} {rest.en}", rng.random()
    if form < 0.25:
        adverb, fronted = rng.choice(_ADVERBS)
        english, german = f"{adverb} {english}", f"{fronted} {finite} {subject.de} {rest.de}"
    elif form < 0.5:
        opening, main = rng.choice(_OPENINGS)
        english, german = f"{opening} {english}", f"{main} {subject.de} {rest.de} {finite}"
    else:
        german = f"{subject.de} {finite} {rest.de}"
    return SentencePair(*(f"{text[0].upper()}{text[1:]}." for text in (english, german)))

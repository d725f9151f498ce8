"""A model that writes what a test tells it to, in pieces of one character or of one common word."""

import re
import string

import numpy as np

from aan_plugin.formats.documents.html import HtmlDocument
from aan_plugin.formats.documents.lines import LineDocument
from aan_plugin.text.pipeline.alphabet import Alphabet, Sides
from aan_plugin.text.pipeline.joining import warnings_of
from aan_plugin.text.pipeline.parts import Found
from aan_plugin.text.pipeline.pipeline import Options, Pipeline
from aan_plugin.text.vocabulary import UNK, Vocabulary

WORDS = "the not you never open door do feed animals us who met it is my order where das die der wenn"
NAMES = "Austria NATO WHO Tiere 鹦鹉"
# As T5's, it has no Ä or Ö.
CHARACTERS = " " + string.ascii_letters + string.digits + "äöüÜß.,;:!?'\"-()$€%&/=#@*+–狗看猫我有。"


class Codec:
    def __init__(self, words):
        self._piece = re.compile("|".join(rf"(?<![A-Za-z]){word}(?![A-Za-z])" for word in words) + "|.")

    def encode(self, text):
        return self._piece.findall(text)

    def decode(self, pieces):
        return "".join(pieces).strip()


def alphabet(lang, extra=()):
    words = [*WORDS.split(), *NAMES.split()]
    return Alphabet(Codec(words), Vocabulary((piece, 1000) for piece in [*words, *extra, *CHARACTERS]), lang)


def rot13(text):
    """Stands for a faithful model: each word changes, but for those in capitals, such as the first placeholders."""
    table = str.maketrans(string.ascii_lowercase, string.ascii_lowercase[13:] + string.ascii_lowercase[:13])
    return re.sub(r"\b(?!London|Taxi|Pizza)\w+", lambda word: word[0].translate(table), text)


class Scripted:
    """`script` maps what the model reads to what it writes; to anything else, it applies `otherwise`.

    `unbanned` are written in place of those as long as the search bans nothing. `spellings` are the lower-case words
    that it finds likely.
    """

    def __init__(self, script=None, otherwise=rot13, unbanned=None, spellings=(), langs=("en", "de"), extra=()):
        self.script, self.otherwise, self.unbanned, self.spellings = script or {}, otherwise, unbanned or {}, spellings
        self.sides = Sides(alphabet(langs[0], extra), alphabet(langs[1], extra), langs, 2000, 2000)
        self.batches = []

    @property
    def read(self):
        return [text for batch in self.batches for text in batch]

    def search(self, queries):
        texts = [self.sides.source.decode(query.ids) for query in queries]
        self.batches += [texts] if texts else []
        return [[Found(self._write(text, query), -1.0, False)] for text, query in zip(texts, queries, strict=True)]

    def _write(self, text, query):
        script = self.script if query.ban_unknown or query.no_repeat_ngram_size else self.script | self.unbanned
        ids = self.sides.target.encode(script[text] if text in script else self.otherwise(text))
        return [piece for piece in ids if piece != UNK or not query.ban_unknown]

    def score(self, sources, targets):
        return [self._scores(*pair) for pair in zip(sources, targets, strict=True)]

    def continuations(self, openings):
        return [[] for _ in openings]

    def _scores(self, source, target):
        """A word is unlikely unless it is one of `spellings`, or the source's own or its `rot13`."""
        read, symbols = self.sides.source.decode(source), self.sides.target.vocabulary.symbols
        likely = {*re.findall(r"\w+", f"{read} {rot13(read)}"), *self.spellings}
        pieces = [symbols[piece] for piece in target[:-1]]
        by_character = [
            0.0 if word in likely or not word.isalnum() else -3.0
            for word in re.findall(r"\w+|\W", "".join(pieces))
            for _ in word
        ]
        starts = np.cumsum([0, *map(len, pieces)])[:-1]
        return np.array([*(by_character[start] for start in starts), 0.0])

    def translate(self, *texts, html=False, **options):
        """Each text's translation. `warnings` has each one's."""
        documents = [HtmlDocument(text) if html else LineDocument(text, self.sides.langs[0]) for text in texts]
        segments = [segment for document in documents for segment in document.segments]
        found = iter(Pipeline(self.sides).translate(segments, [()] * len(segments), self, Options(**options)))
        rows = [[next(found).choices[0] for _ in document.segments] for document in documents]
        self.warnings = [warnings_of(row) for row in rows]
        return [document.write([choice.text for choice in row]) for document, row in zip(documents, rows, strict=True)]


class Continuing(Scripted):
    """It writes `start`, or what it is forced to start with, and then `rest`."""

    def search(self, queries):
        target = self.sides.target
        starts = [target.decode(query.prefix) or self.start for query in queries]
        return [[Found(target.encode(start + self.rest), -1.0, False)] for start in starts]

"""What the pipeline asks of a model, and what it keeps of the answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from aan_plugin.text.pipeline.glossary import Term
from aan_plugin.text.pipeline.masks import Masked
from aan_plugin.text.pipeline.placeholders import Placeholders, shown


class Query(NamedTuple):
    """One search.

    Attributes:
        ids: the source's, with EOS.
        key: where the sentence stands in the input, which decides its samples.
        prefix: the ids with which the translation must start.
    """

    ids: list[int]
    key: tuple[int, ...]
    ban_unknown: bool = False
    no_repeat_ngram_size: int = 0
    prefix: tuple[int, ...] = ()


class Found(NamedTuple):
    """A hypothesis. ``ids`` end with EOS."""

    ids: list[int]
    score: float
    truncated: bool


class Opening(NamedTuple):
    """The start of a translation of ``source``: ``length`` ids, of which the first are ``prefix``."""

    source: list[int]
    prefix: list[int]
    length: int


class Searcher(Protocol):
    """A model in one direction, with the user's search options. It adds its own language tags or prompt."""

    def search(self, queries: Sequence[Query]) -> list[list[Found]]:
        """Each query's hypotheses, best first, or its samples."""

    def score(self, sources: Sequence[list[int]], targets: Sequence[list[int]]) -> list[np.ndarray]:
        """The log-probability of each id of each target."""

    def continuations(self, openings: Sequence[Opening]) -> list[list[list[int]]]:
        """The likeliest few ways to write each opening, without EOS."""


class Output(NamedTuple):
    """A hypothesis, and its text, in which the placeholders still stand."""

    text: str
    ids: list[int]
    score: float
    truncated: bool


@dataclass(frozen=True)
class Part:
    """A sentence, or a piece of one, and how it is put to the model.

    Attributes:
        key: as in `Query`.
        tried: the placeholders that have been lost before.
        touches: whether its translation follows the one before it with no space.
        continues: whether it starts in the middle of a sentence.
        ending: the mark that takes the place of its translation's full stop; None leaves the translation as it is.
        edited: the outputs, where a repair has mended them itself and no search is needed.
        terms: each glossary term as ``source`` has it, and as the translation must.
        inflected: each longer word of the translation that is known to stand for a term, with that target term.
        spared: each term in ``source`` that is another part of speech, with the model's word that stays for it.
        placed: the terms in ``source`` that were forced, or found in another form.
        unforced: the terms in ``source`` that the model could not be forced to write.
    """

    source: Masked
    key: tuple[int, ...] = ()
    placeholders: Placeholders = field(default_factory=dict)
    tried: frozenset[str] = frozenset()
    touches: bool = False
    continues: bool = False
    ending: str | None = None
    ban_unknown: bool = False
    no_repeat_ngram_size: int = 0
    edited: tuple[Output, ...] = ()
    terms: tuple[tuple[str, str], ...] = ()
    inflected: tuple[tuple[str, str], ...] = ()
    spared: tuple[tuple[Term, str], ...] = ()
    placed: tuple[Term, ...] = ()
    unforced: tuple[Term, ...] = ()
    prefix: tuple[int, ...] = ()

    @property
    def shown(self) -> str:
        return shown(self.source, self.placeholders)


@dataclass(frozen=True)
class Draft:
    """A part and what the model made of it. A part with nothing to translate has no ``ids`` and no ``outputs``."""

    part: Part
    ids: list[int] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)

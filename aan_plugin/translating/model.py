"""A loaded model folder: lines of text in, hypotheses out. ``Translator`` and `aan translate` both stand on it."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import NamedTuple

from aan_plugin.engine.search import Hypothesis, Request, SearchOptions, require_count
from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.storage.folder import DICTIONARIES, SHORTLIST, WEIGHTS, ModelFolder
from aan_plugin.text.shortlist import Shortlist
from aan_plugin.text.splitting import split_line
from aan_plugin.text.subwords import load_codec
from aan_plugin.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

SHORTLIST_SIZE = 2048
_LONGEST_PART = 100  # pieces; few models have seen longer sentences
_MOST_WARNINGS = 20


class Translation(NamedTuple):
    """One translation of a line.

    Attributes:
        text: the detokenised text.
        score: the natural log-probability, divided by the length penalty. For a split line, the mean over its parts.
        truncated: whether the length limit cut it, or any of its parts.
        parts: 1, or more for a line that was too long for the model, or 0 for a blank line.
    """

    text: str
    score: float
    truncated: bool
    parts: int


@dataclass(frozen=True)
class Settings:
    """All that decides a line's translation besides the model. ``shortlist`` is its size, or None for no shortlist."""

    search: SearchOptions = field(default_factory=SearchOptions)
    max_len_a: float = 2
    max_len_b: int = 10
    shortlist: int | None = None

    def __post_init__(self) -> None:
        require_count("--max-len-b", self.max_len_b, 0)
        if not isinstance(self.max_len_a, Real) or not 0 <= self.max_len_a < math.inf:
            raise InputError(f"--max-len-a must be a number, at least 0, not {self.max_len_a!r}")
        if self.shortlist is not None:
            require_count("--shortlist-size", self.shortlist, 8)


class Model:
    def __init__(self, path: StrPath, device: str, precision: str, threads: int | None) -> None:
        self.folder = folder = ModelFolder.open(path)
        verified = folder.start_verifying()
        # Imported here so that the files are checked while torch loads.
        from aan_plugin.engine.engine import Engine
        from aan_plugin.engine.kernels import choose_kernels
        from aan_plugin.storage.tensors import StoredWeights

        kernels = choose_kernels(device, precision, threads)
        verified()
        joint = folder.files[DICTIONARIES[0]] == folder.files[DICTIONARIES[1]]
        self.source = Vocabulary.load(folder.path / DICTIONARIES[0])
        self.target = self.source if joint else Vocabulary.load(folder.path / DICTIONARIES[1])
        self.source_codec, self.target_codec = (load_codec(folder.subword_model, lang) for lang in folder.langs)
        weights = StoredWeights(folder.path / WEIGHTS, folder.tied)
        try:
            self.engine = Engine(folder.spec, weights, kernels=kernels)
        except InputError as error:
            raise InputError(f"{folder.path / WEIGHTS}: {error}") from None
        logger.info("%s to %s, with %s", *folder.langs, self.engine.description)

    @cached_property
    def shortlist(self) -> Shortlist:
        if SHORTLIST not in self.folder.files:
            raise InputError(f"{self.folder.path} has no shortlist; export the model with --shortlist")
        return Shortlist.load(self.folder.path / SHORTLIST)

    def translate(self, lines: Sequence[str], settings: Settings, batch_size: int | None) -> list[list[Translation]]:
        """Each cleaned line's translations, best first."""
        requests = [[self._request(pieces, settings) for pieces in self._parts(line)] for line in lines]
        found = iter(self.engine.search([part for parts in requests for part in parts], settings.search, batch_size))
        return [self._join([next(found) for _ in parts]) for parts in requests]

    def _parts(self, line: str) -> list[list[str]]:
        pieces, spec = self.source_codec.encode(line), self.folder.spec
        if len(pieces) < spec.encoder.max_positions:
            return [pieces] if pieces else []
        room = min(_LONGEST_PART, spec.encoder.max_positions - 1, spec.decoder.max_positions // 2)
        return split_line(line, self.source_codec.encode, max(room, 1))

    def _request(self, pieces: list[str], settings: Settings) -> Request:
        ids = self.source.encode(pieces)
        limit = max(settings.search.min_len, int(settings.max_len_a * len(ids) + settings.max_len_b))
        if settings.shortlist is None:
            return Request(ids, limit)
        return Request(ids, limit, self.shortlist.choose(ids, min(settings.shortlist, len(self.target))))

    def _join(self, parts: list[list[Hypothesis]]) -> list[Translation]:
        """A split line's n-th translation joins the n-th of each part."""
        translations = []
        for row in zip(*parts, strict=False):
            texts = [self.target_codec.decode(self.target.decode(part.tokens.tolist())) for part in row]
            score = sum(part.score for part in row) / len(row)
            translations.append(
                Translation(" ".join(filter(None, texts)), score, any(p.truncated for p in row), len(row))
            )
        return translations or [Translation("", 0.0, False, 0)]


class Warnings:
    """Names the lines that were split or cut: the first few of each kind, and then their number."""

    def __init__(self) -> None:
        self.counts = {"split": 0, "cut": 0}

    def check(self, number: int, best: Translation) -> None:
        if best.parts > 1:
            self._warn("split", f"line {number} is too long for the model, and was translated in {best.parts} parts")
        if best.truncated:
            self._warn("cut", f"line {number}: the translation was cut by the length limit (see --max-len-a and -b)")

    def finish(self) -> None:
        for kind, count in self.counts.items():
            if count > _MOST_WARNINGS:
                logger.warning("%d lines were %s in all; --jsonl marks each", count, kind)

    def _warn(self, kind: str, message: str) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _MOST_WARNINGS:
            logger.warning(message)

"""Lines of text in, translations out. ``Translator`` and `aan translate` both stand on it."""

from collections.abc import Sequence

from aan_plugin.engine.search import Hypothesis, Request
from aan_plugin.text.splitting import split_line
from aan_plugin.translating.model import Model
from aan_plugin.translating.results import Translation
from aan_plugin.translating.settings import Settings

_LONGEST_PART = 100  # pieces; few models have seen longer sentences


def translate_lines(
    model: Model, lines: Sequence[str], settings: Settings, batch_size: int | None
) -> list[list[Translation]]:
    """Each cleaned line's translations, best first."""
    requests = [[_request(model, pieces, settings) for pieces in _parts(model, line)] for line in lines]
    found = iter(model.engine.search([part for parts in requests for part in parts], settings.search, batch_size))
    return [_join(model, [next(found) for _ in parts]) for parts in requests]


def _parts(model: Model, line: str) -> list[list[str]]:
    pieces, spec = model.source_codec.encode(line), model.folder.spec
    if len(pieces) < spec.encoder.max_positions:
        return [pieces] if pieces else []
    room = min(_LONGEST_PART, spec.encoder.max_positions - 1, spec.decoder.max_positions // 2)
    return split_line(line, model.source_codec.encode, max(room, 1))


def _request(model: Model, pieces: list[str], settings: Settings) -> Request:
    ids = model.source.encode(pieces)
    limit = max(settings.search.min_len, int(settings.max_len_a * len(ids) + settings.max_len_b))
    if settings.shortlist is None:
        return Request(ids, limit)
    return Request(ids, limit, model.shortlist.choose(ids, min(settings.shortlist, len(model.target))))


def _join(model: Model, parts: list[list[Hypothesis]]) -> list[Translation]:
    """A split line's n-th translation joins the n-th of each part."""
    translations = []
    for row in zip(*parts, strict=False):
        texts = [model.target_codec.decode(model.target.decode(part.tokens.tolist())) for part in row]
        score = sum(part.score for part in row) / len(row)
        translations.append(Translation(" ".join(filter(None, texts)), score, any(p.truncated for p in row), len(row)))
    return translations or [Translation("", 0.0, False, 0)]

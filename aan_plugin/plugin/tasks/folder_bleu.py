"""``--eval-bleu`` for ``--task aan_folder``: the engine's translations, scored against the raw references."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairseq.logging import metrics
from sacrebleu.metrics import BLEU

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search import Request
from aan_plugin.errors import InputError
from aan_plugin.formats.encoding import Encoding
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.settings import Settings
from aan_plugin.text.bleu import make_bleu

logger = logging.getLogger(__name__)

_OPTIONS = ("beam", "lenpen", "max_len_a", "max_len_b", "no_repeat_ngram_size")
_MATCHES = [f"_bleu_counts_{order}" for order in range(4)]
_NGRAMS = [f"_bleu_totals_{order}" for order in range(4)]
_STATISTICS = [*_MATCHES, *_NGRAMS, "_bleu_sys_len", "_bleu_ref_len"]


class ValidationText:
    """A split's raw lines. One tokeniser serves all of its batches."""

    def __init__(self, pairs: list[tuple[str, str]], lang: str) -> None:
        self.pairs = pairs
        self.bleu = make_bleu(lang, [reference for _, reference in pairs])


class FolderBleu:
    """``options`` is the JSON of --eval-bleu-args. What it leaves out is as in `aan translate` with this folder."""

    def __init__(self, folder: ModelFolder, encoding: Encoding, options: str, prints_samples: bool) -> None:
        self.encoding, self.prints_samples = encoding, prints_samples
        self.settings = _settings(folder, options)
        asked = self.settings.search
        min_len = asked.min_len + len(encoding.frame.forced)
        self.search = replace(asked, min_len=min_len, free_prefix=folder.framing.free_prefix)

    def count(self, engine: Engine, text: ValidationText, numbers: list[int]) -> dict[str, int]:
        """BLEU's statistics for these pairs. Each is a number, so that fairseq can sum it over processes."""
        sources, references = zip(*(text.pairs[number] for number in numbers), strict=True)
        translations = self._translate(engine, sources)
        if self.prints_samples:
            logger.info("example hypothesis: %s", translations[0])
            logger.info("example reference: %s", references[0])
        score = text.bleu.corpus_score(translations, [references])
        return dict(zip(_STATISTICS, [*score.counts, *score.totals, score.sys_len, score.ref_len], strict=True))

    def _translate(self, engine: Engine, sources: Sequence[str]) -> list[str]:
        frame, forced = self.encoding.frame, len(self.encoding.frame.forced)
        requests = [
            Request(frame.wrap(ids), forced + self.settings.length_limit(len(ids)), None, frame.forced, frame.start)
            for ids in map(self.encoding.source.encode, sources)
        ]
        found = engine.search(requests, self.search)
        return [self.encoding.target.decode(best.tokens[forced:-1].tolist()) for best, *_ in found]


def log_bleu(logging_outputs: list[dict[str, Any]]) -> None:
    """Adds the batches' statistics to fairseq's meters, from which ``bleu`` is derived. Training batches have none."""
    if counted := [output for output in logging_outputs if _STATISTICS[0] in output]:
        for name in _STATISTICS:
            metrics.log_scalar(name, sum(int(output[name]) for output in counted))
        metrics.log_derived("bleu", _corpus_bleu)


def _corpus_bleu(meters: Any) -> float:
    total = {name: int(meters[name].sum) for name in _STATISTICS}
    matches, ngrams = [total[name] for name in _MATCHES], [total[name] for name in _NGRAMS]
    return round(BLEU.compute_bleu(matches, ngrams, total["_bleu_sys_len"], total["_bleu_ref_len"], "exp").score, 2)


def _settings(folder: ModelFolder, options: str) -> Settings:
    try:
        given = json.loads(options)
    except ValueError:
        given = None
    if not isinstance(given, dict) or given.keys() - set(_OPTIONS):
        raise InputError(f"--eval-bleu-args must be a JSON object with any of {', '.join(_OPTIONS)}, not {options}")
    try:
        return Settings.from_options(folder.defaults, shortlist=False, **given)
    except InputError as error:
        raise InputError(f"--eval-bleu-args: {error}") from None

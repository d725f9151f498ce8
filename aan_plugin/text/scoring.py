"""BLEU in its three usual forms, and chrF. sacreBLEU gets the text as the files have it, so the numbers are its own."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from aan_plugin.errors import InputError
from aan_plugin.text import moses
from aan_plugin.text.bleu import make_bleu
from aan_plugin.text.chrf import ChrfTally
from aan_plugin.text.cleaning import clean
from aan_plugin.text.hypotheses import read_hypotheses, unmarked
from aan_plugin.text.languages import base_language
from aan_plugin.text.segments import open_segments
from aan_plugin.text.wmt import Key, Row, first_of

logger = logging.getLogger(__name__)

LABELS = {
    "sacrebleu": "sacreBLEU (detokenised: the one to compare)",
    "chrf": "chrF",
    "tokenized_bleu": "tokenised BLEU (Moses)",
    "compound_split_bleu": "compound-split BLEU (the AAN paper's)",
}
_CHUNK_LINES = 200  # sacreBLEU holds every n-gram of what it is given at once, which is some 50 kB a line
_SUSPECT_LINES = 100  # that end in " .", which is when sacreBLEU itself would warn


def score_files(
    hypotheses: str,
    references: Sequence[str],
    lang: str | None,
    tokenized: bool = False,
    encoding: str | None = None,
    tokenize: str | None = None,
) -> dict[str, Any]:
    """Each file of `references` holds one translation of every sentence, or in WMT's formats several."""
    files = [(path, *_read_reference(path, lang, encoding)) for path in references]
    first, first_rows, _ = files[0]
    found, found_keys = read_hypotheses(hypotheses, len(first_rows), encoding)
    if len(found) != len(first_rows):
        raise InputError(f"{hypotheses} has {len(found)} translations but {first} has {len(first_rows)} lines")
    order = found_keys or next((keys for _, _, keys in files if keys), None)
    columns = []
    for path, rows, keys in files:
        if len(rows) != len(first_rows):
            raise InputError(f"{path} has {len(rows)} lines but {first} has {len(first_rows)}")
        columns.append(_in_order(path, rows, keys, order))
    return score(found, [sum(rows, ()) for rows in zip(*columns, strict=True)], lang, tokenized, tokenize)


def _read_reference(path: str, lang: str | None, encoding: str | None) -> tuple[list[Row], list[Key] | None]:
    with open_segments(path, encoding, side="reference", lang=lang and base_language(lang), raw=True) as reader:
        lines: list[Row] = [(line,) for line in unmarked(reader)]
    if not lines:
        raise InputError(f"{path} has no lines")
    return reader.rows or lines, reader.keys


def _in_order(path: str, rows: list[Row], keys: list[Key] | None, order: list[Key] | None) -> list[Row]:
    """Files of SGML may list the same documents in different orders."""
    if keys is None or order is None or keys == order:
        return rows
    by_key = dict(zip(keys, rows, strict=True))
    if len(by_key) == len(rows) and by_key.keys() == set(order):
        return [by_key[key] for key in order]
    logger.warning("%s names other documents or segments than the file before it; they are paired by position", path)
    return rows


def score(
    hypotheses: Sequence[str],
    references: Sequence[str | Row],
    lang: str | None,
    tokenized: bool = False,
    tokenize: str | None = None,
) -> dict[str, Any]:
    """The keys of `LABELS`, and "signature". The two that need Moses' rules for a language are None without one.

    A sentence has one reference or a row of them. `tokenized` says that the hypotheses are Moses tokens, with
    compounds split or not. `tokenize` names one of sacreBLEU's tokenisers.
    """
    from sacrebleu.metrics import BLEU

    if tokenized and not lang:
        raise InputError("--tokenized needs --lang, since Moses' rules depend on the language")
    if not tokenized and sum(line.endswith(" .") for line in hypotheses) >= _SUSPECT_LINES:
        logger.warning("many translations end in ' .'; if they are Moses tokens, pass --tokenized")
    rows = [(row,) if isinstance(row, str) else row for row in references]
    bleu = make_bleu(lang, map(first_of, rows), tokenize)
    target = bleu.trg_lang
    texts = detokenized(hypotheses, target) if tokenized else hypotheses
    unspaced = target in ("zh", "ja")  # Moses would take each of their sentences for one word

    def moses_tokens(line: str) -> str:
        return moses.tokenize(bleu.tokenizer(clean(line)) if unspaced else clean(line), target)

    standard, chrf = _BleuTally(bleu), ChrfTally()
    on_tokens, on_split = (_BleuTally(BLEU(tokenize="none", force=True)) for _ in range(2))
    for start in range(0, len(rows), _CHUNK_LINES):
        chunk = slice(start, start + _CHUNK_LINES)
        standard.add(texts[chunk], rows[chunk])
        chrf.add(texts[chunk], rows[chunk])
        if not lang:
            continue
        if tokenized and not unspaced:
            tokens = [moses.join_compounds(clean(line)) for line in hypotheses[chunk]]
        else:
            tokens = list(map(moses_tokens, texts[chunk]))
        gold = _map_rows(moses_tokens, rows[chunk])
        on_tokens.add(tokens, gold)
        on_split.add(list(map(moses.split_compounds, tokens)), _map_rows(moses.split_compounds, gold))
    scores = standard.score(), chrf.score() if rows else None, on_tokens.score(), on_split.score()
    return {**dict(zip(LABELS, scores, strict=True)), "signature": standard.signature()}


def detokenized(hypotheses: Sequence[str], lang: str) -> list[str]:
    return [moses.detokenize(clean(line), lang) for line in hypotheses]


def _map_rows(change: Callable[[str], str], rows: Sequence[Row]) -> list[Row]:
    return [tuple(None if text is None else change(text) for text in row) for row in rows]


class _BleuTally:
    """sacreBLEU's BLEU, fed a chunk at a time. A corpus's score depends only on the sums of its sentences' counts."""

    def __init__(self, metric: Any) -> None:
        self._metric = metric
        self._chunks: list[Any] = []  # the score of each, with its counts
        self._reference_counts: set[int] = set()

    def add(self, hypotheses: Sequence[str], rows: Sequence[Row]) -> None:
        self._chunks.append(self._metric.corpus_score(hypotheses, list(zip(*rows, strict=True))))
        self._reference_counts.add(self._metric.num_refs)

    def score(self) -> float | None:
        if not (chunks := self._chunks):
            return None
        matches = [sum(order) for order in zip(*(chunk.counts for chunk in chunks), strict=True)]
        ngrams = [sum(order) for order in zip(*(chunk.totals for chunk in chunks), strict=True)]
        lengths = sum(chunk.sys_len for chunk in chunks), sum(chunk.ref_len for chunk in chunks)
        return round(self._metric.compute_bleu(matches, ngrams, *lengths, self._metric.smooth_method).score, 2)

    def signature(self) -> str:
        signature = self._metric.get_signature()
        if len(self._reference_counts) > 1:
            signature.update("nrefs", "var")
        return str(signature)

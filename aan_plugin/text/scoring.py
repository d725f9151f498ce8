"""BLEU in its three usual forms, and chrF, always against the raw reference."""

import re
from typing import Any

from aan_plugin.errors import InputError
from aan_plugin.text import corpus, moses
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import LineReader
from aan_plugin.text.subwords import join_bpe

LABELS = {
    "sacrebleu": "sacreBLEU (detokenised: the one to compare)",
    "chrf": "chrF",
    "tokenized_bleu": "tokenised BLEU (Moses)",
    "compound_split_bleu": "compound-split BLEU (the AAN paper's)",
}
_LOG_LINE = re.compile(r"([HD])-(\d+)\t\S+\t(.*)", re.S)


def read_hypotheses(path: str, expected: int, encoding: str | None = None) -> list[str]:
    """The lines of a plain file, or the best hypotheses in a log of fairseq-generate, in the order of their ids."""
    if corpus.is_sgml(path):
        return list(corpus.read_side(path, encoding))
    with LineReader(path, encoding, raw=True) as reader:
        lines = list(reader)
    logged: dict[str, dict[int, str]] = {"H": {}, "D": {}}
    for match in filter(None, map(_LOG_LINE.match, lines)):
        logged[match[1]].setdefault(int(match[2]), match[3])
    found = logged["D"] or logged["H"]
    if not found:
        return [clean(line) for line in lines]
    if missing := sorted(set(range(expected)) - found.keys()):
        shown = ", ".join(map(str, missing[:5])) + ", ..." * (len(missing) > 5)
        raise InputError(f"{reader.name} lacks {len(missing)} of the reference's {expected} sentences (ids {shown})")
    texts = [found[number] for number in sorted(found)]
    if any("▁" in text for text in texts):
        return [clean(text.replace(" ", "").replace("▁", " ")) for text in texts]
    return [clean(join_bpe(text)) for text in texts]


def score_files(hypotheses: str, reference: str, lang: str, tokenized: bool, encoding: str | None) -> dict[str, Any]:
    references = list(corpus.read_side(reference, encoding))
    if not references:
        raise InputError(f"{reference} has no lines")
    found = read_hypotheses(hypotheses, len(references), encoding)
    if len(found) != len(references):
        raise InputError(f"{hypotheses} has {len(found)} translations but {reference} has {len(references)} lines")
    return score(found, references, lang, tokenized)


def score(hypotheses: list[str], references: list[str], lang: str, tokenized: bool = False) -> dict[str, Any]:
    """``tokenized`` says that the hypotheses are Moses tokens, with compounds split or not."""
    from sacrebleu.metrics import BLEU, CHRF

    texts = [moses.detokenize(line, lang) for line in hypotheses] if tokenized else hypotheses
    tokens = [moses.join_compounds(line) if tokenized else moses.tokenize(line, lang) for line in hypotheses]
    gold = [moses.tokenize(line, lang) for line in references]
    split, split_gold = ([moses.split_compounds(line) for line in lines] for lines in (tokens, gold))
    standard, as_given = BLEU(tokenize="zh" if lang[:2] == "zh" else "13a"), BLEU(tokenize="none", force=True)
    scores = {
        "sacrebleu": standard.corpus_score(texts, [references]),
        "chrf": CHRF().corpus_score(texts, [references]),
        "tokenized_bleu": as_given.corpus_score(tokens, [gold]),
        "compound_split_bleu": as_given.corpus_score(split, [split_gold]),
    }
    return {name: round(found.score, 2) for name, found in scores.items()} | {
        "signature": str(standard.get_signature())
    }

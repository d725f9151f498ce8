"""Finds out how a checkpoint's training text was prepared, and refuses what a model folder could not follow."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aan_plugin.errors import InputError
from aan_plugin.formats import datasets
from aan_plugin.text.conventions import LANGUAGE_TAG, Conventions, Counts, is_word_segmented, ordinary_pieces
from aan_plugin.text.languages import base_language
from aan_plugin.text.subwords import MosesBPE, SentencePiece
from aan_plugin.text.vocabulary import EOS, Vocabulary

logger = logging.getLogger(__name__)

_SAMPLE_BLOCKS, _BLOCK_TOKENS = 100, 100_000
_FEWEST_TOKENS = 10_000  # a smaller dataset may lack capitals or quotes by chance
_MOST_FOREIGN_PIECES, _LEAST_OWN_PIECES = 0.1, 0.02
_FEWEST_TAGS = 0.002  # of all pieces; a tag on each sentence makes ten times as many


@dataclass(frozen=True)
class ExportedSide:
    """The source or the target. ``counts`` say how often its text has each piece, and ``openings`` how often
    a sentence starts with it, if that is known.
    """

    lang: str
    dictionary: Path
    counts: Counts
    openings: Counts | None
    subwords: Path
    is_bpe: bool


def dataset_prefix(data: str, split: str, langs: Sequence[str], lang: str) -> str | None:
    """fairseq reads the files of either direction."""
    prefixes = (f"{data}/{split}.{'-'.join(pair)}.{lang}" for pair in (langs, langs[::-1]))
    return next((prefix for prefix in prefixes if Path(f"{prefix}.idx").exists()), None)


def count_pieces(
    data: str, pair_of: Mapping[str, Sequence[str]], vocabulary: Vocabulary
) -> tuple[Counts, Counts | None]:
    """A side's counts and openings. ``pair_of`` has, for each of its languages, a direction that it is part of.

    The datasets are better than the dictionary: a joint one mixes the two sides, and a borrowed one has no counts.
    """
    pieces, openings = np.zeros((2, len(vocabulary)), np.int64)
    for lang, pair in pair_of.items():
        if (sample := _sample(data, pair, lang, len(vocabulary))) is not None:
            pieces += np.bincount(sample, minlength=len(vocabulary))
            openings += np.bincount(sample[1:][sample[:-1] == EOS], minlength=len(vocabulary))
    if not pieces.any():
        return vocabulary.usage, None
    return vocabulary.usage_of(pieces.tolist()), vocabulary.usage_of(openings.tolist())


def _sample(data: str, langs: Sequence[str], lang: str, symbols: int) -> np.ndarray | None:
    for split in ("train", "valid"):
        if (prefix := dataset_prefix(data, split, langs, lang)) is None:
            continue
        try:
            ids, _ = datasets.read_dataset(prefix)
        except InputError:
            continue  # another of fairseq's formats
        if len(ids) < _FEWEST_TOKENS:
            continue
        stride = max(_BLOCK_TOKENS, len(ids) // _SAMPLE_BLOCKS)
        sample = np.concatenate([ids[start : start + _BLOCK_TOKENS] for start in range(0, len(ids), stride)])
        if sample.min() >= 0 and sample.max() < symbols:
            return sample.astype(np.int32)
    return None


def check_subwords(source: ExportedSide, target: ExportedSide) -> None:
    """The right model can make nearly all of a side's longer pieces, and another model cannot."""
    codecs = [
        MosesBPE(side.subwords, side.lang) if side.is_bpe else SentencePiece(side.subwords) for side in (source, target)
    ]
    mixed = source.counts == target.counts  # a joint dictionary, and no dataset to tell the sides apart
    for side, codec in zip((source, target), codecs, strict=True):
        makers = codecs if mixed else [codec]
        pieces = [piece for piece in ordinary_pieces(side.counts) if len(piece.removesuffix("@@")) > 1]
        foreign = [piece for piece in pieces if not any(maker.can_make(piece) for maker in makers)]
        if len(foreign) <= _MOST_FOREIGN_PIECES * len(pieces):
            if mixed and source.subwords != target.subwords:
                _check_share(side, codec, pieces)
            continue
        flag = "bpe-codes" if side.is_bpe else "spm"
        if side is source and not mixed:
            cure = f"name the source's with --{flag}"
        else:
            cure = f"if the target has its own, name it with --target-{flag}"
        raise InputError(
            f"{side.subwords} is not the subword model behind {side.dictionary}: it lacks {len(foreign)} of its "
            f"{len(pieces)} longer pieces, such as {foreign[0]!r}; {cure}"
        )


def _check_share(side: ExportedSide, codec: MosesBPE | SentencePiece, pieces: list[str]) -> None:
    """Of two models behind a joint dictionary, one must not hide that the other made none of it."""
    marked = (piece for piece in pieces if piece.endswith("@@") or piece.startswith("▁"))
    if sum(map(codec.can_make, marked)) < _LEAST_OWN_PIECES * len(pieces):
        raise InputError(
            f"{side.subwords} is not a subword model behind {side.dictionary}: it makes next to none of its pieces. "
            "If both languages had the same one, name it with --spm or --bpe-codes alone"
        )


def refuse_language_tags(side: ExportedSide) -> None:
    """Tags that the text itself carries. Those that only fill a borrowed dictionary are harmless."""
    tags = {piece: count for piece, count in side.counts.items() if count > 1 and LANGUAGE_TAG.fullmatch(piece)}
    if len(tags) > 1 and sum(tags.values()) > _FEWEST_TAGS * sum(side.counts.values()):
        raise InputError(
            f"the model is multilingual (the text behind {side.dictionary} has the tags {' '.join(sorted(tags)[:5])}), "
            "but its task did not add them, so we cannot know where they go; run it in fairseq, with a tag on each line"
        )


def check_word_segmentation(source: ExportedSide, accepted: bool) -> None:
    """Chinese and Japanese have many word segmenters, and nothing says which one was used."""
    if base_language(source.lang) not in ("zh", "ja") or not is_word_segmented(source.counts, source.is_bpe):
        return
    problem = f"the text behind {source.dictionary} was cut into words by a segmenter, which aan translate does not run"
    if not accepted:
        raise InputError(f"{problem}; to give it text that you have cut likewise, export with --tokenizer none,auto")
    logger.warning("%s; give it text that you have cut likewise", problem)


def choose_conventions(side: ExportedSide, found: Conventions, case: str, tokenizer: str) -> Conventions:
    """``case`` and ``tokenizer`` are the user's, or "auto" for those that were ``found``."""
    chosen = Conventions(found.case if case == "auto" else case, found.tokenizer if tokenizer == "auto" else tokenizer)
    logger.info("%s text: %s", side.lang, chosen.describe())
    return chosen

"""CTranslate2, from its own conversion of the original."""

import json
from pathlib import Path

from transformers.utils import logging

from aan_plugin.workflow.bench.contract import Batch, Setup, System
from aan_plugin.workflow.bench.ctranslate2_setup import compute_type, load_translator
from aan_plugin.workflow.bench.imported.subject import Subject
from aan_plugin.workflow.bench.imported.their_text import TheirText

_SCORED_AT_ONCE = 8


def convert(subject: Subject, setup: Setup, converted: Path) -> None:
    # Not at the top: CTranslate2 chooses MKL or not as it is imported, and `load_translator` must come first.
    from ctranslate2.converters import TransformersConverter

    logging.disable_progress_bar()
    TransformersConverter(subject.original).convert(str(converted), quantization=compute_type(setup))


def load(subject: Subject, converted: Path, setup: Setup) -> System:
    translator, description = load_translator(str(converted), setup)
    text = TheirText(subject)
    source_pieces, target_pieces = (_vocabulary(converted, side) for side in ("source", "target"))
    target_ids = {piece: number for number, piece in enumerate(target_pieces)}
    prefix, forced = text.wrapping.forced, len(text.wrapping.forced)
    if json.loads((converted / "config.json").read_bytes())["decoder_start_token"] is None:
        prefix = [text.wrapping.start, *prefix]  # as for mBART. The start is not in the output

    def decode(batches: list[Batch], beam: int) -> list[str]:
        """Nothing waits for a batch before the next is sent, so that its workers are never idle."""
        pending = []
        for lines, max_len, _ in batches:
            pending += translator.translate_batch(
                _spelt(text.sources(lines), source_pieces),
                target_prefix=[prefix] * len(lines) if prefix else None,
                beam_size=beam,
                length_penalty=subject.lenpen,
                no_repeat_ngram_size=subject.no_repeat_ngram_size,
                min_decoding_length=forced + 1,
                max_decoding_length=forced + max_len,
                max_input_length=0,
                asynchronous=True,
            )
        best = (result.result().hypotheses[0][forced:] for result in pending)
        return text.decode([[target_ids[piece] for piece in pieces] for pieces in best])

    def score(sources: list[str], targets: list[str]) -> list[list[float]]:
        left, right = _spelt(text.sources(sources), source_pieces), _spelt(text.targets(targets), target_pieces)
        found = translator.score_batch(
            left, [prefix + target for target in right], max_batch_size=_SCORED_AT_ONCE, max_input_length=0
        )
        return [result.log_probs[-len(target) - 1 :] for result, target in zip(found, right, strict=True)]

    return System(description, decode, score=score)


def _vocabulary(converted: Path, side: str) -> list[str]:
    """The converter's name for each of the model's rows. For Marian's two vocabularies, it is not the tokeniser's."""
    shared = converted / "shared_vocabulary.json"
    return json.loads((shared if shared.exists() else converted / f"{side}_vocabulary.json").read_bytes())


def _spelt(sentences: list[list[int]], pieces: list[str]) -> list[list[str]]:
    return [[pieces[number] for number in ids] for ids in sentences]

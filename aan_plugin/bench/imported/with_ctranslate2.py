"""CTranslate2, from its own conversion of the original."""

import json
from pathlib import Path

from ctranslate2.converters import TransformersConverter
from transformers.utils import logging

from aan_plugin.bench.contract import Batch, Setup, System
from aan_plugin.bench.ctranslate2_setup import compute_type, load_translator
from aan_plugin.bench.imported.subject import Subject
from aan_plugin.bench.imported.their_text import TheirText

_SCORED_AT_ONCE = 8


def convert(subject: Subject, setup: Setup, converted: Path) -> None:
    logging.disable_progress_bar()
    TransformersConverter(subject.original).convert(str(converted), quantization=compute_type(setup))


def load(subject: Subject, converted: Path, setup: Setup) -> System:
    translator, description = load_translator(str(converted), setup)
    text = TheirText(subject)
    pieces, ids = text.tokenizer.convert_ids_to_tokens, text.tokenizer.convert_tokens_to_ids
    prefix = text.wrapping.forced
    if json.loads((converted / "config.json").read_bytes())["decoder_start_token"] is None:  # as for mBART
        prefix = [text.wrapping.start, *prefix]

    def decode(batches: list[Batch], beam: int) -> list[str]:
        """Nothing waits for a batch before the next is sent, so that its workers are never idle."""
        pending = []
        for lines, max_len, _ in batches:
            pending += translator.translate_batch(
                list(map(pieces, text.sources(lines))),
                target_prefix=[prefix] * len(lines) if prefix else None,
                beam_size=beam,
                length_penalty=subject.lenpen,
                no_repeat_ngram_size=subject.no_repeat_ngram_size,
                min_decoding_length=len(text.wrapping.forced) + 1,
                max_decoding_length=len(text.wrapping.forced) + max_len,
                max_input_length=0,
                asynchronous=True,
            )
        return text.decode([ids(result.result().hypotheses[0][len(prefix) :]) for result in pending])

    def score(sources: list[str], targets: list[str]) -> list[list[float]]:
        left, right = (list(map(pieces, side)) for side in (text.sources(sources), text.targets(targets)))
        found = translator.score_batch(
            left, [prefix + target for target in right], max_batch_size=_SCORED_AT_ONCE, max_input_length=0
        )
        return [result.log_probs[-len(target) - 1 :] for result, target in zip(found, right, strict=True)]

    return System(description, decode, score=score)

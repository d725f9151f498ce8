"""CTranslate2, from its own conversion of the original or of fairseq's model.

It chooses MKL or not as it is imported, so no import of it stands at the top.
"""

import argparse
import json
import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from aan_plugin.engine.spec import EOS
from aan_plugin.workflow.bench.contract import BenchBatch, LoadedSystem, Setup
from aan_plugin.workflow.bench.subject import Subject
from aan_plugin.workflow.bench.systems.tokeniser import OriginalTokeniser

_SCORED_AT_ONCE = 8
_COMPUTE_TYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "int8": "int8"}


def prepare(subject: Subject, setup: Setup, most_workers: int) -> list[Setup]:
    """On a CPU, the variants have one worker or several, with or without packed MKL products."""
    from ctranslate2.converters import FairseqConverter, TransformersConverter

    with TemporaryDirectory() as folder:
        if subject.original:
            converter = TransformersConverter(subject.original.name, revision=subject.original.revision)
        else:
            checkpoint = _save_checkpoint(subject.fairseq_model(), folder)
            converter = FairseqConverter(checkpoint, folder, unsafe_deserialization=True)  # our own file
        converter.convert(str(setup.scratch), quantization=_compute_type(subject, setup))
    if setup.device != "cpu":
        return [setup]
    return [replace(setup, workers=count, mkl=mkl) for count in sorted({1, most_workers}) for mkl in (False, True)]


def load(subject: Subject, setup: Setup) -> LoadedSystem:
    translator, description = _translator(setup, _compute_type(subject, setup))
    source_pieces, target_pieces = (_vocabulary(setup.scratch, side) for side in ("source", "target"))
    target_ids = {piece: number for number, piece in enumerate(target_pieces)}
    tokeniser, search = OriginalTokeniser(subject) if subject.on_text else None, subject.search
    prefix = tokeniser.forced if tokeniser else []
    skipped = len(prefix)
    if tokeniser and json.loads((setup.scratch / "config.json").read_bytes())["decoder_start_token"] is None:
        prefix = [tokeniser.start, *prefix]  # as for mBART. The start is not in the output
    extra = 0 if tokeniser else 1  # at its limit it takes no step for EOS, so on ids it gets one more token instead

    def spelt(sources: list[Any]) -> list[list[str]]:
        sentences = tokeniser.sources(sources) if tokeniser else [ids[:-1] for ids in sources]  # it adds fairseq's EOS
        return [[source_pieces[number] for number in ids] for ids in sentences]

    def decode(batches: list[BenchBatch], beam: int) -> list[Any]:
        """Nothing waits for a batch before the next is sent, so that its workers are never idle."""
        pending = []
        for batch in batches:
            results = translator.translate_batch(
                spelt(batch.sources),
                target_prefix=[prefix] * len(batch.sources) if prefix else None,
                beam_size=beam,
                length_penalty=search.lenpen,
                no_repeat_ngram_size=search.no_repeat_ngram_size,
                min_decoding_length=skipped + (batch.max_len + extra if batch.forced else 1),
                max_decoding_length=skipped + batch.max_len + extra,
                max_input_length=0,
                asynchronous=True,
            )
            pending += [(result, batch.max_len) for result in results]
        best = (result.result().hypotheses[0][skipped : skipped + limit] for result, limit in pending)
        outputs = [[target_ids[piece] for piece in pieces] for pieces in best]
        return tokeniser.decode(outputs) if tokeniser else [[*ids, EOS] for ids in outputs]

    def score(sources: list[str], targets: list[str]) -> list[list[float]]:
        assert tokeniser is not None
        said = [[target_pieces[number] for number in ids] for ids in tokeniser.targets(targets)]
        found = translator.score_batch(
            spelt(sources), [prefix + pieces for pieces in said], max_batch_size=_SCORED_AT_ONCE, max_input_length=0
        )
        return [result.log_probs[-len(pieces) - 1 :] for result, pieces in zip(found, said, strict=True)]

    return LoadedSystem(description, decode, score=score)


def _compute_type(subject: Subject, setup: Setup) -> str:
    fastest = "int8" if setup.device == "cpu" else subject.float_precision(setup)
    return _COMPUTE_TYPES[fastest if setup.precision == "auto" else setup.precision]


def _save_checkpoint(model: Any, folder: str) -> str:
    model.encoder.dictionary.save(f"{folder}/dict.s.txt")
    model.decoder.dictionary.save(f"{folder}/dict.t.txt")
    args = argparse.Namespace(**vars(model.options), task="translation", source_lang="s", target_lang="t")
    torch.save({"args": args, "model": model.state_dict()}, f"{folder}/model.pt")
    return f"{folder}/model.pt"


def _translator(setup: Setup, compute_type: str) -> tuple[Any, str]:
    """A `ctranslate2.Translator`, and its description."""
    if setup.mkl:
        os.environ.update(CT2_USE_MKL="1", CT2_USE_EXPERIMENTAL_PACKED_GEMM="1")
    import ctranslate2

    kind, _, index = setup.device.partition(":")
    threads = setup.threads // setup.workers
    translator = ctranslate2.Translator(
        str(setup.scratch),
        kind,
        device_index=int(index or 0),
        compute_type=compute_type,
        inter_threads=setup.workers,
        intra_threads=threads,
    )
    layout = f", {setup.workers} x {threads} threads{', packed MKL' if setup.mkl else ''}"
    return translator, compute_type + layout if kind == "cpu" else compute_type


def _vocabulary(converted: Path, side: str) -> list[str]:
    """The converter's name for each of the model's rows. For Marian's two vocabularies, it is not the tokeniser's."""
    shared = converted / "shared_vocabulary.json"
    return json.loads((shared if shared.exists() else converted / f"{side}_vocabulary.json").read_bytes())

"""The decoders that are compared. Each takes the same batches, with the same length limits, and returns ids."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
from fairseq.data.data_utils import collate_tokens
from fairseq.sequence_generator import SequenceGenerator

from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.spec import EOS, PAD
from aan_plugin.workflow.bench.contract import Batch, Setup, System
from aan_plugin.workflow.bench.ctranslate2_setup import compute_type, load_translator
from aan_plugin.workflow.bench.subjects import Subject, Text


def load_system(name: str, subject: Subject, lists: Text | None, setup: Setup) -> System:
    torch.set_num_threads(setup.threads)
    torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape, which would slow the baseline
    if name == "ctranslate2":
        return _ctranslate2(subject, setup)
    if name.startswith("fairseq"):
        return _fairseq(subject, setup, cached=name != "fairseq-uncached")
    return _engine(subject, lists, setup)


def _engine(subject: Subject, lists: Text | None, setup: Setup) -> System:
    engine = Engine(*subject.weights(), setup.device, setup.precision, setup.threads)
    frame = subject.frame()

    def decode(batches: list[Batch], beam: int) -> list[list[int]]:
        requests = [
            Request(
                source,
                batch.max_len,
                lists.shortlist(source, setup.shortlist) if lists else None,
                frame.forced,
                frame.start,
            )
            for batch in batches
            for source in batch.sources
        ]
        # One minimum serves the whole call. That is enough: a random model never ends a sentence by itself.
        min_len = min(batch.max_len if batch.forced else 1 for batch in batches)
        found = engine.search(requests, SearchOptions(beam, min_len=min_len), len(batches[0].sources))
        return [best.tokens.tolist() for (best,) in found]

    return System(engine.description, decode, engine.state_bytes)


def _fairseq(subject: Subject, setup: Setup, cached: bool) -> System:
    precision = setup.precision if setup.precision in ("fp16", "bf16", "fp32") else "fp16"
    precision = "fp32" if setup.device == "cpu" else precision
    dtype = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}[precision]
    model = subject.fairseq_model().to(setup.device, dtype)
    model.make_generation_fast_(need_attn=False)
    if not cached:
        # The whole prefix goes through the layers at every step, but only its last position through the softmax.
        project = model.decoder.output_layer
        model.decoder.output_layer = lambda features: project(features[:, -1:])

    def decode(batches: list[Batch], beam: int) -> list[list[int]]:
        outputs = []
        for sources, max_len, forced in batches:
            limit = min(max_len, model.max_decoder_positions() - 1)
            generator = SequenceGenerator(
                [model], model.decoder.dictionary, beam, 0, limit, min_len=limit if forced else 1
            )
            generator.model.has_incremental = cached
            tokens = collate_tokens([torch.tensor(source) for source in sources], PAD, left_pad=True).to(setup.device)
            found = generator.generate(
                [model], {"net_input": {"src_tokens": tokens, "src_lengths": tokens.ne(PAD).sum(1)}}
            )
            outputs += [hypotheses[0]["tokens"].tolist() for hypotheses in found]
        return outputs

    return System(precision, decode)


def _ctranslate2(subject: Subject, setup: Setup) -> System:
    with tempfile.TemporaryDirectory() as folder:
        source_words, target_words = _convert(subject.fairseq_model(), Path(folder), compute_type(setup))
        translator, description = load_translator(f"{folder}/converted", setup)

    def decode(batches: list[Batch], beam: int) -> list[list[int]]:
        pending = [
            (result, max_len)
            for sources, max_len, forced in batches
            for result in translator.translate_batch(
                [[source_words[i] for i in source[:-1]] for source in sources],
                beam_size=beam,
                # At its limit it takes no step for EOS, so it gets one more token instead.
                max_decoding_length=max_len + 1,
                min_decoding_length=max_len + 1 if forced else 1,
                max_input_length=0,
                asynchronous=True,
            )
        ]
        return [[*map(target_words.index, result.result().hypotheses[0][:limit]), EOS] for result, limit in pending]

    return System(description, decode)


def _convert(model: Any, folder: Path, compute: str) -> tuple[Any, Any]:
    """Writes folder/converted by CTranslate2's own converter, and returns the two dictionaries."""
    from ctranslate2.converters import FairseqConverter

    dictionaries = model.encoder.dictionary, model.decoder.dictionary
    for side, words in zip("st", dictionaries, strict=True):
        words.save(str(folder / f"dict.{side}.txt"))
    args = argparse.Namespace(**vars(model.options), task="translation", source_lang="s", target_lang="t")
    torch.save({"args": args, "model": model.state_dict()}, folder / "model.pt")
    converter = FairseqConverter(str(folder / "model.pt"), str(folder), unsafe_deserialization=True)  # our own file
    converter.convert(str(folder / "converted"), quantization=compute)
    return dictionaries

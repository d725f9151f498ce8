"""The model that a benchmark runs, in the forms that the systems need."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.spec import EOS, ModelSpec
from aan_plugin.errors import InputError
from aan_plugin.formats.encoding import Encoding
from aan_plugin.formats.folder import SHORTLIST, ModelFolder
from aan_plugin.mixers import STOCK, mixer_kind
from aan_plugin.text.framing import Frame
from aan_plugin.text.shortlist import Shortlist
from aan_plugin.workflow.bench.contract import Setup
from aan_plugin.workflow.bench.original import Original

RANDOM_VOCABULARY = {"base": 32768, "tiny": 1000}
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_TINY = {"embed_dim": 64, "ffn_embed_dim": 128, "layers": 2, "attention_heads": 2}


@dataclass(frozen=True)
class Subject:
    """A model folder, or without one a seeded random model of ``size``, which never ends a sentence.

    Attributes:
        langs: the direction, in the model's own codes.
        on_text: whether systems are timed from text to text, with the model's own search settings, or on ids.
        original: what the peers load, on text.
    """

    folder: ModelFolder | None = None
    is_transformer: bool = True
    size: str = "base"
    langs: tuple[str, str] = ("", "")
    on_text: bool = False
    original: Original | None = None

    @property
    def search(self) -> SearchOptions:
        """The length penalty and the ban on repeats that every system is given."""
        if not (self.folder and self.on_text):
            return SearchOptions()
        defaults = self.folder.defaults
        lenpen = SearchOptions.lenpen if defaults.lenpen is None else defaults.lenpen
        return SearchOptions(lenpen=lenpen, no_repeat_ngram_size=defaults.no_repeat_ngram_size or 0)

    @property
    def late_imports(self) -> tuple[str, ...]:
        """What its methods import. These bring in fairseq, which no system needs on text."""
        return () if self.on_text else ("aan_plugin.plugin.compat.loading", "aan_plugin.plugin.describe")

    def float_precision(self, setup: Setup) -> str:
        """The precision of a peer that does not quantise."""
        if setup.device == "cpu":
            return "fp32"
        if setup.precision in DTYPES:
            return setup.precision
        return "bf16" if self.folder and not self.folder.spec.fits_fp16 else "fp16"

    def weights(self) -> tuple[ModelSpec, Any]:
        if self.folder is None:
            from aan_plugin.plugin.describe import describe

            return describe(self.fairseq_model())
        self.folder.start_verifying()()
        return self.folder.spec, self.folder.load_weights()

    def frame(self) -> Frame:
        """An imported model's tags or prompt."""
        if self.folder is None or self.folder.origin is None:
            return Frame()
        vocabularies = self.folder.load_vocabularies()
        source, target = (lang or None for lang in self.langs)
        return Encoding(self.folder, vocabularies, self.folder.load_codecs(vocabularies), source, target).frame

    def lexicon(self) -> Shortlist:
        """A random model gets a random one, so that choosing from it costs what it would with a real one."""
        if self.folder:
            return Shortlist.load(self.folder.path / SHORTLIST)
        rng, pieces = np.random.default_rng(0), RANDOM_VOCABULARY[self.size]
        targets = rng.integers(0, pieces, (pieces, 200), np.int32)
        return Shortlist(targets, rng.random(targets.shape, np.float32), rng.random(pieces, np.float32) / pieces)

    def fairseq_model(self) -> Any:
        from aan_plugin.plugin.compat.loading import build_model

        torch.manual_seed(1)
        if self.folder is None:
            sides = ("encoder", "decoder") if self.size == "tiny" else ()
            sizes = {f"{side}_{name}": value for side in sides for name, value in _TINY.items()}
            arch = "transformer" if self.is_transformer else "transformer_aan"
            options = argparse.Namespace(arch=arch, share_all_embeddings=True, **sizes)
            model: Any = build_model(options, *[RANDOM_VOCABULARY[self.size]] * 2)
            model.decoder.output_projection.weight.data[EOS] = 0
        else:
            spec, weights = self.weights()
            options = _options(spec)
            model = build_model(options, spec.encoder.vocabulary, spec.decoder.vocabulary)
            tensors = {name: torch.from_numpy(value) for name, value in weights.items()}
            torch.nn.Module.load_state_dict(model, {**model.state_dict(), **tensors})
        model.options = options
        return model


def _options(spec: ModelSpec) -> argparse.Namespace:
    """The fairseq options that build a model of this spec."""
    if spec.is_pruned:
        raise InputError("fairseq and CTranslate2 cannot build a pruned model; time it with our engine alone")
    encoder, decoder = spec.encoder, spec.decoder
    options: dict[str, Any] = {
        "arch": "transformer" if spec.mixer == STOCK else "transformer_aan",
        "activation_fn": spec.activation,
        "max_source_positions": encoder.max_positions,
        "max_target_positions": decoder.max_positions,
        "layernorm_embedding": encoder.embed_norm,
        "no_scale_embedding": encoder.embed_scale == 1,
        "no_token_positional_embeddings": encoder.positions == "none",
        "no_decoder_final_norm": not decoder.final_norm,
    }
    for side, stack in (("encoder", encoder), ("decoder", decoder)):
        sizes = {"embed_dim": stack.dim, "ffn_embed_dim": stack.ffn_dim, "layers": stack.layers}
        form = {
            "attention_heads": stack.heads,
            "normalize_before": stack.pre_norm,
            "learned_pos": stack.positions == "learned",
        }
        options |= {f"{side}_{name}": value for name, value in (sizes | form).items()}
    if spec.mixer != STOCK:
        options["aan_mixer"] = spec.mixer
    if "aan_gate" in mixer_kind(spec.mixer).options:
        options |= {"aan_gate": spec.gate, "aan_ffn": bool(spec.mixer_ffn_dim)}
    return argparse.Namespace(**options)

"""The models and the text that a benchmark runs on."""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from aan_plugin.engine.spec import EOS, UNK, ModelSpec
from aan_plugin.formats.encoding import Encoding
from aan_plugin.formats.folder import SHORTLIST, ModelFolder
from aan_plugin.mixers import STOCK, mixer_kind
from aan_plugin.plugin.compat.loading import build_model
from aan_plugin.plugin.describe import describe
from aan_plugin.text.framing import Frame
from aan_plugin.text.shortlist import Shortlist
from aan_plugin.text.subwords import Codec, SentencePiece

RANDOM_VOCABULARY = {"base": 32768, "tiny": 1000}
_TINY = {"embed_dim": 64, "ffn_embed_dim": 128, "layers": 2, "attention_heads": 2}
_SYNTHETIC_SENTENCES = 3003
_LONGEST = 1000  # pieces; a longer line is cut, since only its cost matters here


@dataclass(frozen=True)
class Subject:
    """A model folder, or with ``path`` None a seeded random model, which never ends a sentence."""

    is_transformer: bool
    path: str | None = None
    size: str = "base"
    langs: tuple[str | None, str | None] = (None, None)

    def weights(self) -> tuple[ModelSpec, Any]:
        if self.path is None:
            return describe(self.fairseq_model())
        folder = ModelFolder.open(self.path)
        folder.start_verifying()()
        return folder.spec, folder.load_weights()

    def frame(self) -> Frame:
        """An imported model's tags or prompt."""
        folder = None if self.path is None else ModelFolder.open(self.path)
        if folder is None or folder.origin is None:
            return Frame()
        vocabularies = folder.load_vocabularies()
        return Encoding(folder, vocabularies, folder.load_codecs(vocabularies), *self.langs).frame

    def fairseq_model(self) -> Any:
        torch.manual_seed(1)
        if self.path is None:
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


class Text:
    """A subject's view of the benchmark's sentences: their ids, and the way back from ids to text."""

    def __init__(self, subject: Subject, lines: list[str] | None, spm: str | None) -> None:
        self.codec: Codec | None = None
        self.lexicon: Shortlist | None = None
        self.vocabulary, self.is_random = RANDOM_VOCABULARY[subject.size], subject.path is None
        if subject.path is not None:
            folder = ModelFolder.open(subject.path)
            source, self.target = vocabularies = folder.load_vocabularies()
            encoder, self.codec = folder.load_codecs(vocabularies)
            frame = subject.frame()
            self.vocabulary, longest = (
                len(self.target),
                min(_LONGEST, frame.room(folder.spec.encoder.max_positions) - 1),
            )
            self.lexicon = Shortlist.load(folder.path / SHORTLIST) if SHORTLIST in folder.files else None
            self.sources = [frame.wrap(source.encode(encoder.encode(line)[:longest])) for line in lines or []]
            return
        rng = np.random.default_rng(0)
        if lines is None:
            lengths = rng.gamma(3.5, 8.5, _SYNTHETIC_SENTENCES).astype(int) + 1  # about as in news text
        else:
            pieces = SentencePiece(spm).encode if spm else str.split
            lengths = np.array([min(_LONGEST, len(pieces(line))) for line in lines])
        self.sources = [[*rng.integers(UNK + 1, self.vocabulary, length).tolist(), EOS] for length in lengths]

    def shortlist(self, source: list[int], size: int) -> np.ndarray:
        """A random model gets a random lexicon, so that choosing costs what it would with a real one."""
        if self.lexicon is None:
            rng, shape = np.random.default_rng(0), (self.vocabulary, 200)
            targets = rng.integers(0, self.vocabulary, shape, np.int32)
            self.lexicon = Shortlist(
                targets, rng.random(shape, np.float32), rng.random(shape[0], np.float32) / shape[0]
            )
        return self.lexicon.choose(source, min(size, self.vocabulary))

    def decode(self, ids: list[int]) -> str:
        assert self.codec is not None
        return self.codec.decode(self.target.decode(ids))


def _options(spec: ModelSpec) -> argparse.Namespace:
    """The fairseq options that build a model of this spec."""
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

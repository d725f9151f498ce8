"""``--arch transformer_aan_folder``: the Transformer of a model folder, with a mixer for its decoder self-attention."""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from fairseq.models import FairseqEncoderDecoderModel, register_model, register_model_architecture
from omegaconf import DictConfig
from torch import Tensor, nn

from aan_plugin.engine.spec import ModelSpec
from aan_plugin.errors import InputError
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.mixers import STOCK, mixer_kind
from aan_plugin.models import config
from aan_plugin.models.adapters import add_adapters
from aan_plugin.models.narrowing import narrowed_weights, with_widths
from aan_plugin.models.pretrained_layers import Encoded, FolderDecoder, FolderEncoder, new_mixer, sinusoids

ARCH = "transformer_aan_folder"

SHAPING_OPTIONS = ("aan_widths", "aan_lag", "aan_rank")
"""Those that `aan convert` gives a student's weights their shapes by."""

_POSITIONS = "decoder.embed_positions.weight"
_POSITIONS_SIZE = 0.1  # of added positions, beside the embeddings: the frozen layers have never seen any


@register_model(ARCH)
class FolderModel(FairseqEncoderDecoderModel):
    """Any model that the engine runs, for training and scoring. It cannot decode: that is the engine's job.

    Attributes:
        has_added_positions: whether its decoder's positions came with the mixer, and so are trained with it.
        has_new_mixers: whether they are not those of its model folder.
    """

    has_added_positions = has_new_mixers = False

    def __init__(self, spec: ModelSpec, weights: Mapping[str, Tensor]) -> None:
        """It takes over ``weights`` without a copy. Names that have the same tensor are tied."""
        with torch.device("meta"):
            super().__init__(FolderEncoder(spec), FolderDecoder(spec))
        self.spec = spec
        parameters = {id(value): nn.Parameter(value.detach()) for value in weights.values()}
        nn.Module.load_state_dict(self, {name: parameters[id(value)] for name, value in weights.items()}, assign=True)
        for layer in (*self.encoder.layers, *self.decoder.layers):
            for norm in layer.unused_norms():  # several GPUs would wait for their gradients
                norm.requires_grad_(False)

    @classmethod
    def add_args(cls, parser: argparse.ArgumentParser) -> None:
        config.add_arguments(parser, takes_attention=True)
        parser.add_argument(
            "--aan-widths", metavar="WIDTHS", help="of a pruned model, as `aan convert --keep` prints them"
        )
        parser.add_argument("--aan-lag", action="store_true", help="let the projected mixer read its previous state")
        parser.add_argument("--aan-rank", type=int, metavar="N", help="train low-rank adapters, from `aan convert`")
        parser.add_argument("--decoder-layers", type=int, metavar="N", help="keep N decoder layers, evenly spaced")
        parser.add_argument("--dropout", type=float, metavar="P", help="of embeddings and sublayers (default: 0)")

    @classmethod
    def build_model(cls, args: argparse.Namespace | DictConfig, task: Any) -> "FolderModel":
        if not isinstance(getattr(task, "folder", None), ModelFolder):
            raise InputError(f"--arch {ARCH} needs --task aan_folder")
        spec, teacher = student_spec(task.folder, args), load_folder(task.folder)
        if widths := getattr(args, "aan_widths", None):  # its weights come from the checkpoint
            narrow = with_widths(teacher.spec, widths)
            teacher = FolderModel(narrow, narrowed_weights(teacher.weights(), teacher.spec, narrow))
        model = student_of(teacher, spec)
        if rank := getattr(args, "aan_rank", None):
            model.adapt(rank)
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.p = getattr(args, "dropout", None) or 0.0
        return model

    def adapt(self, rank: int) -> None:
        """Freeze all but the new mixers, and give the layers' other matrices adapters."""
        self.requires_grad_(False)
        if self.has_new_mixers:
            unfreeze_mixers(self)
        layers = [*self.encoder.layers.modules(), *self.decoder.layers.modules()]
        add_adapters([each for each in layers if isinstance(each, nn.Linear) and not each.weight.requires_grad], rank)

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        encoded: Encoded | None = None,
        **options: Any,
    ) -> tuple[Tensor, None]:
        """``encoded`` takes the place of the encoder's pass."""
        return self.decoder(prev_output_tokens, encoded or self.encoder(src_tokens, src_lengths), **options)

    def weights(self) -> dict[str, Tensor]:
        return dict(self.named_parameters(remove_duplicate=False))


@register_model_architecture(ARCH, ARCH)
def resolve_options(args: argparse.Namespace) -> None:
    config.resolve(args, ffn=False, takes_attention=True)
    if getattr(args, "aan_lag", False) and args.aan_mixer != "projected":
        raise InputError(f"--aan-lag does not apply to --aan-mixer {args.aan_mixer}")


def unfreeze_mixers(model: Any) -> None:
    """A mixer's norm learns with it, and so do positions that were added for it."""
    for layer in model.decoder.layers.children():
        layer.self_attn.requires_grad_(True)
        layer.self_attn_layer_norm.requires_grad_(True)
    if getattr(model, "has_added_positions", False):
        model.decoder.embed_positions.requires_grad_(True)


def shaping_flags(name: str, value: object) -> list[str]:
    flag = "--" + name.replace("_", "-")
    return [] if not value else [flag] if value is True else [flag, str(value)]


def load_folder(folder: ModelFolder) -> FolderModel:
    """The folder's own model, in fp32 and in evaluation mode."""
    with folder.reading():
        stored = folder.load_weights()
        own = {name: torch.from_numpy(stored[name]).float() for name in stored if name not in folder.tied}
    return FolderModel(folder.spec, own | {name: own[twin] for name, twin in folder.tied.items()}).eval()


def student_spec(folder: ModelFolder, options: Any) -> ModelSpec:
    """``options`` are this architecture's, resolved."""
    old = folder.spec
    if old.mixer not in (STOCK, options.aan_mixer):
        raise InputError(f"{folder.path} is already an AAN model, and can only keep its --aan-mixer {old.mixer}")
    if widths := getattr(options, "aan_widths", None):
        old = with_widths(old, widths)
    kept = kept_layers(old.decoder.layers, getattr(options, "decoder_layers", None))
    kept_widths = tuple(old.decoder.widths[layer] for layer in kept) if old.decoder.widths else ()
    decoder = replace(old.decoder, layers=len(kept), widths=kept_widths)
    if options.aan_mixer == old.mixer:
        return replace(old, decoder=decoder)
    decoder = replace(decoder, relative_distance=0)
    if decoder.positions == "none" and mixer_kind(options.aan_mixer).needs_positions:
        decoder = replace(decoder, positions="learned")
    ffn_dim = decoder.ffn_dim if options.aan_ffn else 0
    gate, lag = bool(options.aan_gate), bool(getattr(options, "aan_lag", False))
    return replace(old, decoder=decoder, mixer=options.aan_mixer, gate=gate, mixer_ffn_dim=ffn_dim, lag=lag)


def kept_layers(layers: int, count: int | None) -> list[int]:
    """The numbers of ``count`` evenly spaced decoder layers, or of all."""
    count = layers if count is None else count
    if not 1 <= count <= layers:
        raise InputError(f"--decoder-layers must be from 1 to the model's {layers}, not {count}")
    return [round(i * (layers - 1) / max(count - 1, 1)) for i in range(count)]


def student_of(teacher: FolderModel, spec: ModelSpec) -> FolderModel:
    """It shares the teacher's memory, but for its mixers and their norms. A new mixer imitates the old attention."""
    names = spec.shapes()
    weights = {name: value for name, value in teacher.weights().items() if name in names}
    for i, source in enumerate(kept_layers(teacher.spec.decoder.layers, spec.decoder.layers)):
        old = teacher.decoder.layers[source]
        if spec.mixer == teacher.spec.mixer:
            mixer = {name: value.clone() for name, value in old.self_attn.state_dict(prefix="self_attn.").items()}
        else:
            new = new_mixer(spec, i)
            with torch.no_grad():
                new.imitate(old.self_attn.v_proj, old.self_attn.out_proj)
            mixer = new.state_dict(prefix="self_attn.")
        own = {name: value for name, value in old.state_dict().items() if not name.startswith("self_attn")}
        own |= {f"self_attn_layer_norm.{name}": x.clone() for name, x in old.self_attn_layer_norm.state_dict().items()}
        own |= mixer
        weights |= {f"decoder.layers.{i}.{name}": value for name, value in own.items()}

    adds_positions = spec.decoder.positions != teacher.spec.decoder.positions
    if adds_positions:
        size = teacher.decoder.embed_tokens.weight.detach().std() * spec.decoder.embed_scale
        weights[_POSITIONS] = sinusoids(spec.decoder.max_positions, spec.decoder.dim) * (_POSITIONS_SIZE * size)
    student = FolderModel(spec, weights)
    student.has_added_positions, student.has_new_mixers = adds_positions, spec.mixer != teacher.spec.mixer
    return student

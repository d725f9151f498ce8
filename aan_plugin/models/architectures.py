"""The named architectures. fairseq applies a preset again when it loads a checkpoint, so a preset must never change."""

import argparse
from typing import Any

from fairseq.models import register_model_architecture
from fairseq.models.transformer import base_architecture
from omegaconf import DictConfig

from aan_plugin.models import config, transformer  # noqa: F401  (registers the model)


def _register(name: str, ffn: bool = False, **preset: Any) -> None:
    """Register a preset. What it leaves out is as in fairseq's base Transformer, whose decoder copies the widths."""

    def apply(cfg: argparse.Namespace | DictConfig) -> None:
        args = config.flat_options(cfg)
        for key, value in preset.items():
            vars(args).setdefault(key, value)
        config.resolve(args, ffn)
        base_architecture(args)
        if args is not cfg:
            for key, value in vars(args).items():
                setattr(cfg, key, value)

    register_model_architecture("transformer_aan", name)(apply)


def _size(dim: int, ffn_dim: int, heads: int) -> dict[str, Any]:
    return {
        "encoder_embed_dim": dim,
        "encoder_ffn_embed_dim": ffn_dim,
        "encoder_attention_heads": heads,
        "decoder_attention_heads": heads,
    }


_register("transformer_aan")
_register("transformer_aan_wmt_en_de", ffn=True)
_register("transformer_aan_wmt_en_de_big", ffn=True, dropout=0.3, attention_dropout=0.1, **_size(1024, 4096, 16))
_register("transformer_aan_iwslt_de_en", **_size(512, 1024, 4))
_register("transformer_aan_deep_shallow", encoder_layers=12, decoder_layers=2)
# The shapes of Firefox's students (mozilla/firefox-translations-models).
_register("transformer_aan_firefox_tiny", aan_mixer="ssru", decoder_layers=2, **_size(256, 1536, 8))
_register("transformer_aan_firefox_base_memory", aan_mixer="ssru", decoder_layers=4, **_size(384, 1536, 8))
_register("transformer_aan_firefox_base", aan_mixer="ssru", decoder_layers=2, **_size(512, 2048, 8))
_register(
    "transformer_aan_tiny",
    encoder_layers=3,
    decoder_layers=3,
    encoder_normalize_before=True,
    decoder_normalize_before=True,
    **_size(128, 512, 4),
)

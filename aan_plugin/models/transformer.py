"""fairseq's Transformer with a mixer in place of decoder self-attention."""

import argparse
from typing import Any

from fairseq.distributed import fsdp_wrap
from fairseq.models import register_model
from fairseq.models.transformer import TransformerConfig, TransformerDecoderBase, TransformerModel
from fairseq.modules.checkpoint_activations import checkpoint_wrapper
from fairseq.modules.transformer_layer import TransformerDecoderLayerBase
from omegaconf import DictConfig
from torch import nn

from aan_plugin.formats import identity
from aan_plugin.models import config
from aan_plugin.models.other_tasks import refuse_other_task
from aan_plugin.models.self_attention import build_mixer


class AANDecoderLayer(TransformerDecoderLayerBase):
    def build_self_attention(self, embed_dim: int, cfg: TransformerConfig, **unused: Any) -> nn.Module:
        return build_mixer(embed_dim, cfg)


class AANDecoder(TransformerDecoderBase):
    def __init__(self, cfg: TransformerConfig, dictionary: Any, embed_tokens: nn.Embedding) -> None:
        super().__init__(cfg, dictionary, embed_tokens, no_encoder_attn=cfg.no_cross_attention)

    def build_decoder_layer(self, cfg: TransformerConfig, no_encoder_attn: bool = False) -> nn.Module:
        layer = AANDecoderLayer(cfg, no_encoder_attn)
        if cfg.checkpoint_activations:
            return fsdp_wrap(checkpoint_wrapper(layer, offload_to_cpu=cfg.offload_activations), min_num_params=0)
        return fsdp_wrap(layer, min_num_params=cfg.min_params_to_wrap)


@register_model("transformer_aan")
class AANTransformerModel(TransformerModel):
    """The Average Attention Network (Zhang, Xiong and Su, 2018). The encoder and cross-attention are fairseq's own."""

    @classmethod
    def hub_models(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def add_args(cls, parser: argparse.ArgumentParser) -> None:
        super().add_args(parser)
        config.add_arguments(parser)

    @classmethod
    def build_model(cls, args: argparse.Namespace | DictConfig, task: Any) -> "AANTransformerModel":
        refuse_other_task(task)
        args = config.flat_options(args)
        config.resolve(args, ffn=False)
        _check_data(task)
        return super().build_model(args, task)

    @classmethod
    def build_decoder(cls, args: Any, tgt_dict: Any, embed_tokens: nn.Embedding) -> AANDecoder:
        return AANDecoder(TransformerConfig.from_namespace(args), tgt_dict, embed_tokens)


def _check_data(task: Any) -> None:
    """A stock task keeps what a checkpoint of ours remembers of its data, but does not look at it."""
    stored = task.state_dict().get(identity.KEY) if hasattr(task, "state_dict") else None
    cfg: Any = getattr(task, "cfg", None)
    if stored and getattr(cfg, "source_lang", None) and not hasattr(task, "identity"):
        dictionaries = task.source_dictionary.symbols, task.target_dictionary.symbols
        identity.check(stored, identity.identify(cfg.source_lang, cfg.target_lang, *dictionaries), cfg.data)

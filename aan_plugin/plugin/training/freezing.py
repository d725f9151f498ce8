"""``--aan-freeze``: only the mixers learn, so a converted model keeps its teacher's encoder and can share its pass."""

from typing import Any

import torch

from aan_plugin.errors import InputError
from aan_plugin.models.pretrained import FolderModel


def freeze_all_but_mixers(model: Any) -> None:
    """A mixer's norm learns with it, and so do positions that were added for it.

    In a model folder's student, attention counts as a mixer.
    """
    layers = list(model.decoder.layers.children())
    if not hasattr(layers[0].self_attn, "mixer") and not isinstance(model, FolderModel):
        raise InputError("--aan-freeze trains only the mixers, and this model has none")
    model.requires_grad_(False)
    for layer in layers:
        layer.self_attn.requires_grad_(True)
        layer.self_attn_layer_norm.requires_grad_(True)
    if getattr(model, "has_added_positions", False):
        model.decoder.embed_positions.requires_grad_(True)


def has_teachers_encoder(student: Any, teacher: Any) -> bool:
    """Whether the student's encoder is the teacher's, and will stay so."""
    ours, theirs = (dict(model.encoder.named_parameters()) for model in (student, teacher))
    return (
        type(student.encoder).forward is type(teacher.encoder).forward
        and ours.keys() == theirs.keys()
        and all(not value.requires_grad and torch.equal(value, theirs[name]) for name, value in ours.items())
    )

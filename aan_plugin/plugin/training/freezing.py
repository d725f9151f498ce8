"""``--aan-freeze``: only the mixers learn, so a converted model keeps its teacher's encoder and can share its pass."""

from typing import Any

import torch

from aan_plugin.errors import InputError
from aan_plugin.models.adapters import Adapter
from aan_plugin.models.pretrained import FolderModel, unfreeze_mixers


def freeze_all_but_mixers(model: Any) -> None:
    """In a model folder's student, attention counts as a mixer."""
    if any(isinstance(module, Adapter) for module in model.modules()):
        raise InputError("--aan-rank already freezes all but the adapters and new mixers; leave out --aan-freeze")
    layers = list(model.decoder.layers.children())
    if not hasattr(layers[0].self_attn, "mixer") and not isinstance(model, FolderModel):
        raise InputError("--aan-freeze trains only the mixers, and this model has none")
    model.requires_grad_(False)
    unfreeze_mixers(model)


def has_teachers_encoder(student: Any, teacher: Any) -> bool:
    """Whether the student's encoder is the teacher's, and will stay so."""
    ours, theirs = (dict(model.encoder.named_parameters()) for model in (student, teacher))
    return (
        type(student.encoder).forward is type(teacher.encoder).forward
        and ours.keys() == theirs.keys()
        and all(not value.requires_grad and torch.equal(value, theirs[name]) for name, value in ours.items())
    )

"""`aan convert --fit`: teaches each new mixer, by itself, to put out what the attention that it replaces does.

A mixer costs a small part of the whole model, so this is the cheap start of distillation. An error counts by how much
it would change the old model's predictions: by the second moment of its loss's gradient at that place.
"""

import logging
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from fairseq.data import FairseqDataset
from torch import Tensor, nn

from aan_plugin.engine.spec import PAD
from aan_plugin.errors import InputError
from aan_plugin.modules.average import AverageAttention
from aan_plugin.plugin.training.criterions import FEATURES_ONLY, Sample
from aan_plugin.plugin.training.soap import Soap

logger = logging.getLogger(__name__)

_TOKENS, _BATCH_TOKENS = 60_000, 1_000
_GRADIENT_BATCHES = 6
_PASSES, _RATE = 2, 0.1
_GATES = ("forget", "output_gate", "gate")  # layers that put out logits
_CAUSAL = torch.empty(0)  # a mixer reads no mask, but refuses a call without one


@dataclass
class Lesson:
    """What one attention read and wrote in each batch (T x B x C, in bf16), and the metric of its errors (C x C)."""

    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    metric: Tensor | float = 0.0


def fit_mixers(teacher: Any, student: Any, kept: Sequence[int], pairs: FairseqDataset) -> None:
    """``kept`` has the teacher's layer for each of the student's. Both models are on the CPU before and after."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    layers, batches = list(teacher.decoder.layers.children()), draw_batches(pairs, teacher.max_positions())
    logger.info("fitting the mixers on %d pieces", sum(batch["ntokens"] for batch in batches))
    lessons = _watch(teacher.to(device), [layers[number].self_attn for number in kept], batches, device)
    teacher.cpu()
    masks = [batch["target"].t().ne(PAD).to(device) for batch in batches]
    for number, layer in enumerate(student.decoder.layers.children(), 1):
        errors = _fit(layer.to(device), lessons.pop(0), masks)
        layer.cpu()
        logger.info("layer %d: the error fell from %.0f%% to %.0f%% of the output", number, *(100 * e for e in errors))


def draw_batches(pairs: FairseqDataset, max_positions: tuple[int, int], tokens: int = _TOKENS) -> list[Sample]:
    """Of pairs drawn at random, each batch with sentences of about one length."""
    fitting = (pairs.sizes <= max_positions).all(1).nonzero()[0]
    if not len(fitting):
        raise InputError("--fit found no pair that is short enough for the model")
    drawn = np.random.default_rng(1).permutation(fitting)
    drawn = drawn[: np.searchsorted(pairs.sizes[drawn, 1].cumsum(), tokens) + 1]
    drawn = drawn[pairs.sizes[drawn].max(1).argsort(kind="stable")]
    groups = pairs.batch_by_size(drawn, max_tokens=max(_BATCH_TOKENS, int(pairs.sizes[drawn].max())))
    return [pairs.collater([pairs[i] for i in group]) for group in random.Random(1).sample(groups, len(groups))]


def _watch(teacher: Any, attentions: list[nn.Module], batches: Sequence[Sample], device: torch.device) -> list[Lesson]:
    lessons = [Lesson() for _ in attentions]
    teacher.requires_grad_(False)
    for number, batch in enumerate(batches):
        inputs, target = {name: x.to(device) for name, x in batch["net_input"].items()}, batch["target"].to(device)
        wants_gradients = number < _GRADIENT_BATCHES
        with _calls_of(attentions, wants_gradients) as calls:
            features = teacher(**inputs, **FEATURES_ONLY)[0]
        for lesson, (y, output) in zip(lessons, calls, strict=True):
            lesson.inputs.append(y.detach().bfloat16())
            lesson.outputs.append(output.detach().bfloat16())
        if wants_gradients:
            logits = teacher.decoder.output_projection(features[target != PAD])
            drawn = torch.multinomial(logits.detach().softmax(1), 1)[:, 0]
            grads = torch.autograd.grad(F.cross_entropy(logits, drawn), [output for _, output in calls])
            for lesson, grad in zip(lessons, grads, strict=True):
                lesson.metric = lesson.metric + grad.flatten(0, 1).T @ grad.flatten(0, 1)
    return lessons


@contextmanager
def _calls_of(modules: Sequence[nn.Module], differentiable: bool = False) -> Iterator[list[tuple[Tensor, Tensor]]]:
    """Yields a list that then holds each module's first input and output, in the order of the calls."""
    calls = []

    def note(module: nn.Module, given: tuple[Any, ...], named: dict[str, Any], result: Any) -> None:
        output = result[0] if isinstance(result, tuple) else result
        calls.append((given[0] if given else named["query"], output.requires_grad_() if differentiable else output))

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(note, with_kwargs=True))
        yield calls


def _fit(layer: Any, lesson: Lesson, masks: list[Tensor]) -> tuple[float, float]:
    """Returns the error before and after, as shares of the output's size."""
    mixer, metric = layer.self_attn, torch.as_tensor(lesson.metric)
    gain = _resize(layer, lesson, masks[0])

    def size(x: Tensor) -> Tensor:
        """A mean of lengths and not of their squares, since a few tokens have huge ones."""
        return torch.linalg.vecdot(x @ metric, x).clamp(min=1e-30).sqrt().mean()

    whole = size(lesson.outputs[0][masks[0]].float()).clamp(min=1e-15)

    def error(batch: int) -> Tensor:
        output = mixer(lesson.inputs[batch].float() * gain, attn_mask=_CAUSAL)[0]
        return size((output - lesson.outputs[batch])[masks[batch]]) / whole

    before = error(0).item()
    if groups := _with_step_sizes(mixer, lesson.inputs[0].float() * gain):
        order = [i for seed in range(_PASSES) for i in random.Random(seed).sample(range(len(masks)), len(masks))]
        optimizer = Soap(groups, _RATE)
        for step, batch in enumerate(order):
            for group in optimizer.param_groups:
                group["lr"] = _RATE * min((step + 1) / 5, 1 - step / len(order))
            error(batch).backward()
            optimizer.step()
            optimizer.zero_grad()
    return before, error(0).item()


def _rms(x: Tensor) -> float:
    return max(x.float().square().mean().sqrt().item(), 1e-12)


@torch.no_grad()
def _resize(layer: Any, lesson: Lesson, mask: Tensor) -> float:
    """The paper's layer passes its input on, so that must have the output's size. Returns the input's new factor.

    In T5 the two differ by hundreds. A norm that comes before the mixer can make up for it.
    """
    mixer, norm = layer.self_attn, layer.self_attn_layer_norm
    if not (isinstance(mixer, AverageAttention) and layer.normalize_before):
        return 1.0
    wanted = _rms(lesson.outputs[0][mask])
    gain = wanted / _rms(lesson.inputs[0][mask])
    norm.weight *= gain
    norm.bias *= gain
    if mixer.fc1 is not None:
        mixer.fc1.weight /= gain
    if mixer.gate is not None:
        mixer.gate.weight /= wanted
    return gain


@torch.no_grad()
def _with_step_sizes(mixer: nn.Module, y: Tensor) -> list[dict[str, Any]]:
    """The optimiser's groups. A step of a weight's ``size`` changes its layer's output by about that output's size."""
    linears = {name: child for name, child in mixer.named_children() if isinstance(child, nn.Linear)}
    groups = [{"params": [parameter], "size": 1.0} for parameter in mixer.parameters(recurse=False)]
    for name, linear in linears.items():
        with _calls_of([linear]) as calls:
            mixer(y, attn_mask=_CAUSAL)
        ((given, output),) = calls
        size = 1.0 if name in _GATES else _rms(output)
        groups.append({"params": [linear.weight], "size": size / (_rms(given) * linear.in_features**0.5)})
        if linear.bias is not None:
            groups.append({"params": [linear.bias], "size": size})
    return groups

"""The criterion's short cuts, against the plain sum that they stand for."""

from types import SimpleNamespace

import pytest
import torch

from aan_plugin import InputError
from aan_plugin.plugin.training import distillation
from aan_plugin.plugin.training.freezing import freeze_all_but_mixers
from tests.helpers import padded, random_model, random_sources


def batch():
    sources, targets = random_sources(1, 5), random_sources(2, 5, vocabulary=20)
    target = padded(targets, left=False)
    inputs = {"src_tokens": padded(sources), "src_lengths": torch.tensor(list(map(len, sources)))}
    previous = padded([[2, *ids[:-1]] for ids in targets], left=False)
    return {"net_input": {**inputs, "prev_output_tokens": previous}, "target": target, "ntokens": target.ne(1).sum()}


def criterion_for(teacher, monkeypatch, pieces=None):
    monkeypatch.setattr(distillation, "_load_checkpoint", lambda path, task: teacher)
    task = SimpleNamespace(cfg=None, target_dictionary=teacher.decoder.dictionary, target_pieces=pieces)
    options = distillation.DistillationConfig(sentence_avg=False, aan_teacher_share=0.7)
    return distillation.DistillationCriterion(options, task)


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["frozen", "learning", "another"])
@pytest.mark.parametrize("pieces", [None, torch.arange(1, 20)])
def test_the_loss_and_gradient_are_the_plain_ones(monkeypatch, encoder, pieces):
    teacher, student, sample = random_model(1, arch="transformer"), random_model(2, aan_mixer="projected"), batch()
    for model in (teacher, student):
        model.decoder.output_projection.bias = torch.nn.Parameter(torch.randn(37))
    for module in student.modules():
        if hasattr(module, "p"):
            module.p = 0.0
    if encoder != "another":
        student.encoder.load_state_dict(teacher.encoder.state_dict())
    if encoder != "learning":
        freeze_all_but_mixers(student)
    passes = []
    teacher.encoder.register_forward_hook(lambda *_: passes.append(1))

    found = criterion_for(teacher, monkeypatch, pieces)(student.train(), sample)[0]
    assert len(passes) == (encoder != "frozen")

    left_out = torch.zeros(37)
    if pieces is not None and encoder != "learning":
        left_out[0] = left_out[20:] = -1e4
    ours, theirs = ((model(**sample["net_input"])[0] + left_out).log_softmax(2) for model in (student, teacher))
    wanted = 0.7 * theirs.exp() + 0.3 * torch.nn.functional.one_hot(sample["target"], 37)
    expected = -(wanted * ours)[sample["target"] != 1].sum()
    learnt = [parameter for parameter in student.parameters() if parameter.requires_grad]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, learnt) for loss in (found, expected)), atol=1e-4, rtol=1e-3)


def test_a_transformer_has_nothing_left_to_learn_when_frozen():
    with pytest.raises(InputError, match="--aan-freeze"):
        freeze_all_but_mixers(random_model(1, arch="transformer"))

"""A run goes on with another number of processes, or in another precision, and loses nothing."""

import itertools

import pytest
import torch
from fairseq.data.iterators import EpochBatchIterator, GroupedIterator
from omegaconf import OmegaConf

from aan_plugin.formats.checkpoints import load_checkpoint, num_updates
from aan_plugin.plugin.compat.data_position import note_change
from tests.helpers import train

pytestmark = pytest.mark.filterwarnings("ignore:'pin_memory' argument")

BATCHES = 23
PRECISIONS = {
    "fp32": (),
    "bf16": ("--aan-bf16",),
    "fp16": ("--fp16", "--fp16-init-scale", 4),
    "fp16 apart": ("--fp16", "--fp16-init-scale", 4, "--fp16-no-flatten-grads"),
    "fp16 lean": ("--memory-efficient-fp16", "--fp16-init-scale", 4),
}


class Numbers(torch.utils.data.Dataset):
    def __getitem__(self, index):
        return index


def settings(processes, turns, max_tokens=100):
    groups = {"common": {"seed": 1}, "dataset": {"max_tokens": max_tokens}, "optimization": {"update_freq": [turns]}}
    return OmegaConf.create({**groups, "distributed_training": {"distributed_world_size": processes}})


def run(cfg, state=None, updates=None):
    """Go through the epoch as fairseq-train does. Returns the batches of each update, and the checkpoint's state."""
    processes, (turns,) = cfg.distributed_training.distributed_world_size, cfg.optimization.update_freq
    if state:
        note_change(state, cfg)
    by_process = []
    for rank in range(processes):
        batches = [[number] for number in range(BATCHES)]
        epoch = EpochBatchIterator(Numbers(), list, batches, num_shards=processes, shard_id=rank)
        if state:
            epoch.load_state_dict(state["extra_state"]["train_iterator"])
        by_process.append(list(itertools.islice(GroupedIterator(epoch.next_epoch_itr(), turns), updates)))
    seen = [sorted(n for part in update for batch in part for n in batch) for update in zip(*by_process, strict=True)]
    return seen, {"cfg": cfg, "extra_state": {"train_iterator": epoch.state_dict()}}


def test_no_batch_is_repeated_or_skipped():
    shapes = [(1, 1), (1, 4), (2, 2), (4, 1), (3, 1), (2, 3), (8, 1)]  # processes and --update-freq
    for first, second in itertools.product(shapes, repeat=2):
        begun, state = run(settings(*first), updates=2)
        went_on, state = run(settings(*second), state, updates=1)
        updates = begun + went_on
        if state["extra_state"]["train_iterator"]["epoch"] == 1:
            ended, state = run(settings(*first), state)
            updates += ended
        assert sorted(itertools.chain(*updates)) == list(range(BATCHES)), (first, second)
        assert all(updates)
        assert state["extra_state"]["train_iterator"]["epoch"] == 2
        if first[0] * first[1] == second[0] * second[1]:
            assert updates == run(settings(*first))[0]


def test_an_unchanged_run_keeps_its_place_in_a_task_that_shares_out_its_own_data():
    _, state = run(settings(4, 1), updates=2)
    note_change(state, settings(4, 1))
    epoch = EpochBatchIterator(Numbers(), list, [[number] for number in range(BATCHES)], num_shards=1)
    epoch.load_state_dict(state["extra_state"]["train_iterator"])
    assert epoch.iterations_in_epoch == 2


def test_batches_of_another_size_go_on_from_the_same_share(caplog):
    _, state = run(settings(1, 1), updates=20)
    assert len(run(settings(1, 1, max_tokens=200), state)[0]) == BATCHES - 10
    assert "another size" in caplog.text


def optimiser_of(path):
    """The rate, the counts of steps, and Adam's two moments end to end."""
    stored = load_checkpoint(path)["last_optimizer_state"]
    parts = [part for _, part in sorted(stored["state"].items())]
    moments = [torch.cat([part[name].flatten().float() for part in parts]) for name in ("exp_avg", "exp_avg_sq")]
    return stored["param_groups"][0]["lr"], {int(part["step"]) for part in parts}, moments


@pytest.mark.slow
def test_the_optimiser_and_schedule_outlive_every_change_of_precision(data, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: None)  # lets --fp16 join the parameters on a CPU
    common = "--task", "aan_translation", "--optimizer", "aan_adam", "--dropout", 0, "--disable-validation"
    common += "--lr-scheduler", "inverse_sqrt", "--warmup-updates", 100
    order = ["fp32", "fp16", "bf16", "fp16", "fp16 apart", "fp16 lean", "fp32"]
    for updates, precision in enumerate(order, start=1):
        mixed = train(data, tmp_path / "mixed", *common, *PRECISIONS[precision], updates=updates)
    plain = train(data, tmp_path / "plain", *common, updates=updates)
    assert num_updates(load_checkpoint(mixed)) == updates
    (rate, steps, moments), (plain_rate, _, plain_moments) = optimiser_of(mixed), optimiser_of(plain)
    assert (rate, steps) == (plain_rate, {updates})
    for found, expected in zip(moments, plain_moments, strict=True):
        assert (found - expected).norm() < 0.03 * expected.norm()

    with pytest.raises(AssertionError, match="Optimizer does not match"):
        train(data, tmp_path / "plain", *common, *PRECISIONS["fp16"], "--optimizer", "sgd", updates=updates + 1)

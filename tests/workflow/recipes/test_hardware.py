"""From the machine, as torch sees it, to fairseq's flags."""

import shlex
import warnings

import pytest
import torch

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes.devices import usable_gpus
from tests.workflow.recipes.running import commands_in, simulate, value

SETTINGS = "--dry-run", "--stages", "train,generate"


def install_nvidia_smi(folder, says="GPU 0: NVIDIA H100"):
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\necho '{says}'\n")
    (folder / "nvidia-smi").chmod(0o755)


@pytest.fixture
def devices(monkeypatch, tmp_path):
    """What is found, or the refusal, with a torch built for `cuda` that can use GPUs of these `capabilities`."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def ask(wanted=None, cuda="13.0", capabilities=(), warning=None):
        def is_available():
            if warning:
                warnings.warn(warning, stacklevel=1)
            return bool(capabilities)

        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities) or 8)  # it may go by the driver
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda number: (capabilities[number], 0))
        try:
            return usable_gpus(wanted)
        except InputError as error:
            return str(error)

    return ask


def test_gpus_are_counted_by_torch(devices):
    assert devices(capabilities=(9, 9)) == (2, "bf16")
    assert devices(capabilities=(8, 7)) == (2, "fp16")
    assert devices(1, capabilities=(8, 7)) == (2, "bf16")
    assert devices()[0] == 0
    assert "--gpus 4 is more than the 2" in devices(4, capabilities=(9, 9))
    assert "torch finds no GPU" in devices(1)


@pytest.mark.parametrize(
    "listing", ["GPU 0: NVIDIA H100", "Failed to initialize NVML: Driver/library version mismatch"]
)
def test_a_gpu_that_torch_cannot_use_is_refused_with_the_cure(devices, tmp_path, monkeypatch, listing):
    install_nvidia_smi(tmp_path, listing)
    said = devices(cuda=None)
    assert all(part in said for part in ("built for the CPU only", "Install a CUDA build", "--gpus 0"))
    said = devices(warning="the driver is too old")
    assert all(part in said for part in ("the driver is too old", "Update the NVIDIA driver", "--gpus 0"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices()[0] == 0


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that has no GPU")
def test_a_recipe_does_not_fall_back_to_the_cpu(rehearse, tmp_path):
    install_nvidia_smi(tmp_path)
    machine = {"gpus": None, "CUDA_VISIBLE_DEVICES": 0}
    assert "this machine has a GPU, but torch" in rehearse(status=2, **machine)
    assert not rehearse.work.exists()
    rehearse("--stages", "prepare", "--gpus", 1, **machine)  # as on a cluster's login node
    rehearse("--stages", "train", "--gpus", 0, **machine)
    assert "--cpu" in rehearse.trainings[0]


def test_the_default_is_every_gpu_that_an_update_has_batches_for(rehearse):
    for batches, processes in ((8, "4"), (1, "1")):
        (arguments,) = commands_in(rehearse(*SETTINGS, "--batches", batches, gpus=(4, "fp16")), "fairseq-train")
        assert (value(arguments, "--distributed-world-size"), "--fp16" in arguments) == (processes, True)


@pytest.mark.parametrize(("gpus", "nodes"), [(1, 1), (2, 1), (4, 1), (8, 1), (4, 2)])
def test_an_update_has_the_papers_tokens_on_any_hardware(gpus, nodes, tmp_path):
    printed = simulate(
        "wmt14_en_de", *SETTINGS, "--gpus", gpus, "--nodes", nodes, "--master", "127.0.0.1:1", cwd=tmp_path
    )
    arguments = shlex.split(printed.splitlines()[0])
    flags = "--max-tokens", "--update-freq", "--distributed-world-size"
    tokens, turns, world = (int(value(arguments, flag)) for flag in flags)
    assert ("torch.distributed.run" in arguments) == (nodes > 1)
    assert (tokens * turns * world, world) == (25000, gpus * nodes)
    assert not list(tmp_path.iterdir())


def test_a_count_of_gpus_that_cannot_is_refused():
    assert "3 processes cannot share" in simulate("wmt14_en_de", "--dry-run", "--gpus", 3, status=2)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_decoding_follows_the_precision(rehearse, precision):
    printed = rehearse(*SETTINGS, "--gpus", 1, "--precision", precision)
    (training,), decoding = commands_in(printed, "fairseq-train"), commands_in(printed, "fairseq-generate")[0]
    assert ("--fp16" in training, "--aan-bf16" in training) == (precision == "fp16", precision == "bf16")
    assert ("fp16" if "--fp16" in decoding else value(decoding, "--aan-precision")) == precision


@pytest.mark.parametrize("flags", [(), ("--compile",), ("--no-compile",)])
def test_compiling_is_only_on_request(rehearse, flags):
    assert ("--aan-compile" in rehearse(*SETTINGS, "--gpus", 1, *flags)) == (flags == ("--compile",))

"""The training benchmark: fairseq-train itself, stock and with our flags, on the same seeded synthetic text."""

import logging
import statistics
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

import aan_plugin
from aan_plugin.errors import InputError
from aan_plugin.formats import datasets
from aan_plugin.text.vocabulary import EOS, UNK, Vocabulary
from aan_plugin.workflow.bench.machine import cpu_extensions
from aan_plugin.workflow.bench.subject import RANDOM_VOCABULARY
from aan_plugin.workflow.bench.trainee import Trainee, Update

logger = logging.getLogger(__name__)

_COMMON = (
    "--share-all-embeddings --label-smoothing 0.1 --adam-betas (0.9,0.98) --lr 2e-4 --no-save --disable-validation"
)
_STOCK = "--criterion label_smoothed_cross_entropy --optimizer adam"
_OURS = "--task aan_translation --criterion aan_cross_entropy --optimizer aan_adam --aan-fast"
_TINY = "--encoder-embed-dim 64 --encoder-ffn-embed-dim 128 --encoder-layers 2 --decoder-layers 2"


def measure(
    device: torch.device, precision: str, threads: int, size: str, tokens: int, updates: int, compiled: bool = False
) -> list[dict[str, Any]]:
    """The first quarter of the updates is the warm-up. Speeds are target tokens per second."""
    on_gpu = device.type == "cuda"
    if precision == "auto":
        has_bf16 = torch.cuda.get_device_capability(device)[0] >= 8 if on_gpu else "bf16" in "".join(cpu_extensions())
        precision = "bf16" if has_bf16 else "fp16" if on_gpu else "fp32"
    if precision == "int8" or (precision == "fp16" and not on_gpu):
        raise InputError(f"--precision {precision} is not for training on this device")
    flag = {"bf16": "--aan-bf16", "fp16": "--fp16", "fp32": ""}[precision]
    ours = f"{_OURS} {flag} {'' if on_gpu else '--cpu'}", precision
    if compiled:
        ours = f"{ours[0]} --aan-compile", f"{precision}, compiled"
    stock = f"{_STOCK} {'--fp16' if on_gpu else '--cpu'}", "fp16" if on_gpu else "fp32"
    plugin = str(Path(aan_plugin.__file__).absolute().parent)
    shared = f"{_COMMON} --max-tokens {tokens} --max-update {updates + 1} {_TINY if size == 'tiny' else ''}"
    shared += f" --distributed-world-size 1 --device-id {device.index or 0} --num-workers {2 if on_gpu else 0}"
    runs, settings = {}, {}
    done: dict[str, list[Update]] = {}
    with tempfile.TemporaryDirectory() as data:
        _write_corpus(data, RANDOM_VOCABULARY[size], tokens * (updates + 2))
        for label, arch in (("Transformer", "transformer"), ("AAN", "transformer_aan")):
            for kind, (flags, used) in (("stock flags", stock), ("our flags", ours)):
                name = f"{label}, {kind}"
                runs[name] = [data, "--user-dir", plugin, "--save-dir", data, "--arch", arch]
                runs[name] += f"{shared} {flags}".split()
                settings[name] = used
        for group in [{name: flags} for name, flags in runs.items()] if on_gpu else [runs]:  # a GPU may hold only one
            done |= _take_turns(group, threads, updates)
    rows = [{"system": name, "settings": settings[name], **_summary(done[name])} for name in runs]
    for row in rows:
        row["times_stock"] = row["tokens_per_second"] / rows[0]["tokens_per_second"]
    return rows


def _write_corpus(folder: str, vocabulary: int, tokens: int) -> None:
    """Sentences of news length in Zipf-distributed words, each translated by itself."""
    rng = np.random.default_rng(0)
    lengths = (rng.gamma(3.5, 8.5, tokens // 25 + 1).astype(np.int32) + 2).clip(max=128)
    ids = (np.exp(rng.random(lengths.sum()) * np.log(vocabulary - UNK - 1)) + UNK).astype(datasets.id_dtype(vocabulary))
    ids[lengths.cumsum() - 1] = EOS
    for lang in ("s", "t"):
        Vocabulary((str(i), 1) for i in range(UNK + 1, vocabulary)).save(f"{folder}/dict.{lang}.txt")
        for split in ("train", "valid"):  # fairseq loads a validation set even if it will not use it
            ids.tofile(f"{folder}/{split}.s-t.{lang}.bin")
            datasets.write_index(f"{folder}/{split}.s-t.{lang}", lengths, ids.dtype)


def _take_turns(runs: dict[str, list[str]], threads: int, updates: int) -> dict[str, list[Update]]:
    """One update each, so that a change in the machine's speed falls on all of them."""
    logger.info("training: %s", "; ".join(runs))
    done: dict[str, list[Update]] = {name: [] for name in runs}
    with ExitStack() as stack:
        trainees = {name: stack.enter_context(closing(Trainee(flags, threads))) for name, flags in runs.items()}
        for _ in range(updates):
            for name, trainee in trainees.items():
                done[name].append(trainee.update())
    return done


def _summary(updates: list[Update]) -> dict[str, Any]:
    steady = [update for update in updates[len(updates) // 4 :] if update.loss is not None]
    if not steady:
        raise InputError("every update after the warm-up overflowed: raise --updates")
    speeds = [update.tokens / update.seconds for update in steady]
    losses = [update.loss for update in updates if update.loss is not None]
    return {
        "tokens_per_second": sum(update.tokens for update in steady) / sum(update.seconds for update in steady),
        "spread": (max(speeds) - min(speeds)) / statistics.median(speeds),
        "first_loss": losses[0],
        "last_loss": losses[-1],
        "losses": losses,
        "seconds": [update.seconds for update in steady],
    }

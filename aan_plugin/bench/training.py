"""The training benchmark: fairseq-train itself, stock and with our flags, on the same seeded synthetic text."""

import json
import logging
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

import aan_plugin
from aan_plugin.bench.machine import cpu_extensions
from aan_plugin.bench.subjects import RANDOM_VOCABULARY
from aan_plugin.errors import InputError
from aan_plugin.text import binary
from aan_plugin.text.vocabulary import EOS, UNK, Vocabulary

logger = logging.getLogger(__name__)

_COMMON = (
    "--share-all-embeddings --label-smoothing 0.1 --adam-betas (0.9,0.98) --lr 2e-4 --no-save --disable-validation"
)
_LOGGING = "--log-format json --log-interval 1 --num-workers 0 --distributed-world-size 1"
_STOCK = "--criterion label_smoothed_cross_entropy --optimizer adam"
_OURS = "--task aan_translation --criterion aan_cross_entropy --optimizer aan_adam --aan-fast"
_TINY = "--encoder-embed-dim 64 --encoder-ffn-embed-dim 128 --encoder-layers 2 --decoder-layers 2"


def measure(
    device: torch.device, precision: str, threads: int, size: str, tokens: int, updates: int
) -> list[dict[str, Any]]:
    """The first quarter of the updates is the warm-up. Speeds are target tokens per second, as fairseq logs them."""
    on_gpu = device.type == "cuda"
    if precision == "auto":
        has_bf16 = torch.cuda.get_device_capability(device)[0] >= 8 if on_gpu else "bf16" in "".join(cpu_extensions())
        precision = "bf16" if has_bf16 else "fp16" if on_gpu else "fp32"
    if precision == "int8" or (precision == "fp16" and not on_gpu):
        raise InputError(f"--precision {precision} is not for training on this device")
    flag = {"bf16": "--aan-bf16", "fp16": "--fp16", "fp32": ""}[precision]
    ours = f"{_OURS} {flag} {'--aan-compile' if on_gpu else '--cpu'}", precision
    stock = f"{_STOCK} {'--fp16' if on_gpu else '--cpu'}", "fp16" if on_gpu else "fp32"
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    rows = []
    with tempfile.TemporaryDirectory() as data:
        _write_corpus(data, RANDOM_VOCABULARY[size], tokens * (updates + 2))
        shared = f"{_COMMON} {_LOGGING} --max-tokens {tokens} --max-update {updates} {_TINY if size == 'tiny' else ''}"
        for label, arch in (("Transformer", "transformer"), ("AAN", "transformer_aan")):
            for kind, (flags, used) in (("stock flags", stock), ("our flags", ours)):
                logger.info("training: %s, %s", label, kind)
                records = _train(data, f"--arch {arch} {shared} {flags} --device-id {device.index or 0}", environment)
                rows.append({"system": f"{label}, {kind}", "settings": used, **_summary(records)})
    for row in rows:
        row["times_stock"] = row["tokens_per_second"] / rows[0]["tokens_per_second"]
    return rows


def _write_corpus(folder: str, vocabulary: int, tokens: int) -> None:
    """Sentences of news length in Zipf-distributed words, each translated by itself."""
    rng = np.random.default_rng(0)
    lengths = (rng.gamma(3.5, 8.5, tokens // 25 + 1).astype(np.int32) + 2).clip(max=128)
    ids = (np.exp(rng.random(lengths.sum()) * np.log(vocabulary - UNK - 1)) + UNK).astype(binary.id_dtype(vocabulary))
    ids[lengths.cumsum() - 1] = EOS
    for lang in ("s", "t"):
        Vocabulary((str(i), 1) for i in range(UNK + 1, vocabulary)).save(f"{folder}/dict.{lang}.txt")
        for split in ("train", "valid"):  # fairseq loads a validation set even if it will not use it
            ids.tofile(f"{folder}/{split}.s-t.{lang}.bin")
            binary.write_index(f"{folder}/{split}.s-t.{lang}", lengths, ids.dtype)


def _train(data: str, flags: str, environment: dict[str, str]) -> list[dict[str, Any]]:
    plugin = str(Path(aan_plugin.__file__).absolute().parent)
    command = [
        sys.executable,
        "-m",
        "fairseq_cli.train",
        data,
        "--user-dir",
        plugin,
        "--save-dir",
        data,
        *flags.split(),
    ]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        raise OSError(f"fairseq-train failed: {result.stderr[-2000:]}")
    records = [json.loads(text) for text in re.findall(r"\| train_inner \| (\{.*\})", result.stdout)]
    return [record for record in records if record.get("loss")]  # an update that overflowed has none


def _summary(records: list[dict[str, Any]]) -> dict[str, Any]:
    steady = records[max(1, len(records) // 4) :]
    speeds, losses = [float(record["wps"]) for record in steady], [float(record["loss"]) for record in records]
    seconds = sum(float(record["wpb"]) / speed for record, speed in zip(steady, speeds, strict=True))
    return {
        "tokens_per_second": sum(float(record["wpb"]) for record in steady) / seconds,
        "spread": (max(speeds) - min(speeds)) / statistics.median(speeds),
        "first_loss": losses[0],
        "last_loss": losses[-1],
        "losses": losses,
    }

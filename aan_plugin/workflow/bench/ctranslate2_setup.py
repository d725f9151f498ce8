"""How CTranslate2 is loaded, and the layouts among which its fastest is sought."""

import os
from dataclasses import replace
from typing import Any

from aan_plugin.workflow.bench.contract import Setup


def compute_type(setup: Setup) -> str:
    fastest = "int8" if setup.device == "cpu" else "float16"
    return {"auto": fastest, "fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}.get(setup.precision, "int8")


def layouts(setup: Setup, most_workers: int) -> list[Setup]:
    """On a CPU: one worker or several, with or without packed MKL products."""
    if setup.device != "cpu":
        return [setup]
    workers = {1, min(most_workers, setup.threads)}
    return [replace(setup, workers=count, mkl=mkl) for count in sorted(workers) for mkl in (False, True)]


def load_translator(converted: str, setup: Setup) -> tuple[Any, str]:
    """A `ctranslate2.Translator`, and its description. ``mkl`` holds only if CTranslate2 is not yet imported."""
    if setup.mkl:
        os.environ.update(CT2_USE_MKL="1", CT2_USE_EXPERIMENTAL_PACKED_GEMM="1")
    import ctranslate2

    kind, _, index = setup.device.partition(":")
    compute, threads = compute_type(setup), setup.threads // setup.workers
    translator = ctranslate2.Translator(
        converted,
        kind,
        device_index=int(index or 0),
        compute_type=compute,
        inter_threads=setup.workers,
        intra_threads=threads,
    )
    layout = f", {setup.workers} x {threads} threads{', packed MKL' if setup.mkl else ''}"
    return translator, compute + layout if kind == "cpu" else compute

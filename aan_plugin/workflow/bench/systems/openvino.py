"""OpenVINO, on the graphs of `exported`."""

import sys
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import numpy as np

from aan_plugin.workflow.bench.contract import LoadedSystem, Setup
from aan_plugin.workflow.bench.exported.graphs import BY_ROWS, FLOAT, WEIGHTS_ONLY
from aan_plugin.workflow.bench.exported.search import Graph, export, load_graphs
from aan_plugin.workflow.bench.subject import Subject

# Without this package it sends no usage statistics.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino  # noqa: E402


def prepare(subject: Subject, setup: Setup, most_workers: int) -> list[Setup]:
    return export(subject, setup, most_workers, [BY_ROWS, WEIGHTS_ONLY])


def load(subject: Subject, setup: Setup) -> LoadedSystem:
    core = openvino.Core()
    options: dict[str, int | str] = {"NUM_STREAMS": setup.workers, "INFERENCE_NUM_THREADS": setup.threads}
    if setup.products == FLOAT:  # otherwise it takes bf16 where the processor has that
        options["INFERENCE_PRECISION_HINT"] = "f32"

    def open_graph(path: Path) -> Callable[[], Graph]:
        compiled = core.compile_model(path, "CPU", options)

        def for_worker() -> Graph:
            """A request's outputs are its own buffers, which the next step reads. So two take turns."""
            requests = cycle([compiled.create_infer_request() for _ in range(2)])

            def run(inputs: list[np.ndarray]) -> list[np.ndarray]:
                request = next(requests)
                request.start_async(inputs, share_inputs=True)
                request.wait()
                return [tensor.data for tensor in request.output_tensors]

            return run

        return for_worker

    return load_graphs(subject, setup, open_graph)

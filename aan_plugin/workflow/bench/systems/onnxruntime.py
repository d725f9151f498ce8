"""ONNX Runtime, on the graphs of `exported`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from aan_plugin.workflow.bench.contract import LoadedSystem, Setup
from aan_plugin.workflow.bench.exported.graphs import BY_ROWS, BY_TENSORS
from aan_plugin.workflow.bench.exported.search import Graph, export, load_graphs
from aan_plugin.workflow.bench.subject import Subject


def prepare(subject: Subject, setup: Setup, most_workers: int) -> list[Setup]:
    return export(subject, setup, most_workers, [BY_ROWS, BY_TENSORS])


def load(subject: Subject, setup: Setup) -> LoadedSystem:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads // setup.workers
    if setup.workers == 1:  # else the encoder's threads would spin while the decoder's work
        options.add_session_config_entry("session.force_spinning_stop", "1")

    def open_graph(path: Path) -> Callable[[], Graph]:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        names = [each.name for each in session.get_inputs()]

        def run(inputs: list[np.ndarray]) -> list[np.ndarray]:
            return session.run(None, dict(zip(names, inputs, strict=True)))

        return lambda: run  # threads may share a session

    return load_graphs(subject, setup, open_graph)

"""One small set of operations, three times: in torch (the reference), in C++ for the CPU, and in Triton for CUDA."""

import importlib.util

import torch

from aan_plugin.engine.kernels.reference import TorchKernels, has_int8_products
from aan_plugin.engine.search import require_count
from aan_plugin.errors import InputError

PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")


def choose_kernels(device: str | torch.device, precision: str, threads: int | None) -> TorchKernels:
    """The fastest kernels that this installation has for the device and precision."""
    if precision not in PRECISIONS:
        raise InputError(f"--precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    if threads is not None:
        require_count("--threads", threads, 1, 1024)
    place = parse_device(device)
    if place.type == "cuda":
        if precision == "int8":
            raise InputError("int8 runs on the CPU only; on a GPU use fp16 or bf16")
        precision = "fp16" if precision == "auto" else precision
        if importlib.util.find_spec("triton") is None:
            return TorchKernels(place, precision, threads)
        from aan_plugin.engine.kernels.cuda import TritonKernels

        return TritonKernels(place, precision, threads)

    from aan_plugin.engine.kernels.native import NativeKernels, loader

    core = loader.installed()
    if core is not None and core.instruction_sets and precision in ("auto", "int8", "fp32"):
        return NativeKernels("int8" if precision == "auto" else precision, threads, core)
    if precision == "auto":
        precision = "int8" if has_int8_products() else "fp32"
    return TorchKernels(place, precision, threads)


def parse_device(device: str | torch.device) -> torch.device:
    """Resolve "auto", and refuse a device that is not there."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        place = torch.device(device)
    except (RuntimeError, TypeError):
        place = None
    if place is None or place.type not in ("cpu", "cuda"):
        raise InputError(f"--device must be auto, cpu, cuda or cuda:N, not {str(device)!r}")
    if place.type == "cpu":
        return torch.device("cpu")
    if (place.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {device}: torch sees {torch.cuda.device_count()} GPUs here; try --device cpu")
    return torch.device("cuda", torch.cuda.current_device() if place.index is None else place.index)

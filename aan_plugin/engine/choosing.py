"""Chooses the set of kernels for a device and a precision. Those that need torch are imported only once chosen."""

import ctypes
import importlib.util
import os
import sys
from typing import TYPE_CHECKING, Any

from aan_plugin.engine.gpu import gpu_kernels
from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.engine.search import require_count
from aan_plugin.errors import InputError, OptionError
from aan_plugin.workers import default_threads

if TYPE_CHECKING:
    import torch

PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")
KERNEL_SETS = ("auto", "native", "triton", "torch")


def wanted_kernels() -> str:
    """The user's choice. It is in the environment, so that it reaches every command, and their worker processes."""
    wanted = os.environ.get("AAN_KERNELS") or "auto"
    if wanted not in KERNEL_SETS:
        raise InputError(f"AAN_KERNELS must be one of {', '.join(KERNEL_SETS)}, not {wanted!r}")
    return wanted


def choose_kernels(device: Any, precision: str, threads: int | None, fits_fp16: bool = True) -> Kernels:
    """The fastest kernels that this installation has for the device (a name, or a torch device) and precision.

    AAN_KERNELS may ask for a set, and then no other runs. A model that does not fit fp16 is never run in it.
    """
    wanted = wanted_kernels()
    if precision not in PRECISIONS:
        raise OptionError(f"`precision` must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    if precision == "fp16" and not fits_fp16:
        raise OptionError("this model's activations overflow `precision` fp16; use auto, bf16 or fp32")
    if threads is not None:
        require_count("threads", threads, 1, 1024)
    threads = threads or default_threads()
    device = "cpu" if device == "auto" and (wanted == "native" or not _may_have_gpu()) else device

    if str(device).partition(":")[0] not in ("auto", "cpu", "cuda"):
        raise _unknown_device(device)
    if str(device) != "cpu":
        _require_torch(f"`device` {device}")
        if (place := parse_device(device)).type == "cuda":
            if wanted == "native":
                raise InputError(f"AAN_KERNELS is native, but those kernels run on the CPU, and the device is {place}")
            return gpu_kernels(place, precision, threads, fits_fp16, wanted)
    return _cpu_kernels(precision, threads, wanted)


def _cpu_kernels(precision: str, threads: int, wanted: str) -> Kernels:
    from aan_plugin.engine.kernels.native import NativeKernels, loader

    if wanted == "triton":
        raise InputError("AAN_KERNELS is triton, but those kernels run on a GPU, and the device is the CPU")
    if wanted == "torch":
        _require_torch("AAN_KERNELS=torch")
    elif precision in ("fp16", "bf16"):
        if wanted == "native":
            raise InputError(f"AAN_KERNELS is native, but those kernels run in int8 or fp32, not {precision}")
        _require_torch(f"`precision` {precision}")
    elif (core := loader.installed()) is not None and core.instruction_sets:
        return NativeKernels("int8" if precision == "auto" else precision, threads, core)
    else:
        lack = "the native core is not built, or this processor cannot run it"
        if wanted == "native":
            raise InputError(f"AAN_KERNELS is native, but {lack}; `pip install -v .` shows the build")
        _require_torch(f"{lack}, so translating")

    from aan_plugin.engine.kernels.reference import TorchKernels, has_int8_products

    if precision == "auto":
        precision = "int8" if has_int8_products() else "fp32"
    return TorchKernels(parse_device("cpu"), precision, threads)


def parse_device(device: Any) -> "torch.device":
    """Resolve "auto", and refuse a device that is not there."""
    import torch

    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        place = torch.device(device)
    except (RuntimeError, TypeError):
        place = None
    if place is None or place.type not in ("cpu", "cuda"):
        raise _unknown_device(device)
    if place.type == "cpu":
        return torch.device("cpu")
    if (place.index or 0) >= torch.cuda.device_count():
        raise OptionError(f"`device` {device}: torch sees {torch.cuda.device_count()} GPUs here; try `device` cpu")
    return torch.device("cuda", torch.cuda.current_device() if place.index is None else place.index)


def _unknown_device(device: Any) -> OptionError:
    return OptionError(f"`device` must be auto, cpu, cuda or cuda:N, not {str(device)!r}")


def _has_torch() -> bool:
    return sys.modules.get("torch") is not None or importlib.util.find_spec("torch") is not None


def _require_torch(what: str) -> None:
    if not _has_torch():
        raise OptionError(f"{what} needs torch, which this installation lacks; install it with: pip install torch")


def _may_have_gpu() -> bool:
    """Whether torch is worth asking. Importing it takes a second, and without a driver it would find nothing."""
    if not _has_torch():
        return False
    if "torch" in sys.modules or os.path.exists("/dev/kfd"):  # AMD's driver
        return True
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True

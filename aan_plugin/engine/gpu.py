"""Chooses a GPU's kernels: Triton's if they pass a self-test, or else torch's. Importing this imports no Triton."""

import functools
import logging
from typing import TYPE_CHECKING

from aan_plugin.engine.kernels.contract import Kernels
from aan_plugin.errors import InputError, OptionError

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

_LONGEST_REASON = 400
_NEEDS = (
    "They need the package triton, a C compiler (on PATH, or named by CC), Python's headers (python3-dev), "
    "and a GPU that Triton supports"
)


def gpu_kernels(device: "torch.device", precision: str, threads: int, fits_fp16: bool, wanted: str) -> Kernels:
    """``wanted`` is "auto", "triton" or "torch"."""
    from aan_plugin.engine.kernels.reference import TorchKernels

    if precision == "int8":
        raise OptionError("`precision` int8 runs on the CPU only; on a GPU use fp16 or bf16")
    if precision == "auto":
        precision = "fp16" if fits_fp16 else _wide_precision(device)
    if wanted == "torch":
        return TorchKernels(device, precision, threads)
    if (fault := _triton_fault(device, precision)) is None:
        return _triton_kernels(device, precision, threads)
    if wanted == "triton":
        raise InputError(f"AAN_KERNELS is triton, but {fault}")
    _warn_once(
        f"using the slower torch kernels, because {fault}. AAN_KERNELS=torch chooses them without this self-test"
    )
    return TorchKernels(device, precision, threads)


def _wide_precision(device: "torch.device") -> str:
    """The fastest with fp32's range. GPUs have bf16 from Ampere on."""
    import torch

    return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp32"


def _triton_kernels(device: "torch.device", precision: str, threads: int) -> Kernels:
    from aan_plugin.engine.kernels.cuda import TritonKernels

    return TritonKernels(device, precision, threads)


@functools.cache
def _triton_fault(device: "torch.device", precision: str) -> str | None:
    """What is wrong with the Triton kernels here, and the cure; or None."""
    import torch

    from aan_plugin.engine.kernels.reference import TorchKernels
    from aan_plugin.engine.self_test import disagreement

    subject = f"the Triton kernels for {precision} on {device}"
    try:
        found = disagreement(_triton_kernels(device, precision, 1), TorchKernels(torch.device("cpu"), "fp32", 1))
    except Exception as error:
        logger.debug("the self-test of %s failed", subject, exc_info=True)
        reason = str(error).strip()
        if len(reason) > _LONGEST_REASON:  # a compiler's message starts with the source, and ends with the fault
            reason = "..." + reason[-_LONGEST_REASON:]
        cause = f"{type(error).__name__}: {' '.join(reason.split())}"
        return f"{subject} failed ({cause}). {_NEEDS}"
    if found is None:
        return None
    return f"{subject} gave {found} in a self-test. Try another precision, or the Triton that this torch asks for"


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)

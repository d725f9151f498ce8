"""How many GPUs torch can use, and the fastest precision for them or, if there is none, for the CPU.

fairseq trains on the CPU without a word when torch cannot use the machine's GPUs. This refuses instead.
"""

import os
import re
import subprocess
import warnings
from contextlib import suppress
from pathlib import Path

from aan_plugin.errors import InputError

_BF16_CAPABILITY = 8
_USE_THE_CPU = "To train on the CPU, give --gpus 0"


def usable_gpus(wanted: int | None) -> tuple[int, str]:
    import torch

    with warnings.catch_warnings(record=True) as complaints:  # torch only warns of a driver that is too old
        warnings.simplefilter("always")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if wanted and count and wanted > count:
        raise InputError(f"--gpus {wanted} is more than the {count} that torch can use{_visibility()}")
    if count:
        oldest = min(torch.cuda.get_device_capability(number)[0] for number in range(wanted or count))
        return count, "bf16" if oldest >= _BF16_CAPABILITY else "fp16"
    present = _machine_has_gpus()
    if not wanted and not present:
        return 0, cpu_precision()

    if torch.version.cuda is None and torch.version.hip is None:
        cause = f"torch {torch.__version__} is built for the CPU only. Install a CUDA build: https://pytorch.org/get-started"
    elif present or complaints:
        said = "".join(f" ({complaint.message})" for complaint in complaints[:1])
        cause = (
            f"torch {torch.__version__} cannot start CUDA {torch.version.cuda}{said}. Update the NVIDIA driver, or "
            "install a torch built for the CUDA version that nvidia-smi shows"
        )
    else:
        cause = f"torch finds no GPU{_visibility()}"
    raise InputError(
        f"{f'--gpus {wanted} was given' if wanted else 'this machine has a GPU'}, but {cause}. {_USE_THE_CPU}"
    )


def cpu_precision() -> str:
    with suppress(OSError):
        if re.search("avx512_bf16|amx_bf16", Path("/proc/cpuinfo").read_text()):
            return "bf16"
    return "fp32"


def _machine_has_gpus() -> bool:
    """By the driver's word. A driver that does not match its library is a sign of a GPU too."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0")[:1] in ("", "-"):  # the user has hidden them
        return False
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
    except OSError:
        return False
    return bool(re.search("^GPU |version mismatch", listing.stdout + listing.stderr, re.M))


def _visibility() -> str:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if visible is None else f" (CUDA_VISIBLE_DEVICES is {visible!r})"

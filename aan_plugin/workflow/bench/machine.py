"""The hardware and software behind a measurement."""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import aan_plugin
from aan_plugin.workers import available_cores

_FRAMEWORKS = ("fairseq", "ctranslate2", "onnxruntime", "openvino", "transformers", "triton", "numpy")
_PACKAGES = (*_FRAMEWORKS, "sentencepiece", "subword-nmt", "sacrebleu", "sacremoses")
_EXTENSIONS = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16", "asimddp")


def cpu_extensions() -> list[str]:
    words = set(_cpu_info().split())
    return [name for name in _EXTENSIONS if name in words]


def describe_machine() -> dict[str, str]:
    import torch

    name = re.search(r"model name\s*: (.*)", _cpu_info())
    cpu = [name[1] if name else platform.machine(), f"{available_cores()} cores", *cpu_extensions()]
    found = {"cpu": ", ".join(cpu)}
    if torch.cuda.is_available():
        found["gpu"] = f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
    found |= {
        "python": platform.python_version(),
        "aan-plugin": aan_plugin.__version__,
        "torch": str(torch.__version__),
    }
    found["fairseq"] = "0.12.2 (bundled)"
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _cpu_info() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""

"""How the engine's C++ core is compiled. It is a plain shared library: it needs neither Python's headers nor torch."""

import platform
import sys
from pathlib import Path

from setuptools import Extension

FOLDER = Path("aan_plugin/engine/kernels/native")
MACHINES = ("x86_64", "amd64", "aarch64", "arm64")

# No flag names a CPU: each instruction set's file turns on its own features, and the core picks one at run time.
FLAGS = [
    *("-std=c++17", "-pthread", "-fvisibility=hidden", "-Wno-psabi"),
    *("-O3", "-g0", "-fno-wrapv", "-ffp-contract=fast", "-fno-math-errno"),
]
if sys.platform == "darwin":
    # Some Pythons compile for macOS 10.9, for which clang refuses to allocate the thread pool's over-aligned types.
    FLAGS.append("-faligned-allocation")


def extensions() -> list[Extension]:
    """The core, on the machines that it has kernels for. If it fails to compile, the torch kernels run instead."""
    if platform.machine().lower() not in MACHINES:
        return []
    core = Extension(
        ".".join([*FOLDER.parts, "_core"]),
        sorted(map(str, FOLDER.glob("*.cpp"))),
        depends=sorted(map(str, FOLDER.glob("*.h"))),
        language="c++",
        extra_compile_args=FLAGS,
        extra_link_args=["-pthread"],
        optional=True,
    )
    return [core]

"""Adds two things to what pyproject.toml declares: the C++ core, and the patched fairseq that we fall back on."""

import sys
from pathlib import Path

from setuptools import Command, Distribution, setup
from setuptools.command.build import build

sys.path.insert(0, str(Path(__file__).parent))

from build_support import bundle, native


class BuildFairseq(Command):
    """Puts the bundled fairseq at the root of the wheel, editable or not."""

    description = "fetch, patch and compile fairseq"
    user_options: list = []  # noqa: RUF012
    editable_mode = False

    def initialize_options(self) -> None:
        self.build_lib = ""

    def finalize_options(self) -> None:
        self.build_lib = self.get_finalized_command("build").build_lib

    def run(self) -> None:
        # Of an editable build, only what lies in the installation folder reaches the wheel.
        site = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        Path(str(site)).mkdir(parents=True, exist_ok=True)
        bundle.build(Path(str(site)))


class Build(build):
    sub_commands = [*build.sub_commands, ("build_fairseq", None)]  # noqa: RUF012


class PlatformDistribution(Distribution):
    """fairseq's extensions make the wheel specific to a platform even where our core is not built."""

    def has_ext_modules(self) -> bool:
        return True


setup(
    cmdclass={"build": Build, "build_fairseq": BuildFairseq},
    distclass=PlatformDistribution,
    ext_modules=native.extensions(),
)

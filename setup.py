"""Adds to what pyproject.toml declares: the dependencies, the commands, the C++ core and the bundled fairseq."""

import shutil
import sys
from pathlib import Path

from setuptools import Command, Distribution, setup
from setuptools.command.build import build

sys.path.insert(0, str(Path(__file__).parent))

from build_support import bundle, editions, native

TRANSLATING_ONLY = editions.is_translating_only()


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
    sub_commands = [*build.sub_commands, ("build_fairseq", lambda _: not TRANSLATING_ONLY)]  # noqa: RUF012

    def run(self) -> None:
        # All that lies there goes into the wheel, and an earlier build may have left other modules, or a fairseq.
        shutil.rmtree(self.build_platlib, ignore_errors=True)
        super().run()


class PlatformDistribution(Distribution):
    """fairseq's extensions make the wheel specific to a platform even where our core is not built."""

    def has_ext_modules(self) -> bool:
        return True


extensions = native.extensions()
dependencies, commands, build_tools = [*editions.TRANSLATING], [editions.AAN_COMMAND], []
if TRANSLATING_ONLY:
    # There will be no torch kernels to run in the core's place.
    if not extensions:
        raise SystemExit(f"{editions.VARIABLE}: the C++ core has no kernels for this processor; install without it")
    for extension in extensions:
        extension.optional = False
else:
    dependencies += [*editions.THE_REST, *editions.TO_RUN_FAIRSEQ]
    commands += editions.FAIRSEQ_COMMANDS
    build_tools += editions.TO_BUILD_FAIRSEQ

setup(
    cmdclass={"build": Build, "build_fairseq": BuildFairseq},
    distclass=PlatformDistribution,
    ext_modules=extensions,
    install_requires=dependencies,
    setup_requires=build_tools,
    entry_points={"console_scripts": commands},
    options={"egg_info": {"tag_build": editions.VERSION_LABEL if TRANSLATING_ONLY else ""}},
)

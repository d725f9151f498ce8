"""Builds the bundled fairseq: fetches the official sdist, checks it, patches it and compiles it."""

import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

from setuptools import Distribution, Extension

from build_support.patching import apply_patch

VERSION = "0.12.2"
SHA256 = "34f1b18426bf3844714534162f065ab733e049597476daa35fffb4d06a92b524"
SDIST_VARIABLE = "AAN_FAIRSEQ_SDIST"

PLUGIN = Path(__file__).parent.parent / "aan_plugin"
PATCHES = PLUGIN / "plugin" / "compat" / "patches"
FALLBACK = Path(__file__).parent / "fallback"
FOLDER = "_aan_fairseq"
PTH_FILE = "aan_fairseq.pth"

_SHIPPED = ("fairseq", "fairseq_cli", "LICENSE")
_OFFLINE_HINT = f"To build offline, set {SDIST_VARIABLE} to the path of fairseq-{VERSION}.tar.gz."


class BundleError(Exception):
    """fairseq's source or its patches cannot be had, or the source is not the official one."""


def build(site: Path) -> None:
    """Writes the private folder and its import hook into `site`, the root of the wheel."""
    patches = sorted(PATCHES.glob("*.patch"))
    if not patches:
        raise BundleError(f"{PATCHES} holds no patches, and fairseq {VERSION} does not run without them.")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tree = scratch / FOLDER
        unpack(find_sdist(scratch), tree)
        for patch in patches:
            apply_patch(patch, tree)
        # A copy, since importing it from the plugin would load the plugin into runs that did not ask for it.
        shutil.copyfile(PLUGIN / "formats" / "unpickling.py", tree / "fairseq" / "unpickling.py")
        _compile(tree, scratch / "objects")
        shutil.copyfile(FALLBACK / "hook.py", tree / "__init__.py")
        shutil.copytree(tree, site / FOLDER, ignore=shutil.ignore_patterns("clib", "*.cpp", "*.pyx"))
    (site / PTH_FILE).write_text(f"import {FOLDER}; {FOLDER}.install()\n")


def find_sdist(scratch: Path) -> Path:
    """The file that the environment names, or else a download from pip's configured index. Either is checked."""
    local = os.environ.get(SDIST_VARIABLE)
    sdist = Path(local).expanduser() if local else _download(scratch)
    if not sdist.is_file():
        raise BundleError(f"{SDIST_VARIABLE}: there is no file {sdist.absolute()}. Give an absolute path.")
    digest = hashlib.sha256(sdist.read_bytes()).hexdigest()
    if digest != SHA256:
        raise BundleError(f"{sdist} is not the official fairseq {VERSION}: its SHA-256 is {digest}, not {SHA256}.")
    return sdist


def unpack(sdist: Path, tree: Path) -> None:
    """Extracts the two packages and their licence. fairseq's examples are two thirds of it, and are left out."""
    with tarfile.open(sdist) as archive:
        for member in archive:
            parts = PurePosixPath(member.name).parts[1:]
            if not member.isfile() or parts[0] not in _SHIPPED or parts[:2] == ("fairseq", "examples"):
                continue
            content = archive.extractfile(member)
            assert content is not None
            path = tree.joinpath(*parts)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.read())


def _download(scratch: Path) -> Path:
    # With the hash in the requirement, pip checks the file before it runs fairseq's setup.py for the metadata.
    requirement = scratch / "requirement.txt"
    requirement.write_text(f"fairseq=={VERSION} --hash=sha256:{SHA256}\n")
    command = [sys.executable, "-m", "pip", "download", "--disable-pip-version-check", "--no-deps"]
    command += ["--no-binary", "fairseq", "--no-build-isolation", "-r", str(requirement), "-d", str(scratch)]
    # This pip is in the build's own environment and installs nothing.
    environment = {**os.environ, "PIP_REQUIRE_VIRTUALENV": "0"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise BundleError(f"pip could not download fairseq {VERSION}:\n{result.stderr}\n{_OFFLINE_HINT}")
    return scratch / f"fairseq-{VERSION}.tar.gz"


def _compile(tree: Path, objects: Path) -> None:
    """Compiles the three extensions that translation needs. None of them links against torch."""
    import numpy
    from Cython.Build import cythonize

    package = tree / "fairseq"
    extensions = cythonize(
        [
            Extension(f"fairseq.data.{name}", [str(package / "data" / f"{name}.pyx")], language="c++")
            for name in ("data_utils_fast", "token_block_utils_fast")
        ],
        quiet=True,
    )
    extensions.append(Extension("fairseq.libbleu", sorted(map(str, (package / "clib" / "libbleu").glob("*.cpp")))))
    for extension in extensions:
        extension.include_dirs.append(numpy.get_include())
        extension.extra_compile_args += ["-std=c++17", "-O2", "-g0", "-w"]

    command = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
    command.build_lib = str(tree)
    command.build_temp = str(objects)
    command.parallel = len(extensions)
    command.ensure_finalized()
    command.run()

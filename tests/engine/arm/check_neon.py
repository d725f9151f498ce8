"""`make test-arm`. The file's name keeps it out of `make test`, and a missing tool is a failure here, not a skip."""

import contextlib
import shutil
from pathlib import Path

import pytest

from aan_plugin.engine.choosing import choose_kernels
from aan_plugin.engine.kernels.native import NativeKernels, loader
from build_support import native
from tests.engine import checks
from tests.engine.arm.emulated import EmulatedCore
from tests.engine.building import build_core
from tests.helpers import ROOT, spawn

GCC = ["aarch64-linux-gnu-g++"]
COMPILERS = {"gcc": GCC, "clang": ["clang++", "--target=aarch64-linux-gnu"]}
GRAVITON_2, WITHOUT_DOT_PRODUCTS = "neoverse-n1", "cortex-a53"


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    missing = [tool for tool in (*GCC, "clang++", "qemu-aarch64") if not shutil.which(tool)]
    assert not missing, "run: apt-get install g++-aarch64-linux-gnu clang qemu-user"
    program = tmp_path_factory.mktemp("guest") / "guest"
    spawn(*GCC, Path(__file__).with_name("guest.cpp"), "-ldl", "-o", program)
    return program


@pytest.fixture(scope="module", params=COMPILERS)
def library(request, guest, tmp_path_factory):
    return build_core(tmp_path_factory.mktemp(request.param), *COMPILERS[request.param])


def test_neon_kernels_equal_the_reference(library, guest):
    with contextlib.closing(EmulatedCore(library, guest, GRAVITON_2)) as core:
        assert core.instruction_sets == ["neon"]
        checks.check_native(core, "neon")


@pytest.mark.parametrize(("cpu", "is_native"), [(GRAVITON_2, True), (WITHOUT_DOT_PRODUCTS, False)])
def test_only_a_cpu_with_dot_products_gets_the_native_kernels(library, guest, monkeypatch, cpu, is_native):
    with contextlib.closing(EmulatedCore(library, guest, cpu)) as core:
        monkeypatch.setattr(loader, "installed", lambda: core)
        kernels = choose_kernels("cpu", "fp32", 1)
        assert isinstance(kernels, NativeKernels) == is_native
        checks.check_case(kernels, 1)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [('"sdot ', '"udot '), ("vi{1, 2, 4, 8}", "vi{1, 2, 4, 0}")],
    ids=["unsigned products", "a lane is never a candidate"],
)
def test_the_checks_notice_a_broken_kernel(guest, tmp_path, right, wrong):
    sources = shutil.copytree(ROOT / native.FOLDER, tmp_path / "sources")
    traits = (sources / "neon.h").read_text()
    assert right in traits
    (sources / "neon.h").write_text(traits.replace(right, wrong))
    broken = build_core(tmp_path, *GCC, sources=sources)
    with contextlib.closing(EmulatedCore(broken, guest, GRAVITON_2)) as core, pytest.raises(AssertionError):
        checks.check_native(core, "neon")

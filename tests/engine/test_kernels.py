import os
import shutil
import sys

import pytest

from aan_plugin.engine.kernels import reference
from aan_plugin.engine.kernels.native import loader
from build_support import native
from tests.engine import checks
from tests.engine.building import INSTRUCTION_SETS, build_core
from tests.helpers import CPU, ROOT, spawn


def in_own_process(argument, **environment):
    spawn(sys.executable, "-m", "tests.engine.checks", argument, cwd=ROOT, env={**os.environ, **environment})


@pytest.mark.skipif(not native.extensions(), reason="the native core is for x86-64 and 64-bit Arm")
def test_the_native_core_is_built():
    assert loader.installed() is not None, "run `make test`, or `pip install -e .`"


@pytest.mark.slow
@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_native_kernels_equal_the_reference(instruction_set):
    core = loader.installed()
    if core is None or instruction_set not in core.instruction_sets:
        pytest.skip(f"this machine cannot run {instruction_set}")
    checks.check_native(core, instruction_set)


@pytest.mark.slow
@pytest.mark.skipif(not native.extensions() or not shutil.which("g++"), reason="needs g++ and the native core")
def test_native_kernels_pass_address_sanitizer_with_avx512_emulated(tmp_path):
    runtimes = [spawn("g++", f"-print-file-name={name}").stdout.strip() for name in ("libasan.so", "libstdc++.so")]
    if not all(map(os.path.isabs, runtimes)):
        pytest.skip("needs AddressSanitizer's runtime")
    library = build_core(tmp_path, "g++", "-O1", "-fsanitize=address", "-DAAN_EMULATE_AVX512")
    in_own_process(library, LD_PRELOAD=" ".join(runtimes), ASAN_OPTIONS="detect_leaks=0")


@pytest.mark.parametrize(("precision", "tolerance"), [("int8", 0.12), ("bf16", 0.12), ("fp16", 0.02)])
def test_torch_kernels_in_low_precision_stay_near_fp32(precision, tolerance):
    for number in (0, 1, 2):
        checks.check_rounded(reference.TorchKernels(CPU, precision), number, tolerance)


@pytest.mark.parametrize("integer_products", [False, True])
def test_torch_int8_products(monkeypatch, integer_products):
    monkeypatch.setattr(reference, "has_int8_products", lambda: integer_products)
    checks.check_products(reference.TorchKernels(CPU, "int8"))


@pytest.mark.slow
def test_triton_kernels_equal_the_reference_in_the_interpreter():
    pytest.importorskip("triton")
    in_own_process("triton", TRITON_INTERPRET="1")


@pytest.mark.slow
def test_the_self_test_reaches_every_triton_kernel_and_branch_and_all_compile_for_sm_90(tmp_path):
    pytest.importorskip("triton")
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    spawn(sys.executable, "-m", "tests.engine.compiling", cwd=ROOT, env=environment)


@pytest.mark.gpu
@pytest.mark.parametrize("number", range(len(checks.CASES)))
def test_cuda_graphs_equal_the_reference(number):
    from aan_plugin.engine.choosing import parse_device
    from aan_plugin.engine.kernels.cuda import TritonKernels

    gpu = parse_device("cuda")
    checks.check_case(TritonKernels(gpu, "fp32"), number, sentences=20)
    checks.check_rounded(TritonKernels(gpu, "fp16"), number, 0.02)
    checks.check_rounded(TritonKernels(gpu, "bf16"), number, 0.12)

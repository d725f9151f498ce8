"""The C interface of the native core, and its build."""

import copy
import gc
import re
import shutil
import weakref

import numpy as np
import pytest

from aan_plugin.engine.kernels import int8
from aan_plugin.engine.kernels.native import NativeKernels, loader
from aan_plugin.engine.kernels.native.layout import CoreMismatchError, Program
from aan_plugin.engine.kernels.native.peak import ProductMeter
from build_support import native
from tests.engine import checks
from tests.engine.building import INSTRUCTION_SETS, build_core
from tests.helpers import ROOT, spawn


@pytest.fixture
def core():
    """A copy, whose description a test may change."""
    installed = loader.installed()
    if installed is None or not installed.instruction_sets:
        pytest.skip("this machine has no native kernels")
    twin = copy.copy(installed)
    twin.description = copy.deepcopy(installed.description)
    return twin


def machine_of(core):
    return loader.Machine(core, core.instruction_sets[-1], 1)


def layouts_of(core):
    return core.description["instruction_sets"][core.instruction_sets[-1]]["kernels"]


def store_arguments():
    values = np.arange(10, dtype=np.float32).reshape(2, 5)[:, 1:4]
    memory, destinations = np.zeros((3, 3), np.float32), np.array([2, 0], np.int32)
    return {
        "width": 3,
        "values": values,
        "rows": 2,
        "destinations": destinations,
        "memory": memory,
        "grid": {"table": None},
    }


def test_fields_are_filled_by_name_in_any_order(core):
    machine, program, arguments = machine_of(core), Program(), store_arguments()
    machine.encode("store_fp32", arguments, program)
    machine.run(program)
    assert arguments["memory"].tolist() == [[6, 7, 8], [0, 0, 0], [1, 2, 3]]


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"depth": 1}, "only one side has these fields of store_fp32: depth"),
        ({"width": 3.0}, "a number in store_fp32"),
        ({"destinations": np.array([2, 0])}, "store_fp32.destinations takes contiguous int32, not int64"),
        ({"destinations": np.zeros(4, np.int32)[::2]}, "store_fp32.destinations takes contiguous int32"),
        ({"destinations": 7}, "store_fp32.destinations takes contiguous int32, not int"),
        ({"values": np.zeros((3, 2), np.float32).T}, "store_fp32.values takes rows of float32"),
    ],
)
def test_a_call_that_does_not_fit_its_structure_is_refused(core, changed, message):
    with pytest.raises(CoreMismatchError, match=message):
        machine_of(core).encode("store_fp32", store_arguments() | changed, Program())


def test_a_core_with_a_renamed_inner_field_is_refused(core):
    fields = layouts_of(core)["pack"]["fields"]["matrix"]["fields"]
    fields["columns"] = fields.pop("inputs")
    with pytest.raises(CoreMismatchError, match=r"pack\.matrix: columns, inputs\); reinstall"):
        NativeKernels("fp32", 1, core).pack(np.ones((2, 2), np.float32), None)


def test_a_core_without_a_kernel_is_refused(core):
    del layouts_of(core)["store_fp32"]
    with pytest.raises(CoreMismatchError, match="no kernel store_fp32"):
        machine_of(core).encode("store_fp32", store_arguments(), Program())


@pytest.mark.usefixtures("core")
def test_a_core_that_rotates_other_blocks_is_refused(monkeypatch):
    monkeypatch.setattr(int8, "BLOCK", 32)
    with pytest.raises(CoreMismatchError, match="blocks of 64, not 32"):
        loader.installed.__wrapped__()


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_a_core_with_an_older_interface_is_refused(tmp_path):
    (tmp_path / "old.cpp").write_text('extern "C" int aan_instruction_sets() { return 1; }')
    spawn("g++", "-shared", "-fPIC", "old.cpp", "-o", "old.so", cwd=tmp_path)
    with pytest.raises(CoreMismatchError, match="has no aan_describe"):
        loader.Core(tmp_path / "old.so")


def test_a_recording_keeps_its_arrays_alive(core):
    kernels, arguments = NativeKernels("fp32", 1, core), store_arguments()
    replay = kernels.record(lambda: kernels.store(arguments["memory"], arguments["destinations"], arguments["values"]))
    values = weakref.ref(arguments.pop("values"))
    gc.collect()
    assert values() is not None
    replay()
    assert arguments["memory"][0].tolist() == [6, 7, 8]


def test_only_an_instruction_sets_own_files_know_of_it():
    folder = ROOT / native.FOLDER
    shared = [
        path for path in (*folder.glob("*.h"), *folder.glob("*.cpp")) if path.name.split(".")[0] not in INSTRUCTION_SETS
    ]
    particular = re.compile(r"\b_mm\d*_|intrin\.h|arm_neon|\bv\w+_[fsu]\d+\(|__x86|__aarch|cpu_supports|kLanes [=!]=")
    assert "neon" in INSTRUCTION_SETS
    assert [path.name for path in shared if particular.search(path.read_text())] == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang")
def test_a_clang_build_equals_the_reference(core, tmp_path):
    built = loader.Core(build_core(tmp_path, "clang++", "-Wall", "-Werror"))
    assert built.instruction_sets == core.instruction_sets
    checks.check_native(built, built.instruction_sets[-1], stride=3)


def test_the_meter_counts_each_multiply_add_of_a_product_and_none_of_its_own(core):
    kernels, meter = NativeKernels("int8", 2, core), ProductMeter(core, core.instruction_sets[-1], 2)
    matrix = kernels.pack(np.ones((7, 5), np.float32), None)
    kernels.linear(np.zeros((3, 7), np.float32), np.ones((3, 5), np.float32), matrix, "linear")
    assert [meter.read()[0], meter.read()[0]] == [3 * 7 * 5, 0]

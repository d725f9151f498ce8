import argparse
import importlib.util
import os
import sys
from types import SimpleNamespace

import pytest

from aan_plugin import cgroups, workers
from aan_plugin.cli import prepare
from tests.helpers import spawn

V2 = "0::/pod/box\n", "/", "cgroup2"
V1 = "5:cpuset:/other\n4:cpu,cpuacct:/pod/box\n0::/\n", "/", "cgroup"
V1_CONTAINER = "4:cpu,cpuacct:/docker/a\\x2db/job\n", "/docker/a\\134x2db", "cgroup"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """16 cores, with the control groups that the test describes."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr(workers, "_CPUS", tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)

    def describe(layout, files):
        groups, mounted, kind = layout
        (tmp_path / "cgroup").write_text(groups)
        mounts = f"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:2 {mounted} {tmp_path}/f\\040s rw shared:1 - {kind} none rw\n"
        (tmp_path / "mountinfo").write_text(mounts)
        for name, text in files.items():
            (tmp_path / "f s" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "f s" / name).write_text(f"{text}\n")

    return describe


@pytest.mark.parametrize(
    ("layout", "files", "cores"),
    [
        (V2, {"pod/box/cpu.max": "max 100000"}, 16),
        (V2, {"pod/box/cpu.max": "250000 100000"}, 3),
        (V2, {"pod/box/cpu.max": "1000 100000"}, 1),
        (V2, {"pod/box/cpu.max": "6400000 100000"}, 16),
        (V2, {"pod/box/cpu.max": "800000 100000", "pod/cpu.max": "100000 50000", "other/cpu.max": "1 100"}, 2),
        (("0::/\n", "/", "cgroup2"), {"cpu.max": "400000 100000"}, 4),
        (V1, v1("pod/box", -1) | v1("other", 100000), 16),
        (V1, v1("pod/box", -1) | v1("pod", 500000), 5),
        (V1_CONTAINER, v1(".", 600000) | v1("job", 200000), 2),
        (V1_CONTAINER, v1(".", 600000), 6),
    ],
)
def test_cores_follow_the_lowest_quota_around_the_process(machine, layout, files, cores):
    machine(layout, files)
    assert workers.available_cores() == workers.default_threads() == workers.usable_workers(99) == cores
    workers.hold_libraries_to_quota()
    assert os.environ.get("OMP_NUM_THREADS") == (str(cores) if cores < 16 else None)


@pytest.mark.parametrize(
    ("openmp", "torch", "threads"),
    [("", None, 16), ("3", None, 3), ("4,2", None, 4), ("64", None, 16), ("0", None, 16), ("x", 5, 5), ("8", 2, 2)],
)
def test_default_threads_follow_openmp_and_a_loaded_torch(machine, monkeypatch, openmp, torch, threads):
    os.environ["OMP_NUM_THREADS"] = openmp
    monkeypatch.setitem(sys.modules, "torch", torch and SimpleNamespace(get_num_threads=lambda: torch))
    assert workers.default_threads() == threads


@pytest.mark.parametrize(("openmp", "processes", "threads"), [("", 16, 8), ("1", 1, 1), ("3", 3, 3), ("64", 16, 8)])
def test_workers_follow_openmp(machine, openmp, processes, threads):
    os.environ["OMP_NUM_THREADS"] = openmp
    parser = argparse.ArgumentParser()
    prepare.add_arguments(parser)
    assert parser.get_default("workers") == processes
    assert workers.threads_per_worker(2) == threads
    assert workers.usable_workers(2) == 2


def test_hyperthreads_get_no_threads_of_their_own(machine, tmp_path):
    for cpu in range(16):
        (tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (tmp_path / f"cpu{cpu}/topology/thread_siblings_list").write_text(f"{cpu % 8},{cpu % 8 + 8}\n")
    assert (workers.default_threads(), workers.available_cores()) == (8, 16)


@pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs triton")
def test_a_start_without_garbage_collection_ends_quietly():
    script = "from aan_plugin.workers import starting_up\nwith starting_up(): import triton"
    assert spawn(sys.executable, "-c", script).stderr == ""

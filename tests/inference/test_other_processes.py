"""A ``Translator`` works in forked and spawned processes."""

import gc
import multiprocessing
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from aan_plugin import InputError, Translator
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference import reloading
from tests.helpers import FORMAT_1, aan, spawn

TASKS = [["A dog sees a cat."], ["The cat sees <b>a dog</b>. A man runs."], ["", "I know that a dog sees a cat."]] * 2
PATIENCE = 60  # seconds, after which a process is taken to hang


@pytest.fixture
def copy(model, tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "_kept", [])
    return shutil.copytree(model, tmp_path / "model")


@pytest.mark.parametrize("precision", ["int8", "bf16"])
@pytest.mark.slow
def test_a_forked_pool_works_before_use_after_it_and_while_a_thread_translates(copy, precision):
    script = f"""
import multiprocessing, os, shutil, threading
os.environ["OMP_NUM_THREADS"] = "2"
from aan_plugin import Translator
translator, tasks = Translator.load({str(copy)!r}, "cpu", {precision!r}), {TASKS!r}
shutil.rmtree({str(copy)!r})  # the children inherit the model

def in_pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map_async(translator.translate, tasks).get({PATIENCE})

def keep_busy():
    while not done.is_set():
        beside.append(translator.translate(tasks[0] * 8))

unused = in_pool()
expected = [translator.translate(task) for task in tasks]
assert unused == in_pool() == expected and expected[0][0]
done, beside = threading.Event(), []
thread = threading.Thread(target=keep_busy, daemon=True)
thread.start()
assert all(in_pool() == expected for _ in range(3))
done.set()
thread.join()
assert beside and all(found == expected[0] * 8 for found in beside)
"""
    spawn(sys.executable, "-c", script, timeout=3 * PATIENCE)


def test_a_spawned_worker_loads_the_model_once_from_any_working_folder(copy, monkeypatch):
    monkeypatch.chdir(copy.parent)
    translator = Translator.load(copy.name, "cpu")
    monkeypatch.chdir(FORMAT_1)
    expected = [translator.translate(task) for task in TASKS]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map_async(translator.translate, TASKS, 1).get(PATIENCE) == expected
        shutil.rmtree(copy)
        assert pool.map_async(translator.translate, TASKS, 1).get(PATIENCE) == expected


def test_a_changed_folder_is_an_error_that_reaches_the_pools_caller(copy):
    translator = Translator.load(copy, "cpu")
    assert aan("export", FORMAT_1 / "checkpoint.pt", "--data", FORMAT_1 / "data", "-o", copy, "--overwrite") == 0
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        with pytest.raises(InputError, match="was replaced by another model"):
            pool.apply_async(translator.translate, [TASKS[0]]).get(PATIENCE)
        shutil.rmtree(copy)
        with pytest.raises(InputError, match="does not exist"):
            pool.apply_async(translator.translate, [TASKS[0]]).get(PATIENCE)


def test_a_pickle_is_small_keeps_its_precision_and_is_loaded_once_by_racing_threads(copy, monkeypatch):
    translators = [Translator.load(copy, "cpu", precision) for precision in ("fp32", "int8")]
    expected = [translator.nbest(TASKS[0], 2) for translator in translators]
    pickles = list(map(pickle.dumps, translators))
    assert expected[0] != expected[1] and len(pickles[0]) < 1000
    del translators
    gc.collect()
    opened, original = [], ModelFolder.open
    monkeypatch.setattr(ModelFolder, "open", lambda path: opened.append(path) or original(path))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda data: pickle.loads(data).nbest(TASKS[0], 2), pickles * 4)) == expected * 4
    assert len(opened) == 2

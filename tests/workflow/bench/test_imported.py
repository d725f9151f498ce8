"""The comparison on an imported model: that every system is asked the same thing, and what is reported."""

import dataclasses
import functools
import json
import shutil
import sys
from types import SimpleNamespace

import pytest
import torch

from aan_plugin import Translator
from aan_plugin.formats.folder import ModelFolder, Provenance
from aan_plugin.inference import results
from aan_plugin.workflow.bench import catalogue, decoding, systems, turns
from aan_plugin.workflow.bench.contract import BenchBatch, LoadedSystem, Setup
from aan_plugin.workflow.bench.corpus import BenchText
from aan_plugin.workflow.bench.original import Original, original_of
from aan_plugin.workflow.bench.process import Timing
from aan_plugin.workflow.bench.subject import Subject
from tests.conversion.importing import tokenisers
from tests.helpers import aan

transformers = pytest.importorskip("transformers")
for package in ("ctranslate2", "onnx", "onnxruntime", "aan_plugin.workflow.bench.systems.openvino"):
    pytest.importorskip(package)
pytestmark = pytest.mark.slow

SOURCES, REFERENCES = (tokenisers.sentences(lang, 7, seed=5) for lang in ("en", "de"))
MODEL_TYPES = {"t5": "t5", "marian-separate": "marian", "nllb": "m2m_100", "mbart25": "mbart", "bart": "bart"}
SECONDS = {
    "transformers": 8.0,
    "ctranslate2": 2.0,
    "onnxruntime": 1.5,
    "openvino": 3.0,
    "engine": 0.5,
}  # what each line is said to take
T5 = {"d_ff": 32, "d_kv": 8, "num_heads": 2, "num_layers": 1, "task_specific_params": tokenisers.T5_TASKS}
OTHERS = {"max_position_embeddings": 128, "init_std": 0.3} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("ffn_dim", 32), ("attention_heads", 2))
}


@pytest.fixture(autouse=True)
def _warnings_stay_on(monkeypatch):
    """The engine's system silences a logger in its process, which here is the one that later tests run in."""
    monkeypatch.setattr(results.logger, "disabled", False)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """`original(kind)` is the folder of a seeded Hugging Face model."""

    @functools.cache
    def make(kind):
        folder, model_type = tmp_path_factory.mktemp(kind), MODEL_TYPES[kind]
        tokeniser = tokenisers.build(kind, folder)
        pad, eos = tokeniser.pad_token_id, tokeniser.eos_token_id
        ids = {"pad_token_id": pad, "eos_token_id": eos}
        ids["decoder_start_token_id"] = pad if model_type in ("t5", "marian") else eos
        source_size, target_size = tokenisers.vocabulary_sizes(tokeniser)
        sizes = {"d_model": 16, "vocab_size": source_size} | (T5 if model_type == "t5" else OTHERS)
        if model_type == "marian":
            sizes |= {"decoder_vocab_size": target_size, "share_encoder_decoder_embeddings": False}
        sizes["normalize_before"] = model_type in ("mbart", "m2m_100")  # published configs say so, for the converter
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(model_type, **sizes, **ids)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
        if kind == "bart":
            model.generation_config.forced_bos_token_id = tokeniser.bos_token_id
        if model_type == "marian":  # CTranslate2 drops <pad>, which a trained model never says
            model.final_logits_bias[0, pad] = -30
        model.save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="module")
def imported(original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported") / "model"
    assert aan("import", original("t5"), "-s", "en", "-t", "de", "-o", folder) == 0
    return folder


@pytest.fixture
def bench(tmp_path):
    """Runs the command on SOURCES, and returns its rows."""

    def run(model, flags, references=REFERENCES, status=0):
        for name, lines in (("source", SOURCES), ("reference", references)):
            (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        files = "-i", tmp_path / "source", "--reference", tmp_path / "reference", "--json", tmp_path / "out.json"
        assert aan("bench", model, *files, "--device", "cpu", "--threads", "1", *flags.split()) == status
        return json.loads((tmp_path / "out.json").read_text())["rows"] if status == 0 else None

    return run


@pytest.fixture
def timed(monkeypatch):
    """Runs the systems in this process, on a clock of SECONDS. Lists the system and the lines of each turn."""
    turns_taken = []

    class InProcess:
        def __init__(self, load, setup):
            self.name, self.system = load.func.__module__.rpartition(".")[2], load(setup)
            self.description = self.system.description

        def run(self, batches, beam):
            lines = [line for batch in batches for line in batch.sources]
            if batches[0].max_len > 6:  # not a warm-up
                turns_taken.append((self.name, lines))
            return Timing(SECONDS[self.name] * len(lines), self.system.decode(batches, beam), None, None)

        wait = close = lambda self: None

    monkeypatch.setattr(turns, "SystemProcess", InProcess)
    launches = systems.launches
    monkeypatch.setattr(systems, "launches", lambda *given: launches(*given)[:1])  # other variants set the environment
    return turns_taken


@pytest.mark.parametrize("kind", MODEL_TYPES)
def test_in_fp32_all_systems_score_and_translate_alike(kind, original, bench, timed):
    direction = "" if kind == "bart" else "-s en -t de"
    flags = f"{direction} --precision fp32 --systems ctranslate2 transformers"
    rows = bench(original(kind), f"{flags} engine-plain onnxruntime openvino --sentences 3 --beam 1 --batch-size 2")
    assert [row["same_as_transformers"] for row in rows] == [1] * 5
    assert rows[0]["output_tokens"] > 20
    _, *others = bench(original(kind), f"{flags} engine --scoring")
    assert [(row["sentences"], row["worst_error"] < 1e-3) for row in others] == [(len(SOURCES), True)] * 2


@pytest.mark.parametrize("kind", ["t5", "nllb"])
def test_the_runtimes_search_as_ctranslate2_does_and_the_fastest_peer_is_the_yardstick(kind, original, bench, timed):
    flags = "-s en -t de --precision fp32 --systems ctranslate2 onnxruntime openvino engine-plain --batch-size 4"
    theirs, *runtimes, ours = bench(original(kind), flags)
    assert [row["translations"] == theirs["translations"] for row in runtimes] == [True, True]
    assert (ours["times_ctranslate2"], ours["times_peer"]) == pytest.approx((4, 3))


@pytest.mark.parametrize("name", ["onnxruntime", "openvino"])
def test_each_int8_variant_of_a_runtime_is_near_fp32(name, imported, tmp_path):
    subject = Subject(ModelFolder.open(imported), langs=("en", "de"), on_text=True)

    def first_words(precision):
        setup = Setup("cpu", precision, 2, 0, tmp_path / precision)
        variants = systems.launches(name, catalogue.ON_TEXT[name], subject, setup, 2 if precision == "int8" else 1)
        batches = [BenchBatch(SOURCES[:4], 2), BenchBatch(SOURCES[4:], 2)]
        return [launch.load(launch.setup).decode(batches, 1) for launch in variants]

    (exact,), rounded = first_words("fp32"), first_words("int8")
    assert len(rounded) == 4 and all(sum(map(str.__eq__, exact, found)) >= 5 for found in rounded)


def test_the_scoring_error_is_that_of_each_rows_precision(original, imported, bench):
    standard, theirs, exact, ours = bench(imported, f"--scoring --original {original('t5')}")
    scores = Translator.load(imported, "cpu", "fp32").score(SOURCES[:1], REFERENCES[:1])
    (first, _) = bench(imported, f"--scoring --original {original('t5')} --systems engine --sentences 1")
    assert first["mean_log_probability"] == pytest.approx(scores[0], abs=1e-4)
    assert "error" not in standard and exact["error"] < 1e-4
    for row in (theirs, ours):
        assert 1e-4 < row["error"] < row["worst_error"] < 1


def test_systems_take_turns_on_chunks_and_transformers_gets_a_labelled_sample(
    original, bench, timed, monkeypatch, capsys
):
    monkeypatch.setattr(decoding, "_SMALLEST_CHUNK", 1)
    monkeypatch.setattr(decoding, "_BATCHES_FOR_EACH_WORKER", 4)
    flags = "-s en -t de --batch-size 1 --beam 2 --transformers-lines 1 --systems engine ctranslate2 transformers"
    slow, theirs, ours = bench(original("t5"), flags)
    assert [name for name, _ in timed] == ["transformers", "ctranslate2", "engine", "engine", "ctranslate2"]
    assert timed[1][1] == timed[2][1] and timed[3][1] == timed[4][1]
    assert sorted(timed[2][1] + timed[3][1]) == sorted(SOURCES)
    assert (ours["sentences_per_second"], ours["times_ctranslate2"]) == pytest.approx((2, 4))
    assert "bleu" in theirs and "bleu" not in slow
    assert "transformers, on 1 of the lines" in capsys.readouterr().out


def test_each_beam_gets_the_bleu_of_its_own_translations_and_a_plot(imported, bench, timed, tmp_path, monkeypatch):
    monkeypatch.setattr(BenchText, "length_limit", lambda self, numbers: 30)
    options = {"max_len_a": 0, "max_len_b": 30}
    translations = Translator.load(imported, "cpu").translate(SOURCES, 1, **options)
    contender = catalogue.Contender("Ours, no repeats", "engine", keywords={"no_repeat_ngram_size": 1})
    monkeypatch.setitem(catalogue.ON_TEXT, "other", contender)
    flags = f"--systems engine other --beams 1 3 --batch-size 3 --repeats 2 --tokenize char --plot {tmp_path}/out.png"
    rows = bench(imported, flags, translations)
    assert [(row["system"], row["beam"]) for row in rows] == [("engine", 1), ("other", 1), ("engine", 3), ("other", 3)]
    assert rows[0]["bleu"] == pytest.approx(100) and rows[1]["bleu"] < 90
    assert rows[0]["seconds"] == [SECONDS["engine"] * len(SOURCES)] * 2
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_a_system_may_have_beams_of_its_own(imported, bench, timed, tmp_path):
    flags = f"--systems engine-fp32 engine:1,3 engine-fast:3 --beam 2 --batch-size 4 --plot {tmp_path}/out.svg"
    rows = bench(imported, flags)
    expected = [("engine", 1), ("engine-fp32", 2), ("engine", 3), ("engine-fast", 3)]
    assert [(row["system"], row["beam"]) for row in rows] == expected
    assert rows[-1]["settings"].endswith("no selector") and "fast" in (tmp_path / "out.svg").read_text()


def test_sampling_rows_have_one_beam(imported, bench, timed):
    rows = bench(imported, "--systems engine-sampling engine-topk engine-topp --beam 2 --batch-size 4")
    assert [row["beam"] for row in rows] == [1, 1, 1]


def test_a_model_that_is_imported_on_the_fly_is_calibrated(original, bench, capsys):
    bench(original("t5"), "-t de --systems engine-fast --calibrate nowhere.en", status=2)
    assert "cannot read nowhere.en" in capsys.readouterr().err


def test_a_row_runs_in_a_process_of_its_own(imported, bench):
    (row,) = bench(imported, "--systems engine --batch-size 4")
    assert row["sentences"] == len(SOURCES) and row["peak_mb"] is not None
    assert 0 < row.get("share_of_peak", 0.5) < 1


def test_a_new_peer_is_one_module_and_one_row(original, imported, bench, timed, monkeypatch):
    def load(subject, setup):
        answers = dict(zip(SOURCES, REFERENCES, strict=True))
        return LoadedSystem("by heart", lambda batches, beam: [answers[s] for batch in batches for s in batch.sources])

    load.__module__ = f"{systems.__name__}.oracle"
    monkeypatch.setitem(sys.modules, load.__module__, SimpleNamespace(load=load))
    monkeypatch.setitem(catalogue.ON_TEXT, "oracle", catalogue.Contender("Oracle", "oracle"))
    monkeypatch.setitem(SECONDS, "oracle", 1.0)
    (row,) = bench(imported, f"--systems oracle --original {original('t5')} --batch-size 2 --repeats 2")
    assert (row["label"], row["settings"], row["bleu"]) == ("Oracle", "by heart", pytest.approx(100))


def test_the_peers_open_the_revision_that_was_imported(original, imported, bench, tmp_path, monkeypatch):
    """The cache holds only that commit, and no branch leads to it."""
    commit, name = "1a" * 20, "someone/model"
    snapshot = shutil.copytree(original("t5"), tmp_path / "hub" / "models--someone--model" / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert aan("import", snapshot, "-s", "en", "-t", "de", "-o", tmp_path / "model") == 0
    rows = bench(tmp_path / "model", "--scoring --systems ctranslate2 --sentences 1")
    assert [row["system"] for row in rows] == ["transformers", "ctranslate2"]

    folder = dataclasses.replace(ModelFolder.open(imported), origin=Provenance(name, None, commit))
    assert original_of(folder, name) == Original(name, commit)
    assert original_of(folder, "someone/else") == Original("someone/else", None)


def test_a_missing_package_is_an_error_only_for_a_row_that_was_asked_for(imported, bench, timed, monkeypatch, capsys):
    monkeypatch.setattr(systems, "find_spec", lambda package: None)
    assert [row["system"] for row in bench(imported, "--batch-size 4")] == ["engine-fp32", "engine", "engine-fast"]
    assert "ctranslate2 needs ctranslate2 and transformers" in capsys.readouterr().err
    bench(imported, "--systems engine ctranslate2", status=2)
    assert ".[bench]" in capsys.readouterr().err


def test_a_model_that_ctranslate2_cannot_convert_keeps_its_other_rows(
    original, imported, bench, timed, tmp_path, capsys
):
    broken = shutil.copytree(original("t5"), tmp_path / "broken")
    (broken / "model.safetensors").unlink()
    (row,) = bench(imported, f"--systems engine ctranslate2 --original {broken} --batch-size 4")
    assert row["system"] == "engine" and "whose converter failed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "name that with --original"),
        ("--systems fairseq", "--systems takes transformers"),
        ("--systems engine:2 --sweep batch", "beams of its own"),
        ("--systems engine:2 engine:3", "name a system once"),
        ("--systems engine:129", "a beam is at most"),
        ("--systems engine --calibrate text", "has its selector from aan import"),
        ("--sweep length", "--sweep length only beside its student"),
        ("--systems engine -t xx", "--target 'xx'"),
        ("--plot nowhere/out.png", "nowhere/out.png does not exist"),
    ],
)
def test_what_cannot_be_compared_is_refused(flags, message, imported, bench, capsys):
    bench(imported, flags, status=2)
    assert message in capsys.readouterr().err


def test_a_trained_model_takes_no_flags_of_an_imported_one(model, bench, capsys):
    bench(model, "--scoring --systems transformers", status=2)
    assert "--systems transformers needs an imported model" in capsys.readouterr().err

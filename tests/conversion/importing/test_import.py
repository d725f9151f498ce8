"""The command: what it reads, what it keeps, and what it refuses."""

import json
import os
import resource
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from aan_plugin import Translator
from aan_plugin.conversion.importing.generation import merge_settings, read_defaults
from aan_plugin.formats.folder import WEIGHTS, Defaults, ModelFolder, Provenance
from aan_plugin.formats.tensors import StoredWeights
from tests.conversion.importing import seeded
from tests.conversion.importing.seeded import edit_json, write_json
from tests.helpers import aan

SAFETENSORS = "model.safetensors"


def saved_model(tmp_path, name):
    return seeded.save(seeded.build(name), name, tmp_path / "saved")


@pytest.fixture
def bart(tmp_path):
    return saved_model(tmp_path, "bart")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out" / "model"


@pytest.fixture
def refusal(output, capsys):
    """`refusal(source)` is the message, and checks that nothing was written."""

    def run(source, *flags):
        capsys.readouterr()
        assert aan("import", source, *flags, "-o", output) == 2
        assert not list(output.parent.iterdir())
        return capsys.readouterr().err

    return run


def imported(source, output, *flags):
    assert aan("import", source, *flags, "-o", output, "--overwrite") == 0
    return ModelFolder.open(output)


def edit_weights(folder, changes):
    """None removes a weight."""
    weights = load_file(folder / SAFETENSORS) | changes
    save_file({name: value.clone() for name, value in weights.items() if value is not None}, folder / SAFETENSORS)


def save_bin(weights, folder, shards=1, **options):
    (folder / SAFETENSORS).unlink()
    if shards == 1:
        torch.save(weights, folder / "pytorch_model.bin", **options)
        return
    places = {name: f"part-{number % shards}.bin" for number, name in enumerate(weights)}
    for file in set(places.values()):
        torch.save({name: weights[name] for name in weights if places[name] == file}, folder / file)
    write_json(folder / "pytorch_model.bin.index.json", {"weight_map": places})


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_file_format_gives_the_same_folder(tmp_path, output, dtype):
    model = seeded.build("marian").to(dtype)
    # transformers stores Marian's positions in a .bin alone, so they are compared by themselves.
    weights = {name: value for name, value in model.state_dict().items() if "embed_positions" not in name}
    folders = [seeded.save(model, "marian", tmp_path / name) for name in ("whole", "bin", "old", "parts")]
    save_bin(weights, folders[1])
    save_bin(weights, folders[2], _use_new_zipfile_serialization=False)
    save_bin(weights, folders[3], shards=3)
    folders.append(seeded.save(model, "marian", tmp_path / "shards", max_shard_size="5KB"))
    assert len(list(folders[-1].glob("*.safetensors"))) > 2
    expected = imported(seeded.save(model.float(), "marian", tmp_path / "fp32"), output)
    for source in folders:
        found = imported(source, output, "--overwrite")
        assert (found.files, found.tied, found.spec) == (expected.files, expected.tied, expected.spec), source.name


def test_marians_positions_are_the_stored_ones_or_else_those_of_transformers(tmp_path, output):
    model, name = seeded.build("marian"), "encoder.embed_positions.weight"
    saved, table = seeded.save(model, "marian", tmp_path / "saved"), model.model.encoder.embed_positions.weight
    for expected in (table, 2 * table):
        imported(saved, output)
        np.testing.assert_allclose(StoredWeights(output / WEIGHTS, {})[name][2:], expected, atol=1e-6)
        edit_weights(saved, {f"model.{name}": 2 * table})


def test_fsmt_without_stored_positions_has_those_of_transformers(tmp_path, output):
    model = seeded.build("fsmt")
    for table in (model.model.encoder.embed_positions, model.model.decoder.embed_positions):
        table.make_weight(*table.weight.shape, table.padding_idx)
    saved = seeded.save(model, "fsmt", tmp_path / "saved")

    def scores(positions):
        assert imported(saved, output).spec.decoder.positions == positions
        return Translator.load(output, "cpu", "fp32").score(["w1 w2 w3"], ["w3 w4 w5"])

    expected = scores("learned")
    edit_weights(saved, {f"model.{side}.embed_positions.weight": None for side in ("encoder", "decoder")})
    np.testing.assert_allclose(scores("sinusoidal"), expected, atol=1e-5)


def test_tables_are_found_under_the_names_that_released_models_use(tmp_path, output):
    saved = saved_model(tmp_path, "madlad")
    expected, shared = imported(saved, output).files, load_file(saved / SAFETENSORS)["shared.weight"]
    edit_weights(saved, {"shared.weight": None, "decoder.embed_tokens.weight": shared})
    config = json.loads((saved / "config.json").read_text())
    derived = ("scale_decoder_outputs", "dense_act_fn", "is_gated_act")
    write_json(saved / "config.json", {key: config[key] for key in config.keys() - derived})
    edit_json(saved / "config.json", tie_word_embeddings=False)
    assert imported(saved, output).files == expected


@pytest.mark.parametrize(("storage", "most_bytes", "tolerance"), [("fp16", 0.7, 0.01), ("int8", 0.6, 0.1)])
def test_smaller_weights_score_nearly_alike(bart, output, storage, most_bytes, tolerance):
    def measure(*flags):
        imported(bart, output, *flags)
        return (output / WEIGHTS).stat().st_size, Translator.load(output, "cpu", "fp32").score(["w1 w2"], ["w3 w4"])

    (full_size, expected), (size, scores) = measure(), measure("--weights", storage)
    assert size < most_bytes * full_size
    np.testing.assert_allclose(scores, expected, atol=tolerance)
    assert (output / WEIGHTS).stat().st_mode == (output / "config.json").stat().st_mode


def test_the_name_licence_and_generation_settings_are_kept(bart, output, capsys):
    (bart / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n# A model\n")
    settings = {"num_beams": 5, "length_penalty": 2.0, "no_repeat_ngram_size": 3, "min_length": 8, "max_length": 9}
    edit_json(bart / "generation_config.json", **settings, repetition_penalty=1.2, early_stopping=True)
    folder = imported(bart, output)
    assert folder.origin == Provenance("saved", "cc-by-nc-4.0") and folder.split == "none"
    assert folder.defaults == Defaults(beam=5, lenpen=2.0, no_repeat_ngram_size=3, min_len=6, max_len=6)
    printed = capsys.readouterr().err
    assert "not followed: repetition_penalty=1.2\n" in printed and "cc-by-nc-4.0" in printed


@pytest.mark.parametrize(
    ("config", "generation", "defaults", "ignored"),
    [
        ({"num_beams": 6, "max_length": 20}, {}, Defaults(beam=6), ["early_stopping=False"]),
        ({"num_beams": 6}, {"max_length": 20}, Defaults(max_len=19), []),
        ({}, {"max_length": 20, "max_new_tokens": 7, "min_new_tokens": 3}, Defaults(min_len=3, max_len=7), []),
        ({}, {"bad_words_ids": [[9]], "do_sample": False}, Defaults(), []),
        ({}, {"bad_words_ids": [[8]], "do_sample": True}, Defaults(), ["bad_words_ids=[[8]]", "do_sample=True"]),
        ({}, {"num_beams": 999, "max_length": "long"}, Defaults(), ["max_length=long", "num_beams=999"]),
        ({}, {"num_beams": True, "min_length": 51}, Defaults(), ["min_length=51", "num_beams=True"]),
        ({}, {"min_length": 50}, Defaults(min_len=49), []),
    ],
)
def test_generation_settings_are_followed_or_named(config, generation, defaults, ignored):
    assert read_defaults(merge_settings(config, generation, ("", "")), 1, pad_row=9, positions=50) == (
        defaults,
        ignored,
    )


def test_the_direction_chooses_among_t5s_tasks(tmp_path, output, refusal):
    saved = saved_model(tmp_path, "t5")
    assert "-t 'es' is not a target language of the model; it may be de, fr" in refusal(saved, "-t", "es")
    for flags, langs, beam in (
        (["-t", "de"], ("en", "de"), 3),
        (["-t", "fr"], ("en", "fr"), 2),
        ([], ("en", ""), None),
    ):
        folder = imported(saved, output, *flags)
        assert (folder.langs, folder.defaults) == (langs, Defaults(beam=beam, max_len=11))


def test_a_t5_model_with_no_task_is_not_taken_to_translate_without_a_prompt(tmp_path, output, refusal):
    saved, direction = saved_model(tmp_path, "t5"), ("-s", "en", "-t", "de")

    def score(source, *flags):
        imported(saved, tmp_path / "model", *flags)
        return Translator.load(tmp_path / "model", "cpu", "fp32").score([source], ["w6 w7"])

    expected = score("w5", *direction)
    assert imported(saved, tmp_path / "model", "-s", "fr", "-t", "es", "--prompt", "w4").langs == ("fr", "es")
    edit_json(saved / "config.json", task_specific_params=None)
    assert "give that as in --prompt" in refusal(saved, *direction)
    assert "--prompt needs -s and -t" in refusal(saved, "--prompt", "w1 w2")
    assert score("w5", *direction, "--prompt", "w1 w2 ") == expected != score("w5")
    assert score("w1 w2 w5", *direction, "--prompt", "") == expected


def test_a_prompt_is_refused_for_a_model_that_takes_none(bart, refusal):
    assert "--prompt is only for a T5 model" in refusal(bart, "-s", "en", "-t", "de", "--prompt", "w1")


def test_all_the_reasons_are_given_at_once(bart, refusal):
    changes = {
        "activation_function": "mish",
        "encoder_ffn_dim": 32,
        "decoder_attention_heads": 5,
        "auto_map": {"a": "b"},
    }
    edit_json(bart / "config.json", **changes, scale_embedding="yes", architectures=["BartForCausalLM"])
    edit_weights(bart, {"model.decoder.layers.0.fc1.bias": None, "adapter.weight": torch.zeros(2)})
    (bart / "tokenizer.json").unlink()
    message = refusal(bart)
    for reason in (
        *("activation_function is 'mish'", "decoder_attention_heads is 5", "auto_map", "scale_embedding is 'yes'"),
        *("BartForCausalLM", "has no tokeniser", "missing weights: decoder.layers.0.fc1.bias", "for: adapter.weight"),
        "encoder.layers.0.fc1.weight is (33, 24) and not (32, 24)",
    ):
        assert message.count(reason) == 1


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-100])


def with_index(folder, file):
    (folder / SAFETENSORS).unlink()
    write_json(folder / f"{SAFETENSORS}.index.json", {"weight_map": {"a": file}})


def with_bias(value):
    return lambda folder: edit_weights(folder, {"model.encoder.layers.1.fc2.bias": torch.full((24,), value)})


FAULTS = {
    "model_type is 'gpt2', not one of marian": lambda folder: edit_json(folder / "config.json", model_type="gpt2"),
    "it has no config.json": lambda folder: (folder / "config.json").unlink(),
    "config.json is damaged: it is not valid JSON": lambda folder: cut_short(folder / "config.json"),
    "has no model.safetensors or pytorch_model.bin": lambda folder: (folder / SAFETENSORS).unlink(),
    "model.safetensors is cut short": lambda folder: cut_short(folder / SAFETENSORS),
    "lacks second.safetensors": lambda folder: with_index(folder, "second.safetensors"),
    "files in its own folder": lambda folder: with_index(folder, "../other.safetensors"),
    "something other than named weights": lambda folder: save_bin({"model": {}}, folder),
    "encoder.layers.1.fc2.bias holds NaN": with_bias(torch.nan),
    "as torch.int64": with_bias(1),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(bart, refusal, message):
    FAULTS[message](bart)
    assert message in refusal(bart)


def test_no_code_is_run_from_a_bin_file(bart, refusal, tmp_path):
    class Copier:
        def __reduce__(self):
            return shutil.copyfile, (str(bart / "config.json"), str(tmp_path / "copy"))

    save_bin({"weight": Copier()}, bart)
    assert "holds shutil.copyfile, which cannot be read without running code" in refusal(bart)
    assert not (tmp_path / "copy").exists()


def test_a_failed_write_names_the_folder_and_keeps_the_old_one(bart, output, capsys):
    before, limits = imported(bart, output), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        code = aan("import", bart, "-o", output, "--weights", "fp16", "--overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert code == 2 and f"{output}: File too large" in capsys.readouterr().err
    assert ModelFolder.open(output) == before and list(output.parent.iterdir()) == [output]


def test_the_source_is_never_overwritten(bart, capsys):
    assert aan("import", bart, "-o", bart) == 2
    assert "would be lost" in capsys.readouterr().err and (bart / SAFETENSORS).exists()


def test_only_the_needed_files_are_downloaded_and_weights_last(bart, output, refusal, tmp_path, monkeypatch):
    snapshot = tmp_path / "commit"
    snapshot.mkdir()

    def download(name, revision, allow_patterns, **_):
        assert name == "owner/model" and revision in (None, "commit")
        for file in huggingface_hub.utils.filter_repo_objects(
            [f.name for f in bart.iterdir()], allow_patterns=allow_patterns
        ):
            shutil.copyfile(bart / file, snapshot / file)
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    for unused in ("pytorch_model.bin", "tf_model.h5", "modeling.py"):
        (bart / unused).touch()
    small = {"config.json", "generation_config.json", "tokenizer.json"}
    edit_json(bart / "config.json", activation_function="mish")
    assert "mish" in refusal("owner/model")
    assert {file.name for file in snapshot.iterdir()} == small
    edit_json(bart / "config.json", activation_function="gelu")
    assert imported("owner/model", output).origin == Provenance("owner/model", None, "commit")
    assert {file.name for file in snapshot.iterdir()} == small | {SAFETENSORS}


def test_a_missing_folder_is_named(refusal, tmp_path):
    assert f"{tmp_path / 'nowhere'} is neither a folder nor a name" in refusal(tmp_path / "nowhere")


@pytest.mark.slow
def test_t5_small_translates_as_in_transformers(output):
    name = "google-t5/t5-small"
    try:
        saved = huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "spiece.model", SAFETENSORS])
    except Exception as error:
        pytest.skip(f"{name} cannot be downloaded ({type(error).__name__})")
    origin = imported(name, output, "-s", "en", "-t", "de").origin
    assert origin == Provenance(name, "apache-2.0", os.path.basename(saved))
    lines = ["The house is wonderful.", "Prices rose by 5% last year, although few people had expected it."]
    tokenizer = transformers.AutoTokenizer.from_pretrained(saved)
    inputs = tokenizer([f"translate English to German: {line}" for line in lines], padding=True, return_tensors="pt")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(saved)
    expected = model.generate(**inputs, num_beams=4, early_stopping=True, max_length=300)
    found = Translator.load(output, "cpu", "fp32", threads=1).translate(lines)
    assert found == tokenizer.batch_decode(expected, skip_special_tokens=True)
    assert found[0] == "Das Haus ist wunderbar."

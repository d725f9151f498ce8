import json
import shutil

import pytest
import torch

from aan_plugin import InputError, Translator
from aan_plugin.formats import folder
from aan_plugin.formats.checkpoints import load_checkpoint, save_checkpoint
from aan_plugin.text.lines import read_lines
from tests.helpers import FORMAT_1, aan, fairseq, train

EXPECTED = [line.split("\t") for line in (FORMAT_1 / "expected.tsv").read_text("utf-8").splitlines()]
SOURCES = [row[0] for row in EXPECTED]


def assert_expected(model, tolerance=1e-3, **options):
    found = [best for (best,) in Translator.load(model, "cpu", "fp32").nbest(SOURCES, 1, **options)]
    assert [best.text for best in found] == [row[1] for row in EXPECTED]
    assert [best.score for best in found] == pytest.approx([float(row[2]) for row in EXPECTED], abs=tolerance)


def test_a_model_folder_of_format_1_still_loads():
    assert_expected(FORMAT_1 / "model", 0.02)
    assert_expected(FORMAT_1 / "model", 0.2, shortlist=100)


@pytest.mark.parametrize(("weights", "tolerance"), [("fp32", 1e-3), ("fp16", 3e-3), ("int8", 0.02)])
def test_a_checkpoint_of_the_first_release_still_exports(tmp_path, weights, tolerance):
    assert (
        aan("export", FORMAT_1 / "checkpoint.pt", "--data", FORMAT_1 / "data", "--weights", weights, "-o", tmp_path)
        == 0
    )
    assert_expected(tmp_path, tolerance)


def test_a_checkpoint_and_data_of_the_first_release_still_run_in_fairseq():
    flags = (
        "--path",
        FORMAT_1 / "checkpoint.pt",
        "--beam",
        4,
        "--gen-subset",
        "valid",
        "--post-process",
        "sentencepiece",
    )
    log = fairseq("generate", FORMAT_1 / "data", *flags)
    assert all(f"\t{row[1]}\n" in log for row in EXPECTED)


@pytest.mark.parametrize("name", [folder.CONFIG, *folder.ModelFolder.open(FORMAT_1 / "model").files])
@pytest.mark.parametrize("fault", ["missing", "cut", "changed"])
def test_a_damaged_file_is_named(model, tmp_path, name, fault):
    file = shutil.copytree(model, tmp_path / "model") / name
    content = file.read_bytes()
    file.write_bytes(content[:-20] if fault == "cut" else content.replace(b"2", b"4", 1))
    if fault == "missing":
        file.unlink()
    with pytest.raises(InputError, match=name):
        Translator.load(file.parent)


def test_a_newer_format_asks_for_an_upgrade(model, tmp_path):
    config = shutil.copytree(model, tmp_path / "model") / "config.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), "format": 4}))
    with pytest.raises(InputError, match=r"format 4.*upgrade"):
        Translator.load(config.parent)


@pytest.mark.slow
def test_what_does_not_belong_to_the_checkpoint_is_refused(data, checkpoint, tmp_path, capsys):
    state = load_checkpoint(checkpoint)
    state["model"]["encoder.layers.0.fc2.bias"] = torch.full((16,), torch.nan)
    save_checkpoint(state, tmp_path / "nan.pt")
    (tmp_path / "codes").write_text("#version: 0.2\nq x\n")
    for arguments, message in [
        ([tmp_path / "nan.pt", "--data", data], "encoder.layers.0.fc2.bias holds NaN"),
        ([checkpoint, "--data", FORMAT_1 / "data"], "is not the dictionary"),
        ([checkpoint, "--data", data, "-s", "de", "-t", "en"], "translates en to de"),
        ([checkpoint, "--data", data, "--bpe-codes", tmp_path / "codes"], "is not the subword model"),
    ]:
        assert aan("export", *arguments, "-o", tmp_path / "model") == 2
        assert message in capsys.readouterr().err
        assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("build", ["args", "duplicates", "no buffers"])
@pytest.mark.slow
def test_transformer_checkpoints_of_other_builds_export_alike(data, transformer_checkpoint, tmp_path, build):
    state = load_checkpoint(transformer_checkpoint)
    if build == "args":
        state["args"] = state.pop("cfg")["model"]
    elif build == "duplicates":
        state["model"]["encoder.layers.0.in_proj_weight"] = torch.zeros(48, 16)
    else:
        state["model"] = {name: value for name, value in state["model"].items() if "_float_tensor" not in name}
    save_checkpoint(state, tmp_path / "other.pt")
    for name, path in (("ours", transformer_checkpoint), ("other", tmp_path / "other.pt")):
        assert aan("export", path, "--data", data, "-o", tmp_path / name) == 0
    assert (tmp_path / "ours" / "config.json").read_text() == (tmp_path / "other" / "config.json").read_text()


@pytest.mark.slow
def test_a_bpe_model_tokenises_and_detokenises_by_itself(data, tmp_path):
    splits = "--train", data / "train", "--valid", data / "valid", "--subwords", "bpe", "--separate-vocabularies"
    assert aan("prepare", "-s", "en", "-t", "de", *splits, "-o", tmp_path / "data") == 0
    last = train(tmp_path / "data", tmp_path / "run", "--lr", 0.01, updates=60)
    codes = (tmp_path / "data" / "bpe.codes").rename(tmp_path / "codes")
    assert aan("export", last, "--data", tmp_path / "data", "--bpe-codes", codes, "-o", tmp_path / "model") == 0
    for text in Translator.load(tmp_path / "model").translate(read_lines(data / "valid.en")):
        assert text.endswith(".")
        assert "@@" not in text
        assert " ." not in text

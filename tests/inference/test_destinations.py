"""-o never harms what was there: a descriptor's earlier lines, the input, or a model."""

import os
import shutil
import subprocess

import pytest

from aan_plugin import Translator
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.output import OutputWriter, open_output
from aan_plugin.text.lines import LineReader
from tests.helpers import AAN, aan

LINE = "A dog sees a cat."


@pytest.fixture(scope="module")
def expected(model):
    return Translator.load(model, "cpu").translate([LINE])[0] + "\n"


@pytest.fixture
def job(model, tmp_path):
    shutil.copytree(model, tmp_path / "model")
    (tmp_path / "in").write_text(LINE + "\n")
    return ["translate", str(tmp_path / "model"), "--device", "cpu", "-i", str(tmp_path / "in")]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.slow
def test_dev_stdout_appends_where_the_shell_appends(job, expected, tmp_path):
    (tmp_path / "all").write_text("earlier\n")
    with open(tmp_path / "all", "a") as stdout:
        subprocess.run([*AAN, *job, "-o", "/dev/stdout"], stdout=stdout, check=True)
    assert (tmp_path / "all").read_text() == "earlier\n" + expected


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"])
def test_a_descriptor_is_written_where_it_stands(job, expected, tmp_path, folder, linked):
    if not os.path.isdir(folder):
        pytest.skip(f"this system has no {folder}")
    with open(tmp_path / "all", "wb", buffering=0) as file:
        name = f"{folder}/{file.fileno()}"
        (tmp_path / "link").symlink_to(name)
        file.write(b"earlier\n")
        assert aan(*job, "-o", tmp_path / "link" if linked else name) == 0
        file.write(b"later\n")
    assert (tmp_path / "all").read_text() == "earlier\n" + expected + "later\n"


@pytest.mark.parametrize(("name", "mode"), [("in", "ab"), ("model/dict.target.txt", "ab"), ("other", "rb")])
def test_a_descriptor_of_the_input_or_the_model_or_for_reading_is_refused(job, tmp_path, name, mode):
    (tmp_path / "other").write_text("earlier\n")
    before = (tmp_path / name).read_bytes()
    with open(tmp_path / name, mode) as file:
        assert aan(*job, "-o", f"/dev/fd/{file.fileno()}") == 2
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    "name",
    ["model/dict.target.txt", "model/config.json", "model/bpe.codes", "link", "alias/spm.model", "other/spm.model"],
)
def test_a_models_files_are_refused_under_any_name(job, model, tmp_path, capsys, name):
    shutil.copytree(model, tmp_path / "other")
    (tmp_path / "link").symlink_to("model/weights.safetensors")
    (tmp_path / "alias").symlink_to("model")
    assert aan(*job, "-o", tmp_path / name) == 2
    assert "model" in capsys.readouterr().err.replace(str(tmp_path / name), "")
    assert contents(tmp_path / "model") == contents(tmp_path / "other") == contents(model)


def test_a_file_that_the_model_links_to_is_refused(job, model, tmp_path):
    (tmp_path / "model" / "spm.model").rename(tmp_path / "blob")
    (tmp_path / "model" / "spm.model").symlink_to(tmp_path / "blob")
    assert aan(*job, "-o", tmp_path / "blob") == 2
    assert contents(tmp_path / "model") == contents(model)


def test_a_translation_may_be_kept_beside_the_models_files(job, expected, tmp_path):
    assert aan(*job, "-o", tmp_path / "model" / "test.de") == 0
    assert (tmp_path / "model" / "test.de").read_text() == expected


@pytest.mark.parametrize("flags", [[], ["--resume"]])
@pytest.mark.parametrize("text", ["", "my notes\n", '{"lines": 3}'])
@pytest.mark.parametrize("name", ["p.partial", "p.partial.json"])
def test_a_users_file_with_the_name_of_unfinished_output_is_kept(job, tmp_path, capsys, name, text, flags):
    (tmp_path / name).write_text(text)
    assert aan(*job, "-o", tmp_path / "p", *flags) == 2
    assert f"{name}, but aan translate did not write" in capsys.readouterr().err
    assert {file.name: file.read_text() for file in tmp_path.glob("p*")} == {name: text}


def test_a_link_with_the_name_of_unfinished_output_is_not_followed(job, tmp_path):
    (tmp_path / "p.partial").symlink_to(tmp_path / "elsewhere")
    assert aan(*job, "-o", tmp_path / "p") == 2
    assert (tmp_path / "p.partial").is_symlink() and not (tmp_path / "elsewhere").exists()


def test_unfinished_output_is_replaced_only_while_it_is_as_we_left_it(job, tmp_path, model, expected):
    with (
        pytest.raises(KeyboardInterrupt),
        LineReader(tmp_path / "in") as reader,
        open_output(str(tmp_path / "p"), reader, ModelFolder.open(model), {}, resume=False) as output,
    ):
        output.write([LINE], "ours\n")
        raise KeyboardInterrupt
    (tmp_path / "p.partial").write_text("corrected by the user\n")
    assert aan(*job, "-o", tmp_path / "p") == 2
    assert (tmp_path / "p.partial").read_text() == "corrected by the user\n"
    (tmp_path / "p.partial").write_text("ours\nand half a li")
    assert aan(*job, "-o", tmp_path / "p") == 0
    assert {file.name: file.read_text() for file in tmp_path.glob("p*")} == {"p": expected}


def test_a_kill_during_the_first_block_leaves_output_that_is_known_for_ours(job, tmp_path, model, expected):
    with (
        LineReader(tmp_path / "in") as reader,
        open_output(str(tmp_path / "q"), reader, ModelFolder.open(model), {}, resume=False) as output,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(OutputWriter, "write", lambda *_: shutil.copyfile(output.record, tmp_path / "p.partial.json"))
        output.write([LINE], "our first block\n")
    (tmp_path / "p.partial").write_text("our fir")
    assert aan(*job, "-o", tmp_path / "p") == 0
    assert (tmp_path / "p").read_text() == expected

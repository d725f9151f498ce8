"""Export finds out how a checkpoint's text was prepared and follows it, or refuses."""

import json
import shutil

import pytest

from aan_plugin import InputError, Translator
from aan_plugin.conversion.exporting import inspecting
from aan_plugin.formats import folder
from aan_plugin.formats.checkpoints import load_checkpoint, save_checkpoint
from aan_plugin.text.conventions import Conventions
from aan_plugin.text.lines import read_lines
from aan_plugin.text.vocabulary import Vocabulary
from aan_plugin.workflow.demo.corpus import generate
from aan_plugin.workflow.preparing.learning import learn_bpe
from tests.helpers import CASES, FORMAT_1, aan, fairseq, train, write_pairs

TWO, LOWER, SPACING = (CASES / "export" / name for name in ("two_subword_models", "lower_case", "moses_spacing"))
FLAGS = {
    TWO: ("--spm", TWO / "en.model", "--target-spm", TWO / "de.model"),
    LOWER: ("--bpe-codes", LOWER / "codes"),
    SPACING: (),
}


def export(case, output, *flags):
    return aan("export", case / "checkpoint.pt", "--data", case / "data", *flags, "-o", output)


def assert_expected(case, model):
    (source,), (expected,) = case.glob("input.*"), case.glob("expected.*")
    assert Translator.load(model).translate(read_lines(source)) == read_lines(expected)


def rewrite_as_format_1(model):
    config = json.loads((model / folder.CONFIG).read_text())
    for key in ("checksum", "split", "text"):
        del config[key]
    config["format"] = 1
    config["files"].pop("spm.target.model", None)
    (model / folder.CONFIG).write_text(json.dumps({**config, "checksum": folder._digest(config)}))


@pytest.mark.parametrize("case", FLAGS, ids=lambda case: case.name)
def test_text_is_treated_as_in_training_in_both_formats(case, tmp_path):
    assert export(case, tmp_path, *FLAGS[case]) == 0
    assert json.loads((tmp_path / folder.CONFIG).read_text())["format"] == 2
    assert_expected(case, tmp_path)
    rewrite_as_format_1(tmp_path)
    assert_expected(case, tmp_path)


@pytest.mark.parametrize(
    ("case", "flags", "cure"),
    [
        (TWO, ("--spm", TWO / "en.model"), "name it with --target-spm"),
        (TWO, ("--spm", TWO / "de.model", "--target-spm", TWO / "en.model"), "source's with --spm"),
        (TWO, ("--spm", TWO / "en.model", "--target-bpe-codes", LOWER / "codes"), "--target-bpe-codes"),
    ],
)
def test_a_wrong_subword_model_on_either_side_is_refused(case, flags, cure, tmp_path, capsys):
    assert export(case, tmp_path / "model", *flags) == 2
    assert cure in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


def test_a_joint_dictionary_does_not_hide_one_wrong_subword_model(tmp_path, capsys):
    data = tmp_path / "data"
    shutil.copytree(FORMAT_1 / "data", data, ignore=shutil.ignore_patterns("valid.*"))
    right = shutil.copyfile(data / "spm.model", tmp_path / "copy.model")
    command = "export", FORMAT_1 / "checkpoint.pt", "--data", data, "-o", tmp_path / "model"
    for flags in (("--target-bpe-codes", LOWER / "codes"), ("--bpe-codes", LOWER / "codes", "--target-spm", right)):
        assert aan(*command, *flags) == 2
        assert "codes is not a subword model behind" in capsys.readouterr().err
    assert aan(*command, "--target-spm", right) == 0


def test_the_target_may_have_its_own_codes(tmp_path, capsys):
    for lang in ("en", "de"):
        (tmp_path / lang).write_bytes(learn_bpe(Vocabulary.load(LOWER / "data" / f"dict.{lang}.txt").usage, 200))
    assert export(LOWER, tmp_path / "model", "--bpe-codes", tmp_path / "en") == 2
    assert "--target-bpe-codes" in capsys.readouterr().err
    assert export(LOWER, tmp_path / "model", "--bpe-codes", tmp_path / "en", "--target-bpe-codes", tmp_path / "de") == 0
    assert_expected(LOWER, tmp_path / "model")


def test_flags_overrule_what_is_found_and_set_the_split(tmp_path):
    flags = "--case", "auto,true", "--tokenizer", "moses-no-escape", "--split", "none"
    assert export(LOWER, tmp_path, *FLAGS[LOWER], *flags) == 0
    opened = folder.ModelFolder.open(tmp_path)
    assert opened.split == "none"
    assert [side.conventions for side in opened.text] == [Conventions(c, "moses-no-escape") for c in ("lower", "true")]
    assert Translator.load(tmp_path).translate(["THE PILOT paints a window."], carry=False) == [
        "Der pilot bemalt ein fenster."
    ]
    assert folder.ModelFolder.open(FORMAT_1 / "model").split == "sentences"


def test_the_datasets_tell_the_sides_of_a_joint_dictionary_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(inspecting, "_FEWEST_TOKENS", 500)
    pairs = [(source.lower(), target) for source, target in generate(100)]
    splits = "--train", write_pairs(tmp_path / "train", pairs), "--valid", write_pairs(tmp_path / "valid", pairs[:4])
    assert aan("prepare", "-s", "en", "-t", "de", *splits, "-o", tmp_path / "data") == 0
    last = train(tmp_path / "data", tmp_path / "run", updates=1)
    assert aan("export", last, "--data", tmp_path / "data", "-o", tmp_path / "model") == 0
    assert [side.conventions.case for side in folder.ModelFolder.open(tmp_path / "model").text] == ["lower", "kept"]


def with_task_options(path, **options):
    """As fairseq stores those of a task without a dataclass: in the task's settings and in the model's."""
    state = load_checkpoint(FORMAT_1 / "checkpoint.pt")
    state["cfg"]["task"] |= options
    vars(state["cfg"]["model"]).update(options)
    save_checkpoint(state, path)
    return path


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"task": "multilingual_translation", "lang_pairs": "en-de", "encoder_langtok": "tgt"}, "--encoder-langtok"),
        ({"task": "multilingual_translation", "lang_pairs": "en-de,en-fr"}, "--lang-pairs en-de,en-fr"),
        ({"task": "translation_from_pretrained_bart"}, "--task translation_from_pretrained_bart"),
    ],
)
def test_a_multilingual_checkpoint_of_another_task_is_refused(options, reason, tmp_path, capsys):
    checkpoint, data = with_task_options(tmp_path / "multi.pt", **options), FORMAT_1 / "data"
    assert aan("export", checkpoint, "--data", data, "-o", tmp_path / "model") == 2
    assert f"is multilingual (trained with {reason})" in capsys.readouterr().err
    with pytest.raises(InputError, match=f"multilingual .*{reason}"):
        fairseq("generate", data, "--path", checkpoint, "--gen-subset", "valid", "--task", "aan_translation")


def test_an_unknown_task_gets_a_warning(tmp_path, caplog):
    checkpoint = with_task_options(tmp_path / "other.pt", task="translation_with_context")
    assert aan("export", checkpoint, "--data", FORMAT_1 / "data", "-o", tmp_path / "model") == 0
    assert "was trained with --task translation_with_context" in caplog.text


@pytest.mark.parametrize(("count", "code"), [(1, 0), (900, 2)])
def test_language_tags_are_refused_only_if_the_text_has_them(count, code, tmp_path, caplog, capsys):
    case = shutil.copytree(SPACING, tmp_path / "case")
    for file in case.glob("data/dict.*"):
        text = file.read_text("utf-8").replace("madeupword0000 0", f"__en__ {count}")
        file.write_text(text.replace("madeupword0001 0", f"__fr__ {count}"), "utf-8")
    assert export(case, tmp_path / "model") == code
    if code:
        assert "the tags __en__ __fr__" in capsys.readouterr().err
    else:
        rewrite_as_format_1(tmp_path / "model")
        Translator.load(tmp_path / "model")
        assert "if it is multilingual" in caplog.text


def test_chinese_that_a_segmenter_cut_is_refused_unless_the_user_will_cut_it(caplog):
    def side(counts):
        return inspecting.ExportedSide("zh_CN", "dict.zh.txt", counts, None, "spm.model", False)

    words = side({"▁一只": 40, "▁猫": 30, "▁在": 50, "▁雪地": 20, "里": 20})
    with pytest.raises(InputError, match="--tokenizer none,auto"):
        inspecting.check_word_segmentation(words, accepted=False)
    inspecting.check_word_segmentation(side({"▁一只": 40, "猫": 30, "在": 50, "雪地": 20}), accepted=False)
    assert "segmenter" not in caplog.text
    inspecting.check_word_segmentation(words, accepted=True)
    assert "segmenter" in caplog.text

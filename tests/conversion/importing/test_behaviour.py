"""A model folder says whether it translates, and how long its output is."""

import argparse
import json

import pytest

from aan_plugin.cli import translation_flags
from aan_plugin.formats.folder import CONFIG, ModelFolder, _write_config
from tests.conversion.importing import seeded
from tests.helpers import aan

EN_DE = ("-s", "en", "-t", "de")


@pytest.fixture
def bart(tmp_path):
    return seeded.save(seeded.build("bart"), "bart", tmp_path / "saved")


def imported(source, *flags):
    assert aan("import", source, *flags, "-o", source.with_name("model")) == 0
    return ModelFolder.open(source.with_name("model"))


def config_of(folder):
    return json.loads((folder.path / CONFIG).read_text())


def settings_of(folder, *flags):
    parser = argparse.ArgumentParser()
    translation_flags.add_arguments(parser)
    return translation_flags.settings(parser.parse_args(flags), folder)


@pytest.mark.parametrize(
    ("flags", "tasks", "reason"),
    [
        ((), None, "it names no target language"),
        (("-s", "en", "-t", "en"), None, "its source and target language are the same"),
        (("-t", "en"), {"summarization": {}}, "its config says that it summarises"),
        (EN_DE, {"summarization": {}}, None),
        (("--translates",), None, None),
    ],
)
def test_another_job_is_inferred_and_told(bart, capsys, flags, tasks, reason):
    seeded.edit_json(bart / "config.json", task_specific_params=tasks)
    folder = imported(bart, *flags)
    printed = capsys.readouterr().err
    assert folder.translates == (reason is None)
    assert f"since {reason};" in printed if reason else "taken not to translate" not in printed


@pytest.mark.parametrize(
    ("flags", "number", "split"),
    [
        ((), 2, "sentences"),
        (("--min-len", 2), 2, "sentences"),
        (("--max-len-b", 20), 3, "sentences"),
        (("--no-translates",), 3, "none"),
    ],
)
def test_only_what_format_2_cannot_say_makes_format_3(tmp_path, flags, number, split):
    folder = imported(seeded.save(seeded.build("t5"), "t5", tmp_path / "saved"), *EN_DE, *flags)
    assert (config_of(folder)["format"], folder.split) == (number, split)


@pytest.mark.parametrize(("flags", "translates"), [((), False), (("-s", "en", "-t", "en"), False), (EN_DE, True)])
def test_a_folder_without_the_key_is_judged_by_its_languages(bart, flags, translates):
    folder = imported(bart, *flags)
    config = {key: value for key, value in config_of(folder).items() if key not in ("translates", "checksum")}
    _write_config(folder.path, config | {"format": 2, "split": "sentences"})
    folder = ModelFolder.open(folder.path)
    assert (folder.translates, folder.split) == (translates, "sentences" if translates else "none")


def test_length_limits_replace_the_models_and_yield_to_the_users(bart):
    seeded.edit_json(bart / "generation_config.json", min_length=8, max_length=9)
    assert settings_of(imported(bart, "--max-len-b", 3)).length_limit(1) == 5
    folder = imported(bart, "--min-len", 2, "--max-len-a", 1, "--max-len-b", 300)
    assert settings_of(folder).search.min_len == 2
    assert settings_of(folder).length_limit(10) == 310
    assert settings_of(folder, "--max-len-a", "3").length_limit(10) == 330
    assert settings_of(folder, "--max-len-b", "5").length_limit(10) == 15


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--min-len 100000", "--min-len 100000 is more than"),
        ("--min-len 6 --max-len-a 0 --max-len-b 5", "above the length limit of 5"),
        ("--max-len-a 0 --max-len-b 0", "leaves no room"),
    ],
)
def test_limits_that_nothing_could_meet_are_refused(bart, tmp_path, capsys, flags, message):
    assert aan("import", bart, *flags.split(), "-o", tmp_path / "model") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("flag", ["--min-len=0", "--max-len-a=nan", "--max-len-a=-1", "--max-len-b=1.5"])
def test_a_limit_must_be_a_fit_number(tmp_path, capsys, flag):
    with pytest.raises(SystemExit):
        aan("import", tmp_path, flag, "-o", tmp_path / "model")
    assert f"{flag.partition('=')[0]}: must be" in capsys.readouterr().err


def test_a_student_keeps_its_teachers_choices_unless_told(bart, tmp_path):
    teacher = imported(bart, *EN_DE, "--no-translates", "--min-len", 2, "--max-len-a", 1, "--max-len-b", 30)
    assert aan("convert", teacher.path, "-o", tmp_path / "start.pt") == 0

    def student(*flags):
        assert aan("export", tmp_path / "start.pt", "--data", teacher.path, *flags, "-o", tmp_path / "student") == 0
        folder = ModelFolder.open(tmp_path / "student")
        return folder.translates, folder.split, folder.defaults

    assert student() == (False, "none", teacher.defaults)
    changed = teacher.defaults._replace(min_len=None, max_len_b=7)
    assert student("--translates", "--max-len-b", 7) == (True, "sentences", changed)

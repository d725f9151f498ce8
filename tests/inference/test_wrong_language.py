"""`aan translate` says when its input is in another language. The sample sentences are model-written."""

import pytest

from aan_plugin.cli.main import main
from aan_plugin.text import identification

FRENCH = "Le chat dort sur le canapé depuis ce matin.\n"


def stderr_of(text, model, tmp_path, capfd, caplog):
    (tmp_path / "in").write_text(text, encoding="utf-8")
    main(["translate", str(model), "-i", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--threads", "1"])
    return capfd.readouterr().err or caplog.text


@pytest.mark.parametrize("lines", [1, 100])
def test_a_file_in_another_language_gets_one_warning(model, tmp_path, capfd, caplog, lines):
    stderr = stderr_of(FRENCH * lines, model, tmp_path, capfd, caplog)
    assert stderr.count("seems to be in French, but is translated as English") == 1


def test_plain_english_does_not_wait_for_the_identifier(model, tmp_path, capfd, caplog, monkeypatch):
    monkeypatch.setattr(identification, "_identifier", pytest.fail)
    assert "[language]" not in stderr_of("The dog sees the cat.\n" * 100, model, tmp_path, capfd, caplog)

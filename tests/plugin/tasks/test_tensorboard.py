from unittest import mock

import pytest
from fairseq.logging import progress_bar

from aan_plugin import InputError
from tests.helpers import train

MULTILINGUAL = "--task", "aan_multilingual", "--lang-pairs", "en-de,en-fr"


@pytest.mark.slow
def test_a_missing_tensorboard_is_refused_with_the_cure(multilingual_data, tmp_path, monkeypatch):
    monkeypatch.setattr(progress_bar, "SummaryWriter", None)
    for task in (("--task", "aan_translation", "-s", "en", "-t", "de"), MULTILINGUAL):
        with pytest.raises(InputError, match="pip install tensorboard"):
            train(multilingual_data, tmp_path, *task, "--tensorboard-logdir", tmp_path / "board")


@pytest.mark.slow
def test_tensorboard_gets_the_losses_beside_a_json_log(data, tmp_path, monkeypatch):
    writer = mock.Mock()
    monkeypatch.setattr(progress_bar, "SummaryWriter", writer)
    monkeypatch.setattr(progress_bar, "_tensorboard_writers", {})
    train(
        data, tmp_path, "--task", "aan_translation", "--log-format", "json", "--tensorboard-logdir", "board", updates=1
    )
    writer.assert_any_call("board/valid")
    writer().add_scalar.assert_any_call("loss", mock.ANY, 1)

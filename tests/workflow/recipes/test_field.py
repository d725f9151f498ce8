import pytest

from aan_plugin.errors import InputError
from aan_plugin.workflow.recipes.field import read_field
from tests.helpers import FORMAT_1


def test_values_are_read_from_either_kind_of_folder(tmp_path):
    (tmp_path / "prepare.json").write_text('{"a":"x","b":true,"c":null,"d":{"e":3}}')
    assert [read_field(tmp_path, key) for key in ("a", "b", "c", "d.e")] == ["x", True, None, 3]
    assert read_field(FORMAT_1 / "model", "target_lang") == "de"


@pytest.mark.parametrize(
    ("content", "message"), [(None, "has no prepare.json or config.json"), ("{", "is not JSON"), ("{}", "has no a")]
)
def test_a_value_that_is_not_there_is_an_error(tmp_path, content, message):
    if content:
        (tmp_path / "config.json").write_text(content)
    with pytest.raises(InputError, match=f"{tmp_path}.* {message}"):
        read_field(tmp_path, "a")

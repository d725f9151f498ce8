import pytest

from tests.helpers import FORMAT_1
from tests.workflow.recipes.made_up import step


def test_values_are_printed_as_the_shell_wants_them(tmp_path, capsys):
    (tmp_path / "prepare.json").write_text('{"a":"x \\"y\\"","b":true,"c":null,"d":{"e":3}}')
    for key in ("a", "b", "c", "d.e"):
        assert step("field", tmp_path, key) == 0
    assert step("field", FORMAT_1 / "model", "target_lang") == 0
    assert capsys.readouterr().out == 'x "y"\ntrue\n\n3\nde\n'


@pytest.mark.parametrize(
    ("content", "message"), [(None, "has no prepare.json or config.json"), ("{", "is not JSON"), ("{}", "has no a")]
)
def test_a_value_that_is_not_there_is_an_error(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "config.json").write_text(content)
    assert step("field", tmp_path, "a") == 2
    printed = capsys.readouterr()
    assert message in printed.err and str(tmp_path) in printed.err and not printed.out

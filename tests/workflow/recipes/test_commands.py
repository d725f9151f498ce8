"""How one command of a recipe is run."""

import pytest

from aan_plugin.workflow.recipes.commands import CommandError, run
from aan_plugin.workflow.recipes.options import RecipeOptions


@pytest.fixture
def options(tmp_path):
    return RecipeOptions("own_corpus", "tables", updates=1, tokens=1, batches=1, save_every=1, work=str(tmp_path))


@pytest.mark.parametrize(("ending", "status"), [("exit 3", 3), ("kill -9 $$", 137)])
def test_a_failed_command_leaves_the_earlier_output_and_gives_its_status(options, tmp_path, ending, status):
    output = tmp_path / "out"
    run(options, ["echo", "whole"], into=output)
    with pytest.raises(CommandError) as failure:
        run(options, ["sh", "-c", f"echo half; echo why >&2; {ending}"], into=output)
    assert failure.value.status == status
    assert (output.read_text(), (tmp_path / "out.err").read_text()) == ("whole\n", "why\n")


def test_an_interrupted_command_ends_in_its_own_way_before_the_recipe_stops(options, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(options, ["sh", "-c", "kill -INT $PPID; echo saved"], into=tmp_path / "out")
    assert (tmp_path / "out").read_text() == "saved\n"

import pytest

from tests.workflow.recipes.running import Rehearsal


@pytest.fixture
def rehearse(tmp_path):
    return Rehearsal(tmp_path)

import pytest

from tests.recipes.running import Rehearsal


@pytest.fixture
def rehearse(tmp_path):
    return Rehearsal(tmp_path)

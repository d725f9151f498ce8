import pytest

from aan_plugin import Translator
from tests.helpers import aan


@pytest.fixture(scope="session")
def trained(shared_checkpoint, tmp_path_factory):
    """A translator with the AAN model that was trained on Multi30k."""
    folder, model = shared_checkpoint("aan-tiny"), tmp_path_factory.mktemp("trained") / "model"
    assert aan("export", folder / "checkpoint.pt", "--data", folder, "-s", "en", "-t", "de", "-o", model) == 0
    return Translator.load(model, "cpu")

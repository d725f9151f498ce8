import functools

import numpy as np
import pytest

from tests.conversion.importing import seeded
from tests.helpers import aan


@pytest.fixture(scope="session")
def imported(tmp_path_factory):
    @functools.cache
    def make(name):
        theirs = seeded.save(seeded.build(name), name, tmp_path_factory.mktemp("theirs"))
        folder = tmp_path_factory.mktemp(name) / "model"
        assert aan("import", theirs, "-s", "en", "-t", "de", "-o", folder) == 0
        return folder

    return make


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    """The targets lack the last six words."""
    folder, rng = tmp_path_factory.mktemp("text"), np.random.default_rng(0)
    for split, count in (("train", 400), ("valid", 12)):
        for side, words in (("source", seeded.WORDS), ("target", seeded.WORDS[:-6])):
            lines = (" ".join(rng.choice(words, rng.integers(1, 12))) for _ in range(count))
            (folder / f"{split}.{side}").write_text("\n".join(lines) + "\n")
    return folder

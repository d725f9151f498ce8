import re
import shlex

import pytest

from tests.helpers import PLUGIN, ROOT, fairseq


@pytest.mark.slow
def test_the_readmes_generate_line_prints_text_and_not_pieces(data, checkpoint):
    (line,) = re.findall(r"^fairseq-generate (.*)", (ROOT / "README.md").read_text().replace("\\\n", ""), re.M)
    ours = {"data": data, "$(aan path)": PLUGIN, "checkpoints/checkpoint_last.pt": checkpoint}
    log = fairseq("generate", *(ours.get(word, word) for word in shlex.split(line)), "--max-len-b", 12)
    references = re.findall(r"^T-\d+\t(.*)", log, re.M)
    assert sorted(references) == sorted((data / "valid.de").read_text().splitlines())
    assert "▁" not in log

import pytest
import torch

from aan_plugin.formats.checkpoints import load_checkpoint, num_updates
from tests.helpers import aan, fairseq, train, weights_of


@pytest.fixture
def run(data, tmp_path):
    """Numbered checkpoints at 2, 4 and 6, and the final update, 7, only as checkpoint_last.pt."""
    return train(data, tmp_path / "run", "--save-interval-updates", 2, "--share-all-embeddings", updates=7).parent


@pytest.mark.slow
def test_the_last_n_include_the_final_update(data, run, tmp_path):
    assert aan("average", run, "--last", 3, "-o", tmp_path / "mean.pt") == 0
    parts = [weights_of(run / f"checkpoint_{name}.pt") for name in ("1_4", "1_6", "last")]
    found = weights_of(tmp_path / "mean.pt")
    torch.testing.assert_close(found, {name: sum(part[name] for part in parts) / 3 for name in parts[0]})
    assert found["encoder.embed_tokens.weight"].data_ptr() == found["decoder.output_projection.weight"].data_ptr()
    assert num_updates(load_checkpoint(tmp_path / "mean.pt")) == 7
    assert fairseq("generate", data, "--path", tmp_path / "mean.pt", "--max-len-b", 2).count("\nH-") == 19


@pytest.mark.parametrize("fault", ["cut", "flipped", "other model"])
@pytest.mark.slow
def test_a_broken_or_foreign_file_is_named(run, transformer_checkpoint, tmp_path, capsys, fault):
    victim = run / "checkpoint_1_4.pt"
    content = bytearray(victim.read_bytes())
    content[content.index(weights_of(victim)["decoder.layers.0.fc1.weight"].numpy().tobytes())] ^= 1
    victim.write_bytes({"cut": content[:9999], "flipped": content}.get(fault, transformer_checkpoint.read_bytes()))
    assert aan("average", victim, run / "checkpoint_last.pt", "-o", tmp_path / "mean.pt") == 2
    assert victim.name in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "mean.pt").exists()

"""What released models' files hold, and what becomes of them on the way to a user."""

import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from aan_plugin import InputError, Translator
from aan_plugin.conversion.importing.pieces import read_text
from aan_plugin.engine.spec import EOS, PAD
from aan_plugin.formats import folder as folders
from aan_plugin.formats.folder import WEIGHTS, Provenance
from aan_plugin.formats.tensors import StoredWeights, write_weights
from aan_plugin.models.pretrained import load_folder
from tests.conversion.importing import seeded, tokenisers
from tests.conversion.importing.seeded import edit_json, write_json
from tests.conversion.importing.test_import import SAFETENSORS, edit_weights, imported, saved_model
from tests.helpers import aan

BIAS = "decoder.output_projection.bias"
DIRECTION = ("-s", "en", "-t", "de")
COMMITS = {"main": "a" * 40, "v1": "b" * 40}


@pytest.fixture
def output(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def refusal(output, capsys):
    def run(source, *flags):
        capsys.readouterr()
        assert aan("import", source, *flags, "-o", output) == 2
        return capsys.readouterr().err

    return run


def store_padding_bias(folder, value):
    weights = {name: torch.from_numpy(array) for name, array in StoredWeights(folder.path / WEIGHTS, {}).items()}
    weights[BIAS][PAD] = value
    write_weights(folder.path / WEIGHTS, weights.items(), "fp32")
    kept = {"framing": folder.framing, "origin": folder.origin}
    folders.seal(folder.path, folder.langs, folder.spec, folder.tied, folder.split, folder.text, **kept)
    return folders.ModelFolder.open(folder.path)


@pytest.mark.parametrize("is_stored", [False, True], ids=["new folder", "folder with the piece's own bias"])
@pytest.mark.slow
def test_marians_padding_piece_is_in_no_softmax(tmp_path, output, capsys, is_stored):
    model, pad = seeded.build("marian"), seeded.MARIAN.index("<pad>")
    model.final_logits_bias[0, pad] = 8.0
    model.generation_config.renormalize_logits = True
    folder = imported(seeded.save(model, "marian", tmp_path / "saved"), output, *DIRECTION)
    assert "renormalize_logits" not in capsys.readouterr().err
    assert StoredWeights(output / WEIGHTS, {})[BIAS][PAD] == folders.NEVER
    if is_stored:
        folder = store_padding_bias(folder, 8.0)

    source, target = ([*map(seeded.MARIAN.index, text.split()), 0] for text in ("w1 w2", "w3 w4"))
    with torch.no_grad():
        logits = model(torch.tensor([source]), decoder_input_ids=torch.tensor([[pad, *target[:-1]]])).logits[0]
    assert logits.softmax(1)[:, pad].min() > 0.5
    logits[:, pad] = -torch.inf
    expected = logits.log_softmax(1)[range(3), target].mean().item()
    for precision, tolerance in (("fp32", 1e-3), ("int8", 0.15)):
        score = Translator.load(output, "cpu", precision).score(["w1 w2"], ["w3 w4"])
        np.testing.assert_allclose(score, [expected], atol=tolerance)
    logits = load_folder(folder)(torch.tensor([[5, EOS]]), torch.tensor([2]), torch.tensor([[EOS, 6]]))[0]
    assert not logits.softmax(-1)[..., PAD].any()


@pytest.mark.parametrize("name", ["marian", "marian-separate", "m2m100", "bart", "mbart", "t5"])
def test_a_tied_output_layer_is_the_embedding_whatever_is_stored(tmp_path, output, name):
    model = seeded.build(name)
    saved = seeded.save(model, name, tmp_path / "saved")
    expected = imported(saved, output).files
    stored = load_file(saved / SAFETENSORS)
    embedding = {"model.decoder.embed_tokens.weight": model.lm_head.weight} if "lm_head.weight" in stored else {}
    edit_weights(saved, {**embedding, "lm_head.weight": model.lm_head.weight.flip(0)})
    assert imported(saved, output).files == expected
    edit_json(saved / "config.json", tie_word_embeddings=False)
    assert imported(saved, output).files != expected


@pytest.mark.parametrize(("setting", "default"), [("de", "deu"), ("nl", "nld"), ("gmw", None)])
def test_a_default_target_is_kept_however_its_tag_is_spelt(tmp_path, setting, default):
    write_json(tmp_path / "tokenizer_config.json", tokenisers._marian(tmp_path, tokenisers.MARIAN_TAGS))
    edit_json(tmp_path / "tokenizer_config.json", target_lang=setting)
    size = len(json.loads((tmp_path / "vocab.json").read_text()))
    assert read_text(tmp_path, (size, size)).langs == ("en", default)


@pytest.mark.parametrize(
    ("name", "setting", "tag"),
    [("mbart", "decoder_start_token_id", "de_DE"), ("m2m100", "forced_bos_token_id", "__de__")],
)
def test_a_model_tuned_for_one_target_takes_no_other(tmp_path, output, refusal, name, setting, tag):
    saved = saved_model(tmp_path, name)
    edit_json(saved / "generation_config.json", **{setting: seeded.CASES[name].pieces.index(tag)})
    assert "-t 'en' is not a target language" in refusal(saved, "-s", "de", "-t", "en")
    directions = imported(saved, output, "-s", "en").directions
    assert directions.all_targets() == {directions.choose()[1]} == {tag.strip("_")}


@pytest.mark.parametrize(
    ("weight", "start"),
    [("encoder.layers.1.fc1.weight", 0), ("shared.weight", 10), ("decoder.layernorm_embedding.weight", 0)],
)
def test_zeroed_weights_are_refused(tmp_path, refusal, weight, start):
    saved = saved_model(tmp_path, "bart")
    value = load_file(saved / SAFETENSORS)[f"model.{weight}"]
    value[start:] = 0
    edit_weights(saved, {f"model.{weight}": value})
    assert f"{SAFETENSORS} is damaged: all or much of {weight} is zeros" in refusal(saved)


def test_a_sentencepiece_model_is_refused_wherever_it_is_cut(tmp_path):
    write_json(tmp_path / "tokenizer_config.json", tokenisers._marian(tmp_path))
    size, whole = len(json.loads((tmp_path / "vocab.json").read_text())), (tmp_path / "source.spm").read_bytes()
    for length in range(800, 860):  # several pieces end in this stretch
        (tmp_path / "source.spm").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"source\.spm is .*damaged"):
            read_text(tmp_path, (size, size))


@pytest.mark.parametrize("write", [tokenisers._bart, tokenisers._fsmt])
def test_merges_that_are_cut_short_are_refused(tmp_path, write):
    write_json(tmp_path / "tokenizer_config.json", write(tmp_path))
    lines = (tmp_path / "merges.txt").read_bytes().splitlines(keepends=True)
    (tmp_path / "merges.txt").write_bytes(b"".join(lines[:5]))
    with pytest.raises(InputError, match=r"merges\.txt is damaged: it is cut short"):
        read_text(tmp_path, (1000, 1000))


@pytest.mark.parametrize(
    ("name", "key"),
    [
        *(("marian", key) for key in ("encoder_layers", "vocab_size", "max_position_embeddings", "d_model")),
        *(("t5", key) for key in ("num_layers", "num_decoder_layers", "relative_attention_max_distance", "d_ff")),
    ],
)
def test_an_absurd_size_is_refused(tmp_path, refusal, name, key):
    saved = saved_model(tmp_path, name)
    edit_json(saved / "config.json", **{key: 6 * 10**12})
    assert f"{key} is {6 * 10**12}, not a whole number from" in refusal(saved)


@pytest.fixture
def snapshots(tmp_path, monkeypatch):
    """By revision, the folders of owner/model in a cache, with the Hub out of reach."""
    repository, saved = tmp_path / "cache" / "models--owner--model", saved_model(tmp_path, "bart")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for part in ("refs", "trees"):
        (repository / part).mkdir(parents=True)
    for (revision, commit), licence in zip(COMMITS.items(), ("mit", "cc-by-4.0"), strict=True):
        (saved / "README.md").write_text(f"---\nlicense: {licence}\n---\n")
        shutil.copytree(saved, repository / "snapshots" / commit)
        (repository / "refs" / revision).write_text(commit)
        on_hub = [*(file.name for file in saved.iterdir()), "vocab.json", "merges.txt"]
        files = {name: {"size": 1, "blob_id": "c" * 40} for name in on_hub}
        write_json(repository / "trees" / f"{commit}.json", {"format_version": 1, "files": files})
    return {revision: repository / "snapshots" / commit for revision, commit in COMMITS.items()}


def test_a_cached_revision_is_imported_offline_with_its_licence(snapshots, output, refusal):
    assert imported("owner/model", output).origin == Provenance("owner/model", "mit", COMMITS["main"])
    expected = Provenance("owner/model", "cc-by-4.0", COMMITS["v1"])
    assert imported("owner/model", output, "--revision", "v1").origin == expected
    assert json.loads((output / "config.json").read_text())["origin"].keys() == {"name", "licence"}
    assert imported(snapshots["v1"], output, "--overwrite").origin == expected
    assert "--revision is for a name" in refusal(snapshots["v1"], "--revision", "v1", "--overwrite")


def test_a_cache_may_lack_the_card_but_not_the_settings(snapshots, output, refusal, capsys):
    (snapshots["main"] / "README.md").unlink()
    assert imported("owner/model", output).origin.licence is None
    assert "look its licence up" in capsys.readouterr().err
    (snapshots["main"] / "generation_config.json").unlink()
    assert "generation_config.json" in refusal("owner/model")

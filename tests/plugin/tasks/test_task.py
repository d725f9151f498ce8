import io
import re
import shutil
import sys
from argparse import Namespace

import pytest
import torch
from fairseq.models.transformer import TransformerModel
from fairseq.sequence_generator import SequenceGenerator

from aan_plugin import InputError
from aan_plugin.engine.search import SearchOptions
from aan_plugin.engine.spec import EOS, Unsupported
from aan_plugin.errors import OptionError
from aan_plugin.formats.checkpoints import load_checkpoint, save_checkpoint
from aan_plugin.plugin.describe import describe
from aan_plugin.plugin.tasks.generator import EngineCache, EngineGenerator, obstacles
from tests.helpers import PLUGIN, assert_same_output, fairseq, hypotheses_in, random_model, sample_of, train

OURS = ("--task", "aan_translation")


def generate(data, checkpoint, *flags):
    return fairseq("generate", data, "--path", checkpoint, "--batch-size", 16, "--max-len-b", 12, "--beam", 3, *flags)


@pytest.mark.slow
@pytest.mark.parametrize("which", ["checkpoint", "transformer_checkpoint"])
@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--max-len-a 0.5 --max-len-b 2 --unnormalized --no-repeat-ngram-size 2",
        "--prefix-size 2",
        "--prefix-size 14 --max-len-b 20",
    ],
)
def test_generate_equals_fairseqs(request, data, caplog, which, flags):
    caplog.set_level("INFO")
    arguments = data, request.getfixturevalue(which), "--nbest", 2, *flags.split()
    assert_same_output(generate(*arguments, *OURS), generate(*arguments), 2 * 19)
    assert caplog.text.count("decoding with the AAN engine") == 1


@pytest.mark.slow
def test_an_inexact_search_drops_beams_unless_several_results_are_wanted(data, checkpoint, monkeypatch):
    monkeypatch.setattr("aan_plugin.engine.fast.THRESHOLD", 0)  # which leaves greedy search
    monkeypatch.setattr(
        "aan_plugin.plugin.tasks.generator.guarded_search", lambda engine, *given: engine.search(*given)
    )
    inexact = data, checkpoint, *OURS, "--aan-inexact"
    greedy = generate(data, checkpoint, "--beam", 1)
    assert hypotheses_in(greedy) != hypotheses_in(generate(data, checkpoint))
    assert_same_output(generate(*inexact), greedy, 19)
    assert_same_output(generate(*inexact, "--nbest", 3), generate(data, checkpoint, "--nbest", 3), 3 * 19)


@pytest.mark.parametrize("limit", [2, 3, 4])
def test_a_whole_reference_as_prefix_gives_fairseqs_hypotheses_at_any_length_limit(limit):
    model, sample, prefix = random_model(0), sample_of([[5, 6, EOS]]), torch.tensor([[7, 8, 9, EOS]])
    stock = SequenceGenerator([model], model.decoder.dictionary, 3, max_len_b=limit)
    ours = EngineGenerator(stock, model, SearchOptions(3, 3), EngineCache("auto"))
    (found,), (expected,) = (search.generate([model], sample, prefix_tokens=prefix) for search in (ours, stock))
    assert [h["tokens"].tolist() for h in found] == [h["tokens"].tolist() for h in expected]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    ["--match-source-len", "--print-alignment", "--diverse-beam-groups 3"],
)
def test_other_searches_fall_back_and_say_why(data, checkpoint, caplog, flags):
    found, expected = (generate(data, checkpoint, *flags.split(), *task) for task in (OURS, ()))
    assert_same_output(found, expected, 19)
    assert found.count("\nA-") == expected.count("\nA-")
    assert f"because of: {flags.split()[0]}" in caplog.text


@pytest.mark.slow
def test_sampling_follows_the_seed_and_not_the_batch(data, checkpoint, caplog):
    def samples(*flags):
        log = generate(data, checkpoint, *OURS, "--sampling", "--nbest", 3, *flags)
        return sorted(re.findall(r"^(H-\d+)\t\S+\t(.*)", log, re.MULTILINE))

    found = samples()
    assert len(found) == 3 * 19 and len(set(found)) > 2 * 19
    assert found == samples("--batch-size", 5) != samples("--seed", 2)
    assert "fairseq's own search" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("cut", ["--sampling-topk 1", "--sampling-topk 9 --sampling-topp 1e-9 --prefix-size 1"])
def test_the_narrowest_sampling_equals_fairseqs(data, checkpoint, cut):
    arguments = data, checkpoint, "--sampling", "--nbest", 3, "--temperature", 0.7, *cut.split()
    assert_same_output(generate(*arguments, *OURS), generate(*arguments), 3 * 19)


def test_a_sentence_that_comes_again_is_sampled_anew():
    model, sample = random_model(0), sample_of([[5, 6, EOS]] * 2)
    stock = SequenceGenerator([model], model.decoder.dictionary, 1, max_len_b=8)
    ours = EngineGenerator(stock, model, SearchOptions(1, min_len=8, sampling=True), EngineCache("auto"))
    assert len({str(best["tokens"]) for _ in range(2) for (best,) in ours.generate([model], sample)}) == 4


@pytest.mark.slow
def test_the_engines_errors_name_fairseqs_flags(data, checkpoint, monkeypatch):
    assert obstacles([random_model(0)], Namespace(lenpen=11), {}) == [
        "--lenpen must be a number from -10 to 10, not 11"
    ]

    def refuse(*_):
        raise OptionError("`precision` int8 cannot run; raise `max_len_b`")

    monkeypatch.setattr(EngineCache, "get", refuse)
    with pytest.raises(InputError, match=r"^--aan-precision int8 cannot run; raise --max-len-b$"):
        generate(data, checkpoint, *OURS)


@pytest.mark.slow
def test_an_ensemble_falls_back_unless_the_papers_search_is_asked_for(data, checkpoint, transformer_checkpoint, caplog):
    both = f"{checkpoint}:{transformer_checkpoint}"
    assert_same_output(generate(data, both, *OURS), generate(data, both), 19)
    assert "an ensemble" in caplog.text
    with pytest.raises(Unsupported, match="--aan-search paper"):
        generate(data, both, *OURS, "--aan-search", "paper")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"decoder_output_dim": 12}, "--decoder-output-dim"),
        ({"no_cross_attention": True}, "--no-cross-attention"),
        ({"arch": "transformer", "cross_self_attention": True}, "--cross-self-attention"),
        ({"arch": "transformer", "scale_fc": True, "scale_resids": True}, "--scale-fc, --scale-resids"),
    ],
)
def test_unusual_layers_are_named(options, reason):
    with pytest.raises(Unsupported, match=reason):
        describe(random_model(0, **options))


@pytest.mark.slow
def test_interactive_and_from_pretrained(data, checkpoint, monkeypatch):
    outputs = []
    for task in (OURS, ()):
        monkeypatch.setattr(sys, "stdin", io.StringIO("▁The ▁dog ▁sees .\n▁A ▁cat\n"))
        outputs.append(fairseq("interactive", data, "--path", checkpoint, "--max-len-b", 9, *task))
    assert_same_output(*outputs, 2)
    hub = TransformerModel.from_pretrained(str(checkpoint.parent), checkpoint.name, str(data), user_dir=PLUGIN)
    assert hub.translate("▁A ▁cat", max_len_b=9) == re.search(r"^H-1\t\S+\t(.*)$", outputs[0], re.M)[1]


@pytest.mark.slow
@pytest.mark.parametrize("task", [OURS, ()])
def test_a_reordered_dictionary_or_swapped_languages_are_refused(data, checkpoint, tmp_path, task):
    with pytest.raises(InputError, match="translates en to de, not de to en"):
        generate(data, checkpoint, "-s", "de", "-t", "en", *task)
    other = shutil.copytree(data, tmp_path / "data")
    for lang in ("en", "de"):
        first, second, *rest = (other / f"dict.{lang}.txt").read_text().splitlines(keepends=True)
        (other / f"dict.{lang}.txt").write_text("".join([second, first, *rest]))
    with pytest.raises(InputError, match=r"dict\.en\.txt is not the dictionary"):
        generate(other, checkpoint, *task)
    with pytest.raises(InputError, match=r"dict\.en\.txt is not the dictionary"):
        train(other, shutil.copytree(checkpoint.parent, tmp_path / "run"), *OURS, "--share-all-embeddings")


@pytest.mark.slow
def test_a_nan_weight_is_named(data, checkpoint, tmp_path):
    state = load_checkpoint(checkpoint)
    state["model"]["decoder.layers.1.fc1.bias"] = torch.full((32,), torch.nan)
    save_checkpoint(state, tmp_path / "nan.pt")
    with pytest.raises(InputError, match=r"decoder\.layers\.1\.fc1\.bias holds NaN"):
        generate(data, tmp_path / "nan.pt", *OURS)


@pytest.mark.slow
def test_packed_weights_are_kept_only_while_the_models_are_unchanged(data, tmp_path, monkeypatch):
    model, cache = random_model(0), EngineCache("auto")
    first = cache.get(model)
    assert cache.get(model) is first
    model.load_state_dict(random_model(1).state_dict())
    assert cache.get(model) is not first
    assert cache.get(model.half()).kernels.precision == "fp16"

    engines, get = [], EngineCache.get
    monkeypatch.setattr(EngineCache, "get", lambda *arguments: engines.append(get(*arguments)) or engines[-1])
    train(
        data, tmp_path, *OURS, "--validate-interval-updates", 2, "--eval-bleu", "--eval-bleu-args", '{"max_len_b": 3}'
    )
    assert len(set(engines)) == 2

"""`--calibrate`: the sample, the fit and its stated recall, and the folder that results."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from aan_plugin import Translator
from aan_plugin.conversion.calibration import calibrating, rounding_choice, selector_fitting
from aan_plugin.conversion.calibration.calibrating import read_sample
from aan_plugin.conversion.calibration.selector_fitting import LEAST_MASS, fit_selector
from aan_plugin.engine.fast import with_fast_search
from aan_plugin.engine.spec import EOS, PAD, UNK
from aan_plugin.formats.folder import SELECTOR, ModelFolder
from aan_plugin.workflow.demo.corpus import generate
from tests.conversion.importing import tokenisers
from tests.helpers import FORMAT_1, aan, kernel_names

EXPORT = "export", FORMAT_1 / "checkpoint.pt", "--data", FORMAT_1 / "data"


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "text.en"
    path.write_text("\n".join(list(dict.fromkeys(source for source, _ in generate(400)))[:210]))
    return path


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    """A seeded Hugging Face model that is wide enough for a selector."""
    folder = tmp_path_factory.mktemp("t5")
    size, _ = tokenisers.vocabulary_sizes(tokenisers.build("t5", folder))
    sizes = {"d_model": 128, "d_ff": 32, "d_kv": 8, "num_heads": 2, "num_layers": 1, "vocab_size": size}
    torch.manual_seed(0)
    config = transformers.T5Config(**sizes, task_specific_params=tokenisers.T5_TASKS, decoder_start_token_id=0)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    return folder


def layer(strong):
    """A matrix, a bias and states, which lie far from zero and vary mostly in ``strong`` directions."""
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(256, 256)))[0]
    spread = np.where(np.arange(256) < strong, 6 / strong**0.5, 0.03)
    states = rng.normal(size=(1400, 256)) * spread @ turn + rng.normal(0, 0.2, 256)
    return [array.astype(np.float32) for array in (rng.normal(size=(9000, 256)), rng.normal(size=9000), states)]


@pytest.mark.parametrize(("strong", "rank"), [(50, 64), (100, 128)])
@pytest.mark.slow
def test_the_cheapest_selector_is_chosen_and_its_recall_is_true(strong, rank):
    matrix, bias, states = layer(strong)
    held_out = states[1000:]
    selector, recall, _ = fit_selector(matrix, bias, states[:1000], held_out)
    assert len(selector.down) == rank and recall.mass >= LEAST_MASS and recall.best >= 0.998
    found = []
    for state in held_out:
        preview, logits = selector.up @ (selector.down @ (state - selector.mean)) + selector.bias, matrix @ state + bias
        preview[[PAD, EOS, UNK]] = logits[PAD] = -np.inf
        picks = [
            piece
            for piece in np.argsort(-preview)[: selector.most]
            if preview[piece] >= preview.max() - selector.margin
        ]
        chances = np.exp(logits - logits.max()) / np.exp(logits - logits.max()).sum()
        likely, kept = chances * (chances >= 1 / len(chances)), [*picks, EOS, UNK]
        near = np.flatnonzero(logits >= logits.max() - 1.5)
        found.append(
            (likely[kept].sum() / likely.sum(), np.isin(near, kept).mean(), logits.argmax() in kept, len(picks))
        )
    assert recall == pytest.approx(np.mean(found, 0), rel=1e-3)


def test_a_layer_that_needs_its_whole_rank_gets_no_selector():
    matrix, bias, states = layer(256)
    assert fit_selector(matrix, bias, states[:1000], states[1000:]) is None


def test_the_sample_is_spread_evenly_over_a_long_text(tmp_path):
    (tmp_path / "text").write_text("".join(f"line {number}\n\n" for number in range(30_000)))
    numbers = [int(line.split()[1]) for line in read_sample(str(tmp_path / "text"))]
    assert len(numbers) == 2000 and numbers[0] == 0 and numbers[-1] > 29_900
    assert 10 < np.diff(numbers).min() <= np.diff(numbers).max() < 20


@pytest.mark.slow
def test_import_stores_a_selector_that_fast_uses(t5, text, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(selector_fitting, "MOST_COST", 100)  # none would pay for so few pieces
    monkeypatch.setattr(calibrating, "_FEWEST_PIECES", 0)
    assert aan("import", t5, "-t", "de", "-o", tmp_path, "--calibrate", text) == 0
    printed = capsys.readouterr().err
    assert "has rank 64" in printed and "of those near them" in printed and "only from en to de" in printed
    assert ModelFolder.open(tmp_path).selector[:2] == ("en", "de")
    translator, lines = Translator.load(tmp_path, "cpu", "fp32"), text.read_text().splitlines()[:8]
    exact, fast = (translator.translate(lines, 1, max_len_b=3, max_len_a=0, fast=fast) for fast in (False, True))
    assert fast == exact
    assert aan("import", t5, "-t", "de", "-o", tmp_path) == 0  # over the folder, whose selector goes with it
    assert not (tmp_path / SELECTOR).exists()


@pytest.mark.skipif(len(kernel_names()) < 2, reason="only the native kernels have weights of 4 bits")
@pytest.mark.parametrize(("needed", "int4"), [(1, True), (0, False)])
@pytest.mark.slow
def test_fast_takes_weights_of_four_bits_only_if_calibration_allows(t5, text, tmp_path, monkeypatch, needed, int4):
    monkeypatch.setattr(selector_fitting, "MOST_COST", 100)
    monkeypatch.setattr(rounding_choice, "MOST_DIVERGENCE", needed)
    monkeypatch.setattr(calibrating, "_FEWEST_PIECES", 0)
    assert aan("import", t5, "-t", "de", "-o", tmp_path, "--calibrate", text) == 0
    assert any(name.endswith("fc1") for name in ModelFolder.open(tmp_path).load_selector().rounding.layers) == int4
    translator, lines = Translator.load(tmp_path, "cpu", "int8"), text.read_text().splitlines()[:8]

    def scores(batch_size, fast):
        found = translator.nbest(lines, 1, 4, batch_size, 0, 3, fast=fast)
        return [translations[0].score for translations in found]

    exact, fast = scores(8, False), scores(8, True)
    assert scores(1, True) == fast and scores(8, False) == exact
    monkeypatch.setattr("aan_plugin.inference.searching.with_fast_search", unrounded)
    assert scores(8, True) != fast or not int4


def unrounded(*given):
    return replace(with_fast_search(*given), rounded=False)


def test_a_text_with_few_different_pieces_gives_no_selector(t5, text, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(selector_fitting, "MOST_COST", 100)
    assert aan("import", t5, "-t", "de", "-o", tmp_path, "--calibrate", text) == 0
    assert "more varied text" in capsys.readouterr().err and ModelFolder.open(tmp_path).selector is None


def test_a_model_with_several_directions_needs_one_named(t5, text, tmp_path, capsys):
    assert aan("import", t5, "-o", tmp_path / "model", "--calibrate", text) == 2
    assert "name it with -s and -t" in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_export_says_when_no_selector_would_pay(text, tmp_path, capsys):
    assert aan(*EXPORT, "-o", tmp_path, "--calibrate", text) == 0
    assert "no selector is stored" in capsys.readouterr().err and ModelFolder.open(tmp_path).selector is None


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot read"), (b"", "has 0 and 0"), (b"A dog runs.\n" * 999, "has 1 and 11"), (b"caf\xe9\n", "line 1")],
    ids=["missing", "empty", "one line", "latin-1"],
)
def test_bad_text_is_refused_before_the_model_is_read(tmp_path, capsys, content, message):
    if content is not None:
        (tmp_path / "text").write_bytes(content)
    for command in (("export", tmp_path / "none.pt", "--data", tmp_path), ("import", tmp_path)):
        assert aan(*command, "-o", tmp_path / "model", "--calibrate", tmp_path / "text") == 2
        assert message in capsys.readouterr().err and not (tmp_path / "model").exists()


def test_a_calibration_that_is_interrupted_leaves_no_folder(text, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("aan_plugin.conversion.calibration.calibrating.fit_selector", interrupt)
    assert aan(*EXPORT, "-o", tmp_path / "model", "--calibrate", text) == 130
    assert not list(tmp_path.iterdir())

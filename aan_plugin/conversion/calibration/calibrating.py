"""`--calibrate`: learns a new model folder's selector and rounding from its own translations of a sample of text."""

import logging
from itertools import chain
from pathlib import Path

import numpy as np

from aan_plugin.conversion.calibration.observing import Observed, ObservingKernels, TrialKernels
from aan_plugin.conversion.calibration.rounding_choice import Trial, bearable_part, learn_rounding, round_preview
from aan_plugin.conversion.calibration.selector_fitting import LEAST_CONTENDERS, fit_selector
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.kernels.native import NativeKernels, loader
from aan_plugin.engine.rounding import Rounding
from aan_plugin.engine.search import Request, SearchOptions
from aan_plugin.engine.selector import Selector
from aan_plugin.errors import InputError, OptionError
from aan_plugin.formats.folder import ModelFolder, add_selector
from aan_plugin.inference.model import Model
from aan_plugin.inference.settings import Settings
from aan_plugin.text.directions import Directions
from aan_plugin.text.pipeline.splitting import split_sentences
from aan_plugin.text.segments import open_segments

logger = logging.getLogger(__name__)

_FEWEST_LINES, _FEWEST_CHARACTERS = 200, 5_000
_MOST_LINES, _ENOUGH_CHARACTERS = 2_000, 100_000  # about 25,000 pieces
_LONGEST_LINE = 1_000  # characters; the rest of a line is left out
_HOLD_OUT_EVERY = 4  # lines
_FEWEST_PIECES = 500  # different ones, in the translations. Held-out lines of a narrower text vouch for no other text
_TRIAL_SENTENCES = 64


def read_sample(path: str, encoding: str | None = None) -> list[str]:
    """Distinct lines, evenly spaced through the text, which is read once and may be of any size."""
    kept: dict[str, int] = {}  # each with its number
    stride = 1
    with open_segments(path, encoding) as reader:
        for number, line in enumerate(filter(None, reader)):
            if number % stride == 0:
                kept.setdefault(line[:_LONGEST_LINE], number)
            if len(kept) == 4 * _MOST_LINES:
                stride *= 2
                kept = {text: at for text, at in kept.items() if at % stride == 0}
    lines, characters = list(kept), sum(map(len, kept))
    if len(lines) < _FEWEST_LINES or characters < _FEWEST_CHARACTERS:
        raise InputError(
            f"--calibrate needs at least {_FEWEST_LINES} different lines and {_FEWEST_CHARACTERS:,} characters, "
            f"but {reader.name} has {len(lines)} and {characters:,}; 1,000 sentences are plenty"
        )
    count = min(max(len(lines) * _ENOUGH_CHARACTERS // characters, _FEWEST_LINES), len(lines), _MOST_LINES)
    return [lines[index * len(lines) // count] for index in range(count)]


def check_direction(directions: Directions) -> None:
    try:
        directions.choose()
    except OptionError:
        raise InputError("--calibrate learns from one direction of this model; name it with -s and -t") from None


def calibrate(draft: Path, sample: list[str]) -> None:
    """Add a selector for the default direction to a sealed folder, unless none would pay."""
    folder = ModelFolder.open(draft)
    logger.info("calibrating on %d lines", len(sample))
    greedy = _Greedy(draft, sample)
    learnt, held_out = greedy.sentences(is_held_out=False), greedy.sentences(is_held_out=True)
    if not (learnt and held_out):
        raise InputError("the text of --calibrate has almost nothing that the model reads")
    held_out_states = greedy.states(greedy.model.engine, held_out)
    states, observed = _observe(greedy, learnt)
    output_layer = _output_layer(folder)
    fit = fit_selector(*output_layer, states, held_out_states)
    if fit is None:
        logger.warning(
            "no selector is stored: none that keeps %.2f%% of the pieces near the best "
            "is much cheaper than the whole output layer. `fast` will do without",
            100 * LEAST_CONTENDERS,
        )
        return
    if (variety := len(set(chain.from_iterable(greedy.targets)))) < _FEWEST_PIECES:
        logger.warning(
            "no selector is stored: the translations of this text have only %d different pieces, and a selector learnt "
            "from fewer than %d would garble other text. Give --calibrate more varied text in the source language",
            *(variety, _FEWEST_PIECES),
        )
        return
    selector, recall, cost = fit
    source, target = langs = folder.directions.choose()
    if observed:
        tried = held_out[:: 1 + len(held_out) // _TRIAL_SENTENCES]
        trial = Trial(lambda engine, rounded: greedy.states(engine, tried, rounded), *output_layer)
        rounding = _bearable_rounding(greedy.model, selector._replace(rounding=learn_rounding(observed)), trial)
        selector = selector._replace(
            rounding=Rounding({**rounding.layers, **round_preview(selector, states)}, rounding.grids)
        )
    add_selector(draft, selector, langs)
    logger.info(
        "the selector has rank %d, margin %g and at most %d picks (%.0f on average), and costs %.0f%% of the layer",
        *(len(selector.down), selector.margin, selector.most, recall.picks, 100 * cost),
    )
    logger.info(
        "on %d held-out tokens it keeps %.2f%% of the best pieces, %.2f%% of those near them, and %.2f%% of the likely "
        "pieces' probability",
        len(held_out_states),
        *(100 * share for share in (recall.best, recall.contenders, recall.mass)),
    )
    if len(folder.directions) > 1:
        logger.info("`fast` will use it only from %s to %s", source or "any language", target)
    if folder.defaults.no_repeat_ngram_size:
        logger.warning(
            "this model blocks repeated n-grams, so `fast` uses the selector only with `no_repeat_ngram_size` 0"
        )


def _observe(greedy: "_Greedy", sentences: list[int]) -> tuple[np.ndarray, dict[str, Observed]]:
    """The final states, and the decoder's layers by name. Only the native kernels have a use for the latter."""
    folder, usual = greedy.model.folder, greedy.model.engine
    if not (isinstance(usual.kernels, NativeKernels) and (core := loader.installed())):
        return greedy.states(usual, sentences), {}
    kernels = ObservingKernels(usual.kernels.threads, core)
    engine = Engine(folder.spec, folder.load_weights(), kernels=kernels)
    observed = kernels.watch({name: matrix for name, matrix in engine.matrices.items() if name.startswith("decoder.")})
    return greedy.states(engine, sentences), {name: layer for name, layer in observed.items() if layer.inputs.count}


def _bearable_rounding(model: Model, selector: Selector, trial: Trial) -> Rounding:
    core, usual = loader.installed(), model.engine.kernels
    assert core is not None and isinstance(usual, NativeKernels)
    kernels = TrialKernels(usual.threads, core)
    engine = Engine(model.folder.spec, model.folder.load_weights(), kernels=kernels, selector=selector)
    return bearable_part(selector.rounding, engine, trial)


class _Greedy:
    """The greedy translations of some lines' sentences."""

    def __init__(self, path: Path, lines: list[str]) -> None:
        self.model = model = Model(path, "cpu", "auto", None, with_shortlist=False)
        direction = model.encoding(None, None)
        self._frame = frame = direction.frame
        self._lines: list[int] = []  # the number of each sentence's
        self._sources, requests = [], []
        for number, line in enumerate(lines):
            for sentence in [line] if model.folder.split == "none" else split_sentences(line, direction.langs[0]):
                ids = direction.source.encode(sentence.strip())[-direction.positions :]
                if len(ids) > 1:
                    self._lines.append(number)
                    self._sources.append(frame.wrap(ids))
                    limit = len(frame.forced) + Settings().length_limit(len(ids))
                    requests.append(Request(self._sources[-1], limit, None, frame.forced, frame.start))
        options = SearchOptions(beam=1, min_len=len(frame.forced) + 1, scored=False)
        self.targets = [best.tokens.tolist() for (best,) in model.engine.search(requests, options)]

    def sentences(self, is_held_out: bool) -> list[int]:
        return [number for number, line in enumerate(self._lines) if (line % _HOLD_OUT_EVERY == 0) == is_held_out]

    def states(self, engine: Engine, sentences: list[int], rounded: bool = False) -> np.ndarray:
        """The final state before each piece that was not forced."""
        sources, targets = ([side[number] for number in sentences] for side in (self._sources, self.targets))
        found = engine.final_states(sources, targets, self._frame.start, rounded)
        return np.concatenate([states[len(self._frame.forced) :] for states in found])


def _output_layer(folder: ModelFolder) -> tuple[np.ndarray, np.ndarray]:
    weights = folder.load_weights()
    matrix = weights["decoder.output_projection.weight"].astype(np.float32, copy=False)
    bias = weights["decoder.output_projection.bias"] if folder.spec.output_bias else np.zeros(len(matrix), np.float32)
    return matrix, bias

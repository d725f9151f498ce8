"""`--calibrate`: learns a new model folder's selector from its own translations of a sample of text."""

import logging
from itertools import chain
from pathlib import Path

import numpy as np

from aan_plugin.conversion.selector_fitting import LEAST_MASS, fit_selector
from aan_plugin.engine.search import Request, SearchOptions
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
# With 4 bits, t5-small keeps 98% of its best pieces and loses no BLEU. Two tiny models keep under 97%; one loses 0.4.
_LEAST_AGREEMENT = 0.975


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
    by_line, variety = _final_states(draft, sample)
    held_out = list(chain.from_iterable(by_line[::_HOLD_OUT_EVERY]))
    del by_line[::_HOLD_OUT_EVERY]
    states = list(chain.from_iterable(by_line))
    if not (states and held_out):
        raise InputError("the text of --calibrate has almost nothing that the model reads")
    fit = fit_selector(*_output_layer(folder), np.concatenate(states), np.concatenate(held_out))
    if fit is None:
        logger.warning(
            "no selector is stored: none that keeps %.1f%% of the likely pieces' probability "
            "is much cheaper than the whole output layer. `fast` will do without",
            100 * LEAST_MASS,
        )
        return
    if variety < _FEWEST_PIECES:
        logger.warning(
            "no selector is stored: the translations of this text have only %d different pieces, and a selector learnt "
            "from fewer than %d would garble other text. Give --calibrate more varied text in the source language",
            *(variety, _FEWEST_PIECES),
        )
        return
    selector, recall, cost = fit
    source, target = langs = folder.directions.choose()
    add_selector(draft, selector, langs, _bears_int4_weights(draft, sample[::_HOLD_OUT_EVERY]))
    logger.info(
        "the selector has rank %d, margin %g and at most %d picks (%.0f on average), and costs %.0f%% of the layer",
        *(len(selector.down), selector.margin, selector.most, recall.picks, 100 * cost),
    )
    logger.info(
        "on %d held-out tokens it keeps %.2f%% of the likely pieces' probability (%.2f%% of all), %.2f%% of the best "
        "pieces and %.2f%% of the top five",
        sum(map(len, held_out)),
        *(100 * share for share in (recall.mass, recall.whole_mass, recall.best, recall.top_five)),
    )
    if len(folder.directions) > 1:
        logger.info("`fast` will use it only from %s to %s", source or "any language", target)
    if folder.defaults.no_repeat_ngram_size:
        logger.warning(
            "this model blocks repeated n-grams, so `fast` uses the selector only with `no_repeat_ngram_size` 0"
        )


def _final_states(path: Path, lines: list[str]) -> tuple[list[list[np.ndarray]], int]:
    """By line and sentence, the states from which greedy search chooses; and how many different pieces it chose."""
    greedy = _Greedy(path, lines)
    by_line: list[list[np.ndarray]] = [[] for _ in lines]
    for number, states in zip(greedy.owners, greedy.states(), strict=True):
        by_line[number].append(states)
    return by_line, len(set(chain.from_iterable(greedy.targets)))


def _bears_int4_weights(path: Path, lines: list[str]) -> bool:
    """Whether the decoder, with weights of 4 bits, still finds nearly all the same pieces best."""
    greedy = _Greedy(path, lines)
    matrix, bias = _output_layer(greedy.model.folder)
    fine, int4 = greedy.states(), greedy.states(int4=True)
    if all(map(np.array_equal, fine, int4)):  # these kernels have no such weights, so nothing is known
        return False
    best = [np.concatenate([(states @ matrix.T + bias).argmax(1) for states in each]) for each in (fine, int4)]
    agreement = float(np.mean(best[0] == best[1]))
    is_enough = agreement >= _LEAST_AGREEMENT
    verdict = "so `fast` will use them" if is_enough else "too few for `fast` to use them"
    logger.info("weights of 4 bits keep %.1f%% of the best pieces, %s", 100 * agreement, verdict)
    return is_enough


class _Greedy:
    """The greedy translations of some lines' sentences. ``owners`` has the number of each sentence's line."""

    def __init__(self, path: Path, lines: list[str]) -> None:
        self.model = model = Model(path, "cpu", "auto", None, with_shortlist=False)
        direction = model.encoding(None, None)
        self._frame = frame = direction.frame
        self.owners: list[int] = []
        self._sources, requests = [], []
        for number, line in enumerate(lines):
            for sentence in [line] if model.folder.split == "none" else split_sentences(line, direction.langs[0]):
                ids = direction.source.encode(sentence.strip())[-direction.positions :]
                if len(ids) > 1:
                    self.owners.append(number)
                    self._sources.append(frame.wrap(ids))
                    limit = len(frame.forced) + Settings().length_limit(len(ids))
                    requests.append(Request(self._sources[-1], limit, None, frame.forced, frame.start))
        options = SearchOptions(beam=1, min_len=len(frame.forced) + 1, scored=False)
        self.targets = [best.tokens.tolist() for (best,) in model.engine.search(requests, options)]

    def states(self, int4: bool = False) -> list[np.ndarray]:
        """For each sentence, the final state before each piece that was not forced."""
        found = self.model.engine.final_states(self._sources, self.targets, self._frame.start, int4)
        return [states[len(self._frame.forced) :] for states in found]


def _output_layer(folder: ModelFolder) -> tuple[np.ndarray, np.ndarray]:
    weights = folder.load_weights()
    matrix = weights["decoder.output_projection.weight"].astype(np.float32, copy=False)
    bias = weights["decoder.output_projection.bias"] if folder.spec.output_bias else np.zeros(len(matrix), np.float32)
    return matrix, bias

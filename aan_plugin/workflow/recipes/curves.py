"""The picture of a report: training loss, validation loss and validation BLEU, with one colour for each group."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from aan_plugin.files import atomic_file
from aan_plugin.workflow.recipes.logs import TRAINING, VALIDATION
from aan_plugin.workflow.recipes.runs import Group, TrainedRun

Curve = list[tuple[float, float]]  # updates and value

_MOST_POINTS, _MOST_MARKERS = 100, 12
_EARLY = 0.2  # the share of a run that may be off the plot
_COLOURS, _MARKERS, _LINES = 10, "osD^vPX", ("-", "--", ":", "-.")


class _Panel(NamedTuple):
    title: str
    unit: str
    logger: str
    fields: tuple[str, ...]  # the first that a record has is plotted


_LOSS = ("nll_loss", "loss")  # a criterion that has no smoothing logs only the second
_PANELS = (
    _Panel("Training loss", "bits per token", TRAINING, _LOSS),
    _Panel("Validation loss", "bits per token", VALIDATION, _LOSS),
    _Panel("Validation BLEU", "BLEU", VALIDATION, ("bleu",)),
)


def draw_curves(groups: Sequence[Group]) -> Figure | None:
    """None if no run has a record. A panel with nothing to show is left out."""
    groups = [group for group in groups if any(_curve(run, panel) for run in group.runs for panel in _PANELS)]
    panels = [panel for panel in _PANELS if any(_curve(run, panel) for group in groups for run in group.runs)]
    if not panels:
        return None
    legend_columns = min(len(groups), len(panels) + 1)
    height = 4.2 + 0.22 * math.ceil(len(groups) / legend_columns)
    figure = Figure(figsize=(1 + 4 * len(panels), height), dpi=110, layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), sharex=True, squeeze=False)[0], panels, strict=True):
        _draw_panel(axes, panel, groups)
    handles = [Line2D([], [], **_style(number)) for number in range(len(groups))]
    labels = [group.label + (f" ({len(group.runs)} seeds)" if len(group.runs) > 1 else "") for group in groups]
    figure.legend(handles, labels, loc="outside lower center", ncols=legend_columns, frameon=False)
    return figure


def save_curves(groups: Sequence[Group], path: Path) -> bool:
    """Returns whether there was anything to draw."""
    figure = draw_curves(groups)
    if figure is not None:
        with atomic_file(path) as file:
            figure.savefig(file, format="png")
    return figure is not None


def _draw_panel(axes: Any, panel: _Panel, groups: Sequence[Group]) -> None:
    curves = []
    for number, group in enumerate(groups):
        for curve in filter(None, (_curve(run, panel) for run in group.runs)):
            axes.plot(*zip(*curve, strict=True), markevery=math.ceil(len(curve) / _MOST_MARKERS), **_style(number))
            curves.append(curve)
    axes.set(title=panel.title, xlabel="updates", ylabel=panel.unit)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    sign = 1 if panel.fields == _LOSS else -1  # BLEU improves upwards
    if limits := _loss_limits([[(updates, sign * value) for updates, value in curve] for curve in curves]):
        axes.set_ylim(sorted(sign * limit for limit in limits))


def _style(number: int) -> dict[str, Any]:
    line = _LINES[number // _COLOURS % len(_LINES)]
    marker = _MARKERS[number % len(_MARKERS)]
    return {"color": f"C{number % _COLOURS}", "linestyle": line, "linewidth": 1.1, "marker": marker, "markersize": 3.5}


def _curve(run: TrainedRun, panel: _Panel) -> Curve:
    """A long one is averaged in stretches, or its noise would hide the other runs."""
    points = []
    for record in run.records[panel.logger]:
        value = next((record[field] for field in panel.fields if field in record), math.nan)
        if math.isfinite(value):
            points.append((record["num_updates"], value))
    if len(points) <= _MOST_POINTS:
        return points
    return [tuple(stretch.mean(axis=0)) for stretch in np.array_split(np.array(points), _MOST_POINTS)]


def _loss_limits(curves: Sequence[Curve]) -> tuple[float, float] | None:
    """Room for the typical run after its early updates, and for the end of every run. None if that is all there is."""
    values = [value for curve in curves for _, value in curve]
    settled = [next(value for updates, value in curve if updates >= _EARLY * curve[-1][0]) for curve in curves]
    low, high = min(values), max(statistics.median(settled), *(curve[-1][1] for curve in curves))
    span = high - low
    if span == 0 or max(values) <= high + 0.2 * span:
        return None
    return low - 0.05 * span, high + 0.2 * span

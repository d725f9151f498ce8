"""Tables and plots of the benchmarks' rows."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from aan_plugin.bench.catalogue import SYSTEMS
from aan_plugin.files import atomic_file

Row = dict[str, Any]

_COLUMNS = {
    "tokens_per_second": ("Tokens/s", ",.1f"),
    "spread": ("Spread", ".0%"),
    "times_fairseq": ("x fairseq", ".2f"),
    "times_ctranslate2": ("x CTranslate2", ".2f"),
    "times_stock": ("x stock", ".2f"),
    "ms_per_token": ("ms/token", ".3f"),
    "output_tokens": ("Tokens", ","),
    "peak_mb": ("Peak MB", ",.0f"),
    "state_kb": ("State kB", ",.0f"),
    "bleu": ("BLEU", ".2f"),
    "first_loss": ("First loss", ".3f"),
    "last_loss": ("Last loss", ".3f"),
    "settings": ("Settings", ""),
}


def add_ratios(rows: list[Row]) -> None:
    for _, group in groupby(rows, _title):
        _compare(list(group))


def decoding_tables(rows: list[Row]) -> str:
    tables = [f"{title}\n\n{table(list(group))}" for title, group in groupby(rows, _title)]
    swept = sorted((row for row in rows if row["sweep"] == "batch"), key=lambda row: row["tokens_per_second"])
    best = {row["system"]: {**row, "settings": f"batch {row['batch']}"} for row in swept}
    if best:
        _compare(list(best.values()))
        tables.append(
            f"Each system at its best batch size\n\n{table([best[name] for name in SYSTEMS if name in best])}"
        )
    return "\n".join(tables)


def table(rows: Sequence[Row]) -> str:
    """Markdown, aligned for a terminal."""
    keys = [key for key in _COLUMNS if any(row.get(key) is not None for row in rows)]
    lines = [["System", *(_COLUMNS[key][0] for key in keys)]]
    for row in rows:
        label = SYSTEMS[row["system"]].label if row["system"] in SYSTEMS else row["system"]
        lines.append([label, *("" if row.get(key) is None else format(row[key], _COLUMNS[key][1]) for key in keys)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    pads = [str.ljust, *(str.ljust if key == "settings" else str.rjust for key in keys)]
    return "".join(f"| {' | '.join(map(lambda pad, cell, n: pad(cell, n), pads, line, widths))} |\n" for line in lines)


def plot_sweeps(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    sweeps = list(dict.fromkeys(row["sweep"] for row in rows if row["sweep"] != "main"))
    figure = Figure(figsize=(max(7, 4 * len(sweeps)), 4.2), layout="constrained")
    handles = {}
    for axes, sweep in zip(figure.subplots(1, len(sweeps), squeeze=False)[0], sweeps, strict=True):
        value = "ms_per_token" if sweep == "length" else "tokens_per_second"
        swept = [row for row in rows if row["sweep"] == sweep]
        for number, (name, entry) in enumerate(SYSTEMS.items()):
            if points := [(row[sweep], row[value]) for row in swept if row["system"] == name]:
                (handles[entry.label],) = axes.plot(*zip(*points, strict=True), "o-", color=f"C{number}")
        fixed = ", ".join(f"{key} {swept[0][key]}" for key in ("batch", "beam") if key != sweep)
        axes.set(xscale="linear" if sweep == "beam" else "log", xlabel=sweep, ylabel=_COLUMNS[value][0], title=fixed)
        ticks = sorted({row[sweep] for row in swept})
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.minorticks_off()
        axes.set_ylim(bottom=0)
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=3, frameon=False)
    with atomic_file(path) as file:
        figure.savefig(file, format=path.suffix[1:] or "png")


def _title(row: Row) -> str:
    length = f", output length {row['length']}" if row["length"] else ""
    sweep = "" if row["sweep"] == "main" else f" ({row['sweep']} sweep)"
    return f"Batch {row['batch']}, beam {row['beam']}{length}, {row['sentences']} sentences{sweep}"


def _compare(rows: list[Row]) -> None:
    for baseline in (row for row in rows if row["system"] in ("fairseq", "ctranslate2")):
        for row in rows:
            row[f"times_{baseline['system']}"] = row["tokens_per_second"] / baseline["tokens_per_second"]

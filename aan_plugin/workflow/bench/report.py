"""Tables and plots of the benchmarks' rows."""

from collections.abc import Iterator, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any

from tabulate import tabulate

from aan_plugin.files import atomic_file
from aan_plugin.workflow.bench.catalogue import ON_IDS, ON_TEXT, PEERS

Row = dict[str, Any]

_COLUMNS = {
    "sentences_per_second": ("Sentences/s", ",.2f"),
    "tokens_per_second": ("Tokens/s", ",.1f"),
    "spread": ("Spread", ".0%"),
    "times_fairseq": ("x fairseq", ".2f"),
    "times_ctranslate2": ("x CTranslate2", ".2f"),
    "times_peer": ("x fastest peer", ".2f"),
    "times_model": ("x MODEL", ".2f"),
    "times_stock": ("x stock", ".2f"),
    "ms_per_token": ("ms/token", ".3f"),
    "output_tokens": ("Tokens", ","),
    "peak_mb": ("Peak MB", ",.0f"),
    "share_of_peak": ("Of int8 peak", ".0%"),
    "state_kb": ("State kB", ",.0f"),
    "bleu": ("BLEU", ".2f"),
    "compound_split_bleu": ("Compound-split BLEU", ".2f"),
    "bleu_change": ("Its change", "+.2f"),
    "same_as_transformers": ("Same as transformers", ".0%"),
    "error": ("Error", ".4f"),
    "worst_error": ("Worst", ".4f"),
    "mean_log_probability": ("Mean log-probability", ".3f"),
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
        in_order = [best[name] for name in dict.fromkeys(row["system"] for row in rows) if name in best]
        tables.append(f"Each system at its best batch size\n\n{table(in_order)}")
    return "\n".join(tables)


def table(rows: Sequence[Row]) -> str:
    """Markdown, aligned for a terminal."""
    keys = [key for key in _COLUMNS if any(row.get(key) is not None for row in rows)]
    lines = []
    for row in rows:
        label = row.get("label") or row["system"]
        if _is_sample(row):
            label += f", on {row['sentences']:,} of the lines"
        lines.append([label, *(_cell(row, key) for key in keys)])
    headers = ["System", *(_COLUMNS[key][0] for key in keys)]
    alignment = ["left", *("left" if key == "settings" else "right" for key in keys)]
    return tabulate(lines, headers, "github", disable_numparse=True, colalign=alignment) + "\n"


def _cell(row: Row, key: str) -> str:
    if row.get(key) is None:
        return ""
    value, *interval = (format(each, _COLUMNS[key][1]) for each in (row[key], *row.get(f"{key}_interval", ())))
    return f"{value} ({' to '.join(interval)})" if interval else value


def plot_sweeps(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    sweeps = list(dict.fromkeys(row["sweep"] for row in rows if row["sweep"] != "main"))
    figure = Figure(figsize=(max(7, 4 * len(sweeps)), 4.2), layout="constrained")
    handles = {}
    for axes, sweep in zip(figure.subplots(1, len(sweeps), squeeze=False)[0], sweeps, strict=True):
        value = "ms_per_token" if sweep == "length" else "tokens_per_second"
        swept = [row for row in rows if row["sweep"] == sweep]
        for label, color, own in _series(swept):
            (handles[label],) = axes.plot([row[sweep] for row in own], [row[value] for row in own], "o-", color=color)
        fixed = ", ".join(f"{key} {swept[0][key]}" for key in ("batch", "beam") if key != sweep)
        axes.set(xscale="linear" if sweep == "beam" else "log", xlabel=sweep, ylabel=_COLUMNS[value][0], title=fixed)
        ticks = sorted({row[sweep] for row in swept})
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.minorticks_off()
        axes.set_ylim(bottom=0)
    _save(figure, handles, path)


def plot_quality(rows: list[Row], path: Path) -> None:
    """BLEU against speed: a panel for each batch size, and in it a line through each system's beams."""
    from matplotlib.figure import Figure

    scored = sorted((row for row in rows if "bleu" in row), key=lambda row: row["beam"])
    score = "compound_split_bleu" if all("compound_split_bleu" in row for row in scored) else "bleu"
    sizes = sorted({row["batch"] for row in rows})
    figure = Figure(figsize=(max(7, 4.5 * len(sizes)), 4.2), layout="constrained")
    handles = {}
    for axes, size in zip(figure.subplots(1, len(sizes), squeeze=False, sharey=True)[0], sizes, strict=True):
        for label, color, own in _series([row for row in scored if row["batch"] == size]):
            points = [(row["sentences_per_second"], row[score]) for row in own]
            (handles[label],) = axes.plot(*zip(*points, strict=True), "o-", color=color)
            for row, point in zip(own, points, strict=True):
                axes.annotate(row["beam"], point, xytext=(4, 4), textcoords="offset points", color=color)
                if interval := row.get(f"{score}_interval"):
                    axes.vlines(point[0], *interval, color=color, linewidth=1)
        axes.set(
            xlabel="Sentences/s", ylabel=_COLUMNS[score][0], title=f"Batch {size}; each point's number is its beam"
        )
        axes.margins(0.1)
        axes.set_xlim(left=0)
        axes.label_outer()
    _save(figure, handles, path)


def _series(rows: list[Row]) -> Iterator[tuple[str, str, list[Row]]]:
    """Each system's label, colour and rows. One of the catalogue has the same colour in all plots."""
    on_text, present = any("text_lines" in row for row in rows), dict.fromkeys(row["system"] for row in rows)
    colours = {name: number for number, name in enumerate(ON_TEXT if on_text else ON_IDS) if name in present}
    spare = (number for number in count() if number not in colours.values())
    colours |= {name: next(spare) for name in present if name not in colours}
    for name, number in colours.items():
        own = [row for row in rows if row["system"] == name]
        yield own[0]["label"], f"C{number}", own


def _save(figure: Any, handles: dict[str, Any], path: Path) -> None:
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=3, frameon=False)
    with atomic_file(path) as file:
        figure.savefig(file, format=path.suffix[1:] or "png")


def _title(row: Row) -> str:
    length = f", output length {row['length']}" if row["length"] else ""
    sweep = "" if row["sweep"] == "main" else f" ({row['sweep']} sweep)"
    sentences = row.get("text_lines", row["sentences"])
    return f"Batch {row['batch']}, beam {row['beam']}{length}, {sentences:,} sentences{sweep}"


def _is_sample(row: Row) -> bool:
    return "text_lines" in row and row["sentences"] < row["text_lines"]


def _compare(rows: list[Row]) -> None:
    """Two systems that translated the same text compare by their times, so that wordy output earns nothing."""
    baselines = {f"times_{row['system']}": row for row in rows if row["system"] in ("fairseq", "ctranslate2")}
    peers = [row for row in rows if row["system"] in PEERS]
    if any(row["system"] != "ctranslate2" for row in peers):
        baselines["times_peer"] = max(peers, key=lambda row: row["sentences_per_second"])
    for key, baseline in baselines.items():
        for row in rows:
            speed = "sentences_per_second" if "text_lines" in row and not _is_sample(row) else "tokens_per_second"
            row[key] = row[speed] / baseline[speed]

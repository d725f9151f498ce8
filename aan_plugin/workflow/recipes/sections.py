"""The parts that the reports share. Each is Markdown, or "" if it has nothing to say."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from aan_plugin.files import atomic_file
from aan_plugin.workflow.bench.machine import describe_machine
from aan_plugin.workflow.recipes.curves import save_curves
from aan_plugin.workflow.recipes.keep import set_aside
from aan_plugin.workflow.recipes.markdown import Cells, code_block, escaped, table, terminal_table
from aan_plugin.workflow.recipes.runs import Group

_SAMPLES, _LONGEST_SAMPLE = 5, 200  # sentences, characters


def keep_foreign_report(work: Path) -> None:
    """Sets aside a report.md that no recipe wrote, and a curves.png that no recipe's report shows."""
    report = work / "report.md"
    text = report.read_text("utf-8", "replace") if report.is_file() else ""
    is_ours = "\n## Versions\n" in text and "\n- torch: " in text
    if not is_ours:
        set_aside(report)
    if not (is_ours and "(curves.png)" in text):
        set_aside(work / "curves.png")


def left_out(outdated_runs: Sequence[str]) -> str:
    if not outdated_runs:
        return ""
    return (
        f"Left out: {', '.join(outdated_runs)}. The checkpoints or the held-out text have changed "
        "since the scores were made. A run's own command scores it again."
    )


def differences(groups: Sequence[Group]) -> str:
    known = {group.label: settings for group in groups if (settings := group.runs[0].settings) is not None}
    if len(known) < 2:
        return ""
    rows = []
    for name in dict.fromkeys(name for settings in known.values() for name in settings):
        cells = {label: settings.get(name, "-") or "yes" for label, settings in known.items()}
        if len(set(cells.values())) > 1:
            rows.append({"Setting": name, **cells})
    text = f"{table(rows)}\n\nA dash is a flag that was not given." if rows else "The settings are the same."
    if any(row["Setting"].startswith("input ") for row in rows):
        text += " An input is a file that training read, with its checksum and size."
    if unknown := [escaped(group.label) for group in groups if group.label not in known]:
        text += f" No settings are recorded for {', '.join(unknown)}."
    return f"## What differs\n\n{text}"


def learning_curves(groups: Sequence[Group], work: Path) -> str:
    if not save_curves(groups, work / "curves.png"):
        return ""
    return (
        "## Learning curves\n\n![Learning curves](curves.png)\n\n"
        "Each seed is a line. The first, worst values may be off the plot. Losses are without label smoothing. "
        "Training loss is with dropout. Validation BLEU, if any, is `--eval-bleu`'s, which may differ from the table's."
    )


def samples(sources: Sequence[str], references: Sequence[str] | None, outputs: Mapping[str, Sequence[str]]) -> str:
    """A few lines from all over the set, chosen by their place and length alone. Systems that agree share a line."""
    written = [number for number, line in enumerate(sources) if line.strip()]
    short = [number for number in written if len(sources[number]) <= _LONGEST_SAMPLE] or written
    count = min(_SAMPLES, len(short))
    parts = ["## Sample translations"]
    for number in (short[(2 * part + 1) * len(short) // (2 * count)] for part in range(count)):
        lines = [("Source", sources[number])]
        if references is not None:
            lines.append(("Reference", references[number]))
        systems: dict[str, list[str]] = {}
        for label, translations in outputs.items():
            systems.setdefault(translations[number], []).append(label)
        lines += [(", ".join(labels), text) for text, labels in systems.items()]
        listed = "\n".join(f"- **{escaped(label)}:** {escaped(text) or '*(empty)*'}" for label, text in lines)
        parts.append(f"Line {number + 1:,}:\n\n{listed}")
    return "\n\n".join(parts) if count else ""


def write_report(work: Path, rows: Sequence[Cells], sections: Sequence[str], caveat: str = "") -> None:
    """Puts the main table first, and the versions and commands last. Prints that table, and the caveat to it."""
    versions = "\n".join(f"- {name}: {escaped(value)}" for name, value in describe_machine().items())
    parts = [f"# {escaped(work.resolve().name)}", caveat, table(rows), *sections, f"## Versions\n\n{versions}"]
    if (log := work / "commands.log").exists():
        commands = dict.fromkeys(log.read_text("utf-8", "replace").splitlines())
        parts += ["## Commands", code_block("\n".join(commands), "sh")]
    with atomic_file(work / "report.md", "w") as file:
        file.write("\n\n".join(filter(None, parts)) + "\n")
    print(*filter(None, [terminal_table(rows), caveat, f"The full report is {work / 'report.md'}"]), sep="\n\n")

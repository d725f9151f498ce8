"""What fairseq and the recipes would leave in a work folder."""

import json

from aan_plugin.workflow.recipes.__main__ import main


def step(*arguments):
    """Run a step in this process, and return its exit code."""
    return main([str(argument) for argument in arguments])


def entry(message, logger="fairseq_cli.train", level="INFO"):
    return f"2026-01-01 10:00:00 | {level} | {logger} | {message}"


def training(update, loss=5.0, **others):
    fields = {"loss": loss + 1, "nll_loss": loss, "wps": 2500, "ups": 2, "num_updates": update, **others}
    return entry(json.dumps({name: str(value) for name, value in fields.items()}), "train_inner")


def validation(update, loss=4.0, **others):
    fields = {"loss": loss + 1, "nll_loss": loss, "ppl": round(2**loss, 2), "num_updates": update, **others}
    return entry(json.dumps({f"valid_{name}": str(value) for name, value in fields.items()}), "valid")


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def tables_in(report):
    """Each table as {first cell: {title: cell}}."""
    tables = []
    for block in report.split("\n\n"):
        if block.startswith("| "):
            titles, _, *rows = ([cell.strip() for cell in line[2:-2].split(" | ")] for line in block.splitlines())
            tables.append({row[0]: dict(zip(titles, row, strict=True)) for row in rows})
    return tables

"""The one report, in Markdown."""

from collections.abc import Sequence

from tabulate import tabulate

from tools.gpu_check.running import Outcome

_TAIL_LINES, _LONGEST_LINE = 60, 300


def headline(outcomes: Sequence[Outcome], is_rehearsal: bool) -> str:
    bad = [outcome.step.name for outcome in outcomes if not outcome.is_good]
    verdict = f"FAILED ({', '.join(bad)})" if bad else "passed"
    title = "Rehearsal on the CPU, which shows nothing about a GPU" if is_rehearsal else "GPU check"
    return f"{title}: {verdict}, in {sum(outcome.seconds for outcome in outcomes):.0f} s"


def render(outcomes: Sequence[Outcome], is_rehearsal: bool) -> str:
    rows = [(outcome.step.name, outcome.verdict, round(outcome.seconds)) for outcome in outcomes]
    parts = [f"# {headline(outcomes, is_rehearsal)}", tabulate(rows, ["Step", "Verdict", "Seconds"], "github")]
    for outcome in outcomes:
        if outcome.log is None:
            continue
        parts.append(f"## {outcome.step.name}: {outcome.verdict}")
        parts.append("\n".join(f"- {fault}" for fault in outcome.findings.faults))
        parts.append(outcome.findings.figures.strip())
        if not outcome.is_good:
            lines = outcome.log.read_text("utf-8", "replace").splitlines()[-_TAIL_LINES:]
            parts += [f"The end of {outcome.log.name}:", "\n".join(f"    {line[:_LONGEST_LINE]}" for line in lines)]
    return "\n\n".join(filter(None, parts)) + "\n"

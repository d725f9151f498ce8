"""Runs the demo's commands as a user would type them, showing each."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import aan_plugin
from aan_plugin.errors import InputError
from aan_plugin.workflow.demo.corpus import generate

_MARK = "README.txt"
_NOTE = "Made by `aan demo`. The corpus is synthetic: it is generated from a small model-written grammar.\n"
_SIZES = {"train": 8000, "valid": 100, "test": 300}
_MODULES = {"aan": "aan_plugin", "fairseq-train": "fairseq_cli.train", "fairseq-generate": "fairseq_cli.generate"}
_TRAINING = """
    --task aan_translation --arch transformer_aan_tiny --aan-mixer ssru --encoder-layers 1 --decoder-layers 2
    --encoder-embed-dim 64 --encoder-ffn-embed-dim 128 --share-all-embeddings --dropout 0
    --criterion aan_cross_entropy --label-smoothing 0.1
    --optimizer aan_adam --adam-betas (0.9,0.98) --lr 5e-3 --lr-scheduler polynomial_decay --warmup-updates 80
    --total-num-update 600 --max-update 600 --max-tokens 400 --clip-norm 1 --aan-fast
    --cpu --num-workers 0 --distributed-world-size 1
    --save-dir checkpoints --save-interval 100 --validate-interval 100 --no-epoch-checkpoints --log-format simple
"""
_SHOWN = 3


def run_demo(folder: Path) -> None:
    _write_corpus(folder)
    print(
        f"The corpus is synthetic English-German, {_SIZES['train']:,} pairs from a small grammar. Working in {folder}"
    )
    plugin = ["--user-dir", str(Path(aan_plugin.__file__).absolute().parent)]

    def run(command: str, *more: str, into: str | None = None, show: str = ".+") -> str:
        return _run(folder, [*command.split(), *more], into, show)

    run("aan prepare -s en -t de --train text/train --valid text/valid --test text/test -o data")
    run(f"fairseq-train data {_TRAINING}", *plugin, into="train.log", show=r"(?<=train_inner \| ).*?ppl=[\d.]+")
    search = "fairseq-generate data --path checkpoints/checkpoint_last.pt --beam 4 --batch-size 32 --cpu"
    ours = run(f"{search} --task aan_translation", *plugin, into="test.log", show="decoding with the AAN engine.*")
    run("aan score test.log data/test.de --lang de")
    stock = run(search, *plugin, into="fairseq-search.log", show="$^")
    fast, slow = (float(re.findall(r"([\d.]+) tokens/s", log)[-1]) for log in (ours, stock))
    same = sum(a == b for a, b in zip(_hypotheses(ours), _hypotheses(stock), strict=True))
    print(
        f"Our search: {fast:,.0f} tokens/s. fairseq's, on the same model: {slow:,.0f}. That is {fast / slow:.1f} times."
    )
    print(f"They agree on {same} of the {_SIZES['test']} held-out sentences.")
    run("aan export checkpoints/checkpoint_last.pt --data data -o model")
    run("aan translate model -i text/test.en -o test.de --device cpu")
    sources, translations = (
        (folder / name).read_text("utf-8").split("\n")[:_SHOWN] for name in ("text/test.en", "test.de")
    )
    for source, translation in zip(sources, translations, strict=True):
        print(f"  {source}\n  -> {translation}")
    print(f"\nTry it: echo 'Today a small dog sees the cat.' | aan translate {shlex.quote(str(folder / 'model'))}")


def _write_corpus(folder: Path) -> None:
    ours = (folder / _MARK).is_file() and (folder / _MARK).read_bytes() == _NOTE.encode()
    if folder.exists() and any(folder.iterdir()) and not ours:
        raise InputError(f"{folder} holds other files; name a new or empty folder")
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    (folder / "text").mkdir(parents=True, exist_ok=True)
    (folder / _MARK).write_text(_NOTE)
    pairs = generate(sum(_SIZES.values()))
    for split, size in _SIZES.items():
        chosen, pairs = pairs[:size], pairs[size:]
        for lang, lines in zip(("en", "de"), zip(*chosen, strict=True), strict=True):
            (folder / "text" / f"{split}.{lang}").write_text("\n".join(lines) + "\n", "utf-8")


def _run(folder: Path, words: list[str], into: str | None, show: str) -> str:
    """Echo what matches ``show`` in each line of the command's output, and return all of it."""
    print(f"\n$ {shlex.join(words)}{f' > {into}' if into else ''}", flush=True)
    # One thread is the fastest for a model this small.
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}
    command, lines = [sys.executable, "-m", _MODULES[words[0]], *words[1:]], []
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as process:
        for line in process.stdout or []:
            lines.append(line)
            if (found := re.search(show, line)) and found[0]:
                print(found[0], flush=True)
    if into:
        (folder / into).write_text("".join(lines), "utf-8")
    if process.returncode:
        raise OSError(f"{words[0]} failed:\n{''.join(lines[-20:])}")
    return "".join(lines)


def _hypotheses(log: str) -> list[tuple[str, str]]:
    return sorted(re.findall(r"^H-(\d+)\t\S+\t(.*)$", log, re.M))

"""The command, `Translator` and the server take one road, and so give the same text and the same warnings."""

import json
import pickle

import numpy as np

from aan_plugin import Translator
from aan_plugin.engine.engine import Engine
from aan_plugin.engine.search import Hypothesis
from tests.helpers import CASES, aan
from tests.inference.serving.helpers import SHEEP, translate


def run(model, path, capsys, *flags):
    assert aan("translate", model, "-i", path, "--jsonl", *flags) == 0
    out, err = capsys.readouterr()
    return [json.loads(line) for line in out.splitlines()], err


def test_all_three_agree_on_every_case(client, model, tmp_path, capsys):
    lines = [line for path in sorted(CASES.glob("meaning/*.en")) for line in path.read_text("utf-8").splitlines()]
    (tmp_path / "in").write_text("\n".join(lines), "utf-8")
    records, _ = run(model, tmp_path / "in", capsys)
    answer = translate(client, lines).json()
    found = [(best.text, best.warnings) for (best,) in Translator.load(model, "cpu").nbest(lines, 1)]
    assert found == [(record["text"], record["warnings"]) for record in records]
    assert found == list(zip(answer["translatedText"], answer["warnings"], strict=True))


def test_what_no_repair_mends_is_named_everywhere(client, model, tmp_path, capsys, monkeypatch):
    def copy(_, requests, *__):
        return [[Hypothesis(np.array(request.source), -1.0, np.zeros(0), False)] for request in requests]

    monkeypatch.setattr(Engine, "search", copy)
    (tmp_path / "in").write_text(f"\n{SHEEP}\n")
    records, err = run(model, tmp_path / "in", capsys)
    assert [record["warnings"] for record in records] == [[], ["untranslated"]]
    assert "line 2: some of it was left in the source's language [untranslated]" in err
    assert translate(client, SHEEP).json()["warnings"] == ["untranslated"]
    ((found,),) = pickle.loads(pickle.dumps(Translator.load(model, "cpu").nbest([SHEEP], 1)))
    assert found.warnings == ["untranslated"]
    assert tuple(found) == (SHEEP, -1.0, False, 1)
    assert run(model, tmp_path / "in", capsys, "--no-carry")[0][1]["warnings"] == []


def test_a_table_of_quoted_fields_gives_the_output_of_a_plain_one(model, tmp_path, capsys):
    quoted = CASES / "meaning/quoted_column.tsv"
    (tmp_path / "plain.tsv").write_text(quoted.read_text().replace('"', ""))
    assert run(model, quoted, capsys, "--column", 2)[0] == run(model, tmp_path / "plain.tsv", capsys, "--column", 2)[0]

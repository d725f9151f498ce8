import gzip
import io

import pytest

from aan_plugin import InputError
from aan_plugin.text.segments import open_segments, read_references
from aan_plugin.text.tables import split_row

XML = """<?xml version="1.0" encoding="utf-8"?>
<dataset id="own"><collection id="general">
<doc id="one" origlang="en">
  <src lang="en"><p><seg id="1">Salt &amp; pepper.</seg><seg id="2">A &lt;b&gt;  dog&#33;</seg></p></src>
  <ref lang="de" translator="B"><p><seg id="2">Ein Köter!</seg><seg id="1">Salz und Pfeffer.</seg></p></ref>
  <ref lang="de" translator="A"><p><seg id="1">Salz &amp; Pfeffer.</seg><seg id="2"/></p></ref>
  <hyp lang="de" system="x"><p><seg id="1">Falsch.</seg><seg id="2">Falsch.</seg></p></hyp>
  <supplemental type="clean_source"><p><seg id="1">Not this.</seg></p></supplemental>
</doc>
<doc id="two" origlang="en"><src lang="en"><p><seg id="1">Nobody translated this.</seg></p></src></doc>
</collection></dataset>
"""
SGML = """<refset setid="own" trglang="de">
<doc sysid="A" docid="one">
<seg id="1">Salz &amp; Pfeffer bei AT&T.</seg>
</doc>
<doc sysid="B" docid="one">
<seg id="1">Salz und Pfeffer.</seg>
</doc>
</refset>
"""


def test_xml_gives_a_source_and_references_that_match_line_for_line(tmp_path):
    path = tmp_path / "test.XML.gz"
    path.write_bytes(gzip.compress(XML.encode("utf-16")))
    assert list(open_segments(path)) == ["Salt & pepper.", "A <b> dog!"]
    assert list(open_segments(path, raw=True))[1] == "A <b>  dog!"
    assert list(open_segments(path, side="reference")) == ["Salz & Pfeffer.", "Ein Köter!"]
    assert list(read_references(path)) == [("Salz & Pfeffer.", "Salz und Pfeffer."), (None, "Ein Köter!")]


def test_sgml_gives_each_translator_and_leaves_entities_only_when_raw(tmp_path):
    (path := tmp_path / "ref.de.sgm").write_text(SGML)
    assert list(read_references(path)) == [("Salz & Pfeffer bei AT&T.", "Salz und Pfeffer.")]
    assert list(open_segments(path, raw=True)) == ["Salz &amp; Pfeffer bei AT&T."]


def test_a_stream_without_a_name_is_known_by_its_first_line():
    assert list(open_segments(io.BytesIO(XML.encode()))) == ["Salt & pepper.", "A <b> dog!"]
    assert list(open_segments(io.BytesIO(SGML.encode()))) == ["Salz & Pfeffer bei AT&T."]
    assert list(open_segments(io.BytesIO(b"<seg>A</seg>\n\n"))) == ["<seg>A</seg>", ""]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.xml", XML[:-30], "not well-formed XML.*line"),
        ("x.xml", "<html/>", "not one of WMT's"),
        ("x.xml", XML.replace("ref", "hyp"), "has no <ref>"),
        ("x.xml", XML.replace('"de" translator="B"', '"fr"'), "references in de, fr"),
        ("x.sgm", "<seg id=1>A\n</seg>\n", "line 1: a <seg> does not end"),
        ("x.sgm", "", "has no <seg>"),
    ],
    ids=["cut", "other", "source only", "two languages", "open seg", "empty"],
)
def test_broken_markup_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        list(read_references(tmp_path / name))


@pytest.mark.parametrize(
    ("line", "cells"),
    [
        ('1\t"He said ""go""."\t"a, b"\r', ["1", 'He said "go".', "a, b"]),
        ('\t"a\tb"\t', ["", "a\tb", ""]),
        ('"Go," he said.\t"Geh", sagte er.', ['"Go," he said.', '"Geh", sagte er.']),
        ('"Go."\t"Geh."', ['"Go."', '"Geh."']),
        ('"Go.\tGeh."', ['"Go.', 'Geh."']),
    ],
)
def test_a_row_loses_only_the_quotes_that_a_spreadsheet_added(line, cells):
    assert split_row(line) == cells


def test_other_xml_is_plain_text():
    lines = ['<?xml version="1.0"?>', "<html>", "<p>A dog runs.</p>"]
    assert list(open_segments(io.BytesIO("\n".join(lines).encode()))) == lines

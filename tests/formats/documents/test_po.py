"""A PO catalogue gets its empty entries filled, and gettext's own tools still accept it."""

import gettext
import io
import random
import shutil
import subprocess

import pytest
from babel.messages.pofile import read_po

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.po import PoCatalogue
from tests.formats.documents.scripted import FILES, HOSTILE, LINE_ENDS, longer, saying, texts, translated, words

HEADER = (
    'msgid ""\nmsgstr ""\n"Language: de\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n'
    '"Plural-Forms: nplurals=2; "\n"plural=(n != 1);\\n"\n\n'
)
TEMPLATE = r"""# A title
#, fuzzy
msgid ""
msgstr ""
"Language-Team: A "
"B\n"
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#, c-format
msgid "One file"
msgid_plural "%lu files"
msgstr[0] ""
msgstr[1] ""

#, c-format
msgid "\nRead %-10s and %<PRIu64> bytes, % d%% or %hhu\n"
msgstr ""

#, python-format
msgid "See <a href=\"%(a.b)s\">the %(n)5d pages</a>"
msgstr ""

#, python-brace-format
msgid "Use {{ and {name!r:>{width}} here"
msgstr ""
"""


def filled(text, change=str.upper, target="de"):
    return translated(PoCatalogue(text, "en", target), change)


def messages(text):
    return [message for message in read_po(io.StringIO(text, newline=None), abort_invalid=True) if message.id]


@pytest.fixture
def compiled():
    if not shutil.which("msgfmt"):
        pytest.skip("needs gettext's msgfmt")

    def run(text):
        done = subprocess.run(["msgfmt", "-c", "--use-fuzzy", "-o", "-", "-"], input=text.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return gettext.GNUTranslations(io.BytesIO(done.stdout))

    return run


def test_the_case_keeps_what_was_filled_and_marks_the_rest():
    assert [(each.id, each.string, each.fuzzy) for each in messages(filled((FILES / "messages.po").read_text()))] == [
        ("Welcome back, %(name)s.", "WELCOME BACK, %(name)s.", True),
        ("The door is open.", "Die Tür steht offen.", False),
        (
            ("You have %d new message.", "You have %d new messages."),
            ("YOU HAVE %d NEW MESSAGE.", "YOU HAVE %d NEW MESSAGES."),
            True,
        ),
    ]


@pytest.mark.parametrize(
    ("target", "forms", "for_one"),
    [("ja", 1, "%lu FILES"), ("de", 2, "ONE FILE"), ("ru", 3, "%lu FILES"), ("ar", 6, "ONE FILE")],
)
def test_a_template_gets_the_targets_header_and_forms(compiled, target, forms, for_one):
    result = filled(TEMPLATE, target=target)
    catalogue = compiled(result)
    assert result.startswith(TEMPLATE[: TEMPLATE.index('"Language: ')])
    assert (catalogue.info()["language"], catalogue.charset(), result.count("msgstr[")) == (target, "UTF-8", forms)
    assert [catalogue.ngettext("One file", "", count) for count in (1, 47)] == [for_one, "%lu FILES"]
    assert '"READ %-10s AND %<PRIu64> BYTES, % d%% OR %hhu\\n"' in result
    assert catalogue.gettext("Use {{ and {name!r:>{width}} here") == "USE {{ AND {name!r:>{width}} HERE"


def test_the_model_reads_a_count_that_takes_each_form():
    document = PoCatalogue('#, c-format\nmsgid "%d day"\nmsgid_plural "%d days"\nmsgstr[0] ""', "en", "ru")
    assert [segment.spans[0].reads_as for segment in document.segments] == ["1", "2", "47"]


def test_a_file_without_a_header_gets_one(compiled):
    catalogue = compiled(filled('msgid "caf\\303" "\\251\\tno"\nmsgstr ""', target="pt-BR"))
    assert (catalogue.info()["language"], catalogue.gettext("café\tno")) == ("pt_BR", "CAFÉ\tNO")


def test_the_files_own_formula_stays_for_its_own_language():
    text = HEADER.replace("de", "es_MX") + 'msgid "a"\nmsgid_plural "b"\nmsgstr[0] "c"\nmsgstr[1] "d"\n'
    assert filled(text, target="es") == text
    assert filled(text + 'msgstr[2] "e"', target="es") == text + 'msgstr[2] "e"'
    assert filled(text, target="ru").endswith('msgstr[0] "c"\nmsgstr[1] "d"\nmsgstr[2] "B"\n')
    with pytest.raises(InputError, match=r"line 11: msgstr\[1\] is filled, but the target has nplurals=1"):
        filled(text, target="ja")


def test_flags_go_before_a_previous_msgid_and_not_to_an_obsolete_entry():
    obsolete = '#, c-format\n#~ msgid "old"\n#~ msgstr ""\n\n#: a.c:1\n'
    result = filled(HEADER + obsolete + '#| msgid "b"\nmsgctxt "c"\nmsgid "a"\nmsgstr ""\n')
    assert result == HEADER + obsolete + '#, fuzzy\n#| msgid "b"\nmsgctxt "c"\nmsgid "a"\nmsgstr "A"\n'


def test_a_wrapped_message_is_whole_and_a_help_table_is_cells():
    msgid = r"Copy each of the files that are named to the\nfolder.\n\n  -v    say more\n"
    assert texts(PoCatalogue(f'msgid "{msgid}"\nmsgstr ""', "en", "de")) == [
        "Copy each of the files that are named to the folder.",
        "-v",
        "say more",
    ]


@pytest.mark.parametrize("output", HOSTILE)
def test_the_models_output_stays_text(compiled, output):
    result = filled(TEMPLATE, saying(output))
    assert [each.id for each in messages(result)] == [each.id for each in messages(filled(TEMPLATE))]
    assert compiled(result).gettext('See <a href="%(a.b)s">the %(n)5d pages</a>') % {"a.b": "", "n": 1}


@pytest.mark.parametrize("seed", range(20))
def test_random_catalogues_change_only_in_their_empty_entries(seed):
    draw = random.Random(seed)
    entries = [
        draw.choice(["", "# a note\n", "#: a.c:1\n#, c-format\n", "#, no-wrap\n", '#~ msgid "x"\n#~ msgstr "y"\n\n'])
        + f'msgctxt  "{number}"\nmsgid ""\n"{words(draw, most=30)}'
        + draw.choice(["", "\\n", ' \\"%s\\"', " \\\\ "])
        + f'"\nmsgstr "{draw.choice(["", "voll"])}"\n'
        for number in range(8)
    ]
    line_end = draw.choice(LINE_ENDS)
    text = (HEADER + "\n".join(entries)).replace("\n", line_end)
    assert [each.string for each in messages(filled(text, str))] == [each.string or each.id for each in messages(text)]
    result = filled(text, longer)
    assert [each.fuzzy for each in messages(result)] == [not each.string for each in messages(text)]
    assert all(entry.replace("\n", line_end) in result for entry in [HEADER, *(e for e in entries if "voll" in e)])
    assert result.replace(line_end, "").isprintable()
    assert filled(result) == result


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('msgid "a\nmsgstr ""', "3: a string does not end"),
        ('msgid "a"\nmsgstr "b"c"', "4: expected a keyword"),
        ('msgid "a"\n\nmsgid "b"\nmsgstr ""', "5: expected msgstr or msgid_plural, not msgid"),
        ('msgid "a"\nmsgid_plural "b"\nmsgstr[1] ""', r"5: expected msgstr\[0\]"),
        ('msgid "a\\q"\nmsgstr ""', "3: a string has a backslash"),
        ('msgid\nmsgstr ""', "3: msgid has no string"),
        ('msgid "a"', "3: the last entry has no msgstr"),
        ('msgstr ""', "3: expected msgctxt or msgid"),
        ("<<<<<<< HEAD", "3: expected a keyword"),
    ],
)
@pytest.mark.parametrize("line_end", LINE_ENDS)
def test_a_broken_catalogue_is_refused_with_its_line(entry, message, line_end):
    with pytest.raises(InputError, match=f"^line {message}"):
        PoCatalogue(('msgid "x"\nmsgstr ""\n' + entry).replace("\n", line_end), "en", "de")

import bz2
import gzip
import io
import lzma
import unicodedata

import pytest

from aan_plugin import InputError
from aan_plugin.text import decoding, lines
from aan_plugin.text.lines import MAX_LINE_CHARS, read_lines
from aan_plugin.text.splitting import split_line

LINES = ["Ein Café für zwei.", "", "“Straße” – 5 €"]
TEXT = "\n".join(LINES) + "\n"
VARIANTS = {
    **{name: TEXT.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "no last break": TEXT[:-1].encode(),
    "nfd": unicodedata.normalize("NFD", TEXT).encode(),
    "marks mid-file": TEXT.replace("\n", "\n\ufeff").encode(),
    "odd spaces": TEXT.replace(" ", "\u00a0\t\u2028").encode(),
    "controls": TEXT.replace("a", "\x07a\u00ad").replace("\n\n", "\n\u200b\u200d\n").encode(),
    "colours": TEXT.replace("zwei", "\x1b[1;32mzwei\x1b[0m").encode(),
    "gzip": gzip.compress(TEXT[:9].encode()) + gzip.compress(TEXT[9:].encode()),
    "xz of utf-16": lzma.compress(TEXT.encode("utf-16")),
    "bzip2": bz2.compress(TEXT.encode()),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_files_as_people_save_them_read_as_the_clean_file(name):
    assert read_lines(io.BytesIO(VARIANTS[name])) == LINES


@pytest.mark.parametrize("name", VARIANTS)
def test_chunk_boundaries_change_nothing(name, monkeypatch):
    for module in (lines, decoding):
        monkeypatch.setattr(module, "CHUNK", 7)
    assert read_lines(io.BytesIO(VARIANTS[name])) == LINES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"fine\ncaf\xe9\n", "line 2.*--encoding"),
        (gzip.compress(TEXT.encode() * 99)[:-9], "cut short"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (b"fine\n" + b"x" * (MAX_LINE_CHARS + 1), "line 2: longer than the limit"),
    ],
    ids=["latin-1", "cut", "zip", "huge"],
)
def test_what_cannot_be_read_is_refused_with_its_line(content, message):
    with pytest.raises(InputError, match=message):
        read_lines(io.BytesIO(content))


def test_a_long_line_is_cut_at_sentences_then_words_then_pieces():
    parts = split_line(
        "Dr. No. Is it? aaaa bbbb cc dddddddddddddd 你好。再见", lambda text: [*text.replace(" ", "")], 8
    )
    assert " ".join(map("".join, parts)) == "Dr.No. Isit? aaaabbbb cc dddddddd dddddd 你好。 再见"

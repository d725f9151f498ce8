import bz2
import gzip
import io
import lzma
import os
import random
import unicodedata

import pytest

from aan_plugin import InputError
from aan_plugin.text import encodings, lines
from aan_plugin.text.cleaning import clean
from aan_plugin.text.lines import MAX_LINE_CHARS, LineReader, read_lines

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
    for module in (lines, encodings):
        monkeypatch.setattr(module, "CHUNK", 7)
    assert read_lines(io.BytesIO(VARIANTS[name])) == LINES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"fine\ncaf\xe9\n", "line 2.*--encoding"),
        (gzip.compress(TEXT.encode() * 99)[:-9], "cut short"),
        (lzma.compress(TEXT.encode() * 99)[:-9], "cut short"),
        (gzip.compress(b"fine\n")[:-8] + bytes(8), "damaged"),
        (lzma.compress(b"fine\n") + b"?" + lzma.compress(b"lost\n")[1:], "line 2.*damaged"),
        (bz2.compress(b"fine\n") + b"?" + bz2.compress(b"lost\n")[1:], "line 2.*damaged"),
        ("ok\nДа\n".encode("cp1251"), "line 2.*--encoding"),
        ("fine\n".encode("utf-16") + b"a\0" * 5000 + b"\0\xdc\n\0", "line 2.*not valid utf-16"),
        (b"one\rtwo\rcaf\xe9\r", "line 3.*--encoding"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (b"fine\n" + b"x" * (MAX_LINE_CHARS + 1), "line 2: longer than the limit"),
    ],
    ids=["latin-1", "cut", "cut xz", "checksum", "xz member", "bz2 member", "cp1251", "surrogate", "cr", "zip", "huge"],
)
def test_what_cannot_be_read_is_refused_with_its_line(content, message):
    with pytest.raises(InputError, match=message):
        read_lines(io.BytesIO(content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize(
    "text",
    ["Да\n", "Собака бежит.", "Достопримечательности закрыты.\n" * 300, "狗在海滩上跑。\n", "a😀😀😀\n" * 999],
    ids=["word", "no break", "russian", "chinese", "emoji"],
)
def test_any_script_reads_right_or_is_refused_until_its_encoding_is_named(text, encoding):
    content = text.encode(encoding)
    assert read_lines(io.BytesIO(content), encoding) == text.splitlines()
    try:
        assert read_lines(io.BytesIO(content)) == text.splitlines()
    except InputError as error:
        assert "--encoding" in str(error) and encoding.endswith(("-le", "-be")) and not text[0].isascii()


def test_a_named_encoding_gives_way_only_to_a_mark():
    for stored, named in (
        ("cp1252", "latin-1"),
        ("utf-8-sig", "latin-1"),
        ("utf-16", "cp1252"),
        ("utf-16-be", "utf-16"),
        ("utf-8-sig", "utf-16"),
        ("utf-32", "utf-16"),
    ):
        assert read_lines(io.BytesIO(TEXT.encode(stored)), named) == LINES


@pytest.mark.parametrize("named", [None, "latin-1"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_damage_after_a_mark_is_refused_and_not_read_in_another_encoding(encoding, named):
    half_an_emoji = "\ufeffA dog runs.\nIt smiles \ud83d\nThe end.\n".encode(encoding, "surrogatepass")
    with pytest.raises(InputError, match=r"line 2: .* not valid utf-16"):
        read_lines(io.BytesIO(half_an_emoji), named)


def test_compression_is_known_by_content_and_not_by_name(tmp_path):
    for name, content in (("plain.gz", TEXT.encode()), ("xz.gz", lzma.compress(TEXT.encode()))):
        (tmp_path / name).write_bytes(content)
        assert read_lines(tmp_path / name) == LINES


def test_a_pipes_line_is_ready_when_its_end_arrives_and_not_before():
    out, into = os.pipe()
    with open(out, "rb") as pipe, open(into, "wb", buffering=0) as writer, LineReader(pipe) as reader:
        assert not reader.ready()
        writer.write(b"a\nha")
        assert reader.ready()
        assert next(reader) == "a"
        assert not reader.ready()
        writer.write(b"lf\n")
        assert reader.ready()
        assert next(reader) == "half"


def test_a_pile_of_combining_marks_is_composed_as_unicode_says():
    draw = random.Random(0)
    for _ in range(50):
        text = draw.choice("aệ=") + "".join(draw.choices("\u0301\u0316\u0323\u0338\u0344\u0f73\u093e≠", k=80))
        assert clean(text) == unicodedata.normalize("NFC", text)

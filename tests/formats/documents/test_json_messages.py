"""A JSON message file keeps its keys, its layout, its variables and its metadata."""

import json
import random

import pytest

from aan_plugin.errors import InputError
from aan_plugin.formats.documents.json_messages import MAX_DEPTH, JsonMessages
from tests.formats.documents.scripted import FILES, HOSTILE, LINE_ENDS, saying, texts, translated, words


def in_capitals(text):
    return translated(JsonMessages(text, "en", "pt-BR"), str.upper)


def test_the_case_has_the_same_keys():
    assert in_capitals((FILES / "structured.json").read_text()) == (
        '{\n  "title": "WELCOME TO THE SHOP",\n  "button": "ADD TO BASKET",\n  "error": "THE CARD WAS DECLINED."\n}\n'
    )


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ('{"a":"x" , "a":["y",1.50,1e999,null]}', '{"a":"X" , "a":["Y",1.50,1e999,null]}'),
        ('{ // a "note"\r"a": "x" /* [ */}', '{ // a "note"\r"a": "X" /* [ */}'),
        (r'["caf\u00e9", " one\n\ntwo\t"]', r'["CAF\u00c9", " ONE\n\nTWO\t"]'),
        ('["{n, plural, one {# day} other {# days}}"]', '["{n, plural, one {# DAY} other {# DAYS}}"]'),
        ('["a {{- b, c}} d $t(e.f) g @:h.i"]', '["A {{- b, c}} D $t(e.f) G @:h.i"]'),
        ('["a car | {n} cars"]', '["A CAR | {n} CARS"]'),
        ('["https://example.com/a", "#ffaa00", "/help"]', '["https://example.com/a", "#ffaa00", "/help"]'),
        (
            '{"a": "x", "@a": {"description": "y"}, "@@locale": "en"}',
            '{"a": "X", "@a": {"description": "y"}, "@@locale": "pt_BR"}',
        ),
        (
            '{"a": {"message": "hi $user$", "description": "y", "placeholders": {"user": {"example": "z"}}}}',
            '{"a": {"message": "HI $user$", "description": "y", "placeholders": {"user": {"example": "z"}}}}',
        ),
        (
            '{"a": {"message": "x", "description": "y"}, "b": "z"}',
            '{"a": {"message": "X", "description": "Y"}, "b": "Z"}',
        ),
        ('[{"id": "x", "defaultMessage": "y"}]', '[{"id": "x", "defaultMessage": "Y"}]'),
    ],
)
def test_only_the_prose_changes(text, result):
    assert in_capitals(text) == result


def test_an_elision_does_not_quote_a_variable():
    assert translated(JsonMessages('["the {thing}"]', "en", "fr"), saying("l'")) == '["l’{thing}"]'


@pytest.mark.parametrize("output", HOSTILE)
def test_the_models_output_stays_text(output):
    result = json.loads(translated(JsonMessages('{"a": "Hello {user}", "b": 1}', "en", "de"), saying(output)))
    assert list(result) == ["a", "b"]
    assert [result["a"].count(sign) for sign in ("{user}", "{", "}", "<", "%s", "$t", "|")] == [1, 1, 1, 0, 0, 0, 0]


def random_value(draw, depth):
    kind = draw.randrange(5 if depth else 3)
    if kind == 0:
        return draw.choice([None, True, 1.5, 12, ""])
    if kind < 3:
        return draw.choice(["", " ", "\n"]) + words(draw) + draw.choice(["", ' "so"', " \\ ", "\t日本", " 😀"])
    items = [random_value(draw, depth - 1) for _ in range(draw.randrange(5))]
    return items if kind == 3 else {words(draw): item for item in items}


def raised(value):
    if isinstance(value, dict):
        return {key: raised(item) for key, item in value.items()}
    return list(map(raised, value)) if isinstance(value, list) else value.upper() if isinstance(value, str) else value


@pytest.mark.parametrize("seed", range(20))
def test_random_files_come_back_with_their_layout(seed):
    draw = random.Random(seed)
    value = [random_value(draw, 4) for _ in range(4)]
    style, line_end = {"indent": draw.choice([None, 2, "\t"]), "ensure_ascii": seed % 2}, draw.choice(LINE_ENDS)
    text = json.dumps(value, **style).replace("\n", line_end)
    assert translated(JsonMessages(text, "en", "de"), str) == text
    assert in_capitals(text) == json.dumps(raised(value), **style).replace("\n", line_end)


def test_nesting_is_read_up_to_the_limit():
    assert texts(JsonMessages("[" * MAX_DEPTH + '"deep"' + "]" * MAX_DEPTH, "en", "de")) == ["deep"]


@pytest.mark.parametrize(
    "rest",
    [
        '"b" "c"}',
        '"b": "c',
        '"b": 1}}',
        "/* no end",
        '"b":' + "[" * 9999,
        '"b": "' + "{a, select, x {" * 20 + "}}" * 20 + '"}',
    ],
    ids=range(6),
)
@pytest.mark.parametrize("line_end", LINE_ENDS)
def test_a_broken_file_is_refused_with_its_line(rest, line_end):
    with pytest.raises(InputError, match=r"^line 3: "):
        JsonMessages('{\n"a": 1,\n'.replace("\n", line_end) + rest, "en", "de")

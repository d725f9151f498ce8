"""Numbers are compared by value. The sentences are model-written."""

import random
from decimal import Decimal

import pytest
from babel.numbers import format_decimal

from aan_plugin.text.pipeline.currencies import invented_currencies
from aan_plugin.text.pipeline.numbers import compare_numbers
from aan_plugin.text.pipeline.renumbering import bare_in_notation, corrected, in_notation, plain_numbers

EN_DE = ("en", "de")


def mismatch(source, translation, langs=EN_DE):
    missing, invented = compare_numbers(source, translation, langs)
    return [source[n.start : n.end] for n in missing], [translation[n.start : n.end] for n in invented]


@pytest.mark.parametrize(
    ("source", "translation"),
    [
        ("No digits here.", "Keine Ziffern hier."),
        ("It lost 83,700,000,000 euros.", "Sie verlor 83.700.000.000 Euro."),
        ("It lost 83,700,000,000 euros.", "Sie verlor 83,7 Milliarden Euro."),
        ("It lost 83.7 billion euros.", "sie verlor 83,7 mrd. euro ."),
        ("10,000 people", "10 000 Menschen"),
        ("10,000 people", "10 @.@ 000 Menschen"),
        ("10,000 people", "zehntausend Menschen"),
        ("It rose 3.5 percent.", "Es stieg um 3,5 Prozent."),
        ("It rose 3.5%.", "es stieg um 3 , 5 % ."),
        ("a gap of .5 mm", "ein Spalt von 0,5 mm"),
        ("It costs $5.00.", "Es kostet 5 Dollar."),
        ("Version 3.5 is out.", "Version 3.5 ist da."),
        ("Python 3.11 is out.", "Python 3.11 ist da."),
        ("See section 3.5 and 1.2.3.", "Siehe Abschnitt 3.5 und 1.2.3."),
        ("See sections 3.5 and 3.6.", "Siehe Abschnitte 3.5 und 3.6."),
        ("3.5 Results", "3.5 Ergebnisse"),
        ("in the mid-1990's", "Mitte der 90er"),
        ("in the 1990s", "in den neunziger Jahren"),
        ("in the '80s", "in den 1980er Jahren"),
        ("in the sixties", "in den 60er Jahren"),
        ("in the sixties", "in den 1960er Jahren"),
        ("in the 1960s and 1970s", "in den 60er und 70er Jahren"),
        ("at 2 pm", "um 14 Uhr"),
        ("at 2 pm", "um 2 Uhr nachmittags"),
        ("at 2 pm", "um zwei Uhr am Nachmittag"),
        ("at 8 pm", "um 8 Uhr abends"),
        ("at 8 am", "um 8 Uhr"),
        ("at 12:30 a.m.", "um 12.30 Uhr nachts"),
        ("at 12 am", "um Mitternacht"),
        ("at 12 am", "um 24 Uhr"),
        ("Forty-seven died.", "Siebenundvierzig starben."),
        ("seventy-eight million", "78 Millionen"),
        ("twenty-four hours a day", "rund um die Uhr"),
        ("fifty miles", "achtzig Kilometer"),
        ("two or three hundred", "zwei- oder dreihundert"),
        ("in her 40s", "Mitte 40"),
        ("a 30s delay", "30 Sekunden Verzug"),
        ("at 2:30 p.m.", "um 14.30 Uhr"),
        ("at 10.30", "um 10:30 Uhr"),
        ("at 9:00", "um 9 Uhr"),
        ("from 2 to 5 pm", "von 14 bis 17 Uhr"),
        ("12 men", "zwölf Männer"),
        ("twelve men", "12 Männer"),
        ("two hundred and forty-five men", "245 Männer"),
        ("245 men", "zweihundertfünfundvierzig Männer"),
        ("the 3rd time", "das dritte Mal"),
        ("the twenty-first century", "das 21. Jahrhundert"),
        ("World War II", "der 2. Weltkrieg"),
        ("on March 5, 2013", "am 05.03.2013"),
        ("on 3/5/2013", "am 5. März 2013"),
        ("on 2013-03-05", "am 5.3.2013"),
        ("in 2012-13", "2012/2013"),
        ("They won 2-1.", "Sie gewannen 2:1."),
        ("$5m and £3bn", "5 Millionen Dollar und 3 Mrd. Pfund"),
        ("10k users", "10.000 Nutzer"),
        ("a 5m wall", "eine 5 m hohe Mauer"),
        ("5 to 6 million", "5 Millionen bis 6 Millionen"),
        ("half a million", "500.000"),
        ("two and a half years", "2,5 Jahre"),
        ("1.5 hours", "anderthalb Stunden"),
        ("2 1/2 cups", "2,5 Tassen"),
        ("½ cup", "1/2 Tasse"),
        ("It is -5 outside.", "Draußen sind es minus 5."),
        ("It is minus three outside.", "Draußen sind es -3."),
        ("pages 5-10", "Seiten 5 bis 10"),
        ("5 millionaires", "5 Millionäre"),
        ("1920×1080 pixels of CO2", "1920 x 1080 Pixel CO₂"),
        ("1,000 feet", "300 Meter"),
        ("in 3:51.943", "in 3:51,943"),
        ("He gave the 1,000 200 each.", "Er gab den 1.000 200 pro Kopf."),
        ("50 m2", "50 Quadratmeter"),
    ],
)
def test_a_correct_form_passes(source, translation):
    assert mismatch(source, translation) == ([], [])


@pytest.mark.parametrize(
    ("source", "translation", "langs"),
    [
        ("125,000 people", "12.5万人", ("en", "zh")),
        ("120 million yen", "1億2000万円", ("en", "jpn_Jpan")),
        ("25 people", "二十五个人", ("en", "zh")),
        ("2,500 people", "٢٬٥٠٠ شخص", ("en", "ar")),
        ("2,500,000 people", "25,00,000 लोग", ("en", "hi")),
        ("2.5 million people", "25 लाख लोग", ("en", "hi")),
        ("3 billion", "3 mil millones", ("en", "es")),
        ("1.2 billion at 2:30 pm", "1,2 milliard à 14 h 30", ("en_XX", "fr_XX")),
        ("1,234.5", "1.234,5", ("eng_Latn", "pt-BR")),
        ("um 20 Uhr", "at 8 p.m.", ("de_DE", "en")),
        ("1,234.5", "1.234,5", ("", "src")),
        ("1,234.5", "1,234.5", ("en", "qqq")),
        ("2 men", "amadoda amabini", ("en", "xh")),
        ("3 million in 2 days", "3 zork in blib dags", ("en", "qqq")),
    ],
)
def test_a_correct_form_passes_in_other_languages(source, translation, langs):
    assert mismatch(source, translation, langs) == ([], [])


@pytest.mark.parametrize(
    ("source", "translation", "right"),
    [
        ("It lost 83,700,000,000 euros.", "Sie verlor 83.700.000 Euro.", "Sie verlor 83.700.000.000 Euro."),
        ("It lost 83,700,000,000 euros.", "Sie verlor 8,3 Milliarden Euro.", "Sie verlor 83,7 Milliarden Euro."),
        ("It lost 2,130,000 euros.", "Sie verlor 2,130,000 Euro.", "Sie verlor 2.130.000 Euro."),
        ("1,400 years", "1,400 Jahre", "1.400 Jahre"),
        ("1.400 grams", "1.400 Gramm", "1,400 Gramm"),
        ("About 3.5 percent", "Etwa 3.5 Prozent", "Etwa 3,5 Prozent"),
        ("The value is 3.5.", "Der Wert ist 3.5.", "Der Wert ist 3,5."),
        ("About 3.5 of them", "Etwa 3.5 davon", "Etwa 3,5 davon"),
        ("See section 3.5.", "Siehe Abschnitt 3,5.", "Siehe Abschnitt 3.5."),
        ("Use Python 3.11 now.", "Nutze Python 3,11.", "Nutze Python 3.11."),
        ("Get 1.2.3 now.", "Hol 1.3.2.", "Hol 1.2.3."),
        ("1.2 billion euros", "1,2 Millionen Euro", "1.200.000.000 Euro"),
        ("1.2 billion euros", "1,2 Bio. Euro", "1.200.000.000 Euro"),
        ("It costs $5m.", "Es kostet 5 Dollar.", "Es kostet 5.000.000 Dollar."),
        ("in the 1990's", "in den 70er Jahren", "in den 1990er Jahren"),
        ("in the 1990's", "in den 1970ern", "in den 1990ern"),
        ("It is -5 outside.", "Es sind 5 Grad.", "Es sind -5 Grad."),
        ("It is 5 outside.", "Es sind -5 Grad.", "Es sind 5 Grad."),
        ("at 11:30 p.m.", "um 13:30 Uhr", "um 23:30 Uhr"),
        ("at 3:15am", "um 15:15 Uhr", "um 3:15 Uhr"),
        ("58,420,000 euros", "58.420 000 Euro", "58.420.000 Euro"),
        ("70,500,000 euros", "70 500.000 Euro", "70.500.000 Euro"),
        ("at 12:30 a.m.", "um 12.30 Uhr", "um 0:30 Uhr"),
        ("at 12 am", "um 12 Uhr", "um 0 Uhr"),
        ("at 8 pm", "um 8 Uhr", "um 20 Uhr"),
        ("forty-seven books", "27 Bücher", "47 Bücher"),
        ("the .5 mark", "die.5-Marke", "die 0,5-Marke"),
        ("at 2 a.m.", "um 14 Uhr", "um 2 Uhr"),
        ("5 cats and 7 dogs", "5 Katzen und 5 Hunde", "5 Katzen und 7 Hunde"),
        ("In 1980, 45 came.", "1990 kamen 54.", "1980 kamen 45."),
        ("2,130,000 or 4,500,000", "450.000 oder 213.000", "4.500.000 oder 2.130.000"),
    ],
)
def test_a_wrong_number_is_found_and_replaced(source, translation, right):
    missing, invented = mismatch(source, translation)
    assert len(missing) == len(invented) > 0
    assert corrected(source, translation, EN_DE) == right


@pytest.mark.parametrize(
    ("source", "translation", "missing", "invented"),
    [
        ("He left at 26.", "Er ging.", ["26"], []),
        ("20 men and 20 women", "20 Männer und Frauen", ["20"], []),
        ("Forty-seven died.", "Siebzig starben.", ["Forty-seven"], []),
        ("eighty-three", "achtunddreißig", ["eighty-three"], []),
        ("seventy-eight million", "siebzig Millionen", ["seventy-eight million"], []),
        ("twelve men", "13 Männer", [], ["13"]),
        ("6 men", "sechzig Männer", ["6"], []),
        ("1,000 feet", "700 Meter", ["1,000"], ["700"]),
        ("in the 1990's", "in den 70er Jahren.1990", [], ["70"]),
        ("12 or 34", "56 oder 78", ["12", "34"], ["56", "78"]),
        ("in 1980", "zu 45 Prozent", ["1980"], ["45"]),
        ("They won 2-1.", "Sie gewannen 3:1.", ["2"], ["3:1"]),
    ],
)
def test_no_correction_is_guessed(source, translation, missing, invented):
    assert mismatch(source, translation) == (missing, invented)
    assert corrected(source, translation, EN_DE) is None


@pytest.mark.parametrize(
    ("text", "langs", "expected"),
    [
        ("83,700,000,000", EN_DE, "83.700.000.000"),
        ("¥30,000 or -3.50", EN_DE, "¥30.000 or -3,50"),
        ("3.5", EN_DE, "3,5"),
        ("thirty thousand", EN_DE, "30.000"),
        ("12,345,678,901,234,567,890,123,456,789.01", EN_DE, "12.345.678.901.234.567.890.123.456.789,01"),
        ("2.500.000,5", ("de", "hi"), "25,00,000.5"),
        ("2 500,5", ("fr", "en"), "2,500.5"),
        ("am 3.5.2013 unter 192.168.100.200", ("de", "en"), "am 3.5.2013 unter 192.168.100.200"),
        ("1,234.5", ("en", "src"), "1,234.5"),
    ],
)
def test_amounts_take_the_targets_notation(text, langs, expected):
    assert in_notation(text, langs) == expected


@pytest.mark.parametrize(
    "text",
    [
        "in 2013",
        "1.2.3",
        "v3.5",
        "Python 3.11",
        "10.0.0.1",
        "2.30 pm",
        "14:30",
        "+1 555 123 456",
        "id 12345678",
        "1,2,3",
    ],
)
def test_what_is_no_amount_keeps_its_notation(text):
    assert in_notation(text, EN_DE) == text


@pytest.mark.parametrize("lang", ["de", "fr", "hi", "ru", "zh", "pt_BR"])
def test_any_amount_is_rewritten_as_babel_writes_it_and_a_tenth_of_it_is_wrong(lang):
    rng = random.Random(0)
    for _ in range(100):
        value = Decimal(rng.randrange(1, 10 ** rng.randrange(2, 15))) / rng.choice([1, 100])
        source, right = (f"= {format_decimal(value, locale=locale)}" for locale in ("en", lang))
        wrong = f"= {format_decimal(value / 10, locale=lang)}"
        assert in_notation(source, ("en", lang)) == right
        assert mismatch(source, right, ("en", lang)) == ([], [])
        assert all(mismatch(source, wrong, ("en", lang)))


def test_odd_text_agrees_with_itself_and_raises_nothing():
    rng = random.Random(0)
    pieces = [*"0123456789..,,:/-  ½٣$€hİſK\x01", "000", " million", " pm", "'s", "万", " half ", " Mio. ", " Euro"]
    for _ in range(1500):
        text, other = ("".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(2))
        lang = rng.choice(["en", "de", "zh", ""])
        assert mismatch(text, text, (lang, lang)) == ([], [])
        assert invented_currencies(text, text, (lang, lang)) == []
        result = corrected(text, other, ("en", lang))
        assert result is None or mismatch(text, result, ("en", lang)) == ([], [])


def test_very_long_numbers_and_very_many_are_compared():
    digits = "7" * 100_000
    assert mismatch(digits, digits) == ([], [])
    assert mismatch(digits, digits + "1") == ([digits], [digits + "1"])
    many = [str(number) for number in range(5000)]
    assert mismatch("; ".join(many), "; ".join(reversed(many[:-1]))) == (["4999"], [])


@pytest.mark.parametrize(
    ("text", "lang", "expected"),
    [
        ("in the mid-1990's", "en", "in the mid-1990s"),
        ("$5m and £3bn", "eng_Latn", "$5 million and £3 billion"),
        ("from 9am to 11:30 p.m. on Monday", "en", "from 9:00 to 23:30 on Monday"),
        ("It ends at 11:30 p.m.", "en", "It ends at 23:30."),
        ("a 5m wall in 2013's storm", "en", "a 5m wall in 2013's storm"),
        ("from 2 to 5 pm", "en", "from 14:00 to 17:00"),
        ("Forty-seven of seventy-eight million", "en", "47 of 78 million"),
        ("twelve in nineteen eighty-four", "en", "twelve in nineteen eighty-four"),
        ("twenty to thirty thousand", "en", "twenty to thirty thousand"),
        ("the twenty-first of half a million", "en", "the twenty-first of half a million"),
        ("the .5 mark", "en", "the 0.5 mark"),
        ("$5m", "de", "$5m"),
    ],
)
def test_plain_numbers(text, lang, expected):
    assert plain_numbers(text, lang) == expected


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("The price is 47.", "Der Preis beträgt 47 Euro.", ["Euro"]),
        ("The price is $5.", "Der Preis beträgt 5 Euro.", ["Euro"]),
        ("The price is ₹500.", "Der Preis beträgt ₹500 €.", ["€"]),
        ("It costs 2 million in Europe.", "Es kostet in Europa 2 Mio. US-Dollar.", ["US-Dollar"]),
        ("It costs 20.", "Es kostet EUR 20.", ["EUR"]),
        ("$5 million and £3 billion", "5 Millionen Dollar und 3 Milliarden Dollar", ["Dollar"]),
        ("The price is $5.", "Der Preis beträgt 5 US-Dollar.", []),
        ("The price is $5.", "der preis beträgt 5 usd .", []),
        ("The price is ₹500 or ¥30.", "Der Preis beträgt 500 Rupien oder 30 Yen.", []),
        ("It weighs 5 lbs.", "Es wiegt 5 Pfund.", []),
        ("five euros", "5 €", []),
        ("In 2012 France and 27 Europeans won.", "Als 2012 Frankreich und 27 Europäer gewannen.", []),
    ],
)
def test_invented_currencies(source, translation, expected):
    assert [translation[start:end] for start, end in invented_currencies(source, translation, EN_DE)] == expected


@pytest.mark.parametrize(
    ("source", "lang"), [("50 punnan vahinko", "fi"), ("za 50 liber", "cs"), ("50英镑", "zh"), ("50 zork", "qqq")]
)
def test_a_currency_in_the_sources_own_words_is_not_invented(source, lang):
    assert invented_currencies(source, "It is £50.", (lang, "en")) == []


@pytest.mark.parametrize(
    ("source", "lang", "right", "wrong"),
    [
        ("seventy-one", "fr", "soixante et onze", "soixante-dix"),
        ("forty-seven", "ro", "patruzeci şi şapte", "patruzeci"),
        ("forty-seven", "es", "cuarenta y siete", "setenta y cuatro"),
        ("at 8 pm", "fr", "à 8 heures du soir", "à 8 heures du matin"),
        ("in the 2010s", "fr", "dans les années 2010", "en 2010"),
        ("in her 40s", "ro", "la 40 și ceva de ani", "la 40 de ani"),
    ],
)
def test_words_times_and_decades_in_other_languages(source, lang, right, wrong):
    assert mismatch(source, right, ("en", lang)) == ([], [])
    assert any(mismatch(source, wrong, ("en", lang)))


def test_a_german_year_becomes_its_decade():
    assert corrected("In the 2010s", "In den Jahren 2010", EN_DE) == "In den 2010er Jahren"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3.10", "3.10"),
        ("1,250", "1.250"),
        ("1.250", "1,250"),
        ("$3.10", "$3,10"),
        ("3.5 %", "3,5 %"),
        ("-3.5", "-3,5"),
    ],
)
def test_a_bare_number_is_rewritten_unless_it_may_be_a_version(text, expected):
    assert bare_in_notation(text, EN_DE) == expected

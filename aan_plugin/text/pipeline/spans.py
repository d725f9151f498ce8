"""Finds the stretches of prose that must come through a translation unchanged, and masks each with one character.

Every repeat in a pattern is bounded, or cannot start again inside what it has passed, so the search takes linear time.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby

from aan_plugin.text.pipeline.masks import BREAK, CLOSER, OPENER, WORD, Masked, Span
from aan_plugin.text.pipeline.tags import MEASURE, find_tags, spell_entities
from aan_plugin.text.reserved import RESERVED

NOT_TEXT = f"{RESERVED[0]}-{RESERVED[-1]}\ufffd"
"""A character class: the reserved symbols, and what broken byte pieces become. A model's own are deleted."""

QUANTITY = "47"
"""What a span that stands for an unknown quantity reads as: a number that is plural, and that no model spells out."""

_MASKS = r"\x01-\x04"
_CJK = r"\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af\uff00-\uffef"
_ALNUM = rf"[^\W{_CJK}]"  # what makes one token with its neighbours: Chinese text touches a span without joining it
_TOKEN_START = r"(?<![0-9A-Za-z_\xc0-\u052f./\\-])"
_TOKEN_END = r"(?![0-9A-Za-z_\xc0-\u052f])"


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_FUNCTION_WORD = _any_of(
    "a about an and are as at be but by can does for from has if in into is it like not of on or that the then this to "
    "using via was when will with without you your an auf bei das dem den der die ein eine für ist mit oder ohne und "
    "von zu à avec de du et la le ou par pour sur con el en para por y"
)

# Addresses
_IN_URL = rf"""[^\s{_MASKS}<>"`()\[\]“”„«»\U0001f000-\U0001faff\u2600-\u27bf\u3000-\u303f\uff00-\uffef]"""
_URL_TAIL = rf"""(?:(?!(?<=[A-Za-z0-9])[{_CJK}]){_IN_URL}|\({_IN_URL}{{0,200}}\)|\[{_IN_URL}{{0,200}}\])"""
_URL_END = r"(?<![.,;:!?'’‘…*])"
_HOST = r"(?:[a-z0-9][a-z0-9-]{0,62}\.){1,8}"
_URL = (
    rf"(?<![A-Za-z0-9])(?:(?:[A-Za-z][A-Za-z0-9+]{{1,15}}://|mailto:|(?i:www)\.(?=\w)){_URL_TAIL}+{_URL_END}"
    rf"|(?<![.@-]){_HOST}(?:com|org|net|edu|gov|io|[a-z]{{2}}(?=/\w))(?![\w@-]|\.\w)(?:/{_URL_TAIL}*{_URL_END})?)"
)
_MAIL = rf"(?<!{_ALNUM}){_ALNUM}(?:{_ALNUM}|[.+'%-]){{0,63}}@(?:(?:{_ALNUM}|-){{1,63}}\.){{1,8}}[A-Za-z]{{2,24}}"

# Variables
_IN_BRACES = rf"[^{{}}{_MASKS}]"
_BRACED = (
    rf"\$?\{{\{{\{{?{_IN_BRACES}{{1,200}}\}}\}}\}}?|\{{%{_IN_BRACES}{{1,200}}%\}}"
    rf"|[$%#]?\{{(?:[^\s{{}}{_MASKS}]{{0,100}}|\s[\w.]{{1,100}}\s)\}}"
    rf"|\{{\s?\w{{1,60}}\s?,\s?(?:number|date|time|spellout|ordinal|duration){_IN_BRACES}{{0,60}}\}}"
)
_PRINTF_ARGUMENT = r"(?:\d{1,2}\$|\(\w{1,60}\))"
_PRINTF = (
    rf"(?<![\d%])%{_PRINTF_ARGUMENT}?[-+#0]?(?:\d{{0,3}}|\*)(?:\.(?:\d{{1,2}}|\*))?(?:ll?|hh?|z)?[sdifuxXgec@rmnpoqv]"
    rf"(?![A-Za-z])|(?<![\d%])%[sd]|%{_PRINTF_ARGUMENT}[sd]|(?<=\d)%[sd](?=%[sd])|%[A-Z][A-Za-z_]{{1,40}}%"
    r"|(?<![\d%])%(?:\d{0,3}\.\d{1,2}f|0\dd)"
)
_NUMBERED = r"(?<![\d%])%L?[1-9]\d?(?![\d$]|[.,]\d)"
_SHELL_VARIABLE = r"(?<![A-Za-z0-9$])\$(?:(?!US\b)[A-Za-z_][A-Za-z0-9_]{0,60}\$?|\([\w -]{1,60}\))"
_PLACEHOLDER = f"{_BRACED}|{_PRINTF}|{_NUMBERED}|{_SHELL_VARIABLE}"
_ARGUMENT = r"(?<![\w$])\$\d(?!\w|[.,]\d|[ -](?:[mb]illion|trillion|bn)\b)"  # $1, unless it is money
_MONEY = (
    r"(?i)\$\d[\d.,]\d|\$\d\d|\b(?:bills?|buy|cents?|charge[ds]?|coins?|costs?|dollars?|donate|each|earns?|fees?|just"
    r"|only|paid|pays?|per|prices?|save|sells?|sold|spen[dt]|than|worth)\b|\$\d an? "
)
_COUNTS = (
    r"%(?:\d+\$|\(\w+\))?[-+#0-9.*]*(?:ll?|z)?[difun]|%L\d|\{\w*(?::[\d.,]*[dfn]|, ?number[^}]*)\}"
    r"|(?:[$%#]?\{+ ?|%\(|\$)(?i:n|num(?:_\w*)?|cnt|max|min|(?:\w*[_.])?(?:count|counter|total|amount|number|size"
    r"|length|width|height|quantity|percent|days|hours|minutes|seconds)|(?-i:\w+Count))\b"
)
# These mostly wrap a link's text or end a plural, so a whole word that touches one is prose.
_TOUCHES_PROSE = r"%(?:\d\$)?[s@]$|%\d|\{[\ds]?\}|\{%|(?i:.*(?:link|start|begin|end|open|close|bold|plural))"

# Paths and code
_NAME = rf"(?:{_ALNUM}|[.+~$@%*-])"
_PATH_END = r"(?<![.-])"
_EXTENSION = _any_of(
    "7z apk avi bak bat bin bmp bz2 c cc cfg conf cpp crt cs css csv dat db deb dll dmg docx? env epub exe gif go gz h "
    "hpp html? ico ini ipynb iso jar java jpe?g js json jsonl jsx key lock log md mkv mo mov mp[34] msi od[pst] pdf "
    "pem php png pot? pptx? ps1 py pyc rar rb rpm rs rst rtf sh so sql svg sys tar tex tgz tmp toml tsv tsx? txt "
    "wav webp whl xlsx? xml xz ya?ml zip CSV DLL DOCX? EXE JPE?G PDF PNG TXT ZIP"
)
_FOLDER = rf"{_NAME}{{1,80}}(?:(?: (?:and )?[A-Z(](?:{_NAME}|\)){{1,40}}){{1,4}}| {_NAME}{{1,40}})?"
_WINDOWS_ROOT = r"""(?:[A-Za-z]:|\\|%\w{2,40}%|(?<![^\s("'“])(?:\.\.?|~))\\{1,2}(?![nrt](?![a-z0-9_.]))"""
_WINDOWS_PATH = (
    rf"""(?<=["“']){_WINDOWS_ROOT}[^"”'<>:|?{_MASKS}]{{1,260}}(?=["”'](?!\w))"""
    rf"|{_TOKEN_START}{_WINDOWS_ROOT}(?:{_FOLDER}\\{{1,2}}){{0,40}}"
    rf"(?:Program Files(?: \(x86\))?|My Pipelines|{_ALNUM}{{1,40}}(?: [A-Z\d]{_ALNUM}{{0,40}}){{1,3}}\.{_EXTENSION}\b"
    rf"|{_NAME}{{1,200}}{_PATH_END})?"
    rf"|{_TOKEN_START}{_ALNUM}{{2,80}}(?=\\[^\Wnrt]|(?:\\[a-z][\w-]{{0,80}}){{1,9}}\.{_EXTENSION}\b)"
    rf"(?:\\{_NAME}{{1,80}}){{1,40}}{_PATH_END}"
)
_UNIX_NAME = rf"(?:{_NAME}|\\ )"
_UNIX_PATH = (
    rf"{_TOKEN_START}(?<![<)\]}}%*{WORD}{CLOSER}])(?:~\w{{0,32}}|\.\.?|[A-Z]:)?/(?=[A-Za-z_.])"
    rf"(?:{_UNIX_NAME}{{1,200}}/|Application Support/){{0,40}}(?:{_UNIX_NAME}{{1,200}}{_PATH_END}|(?<=\w/))"
)
_KNOWN_FOLDER = r"(?:\.\w{2,40}|src|usr|etc|bin|lib|docs|tests|dist|node_modules|refs|origin)"
_RELATIVE_PATH = (
    rf"{_TOKEN_START}(?:(?:{_NAME}{{1,80}}/){{1,40}}(?:{_NAME}{{0,80}}\.{_EXTENSION}{_TOKEN_END}|(?<=[a-z]/)(?<!\s./)"
    rf"(?=[.,]?(?:\s|$)))|{_KNOWN_FOLDER}(?:/{_NAME}{{1,80}}){{1,40}}{_PATH_END}"
    r"|[A-Z][A-Za-z]{2,30}/\d{1,3}(?:\.\d{1,4}){1,3}\b"  # a protocol and its version
    r"|(?:application|image|multipart|text)/(?:[a-z]{1,20}[.+-][\w.+-]{0,60}\w|json|xml|html|plain|css|csv|pdf|png)\b)"
)
_FILE_NAME = (
    rf"{_TOKEN_START}(?:(?:{_ALNUM}|[*-]){{1,80}}(?:\.[\w-]{{1,40}}){{0,5}}\.{_EXTENSION}(?!\.\w|(?<=\b\w\.\w)\.)"
    rf"|(?<![^\s(\"'“‘])\.(?:{_EXTENSION}|git[a-z]*|[a-z]{{2,20}}rc|htaccess|profile|config|ssh)){_TOKEN_END}"
)
_WORD_IN_CODE = r"[A-Za-z_][A-Za-z0-9_]{0,80}"
_ARGUMENTS = rf"\((?!e?s\))[^()\s{_MASKS}]{{0,60}}(?:, [^()\s{_MASKS}]{{1,40}}){{0,6}}\)"
_LOOKS_LIKE_CODE = (
    r"(?![A-Z][a-z]{1,40}_in(?:nen)?\b)"  # German's gender gap
    r"(?=[A-Za-z0-9.]{1,80}_[A-Za-z0-9_]{0,80}[A-Za-z0-9]|__\w{1,60}__|_\w{1,60}_[A-Za-z]"  # snake_case
    r"|(?:\w{2,40}\.){0,5}[a-z]{2,40}[A-Z][a-z]"  # camelCase
    r"|[a-z]{2,40}\.[a-z]{2,40}\.[a-z]{2}|[\w.]{1,80}\(\)|\w{1,40}::\w|\w{1,40}\.\w{1,40}\(\w"
    r"|\w{1,40}\((?:\"|\w{1,40}, \w)"
    r"|[a-z]\([a-z\d]\)|[A-Za-z]\w{0,40}=[\w/-]|[A-Z]\w{1,40}<[A-Z]\w{0,40}>(?![^<]{0,200}</))"
)
_IDENTIFIER = (
    rf"{_TOKEN_START}{_LOOKS_LIKE_CODE}{_WORD_IN_CODE}(?:(?:\.(?![A-Z][a-z]*\s)|::|->){_WORD_IN_CODE}){{0,10}}"
    rf"(?:{_ARGUMENTS}|\[\w{{0,20}}\]|=-?[\w/]{{1,80}}|(?<![a-z_]{{20}})<[A-Z]\w{{0,40}}>)?{_TOKEN_END}"
)
_BACKTICKED = rf"(?<![A-Za-z0-9`])(?P<ticks>`{{1,3}})(?! )[^`{_MASKS}]{{1,300}}(?<! )(?P=ticks)(?![A-Za-z0-9`])"
_DOTTED = (  # .NET, !important
    r"""(?<![^\s("'“‘])(?:\.(?:[A-Z]{2,20}|Net|[a-z]{2,40}(?:[.-][a-z]{2,40}){0,4})|![a-z]{2,40})"""
    rf"{_TOKEN_END}"
)
_FIELD = r"(?:YYYY|yyyy|YY|yy|MM|mm|DD|dd|HH|hh|SS|ss|TZ|u{3,6}|f{3,6}|S{3,6})"
_OPTIONAL_FIELDS = rf"(?:\[[-:. ]?{_FIELD}(?:[-:.]{_FIELD}){{0,3}}){{1,4}}\]{{1,4}}"
_DATE_FORMAT = (
    rf"{_TOKEN_START}{_FIELD}(?:[-/:.T]{_FIELD}| (?=HH|hh){_FIELD}|{_OPTIONAL_FIELDS}){{1,12}}{_TOKEN_END}"
    rf"|(?=\[[:.]){_OPTIONAL_FIELDS}"
)
_ACCELERATOR = r"""(?<![^\s("'“‘])&(?!(?:amp|nbsp|lt|gt|quot)\b)(?=[^\W\d_]{2,40}(?![\w;=]))"""  # &Open

# Commands
_VALUE = rf"""(?:"[^"{_MASKS}]{{0,200}}"|<[\w -]{{1,40}}>|[^\s<>()\[\]"'“”„‘’{_MASKS}{_CJK}]{{1,200}}(?<![.,;:!?]))"""
_AFTER_OPTION = rf"(?:={_VALUE}|\[=[\w<>-]{{1,40}}\])?{_TOKEN_END}"
_LONG_OPTION = r"--(?:\[no-\])?[A-Za-z][A-Za-z0-9_]{0,40}(?:-[A-Za-z0-9]{1,40}){0,8}"
_SHORT_OPTION = r"-(?:[A-Za-z]\d?|(?:(?![aeiouyAEIOUY])[A-Za-z]){2,6}|la|al|aux|[a-z]{2,20}(?= flag| option))"
_OPTION = rf"""(?<![^\s(\["'“‘„|/{_MASKS}{_CJK}])(?:{_LONG_OPTION}|{_SHORT_OPTION}(?!['’]\w|-)){_AFTER_OPTION}"""
_ANY_OPTION = rf"(?:{_LONG_OPTION}|-[A-Za-z][A-Za-z0-9]{{0,12}}|-9){_AFTER_OPTION}"
_TOOL = _any_of("apt apt-get brew cargo conda docker dnf git helm kubectl npm pip3? systemctl yarn")
_SUBCOMMAND = _any_of(
    "add am apply branch build checkout cherry-pick clone commit config diff exec fetch init install log merge pull "
    "push rebase remove reset restart run start stash status stop test uninstall update upgrade"
)
_PROGRAM = _any_of(
    "awk bash chmod chown cmake cp curl ffmpeg gcc gpg grep java ln ls mkdir mv npx openssl ps pytest python3? rm "
    rf"rsync scp sed ssh tar wget [\w./]{{1,40}}\.(?:py|sh) {_TOOL}"
)
_PROGRAM_OR_WORD = _any_of("cat cut diff find head kill make mount node ping sort tail touch zip")
_OPERAND = rf" (?!{_FUNCTION_WORD}\b)[a-z][\w.-]{{0,40}}(?<!\.)"
_CODE_OPERAND = rf" (?:(?=[\w.-]{{0,40}}[/~*=_]|[\w-]{{1,40}}\.\w){_VALUE}|<[\w-]{{1,40}}>|\"[^\"{_MASKS}]{{1,200}}\")"
_AFTER_RUN = r"(?:(?<=\b[Rr]un )|(?<=\b[Rr]un [\"'`“‘])|(?<=\b[Rr]unning )|(?<=\b[Ee]xecute )|(?<=^\$ ))"
_COMMAND = (
    rf"{_TOKEN_START}(?:sudo )?(?:(?:{_PROGRAM}(?:{_OPERAND}){{0,3}}|{_PROGRAM_OR_WORD}"
    rf"|{_AFTER_RUN}(?!{_FUNCTION_WORD}\b|again\b)[a-z][\w-]{{0,40}}(?:{_OPERAND})?) {_ANY_OPTION}"
    rf"|{_TOOL} {_SUBCOMMAND}{_TOKEN_END})(?:(?:{_OPERAND})? {_ANY_OPTION}|{_CODE_OPERAND}){{0,20}}"
)

# Brackets
_ANGLED = (
    r"(?<![A-Za-z0-9<])<(?!(?:s|pad|unk)>)(?P<name>[A-Za-z][\w.|-]{0,40})(?: [A-Za-z][\w-]{0,20}){0,3}>(?:\.\.\.)?"
)
_ELEMENT = _any_of(
    "a abbr article aside audio b blockquote body br button center code dd del div dl dt em figure font footer form "
    "h[1-6] head header hr html i iframe img input ins kbd li link mark meta nav ol option p pre q script section "
    "select small span strike strong style sub sup table tbody td textarea th thead title tr tt u ul video wbr"
)
_REFERENCE = r"\[\^?\d{1,4}(?:(?:, ?|[-–])\d{1,4}){0,20}\]"
_LINK_END = (  # of a Markdown link
    rf"\]\((?=[\w-]{{0,80}}[:/#.]){_IN_URL}{{1,500}}(?:\({_IN_URL}{{0,200}}\){_IN_URL}{{0,200}})?"
    rf"""(?: "[^"{_MASKS}]{{0,200}}")?\)"""
)
_LINK_START = rf"(?:(?<!\w)!)?\[(?=[^\[\]]{{1,200}}{_LINK_END})"
_BRACKETED = (
    r"\[\[[\w.:-]{1,60}\]\]|\[(?:[A-Z][A-Z0-9_|=. -]{0,60}|(?=[\w.-]{0,40}[\d_|=])[A-Za-z0-9_.|=-]{2,60}"
    rf"|(?:--?[A-Za-z]|<\w)[^\[\]{_MASKS}]{{0,80}}|[Yy]/[Nn]|options?|args?|flags|files?|path|\w{{1,20}} ?\.\.\.)\]"
    r"(?!(?<=\[.\])[a-z])(?:\.\.\.)?"  # [T]he is a quotation's changed capital
)

# Superscripts, subscripts and trade marks
_RAISED = "⁰¹²³⁴-⁾ⁿⁱ"
_SMALL = f"{_RAISED}₀-ₜ™℠®"
_BASE = rf"[^\W_{_CJK}{_SMALL}]"
_PART = rf"(?:{_BASE}|(?<=\d)[.,](?=\d)|(?<=\w)[/·×=+&-](?={_BASE})|(?<=\d) [×x] (?=10[{_RAISED}]))"
_SCRIPTED = (
    rf"(?<!{_BASE})(?:(?<![\d.,] )(?<![.,])\d{{1,12}} (?=(?:[a-zµ]{{1,2}}/)?(?:[kcdmµ]?m|ft|in|yd|mi|s)[²³⁻]))?"
    rf"(?:[A-Z][a-z]?\((?={_BASE}{{1,8}}\)[₀-₉]){_BASE}+\)|{_PART}{{1,60}})(?!®\ufe0f)[{_SMALL}]"
    rf"(?:[{_SMALL}]|{_BASE}|[/·+=](?={_BASE})){{0,60}}|(?<![^\s(])[{_RAISED}]{{1,3}}[A-Z][a-z]?{_TOKEN_END}"
)
_FOOTNOTE = rf"(?!®\ufe0f)[{_SMALL}]{{1,20}}(?:,[{_RAISED}]{{1,3}}){{0,9}}"
_FOOTNOTED_WORD = rf"(?!(?:sin|cos|tan|log)[²³])((?:{_BASE}+-)*[^\W\d_{_SMALL}]{{3,}}|it|is|so|up|us)[⁰¹²³⁴-⁹⁽⁾]+"

# Social media
_IN_HASHTAG = r"[\w\u0300-\u036f\u0900-\u0dff]"
_HANDLE = rf"(?<![A-Za-z0-9_@])@(?!\d+\b){_ALNUM}{{1,60}}(?:[.@/-](?!based\b|[A-Z][a-z]*\s){_ALNUM}{{1,60}}){{0,5}}"
_HASHTAG = rf"(?<![A-Za-z0-9_&#])(?:#(?!\d{{1,3}}(?:st|nd|rd|th)?\b){_IN_HASHTAG}{{1,140}}){{1,20}}"
_EMOJI_CODE = r"(?<!\d):(?:[a-z][a-z0-9_+-]{0,60}|[+-]1|100|\d[a-z0-9]{1,9}_[a-z_]{1,40}):(?![A-Za-z0-9/])"
_TAKES_AN_OBJECT = rf"(?i)\b(?:{_FUNCTION_WORD}|ask|called|contact|follow|hashtag|join|tag|type|use)\s$"
_OPENS_A_REPLY = _any_of(
    "good great happy hello hey hi how i no ok please sorry thank thanks that the we what why yes you"
)
_PICTURE = (
    r"[\U0001f000-\U0001faff\u2600-\u27bf\u231a\u231b\u23e9-\u23fa\u2b1b\u2b1c\u2b50\u2b55]"
    rf"|[\xa9\xae\u203c-\u3299](?=\ufe0f)|[0-9#*](?=\ufe0f?\u20e3)|[{NOT_TEXT}]"
)
_MODIFIERS = r"[\ufe0e\ufe0f\u20e3\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*"
_EMOJI = rf"(?:[\U0001f1e6-\U0001f1ff]{{2}}|{_PICTURE}){_MODIFIERS}(?:\u200d[^\w\s{_MASKS}]{_MODIFIERS})*"

_KINDS = {  # of those that start at one place, the first is taken
    "backticked": _BACKTICKED,
    "link_start": _LINK_START,
    "link_end": _LINK_END,
    "date_format": _DATE_FORMAT,
    "url": _URL,
    "mail": _MAIL,
    "command": _COMMAND,
    "windows_path": _WINDOWS_PATH,
    "placeholder": _PLACEHOLDER,
    "argument": _ARGUMENT,
    "option": _OPTION,
    "unix_path": _UNIX_PATH,
    "relative_path": _RELATIVE_PATH,
    "file_name": _FILE_NAME,
    "identifier": _IDENTIFIER,
    "dotted": _DOTTED,
    "accelerator": _ACCELERATOR,
    "angled": _ANGLED,
    "reference": _REFERENCE,
    "bracketed": _BRACKETED,
    "escape": r"(?:\\r)?\\n|\\t(?![a-z])",  # as a program's strings spell a line break or a tab
    "percent": r"(?<!%)%%(?!%)",
    "emoji": _EMOJI,
    "scripted": _SCRIPTED,
    "footnote": _FOOTNOTE,
    "handle": _HANDLE,
    "hashtag": _HASHTAG,
    "emoji_code": _EMOJI_CODE,
    "named_parameter": r"(?<![^\s(]):[a-z][a-z_]{1,40}(?![\w:])",
}
_TAKES_WHAT_IS_GLUED = {"placeholder", "argument", "unix_path", "windows_path", "file_name", "identifier", "angled"}
_SOCIAL = {"handle", "hashtag", "emoji_code"}

_GLUED_BEFORE = (  # written backwards, so that a match is anchored at the span
    r"(?:[A-Za-z0-9_](?!\\)|[/=](?=[A-Za-z0-9])|(?<=[a-z])\.(?=[a-z])){0,200}(?:/(?:~|\.\.?)?|[$€£#@+±~](?!\w))?"
)
_GLUED_AFTER = (
    rf"(?:[-./:_=@×\\]?(?:{_PLACEHOLDER})|%%|%(?![\w(])|°[CF]?|[²³€£]|\(\)|[A-Za-z0-9_]|[-:]\d|=\w|\.[a-z0-9]"
    r"|/(?!(?:day|week|month|year|hour|night|user|person)\b)\.?[A-Za-z0-9_*]|\\(?![nrt])\w){0,200}"
)
_MAY_HAVE_SPAN = re.compile(
    rf"[{NOT_TEXT}{_SMALL}<{{\[%&@/\\`_#$=\u20e3\u231a-\u2b55\ufe0f\U0001f000-\U0001faff]|[.:][^\s\"]|-(?<!\w-)\S"
    r"|[A-Z](?<=[a-z].)|\((?<=\w.)|![a-z]|-(?:MM|mm)"
)
_NAMES_A_TOOL = re.compile(rf" (?={_SUBCOMMAND}\b)")

_compiled = cache(re.compile)  # the long patterns are compiled when a line first needs them
_ANY_KIND = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items())

_Found = tuple[int, Span, str]  # an offset, the span there, and its kind


def mask_spans(segment: Masked) -> Masked:
    """Mask what no model should translate: tags, addresses, variables, paths, code, handles and emoji."""
    text = segment.text
    if not (_MAY_HAVE_SPAN.search(text) or _NAMES_A_TOOL.search(text)):
        return segment
    return spell_entities(segment.hide(_with_asides(text, list(_find_spans(text)))))


def reads_as(variable: str) -> str:
    """A number if the variable stands for a quantity, as `%d` and `{count}` do, and otherwise nothing."""
    return QUANTITY if _compiled(_COUNTS).match(variable) else ""


def _find_spans(text: str) -> Iterator[_Found]:
    """Where a tag and another span overlap, the one that starts first is taken."""
    pattern, tags = _compiled(_ANY_KIND), find_tags(text)
    closed = set(re.findall(r"</([\w.|-]+)", text.lower()))
    has_arguments = "$1" in text and not _compiled(_MONEY).search(text)
    position, match, tag = 0, pattern.search(text), next(tags, None)
    while match or tag:
        if tag and (not match or _yields_to_tag(match, tag[0], closed)):
            yield *tag, "tag"
            position = tag[0] + len(tag[1].text)
        elif match:
            kind = match.lastgroup or ""
            if kind == "argument" and not has_arguments:
                match = pattern.search(text, match.end())
                continue
            start, span = _span(match, kind, position)
            position = start + len(span.text)
            while tag and tag[0] < position:  # one that only starts inside the span is taken in whole
                position, tag = max(position, tag[0] + len(tag[1].text)), next(tags, None)
            yield start, replace(span, text=text[start:position]), kind
        if match and match.start() < position:
            match = pattern.search(text, position)
        while tag and tag[0] < position:
            tag = next(tags, None)


def _yields_to_tag(match: re.Match[str], tag_start: int, closed: set[str]) -> bool:
    """A name in angle brackets, such as `<file>`, is a word, unless it is HTML's or the line has its end tag."""
    if match.lastgroup == "angled" and match.start() == tag_start:
        return match["name"].lower() in closed or bool(re.fullmatch(_ELEMENT, match["name"].lower()))
    return tag_start <= match.start()


def _span(match: re.Match[str], kind: str, earliest: int) -> tuple[int, Span]:
    """The offset and the span for a match. It may reach back as far as ``earliest``."""
    text, (start, end) = match.string, match.span()
    before, after = text[start - 1 : start], text[end : end + 1]
    match kind:
        case "escape" if after.islower():
            return start, Span(match[0], OPENER, tag=True, lone=True)
        case "escape":
            return start, Span(match[0], BREAK, tag=True)
        case "link_start" | "link_end":
            return start, Span(match[0], OPENER if kind == "link_start" else CLOSER, tag=True)
        case "accelerator":
            return start, Span(match[0], OPENER)
        case "emoji":
            return start, Span(match[0], CLOSER)
        case "percent" | "footnote":
            opens = not start or (before == " " and after.isalnum())
            return start, Span(match[0], OPENER if opens else CLOSER)
        case "reference" if before.strip(f" ({OPENER}{BREAK}"):
            return start, Span(match[0], CLOSER)
        case "scripted":
            return _scripted_span(match)
    if kind in _TAKES_WHAT_IS_GLUED:
        start, end = _with_what_is_glued(match, earliest)
    if start > earliest and text[start - 1] + text[end : end + 1] in ("<>", "[]") and text[end + 1 : end + 2] != "(":
        start, end = start - 1, end + 1
    return start, Span(text[start:end], WORD, reads_as=reads_as(match[0]) if kind == "placeholder" else "")


def _scripted_span(match: re.Match[str]) -> tuple[int, Span]:
    token = match[0]
    if (word := _compiled(_FOOTNOTED_WORD).fullmatch(token)) and word[1][-2:].islower():
        return match.start() + word.end(1), Span(token[word.end(1) :], CLOSER)
    if year := re.fullmatch(rf"((?:1[5-9]|20)\d\d)[{_RAISED}]+", token):
        return match.start(), Span(token, WORD, reads_as=year[1])
    return match.start(), Span(token, WORD, reads_as=MEASURE if token[0].isdecimal() else "")


def _with_what_is_glued(match: re.Match[str], earliest: int) -> tuple[int, int]:
    """The bounds of a match with the signs, units and other variables that touch it, as in `{width}x{height}px`."""
    text, (start, end) = match.string, match.span()
    touches_prose = bool(_compiled(_TOUCHES_PROSE).match(match[0]))
    glued = _compiled(_GLUED_AFTER).match(text, end)
    after = glued[0] if glued else ""
    if touches_prose and re.fullmatch(r"(?:[A-Z][a-z]+|[a-z]{4,})(?:[%{].*)?", after):
        after = ""
    glued = _compiled(_GLUED_BEFORE).match(text[max(earliest, start - 200) : start][::-1])
    before = glued[0][::-1] if glued else ""
    if touches_prose and before.isalpha() and len(before) > 2 and not after:
        before = ""
    return start - len(before), end + len(after)


def _with_asides(text: str, found: list[_Found]) -> Iterator[tuple[int, Span]]:
    """Handles, hashtags and emoji codes that play no part in a sentence become OPENERs or CLOSERs."""
    for run in _runs(text, found):
        masks = _masks_of_run(text, run) if any(kind in _SOCIAL for _, _, kind in run) else [WORD] * len(run)
        for (start, span, kind), mask in zip(run, masks, strict=True):
            yield start, replace(span, mask=mask) if kind in _SOCIAL else span


def _runs(text: str, found: list[_Found]) -> Iterator[list[_Found]]:
    """The spans, with those of a post's kinds together where only a space parts them."""
    run: list[_Found] = []
    for is_of_a_post, group in groupby(found, lambda entry: entry[2] in _SOCIAL or entry[2] in ("emoji", "url")):
        for entry in group:
            if run and not (is_of_a_post and text[run[-1][0] + len(run[-1][1].text) : entry[0]] in ("", " ")):
                yield run
                run = []
            run.append(entry)
        yield run
        run = []


def _masks_of_run(text: str, run: list[_Found]) -> list[str]:
    start, end = run[0][0], run[-1][0] + len(run[-1][1].text)
    kinds = [kind for _, _, kind in run]
    before = text[max(0, start - 20) : start].rpartition(BREAK)[2].replace(OPENER, "").replace(CLOSER, "")
    after = text[end : end + 20].partition(BREAK)[0].replace(OPENER, "").replace(CLOSER, "").lstrip()
    starts_sentence = not before.strip() or before.rstrip(' "”’)')[-1:] in tuple(".!?…。！？")
    inside = [CLOSER if kind == "emoji_code" else WORD for kind in kinds]
    if _compiled(_TAKES_AN_OBJECT).search(before):
        return [WORD, *(inside[1:] if after else [CLOSER] * (len(run) - 1))]
    if not after:
        is_addressed = kinds == ["handle"] and not starts_sentence and before.rstrip()[-1:].isalpha()
        return [WORD] if is_addressed else [CLOSER] * len(run)
    if not starts_sentence:
        return inside
    if after[0].isupper() or re.match(rf"{_OPENS_A_REPLY}\b", after) or kinds[-1] == "emoji_code":
        trails = bool(before.strip()) and "handle" not in kinds
        return [CLOSER if trails else OPENER] * len(run)
    return [*[OPENER] * (len(run) - 1), WORD]  # the last is the subject

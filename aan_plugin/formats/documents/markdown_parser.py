"""markdown-it, set up to read GitHub's Markdown and to note where each inline token stands."""

import re
from collections.abc import Callable
from functools import cache

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.footnote import footnote_plugin

MAX_NESTING = 30
"""Of lists, quotes and footnotes within each other."""

DIRECTIVE = r"(?::::|!!! |\?\?\?\+? ).*|(?:\{%.*%\}|\{\{.*\}\}|\[TOC\]|\[\[_TOC_\]\]) *$"
"""A line that a site generator reads, such as `:::tip` or `{% raw %}`."""

URL = r"https?://[A-Za-z0-9_/.~%#?=+:@-]*[A-Za-z0-9/]"
"""The part of a bare address in which GitHub sees no emphasis."""

_URL = re.compile(URL)
_FOOTNOTE = r"\[\^[^\s\[\]`<]{1,200}\]"
_MATH = r"\$\$[^$`]+\$\$|(?<![A-Za-z0-9$])\$(?!\s)(?:[^$`\n]+|`[^$`\n]+`)(?<![\s\\])\$(?![A-Za-z0-9])"

_Rule = Callable[[StateInline, bool], bool]


@cache
def markdown_parser() -> MarkdownIt:
    """It leaves inline content unparsed. Inline tokens other than text have their bounds in ``meta["bounds"]``."""
    options = {"maxNesting": 2 * MAX_NESTING + 4, "strikethrough_single_tilde": True, "inline_definitions": True}
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable(["inline", "text_join"])
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # nothing is rendered here
    ruler = parser.inline.ruler
    for name, rule in {
        "newline": rules_inline.newline,
        "escape": rules_inline.escape,
        "backticks": rules_inline.backtick,
        "image": rules_inline.image,
        "html_inline": rules_inline.html_inline,
        "entity": rules_inline.entity,
        "autolink": rules_inline.autolink,
        "link": rules_inline.link,
        "strikethrough": rules_inline.strikethrough.tokenize,
        "emphasis": rules_inline.emphasis.tokenize,
        "footnote_ref": _pattern_rule("footnote_ref", _FOOTNOTE),
    }.items():
        ruler.at(name, _with_bounds(name, rule))
    ruler.before("text", "directive", _with_bounds("directive", _pattern_rule("directive", f"^(?:{DIRECTIVE})")))
    ruler.push("math", _with_bounds("math", _pattern_rule("math", _MATH)))
    ruler.push("url", _bare_url)
    return parser


def _pattern_rule(token_type: str, pattern: str) -> _Rule:
    compiled = re.compile(pattern, re.MULTILINE)

    def rule(state: StateInline, silent: bool) -> bool:
        match = None if silent else compiled.match(state.src, state.pos, state.posMax)
        if match:
            state.push(token_type, "", 0)
            state.pos = match.end()
        return bool(match)

    return rule


def _bare_url(state: StateInline, silent: bool) -> bool:
    """Takes an address as plain text, from its colon."""
    if silent or state.linkLevel or not state.src.startswith("://", state.pos):
        return False
    scheme = "https" if state.src.endswith("https", 0, state.pos) else "http"
    match = _URL.match(state.src, max(0, state.pos - len(scheme)), state.posMax)
    if match:
        state.append_pending(state.src[state.pos : match.end()])
        state.pos = match.end()
    return bool(match)


def _with_bounds(name: str, rule: _Rule) -> _Rule:
    def noting(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        matched = rule(state, silent)
        if not matched or silent or len(state.tokens) == count:
            return matched
        if name == "emphasis":  # a token for each character
            for position, token in enumerate(state.tokens[start - state.pos :], start):
                token.meta["bounds"] = (position, position + 1)
        elif name == "link":
            opener = next(token for token in state.tokens[count : count + 2] if token.type == "link_open")
            opener.meta["bounds"] = (start, start + 1)
            state.tokens[-1].meta["bounds"] = (state.md.helpers.parseLinkLabel(state, start), state.pos)
        else:
            state.tokens[-1].meta["bounds"] = (start, state.pos)
        return True

    return noting

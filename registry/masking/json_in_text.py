"""Cutting a text into prose and the tokens of whatever JSON it holds.

A parser would need the JSON to be whole and alone. This also finds it in a code block, on lines of
a log, or cut off, and it leaves the layout as it is.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_START = re.compile(
    r'\{\s{0,200}+"|\[\s{0,200}+["\[{]|"[^"\\\n]{1,100}+" ?:|^[ \t]{0,200}+\[', re.MULTILINE
)
_TOKEN = re.compile(
    r"""[\s,]*+(?:
        (?P<string>"(?:[^"\\\n]++|\\.)*+(?:"|\\?\Z))(?P<colon>\s*+:)?
      | (?P<number>-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?)(?=\s*+[,\]}])
      | (?P<word>true|false|null|NaN|-?Infinity)(?=\s*+[,\]}])
      | (?P<open>[\[{])
      | (?P<close>[\]}])
    )""",
    re.VERBOSE,
)
# One search holds the interpreter's lock, so it covers only so many characters.
_SEARCH_CHARACTERS = 32 * 1024
_LONGEST_START = 256


class Piece(NamedTuple):
    # "prose", "name", "string", "number", "word", "open" or "close". Between two pieces there is
    # only JSON's punctuation and white space.
    kind: str
    start: int
    end: int


def may_hold_json(text: str) -> bool:
    return '"' in text or "[" in text


def pieces_of(text: str) -> Iterator[Piece]:
    """Cut the text into pieces. Some prose is empty, and only lets the reader pause."""
    prose_start = position = 0
    while position < len(text):
        limit = position + _SEARCH_CHARACTERS
        start = _START.search(text, position, limit + _LONGEST_START)
        if start is None:
            position = limit
            yield Piece("prose", prose_start, prose_start)
            continue
        position = start.start()
        yield Piece("prose", prose_start, position)
        while token := _TOKEN.match(text, position):
            kind = token.lastgroup or ""
            if kind == "colon":
                yield Piece("name", *token.span("string"))
            else:
                yield Piece(kind, *token.span(kind))
            position = token.end()
        prose_start = position
        position = max(position, start.start() + 1)
    yield Piece("prose", prose_start, len(text))

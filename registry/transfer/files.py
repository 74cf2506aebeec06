"""Reading a configuration file as people save it."""

import re
from typing import Any

from registry.lib import jsontext, yamltext

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*(?:[}}\]]|\Z))")
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")


class UnreadableFile(Exception):
    pass


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """With spaces in place of each match, so that an error keeps its line and column."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found.lastindex else re.sub(r"[^\n]", " ", found[0])

    return pattern.sub(blank, text)


def read(raw: bytes) -> Any:
    try:
        text = _blanked(_FENCE, jsontext.decode_file(raw))
        if not re.match(r'\s*([{\["]|/[/*])', text):
            return yamltext.load(text)
        text = _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))
        if text.lstrip().startswith('"'):
            return _fragment(text)
        return jsontext.parse(text)
    except jsontext.InvalidJson as error:
        raise UnreadableFile(f"The file is {error}.") from None
    except yamltext.InvalidYaml as error:
        raise UnreadableFile(f"The file cannot be read. {error}") from None


def _fragment(text: str) -> Any:
    """Members that were copied without the braces around them."""
    try:
        return jsontext.parse(f"{{{text}}}")
    except jsontext.InvalidJson as error:
        place = re.sub(r"(?<=line 1, column )\d+", lambda found: str(int(found[0]) - 1), str(error))
        raise jsontext.InvalidJson(place) from None

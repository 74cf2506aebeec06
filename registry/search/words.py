"""Cutting text into the terms that keyword search compares."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

# Korean, Japanese and Chinese characters.
_UNSPACED = "\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# A run of those, as group 1, or else a word.
_RUN = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about all also am an and any are as at be been but by can could d did do does for from
        had has have he her his how i if in into is it its just ll m may me might more most much my
        need no not of on or our please re s she should so some such t than that the their them then
        there these they this those to us ve very want was we were what when where which while who
        why will with would you your""",
    )
)

_stemmer = Stemmer.Stemmer("english")
_stemmer_lock = threading.Lock()


def name_words(name: str) -> str:
    """Split a name into its words: "getWeather_v2" becomes "get Weather v2"."""
    return " ".join(match[0] for match in _RUN.finditer(_CAMEL_CASE_BREAK.sub(" ", name)))


def terms(text: str) -> list[str]:
    found: list[str] = []
    for match in _RUN.finditer(unicodedata.normalize("NFKC", text)):
        found += _character_pairs(match[0]) if match[1] else _stems(match[0])
    return found


def _character_pairs(run: str) -> list[str]:
    """Cut into pairs. Chinese and Japanese have no spaces, and Korean adds particles."""
    return [run[start : start + 2] for start in range(max(len(run) - 1, 1))]


@lru_cache(maxsize=100_000)
def _stems(word: str) -> tuple[str, ...]:
    parts = _CAMEL_CASE_BREAK.sub(" ", word).casefold().split()
    if len(parts) > 1:
        # "GitHub" must match both "git hub" and "github".
        parts.append(word.casefold())
    with _stemmer_lock:
        return tuple(_stemmer.stemWords([part for part in parts if part not in _STOP_WORDS]))

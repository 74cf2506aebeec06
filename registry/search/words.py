"""Cutting text into the terms that keyword search compares."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

_UNSPACED = "\u1100-\u11ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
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
_stemming = threading.Lock()


def name_words(name: str) -> str:
    """ "getWeather_v2" reads as "get Weather v2"."""
    return " ".join(match[0] for match in _RUN.finditer(_HUMP.sub(" ", name)))


def terms(text: str) -> list[str]:
    found: list[str] = []
    for match in _RUN.finditer(unicodedata.normalize("NFKC", text)):
        found += _pairs(match[0]) if match[1] else _stems(match[0])
    return found


def _pairs(run: str) -> list[str]:
    """Chinese and Japanese have no spaces, and Korean joins particles to its words."""
    return [run[start : start + 2] for start in range(max(len(run) - 1, 1))]


@lru_cache(maxsize=100_000)
def _stems(word: str) -> tuple[str, ...]:
    parts = _HUMP.sub(" ", word).casefold().split()
    # "GitHub" must match both "git hub" and "github".
    parts += [word.casefold()] * (len(parts) > 1)
    with _stemming:
        return tuple(_stemmer.stemWords([part for part in parts if part not in _STOP_WORDS]))

"""Finding phone numbers. A bare run of digits could be anything, so it needs a word before it."""

import re
from collections.abc import Iterator

import phonenumbers

from registry.masking.spans import GAP, Span

_MORE_GROUPS = rf"(?:(?:{GAP}|/| - | / )?(?:\(\d{{1,5}}\)|\d{{1,15}}+))"
_INTERNATIONAL = re.compile(rf"\+(?<![\w+]\+)[1-9]\d{{0,14}}+{_MORE_GROUPS}{{0,7}}", re.ASCII)
_NORTH_AMERICAN = re.compile(
    rf"(?=[\d(])(?<![\w+])(?<!\w[./-])(?:1{GAP})?(?:\(\d{{3}}\){GAP}?|\d{{3}}{GAP})"
    rf"\d{{3}}{GAP}\d{{4}}(?!\w|[.-]\d)",
    re.ASCII,
)
_AFTER_A_WORD = re.compile(
    r"(?:phones?|(?<![a-z])(?:tel|mobile|cell|fax|whatsapp|telefon))"
    r"(?:[ _-]?(?:numbers?|no|nr))?(?: is)?[ \t:=.#\"']{0,5}"
    rf"(?P<number>(?:\(\d{{1,5}}\)|\d{{1,15}}+){_MORE_GROUPS}{{0,5}})",
    re.ASCII | re.IGNORECASE,
)
_WORDS = ("phone", "tel", "mobile", "cell", "fax", "whatsapp")
_DATE = re.compile(r"(?:\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d{4})(?![./-]?\d)")
_DECIMAL = re.compile(r"\+\d+\.\d+")
_DIGITS = re.compile(r"[0-9]+")
MIN_DIGITS = 7


def find_phones(text: str) -> Iterator[Span]:
    if "+" in text:
        for match in _INTERNATIONAL.finditer(text):
            if length := _length_of_international(match[0]):
                yield match.start(), match.start() + length
    for match in _NORTH_AMERICAN.finditer(text):
        number = _parse(match[0], "US")
        if number and ("(" in match[0] or phonenumbers.is_valid_number(number)):
            yield match.span()
    lower = text.lower()
    if any(word in lower for word in _WORDS):
        for match in _AFTER_A_WORD.finditer(text):
            digits = "".join(_DIGITS.findall(match["number"]))
            if len(digits) >= MIN_DIGITS and not _DATE.match(match["number"]):
                yield match.span("number")


def _length_of_international(candidate: str) -> int:
    """Find how much of the candidate is a phone number. Returns 0 if it starts with none.

    Its last groups of digits may belong to the text that follows the number.
    """
    possible = 0
    for group in reversed(list(_DIGITS.finditer(candidate))):
        start = candidate[: group.end()]
        number = _parse(start) if len(start) > MIN_DIGITS else None
        if number is None:
            continue
        if phonenumbers.is_valid_number(number):
            return len(start)
        reason = phonenumbers.is_possible_number_with_reason(number)
        is_grouped = not start[1:].isdigit() and not _DECIMAL.fullmatch(start)
        # The library's lists of the ranges in use are never quite up to date.
        if reason == phonenumbers.ValidationResult.IS_POSSIBLE and (is_grouped or start[1] == "1"):
            possible = possible or len(start)
    return 0 if _DATE.match(candidate, 1) else possible


def _parse(text: str, region: str | None = None) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(re.sub(GAP, " ", text), region)
    except phonenumbers.NumberParseException:
        return None

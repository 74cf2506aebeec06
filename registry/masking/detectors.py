"""The detectors that `detect` names. Each takes a time that is linear in its text.

A regular expression finds the candidates, and a check digit or a library tells them from
look-alikes such as order numbers, dates, versions and UUIDs.
"""

import ipaddress
import re
from collections.abc import Iterator

from stdnum import ean, iban, luhn
from stdnum.us import ssn

from registry.masking.phones import find_phones
from registry.masking.spans import GAP, Detector, Span
from registry.secrets.patterns import secret_spans

# These scripts put no space between an address and the words around it.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_EMAIL = re.compile(
    r"(?<![\w.+-])[\w.+-]++(?:['%](?!40)[\w.+-]++){0,3}(?:@|%40)"
    r"(?:[\w-]{1,63}+\.){1,8}(?P<top>[^\W\d_]{2,24}+)"
)
# As in logo@2x.png and getty@tty1.service.
_FILE_ENDINGS = frozenset(
    {"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "tgz", "service"}
)
_GIT_REMOTE = re.compile(r"git@[\w.-]+[:/]")

# A number neither starts nor ends inside a word, a decimal or a longer code.
_START = r"(?<![^\W_])(?<!\d[.-])"
_END = r"(?![^\W_]|-\d|\.(?!0\b)\d)"
# It looks ahead, so that a number before a card does not hide it.
_CARD = re.compile(
    rf"(?=\d{{4}}){_START}(?=(?P<card>\d{{13,19}}|\d{{4}}(?P<gap>{GAP})"
    rf"(?:\d{{6}}(?P=gap)\d{{4,5}}|\d{{4}}(?P=gap)\d{{4}}(?P=gap)\d{{2,4}}))"
    rf"(?P<more>(?P=gap)\d{{3}})?{_END})",
    re.ASCII,
)
# The issuers' ranges, each with its lengths.
_ISSUED = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5\d|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|(?:35|6\d)\d{14,17}"
)
_IBAN = re.compile(
    r"(?<![^\W_])[A-Za-z]{2}\d\d(?:[^\W_]{11,30}"
    rf"|(?:{GAP}[^\W_]{{4}}){{2,7}}(?:{GAP}[^\W_]{{1,3}})?)(?![^\W_])",
    re.ASCII,
)
_SSN = re.compile(
    rf"(?=\d{{3}}){_START}\d{{3}}(?P<gap>[ \u2010-\u2013-]?)\d\d(?P=gap)\d{{4}}{_END}", re.ASCII
)
_NAMED_SSN = re.compile(r"(?:ssn|social[ _-]?security)[^\d\n]{0,16}\Z", re.IGNORECASE)
_IPV4 = re.compile(
    r"(?=\d)(?<![^\W_])(?<!\w\.)\d{1,3}(?:\.\d{1,3}){3}(?![^\W_]|\.\d|-(?:rc|alpha|beta))", re.ASCII
)
_NAMED_VERSION = re.compile(
    r"(?:(?i:version|\bver|release|build|firmware|section|chapter|clause)[ :=.\"']{1,4}"
    r"|[=~<>]=|\b[A-Z][A-Za-z]+/)\Z"
)
_IPV6 = re.compile(
    r"(?<![^\W_])(?:[0-9A-Fa-f]{1,4}|(?=::))(?::[0-9A-Fa-f]{0,4}){2,7}(?:(?:\.\d{1,3}){3})?"
    r"(?![^\W_]|:\w)",
    re.ASCII,
)
# Shorter ones, such as the slice [1::2], are far more often code.
MIN_IPV6_CHARACTERS = 7

_THREE_DIGITS = re.compile(r"[0-9]{2}[^a-z]?[0-9]")
_DIGIT_DOT_DIGIT = re.compile(r"\.[0-9]{1,3}\.[0-9]")
_NOT_ALPHANUMERIC = re.compile(r"[^A-Za-z0-9]")


def _before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 32) : match.start()]


def _compact(number: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", number)


def _emails(text: str) -> Iterator[Span]:
    if "@" not in text and "%40" not in text:
        return
    matches = list(_EMAIL.finditer(text if text.isascii() else _UNSPACED.sub(" ", text)))
    if not text.isascii():
        # An address that is itself in such a script takes the words around it too.
        rest = list(text)
        for match in matches:
            rest[match.start() : match.end()] = " " * len(match[0])
        matches += _EMAIL.finditer("".join(rest))
    for match in matches:
        is_file = match["top"].lower() in _FILE_ENDINGS
        if not is_file and not _GIT_REMOTE.match(text, match.start(), match.end() + 1):
            yield match.span()


def _cards(text: str) -> Iterator[Span]:
    for match in _CARD.finditer(text):
        start = match.start()
        # Three more digits are the end of a long number, or its security code.
        for end in sorted({match.end("more"), match.end("card")} - {-1}, reverse=True):
            if _is_card(_compact(text[start:end])):
                yield start, end
                break


def _is_card(digits: str) -> bool:
    is_barcode = len(digits) == 13 and ean.is_valid(digits)
    return bool(_ISSUED.fullmatch(digits) and luhn.is_valid(digits) and not is_barcode)


def _ibans(text: str) -> Iterator[Span]:
    position = 0
    while match := _IBAN.search(text, position):
        position = match.start() + 4
        # The last groups may be words that follow it.
        gaps = [gap.start() for gap in _NOT_ALPHANUMERIC.finditer(match[0])]
        for end in reversed([*gaps[3:], len(match[0])]):
            if iban.is_valid(_compact(match[0][:end]), check_country=False):
                position = match.start() + end
                yield match.start(), position
                break


def _ssns(text: str) -> Iterator[Span]:
    for match in _SSN.finditer(text):
        has_hyphens = match["gap"] not in ("", " ")
        if (has_hyphens or _NAMED_SSN.search(_before(match))) and ssn.is_valid(_compact(match[0])):
            yield match.span()


def _ips(text: str) -> Iterator[Span]:
    if _DIGIT_DOT_DIGIT.search(text):
        for match in _IPV4.finditer(text):
            if _is_address(match[0]) and not _NAMED_VERSION.search(_before(match)):
                yield match.span()
    if "::" in text or text.count(":") >= 7:
        for match in _IPV6.finditer(text):
            # A colon may follow it in a sentence.
            address = match[0] if match[0].endswith("::") else match[0].removesuffix(":")
            has_digit = any(map(str.isdigit, address))
            if len(address) >= MIN_IPV6_CHARACTERS and has_digit and _is_address(address):
                yield match.start(), match.start() + len(address)


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _among_digits(detector: Detector) -> Detector:
    """Make a detector skip the many texts that have no run of digits."""
    return lambda text: detector(text) if _THREE_DIGITS.search(text) else ()


DETECTORS: dict[str, Detector] = {
    "secret": secret_spans,
    "email": _emails,
    "iban": _among_digits(_ibans),
    "card": _among_digits(_cards),
    "ssn": _among_digits(_ssns),
    "phone": _among_digits(find_phones),
    "ip": _ips,
}

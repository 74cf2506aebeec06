"""A mask: what one policy looks for."""

import math
import re
from collections.abc import Iterator, Sequence

import regex

from registry.secrets.patterns import has_hint

# What `detect` may name. Each one's mark is its name in capitals and brackets.
DETECTOR_NAMES = ("email", "phone", "card", "iban", "ssn", "ip", "secret")
PLACES = ("results", "arguments", "records")
# For what a pattern or a member's name has found.
MASKED = "[MASKED]"
# Stands for a text that could not be masked in time.
WITHHELD = "[WITHHELD]"

MAX_PATTERNS = 50
MAX_PATTERN_CHARACTERS = 1000
MAX_MEMBERS = 500
# The library unrolls each counted repeat as it compiles.
MAX_REPEATS = 100_000

# JSON in which a detector other than `secret` finds anything has one of these.
_SIGNS = re.compile(
    r"""[@%]                # an email address
    | (?:\d\D{0,6}){7}      # a card's, a phone's or a Social Security number
    | \+\d                  # a short phone number, with its country code
    | [A-Za-z]{2}\d\d       # an IBAN
    | \d\.\d | :\w{0,4}:    # an IP address
    | \\ | "blob"           # an escape or base64, which may hide any of them
    """,
    re.VERBOSE,
)
_COUNTED_REPEAT = re.compile(r"(\)?)\s*\{(\d+)")
_RECURSION = re.compile(r"\(\?(?:R|[-+]?\d|&|P[>&])")


def mark_of(detector_name: str) -> str:
    return f"[{detector_name.upper()}]"


class Mask:
    def __init__(
        self, detect: Sequence[str] = (), patterns: Sequence[str] = (), members: Sequence[str] = ()
    ) -> None:
        # Its libraries take a while to load, and most commands need none of them.
        from registry.masking.detectors import DETECTORS

        self.detectors = [(mark_of(name), DETECTORS[name]) for name in DETECTORS if name in detect]
        self.finds_secrets = "secret" in detect
        self.patterns = [regex.compile(pattern, cache_pattern=False) for pattern in patterns]
        self.members = frozenset(name.casefold() for name in members)
        # Until this time.monotonic(), `stored` withholds values instead of trying the mask.
        self.too_slow_for_records_until = 0.0

    def may_change(self, json_text: str) -> bool:
        """Tell quickly whether it could change this JSON. If False, it would not."""
        if self.patterns or self.members or _SIGNS.search(json_text):
            return True
        return self.finds_secrets and has_hint(json_text)


def pattern_faults(patterns: Sequence[str]) -> Iterator[str]:
    if len(patterns) > MAX_PATTERNS:
        yield f"A mask can have at most {MAX_PATTERNS} patterns."
        return
    for pattern in patterns:
        if fault := _pattern_fault(pattern):
            yield f"{pattern[:100]!r} {fault}."


def _pattern_fault(pattern: str) -> str | None:
    if len(pattern) > MAX_PATTERN_CHARACTERS or not pattern.isprintable():
        return f"must be a line of at most {MAX_PATTERN_CHARACTERS:,} characters"
    if _RECURSION.search(pattern):
        return "calls itself (recursion), which is too costly to match"
    if _unrolled_repeats(pattern) > MAX_REPEATS:
        return "is too costly to match. Use smaller counts in its braces"
    try:
        compiled = regex.compile(pattern, cache_pattern=False)
        is_empty_matched = compiled.search("", timeout=1)
    except (regex.error, ValueError, KeyError) as error:
        return f"is not a valid regular expression: {error}"
    except (RecursionError, TimeoutError):
        return "is too costly to match"
    return (
        "matches an empty text. Make it match at least one character" if is_empty_matched else None
    )


def _unrolled_repeats(pattern: str) -> int:
    """Estimate how many copies compiling makes. To be safe, repeated groups count as nested."""
    repeats = _COUNTED_REPEAT.findall(pattern)
    of_groups = math.prod(max(int(count), 1) for bracket, count in repeats if bracket)
    return of_groups * max(sum(int(count) for bracket, count in repeats if not bracket), 1)

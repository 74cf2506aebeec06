"""What the fuzzer knows of a string's `format`. No address in it is of a real host."""

from typing import NamedTuple


class Format(NamedTuple):
    # A loose pattern, which every valid text fits.
    shape: str
    # The first is an ordinary value, and the rest are edges.
    values: list[str]
    # What generated texts fit. Without it, the library's own are used.
    generated: str = ""


_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)"
_DATES = ["2001-02-03", "9999-12-31", "0001-01-01", "2024-02-29", "1969-12-31", "2023-02-30"]
_TIMES = ["04:05:06Z", "23:59:59.999999-12:00", "00:00:00+14:00", "23:59:60Z"]
_HOST = Format(r"[\w.-]+", ["example.invalid", "a"], r"[a-z]{1,12}\.invalid")
_URI = Format(
    r"[A-Za-z][\w+.-]*:\S+",
    ["https://example.invalid/", "urn:a", "https://example.invalid:99999/%zz?a#b"],
    r"https://[a-z]{1,12}\.invalid(/[a-z0-9._~-]{0,8}){0,3}",
)
_EMAIL = Format(
    r"[^@\s]+@[^@\s]+\.[^@\s]+",
    ["a@example.com", "o'a+b@example.com"],
    r"[a-z0-9]{1,12}@example\.com",
)

FORMATS = {
    "date": Format(_DATE, _DATES),
    "time": Format(_TIME, _TIMES),
    "date-time": Format(
        f"{_DATE}[Tt]{_TIME}",
        [f"{date}T{time}" for date, time in zip(_DATES, _TIMES * 2, strict=False)],
    ),
    "duration": Format(
        r"P[\dYMWDTHS.]{2,}", ["P1D", "PT0S", "P9999Y"], r"P[0-9]{1,3}DT[0-9]{1,2}H"
    ),
    "uuid": Format(
        r"[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12}",
        ["aaaaaaaa-aaaa-4aaa-aaaa-aaaaaaaaaaaa", "00000000-0000-0000-0000-000000000000"],
        r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}",
    ),
    "ipv4": Format(r"\d+(\.\d+){3}", ["192.0.2.1"], r"192\.0\.2\.[1-9][0-9]?"),
    "ipv6": Format(r"[\da-fA-F.:]*:[\da-fA-F.:]+", ["2001:db8::1"], r"2001:db8::[0-9a-f]{1,4}"),
    **dict.fromkeys(("email", "idn-email"), _EMAIL),
    **dict.fromkeys(("hostname", "idn-hostname"), _HOST),
    **dict.fromkeys(("uri", "iri", "url"), _URI),
    **dict.fromkeys(
        ("uri-reference", "iri-reference", "uri-template"), _URI._replace(shape=r"\S*")
    ),
}

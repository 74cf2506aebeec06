"""Telling the settings that are plainly no secrets, such as NODE_ENV=production, from the rest.

When in doubt, a value counts as a secret. A needless [REDACTED] can be cured with `plainValues`,
but a leak cannot be taken back. So the value must have a form that is listed here, and its name
must not suggest a secret: DB_PASSWORD=production stays one.
"""

import re

_SECRET_NAME = re.compile(
    r"pass|pw|phrase|secret|token|key|auth|cred|cookie|session|sig|salt|seed|hash|hmac|private"
    r"|cert|bearer|jwt|code|licen[cs]e|access|login|otp|psk|birth|(pin|pat|dob)(?![a-z])",
    re.IGNORECASE,
)

_COMMON_WORDS = """
    production development staging testing sandbox preview nightly stable latest local default
    standard normal debug trace verbose notice warning error critical fatal quiet silent
    information true false enabled disabled always never automatic optional required strict
    public internal external global readonly read-only read_only read-write readwrite
    restricted unrestricted headless stdio https streamable-http markdown pretty compact
    minimal detailed metric imperial english utf-8 no-cache no-store identity xmlhttprequest
"""
_WORDS = frozenset(_COMMON_WORDS.split())

_DATE = r"(19|20)\d\d-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])"
_MEDIA_TYPE = r"(application|text|image|audio|\*)/([a-z.+*-]|v\d){1,60}(; ?charset=(utf|UTF)-8)?"
_ORDINARY_FORMS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"{_DATE}(-preview|-beta)?",
        # A version, such as v2.14.1.
        r"v?\d{1,2}(\.\d{1,3}){1,2}(-(alpha|beta|rc|preview)\.?\d?)?",
        rf"{_MEDIA_TYPE}(, ?{_MEDIA_TYPE})*",
        # A locale.
        r"([a-z]{2}[_-][A-Z]{2}|C)(\.(UTF-8|utf8))?",
        # A time zone, and a cloud's region.
        r"(Africa|America|Asia|Atlantic|Australia|Europe|Pacific)(/[A-Z][A-Za-z_-]+){1,2}",
        r"(af|ap|ca|eu|me|sa|us|asia|europe)-(north|south|central)?(east|west)?-?\d",
        r"localhost|127\.0\.0\.1|0\.0\.0\.0",
    )
]

# A number could be a PIN or a token, so its name must say that it is something else.
_NUMBER = re.compile(r"\d{1,10}", re.ASCII)
_NAME_OF_NUMBER = re.compile(
    r"(^|[_-])(port|timeout|ms|seconds|bytes|size|limit|version)$", re.IGNORECASE
)


def is_ordinary(name: str, value: str) -> bool:
    """Tell whether a header, an environment variable or a query parameter is plainly no secret."""
    if _SECRET_NAME.search(name):
        return False
    if _NUMBER.fullmatch(value):
        return _NAME_OF_NUMBER.search(name) is not None
    return value.lower() in _WORDS or any(form.fullmatch(value) for form in _ORDINARY_FORMS)

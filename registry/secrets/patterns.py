"""Finding secrets in a text by their look, and telling them from prose that only mentions one.

When in doubt, a match is redacted. It stays only if it is recognised as prose.
"""

import base64
import re
from collections.abc import Callable, Iterator

REDACTED = "[REDACTED]"

# A token that says where a list goes on is no credential.
_NOT_A_CURSOR = "".join(
    f"(?<!{word})(?<!{word}_)" for word in ("progress", "page", "next", "continuation")
)
SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|(?:api|access|private|secret)[_-]?key|authorization"
    rf"|cookie|credentials?|{_NOT_A_CURSOR}token)"
)

# Words that begin a phrase, or stand for no value. Nobody's secret is one of them.
_COMMON_WORDS = """
    a about all always an and any are as at be but by can check could do does don empty enter
    every expired explain false for from has have here how i if in invalid is it its just keep
    let may missing must my never no none not null of on once one only optional or our please
    required reset see should so some str string that the their then there these they this to
    true undefined unknown use was we what when where which who why will with would yes you your
"""
_COMMON = frozenset(_COMMON_WORDS.split())
_WORD = re.compile(r"[A-Z]?[a-z]{1,14}[.?!)]*")
_MORE_WORDS = re.compile(r"(?:'[a-z]{1,2})?,? [A-Za-z]+(?![\w=:])")
# These names are also everyday nouns, which a sentence may follow with a colon.
_NOUN_AND_COLON = re.compile(
    r"(?<![\w-])(?:secret|cookie|token|credentials?|authorization): +$", re.IGNORECASE
)
# {{name}}, ${NAME}, <your-token>, a mask, the start of a collection, or the rest of an operator.
_NO_VALUE = re.compile(r"\{\{\$?[\w.-]*|\$\{\w+|<[A-Za-z_-]+>?|\*+|[\[{]|\[\]|[=>]=?")
_TERMS_AFTER_BEARER = re.compile(
    r"(?:(?:oauth\d?|oidc|jwts?|rfc\d*|api|http|tokens?|auth[nz]?|authentication|authorization"
    r"|headers?|schemes?|opaque|basic|based|style|only|like|\d)(?:[-/.]+|$))+",
    re.IGNORECASE,
)
_HYPHENATED_WORDS = re.compile(r"[a-z]{1,12}(?:-[a-z]{1,12})+\.?")
_HEADER_NAME = re.compile(r"authorization[\\\"' ]*[:=][\\\"' ]*$", re.IGNORECASE)
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{16}")


def _never(match: re.Match[str]) -> bool:
    return False


def _before(match: re.Match[str], position: int) -> str:
    return match.string[max(0, position - 40) : position]


def _is_header(match: re.Match[str]) -> bool:
    return _HEADER_NAME.search(_before(match, match.start())) is not None


def _is_prose_after_bearer(match: re.Match[str]) -> bool:
    """As in "Bearer token-based auth"."""
    value = match["secret"]
    is_in_sentence = match["kept"].islower() and _HYPHENATED_WORDS.fullmatch(value)
    return bool(is_in_sentence or _TERMS_AFTER_BEARER.fullmatch(value)) and not _is_header(match)


def _is_prose_after_basic(match: re.Match[str]) -> bool:
    """As in "basic OAuth2 flows"."""
    value = match["secret"]
    if _WORD.fullmatch(value):
        return True
    return not (_is_header(match) or _is_user_and_password(value))


def _is_user_and_password(value: str) -> bool:
    encoded = value.rstrip("=.").replace("-", "+").replace("_", "/")
    try:
        # A text that was cut may end within a group of four.
        decoded = base64.b64decode(encoded + "A" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return False
    user, colon, _ = decoded.partition(b":")
    is_text = user.isascii() and user.decode().isprintable()
    # Some servers take a bare key in place of user:password.
    is_long_and_mixed = len(encoded) >= 20 and encoded.isalnum() and not encoded[1:].islower()
    return bool(colon and is_text) or is_long_and_mixed


def _is_prose_after_name(match: re.Match[str]) -> bool:
    """As in "Password: how do I reset it?" and "token={{token}}"."""
    value = match["secret"]
    if _NO_VALUE.fullmatch(value):
        return True
    # With no space or with a quote before it, it is a setting.
    if not match["kept"].endswith(" "):
        return False
    if value.rstrip(".?!):").lower() in _COMMON:
        return True
    if not _WORD.fullmatch(value):
        return False
    is_after_noun = _NOUN_AND_COLON.search(_before(match, match.start("secret")))
    return bool(is_after_noun and _MORE_WORDS.match(match.string, match.end()))


def _is_no_password_in_url(match: re.Match[str]) -> bool:
    """A placeholder, or a port and a query as in http://host:8080?to=a@b."""
    return re.fullmatch(r"\{\{[^{}]+\}\}|\$\{\w+\}|\d+\?\w+=.*", match["secret"]) is not None


def _is_hyphenated_name(match: re.Match[str]) -> bool:
    """As in "sk-learn-compatible-estimators"."""
    return _HYPHENATED_WORDS.fullmatch(match["secret"]) is not None


def _has_no_key(match: re.Match[str]) -> bool:
    """As in "What does -----BEGIN PRIVATE KEY----- mean?"."""
    return "-----END" not in match["secret"] and not _BASE64_RUN.search(match["secret"])


class _Pattern:
    """Matches `kept` and then the `secret`. Each match holds one of the `hints`, in lower case."""

    def __init__(
        self,
        hints: str,
        kept: str,
        secret: str,
        is_prose: Callable[[re.Match[str]], bool] = _never,
    ) -> None:
        self.hints = hints.split("|")
        self.is_key_format = not kept
        expression = f"(?P<kept>{kept})(?P<secret>{secret})"
        self._expression = re.compile(expression, re.IGNORECASE | re.DOTALL)
        self._is_prose = is_prose

    def redact(self, text: str) -> str:
        return self._expression.sub(self._replacement, text)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        matches = self._expression.finditer(text)
        return (match.span("secret") for match in matches if not self._is_prose(match))

    def _replacement(self, match: re.Match[str]) -> str:
        return match[0] if self._is_prose(match) else match["kept"] + REDACTED


_NAME_HINTS = "pass|secret|key|authorization|cookie|credential|token"
_CREDENTIAL = r"(?![a-z]{1,15}\b(?![\w.~+/=-]*\w))[\w.~+/=-]{6,}"
_PATTERNS = [
    _Pattern("bearer ", r"\bBearer +", _CREDENTIAL, _is_prose_after_bearer),
    _Pattern("basic ", r"\bBasic +", r"[\w.~+/=-]{6,}", _is_prose_after_basic),
    # A header with any other scheme.
    _Pattern(
        "authorization",
        r"authorization: *(?!Bearer |Basic )[a-z]{2,15} +",
        r"(?=[\w.~+/=-]*\d)" + _CREDENTIAL,
    ),
    _Pattern(_NAME_HINTS, rf'{SECRET_NAME}\\?" *[=:] *\\?"', r'(?:[^"\\]|\\[^"])+'),
    _Pattern(
        _NAME_HINTS,
        rf"{SECRET_NAME}'? *[=:] *\\?[\"']?",
        r"(?!(?:[a-z]{2,15} +)?\[REDACTED|Bearer |Basic )[^\s\"'\\&,;}]+",
        _is_prose_after_name,
    ),
    _Pattern("://", r"://[^\s/:@\"]{0,200}:", r"[^\s/@\"]{1,200}(?=@)", _is_no_password_in_url),
    _Pattern("sk-", "", r"\bsk-[\w-]{16,}", _is_hyphenated_name),
    _Pattern(
        "twk_|ghp_|gho_|ghu_|ghs_|ghr_|github_pat_|glpat-|xox",
        "",
        r"\b(?:twk_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-)[\w-]{16,}",
    ),
    _Pattern("akia|asia", "", r"\b(?-i:A[KS]IA[0-9A-Z]{16})\b"),
    _Pattern("aiza", "", r"\b(?-i:AIza)[\w-]{35}"),
    _Pattern(
        "k_live_|k_test_|npm_|hf_",
        "",
        r"\b(?:[sr]k_(?:live|test)_[a-z\d]{16,}|(?:npm|hf)_[a-z\d]{30,})",
    ),
    _Pattern("eyj", "", r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
    _Pattern(
        "private key",
        "",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
        _has_no_key,
    ),
]
# The hints of all patterns. Most text has none, so no pattern has to run on it.
_HINT = re.compile(
    r"bearer |basic |pass|secret|key|authorization|cookie|credential|token|://"
    r"|twk_|sk-|gh[pousr]_|github_pat_|glpat-|xox|a[ks]ia|aiza|k_live_|k_test_|npm_|hf_|eyj"
)
# The non-ASCII letters that IGNORECASE matches to ASCII ones, but lower() does not.
_LOOKALIKES = re.compile("[\u0130\u0131\u017f\u212a]")


def has_hint(text: str) -> bool:
    """Tell quickly whether a pattern could match."""
    if _HINT.search(text.lower()):
        return True
    return not text.isascii() and _LOOKALIKES.search(text) is not None


def without_patterns(text: str, *, follows_hints: bool = False) -> str:
    """Redact by each pattern.

    `follows_hints` skips the patterns whose hints the text lacks. The result is the same.
    """
    lower = text.lower()
    tries_all = not follows_hints or _LOOKALIKES.search(text)
    for pattern in _PATTERNS:
        if tries_all or any(hint in lower for hint in pattern.hints):
            text = pattern.redact(text)
    return text


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Find where the patterns would redact. The spans are in no order, and may overlap."""
    if has_hint(text):
        lower = text.lower()
        for pattern in _PATTERNS:
            if not text.isascii() or any(hint in lower for hint in pattern.hints):
                yield from pattern.spans(text)


def key_spans(text: str) -> Iterator[tuple[int, int]]:
    """As secret_spans(), but only keys and tokens that have a format of their own."""
    for pattern in _PATTERNS:
        if pattern.is_key_format:
            yield from pattern.spans(text)

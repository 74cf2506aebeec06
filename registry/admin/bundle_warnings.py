"""The settings in a bundle's form that are valid, but can have no effect."""

from collections.abc import Iterator

from django.http import QueryDict

from registry.admin.checks import FieldWarning
from registry.models import Bundle, bundle_rules
from registry.sources.spec import DEFAULT_MAX_PROCESSES, default_key_header

READ_FIELDS = (
    "kind",
    "transport",
    "command",
    "auth",
    "api_key",
    "api_key_header",
    "api_key_as_declared",
    "headers_0",
    "isolation",
    "max_processes",
)
# Stands for a header that is not known. It equals no real name, since it has a space.
_UNKNOWN_HEADER = "as declared"


def warnings_of(typed: QueryDict) -> Iterator[FieldWarning]:
    has_command = bool(typed.get("command", "").strip())
    kind = typed.get("kind", "")
    variant = bundle_rules.variant_of(kind, typed.get("transport", ""), has_command=has_command)
    if variant != "stdio":
        yield from _key_warnings(typed, kind)
        return
    has_own_limit = typed.get("max_processes", "") not in ("", str(DEFAULT_MAX_PROCESSES))
    if has_own_limit and typed.get("isolation") == Bundle.Isolation.SHARED:
        text = "The process limit has no effect, since all callers share one process."
        yield FieldWarning("max_processes", text)


def _key_warnings(typed: QueryDict, kind: str) -> Iterator[FieldWarning]:
    auth = typed.get("auth") or Bundle.Auth.KEY
    if kind == Bundle.Kind.CUSTOM:
        auth = Bundle.Auth.KEY
    has_key = bool(typed.get("api_key")) or auth == Bundle.Auth.PER_USER_KEY
    own_header = typed.get("api_key_header", "").strip()
    key_header = (own_header or default_key_header(kind)).lower()
    if kind == Bundle.Kind.OPENAPI and typed.get("api_key_as_declared") and not own_header:
        # Only the document knows where the key goes, so no header is known to be replaced.
        key_header = _UNKNOWN_HEADER
    if own_header and not has_key:
        yield FieldWarning("api_key_header", f"There is no API key to send in {own_header}.")

    # What is sent in place of a fixed value, by the header's name.
    replaced = {key_header: "the API key"} if has_key else {}
    if auth == Bundle.Auth.PER_USER_KEY:
        replaced[key_header] = "each user's own key"
    elif auth != Bundle.Auth.KEY:
        replaced["authorization"] = "the OAuth token"
    if typed.get("api_key") and replaced[key_header] != "the API key":
        yield FieldWarning("api_key", f"The API key is replaced by {replaced[key_header]}.")
    for name in typed.getlist("headers_0"):
        if winner := replaced.get(name.strip().lower()):
            yield FieldWarning("headers_0", f"The header {name} is replaced by {winner}.")

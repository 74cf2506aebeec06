"""Who is asking, and the scopes that they hold."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

ADMIN = "admin"

KEY_NEEDED = "This needs a key, sent as Authorization: Bearer KEY."
KEY_REFUSED = "The key is unknown, expired or revoked."

_ID = r"[A-Za-z*][A-Za-z0-9_*-]*"
_SCOPE = re.compile(
    rf"admin|metrics|(route|bundle|registry|sync):{_ID}|suite:[\w*-]+|tool:{_ID}/.+"
)
SCOPE_FORMS = (
    "admin, metrics, route:KEY, bundle:ID, tool:BUNDLE_ID/NAME, registry:KEY, sync:BUNDLE_ID "
    "or suite:ID"
)


def is_scope(scope: str) -> bool:
    return scope == "tool:*" or (scope.isprintable() and _SCOPE.fullmatch(scope) is not None)


def presented_key(headers: Mapping[str, str]) -> str | None:
    """The key in a request's headers, which must be looked up in lower case."""
    scheme, _, token = headers.get("authorization", "").strip().partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    return headers.get("x-api-key", "").strip() or None


@dataclass(frozen=True)
class Caller:
    # Such as "key:7" or "user:1". It stays the same when a key is rotated.
    id: str
    name: str
    scopes: tuple[str, ...] = ()
    rate_limit: int | None = None
    # Values that its requests may hold, and that must reach no log or record.
    secrets: frozenset[str] = field(default=frozenset(), repr=False)

    def with_secrets(self, secrets: frozenset[str]) -> Self:
        return replace(self, secrets=self.secrets | secrets)

    @property
    def is_admin(self) -> bool:
        return ADMIN in self.scopes

    @property
    def label(self) -> str:
        """To start a sentence with."""
        kind, _, number = self.id.partition(":")
        return f"{kind.capitalize()} '{self.name}'" if number else "An anonymous caller"

    @property
    def is_anonymous(self) -> bool:
        return self.id == ANONYMOUS.id

    def scope_for(self, wanted: str) -> str | None:
        """The scope that covers one such as "route:external"."""
        if self.is_admin:
            return ADMIN
        if wanted in self.scopes:
            return wanted
        return next((scope for scope, glob in self._globs if glob.fullmatch(wanted)), None)

    @cached_property
    def _globs(self) -> list[tuple[str, re.Pattern[str]]]:
        return [
            (scope, re.compile(".*".join(map(re.escape, scope.split("*"))), re.DOTALL))
            for scope in self.scopes
            if "*" in scope
        ]


ANONYMOUS = Caller("anonymous", "anonymous")

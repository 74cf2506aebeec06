"""Callers: the keys, tokens, users and teams that ask, with their scopes and roles."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self, get_args

# Each role has the rights of those before it, except that a viewer calls no tools.
Role = Literal["member", "viewer", "tester", "maintainer"]
ROLES: tuple[Role, ...] = get_args(Role)

ADMIN = "admin"

KEY_NEEDED = "This needs a key, sent as Authorization: Bearer KEY."
KEY_REFUSED = "The key is unknown, expired or revoked."

_ID = r"[A-Za-z*][A-Za-z0-9_*-]*"
_SCOPE = re.compile(
    rf"admin|audit|metrics|(route|bundle|registry|sync):{_ID}|suite:[\w*-]+|tool:{_ID}/.+"
)
SCOPE_FORMS = (
    "admin, audit, metrics, route:KEY, bundle:ID, tool:BUNDLE_ID/NAME, registry:KEY, "
    "sync:BUNDLE_ID or suite:ID"
)


def is_scope(scope: str) -> bool:
    return scope == "tool:*" or (scope.isprintable() and _SCOPE.fullmatch(scope) is not None)


def _is_for_catalogs(scope: str) -> bool:
    return scope == ADMIN or scope.startswith(("route:", "bundle:", "tool:"))


def presented_key(headers: Mapping[str, str]) -> str | None:
    """The key that a request presents. The headers must be found by lower-case names."""
    scheme, _, token = headers.get("authorization", "").strip().partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    return headers.get("x-api-key", "").strip() or None


@dataclass(frozen=True)
class Caller:
    # Such as "key:7", "user:1" or "token:…". Rotating a key or refreshing a token keeps it.
    id: str
    name: str
    scopes: tuple[str, ...] = ()
    rate_limit: int | None = None
    # Values that its requests may hold, and that must reach no log or record.
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    # The scopes of the teams in which it is only a viewer.
    viewed: frozenset[str] = frozenset()
    # The ID of each of its teams, with its role there.
    roles: tuple[tuple[int, Role], ...] = ()
    # The user or the team for whom it acts, and whose rights it never exceeds.
    ceilings: tuple["Caller", ...] = ()
    # The person behind it, whose own accounts at upstreams it uses.
    user_id: int | None = None
    # The team whose key it is.
    team_id: int | None = None
    # The one MCP path at which an OAuth token counts.
    audience: str = ""
    # The name and the address of the person behind it.
    user_name: str = ""
    email: str = ""
    # The teams of that person, in any role, or the team whose key it is: each one's ID and name.
    teams: tuple[tuple[int, str], ...] = ()
    # The name of the OAuth client to which a token was issued.
    client_name: str = ""

    def __hash__(self) -> int:
        """By its ID alone, since its scopes may be many."""
        return hash(self.id)

    def within(self, ceiling: "Caller") -> Self:
        return replace(self, ceilings=(*self.ceilings, ceiling))

    def with_secrets(self, secrets: frozenset[str]) -> Self:
        return replace(self, secrets=self.secrets | secrets) if secrets else self

    @property
    def is_admin(self) -> bool:
        return ADMIN in self.scopes and all(ceiling.is_admin for ceiling in self.ceilings)

    @property
    def is_user(self) -> bool:
        return self.id.startswith("user:")

    @cached_property
    def team_names(self) -> tuple[str, ...]:
        return tuple(sorted(name for _, name in self.teams))

    @cached_property
    def has_view_only_scopes(self) -> bool:
        return bool(self.viewed) or any(ceiling.has_view_only_scopes for ceiling in self.ceilings)

    @cached_property
    def catalog_scopes(self) -> list[str]:
        """The scopes, held or viewed, that decide what is in its catalogs."""
        return sorted(scope for scope in (*self.scopes, *self.viewed) if _is_for_catalogs(scope))

    @cached_property
    def has_tool_scopes(self) -> bool:
        is_own = any(scope.startswith("tool:") for scope in self.scopes)
        return is_own or any(ceiling.has_tool_scopes for ceiling in self.ceilings)

    @cached_property
    def rights_digest(self) -> bytes:
        """Equal for callers who see the same tools, prompts and resources at every URL."""
        rights = (self.catalog_scopes, [ceiling.rights_digest for ceiling in self.ceilings])
        return hashlib.sha256(ascii(rights).encode()).digest()

    @property
    def phrase(self) -> str:
        """How a sentence names the caller, such as `key 'ci'`."""
        kind, _, number = self.id.partition(":")
        return f"{kind} '{self.name}'" if number else "an anonymous caller"

    @property
    def label(self) -> str:
        """The phrase with a capital letter, to start a sentence with."""
        return self.phrase[0].upper() + self.phrase[1:]

    @property
    def audit_name(self) -> str:
        """The audit trail has users by their bare names."""
        return self.name if self.is_user else self.phrase

    @cached_property
    def is_anonymous(self) -> bool:
        return self.id == ANONYMOUS.id

    def covering_scope(self, wanted: str) -> str | None:
        """Find the scope of this caller that grants `wanted`, such as "route:*" for "route:a".

        Returns None if there is none. The caller's ceilings are not looked at.
        """
        if ADMIN in self._scope_set:
            return ADMIN
        if wanted in self._scope_set:
            return wanted
        return next((scope for scope, glob in self._globs if glob.fullmatch(wanted)), None)

    @cached_property
    def _scope_set(self) -> frozenset[str]:
        return frozenset(self.scopes)

    @cached_property
    def _globs(self) -> list[tuple[str, re.Pattern[str]]]:
        return [
            (scope, re.compile(".*".join(map(re.escape, scope.split("*"))), re.DOTALL))
            for scope in self.scopes
            if "*" in scope
        ]


ANONYMOUS = Caller("anonymous", "anonymous")

"""Reading every caller from the database: users, teams, keys and OAuth tokens."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models.signals import post_save, pre_delete
from django.dispatch import receiver
from django.utils import timezone
from oauth2_provider.models import AccessToken, RefreshToken, refresh_token_expire_timedelta

from registry.access.callers import ADMIN, Caller, Role
from registry.catalog.catalogs import Target
from registry.models import AppKey, Bundle, Membership, PortalState, Team

ExpiringCallers = dict[str, tuple[Caller, float | None]]


@dataclass
class LoadedCallers:
    keys: ExpiringCallers = field(default_factory=dict)
    tokens: ExpiringCallers = field(default_factory=dict)
    callers: ExpiringCallers = field(default_factory=dict)
    teams: dict[int, Caller] = field(default_factory=dict)


def audience_of(resources: list[str]) -> Target | None:
    """The MCP URL that a token's `resource` names, if it names exactly one."""
    if len(resources) != 1:
        return None
    return Target.at(urlsplit(resources[0]).path.removeprefix(settings.FORCE_SCRIPT_NAME or ""))


def live_grants() -> Any:
    """One refresh token for each authorization that can still be used."""
    oldest = timezone.now() - refresh_token_expire_timedelta()
    grants = RefreshToken.objects.filter(revoked=None, access_token__expires__gt=oldest)
    return grants.select_related("access_token", "application")


class CallerLoader:
    """Keeps an unchanged caller as the same object, which is quick to recognise."""

    def __init__(self) -> None:
        self._last = self._next = LoadedCallers()

    def load(self) -> LoadedCallers:
        self._next = LoadedCallers(teams=_teams())
        self._load_users()
        self._load_keys()
        self._load_tokens()
        self._last = self._next
        return self._last

    def _add(self, caller: Caller, until: datetime | None = None) -> Caller:
        known, _ = self._last.callers.get(caller.id, (None, None))
        caller = known if known and known == caller else caller
        self._next.callers[caller.id] = caller, until.timestamp() if until else None
        return caller

    def _user(self, user_id: int) -> Caller | None:
        user, _ = self._next.callers.get(f"user:{user_id}", (None, None))
        return user

    def _load_users(self) -> None:
        roles: dict[int, list[Any]] = defaultdict(list)
        members = Membership.objects.order_by("team_id").values_list("user", "team", "role")
        for user_id, team_id, role in members:
            roles[user_id].append((team_id, role))
        users = User.objects.filter(is_active=True).values_list("pk", "username", "is_superuser")
        for pk, name, is_admin in users:
            scopes, viewed = self._granted(roles[pk])
            self._add(
                Caller(
                    f"user:{pk}",
                    name,
                    (ADMIN,) if is_admin else tuple(sorted(scopes)),
                    viewed=frozenset(() if is_admin else viewed - scopes),
                    roles=tuple(roles[pk]),
                    user_id=pk,
                )
            )

    def _granted(self, roles: list[tuple[int, Role]]) -> tuple[set[str], set[str]]:
        """The scopes that these roles may use, and those that they may only view."""
        usable: set[str] = set()
        viewed: set[str] = set()
        for team_id, role in roles:
            scopes = set(self._next.teams[team_id].scopes)
            if role != "maintainer":
                scopes = {scope for scope in scopes if not scope.startswith("sync:")}
            if role == "viewer":
                viewed |= scopes
            else:
                usable |= scopes
        return usable, viewed

    def _load_keys(self) -> None:
        for key in AppKey.objects.all():
            ceilings = [self._user(key.owner_id)] if key.owner_id else []
            if key.team_id:
                ceilings.append(self._next.teams[key.team_id])
            # A disabled user's keys do not work.
            if None in ceilings:
                continue
            caller = Caller(
                f"key:{key.pk}",
                key.name,
                tuple(key.scopes),
                key.rate_limit_per_minute,
                ceilings=tuple(filter(None, ceilings)),
                user_id=key.owner_id,
                team_id=key.team_id,
            )
            caller = self._add(caller, key.expires_at)
            for key_hash, until in key.hashes().items():
                self._next.keys[key_hash] = caller, until.timestamp() if until else None

    def _load_tokens(self) -> None:
        for grant in live_grants():
            token = grant.access_token
            user = self._user(grant.user_id)
            if user and (target := audience_of(token.resource)):
                caller = Caller(
                    f"token:{grant.token_family.hex}",
                    f"{user.name} in {grant.application}"[:200],
                    target.scopes,
                    ceilings=(user,),
                    user_id=user.user_id,
                    audience=target.path,
                )
                caller = self._add(caller, token.expires + refresh_token_expire_timedelta())
                self._next.tokens[token.token_checksum] = caller, token.expires.timestamp()


def _teams() -> dict[int, Caller]:
    own = Bundle.objects.exclude(team=None).values_list("team", "bundle_id")
    grants = [
        ("route", Team.objects.values_list("pk", "routes__route_key")),
        ("bundle", Team.objects.values_list("pk", "bundles__bundle_id")),
        ("bundle", own),
        ("sync", own),
    ]
    scopes: dict[int, set[str]] = defaultdict(set)
    for kind, rows in grants:
        for team_id, name in rows:
            if name:
                scopes[team_id].add(f"{kind}:{name}")
    return {
        pk: Caller(f"team:{pk}", name, tuple(sorted(scopes[pk])), roles=((pk, "tester"),))
        for pk, name in Team.objects.values_list("pk", "name")
    }


@receiver([post_save, pre_delete], sender=User)
def _on_user_change(update_fields: frozenset[str] | None = None, **kwargs: Any) -> None:
    if update_fields != frozenset({"last_login"}):
        PortalState.note_change()


@receiver([post_save, pre_delete], sender=AccessToken)
def _on_token_change(instance: Any, **kwargs: Any) -> None:
    # A client's registration token has no user, and opens nothing.
    if instance.user_id:
        PortalState.note_change()

"""Reading callers from the database: users, keys and OAuth tokens."""

from collections import defaultdict
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from oauth2_provider.models import AccessToken, RefreshToken, refresh_token_expire_timedelta

from registry.access.callers import ADMIN, Caller, Role
from registry.catalog.targets import Target
from registry.directory.changes import Changes, RowIds, among
from registry.directory.published import ExpiringCaller
from registry.models import AppKey, DirectoryChange, Membership

Kind = DirectoryChange.Kind


def audience_of(resources: list[str]) -> Target | None:
    """The MCP URL that a token's `resource` names, if it names exactly one."""
    if len(resources) != 1:
        return None
    return Target.at(urlsplit(resources[0]).path.removeprefix(settings.FORCE_SCRIPT_NAME or ""))


def unused_refresh_tokens() -> Any:
    """Select the usable refresh tokens. One that was presented twice has several successors."""
    oldest = timezone.now() - refresh_token_expire_timedelta()
    return RefreshToken.objects.filter(revoked=None, access_token__expires__gt=oldest)


def live_grants() -> Any:
    """One refresh token, the newest, for each authorization that can still be used."""
    unused = unused_refresh_tokens()
    newer = unused.filter(token_family=OuterRef("token_family"), pk__gt=OuterRef("pk"))
    return unused.exclude(Exists(newer)).select_related("access_token", "application")


class CallerLoader:
    """Reads the callers that a change touches. The mappings that it has given out never change."""

    def __init__(self) -> None:
        self._teams: dict[int, Caller] = {}
        self.callers: dict[str, ExpiringCaller] = {}
        self.keys: dict[str, ExpiringCaller] = {}
        self.tokens: dict[str, ExpiringCaller] = {}
        # By a caller's ID, the hashes under which it is in `keys` or `tokens`.
        self._hashes: dict[str, list[str]] = {}
        # By a user's ID, the IDs of the callers that are their tokens.
        self._tokens_of: dict[int, list[str]] = {}
        self._previous = self.callers
        self._reloaded: set[str] = set()

    def load(
        self, changes: Changes, teams: dict[int, Caller], changed_teams: set[int]
    ) -> frozenset[str] | None:
        """Returns the IDs of the callers that may have changed, or None if any may have."""
        self._teams = teams
        if changed_teams and not changes.is_everything:
            members = Membership.objects.filter(team__in=changed_teams).order_by()
            changes.add(Kind.USER, set(members.values_list("user", flat=True)))
        if not changed_teams and not changes.has(Kind.USER, Kind.KEY):
            return frozenset()
        self._start_new_mappings(is_empty=changes.is_everything)
        user_ids = changes.of(Kind.USER)
        self._load_users(user_ids)
        self._load_keys(changes.of(Kind.KEY), user_ids, changed_teams)
        self._load_tokens(user_ids)
        self._previous = self.callers
        return None if changes.is_everything else frozenset(self._reloaded)

    def _start_new_mappings(self, *, is_empty: bool) -> None:
        self._reloaded = set()
        self.callers = {} if is_empty else self.callers.copy()
        self.keys = {} if is_empty else self.keys.copy()
        self.tokens = {} if is_empty else self.tokens.copy()
        if is_empty:
            self._hashes.clear()
            self._tokens_of.clear()

    def _remove(self, caller_id: str) -> None:
        self._reloaded.add(caller_id)
        self.callers.pop(caller_id, None)
        for secret_hash in self._hashes.pop(caller_id, ()):
            self.keys.pop(secret_hash, None)
            self.tokens.pop(secret_hash, None)

    def _add(self, caller: Caller, until: datetime | None = None) -> Caller:
        """Store a caller. An unchanged one stays the same object, which is quick to compare."""
        known, _ = self._previous.get(caller.id, (None, None))
        if known and known == caller:
            caller = known
        self.callers[caller.id] = caller, until.timestamp() if until else None
        self._reloaded.add(caller.id)
        return caller

    def _user(self, user_id: int) -> Caller | None:
        user, _ = self.callers.get(f"user:{user_id}", (None, None))
        return user

    def _load_users(self, user_ids: RowIds) -> None:
        for user_id in user_ids or ():
            self._remove(f"user:{user_id}")
        roles: dict[int, list[Any]] = defaultdict(list)
        members = among(Membership.objects.order_by("team_id"), user_ids, "user")
        for user_id, team_id, role in members.values_list("user", "team", "role"):
            roles[user_id].append((team_id, role))
        users = among(User.objects.filter(is_active=True), user_ids)
        columns = ("pk", "username", "email", "is_superuser")
        for pk, name, email, is_admin in users.values_list(*columns):
            scopes, viewed = self._granted(roles[pk])
            self._add(
                Caller(
                    f"user:{pk}",
                    name,
                    (ADMIN,) if is_admin else tuple(sorted(scopes)),
                    viewed=frozenset(() if is_admin else viewed - scopes),
                    roles=tuple(roles[pk]),
                    user_id=pk,
                    user_name=name,
                    email=email,
                    teams=tuple((team_id, self._teams[team_id].name) for team_id, _ in roles[pk]),
                )
            )

    def _granted(self, roles: list[tuple[int, Role]]) -> tuple[set[str], set[str]]:
        """The scopes that these roles may use, and those that they may only view."""
        usable: set[str] = set()
        viewed: set[str] = set()
        for team_id, role in roles:
            scopes = set(self._teams[team_id].scopes)
            if role != "maintainer":
                scopes = {scope for scope in scopes if not scope.startswith("sync:")}
            if role == "viewer":
                viewed |= scopes
            else:
                usable |= scopes
        return usable, viewed

    def _load_keys(self, key_ids: RowIds, user_ids: RowIds, team_ids: set[int]) -> None:
        """Load these keys, and those of these users and teams."""
        rows = AppKey.objects.order_by()
        if key_ids is not None:
            rows = rows.filter(Q(pk__in=key_ids) | Q(owner__in=user_ids) | Q(team__in=team_ids))
            for key_id in key_ids:
                self._remove(f"key:{key_id}")
        for key in rows:
            self._remove(f"key:{key.pk}")
            self._add_key(key)

    def _add_key(self, key: AppKey) -> None:
        ceilings = [self._user(key.owner_id)] if key.owner_id else []
        if key.team_id:
            ceilings.append(self._teams[key.team_id])
        # A disabled user's keys do not work.
        if None in ceilings:
            return
        holders = tuple(filter(None, ceilings))
        caller = Caller(
            f"key:{key.pk}",
            key.name,
            tuple(key.scopes),
            key.rate_limit_per_minute,
            ceilings=holders,
            user_id=key.owner_id,
            team_id=key.team_id,
            user_name=holders[0].user_name if holders else "",
            email=holders[0].email if holders else "",
            teams=tuple(sorted({team for holder in holders for team in holder.teams})),
        )
        caller = self._add(caller, key.expires_at)
        hashes = key.hashes()
        self._hashes[caller.id] = list(hashes)
        for key_hash, until in hashes.items():
            self.keys[key_hash] = caller, until.timestamp() if until else None

    def _load_tokens(self, user_ids: RowIds) -> None:
        for user_id in user_ids or ():
            for caller_id in self._tokens_of.pop(user_id, ()):
                self._remove(caller_id)
        # A refresh leaves the earlier access tokens to run out by themselves.
        unexpired = among(AccessToken.objects.filter(expires__gt=timezone.now()), user_ids, "user")
        expiries: dict[UUID, dict[str, datetime]] = defaultdict(dict)
        for family, token_hash, expires in unexpired.values_list(
            "refresh_token__token_family", "token_checksum", "expires"
        ):
            expiries[family][token_hash] = expires
        for grant in among(live_grants(), user_ids, "user"):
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
                    user_name=user.user_name,
                    email=user.email,
                    teams=user.teams,
                    client_name=str(grant.application),
                )
                caller = self._add(caller, token.expires + refresh_token_expire_timedelta())
                self._hashes[caller.id] = list(expiries[grant.token_family])
                for token_hash, expires in expiries[grant.token_family].items():
                    self.tokens[token_hash] = caller, expires.timestamp()
                self._tokens_of.setdefault(grant.user_id, []).append(caller.id)

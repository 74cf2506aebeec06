"""Teams, their members' roles, and invitations to join them."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from typing import Any, Self, TypeVar

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import DomainNameValidator
from django.db import models, transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.signals import m2m_changed
from django.utils import timezone

from registry.access.callers import ROLES, Role
from registry.access.decisions import Access
from registry.directory.published import hash_key
from registry.events.audit_trail import Author
from registry.lib.jsontext import storable
from registry.models.change_log import DirectoryChange
from registry.models.fields import JsonTextField
from registry.models.file_managed import FileManaged
from registry.models.portal import Configuration, PortalState, validate_id

Row = TypeVar("Row", bound=models.Model)

ROLE_CHOICES = [(role, role) for role in ROLES]
INVITATION_DAYS = 7


class TeamOwnedQuerySet(models.QuerySet[Row]):
    """For rows with a `team`. A row that has none belongs to the admins."""

    def open_to(self, access: Access, role: Role = "viewer") -> Self:
        """Select the rows of the teams in which the caller has the role. An admin gets all."""
        return self.all() if access.caller.is_admin else self.filter(team__in=access.team_ids(role))


class Team(Configuration, FileManaged):
    name = models.CharField(max_length=64, unique=True, validators=[validate_id])
    routes: "models.ManyToManyField[Any, Any]" = models.ManyToManyField(
        "Route", blank=True, related_name="+"
    )
    bundles: "models.ManyToManyField[Any, Any]" = models.ManyToManyField(
        "Bundle", blank=True, related_name="+"
    )
    # The role that each group of the OIDC provider gives.
    groups = JsonTextField(default=dict, blank=True)
    # The role that a verified address at each e-mail domain gives.
    domains = JsonTextField(default=dict, blank=True)
    # The role that an applied file gives to each user name that has no account yet.
    awaited_members = JsonTextField(default=dict, blank=True, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        for field, roles in (("groups", self.groups), ("domains", self.domains)):
            for name, role in roles.items():
                if role not in ROLES:
                    message = storable(f"{name}: the role must be one of {', '.join(ROLES)}.")
                    raise ValidationError({field: message})
        self.domains = _checked_domains(self.domains)

    def has(self, row: Any) -> bool:
        """Whether the team owns this bundle or route, or is granted the whole of it."""
        grants = self.routes if isinstance(row, self.routes.model) else self.bundles
        return bool(row.team_id == self.pk or grants.filter(pk=row.pk).exists())

    def role_for_groups(self, groups: Collection[str]) -> str:
        """The highest role that these OIDC groups give here, or ""."""
        return _highest(*(self.groups.get(group, "") for group in groups))

    @property
    def summary(self) -> str:
        members = self.memberships.select_related("user")
        lists = {
            "Routes": self.routes.all(),
            "Bundles": self.bundles.all(),
            "Groups": [f"{group} ({role})" for group, role in self.groups.items()],
            "Domains": [f"{domain} ({role})" for domain, role in self.domains.items()],
            "Members": [f"{member.user} ({member.role})" for member in members],
        }
        sentences = []
        for title, entries in lists.items():
            listed = ", ".join(map(str, entries)) or "none"
            sentences.append(f"{title}: {listed}.")
        return " ".join(sentences)

    @property
    def edited_with_it(self) -> dict[str, Any]:
        """The members, whom the admin's form would overwrite too."""
        roles = self.memberships.values_list("user__username", "role")
        return {"the list of members": dict(roles)}

    def set_role(self, user: User, role: str | None, by: Author) -> None:
        """Add a member, or change their role, as a person has decided. None removes them."""
        with self._editing(user, by) as member:
            member.set_role(role or "")

    def set_granted_role(self, user: User, role: str, by: Author) -> None:
        """Set the role that the user has apart from their groups. "" takes that away."""
        with self._editing(user, by) as member:
            member.set_granted_role(role)

    def add_invited(self, user: User, role: str, by: Author) -> None:
        with self._editing(user, by) as member:
            member.add_invited_role(role)

    def set_provider_roles(self, user: User, by_groups: str, by_domain: str, by: Author) -> None:
        with self._editing(user, by) as member:
            member.set_provider_roles(by_groups, by_domain)

    @contextmanager
    def _editing(self, user: User, by: Author) -> Iterator["Membership"]:
        """Store what the block does to a membership. One that is left with no role is deleted."""
        with transaction.atomic():
            PortalState.lock()
            stored = self.memberships.filter(user=user).first()
            member = copy(stored) if stored else Membership(team=self, user=user, role="")
            yield member
            if stored is None:
                if member.role:
                    member.save()
                    by.added(member)
            elif not member.role:
                by.deleted(stored)
                stored.delete()
            elif member.role != stored.role:
                member.save()
                by.changed(member, f"Changed the role from {stored.role}")
            elif member.sources != stored.sources:
                member.save()
                by.changed(member, "Changed where the role comes from")

    def last_maintainer_id(self) -> int | None:
        """The user's ID, if the team has exactly one maintainer who can sign in."""
        maintainers = self.memberships.filter(role="maintainer", user__is_active=True)
        user_ids = list(maintainers.order_by().values_list("user", flat=True)[:2])
        return user_ids[0] if len(user_ids) == 1 else None


def _checked_domains(roles: dict[str, str]) -> dict[str, str]:
    """Refuse what is no domain name, and return the others in lower case."""
    checked = {}
    for typed, role in roles.items():
        try:
            DomainNameValidator(accept_idna=False)(typed)
        except ValidationError:
            message = f"{typed!r} is not a domain in ASCII, such as example.com, with no @ or *."
            raise ValidationError({"domains": message}) from None
        domain = typed.lower().removesuffix(".")
        if domain in checked:
            raise ValidationError({"domains": f"{domain} is named twice."})
        checked[domain] = role
    return checked


def _on_grants_changed(instance: Team, action: str, **kwargs: Any) -> None:
    if action.startswith("pre_"):
        instance.note_change()


m2m_changed.connect(_on_grants_changed, sender=Team.routes.through)
m2m_changed.connect(_on_grants_changed, sender=Team.bundles.through)


def _highest(*roles: str) -> str:
    return next((role for role in reversed(ROLES) if role in roles), "")


class Membership(Configuration):
    """A user's role in a team, and where it comes from.

    A role that a person has set holds, whatever the user's groups say. Otherwise the higher of the
    groups' role and the invitations' is in force. An e-mail domain counts as one more group.
    """

    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    # The role in force.
    role = models.CharField(max_length=20, choices=ROLE_CHOICES, default="tester")
    is_from_group = models.BooleanField("from a group", default=False, editable=False)
    # What the groups gave at the last sign-in, while a granted role is in force instead.
    unused_group_role = models.CharField(max_length=20, blank=True, editable=False)
    # Whether the e-mail domain gave a higher role than the groups, and if so the groups' role.
    is_from_domain = models.BooleanField("from a domain", default=False, editable=False)
    outranked_group_role = models.CharField(max_length=20, blank=True, editable=False)
    # What invitations or an applied file have given, unless a person has set a role since.
    invited_role = models.CharField(max_length=20, blank=True, editable=False)

    class Meta:
        verbose_name = "member"
        ordering = ["user__username"]
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_role_in_a_team")]

    def __str__(self) -> str:
        return f"{self.user} as {self.role} in {self.team}"

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        stored = self.stored()
        if stored and stored.user_id != self.user_id:
            stored.note_change()
        super().save(*args, **kwargs)

    @property
    def change_subject(self) -> tuple[str, int]:
        return DirectoryChange.Kind.USER, self.user_id

    @property
    def is_set_by_person(self) -> bool:
        return not self.is_from_group and self.role != self.invited_role

    @property
    def granted_role(self) -> str:
        """The role that stays when the user leaves their groups, or ""."""
        return self.invited_role if self.is_from_group else self.role

    @property
    def group_role(self) -> str:
        return self.role if self.is_from_group else self.unused_group_role

    @property
    def role_without_domain(self) -> str:
        """What the provider's groups alone gave, when they were last known."""
        return self.outranked_group_role if self.is_from_domain else self.group_role

    @property
    def sources(self) -> tuple[bool, str, str, str]:
        return self.is_from_group, self.group_role, self.role_without_domain, self.invited_role

    @property
    def origin(self) -> str:
        """Where the role comes from, in words. Empty if no group or domain has a part in it."""
        source = "an e-mail domain" if self.is_from_domain else "a group"
        if self.is_from_group:
            otherwise = f"; invited as a {self.invited_role}" if self.invited_role else ""
            return f"from {source}{otherwise}"
        return f"granted; {source} gives {self.group_role}" if self.group_role else ""

    @property
    def summary(self) -> str:
        return f"The role is {self.origin}." if self.origin else ""

    def set_role(self, role: str) -> None:
        """Apply a person's choice. If it is the groups' role, it ends when the user leaves them."""
        if role != self.role:
            self.invited_role = ""
            self._put_in_force(role, self.group_role, is_from_group=role == self.group_role)

    def set_granted_role(self, role: str) -> None:
        """As with an invitation, the higher of this and the groups' role is in force."""
        self.invited_role = role
        self._take_highest(self.group_role)

    def add_invited_role(self, role: str) -> None:
        """Give an invitation's role, unless the member has a higher one."""
        if self.is_set_by_person:
            self.role = _highest(self.role, role)
        else:
            self.invited_role = _highest(self.invited_role, role)
            self._take_highest(self.group_role)

    def set_provider_roles(self, by_groups: str, by_domain: str) -> None:
        role = _highest(by_groups, by_domain)
        self.is_from_domain = role != by_groups
        self.outranked_group_role = by_groups if self.is_from_domain else ""
        if self.is_set_by_person:
            self.unused_group_role = role
        else:
            self._take_highest(role)

    def _take_highest(self, group_role: str) -> None:
        role = _highest(group_role, self.invited_role)
        self._put_in_force(role, group_role, is_from_group=role != self.invited_role)

    def _put_in_force(self, role: str, group_role: str, *, is_from_group: bool) -> None:
        self.role = role
        self.is_from_group = is_from_group
        self.unused_group_role = "" if is_from_group else group_role


def lock_user(user_id: int) -> None:
    """Take the lock for one user's tokens, until the transaction ends."""
    User.objects.select_for_update(no_key=True).filter(pk=user_id).values("pk").first()


def is_awaited(username: str) -> bool:
    """Whether a team has a role ready for an account of this name."""
    awaited = Team.objects.exclude(awaited_members={}).values_list("awaited_members", flat=True)
    return any(username.casefold() == name.casefold() for names in awaited for name in names)


def gives_any_role(groups: Collection[str], domain: str) -> bool:
    """Whether a team names one of these OIDC groups, or this e-mail domain."""
    teams = Team.objects.all()
    return any(team.role_for_groups(groups) or domain in team.domains for team in teams)


def follow_groups(user: User, groups: Collection[str] | None, domain: str = "") -> None:
    """Give the roles of the user's groups and verified domain, and take away what has ended.

    `groups` is None if the provider did not say. The role that they gave earlier then stays, but
    is lowered to the highest role that any group of the team still gives.
    """
    by = Author("by the groups or the domain at the sign-in provider", name="the sign-in provider")
    members = {member.team_id: member for member in user.memberships.all()}
    for team in Team.objects.all():
        member = members.get(team.pk) or Membership(role="")
        if groups is None:
            limit = team.role_for_groups(team.groups)
            by_groups = min(member.role_without_domain, limit, key=("", *ROLES).index)
        else:
            by_groups = team.role_for_groups(groups)
        by_domain = team.domains.get(domain, "")
        wanted = by_groups, _highest(by_groups, by_domain)
        if (member.role_without_domain, member.group_role) != wanted:
            team.set_provider_roles(user, by_groups, by_domain, by)


class InvitationQuerySet(models.QuerySet["Invitation"]):
    def unexpired(self) -> Self:
        """Each invitation gets `works`, which is true only while its inviter may still invite."""
        return self.filter(expires_at__gt=timezone.now()).annotate(works=self._inviter_may_invite())

    def working(self) -> Self:
        return self.filter(self._inviter_may_invite(), expires_at__gt=timezone.now())

    @staticmethod
    def _inviter_may_invite() -> Q:
        as_maintainer = Membership.objects.filter(
            team=OuterRef("team"), user=OuterRef("inviter"), role="maintainer"
        )
        may_invite = Q(inviter__is_superuser=True) | Q(Exists(as_maintainer))
        return Q(inviter__is_active=True) & may_invite


class Invitation(models.Model):
    """A link for joining a team. Only its hash is stored, and using it deletes the row."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=20, choices=ROLE_CHOICES, default="tester")
    note = models.CharField("for whom", max_length=200)
    inviter = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    hash = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField(editable=False)

    objects = InvitationQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.note} as {self.role} in {self.team}"

    def issue(self) -> str:
        """Save the invitation. Returns its link, which cannot be read again."""
        token = secrets.token_urlsafe(32)
        self.hash = hash_key(token)
        self.expires_at = timezone.now() + timedelta(days=INVITATION_DAYS)
        self.save()
        return f"{settings.PUBLIC_URL}/join/{token}"

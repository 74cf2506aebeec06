import secrets
from collections.abc import Collection
from datetime import timedelta
from typing import Any, Self, TypeVar

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models.signals import m2m_changed
from django.utils import timezone

from registry.access.callers import ROLES, Role
from registry.access.decisions import Access
from registry.directory.published import hash_key
from registry.events.audit_trail import Author
from registry.lib.jsontext import storable
from registry.models.fields import JsonTextField
from registry.models.portal import Configuration, PortalState, validate_id

Row = TypeVar("Row", bound=models.Model)

ROLE_CHOICES = [(role, role) for role in ROLES]
INVITATION_DAYS = 7


class TeamOwnedQuerySet(models.QuerySet[Row]):
    """For rows with a `team`. Those that have none are the admins'."""

    def open_to(self, access: Access, role: Role = "viewer") -> Self:
        return self.all() if access.caller.is_admin else self.filter(team__in=access.team_ids(role))


class Team(Configuration):
    name = models.CharField(max_length=64, unique=True, validators=[validate_id])
    routes: "models.ManyToManyField[Any, Any]" = models.ManyToManyField(
        "Route", blank=True, related_name="+"
    )
    bundles: "models.ManyToManyField[Any, Any]" = models.ManyToManyField(
        "Bundle", blank=True, related_name="+"
    )
    # The role that each group of the OIDC provider gives.
    groups = JsonTextField(default=dict, blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        for group, role in self.groups.items():
            if role not in ROLES:
                message = storable(f"{group}: the role must be one of {', '.join(ROLES)}.")
                raise ValidationError({"groups": message})

    @property
    def summary(self) -> str:
        lists = {
            "Routes": self.routes.all(),
            "Bundles": self.bundles.all(),
            "Groups": [f"{group} ({role})" for group, role in self.groups.items()],
            "Members": [f"{m.user} ({m.role})" for m in self.memberships.select_related("user")],
        }
        return " ".join(f"{k}: {', '.join(map(str, v)) or 'none'}." for k, v in lists.items())

    @transaction.atomic
    def set_role(
        self, user: User, role: str | None, by: Author, *, from_group: bool = False
    ) -> None:
        """None removes the member."""
        PortalState.lock()
        member = self.memberships.filter(user=user).first()
        if role is None and member:
            by.deleted(member)
            member.delete()
        elif role and not member:
            by.added(self.memberships.create(user=user, role=role, is_from_group=from_group))
        elif role and member and (member.role, member.is_from_group) != (role, from_group):
            was, member.role, member.is_from_group = member.role, role, from_group
            member.save()
            by.changed(member, f"Changed the role from {was}")


def _note_grant(action: str, **kwargs: Any) -> None:
    if action.startswith("pre_"):
        PortalState.note_change()


for _grants in (Team.routes, Team.bundles):
    m2m_changed.connect(_note_grant, sender=_grants.through)


class Membership(Configuration):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=20, choices=ROLE_CHOICES, default="tester")
    # Then it follows the user's groups at each sign-in.
    is_from_group = models.BooleanField("from a group", default=False, editable=False)

    class Meta:
        verbose_name = "member"
        ordering = ["user__username"]
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_role_in_a_team")]

    def __str__(self) -> str:
        return f"{self.user} as {self.role} in {self.team}"


def roles_for_groups(groups: Collection[str]) -> dict[Team, Role]:
    """The highest that they give in each team."""
    given = {team: {team.groups.get(group) for group in groups} for team in Team.objects.all()}
    return {team: role for team, roles in given.items() for role in ROLES if role in roles}


def follow_groups(user: User, groups: Collection[str]) -> None:
    """Leaves alone what an admin or a maintainer has set."""
    by = Author("by the groups at the sign-in provider", name="the sign-in provider")
    wanted = roles_for_groups(groups)
    members = {member.team: member for member in user.memberships.select_related("team")}
    for team in wanted.keys() | members.keys():
        if team not in members or members[team].is_from_group:
            team.set_role(user, wanted.get(team), by, from_group=True)


class Invitation(models.Model):
    """Only the link's hash is stored. Using the link deletes the row."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=20, choices=ROLE_CHOICES, default="tester")
    note = models.CharField("for whom", max_length=200)
    inviter = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    hash = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField(editable=False)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.note} as {self.role} in {self.team}"

    def issue(self) -> str:
        """Saves it. Its link is returned this once."""
        token = secrets.token_urlsafe(32)
        self.hash = hash_key(token)
        self.expires_at = timezone.now() + timedelta(days=INVITATION_DAYS)
        self.save()
        return f"{settings.PUBLIC_URL}/join/{token}"

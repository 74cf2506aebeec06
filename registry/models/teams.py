"""Teams, their members' roles, and invitations to join them."""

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
from registry.models.change_log import DirectoryChange
from registry.models.fields import JsonTextField
from registry.models.portal import Configuration, PortalState, validate_id

Row = TypeVar("Row", bound=models.Model)

ROLE_CHOICES = [(role, role) for role in ROLES]
INVITATION_DAYS = 7


class TeamOwnedQuerySet(models.QuerySet[Row]):
    """For rows with a `team`. Those that have none are the admins'."""

    def open_to(self, access: Access, role: Role = "viewer") -> Self:
        """Select the rows of the teams in which the caller has the role. An admin gets all."""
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
        members = self.memberships.select_related("user")
        lists = {
            "Routes": self.routes.all(),
            "Bundles": self.bundles.all(),
            "Groups": [f"{group} ({role})" for group, role in self.groups.items()],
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

    @transaction.atomic
    def set_role(
        self, user: User, role: str | None, by: Author, *, from_group: bool = False
    ) -> None:
        """Add a member, or change their role. A role of None removes them."""
        PortalState.lock()
        member = self.memberships.filter(user=user).first()
        if role is None and member:
            by.deleted(member)
            member.delete()
        elif role and not member:
            by.added(self.memberships.create(user=user, role=role, is_from_group=from_group))
        elif role and member and (member.role, member.is_from_group) != (role, from_group):
            old_role = member.role
            member.role = role
            member.is_from_group = from_group
            member.save()
            by.changed(member, f"Changed the role from {old_role}")


def _on_grants_changed(instance: Team, action: str, **kwargs: Any) -> None:
    if action.startswith("pre_"):
        instance.note_change()


m2m_changed.connect(_on_grants_changed, sender=Team.routes.through)
m2m_changed.connect(_on_grants_changed, sender=Team.bundles.through)


class Membership(Configuration):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=20, choices=ROLE_CHOICES, default="tester")
    # If so, the role follows the user's groups at each sign-in.
    is_from_group = models.BooleanField("from a group", default=False, editable=False)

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


def lock_user(user_id: int) -> None:
    """Take the lock for one user's tokens, until the transaction ends."""
    User.objects.select_for_update(no_key=True).filter(pk=user_id).values("pk").first()


def roles_for_groups(groups: Collection[str]) -> dict[Team, Role]:
    """Find the highest role that these OIDC groups give in each team."""
    highest: dict[Team, Role] = {}
    for team in Team.objects.all():
        given = {team.groups.get(group) for group in groups}
        # ROLES goes from the lowest to the highest.
        for role in ROLES:
            if role in given:
                highest[team] = role
    return highest


def follow_groups(user: User, groups: Collection[str]) -> None:
    """Give the user the roles of their groups, except where an admin or a maintainer set one."""
    by = Author("by the groups at the sign-in provider", name="the sign-in provider")
    wanted = roles_for_groups(groups)
    members = {member.team: member for member in user.memberships.select_related("team")}
    for team in wanted.keys() | members.keys():
        if team not in members or members[team].is_from_group:
            team.set_role(user, wanted.get(team), by, from_group=True)


class Invitation(models.Model):
    """A link for joining a team. Only its hash is stored, and using it deletes the row."""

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
        """Save the invitation. Returns its link, which cannot be read again."""
        token = secrets.token_urlsafe(32)
        self.hash = hash_key(token)
        self.expires_at = timezone.now() + timedelta(days=INVITATION_DAYS)
        self.save()
        return f"{settings.PUBLIC_URL}/join/{token}"

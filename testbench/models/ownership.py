"""What the Test Bench's models that belong to a team have in common."""

from typing import Any

from django.db import models
from django.db.models import Q

from registry.models import Team
from registry.models.teams import TeamOwnedQuerySet


class TeamOwned(models.Model):
    """A row that belongs to a team. With no team, it belongs to the admins."""

    team = models.ForeignKey(Team, models.CASCADE, null=True, blank=True, related_name="+")

    objects = TeamOwnedQuerySet.as_manager()

    class Meta:
        abstract = True

    @property
    def summary(self) -> str:
        return f"It belongs to {self.team or 'the admins'}."

    @property
    def full_name(self) -> str:
        return f"{self.team} / {self}" if self.team else str(self)


def one_name_in_a_team(noun: str) -> list[Any]:
    """Make names unique within each team, and among the admins' rows.

    That takes two constraints, since SQLite never treats two nulls as equal.
    """
    name = noun.replace(" ", "_")
    message = f"There is another {noun} of that name."
    return [
        models.UniqueConstraint(
            fields=["team", "name"],
            condition=Q(team__isnull=False),
            name=f"one_{name}_name_in_a_team",
            violation_error_message=message,
        ),
        models.UniqueConstraint(
            fields=["name"],
            condition=Q(team__isnull=True),
            name=f"one_{name}_name_for_admins",
            violation_error_message=message,
        ),
    ]

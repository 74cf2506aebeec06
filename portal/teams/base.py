"""What the pages of a team share."""

from django.http import Http404

from portal.pages.base import require_allowed
from registry.access.callers import Role
from registry.access.decisions import Access
from registry.models import Team

# How the audit trail says where a change was made.
ON_TEAM_PAGE = "on the team's page"


def find_team(access: Access, name: str, role: Role) -> Team:
    """Find a team in which the user has this role. To someone outside the team, it is a 404."""
    team = Team.objects.filter(name=name).first()
    if team is None or not access.has_role(team.pk, "member"):
        raise Http404
    require_allowed(access.has_role(team.pk, role))
    return team

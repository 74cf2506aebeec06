"""Teams. A file has only the roles that were granted, and leaves those of OIDC groups alone."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet
from rest_framework.exceptions import ValidationError

from portal.apply.kinds.base import FileContext, Kind, Written
from registry.api.teams import TeamSerializer
from registry.events.audit_trail import SYSTEM_USERNAME
from registry.lib.jsontext import JsonObject
from registry.models import Team
from registry.models.prefetches import members_with_users, names_of_grants
from registry.transfer import differences
from registry.transfer.exporting import ListWriter

# `members: keep` leaves the members as they are, for the team's maintainers to manage.
KEEP = "keep"

_BLANK: JsonObject = {"routes": [], "bundles": [], "members": {}, "groups": {}, "domains": {}}


class _AppliedTeamSerializer(TeamSerializer):
    def validate_members(self, roles: dict[str, str]) -> Any:
        """A user may have no account yet, as on a new portal."""
        for name in roles:
            if name == SYSTEM_USERNAME or not (name.strip() and name.isprintable()):
                raise ValidationError(f"{name[:150]!r} is not a valid user name.")
        return roles


class TeamKind(Kind):
    name = "team"
    list_name = "teams"
    model = Team

    def rows(self) -> QuerySet[Any]:
        return Team.objects.prefetch_related(*names_of_grants(), members_with_users())

    def write(self, stored: Team | None, members: JsonObject, context: FileContext) -> Written:
        keeps_members = members.get("members") == KEEP
        if isinstance(members.get("members"), str) and not keeps_members:
            raise ValidationError(
                {"members": f"This must map user names to roles, or be the word {KEEP}."}
            )
        given = {
            name: value
            for name, value in members.items()
            if not (keeps_members and name == "members")
        }
        fields = _BLANK | _AppliedTeamSerializer().run_validation(given)
        before = _members_of(stored) if stored else _BLANK
        # An entry whose name was refused is tried again without it.
        team_name = fields.get("name", "")
        row = stored or Team.objects.filter(name=team_name).first() or Team(name=team_name)
        row.groups, row.domains = fields["groups"], fields["domains"]
        row.full_clean()
        roles = before["members"] if keeps_members else fields["members"]
        granted = _granted_roles(stored) if stored else {}
        users = User.objects.in_bulk([*roles, *granted], field_name="username")
        # Awaited members who now have an account. The plan shows their role as new.
        arrived = [name for name in row.awaited_members if name in users and name not in granted]
        before = before | {
            "members": {n: role for n, role in before["members"].items() if n not in arrived}
        }
        row.awaited_members = {name: role for name, role in roles.items() if name not in users}
        after = {
            "routes": sorted(map(str, fields["routes"])),
            "bundles": sorted(map(str, fields["bundles"])),
            "members": roles,
            "groups": row.groups,
            "domains": row.domains,
        }
        found = list(differences.of_members(before, after))
        if found or arrived:
            row.save()
            row.routes.set(fields["routes"])
            row.bundles.set(fields["bundles"])
            for name, user in users.items():
                if roles.get(name) != granted.get(name):
                    row.set_granted_role(user, roles.get(name, ""), context.author)
        warnings = [
            (
                "members",
                f"There is no user {name!r} yet. Apply the file again once there is.",
            )
            for name in row.awaited_members
        ]
        # Its grants and members were read before they were written.
        fresh = Team.objects.get(pk=row.pk)
        return Written(fresh, found if found or stored is None else None, warnings)

    def read_for_export(self) -> ListWriter:
        entries = [
            {"name": row.name} | {name: value for name, value in _members_of(row).items() if value}
            for row in sorted(self.rows(), key=str)
        ]
        return lambda placeholder: entries


def _granted_roles(team: Team) -> dict[str, str]:
    members = team.memberships.all()
    return {each.user.username: each.granted_role for each in members if each.granted_role}


def _members_of(team: Team) -> JsonObject:
    return {
        "routes": sorted(map(str, team.routes.all())),
        "bundles": sorted(map(str, team.bundles.all())),
        "members": dict(sorted((team.awaited_members | _granted_roles(team)).items())),
        "groups": dict(sorted(team.groups.items())),
        "domains": dict(sorted(team.domains.items())),
    }

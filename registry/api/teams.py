"""The API for teams, /api/portal/teams, and the member `team` of what a team can own."""

from typing import Any

from django.contrib.auth.models import User
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from registry.access.callers import ROLES, Role
from registry.api.permissions import access_of
from registry.api.serializing import ManagedByField, StrictSerializer, Text
from registry.api.views import ConfigurationViewSet, author
from registry.events.audit_trail import SYSTEM_USERNAME
from registry.lib.jsontext import JsonObject
from registry.models import Bundle, Membership, Route, Team
from registry.models.prefetches import members_with_users, names_of_grants
from registry.protocol import as_object


class TeamField(serializers.CharField):
    """A team by its name. A team that the caller is not in looks like a missing one."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, allow_null=True, **kwargs)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        name = super().run_validation(data)
        if name is None:
            return None
        team = Team.objects.filter(name=name).first()
        request = self.context.get("request")
        if team is None or (request and not access_of(request).has_role(team.pk, "member")):
            raise serializers.ValidationError(f"There is no team {name!r}.")
        return team


def owning_team(request: Request, row: Any, sent: JsonObject, role: Role) -> Team | None:
    """Decide which team a row is to belong to. A caller with one team need not name it."""
    access = access_of(request)
    team: Team | None = sent.get("team", row and row.team)
    if team is None and "team" not in sent and not access.caller.is_admin:
        own = access.team_ids(role)
        team = Team.objects.filter(pk=own[0]).first() if len(own) == 1 else None
    if not access.has_role(team.pk if team else None, role):
        raise serializers.ValidationError({"team": f"Name a team in which you are a {role}."})
    return team


def _names_field(help_text: str) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), required=False, help_text=help_text)


def _roles_field(help_text: str) -> serializers.DictField:
    wrong = f'"{{input}}" is not a valid choice. Use {", ".join(ROLES)}.'
    role = serializers.ChoiceField(ROLES, error_messages={"invalid_choice": wrong})
    return serializers.DictField(child=role, required=False, help_text=help_text)


def _find_by_names(rows: Any, column: str, names: Any) -> dict[str, Any]:
    """Look rows up by a column, and refuse a name that has none."""
    wanted = [name for name in names if name.isprintable()]
    found = {getattr(row, column): row for row in rows.filter(**{f"{column}__in": wanted})}
    if missing := [name for name in names if name not in found]:
        noun = rows.model._meta.verbose_name
        raise serializers.ValidationError([f"There is no {noun} {name!r}." for name in missing])
    return found


class RoleSourceSerializer(serializers.Serializer[Membership]):
    fromGroup = serializers.BooleanField(
        source="is_from_group", help_text="Whether the member's role comes from their groups."
    )
    grantedRole = Text(
        source="granted_role", help_text="The role that stays if the user leaves their groups."
    )
    groupRole = Text(
        source="group_role", help_text="The role that the groups gave at the last sign-in."
    )


class TeamSerializer(StrictSerializer):
    name = serializers.CharField(required=False)
    routes = _names_field("The keys of the routes that it may use, beside its own.")
    bundles = _names_field("The IDs of the bundles that it may use, beside its own.")
    members = _roles_field("Each member's role, by user name.")
    groups = _roles_field(
        "The role that each group at the OIDC provider gives, by the group's name."
    )
    domains = _roles_field(
        "The role that a verified e-mail address gives, by its domain. Kept if it is left out."
    )
    managedBy = ManagedByField()
    roleSources = serializers.DictField(
        child=RoleSourceSerializer(),
        read_only=True,
        help_text="By user name, for the members to whom a group or a domain gives a role.",
    )

    def to_representation(self, instance: Team) -> JsonObject:
        members = {member.user.username: member for member in instance.memberships.all()}
        source_of = RoleSourceSerializer().to_representation
        return {
            "name": instance.name,
            "routes": list(map(str, instance.routes.all())),
            "bundles": list(map(str, instance.bundles.all())),
            "members": {name: member.role for name, member in members.items()},
            "groups": instance.groups,
            "domains": instance.domains,
            "managedBy": instance.managed_by or None,
            "roleSources": {
                name: source_of(row) for name, row in members.items() if row.group_role
            },
        }

    def validate_routes(self, keys: list[str]) -> list[Route]:
        return list(_find_by_names(Route.objects, "route_key", keys).values())

    def validate_bundles(self, ids: list[str]) -> list[Bundle]:
        return list(_find_by_names(Bundle.objects, "bundle_id", ids).values())

    def validate_members(self, roles: dict[str, str]) -> dict[User, str]:
        users = _find_by_names(User.objects.exclude(username=SYSTEM_USERNAME), "username", roles)
        return {users[name]: role for name, role in roles.items()}

    def create(self, validated_data: JsonObject) -> Team:
        return self.update(Team(), validated_data)

    def update(self, instance: Team, validated_data: JsonObject) -> Team:
        blank: JsonObject = {"routes": [], "bundles": [], "members": {}, "groups": {}}
        fields = validated_data if self.partial else blank | validated_data
        instance.name = fields.get("name", instance.name)
        instance.groups = fields.get("groups", instance.groups)
        instance.domains = fields.get("domains", instance.domains)
        instance.full_clean()
        instance.save()
        for name in fields.keys() & {"routes", "bundles"}:
            getattr(instance, name).set(fields[name])
        if "members" in fields:
            # A member who is not listed gets no role, and so is removed.
            leaving = {member.user: None for member in instance.memberships.all()}
            for user, role in (leaving | fields["members"]).items():
                if not self._was_read_from_group(user, role):
                    instance.set_role(user, role, author(self.context["request"]))
        return instance

    def _was_read_from_group(self, user: User, role: str | None) -> bool:
        """Whether a group's role is only sent back. The user may have left the group since."""
        sources = as_object(self.initial_data.get("roleSources"))
        source = as_object(sources.get(user.username))
        return bool(role and source.get("fromGroup") and source.get("groupRole") == role)


@extend_schema(tags=["teams"])
class TeamViewSet(ConfigurationViewSet):
    noun = "team"
    queryset = Team.objects.prefetch_related(*names_of_grants(), members_with_users())
    serializer_class = TeamSerializer
    lookup_field = "name"

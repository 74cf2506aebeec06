"""The API for routes: /api/portal/routes."""

from typing import Any

from django.core.exceptions import ValidationError as ModelValidationError
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from registry.access.callers import ADMIN
from registry.api.permissions import Maintainers, access_of, raise_not_found, require_allowed
from registry.api.serializing import (
    Choice,
    ManagedByField,
    RowSerializer,
    SecretFilesField,
    StrictSerializer,
    Text,
)
from registry.api.teams import TeamField, owning_team
from registry.api.views import ConfigurationViewSet
from registry.catalog import names
from registry.catalog.exposure import clashes_in
from registry.directory.live import live
from registry.lib.jsontext import JsonObject
from registry.models import Bundle, Route, RouteBundle
from registry.models.prefetches import selections_with_bundle_ids
from registry.models.routes import repeated_override
from registry.models.team_route_rules import maintainer_faults
from registry.models.validation import raise_faults


def _globs_field() -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), required=False, allow_null=True)


class SelectionSerializer(StrictSerializer):
    bundleId = serializers.CharField()
    allow = _globs_field()
    deny = _globs_field()
    overrides = serializers.DictField(required=False, allow_null=True)
    readOnly = serializers.BooleanField(required=False, help_text="If left out, it stays as it is.")


def narrowing_of(
    allow: list[str] | None, deny: list[str], overrides: JsonObject, read_only: bool
) -> JsonObject:
    """Write a selection's members, without those that are at their defaults."""
    members = {
        "allow": allow,
        "deny": deny or None,
        "overrides": overrides or None,
        "readOnly": read_only or None,
    }
    return {name: value for name, value in members.items() if value is not None}


def _keep_left_out(selection: RouteBundle, stored: RouteBundle) -> None:
    """Keep readOnly and annotations if they are left out, since older programs do not know them."""
    if selection.read_only is None:
        selection.read_only = stored.read_only
    overrides = {tool: dict(override) for tool, override in selection.overrides.items()}
    for tool, override in stored.overrides.items():
        if "annotations" in override:
            overrides.setdefault(tool, {}).setdefault("annotations", override["annotations"])
    for tool, override in list(overrides.items()):
        if "annotations" in override and not override["annotations"]:
            del override["annotations"]
            if not override:
                del overrides[tool]
    selection.overrides = overrides


class SelectionField(serializers.Field[RouteBundle, Any, Any, Any]):
    """A bundle's ID, or an object that narrows and renames its tools."""

    def to_internal_value(self, data: Any) -> RouteBundle:
        if not isinstance(data, str | dict):
            raise serializers.ValidationError("This must be a bundle ID or an object.")
        if isinstance(data, str):
            data = {"bundleId": data}
        fields = SelectionSerializer().run_validation(data)
        bundle_id = fields["bundleId"]
        bundle = self._find_bundle(bundle_id)
        if bundle is None:
            raise serializers.ValidationError(f"There is no bundle {bundle_id!r}.")
        selection = RouteBundle(
            bundle=bundle,
            allow=fields.get("allow"),
            deny=fields.get("deny") or [],
            overrides=fields.get("overrides") or {},
            read_only=fields.get("readOnly"),
        )
        try:
            selection.clean()
        except ModelValidationError as error:
            raise serializers.ValidationError(error.message_dict) from None
        return selection

    def _find_bundle(self, bundle_id: str) -> Bundle | None:
        # An import gives its bundles in the context, since a preview has not stored them.
        if "bundles" in self.context:
            known: Bundle | None = self.context["bundles"].get(bundle_id)
            return known
        if not names.is_legal(bundle_id):
            return None
        bundle = Bundle.objects.filter(bundle_id=bundle_id).first()
        if bundle is None or bundle.is_known_to(self.context["access"]):
            return bundle
        # A client can send back what it read, even if the team has lost one of those bundles.
        route = self.root.instance
        return bundle if route and route.selections.filter(bundle=bundle).exists() else None

    def to_representation(self, value: RouteBundle) -> Any:
        narrowing = narrowing_of(value.allow, value.deny, value.overrides, value.read_only)
        bundle_id = value.bundle.bundle_id
        return {"bundleId": bundle_id, **narrowing} if narrowing else bundle_id


class SelectionFieldSchema(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = SelectionField

    def map_serializer_field(self, auto_schema: Any, direction: Any) -> JsonObject:
        narrowed = auto_schema.resolve_serializer(SelectionSerializer(), direction).ref
        return {"oneOf": [{"type": "string"}, narrowed]}


class RouteSerializer(RowSerializer):
    model = Route
    kept_on_put = (
        "route_key",
        "endpoint_key",
        "search_detail",
        "max_result_characters",
        "description",
        "discoverable",
        "team",
        "listed",
    )

    routeKey = serializers.CharField(source="route_key", required=False)
    description = Text(help_text="For the catalog, and for the MCP registry.")
    team = TeamField(
        help_text="The team that owns the route. The route gives only tools that this team may use."
    )
    discoverable = serializers.BooleanField(required=False)
    listed = serializers.BooleanField(required=False, help_text="Anyone finds it at /v0.1/servers.")
    mode = Choice(Route.Mode.values)
    searchDetail = Choice(Route.SearchDetail.values, source="search_detail")
    maxResultCharacters = serializers.IntegerField(
        source="max_result_characters", required=False, allow_null=True
    )
    names = Choice(Route.Names.values)
    endpointUrl = Text(source="endpoint_url")
    endpointKey = Text(source="endpoint_key", write_only=True)
    endpointKeyConfigured = serializers.SerializerMethodField()
    secretFiles = SecretFilesField()
    managedBy = ManagedByField()
    publicRegistry = serializers.BooleanField(source="public_registry", required=False)
    anonymous = serializers.BooleanField(required=False)
    scoring = Choice(Route.Scoring.values)
    learning = serializers.BooleanField(required=False)
    bundles = serializers.ListField(child=SelectionField(), source="selected", required=False)
    revision = serializers.IntegerField(read_only=True)
    clashes = serializers.SerializerMethodField()

    def get_endpointKeyConfigured(self, route: Route) -> bool:
        return bool(route.endpoint_key)

    def get_clashes(self, route: Route) -> list[str]:
        """Names that two tools or prompts both want, and how each was settled."""
        return clashes_in(live.current, route.route_key)

    def validate_bundles(self, selections: list[RouteBundle]) -> list[RouteBundle]:
        bundle_ids = [selection.bundle.bundle_id for selection in selections]
        if repeated := [name for name in set(bundle_ids) if bundle_ids.count(name) > 1]:
            raise serializers.ValidationError(f"The bundle {repeated[0]!r} is listed twice.")
        if fault := repeated_override(selections):
            raise serializers.ValidationError(fault)
        route = None if self.context.get("is_applied") else self.instance
        stored = {each.bundle_id: each for each in route.selected} if route else {}
        for selection in selections:
            _keep_left_out(selection, stored.get(selection.bundle_id) or RouteBundle())
        return selections

    def update(self, instance: Route, validated_data: JsonObject) -> Route:
        self.edit(instance, validated_data)
        is_replaced = "selected" in validated_data or not self.partial
        selections = validated_data.get("selected", []) if is_replaced else instance.selected
        access = self.context["access"]
        if not access.caller.is_admin:
            raise_faults(maintainer_faults(instance, selections, access.directory))
        instance.save()
        if is_replaced:
            instance.replace_selections(selections)
        return instance

    def complete(self, instance: Route, validated_data: JsonObject) -> None:
        if request := self.context.get("request"):
            instance.team = owning_team(request, instance, validated_data, "maintainer")


@extend_schema(tags=["routes"])
class RouteViewSet(ConfigurationViewSet):
    noun = "route"
    queryset = Route.objects.select_related("team").prefetch_related(selections_with_bundle_ids())
    serializer_class = RouteSerializer
    lookup_field = "route_key"
    lookup_url_kwarg = "routeKey"
    permission_classes = [Maintainers]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # This loads the directory, which brings the revisions up to date.
        self.access = access_of(request)

    def get_serializer_context(self) -> dict[str, Any]:
        # The schema is made with no request.
        return {**super().get_serializer_context(), "access": getattr(self, "access", None)}

    def filter_queryset(self, queryset: Any) -> Any:
        return queryset.open_to(self.access, "maintainer")

    def get_object(self) -> Route:
        key = self.kwargs["routeKey"]
        row: Route | None = self.get_queryset().filter(route_key=key).first()
        published = self.access.directory.routes.get(key)
        is_known = self.access.caller.is_admin or (published and self.access.is_granted(published))
        if row is None or not is_known:
            raise_not_found(self.request, ADMIN, f"There is no route {key!r}.")
        require_allowed(self.access.has_role(row.team_id, "maintainer"))
        return row

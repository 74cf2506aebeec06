"""The API for what the catalog page lists and finds: /api/catalog."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from registry.api.permissions import AnyCaller, access_of
from registry.catalog.showcase import Showcase
from registry.directory.published import PublishedBundle, PublishedRoute
from registry.lib.jsontext import JsonObject
from registry.search.showcase_search import Found, search


class _EntrySerializer(serializers.Serializer[Any]):
    description = serializers.CharField(allow_null=True)
    team = serializers.CharField(allow_null=True, help_text="The team that owns it.")
    granted = serializers.BooleanField(
        help_text="Whether the caller has it. If not, it is only discoverable."
    )


class CatalogBundleSerializer(_EntrySerializer):
    bundleId = serializers.CharField()
    tags = serializers.ListField(child=serializers.CharField())


class CatalogRouteSerializer(_EntrySerializer):
    routeKey = serializers.CharField()


class CatalogToolSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(help_text="Its portal-wide name.")
    description = serializers.CharField(allow_null=True)
    bundleId = serializers.CharField(allow_null=True)
    routeKey = serializers.CharField(
        allow_null=True,
        help_text="Set in place of bundleId if the caller is shown only a route with the tool.",
    )
    granted = serializers.BooleanField()


class CatalogSerializer(serializers.Serializer[Any]):
    bundles = CatalogBundleSerializer(many=True)
    routes = CatalogRouteSerializer(many=True)
    tools = CatalogToolSerializer(many=True, help_text="Tools are listed only for a search.")


def _common_members(showcase: Showcase, entry: PublishedBundle | PublishedRoute) -> JsonObject:
    return {
        "description": entry.about.description or None,
        "team": showcase.owner_of(entry) or None,
        "granted": showcase.has(entry),
    }


class CatalogView(APIView):
    permission_classes = [AnyCaller]

    @extend_schema(
        tags=["catalog"],
        parameters=[OpenApiParameter("q", str, description="Find the best matches by meaning.")],
        responses=CatalogSerializer,
    )
    def get(self, request: Request) -> Response:
        """List or search the bundles and routes that the caller has, or that are discoverable."""
        showcase = Showcase(access_of(request))
        if query := request.query_params.get("q", "").strip():
            found = search(showcase, query)
        else:
            found = Found(list(showcase.bundles.values()), list(showcase.routes.values()))
        bundles = [
            {"bundleId": each.id, "tags": each.about.tags, **_common_members(showcase, each)}
            for each in found.bundles
        ]
        routes = [
            {"routeKey": each.key, **_common_members(showcase, each)} for each in found.routes
        ]
        tools = [
            {
                "name": tool.name,
                "description": tool.definition.get("description"),
                "bundleId": None if route else tool.bundle.id,
                "routeKey": route.key if route else None,
                "granted": is_granted,
            }
            for tool, route, is_granted in found.tools
        ]
        return Response({"bundles": bundles, "routes": routes, "tools": tools})

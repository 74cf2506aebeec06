"""The test API's lists: each definition as /mcp lists it, with its server and original name."""

from collections.abc import Iterator

from django.http import Http404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from registry.catalog import uris
from registry.catalog.catalogs import Catalog, Names
from registry.lib.jsontext import JsonObject
from testbench.api.base import BenchView


class _ListView(BenchView):
    def definitions(self, catalog: Catalog) -> Iterator[JsonObject]:
        raise NotImplementedError

    @extend_schema(
        tags=["test"],
        parameters=[OpenApiParameter("serverId", description="List only what this bundle has.")],
        responses={200: {"type": "array", "items": {"type": "object"}}},
    )
    def get(self, request: Request) -> Response:
        """What the caller may use: each definition, with its serverId."""
        catalog = self.catalog()
        server_id = request.query_params.get("serverId")
        if not server_id:
            return Response(list(self.definitions(catalog)))
        if server_id not in catalog.reachable:
            raise Http404(f"Unknown server: {server_id[:200]}")
        return Response(
            [each for each in self.definitions(catalog) if each["serverId"] == server_id]
        )


class ToolListView(_ListView):
    def definitions(self, catalog: Catalog) -> Iterator[JsonObject]:
        return _with_original_names(catalog.tools)


class PromptListView(_ListView):
    def definitions(self, catalog: Catalog) -> Iterator[JsonObject]:
        return _with_original_names(catalog.prompts)


class ResourceListView(_ListView):
    def definitions(self, catalog: Catalog) -> Iterator[JsonObject]:
        for definition in catalog.resources.listed:
            yield definition | _origin_of(definition["uri"])
        for definition in catalog.resources.templates:
            yield definition | _origin_of(definition["uriTemplate"])
        if catalog.caller.is_admin:
            for resource in self.bench.gateway.path.system_resources:
                yield resource.definition | {"serverId": None, "originalUri": resource.uri}


def _with_original_names(names: Names) -> Iterator[JsonObject]:
    for entry in names.exposed.values():
        origin = {"serverId": entry.bundle.id, "originalName": entry.item.name}
        yield names.definition_of(entry) | origin


def _origin_of(exposed_uri: str) -> JsonObject:
    server_id, original_uri = uris.split(exposed_uri) or (None, None)
    return {"serverId": server_id, "originalUri": original_uri}

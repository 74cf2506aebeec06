"""What the caller may use: each definition as /mcp lists it, with its server and original name."""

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
    def entries(self, catalog: Catalog) -> Iterator[JsonObject]:
        raise NotImplementedError

    @extend_schema(
        tags=["test"],
        parameters=[OpenApiParameter("serverId", description="Only this bundle's.")],
        responses={200: {"type": "array", "items": {"type": "object"}}},
    )
    def get(self, request: Request) -> Response:
        """What the caller may use: each definition, with its serverId."""
        catalog, server_id = self.catalog(), request.query_params.get("serverId")
        if server_id and server_id not in catalog.reachable:
            raise Http404(f"Unknown server: {server_id[:200]}")
        entries = self.entries(catalog)
        return Response(
            [each for each in entries if not server_id or each["serverId"] == server_id]
        )


def _named(names: Names) -> Iterator[JsonObject]:
    for entry in names.exposed.values():
        origin = {"serverId": entry.bundle.id, "originalName": entry.item.name}
        yield names.definition_of(entry) | origin


class ToolListView(_ListView):
    def entries(self, catalog: Catalog) -> Iterator[JsonObject]:
        return _named(catalog.tools)


class PromptListView(_ListView):
    def entries(self, catalog: Catalog) -> Iterator[JsonObject]:
        return _named(catalog.prompts)


class ResourceListView(_ListView):
    def entries(self, catalog: Catalog) -> Iterator[JsonObject]:
        resources = catalog.resources
        for member, listed in (("uri", resources.listed), ("uriTemplate", resources.templates)):
            for definition in listed:
                server_id, original = uris.split(definition[member]) or (None, None)
                yield definition | {"serverId": server_id, "originalUri": original}
        for resource in self.bench.gateway.path.system_resources if catalog.caller.is_admin else ():
            yield resource.definition | {"serverId": None, "originalUri": resource.uri}

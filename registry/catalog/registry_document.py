"""A route's registry document, which MCP servers pull. It holds no secret and no command."""

from registry.catalog.exposure import Exposed, expose
from registry.directory.published import PublishedBundle, PublishedRoute
from registry.lib import addresses, limits
from registry.lib.jsontext import JsonObject
from registry.sources.spec import default_key_header


def document_content(route: PublishedRoute, public_url: str) -> JsonObject:
    """All of the document but its key and revision."""
    tools: dict[str, list[JsonObject]] = {bundle_id: [] for bundle_id in route.selections}
    exposure = expose(route.selections.values(), original_names=route.names == "original")
    for tool in exposure.tools.values():
        tools[tool.bundle.id].append(_tool(tool))
    return {
        "endpointUrl": route.endpoint_url or f"{public_url}/mcp/{route.key}",
        "bundles": [
            _bundle(selection.bundle, tools[bundle_id])
            for bundle_id, selection in route.selections.items()
        ],
    }


def _bundle(bundle: PublishedBundle, tools: list[JsonObject]) -> JsonObject:
    spec = bundle.spec
    return {
        "bundleId": spec.bundle_id,
        "kind": spec.kind,
        "url": addresses.masked(spec.url) or None,
        "toolNamePrefix": spec.prefix or None,
        "apiKeyConfigured": bool(spec.api_key),
        "apiKeyHeader": spec.api_key_header or default_key_header(spec.kind),
        **({} if spec.timeout == limits.DEFAULT_CALL_SECONDS else {"timeoutSeconds": spec.timeout}),
        "tools": tools,
    }


def _tool(tool: Exposed) -> JsonObject:
    endpoint = tool.item.endpoint
    return {
        **tool.definition,
        "name": tool.item.name,
        "exposedName": tool.name,
        "endpoint": endpoint and addresses.masked(endpoint),
    }

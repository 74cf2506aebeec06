"""A route's document, which MCP servers pull. It holds no secret and no command."""

from registry.catalog.exposure import exposure_of
from registry.catalog.parts import Exposed
from registry.directory.published import Document, PublishedBundle, PublishedRoute
from registry.lib import addresses, jsontext, limits
from registry.lib.jsontext import JsonObject
from registry.sources.spec import default_key_header


def document_parts(route: PublishedRoute, public_url: str) -> tuple[bytes, ...]:
    """All of the document but its key and revision, as pieces of one JSON object.

    Each bundle is a piece of its own, which is encoded only once.
    """
    endpoint_url = route.endpoint_url or f"{public_url}/mcp/{route.key}"
    pieces = [b'{"endpointUrl":' + jsontext.encode(endpoint_url) + b',"bundles":[']
    for position, part in enumerate(exposure_of(route).tools.values()):
        if Document not in part.built:
            tools = list(map(_tool, part.entries))
            part.built[Document] = jsontext.encode(_bundle(part.bundle, tools))
        if position > 0:
            pieces.append(b",")
        pieces.append(part.built[Document])
    return (*pieces, b"]}")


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

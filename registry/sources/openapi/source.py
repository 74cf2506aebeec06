"""Reading the document."""

import asyncio
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit

from registry.lib import addresses, limits
from registry.lib.documents import InvalidDocument, read_document
from registry.lib.jsontext import JsonObject
from registry.outbound.http import Response
from registry.protocol import as_object
from registry.protocol.failures import InvalidReply
from registry.sources import definitions
from registry.sources.base import Contents, Discovery, Problem
from registry.sources.manifest import ManifestSource
from registry.sources.openapi.operations import ANNOTATIONS, PATH_VARIABLE, Operation, name_of
from registry.sources.openapi.requests import OperationTools
from registry.sources.openapi.schemas import Unmappable, followed
from registry.sources.replies import html_page
from registry.sources.spec import BundleSpec


class OpenApiSource(ManifestSource):
    tools_type = OperationTools

    async def _read(self, response: Response, body: bytes) -> Discovery:
        if page := html_page(response, body):
            raise InvalidReply(f"it served {page} in place of the OpenAPI document")
        # A large document takes seconds, and the job's lease must be renewed meanwhile.
        return await asyncio.to_thread(lambda: _discover(_parse(body), self.spec))


def _parse(body: bytes) -> JsonObject:
    try:
        document = read_document(body)
    except InvalidDocument as error:
        raise InvalidReply(f"its document is {error}") from None
    if not str(as_object(document).get("openapi")).startswith("3."):
        found = "Swagger 2" if "swagger" in as_object(document) else "something else"
        raise InvalidReply(f"its document is not OpenAPI 3.0 or 3.1, but {found}")
    return dict(document)


def _operations(
    document: JsonObject, problems: list[Problem]
) -> Iterator[tuple[str, str, JsonObject, JsonObject]]:
    for path, item in as_object(document.get("paths")).items():
        try:
            item = followed(document, item) if path.startswith("/") else {}
        except Unmappable as reason:
            problems.append(Problem("warning", f"The path {path[:200]} is left out: {reason}."))
            continue
        for method in filter(ANNOTATIONS.__contains__, item):
            yield method, path, as_object(item[method]), item


def _discover(document: JsonObject, spec: BundleSpec) -> Discovery:
    contents, problems = Contents(capabilities={"tools": {}}), list[Problem]()
    fixed = {("header", name) for name in spec.request_headers}
    fixed |= {("query", name) for name, _ in parse_qsl(urlsplit(spec.base_url).query)}
    for method, path, operation, item in _operations(document, problems):
        name = name_of(method, path, operation)
        name = name_of(method, path, {}) if name in contents.endpoints else name
        own_servers = operation.get("servers") or item.get("servers")
        try:
            endpoint = _endpoint(spec, own_servers or document.get("servers"), path)
            if spec.endpoint_for("", endpoint) is None:
                raise _elsewhere(addresses.origin(endpoint), is_alone=bool(own_servers))
            tool, recipe = Operation(document, fixed).as_tool(
                method, path, operation, item.get("parameters")
            )
            if faults := definitions.faults("tool", tool := {"name": name, **tool}):
                raise Unmappable("; ".join(faults))
            if name in contents.endpoints:
                raise Unmappable("another has its name")
        except (Unmappable, TypeError) as reason:
            message = f"{method.upper()} {path[:200]} is left out: {reason}."
            problems.append(Problem("warning", message, name))
            continue
        if len(contents.tools) == limits.TOOLS_PER_BUNDLE:
            raise InvalidReply(definitions.TOO_MANY_TOOLS)
        contents.tools.append(tool)
        contents.endpoints[name], contents.bodies[f"tool {name}"] = endpoint, recipe
    contents.tools = definitions.without_secrets(contents.tools, spec.redactor, problems)
    return Discovery(contents, problems)


def _endpoint(spec: BundleSpec, servers: Any, path: str) -> str:
    server = as_object(servers[0]) if isinstance(servers, list) and servers else {}
    defaults = {
        k: as_object(v).get("default") for k, v in as_object(server.get("variables")).items()
    }
    stated = PATH_VARIABLE.sub(
        lambda found: str(defaults.get(found[1])), str(server.get("url") or "/")
    )
    try:
        base = urlsplit(spec.base_url or urljoin(spec.url, stated))
    except ValueError:
        raise Unmappable("its server's URL is not valid") from None
    path, _, query = path.partition("#")[0].replace(" ", "%20").partition("?")
    query = "&".join(filter(None, (base.query, query)))
    endpoint = base._replace(path=base.path.rstrip("/") + path, query=query, fragment="").geturl()
    if addresses.url_problem(endpoint):
        raise Unmappable("it has no usable URL; set baseUrl")
    return endpoint


def _elsewhere(origin: str, *, is_alone: bool) -> Exception:
    if is_alone:
        return Unmappable(f"it is at {origin}, where the credentials are not sent")
    return InvalidReply(f"its API is at {origin}; to send the credentials there, set baseUrl")

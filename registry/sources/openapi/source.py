"""Reading an OpenAPI document, and listing its operations as tools."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from registry.lib import addresses, limits
from registry.lib.documents import InvalidDocument, read_document
from registry.lib.jsontext import JsonObject
from registry.outbound.api_keys import BASIC, ApiKey
from registry.outbound.http import Response
from registry.protocol import as_object
from registry.protocol.failures import HttpRefusal, InvalidReply, UpstreamFailure
from registry.sources import definitions
from registry.sources.base import Contents, Discovery, Problem
from registry.sources.manifest import ManifestSource
from registry.sources.openapi import swagger, unsupported
from registry.sources.openapi.calling import OperationTools
from registry.sources.openapi.operations import StatedOperation, ToolBuilder
from registry.sources.openapi.schemas import Unmappable, resolve
from registry.sources.openapi.security import Security
from registry.sources.openapi.selection import Selection
from registry.sources.openapi.servers import endpoint_of, had_endpoint
from registry.sources.openapi.tool_names import assign_names
from registry.sources.replies import html_page
from registry.sources.spec import BundleSpec


class OpenApiSource(ManifestSource):
    """Fetches its document like a manifest, but reads it and calls its tools differently."""

    tools_type = OperationTools
    reader_version = 2

    async def _fetch(self, etag: str) -> tuple[Response, bytes]:
        """Only the document says where the key belongs, so fetching it may take several tries."""
        spec = self.spec
        has_key = spec.has_user_keys or (spec.api_key and not spec.auth)
        if not (has_key and spec.sends_key_as_declared):
            return await super()._fetch(etag)
        if spec.base_url and addresses.origin(spec.base_url) != addresses.origin(spec.url):
            # The document is on another host than the API, so the first try is without the key.
            with suppress(HttpRefusal):
                return await self._fetch_with(ApiKey(None, ""), etag)
        try:
            return await super()._fetch(etag)
        except UpstreamFailure as refusal:
            if refusal.step == "authentication":
                with suppress(UpstreamFailure):
                    fetched = await self._fetch_with(ApiKey(BASIC, spec.api_key), etag)
                    if self.outbound.authorizer:
                        await self.outbound.authorizer.note_accepted()
                    return fetched
            raise

    def _read_document(self, response: Response, body: bytes) -> Discovery:
        if page := html_page(response, body):
            raise InvalidReply(f"it served {page} in place of the OpenAPI document")
        return discover_document(body, self.spec)


def discover_document(body: bytes, spec: BundleSpec) -> Discovery:
    return _discover(_parse(body, spec.url), spec)


def _parse(body: bytes, url: str = "") -> JsonObject:
    """Read a document as OpenAPI 3. `url` is where it was found, unless it was uploaded."""
    try:
        return as_openapi(as_object(read_document(body)), url)
    except InvalidDocument as error:
        raise InvalidReply(f"its document is {error}") from None


def as_openapi(document: JsonObject, url: str = "") -> JsonObject:
    """Convert Swagger 2, and raise InvalidDocument for any other format."""
    # In YAML, a version with no quotes is a number.
    if str(document.get("openapi")).partition(".")[0] == "3":
        return document
    if str(document.get("swagger")).partition(".")[0] == "2":
        return swagger.to_openapi(document, url)
    found = unsupported.format_of(document)
    raise InvalidDocument(f"not OpenAPI 3 or Swagger 2, but {found}")


def _operations(
    document: JsonObject, selection: Selection, problems: list[Problem]
) -> Iterator[StatedOperation]:
    """Yield every operation, picked or not. A path that cannot be read becomes a warning."""
    for path, item in as_object(document.get("paths")).items():
        try:
            item = resolve(document, item) if path.startswith("/") else {}
        except Unmappable as reason:
            if selection.may_pick_at(path):
                problems.append(Problem("warning", f"The path {path[:200]} is left out: {reason}."))
            continue
        for method, operation in unsupported.operations_of(item):
            yield StatedOperation(method, path, as_object(operation), item)


def _discover(document: JsonObject, spec: BundleSpec) -> Discovery:
    contents = Contents(capabilities={"tools": {}})
    problems = unsupported.warnings(document)
    security = Security(document, spec)
    selection = Selection(spec.operations)
    operations = list(_operations(document, selection, problems))
    names = assign_names(document, operations, partial(had_endpoint, document, spec))
    for method, path, operation, item in operations:
        if not selection.picks(method, path, operation):
            continue
        name = names[method, path]
        label = f"{method.upper()} {path[:200]}"
        try:
            operation = resolve(document, operation)
            unsupported.require_sendable(method, operation)
            endpoint = endpoint_of(document, spec, StatedOperation(method, path, operation, item))
            builder = ToolBuilder(document, security.fixed_parameters(operation))
            tool, tool_body = builder.build(method, path, operation, item.get("parameters"))
            tool = {"name": name, **tool}
            if faults := definitions.faults("tool", tool):
                raise Unmappable("; ".join(faults))
        except (Unmappable, TypeError) as error:
            reason = str(error)
            if isinstance(error, TypeError):
                reason = f"the document gives one of its members the wrong type ({error})"
            problems.append(Problem("warning", f"{label} is left out: {reason}.", name))
            continue
        if len(contents.tools) == limits.TOOLS_PER_BUNDLE:
            raise InvalidReply(definitions.TOO_MANY_TOOLS)
        contents.tools.append(tool)
        contents.endpoints[name] = endpoint
        contents.bodies[f"tool {name}"] = tool_body | security.recipe_members(operation)
        security.check(label, operation)
        problems += [
            Problem("warning", f"An optional parameter of {label} is left out: {reason}.", name)
            for reason in builder.omissions
        ]
    unmatched = [Problem("warning", message) for message in selection.warnings()]
    problems = unmatched + security.problems() + problems
    contents.tools = definitions.without_secrets(contents.tools, spec.redactor, problems)
    return Discovery(contents, problems, operations=selection.seen)

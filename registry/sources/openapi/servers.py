"""Finding the URL at which an operation is called, from the document's servers or from baseUrl."""

import re
from typing import Any
from urllib.parse import urljoin, urlsplit

from registry.lib import addresses
from registry.lib.jsontext import JsonObject
from registry.protocol import as_list, as_object
from registry.protocol.failures import InvalidReply
from registry.sources.openapi.operations import PATH_VARIABLE, StatedOperation
from registry.sources.openapi.schemas import Unmappable
from registry.sources.spec import BundleSpec


class Server:
    """The first of a list of servers, which is the only one that is used."""

    def __init__(self, servers: Any) -> None:
        server = as_object(next(iter(as_list(servers)), None))
        self._template = str(server.get("url") or "/")
        self._variables = as_object(server.get("variables"))

    @property
    def url(self) -> str:
        """Its URL, with each variable at its default."""

        def fill(match: re.Match[str]) -> str:
            return str(self._default_of(match[1]))

        return PATH_VARIABLE.sub(fill, self._template)

    @property
    def unset_variable(self) -> str | None:
        """The first variable that has no default, if any. `url` is then of no use."""
        names: list[str] = PATH_VARIABLE.findall(self._template)
        return next((name for name in names if self._default_of(name) is None), None)

    def _default_of(self, name: str) -> Any:
        return as_object(self._variables.get(name)).get("default")


def endpoint_of(document: JsonObject, spec: BundleSpec, operation: StatedOperation) -> str:
    """Build an operation's URL.

    Raises Unmappable if this operation has no usable one, and InvalidReply if the document's own
    server must not get the bundle's credentials.
    """
    variable = Server(_own_servers(operation) or document.get("servers")).unset_variable
    if variable and not spec.base_url:
        raise Unmappable(
            f"its server's URL has the variable {variable[:100]}, which has no default; set baseUrl"
        )
    return _allowed_endpoint(document, spec, operation)


def had_endpoint(document: JsonObject, spec: BundleSpec, operation: StatedOperation) -> bool:
    """Whether release 1, which overlooked unset variables, gave the operation a URL."""
    try:
        _allowed_endpoint(document, spec, operation)
    except (Unmappable, InvalidReply):
        return False
    return True


def _own_servers(operation: StatedOperation) -> Any:
    return operation.stated.get("servers") or operation.path_item.get("servers")


def _allowed_endpoint(document: JsonObject, spec: BundleSpec, operation: StatedOperation) -> str:
    own_servers = _own_servers(operation)
    endpoint = _endpoint(spec, Server(own_servers or document.get("servers")), operation.path)
    if spec.endpoint_for("", endpoint) is not None:
        return endpoint
    origin = addresses.origin(endpoint)
    if own_servers:
        raise Unmappable(
            f"it has a server of its own, {origin}, where the credentials are not sent"
        )
    raise InvalidReply(f"its API is at {origin}; to send the credentials there, set baseUrl")


def _endpoint(spec: BundleSpec, server: Server, path: str) -> str:
    """Append the path to the bundle's baseUrl, or else to the server's URL."""
    try:
        base = urlsplit(spec.base_url or urljoin(spec.url, server.url))
    except ValueError:
        raise Unmappable("its server's URL is not valid") from None
    path, _, query = path.partition("#")[0].replace(" ", "%20").partition("?")
    query = "&".join(filter(None, (base.query, query)))
    endpoint = base._replace(path=base.path.rstrip("/") + path, query=query, fragment="").geturl()
    if addresses.url_problem(endpoint):
        raise Unmappable("it has no usable URL; set baseUrl")
    return endpoint

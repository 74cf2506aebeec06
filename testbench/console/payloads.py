"""Turning what was typed into the console into a payload and headers, and the presets."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gateway.callpath.meta_tools import EXECUTE, SEARCH
from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.outbound.http import HEADER_NAME
from registry.protocol import EVERY_CAPABILITY, as_object
from registry.protocol.hints import is_read_only
from registry.protocol.routing_headers import routing_headers
from testbench.forms.shapes import Shape, shape_of
from testbench.forms.values import skeleton
from testbench.refusals import Refused
from testbench.variables import Variables, escaped

PRESETS = ("Initialize", "Discover", "Tools/List", "Tools/Call", SEARCH, EXECUTE)


@dataclass(frozen=True)
class Payload:
    """The body to send, and the revision in which to send it."""

    body: bytes
    # None if the body is not JSON.
    message: Any
    revision: str
    # Whether it goes as typed, with no handshake before it.
    is_exact: bool

    @property
    def method(self) -> object:
        return as_object(self.message).get("method")

    @property
    def params(self) -> JsonObject:
        return as_object(as_object(self.message).get("params"))

    def headers(self, catalog: Catalog | None) -> dict[str, str]:
        """Build the headers that follow from the body, so that nobody has to type them."""
        if self.revision != protocol.MODERN:
            return {} if self.method == "initialize" else {protocol.VERSION_HEADER: self.revision}
        method = self.method
        params = self.params
        if not isinstance(method, str) or not re.fullmatch(r"[!-~]+", method):
            return {protocol.VERSION_HEADER: self.revision}
        member = "uri" if method == "resources/read" else "name"
        name = params.get(member)
        if not isinstance(name, str):
            return routing_headers(method, {}, {})
        tools = catalog.tools.matches(name) if catalog and method == "tools/call" else []
        mirrored = tools[0].item.mirrored_parameters if tools else {}
        return routing_headers(method, params, mirrored)


def exact(text: str, revision: str) -> Payload:
    """Make a payload of the text as it is, even if it is not JSON."""
    try:
        message = jsontext.parse(text)
    except jsontext.InvalidJson:
        message = None
    return Payload(text.encode(), message, _revision_for(message, revision), is_exact=True)


def completed(text: str, revision: str, variables: Variables) -> Payload:
    """Make a payload, filling in variables and missing members. A method's name is enough."""
    try:
        is_bare = re.fullmatch(r"[A-Za-z][\w/.-]*", text.strip())
        typed = {"method": text.strip()} if is_bare else jsontext.parse(text)
    except jsontext.InvalidJson as error:
        raise Refused(f"The payload is {error}.") from None
    typed = variables.in_json(typed)
    revision = _revision_for(typed, revision)
    if isinstance(typed, list):
        message: Any = [_complete(each, n, revision) for n, each in enumerate(typed, start=1)]
    else:
        message = _complete(typed, 1, revision)
    return Payload(jsontext.encode(message), message, revision, is_exact=False)


def _revision_for(message: Any, chosen: str) -> str:
    """Keep the chosen revision, unless the message clearly belongs to the other era."""
    method = as_object(message).get("method")
    params = as_object(as_object(message).get("params"))
    if method == "initialize":
        return protocol.LATEST_LEGACY if chosen == protocol.MODERN else chosen
    has_envelope = protocol.VERSION_KEY in as_object(params.get("_meta"))
    return protocol.MODERN if has_envelope or method == "server/discover" else chosen


def _complete(message: Any, number: int, revision: str) -> Any:
    """Add what a request or a notification lacks. What was typed is never replaced."""
    method = as_object(message).get("method")
    if not isinstance(method, str):
        return message
    is_request = not method.startswith("notifications/")
    defaults: JsonObject = {"jsonrpc": "2.0"}
    if is_request:
        defaults["id"] = number
    message = defaults | message
    params = message.get("params", {})
    if not isinstance(params, dict) or not isinstance(params.get("_meta", {}), dict):
        return message
    if method == "initialize":
        return message | {"params": initialize_params(revision) | params}
    if revision == protocol.MODERN and is_request:
        meta = protocol.envelope(EVERY_CAPABILITY) | params.get("_meta", {})
        return message | {"params": params | {"_meta": meta}}
    return message


def initialize_params(revision: str) -> JsonObject:
    """Build the params of initialize, for the latest legacy revision if this one is modern."""
    legacy = protocol.LATEST_LEGACY if revision == protocol.MODERN else revision
    return protocol.initialize_params(legacy, EVERY_CAPABILITY)


def typed_headers(lines: Iterable[str], variables: Variables) -> dict[str, str]:
    """Parse lines of "Name: value". Raises Refused."""
    headers = {}
    for number, line in enumerate(lines, start=1):
        name, colon, value = (part.strip() for part in variables.in_text(line).partition(":"))
        if not line.strip():
            continue
        if not (colon and HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise Refused(f"Line {number} of the headers is not 'Name: value' in printable ASCII.")
        if name.lower() in ("content-length", "transfer-encoding", "connection", "upgrade"):
            raise Refused(f"The portal sets the header {name} itself.")
        headers[name.lower()] = value
    return headers


def preset(name: str, revision: str, catalog: Catalog | None) -> str:
    """Write the text of one of the PRESETS. An unknown name gives tools/list."""
    call = _sample_call(catalog)
    requests: dict[str, tuple[str, JsonObject]] = {
        "Initialize": ("initialize", initialize_params(revision)),
        "Discover": ("server/discover", {}),
        "Tools/Call": ("tools/call", call),
        SEARCH: ("tools/call", {"name": SEARCH, "arguments": {"query": "weather", "limit": 3}}),
        EXECUTE: ("tools/call", {"name": EXECUTE, "arguments": call}),
    }
    method, params = requests.get(name, ("tools/list", {}))
    return jsontext.to_indented_text(protocol.request(1, method, params))


def _sample_call(catalog: Catalog | None) -> JsonObject:
    """Build a call of a read-only tool, since a preset may be sent without much thought."""
    tools = catalog.tools.listed if catalog else []
    harmless = (tool for tool in tools if is_read_only(as_object(tool.get("annotations"))))
    tool = next(harmless, None)
    if tool is None:
        return {"name": "", "arguments": {}}
    shape = shape_of(tool["inputSchema"])
    required = {
        name: _example(each) for name, each in shape.members.items() if shape.requires(name)
    }
    return {"name": tool["name"], "arguments": escaped(required)}


def _example(shape: Shape) -> Any:
    examples = shape.schema.get("examples")
    return examples[0] if isinstance(examples, list) and examples else skeleton(shape)

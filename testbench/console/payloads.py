"""What was typed into the console, and what must be added for it to work."""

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
from registry.protocol.routing_headers import routing_headers
from testbench.forms.shapes import Shape, shape_of
from testbench.forms.values import skeleton
from testbench.refusals import Refused
from testbench.variables import Variables, escaped

PRESETS = ("Initialize", "Discover", "Tools/List", "Tools/Call", SEARCH, EXECUTE)


@dataclass(frozen=True)
class Payload:
    body: bytes
    # None if the body is not JSON.
    message: Any
    revision: str
    is_exact: bool

    @property
    def method(self) -> object:
        return as_object(self.message).get("method")

    @property
    def params(self) -> JsonObject:
        return as_object(as_object(self.message).get("params"))

    def headers(self, catalog: Catalog | None) -> dict[str, str]:
        """Those that follow from the body, which nobody would want to type."""
        if self.revision != protocol.MODERN:
            return {} if self.method == "initialize" else {"mcp-protocol-version": self.revision}
        method, params = self.method, self.params
        if not isinstance(method, str) or not re.fullmatch(r"[!-~]+", method):
            return {"mcp-protocol-version": self.revision}
        member = "uri" if method == "resources/read" else "name"
        if not isinstance(name := params.get(member), str):
            return routing_headers(method, {}, {})
        tools = catalog.tools.matches(name) if catalog and method == "tools/call" else []
        return routing_headers(method, params, tools[0].item.mirrored_parameters if tools else {})


def exact(text: str, revision: str) -> Payload:
    try:
        message = jsontext.parse(text)
    except jsontext.InvalidJson:
        message = None
    return Payload(text.encode(), message, _revision_for(message, revision), is_exact=True)


def completed(text: str, revision: str, variables: Variables) -> Payload:
    """A method's name is enough."""
    try:
        is_bare = re.fullmatch(r"[A-Za-z][\w/.-]*", text.strip())
        typed = {"method": text.strip()} if is_bare else jsontext.parse(text)
    except jsontext.InvalidJson as error:
        raise Refused(f"The payload is {error}.") from None
    revision = _revision_for(typed := variables.in_json(typed), revision)
    if isinstance(typed, list):
        message: Any = [_complete(each, n, revision) for n, each in enumerate(typed, start=1)]
    else:
        message = _complete(typed, 1, revision)
    return Payload(jsontext.encode(message), message, revision, is_exact=False)


def _revision_for(message: Any, chosen: str) -> str:
    """What the message says of its era wins."""
    method, params = as_object(message).get("method"), as_object(message).get("params")
    if method == "initialize":
        return protocol.LATEST_LEGACY if chosen == protocol.MODERN else chosen
    has_envelope = protocol.VERSION_KEY in as_object(as_object(params).get("_meta"))
    return protocol.MODERN if has_envelope or method == "server/discover" else chosen


def _complete(message: Any, number: int, revision: str) -> Any:
    if not isinstance(method := as_object(message).get("method"), str):
        return message
    is_request = not method.startswith("notifications/")
    message = {"jsonrpc": "2.0"} | ({"id": number} if is_request else {}) | message
    params = message.get("params", {})
    if not isinstance(params, dict) or not isinstance(params.get("_meta", {}), dict):
        return message
    if method == "initialize":
        return message | {"params": hello(revision) | params}
    if revision == protocol.MODERN and is_request:
        return message | {
            "params": params
            | {"_meta": protocol.envelope(EVERY_CAPABILITY) | params.get("_meta", {})}
        }
    return message


def hello(revision: str) -> JsonObject:
    legacy = protocol.LATEST_LEGACY if revision == protocol.MODERN else revision
    return protocol.initialize_params(legacy, EVERY_CAPABILITY)


def typed_headers(lines: Iterable[str], variables: Variables) -> dict[str, str]:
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
    call = _sample_call(catalog)
    method, params = {
        "Initialize": ("initialize", hello(revision)),
        "Discover": ("server/discover", {}),
        "Tools/Call": ("tools/call", call),
        SEARCH: ("tools/call", {"name": SEARCH, "arguments": {"query": "weather", "limit": 3}}),
        EXECUTE: ("tools/call", {"name": EXECUTE, "arguments": call}),
    }.get(name, ("tools/list", {}))
    return jsontext.to_indented_text(protocol.request(1, method, params))


def _sample_call(catalog: Catalog | None) -> JsonObject:
    """A read-only tool if there is one, since a preset gets sent without much thought."""
    tools = catalog.tools.listed if catalog else []
    harmless = (tool for tool in tools if as_object(tool.get("annotations")).get("readOnlyHint"))
    if (tool := next(harmless, None)) is None:
        return {"name": "", "arguments": {}}
    shape = shape_of(tool["inputSchema"])
    required = {
        name: _example(each) for name, each in shape.members.items() if shape.requires(name)
    }
    return {"name": tool["name"], "arguments": escaped(required)}


def _example(shape: Shape) -> Any:
    examples = shape.schema.get("examples")
    return examples[0] if isinstance(examples, list) and examples else skeleton(shape)

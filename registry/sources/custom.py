"""Bundles of kind `custom`: prompts, resources and tools that are defined in the portal.

A tool has an endpoint or a script. The call path runs a script itself.
"""

import re
from base64 import b64decode
from collections import Counter
from typing import Any

from mcp_types import INVALID_PARAMS, PromptMessage
from pydantic import ValidationError

from registry import protocol
from registry.lib import addresses, jsontext, limits
from registry.lib.jsontext import JsonObject
from registry.lib.script_source import syntax_fault
from registry.outbound import Outbound
from registry.protocol import RpcError, as_object
from registry.sources import definitions
from registry.sources.base import Contents, Discovery, Item, Peer, Problem, Source, SourceObserver
from registry.sources.http_tools import HttpTools
from registry.sources.spec import BundleSpec

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]{1,200}?)\s*\}\}")
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:\S+")
# The members of an entry that say how to serve it, and that clients do not see in a list.
_BODY_MEMBERS = ("messages", "text", "blob", "endpoint", "code")


class CustomSource(Source):
    def __init__(self, spec: BundleSpec, outbound: Outbound, observer: SourceObserver) -> None:
        super().__init__(spec, outbound, observer)
        self._tools = HttpTools(spec, outbound.http)

    async def discover(self, etag: str = "") -> Discovery:
        """List the bundle's own entries, which were checked when they were saved."""
        contents = Contents()
        problems: list[Problem] = []
        listed = {
            "tool": contents.tools,
            "prompt": contents.prompts,
            "resource": contents.resources,
        }
        for kind, entries in self.spec.custom.items():
            for stored in entries:
                entry = _with_defaults(stored, kind)
                if definitions.is_enabled(entry):
                    definition = {k: v for k, v in entry.items() if k not in _BODY_MEMBERS}
                    listed[kind].append(definitions.normalized(kind, definition, problems))
                    _add_body(contents, kind, entry)
        contents.capabilities = {f"{kind}s": {} for kind, entries in listed.items() if entries}
        return Discovery(contents, problems)

    async def check(self, etag: str = "") -> None:
        """Do nothing: there is no server to ask, and calling a tool could have effects."""

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        if item is None:
            raise protocol.resource_not_found(params.get("uri", ""), peer.era)
        arguments = params.get("arguments") or {}
        if method == "tools/call":
            return await self._tools.call(item, arguments, peer)
        if method == "prompts/get":
            return _render(item, arguments)
        described = {k: v for k, v in item.definition.items() if k in ("uri", "mimeType", "_meta")}
        return {"contents": [described | item.body]}


def _with_defaults(entry: JsonObject, kind: str) -> JsonObject:
    """Fill in what the author of an entry may leave out."""
    if kind == "tool":
        return entry | {"inputSchema": entry.get("inputSchema") or {"type": "object"}}
    if kind == "resource":
        return entry | {"name": entry.get("name") or entry.get("uri")}
    messages = entry.get("messages")
    if not isinstance(messages, list):
        return entry
    return entry | {"messages": list(map(_with_content_block, messages))}


def _with_content_block(message: Any) -> Any:
    text = as_object(message).get("content")
    if isinstance(text, str):
        return message | {"content": {"type": "text", "text": text}}
    return message


def _add_body(contents: Contents, kind: str, entry: JsonObject) -> None:
    if kind == "tool" and "endpoint" not in entry:
        contents.bodies[f"tool {entry['name']}"] = {"code": entry["code"]}
    elif kind == "tool":
        contents.endpoints[entry["name"]] = entry["endpoint"]
    elif kind == "prompt":
        contents.bodies[f"prompt {entry['name']}"] = {"messages": entry["messages"]}
    else:
        member = "blob" if entry.get("text") is None else "text"
        contents.bodies[f"resource {entry['uri']}"] = {member: entry[member]}


def _render(prompt: Item, arguments: JsonObject) -> JsonObject:
    """Build the result of prompts/get."""
    declared = prompt.definition.get("arguments", [])
    values = {}
    for argument in declared:
        name = argument["name"]
        value = arguments.get(name)
        if value is None and argument.get("required"):
            raise RpcError(INVALID_PARAMS, f"The prompt {prompt.name} needs the argument {name}")
        if value is None:
            value = argument.get("default", "")
        values[name] = value if isinstance(value, str) else jsontext.to_text(value)
    described = {k: v for k, v in prompt.definition.items() if k == "description"}
    return described | {"messages": _substitute(prompt.body["messages"], values)}


def _substitute(template: Any, values: dict[str, str]) -> Any:
    """Replace each {{ name }} with its value. Unknown names stay as they are.

    There is only one pass, so a value is never read as a template.
    """
    if isinstance(template, str):
        return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template)
    if isinstance(template, list):
        return [_substitute(part, values) for part in template]
    if isinstance(template, dict):
        return {key: _substitute(part, values) for key, part in template.items()}
    return template


def entry_faults(kind: str, entries: list[Any], *, has_base_url: bool) -> list[str]:
    """List what is wrong with a custom bundle's tools, prompts or resources, as sentences."""
    if len(entries) > limits.TOOLS_PER_BUNDLE:
        return [f"The list has more than the limit of {limits.TOOLS_PER_BUNDLE:,} entries."]
    found = []
    names: Counter[str | None] = Counter()
    for position, entry in enumerate(entries, 1):
        name = definitions.identifier(kind, entry)
        names[name] += 1
        if isinstance(entry, dict):
            entry = _with_defaults(entry, kind)
            faults = definitions.faults(kind, entry) + _body_faults(kind, entry, has_base_url)
        else:
            faults = definitions.faults(kind, entry)
        if name and names[name] == 2:
            faults.append("it is listed twice")
        label = name or f"item {position}"
        found += [f"{label[:100]}: {fault}." for fault in faults]
    return found


def _body_faults(kind: str, entry: JsonObject, has_base_url: bool) -> list[str]:
    if kind == "prompt":
        return _message_faults(entry.get("messages"))
    if kind == "resource":
        return _resource_faults(entry)
    if "code" in entry:
        return _script_faults(entry)
    endpoint = entry.get("endpoint")
    if not isinstance(endpoint, str) or not endpoint:
        return ["endpoint is missing. Give the tool either an endpoint or code"]
    is_path = has_base_url and endpoint.startswith("/") and not endpoint.startswith("//")
    if problem := addresses.url_problem(f"http://host{endpoint}" if is_path else endpoint):
        if endpoint.startswith("/") and not has_base_url:
            return ["endpoint is only a path. Give a whole URL, or set the bundle's baseUrl"]
        return [f"endpoint: {problem.removesuffix('.')}"]
    return []


def _script_faults(entry: JsonObject) -> list[str]:
    code = entry["code"]
    if "endpoint" in entry:
        return ["it has both an endpoint and code. Give only one"]
    if not isinstance(code, str) or not code.strip():
        return ["code must be a Python script"]
    if fault := syntax_fault(code):
        return [f"code is {fault}"]
    return []


def _message_faults(messages: Any) -> list[str]:
    if not isinstance(messages, list) or not messages:
        return ["messages must be a list of at least one message"]
    found = []
    for position, message in enumerate(messages, 1):
        if as_object(message).get("role") not in ("user", "assistant"):
            found.append(f"the role of message {position} must be user or assistant")
            continue
        try:
            PromptMessage.model_validate(message, strict=True, by_name=False)
        except ValidationError:
            found.append(f"the content of message {position} must be text or an MCP content block")
    return found


def _resource_faults(entry: JsonObject) -> list[str]:
    found = []
    uri = entry.get("uri")
    if isinstance(uri, str) and not (_URI.fullmatch(uri) and uri.isprintable()):
        found.append("uri needs a scheme and no spaces, as in docs://guide")
    text = entry.get("text")
    blob = entry.get("blob")
    has_only_text = isinstance(text, str) and blob is None
    has_only_blob = isinstance(blob, str) and text is None
    if not (has_only_text or has_only_blob):
        found.append("it needs either text or blob, as a string")
    elif isinstance(blob, str):
        try:
            b64decode(blob, validate=True)
        except ValueError:
            found.append("blob is not base64")
    return found

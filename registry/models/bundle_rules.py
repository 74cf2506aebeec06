"""What makes a bundle's configuration valid. The admin, the API and start-up all come here."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from django.conf import settings
from yarl import URL

from registry.lib import addresses, jsontext, limits
from registry.lib.jsontext import storable
from registry.models.credentials import AUTH_FIELDS
from registry.outbound.guard import AddressRefused, is_numeric
from registry.outbound.http import HEADER_NAME
from registry.sources.custom import entry_faults

if TYPE_CHECKING:
    from registry.models.bundles import Bundle

Errors = dict[str, list[str]]
Faults = Iterator[tuple[str, str]]

_FIXED_CREDENTIALS = ("api_key", "api_key_header", "headers")
_CREDENTIALS = (*_FIXED_CREDENTIALS, *AUTH_FIELDS)
_MCP_FIELDS = ("transport", "era", "isolation")
# The fields that each form of bundle uses, beyond those that all have.
FIELDS_OF = {
    "manifest": ("url", *_CREDENTIALS, "base_url", "endpoints"),
    "openapi": ("url", *_CREDENTIALS, "base_url"),
    "mcp": ("url", *_CREDENTIALS, *_MCP_FIELDS),
    "stdio": (*_MCP_FIELDS, "command", "env"),
    "custom": (
        *_FIXED_CREDENTIALS,
        *("base_url", "custom_tools", "custom_prompts", "custom_resources"),
    ),
}
VARYING_FIELDS = tuple(dict.fromkeys(name for fields in FIELDS_OF.values() for name in fields))
_FORM_NAMES = {
    "manifest": "a bundle of kind manifest",
    "openapi": "a bundle of kind openapi",
    "mcp": "an MCP server that is reached by URL",
    "stdio": "an MCP server that is run as a command",
    "custom": "a bundle of kind custom",
}

_OWN_HEADERS = re.compile(
    r"content-length|transfer-encoding|connection|upgrade|mcp-(session-id|protocol-version|method"
    r"|name|param-.*)",
    re.IGNORECASE,
)


def form_of(kind: str, transport: str, *, has_command: bool = False) -> str:
    is_stdio = transport == "stdio" or (transport == "auto" and has_command)
    return "stdio" if kind == "mcp" and is_stdio else kind


def collect(faults: Faults) -> Errors:
    errors: Errors = {}
    for field, message in faults:
        errors.setdefault(field, []).append(storable(message))
    return errors


def url_fault(url: str) -> str | None:
    """Names are checked at each connection. An address can be refused at once."""
    if problem := addresses.url_problem(url):
        return problem
    parsed = URL(url)
    host = parsed.raw_host or ""
    if is_numeric(host):
        try:
            settings.ADDRESS_POLICY.check(host, host, parsed.port or 0)
        except AddressRefused as refusal:
            return f"Refused: {refusal}."
    return None


def header_value_fault(value: str) -> str | None:
    if not (value.isascii() and value.isprintable()):
        return "must be printable ASCII on one line"
    return None


def check(bundle: "Bundle", stored: "Bundle | None") -> Errors:
    return collect(_faults(bundle, stored))


def _faults(bundle: "Bundle", stored: "Bundle | None") -> Faults:
    if stored and stored.bundle_id != bundle.bundle_id:
        yield "bundle_id", "A bundle's ID never changes."
    form = form_of(bundle.kind, bundle.transport, has_command=bool(bundle.command))
    if form not in FIELDS_OF:
        return
    for name in VARYING_FIELDS:
        default = bundle._meta.get_field(name).get_default()  # type: ignore[union-attr]
        if name not in FIELDS_OF[form] and getattr(bundle, name) != default:
            yield name, f"This does not apply to {_FORM_NAMES[form]}."
    if bundle.team_id and form in ("stdio", "custom"):
        field = "command" if form == "stdio" else "kind"
        yield field, f"A team can own only bundles with a URL, not {_FORM_NAMES[form]}."
    if form == "stdio":
        yield from _command_faults(bundle, stored)
        return
    if form == "custom":
        yield from _custom_faults(bundle)
    elif not bundle.url:
        yield "url", "A URL is required." if form != "mcp" else "A URL or a command is required."
    yield from _url_faults(bundle)
    yield from _header_faults(bundle)
    yield from _oauth_faults(bundle)


def _command_faults(bundle: "Bundle", stored: "Bundle | None") -> Faults:
    policy = settings.STDIO_POLICY
    # A bundle that the policy has come to refuse can still be edited, and so disabled.
    is_new = stored is None or stored.command != bundle.command
    if not bundle.command or not bundle.command[0]:
        yield "command", "The stdio transport needs a command."
    elif any(storable(argument) != argument for argument in bundle.command):
        yield "command", "A command cannot contain NUL or broken Unicode."
    elif is_new and (refusal := policy.command_refusal(bundle.command)):
        yield "command", f"{refusal}."
    for name, value in bundle.env.items():
        if not name or "=" in name or not name.isprintable():
            yield "env", f"{name!r} is not a valid variable name."
        elif storable(value) != value:
            yield "env", f"The value of {name} cannot contain NUL or broken Unicode."
    if refusal := policy.env_refusal(bundle.env.keys() - (stored.env if stored else {})):
        yield "env", f"{refusal}."


def _custom_faults(bundle: "Bundle") -> Faults:
    entries = [bundle.custom_tools, bundle.custom_prompts, bundle.custom_resources]
    if len(jsontext.encode(entries)) > limits.CUSTOM_BYTES:
        size = limits.CUSTOM_BYTES // limits.MIB
        yield (
            "custom_resources",
            f"Together the entries are over the limit of {size} MiB, with blobs as base64.",
        )
    for kind in ("tool", "prompt", "resource"):
        field = f"custom_{kind}s"
        faults = entry_faults(kind, getattr(bundle, field), has_base_url=bool(bundle.base_url))
        yield from ((field, fault) for fault in faults)
        for tool in bundle.custom_tools if kind == "tool" and not faults else ():
            if not tool["endpoint"].startswith("/") and (fault := url_fault(tool["endpoint"])):
                yield field, f"{tool['name']}: {fault}"


def _url_faults(bundle: "Bundle") -> Faults:
    for name in ("url", "base_url"):
        if (url := getattr(bundle, name)) and (fault := url_fault(url)):
            yield name, fault
    for tool, endpoint in bundle.endpoints.items():
        is_path = endpoint.startswith("/") and not endpoint.startswith("//")
        if not tool.strip():
            yield "endpoints", "Each mapping needs a tool name."
        elif is_path and (fault := addresses.url_problem(f"http://host{endpoint}")):
            yield "endpoints", f"{tool}: {fault}"
        elif not is_path and (fault := url_fault(endpoint)):
            yield "endpoints", f"{tool}: {fault} A path must start with /."


def _oauth_faults(bundle: "Bundle") -> Faults:
    if not bundle.uses_oauth:
        for name in AUTH_FIELDS[1:]:
            if getattr(bundle, name):
                yield name, "This applies only if the bundle authenticates by OAuth."
        return
    if bundle.oauth_issuer and (fault := url_fault(bundle.oauth_issuer)):
        yield "oauth_issuer", fault
    if bundle.oauth_client_id and not bundle.oauth_issuer:
        yield "oauth_issuer", "A client ID needs the URL of the server that issued it."
    if not bundle.oauth_client_id and (
        bundle.oauth_client_secret or bundle.auth == bundle.Auth.CLIENT_CREDENTIALS
    ):
        yield "oauth_client_id", "The client's ID is required."
    if bundle.auth == bundle.Auth.CLIENT_CREDENTIALS and not bundle.oauth_client_secret:
        yield "oauth_client_secret", "The client's secret is required."
    for name in AUTH_FIELDS[1:]:
        if fault := header_value_fault(getattr(bundle, name)):
            yield name, f"It {fault}."


def _header_faults(bundle: "Bundle") -> Faults:
    names = [("headers", name) for name in bundle.headers]
    if bundle.api_key_header:
        names.append(("api_key_header", bundle.api_key_header))
    for field, name in names:
        if not HEADER_NAME.fullmatch(name):
            yield field, f"{name!r} is not a valid header name."
        elif _OWN_HEADERS.fullmatch(name):
            yield field, f"The portal sets the header {name} itself."
    if len({name.lower() for name in bundle.headers}) < len(bundle.headers):
        yield "headers", "Two header names differ only in case."
    for name, value in bundle.headers.items():
        if fault := header_value_fault(value):
            yield "headers", f"The value of {name} {fault}."
    if fault := header_value_fault(bundle.api_key):
        yield "api_key", f"The key {fault}."

"""What makes a bundle's settings valid, whether they come from the admin, the API or start-up."""

import os
import re

from django.conf import settings

from registry.lib import addresses, jsontext, limits
from registry.lib.jsontext import storable
from registry.models.bundle_settings import BundleSettings
from registry.models.credentials import AUTH_FIELDS, OAUTH_FIELDS
from registry.models.oauth_options import option_faults
from registry.models.validation import Faults, header_value_fault, url_fault
from registry.outbound.http import HEADER_NAME
from registry.outbound.sandbox.settings import sandbox_faults
from registry.sources.custom import entry_faults
from registry.sources.openapi.selection import selection_faults

_FIXED_CREDENTIALS = ("api_key", "api_key_header", "headers")
_CREDENTIALS = (*_FIXED_CREDENTIALS, *AUTH_FIELDS)
_MCP_FIELDS = ("transport", "era", "isolation")
OPENAPI_FIELDS = ("document", "operations", "api_key_as_declared")
MAX_TAGS = 20
MAX_TAG_CHARACTERS = 50
# The longest path that macOS allows. Linux allows more.
MAX_CWD_CHARACTERS = 1024

# The fields that each variant of bundle uses, beyond those that all have.
FIELDS_OF = {
    "manifest": ("url", *_CREDENTIALS, "base_url", "endpoints"),
    "openapi": ("url", *_CREDENTIALS, "base_url", *OPENAPI_FIELDS),
    "mcp": ("url", *_CREDENTIALS, *_MCP_FIELDS),
    "stdio": (*_MCP_FIELDS, "command", "env", "cwd", "sandbox", "max_processes"),
    "custom": (
        *_FIXED_CREDENTIALS,
        "base_url",
        "custom_tools",
        "custom_prompts",
        "custom_resources",
    ),
}
VARYING_FIELDS = tuple(dict.fromkeys(name for fields in FIELDS_OF.values() for name in fields))
_VARIANT_NAMES = {
    "manifest": "a bundle of kind manifest",
    "openapi": "a bundle of kind openapi",
    "mcp": "an MCP server that is reached by URL",
    "stdio": "an MCP server that is run as a command",
    "custom": "a bundle of kind custom",
}

_RESERVED_HEADERS = re.compile(
    r"content-length|transfer-encoding|connection|upgrade|mcp-(session-id|protocol-version|method"
    r"|name|param-.*)",
    re.IGNORECASE,
)


def variant_of(kind: str, transport: str, *, has_command: bool = False) -> str:
    """A bundle's variant is its kind, except that an MCP server run as a command is "stdio"."""
    is_stdio = transport == "stdio" or (transport == "auto" and has_command)
    return "stdio" if kind == "mcp" and is_stdio else kind


def bundle_faults(bundle: BundleSettings, stored: BundleSettings | None) -> Faults:
    """Check an edited bundle. `stored` is the bundle before the edit, or None if it is new."""
    if stored and stored.bundle_id != bundle.bundle_id:
        yield "bundle_id", "A bundle's ID never changes. To use another ID, add a new bundle."
    variant = variant_of(bundle.kind, bundle.transport, has_command=bool(bundle.command))
    if variant not in FIELDS_OF:
        # The field's own validation reports an unknown kind.
        return
    yield from _variant_faults(bundle, variant)
    yield from _tag_faults(bundle)
    for name in bundle.plain_values:
        if bundle.entry_name(name) is None:
            yield "plain_values", f"There is no header or environment variable {name!r}."
    if variant == "stdio":
        yield from _command_faults(bundle, stored)
        yield from _env_faults(bundle, stored)
        if bundle.sandbox is not None:
            yield from (("sandbox", fault) for fault in sandbox_faults(bundle.sandbox))
        return
    if variant == "custom":
        yield from _custom_faults(bundle)
    elif variant == "openapi":
        yield from _openapi_faults(bundle)
    elif not bundle.url:
        yield "url", "A URL or a command is required." if variant == "mcp" else "A URL is required."
    yield from _url_faults(bundle)
    yield from _header_faults(bundle)
    yield from _oauth_faults(bundle)


def _tag_faults(bundle: BundleSettings) -> Faults:
    if len(bundle.tags) > MAX_TAGS or any(len(tag) > MAX_TAG_CHARACTERS for tag in bundle.tags):
        yield "tags", f"Give at most {MAX_TAGS} tags, of at most {MAX_TAG_CHARACTERS} characters."


def _variant_faults(bundle: BundleSettings, variant: str) -> Faults:
    defaults = {field.name: field.get_default() for field in bundle._meta.fields}
    for name in VARYING_FIELDS:
        if name not in FIELDS_OF[variant] and getattr(bundle, name) != defaults[name]:
            yield name, f"This does not apply to {_VARIANT_NAMES[variant]}."
    if bundle.team_id and variant in ("stdio", "custom"):
        name = "command" if variant == "stdio" else "kind"
        yield name, f"A team can own only bundles with a URL, not {_VARIANT_NAMES[variant]}."


def _command_faults(bundle: BundleSettings, stored: BundleSettings | None) -> Faults:
    policy = settings.STDIO_POLICY
    # A bundle that the policy has come to refuse can still be edited, and so disabled.
    is_new = stored is None or (stored.command, stored.cwd) != (bundle.command, bundle.cwd)
    if not bundle.command or not bundle.command[0]:
        yield "command", "The stdio transport needs a command."
    elif any(storable(argument) != argument for argument in bundle.command):
        yield "command", "A command cannot contain NUL or broken Unicode."
    elif is_new and (refusal := policy.command_refusal(bundle.command)):
        yield "command", f"{refusal}."
    elif is_new and (refusal := policy.folder_refusal(bundle.command, bundle.cwd)):
        yield "cwd", f"{refusal}."
    if storable(bundle.cwd) != bundle.cwd:
        yield "cwd", "A folder's name cannot contain NUL or broken Unicode."
    elif len(bundle.cwd) > MAX_CWD_CHARACTERS:
        yield "cwd", f"The folder's path can have at most {MAX_CWD_CHARACTERS:,} characters."
    elif bundle.cwd and not os.path.isabs(bundle.cwd):
        yield "cwd", "The folder must be an absolute path, such as /srv/tools."


def _env_faults(bundle: BundleSettings, stored: BundleSettings | None) -> Faults:
    for name, value in bundle.env.items():
        if not name or "=" in name or not name.isprintable():
            yield "env", f"{name!r} is not a valid variable name."
        elif storable(value) != value:
            yield "env", f"The value of {name} cannot contain NUL or broken Unicode."
    stored_env = stored.env if stored else {}
    if refusal := settings.STDIO_POLICY.env_refusal(bundle.env.keys() - stored_env.keys()):
        yield "env", f"{refusal}."


def _custom_faults(bundle: BundleSettings) -> Faults:
    entries = [bundle.custom_tools, bundle.custom_prompts, bundle.custom_resources]
    if len(jsontext.encode(entries)) > limits.CUSTOM_BYTES:
        size = limits.CUSTOM_BYTES // limits.MIB
        yield (
            "custom_resources",
            f"Together the tools, prompts and resources are over the limit of {size} MiB. "
            "Binary files count with their size in base64.",
        )
    for kind in ("tool", "prompt", "resource"):
        field = f"custom_{kind}s"
        faults = entry_faults(kind, getattr(bundle, field), has_base_url=bool(bundle.base_url))
        for fault in faults:
            yield field, fault
        if kind == "tool" and not faults:
            yield from _custom_endpoint_faults(bundle)


def _custom_endpoint_faults(bundle: BundleSettings) -> Faults:
    for tool in bundle.custom_tools:
        is_url = "endpoint" in tool and not tool["endpoint"].startswith("/")
        if is_url and (fault := url_fault(tool["endpoint"])):
            yield "custom_tools", f"{tool['name']}: {fault}"


def _openapi_faults(bundle: BundleSettings) -> Faults:
    for fault in selection_faults(bundle.operations):
        yield "operations", fault
    if bundle.url and bundle.document:
        yield "url", "Give a URL or an uploaded document, not both."
    elif not bundle.url and not bundle.document:
        yield "url", "A URL is required, or else an uploaded document."
    elif bundle.document and not bundle.base_url and (cause := _missing_base_url_fault(bundle)):
        yield "base_url", cause


def _missing_base_url_fault(bundle: BundleSettings) -> str | None:
    origin = bundle.document["origin"]
    if origin is None:
        return "The document names no server with a whole URL, so the base URL is required."
    if bundle.api_key or bundle.headers or bundle.auth != bundle.Auth.KEY:
        # Otherwise whoever replaces the document could have them sent anywhere.
        return (
            "The base URL is required, since credentials never go to a host that only the "
            f"document names. The document names {origin}."
        )
    return url_fault(origin)


def _url_faults(bundle: BundleSettings) -> Faults:
    for name in ("url", "base_url"):
        url = getattr(bundle, name)
        if url and (fault := url_fault(url)):
            yield name, fault
    for tool, endpoint in bundle.endpoints.items():
        is_path = endpoint.startswith("/") and not endpoint.startswith("//")
        if not tool.strip():
            yield "endpoints", "Each mapping needs a tool name."
        elif is_path:
            if fault := addresses.url_problem(f"http://host{endpoint}"):
                yield "endpoints", f"{tool}: {fault}"
        elif fault := url_fault(endpoint):
            yield "endpoints", f"{tool}: {fault} A path must start with /."


def _oauth_faults(bundle: BundleSettings) -> Faults:
    if not bundle.uses_oauth:
        for name in (*OAUTH_FIELDS, "oauth_options"):
            if getattr(bundle, name):
                yield name, "This applies only if the bundle authenticates by OAuth."
        return
    if bundle.oauth_issuer and (fault := url_fault(bundle.oauth_issuer)):
        yield "oauth_issuer", fault
    for fault in option_faults(bundle.oauth_options):
        yield "oauth_options", fault
    yield from _oauth_client_faults(bundle)


def _oauth_client_faults(bundle: BundleSettings) -> Faults:
    needs_client = bundle.auth == bundle.Auth.CLIENT_CREDENTIALS
    endpoints = ["tokenUrl"] if needs_client else ["authorizationUrl", "tokenUrl"]
    is_server_named = bundle.oauth_issuer or all(name in bundle.oauth_options for name in endpoints)
    if bundle.oauth_client_id and not is_server_named:
        yield (
            "oauth_issuer",
            "A client ID needs the URL of the server that issued it, "
            f"or else {' and '.join(endpoints)} in the OAuth options.",
        )
    if not bundle.oauth_client_id and (bundle.oauth_client_secret or needs_client):
        yield "oauth_client_id", "The client's ID is required."
    if needs_client and not bundle.oauth_client_secret:
        yield "oauth_client_secret", "The client's secret is required."
    for name in OAUTH_FIELDS:
        if fault := header_value_fault(getattr(bundle, name)):
            yield name, f"The value {fault}."


def _header_faults(bundle: BundleSettings) -> Faults:
    names = [("headers", name) for name in bundle.headers]
    if bundle.api_key_header:
        names.append(("api_key_header", bundle.api_key_header))
    for field, name in names:
        if not HEADER_NAME.fullmatch(name):
            yield field, f"{name!r} is not a valid header name."
        elif _RESERVED_HEADERS.fullmatch(name):
            yield field, f"The portal sets the header {name} itself."
    if len({name.lower() for name in bundle.headers}) < len(bundle.headers):
        yield "headers", "Two header names differ only in case."
    for name, value in bundle.headers.items():
        if fault := header_value_fault(value):
            yield "headers", f"The value of {name} {fault}."
    if fault := header_value_fault(bundle.api_key):
        yield "api_key", f"The key {fault}."

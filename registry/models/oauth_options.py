"""What makes `oauthOptions` valid. Each option is for a server that departs from MCP's rules."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from registry.lib import addresses, jsontext
from registry.models.validation import advice_on_unknown, url_fault
from registry.secrets.patterns import without_patterns

# The options are stored in the session during a sign-in, and most of them end up in a URL.
MAX_BYTES = 4000

_PARAMETER_NAME = re.compile(r"[\w.-]+", re.ASCII)
_VISIBLE_ASCII = re.compile(r"[!-~]+")
# The portal sets these, or relies on their defaults. By name, the setting to use instead.
_RESERVED_PARAMETERS = {
    "client_id": "oauthClientId",
    "client_secret": "oauthClientSecret",
    "scope": "oauthScopes",
    "resource": "the option resource",
    "redirect_uri": "",
    "response_type": "",
    "state": "",
    "code_challenge": "",
    "code_challenge_method": "",
}


def _endpoint_fault(url: Any) -> str | None:
    if not isinstance(url, str):
        return "This must be a string."
    if fault := url_fault(url):
        return fault
    if "@" in urlsplit(url).netloc or "#" in url:
        return "The URL cannot have a user name, a password or a fragment."
    if not addresses.is_private_channel(url):
        return "The URL must be https, or on loopback."
    if without_patterns(url) != url:
        return "The URL holds a secret, but the options are not kept secret. Use oauthClientSecret."
    return None


def _resource_fault(resource: Any) -> str | None:
    if resource is False or resource == "":
        return None
    if not isinstance(resource, str):
        return "This must be a string, or false to send none."
    if not _VISIBLE_ASCII.fullmatch(resource) or "#" in resource:
        return "This must be a URI in ASCII, with no spaces and no fragment."
    return None


def _parameters_fault(parameters: Any) -> str | None:
    if not isinstance(parameters, dict):
        return "This must be an object."
    for name, value in parameters.items():
        if not isinstance(name, str) or not _PARAMETER_NAME.fullmatch(name):
            return f"{name!r} is not a valid parameter name."
        if name in _RESERVED_PARAMETERS:
            instead = _RESERVED_PARAMETERS[name]
            return f"The portal sets {name} itself." + (f" Use {instead}." if instead else "")
        if value is not None and not (isinstance(value, str) and value.isprintable()):
            return f"The value of {name} must be a string on one line, or null to leave it out."
        if name == "response_mode" and value and value != "query":
            return "The only response_mode that the portal supports is query."
    return None


def _switch_fault(value: Any) -> str | None:
    return None if isinstance(value, bool) else "This must be true or false."


_CHECKS: dict[str, Callable[[Any], str | None]] = {
    "authorizationUrl": _endpoint_fault,
    "tokenUrl": _endpoint_fault,
    "resource": _resource_fault,
    "authorizationParams": _parameters_fault,
    "assumePkce": _switch_fault,
    "allowIssuerMismatch": _switch_fault,
}


def option_faults(options: dict[str, Any]) -> Iterator[str]:
    """Yield a message for each fault, which starts with the option's name."""
    if len(jsontext.encode(options)) > MAX_BYTES:
        yield f"Together the options are over the limit of {MAX_BYTES:,} bytes."
        return
    for name, value in options.items():
        if name not in _CHECKS:
            yield f"{name}: There is no such option. {advice_on_unknown(str(name), _CHECKS)}"
        elif fault := _CHECKS[name](value):
            yield f"{name}: {fault}"

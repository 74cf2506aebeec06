"""Upstream URLs: what makes one valid, and which of its parts are secret."""

from collections.abc import Callable
from urllib.parse import unquote, unquote_plus, urlsplit, urlunsplit

from yarl import URL

from registry.lib.ordinary_values import is_ordinary

MASK = "********"
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def url_problem(url: str) -> str | None:
    """Why the URL cannot be requested, or None. It never repeats the URL, which may be secret."""
    if any(character.isspace() or not character.isprintable() for character in url):
        return "A URL cannot contain spaces or control characters."
    try:
        parsed = URL(url)
        host, port = parsed.host, parsed.port
        urlsplit(url)
    except ValueError:
        return "The URL's host or port is not valid."
    if parsed.scheme not in ("http", "https"):
        return "The URL must start with http:// or https://."
    if not host or not port:
        return "The URL needs a host, and a port other than 0."
    return None


def origin(url: str) -> str:
    return str(URL(url).origin())


def _map_secrets(url: str, replace: Callable[[str, str], str]) -> str:
    """Pass each secret part through replace(slot, value). A slot names a part's position."""
    parts = urlsplit(url)
    userinfo, _, host = parts.netloc.rpartition("@")
    user, colon, password = userinfo.partition(":")
    if password:
        host = f"{user}:{replace('password', password)}@{host}"
    elif user:
        # With no password, the user name is the token.
        host = f"{replace('user', user)}{colon}@{host}"
    names: list[str] = []
    pairs = []
    for pair in parts.query.split("&"):
        name, _, value = pair.partition("=")
        names.append(name)
        if value:
            pair = f"{name}={replace(f'?{name}#{names.count(name)}', value)}"
        elif len(pair) >= len(MASK) and "=" not in pair:
            # A long word with no name is a token, not a flag.
            pair = replace(f"?{len(names)}", pair)
        pairs.append(pair)
    return urlunsplit(parts._replace(netloc=host, query="&".join(pairs)))


def _secret_parts(url: str) -> dict[str, str]:
    found: dict[str, str] = {}
    _map_secrets(url, found.setdefault)
    return found


def masked(url: str, hide: Callable[[str], str] = lambda value: MASK) -> str:
    return _map_secrets(url, lambda slot, value: hide(value))


def has_mask(url: str) -> bool:
    return MASK in _secret_parts(url).values()


def unmasked(url: str, stored: str) -> str:
    """Fill each mask from the stored URL. A mask with no stored value stays."""
    if not has_mask(url):
        return url
    known = _secret_parts(stored)
    return _map_secrets(url, lambda slot, value: known.get(slot, MASK) if value == MASK else value)


def secrets_in(url: str) -> set[str]:
    """Find the values to redact: all that masked() hides, except ordinary query values."""
    secrets = set()
    # The HTTP client sends it with a percent-encoding of its own.
    as_sent = url if url_problem(url) else str(URL(url))
    for slot, value in {*_secret_parts(url).items(), *_secret_parts(as_sent).items()}:
        # Only the slot of a named query value has a "#".
        name = slot.removeprefix("?").rpartition("#")[0]
        if not (name and is_ordinary(unquote_plus(name), unquote(value))):
            secrets |= {value, unquote(value), unquote_plus(value)}
    return secrets


def is_private_channel(url: str) -> bool:
    """Whether nobody on the network can read or alter what goes there."""
    parts = urlsplit(url)
    return parts.scheme == "https" or parts.hostname in LOOPBACK_HOSTS

"""Reading the environment. A bad value stops the start with a message that names it."""

import hashlib
import os
import re
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
import platformdirs
from yarl import URL

from registry.lib import addresses
from registry.lib.documents import InvalidDocument, read_document
from registry.lib.environment import StartError, read_file, read_secret
from registry.outbound import stdio_policy
from registry.outbound.guard import LOCAL_NETWORKS, AddressPolicy
from registry.outbound.stdio_policy import StdioPolicy
from registry.search import choice

MIN_SECRET_KEY_LENGTH = 16
_PLACEHOLDER = re.compile(
    r"change.?(me|this)|replace.?(me|this)|insecure|your.?secret", re.IGNORECASE
)
DEFAULT_URL = "http://127.0.0.1:8080"


def data_dir(env: Mapping[str, str]) -> Path:
    chosen = env.get("PORTAL_DATA_DIR")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("toolwharf")
    )


@dataclass(frozen=True, repr=False)
class OidcProvider:
    issuer: str
    client_id: str
    client_secret: str
    name: str
    scopes: list[str]
    groups_claim: str

    @property
    def id(self) -> str:
        """Accounts are kept under it, so another issuer's subjects are other people."""
        return hashlib.sha256(self.issuer.encode()).hexdigest()[:16]


@dataclass(frozen=True, repr=False)
class Config:
    data_dir: Path
    # Empty in the embedded mode.
    database: dict[str, Any]
    redis_url: str
    secret_key: str
    old_secret_keys: list[str]
    # Empty when the portal is local.
    public_url: str
    address_policy: AddressPolicy
    stdio_policy: StdioPolicy
    embeddings: choice.ModelChoice | None
    oidc: OidcProvider | None
    # A host, or "" to find one, and a port, or 0 for any.
    replica_address: tuple[str, int]
    trusted_proxies: list[IPv4Network | IPv6Network]
    log_format: str
    log_level: str


def read_config(env: Mapping[str, str]) -> Config:
    database_url, redis_url = read_secret(env, "DATABASE_URL"), read_secret(env, "REDIS_URL")
    database = _database(database_url) if database_url else {}
    if redis_url:
        _check_redis_url(redis_url)
    if bool(database_url) != bool(redis_url):
        missing = "REDIS_URL" if database_url else "DATABASE_URL"
        raise StartError(f"{missing} is not set. Set both DATABASE_URL and REDIS_URL, or neither.")
    public_url = _public_url(env.get("PORTAL_PUBLIC_URL", "").strip())
    address_policy = _address_policy(env, is_local=not public_url)
    stdio = _stdio_policy(env, is_local=not public_url)
    embeddings = _embeddings(env)
    old_keys = re.findall(r"[^,\s]+", read_secret(env, "PORTAL_OLD_SECRET_KEYS"))
    secret_key = read_secret(env, "PORTAL_SECRET_KEY")
    if database and not secret_key:
        raise StartError(
            "PORTAL_SECRET_KEY is required with DATABASE_URL. Use a long random string."
        )
    if secret_key and len(secret_key) < MIN_SECRET_KEY_LENGTH:
        raise StartError(
            f"PORTAL_SECRET_KEY must have at least {MIN_SECRET_KEY_LENGTH} characters."
        )
    if database and (_PLACEHOLDER.search(secret_key) or len(set(secret_key)) < 8):
        raise StartError(
            "PORTAL_SECRET_KEY is a placeholder, or too regular. Make one: openssl rand -hex 32"
        )
    folder = data_dir(env)
    if not database:
        secret_key = prepare_data_dir(folder, secret_key)
    return Config(
        folder,
        database,
        redis_url,
        secret_key,
        old_keys,
        public_url,
        address_policy,
        stdio,
        embeddings,
        _oidc(env),
        _replica_address(env.get("PORTAL_REPLICA_ADDRESS", "").strip()),
        _trusted_proxies(env.get("PORTAL_TRUSTED_PROXIES", "127.0.0.0/8,::1")),
        _choice(env, "PORTAL_LOG_FORMAT", ("text", "json")),
        _choice(env, "PORTAL_LOG_LEVEL", ("", "info", "warn", "error")),
    )


def prepare_data_dir(folder: Path, secret_key: str = "") -> str:
    """Returns the secret key: the given one, or else the folder's own, made on first use."""
    key_file = folder / "secret-key"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft:
            if not secret_key and not key_file.exists():
                print(secrets.token_urlsafe(48), file=draft, flush=True)
                # A link is atomic, so two commands that start together agree on one key.
                with suppress(FileExistsError):
                    os.link(draft.name, key_file)
        secret_key = secret_key or key_file.read_text().strip()
    except OSError as error:
        raise StartError(f"PORTAL_DATA_DIR: cannot use {folder} ({error.strerror}).") from None
    if not secret_key:
        raise StartError(f"PORTAL_DATA_DIR: the secret key in {key_file} is empty.")
    return secret_key


def _database(url: str) -> dict[str, Any]:
    form = "DATABASE_URL must have the form postgresql://USER:PASSWORD@HOST:PORT/NAME."
    if not url.startswith(("postgres://", "postgresql://")):
        raise StartError(form)
    try:
        urlsplit(url).port  # noqa: B018
        database = dict(environ.Env.db_url_config(url))
    except ValueError:
        raise StartError(form) from None
    if not database.get("NAME"):
        raise StartError(form)
    return database


def _check_redis_url(url: str) -> None:
    try:
        parsed = URL(url)
        is_valid = parsed.scheme in ("redis", "rediss") and re.fullmatch(r"/?\d*", parsed.path)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise StartError("REDIS_URL must have the form redis://HOST:PORT/NUMBER.")


def _public_url(url: str) -> str:
    if not url:
        return ""
    if problem := addresses.url_problem(url):
        raise StartError(f"PORTAL_PUBLIC_URL: {problem}")
    parsed = URL(url)
    if parsed.user or parsed.password or parsed.query_string or parsed.fragment:
        raise StartError("PORTAL_PUBLIC_URL cannot have a user, a query or a fragment.")
    if not re.fullmatch(r"(/[\w.~-]+)*/?", parsed.raw_path, re.ASCII):
        raise StartError("PORTAL_PUBLIC_URL: its path may have only letters, digits and . _ ~ -")
    return str(parsed).rstrip("/")


def _address_policy(env: Mapping[str, str], *, is_local: bool) -> AddressPolicy:
    try:
        return AddressPolicy.parse(env.get("PORTAL_ALLOWED_NETWORKS", LOCAL_NETWORKS * is_local))
    except ValueError as error:
        raise StartError(f"PORTAL_ALLOWED_NETWORKS: {error}.") from None


def _stdio_policy(env: Mapping[str, str], *, is_local: bool) -> StdioPolicy:
    mode = env.get("PORTAL_STDIO") or ("admins" if is_local else "listed")
    if mode not in stdio_policy.MODES:
        raise StartError(f"PORTAL_STDIO must be admins, listed or off, not {mode!r}.")
    if not (path := env.get("PORTAL_STDIO_COMMANDS")):
        return StdioPolicy(mode)
    try:
        commands = read_document(read_file("PORTAL_STDIO_COMMANDS", path))
    except InvalidDocument as error:
        raise StartError(f"PORTAL_STDIO_COMMANDS: {path} is {error}.") from None
    if not isinstance(commands, list) or not all(map(_is_command, commands)):
        example = '[["uvx", "mcp-server-time"]]'
        raise StartError(
            f"PORTAL_STDIO_COMMANDS: {path} must hold argument arrays, like {example}."
        )
    return StdioPolicy(mode, frozenset(map(tuple, commands)))


def _embeddings(env: Mapping[str, str]) -> choice.ModelChoice | None:
    value = env.get("PORTAL_EMBEDDINGS", "").strip() or choice.DEFAULT_MODEL
    if value.lower() == "off":
        return None
    if "://" in value:
        return _embeddings_api(env, value)
    if (folder := Path(value).expanduser()).is_dir():
        try:
            return choice.from_folder(folder)
        except OSError as error:
            raise StartError(f"PORTAL_EMBEDDINGS: {error}.") from None
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", value, re.ASCII):
        kinds = "off, a folder, a URL, or a hub ID such as"
        raise StartError(
            f"PORTAL_EMBEDDINGS must be {kinds} {choice.DEFAULT_MODEL}, not {value!r}."
        )
    return choice.from_hub(value)


def _embeddings_api(env: Mapping[str, str], url: str) -> choice.ModelChoice:
    if problem := addresses.url_problem(url):
        raise StartError(f"PORTAL_EMBEDDINGS: {problem}")
    if not (model := env.get("PORTAL_EMBEDDINGS_MODEL", "").strip()):
        raise StartError("PORTAL_EMBEDDINGS_MODEL is required when PORTAL_EMBEDDINGS is a URL.")
    key = read_secret(env, "PORTAL_EMBEDDINGS_KEY")
    if not (key.isascii() and key.isprintable()):
        raise StartError("PORTAL_EMBEDDINGS_KEY must be printable ASCII on one line.")
    return choice.from_api(url, model, key)


def _oidc(env: Mapping[str, str]) -> OidcProvider | None:
    issuer = env.get("PORTAL_OIDC_ISSUER", "").strip().partition("/.well-known/")[0].rstrip("/")
    client_id = env.get("PORTAL_OIDC_CLIENT_ID", "").strip()
    if not (issuer or client_id):
        return None
    if not (issuer and client_id):
        raise StartError("Set both PORTAL_OIDC_ISSUER and PORTAL_OIDC_CLIENT_ID, or neither.")
    if problem := addresses.url_problem(issuer):
        raise StartError(f"PORTAL_OIDC_ISSUER: {problem}")
    if not addresses.is_private_channel(issuer):
        raise StartError("PORTAL_OIDC_ISSUER must be an https URL, unless it is on loopback.")
    return OidcProvider(
        issuer,
        client_id,
        read_secret(env, "PORTAL_OIDC_CLIENT_SECRET"),
        env.get("PORTAL_OIDC_NAME", "").strip() or "single sign-on",
        [
            "openid",
            *sorted(set(env.get("PORTAL_OIDC_SCOPES", "profile email").split()) - {"openid"}),
        ],
        env.get("PORTAL_OIDC_GROUPS_CLAIM", "").strip() or "groups",
    )


def _replica_address(text: str) -> tuple[str, int]:
    try:
        # A bare IPv6 address, as Kubernetes gives it.
        parts = urlsplit(f"//[{text}]" if text.count(":") > 1 and "[" not in text else f"//{text}")
        if not parts.path and parts.hostname not in ("0.0.0.0", "::"):
            return parts.hostname or "", parts.port or 0
    except ValueError:
        pass
    raise StartError("PORTAL_REPLICA_ADDRESS must be HOST, HOST:PORT or :PORT, and name one host.")


def _trusted_proxies(text: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(entry, strict=False) for entry in re.findall(r"[^,\s]+", text)]
    except ValueError as error:
        raise StartError(f"PORTAL_TRUSTED_PROXIES: {error}.") from None


def _choice(env: Mapping[str, str], name: str, choices: tuple[str, ...]) -> str:
    value = env.get(name, "").strip().lower().replace("warning", "warn") or choices[0]
    if value not in choices:
        raise StartError(
            f"{name} must be one of {', '.join(filter(None, choices))}, not {value!r}."
        )
    return value


def _is_command(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(word, str) for word in value)

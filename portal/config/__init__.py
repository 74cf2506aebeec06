"""Reading the portal's settings from the environment.

A bad value stops the start with a message that names it. Nothing here needs Django to be set up.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Any

from portal.config import network, storage
from portal.config.embeddings import read_embeddings
from portal.config.oidc import OidcProvider, read_oidc
from portal.config.stdio import read_stdio_policy
from registry.lib.environment import StartError
from registry.lib.origins import read_origins
from registry.outbound.guard import AddressPolicy
from registry.outbound.stdio_policy import StdioPolicy
from registry.search.choice import ModelChoice
from registry.secrets.folders import SecretFolders


# No repr, since it holds secrets.
@dataclass(frozen=True, repr=False)
class Config:
    data_dir: Path
    # Empty in the embedded mode.
    database: dict[str, Any]
    redis_url: str
    secret_key: str
    old_secret_keys: list[str]
    secret_folders: SecretFolders
    # Empty when the portal is local.
    public_url: str
    allowed_origins: frozenset[str]
    redirect_schemes: list[str]
    mcp_registries: list[str]
    address_policy: AddressPolicy
    stdio_policy: StdioPolicy
    embeddings: ModelChoice | None
    oidc: OidcProvider | None
    # A host, or "" to find one, and a port, or 0 for any.
    replica_address: tuple[str, int]
    trusted_proxies: list[IPv4Network | IPv6Network]
    log_format: str
    log_level: str


def read_config(env: Mapping[str, str]) -> Config:
    """Read and check every setting. In the embedded mode, this also creates the data folder."""
    database, redis_url = storage.read_database_and_redis(env)
    public_url = network.read_public_url(env)
    address_policy = network.read_address_policy(env, is_local=not public_url)
    stdio_policy = read_stdio_policy(env, is_local=not public_url)
    embeddings = read_embeddings(env)
    old_secret_keys = storage.read_old_secret_keys(env)
    secret_key = storage.read_secret_key(env, is_production=bool(database))
    data_dir = storage.data_dir(env)
    if not database:
        secret_key = storage.prepare_data_dir(data_dir, secret_key)
    return Config(
        data_dir=data_dir,
        database=database,
        redis_url=redis_url,
        secret_key=secret_key,
        old_secret_keys=old_secret_keys,
        secret_folders=SecretFolders(storage.read_secret_folders(env)),
        public_url=public_url,
        allowed_origins=read_origins(env, "PORTAL_ALLOWED_ORIGINS"),
        redirect_schemes=network.read_redirect_schemes(env),
        mcp_registries=network.read_mcp_registries(env),
        address_policy=address_policy,
        stdio_policy=stdio_policy,
        embeddings=embeddings,
        oidc=read_oidc(env),
        replica_address=network.read_replica_address(env),
        trusted_proxies=network.read_trusted_proxies(env),
        log_format=_read_choice(env, "PORTAL_LOG_FORMAT", ("text", "json"), default="text"),
        log_level=_read_choice(env, "PORTAL_LOG_LEVEL", ("info", "warn", "error"), default=""),
    )


def _read_choice(
    env: Mapping[str, str], name: str, choices: tuple[str, ...], *, default: str
) -> str:
    # "warning" is how Python spells that log level.
    value = env.get(name, "").strip().lower().replace("warning", "warn")
    if not value:
        return default
    if value not in choices:
        raise StartError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value

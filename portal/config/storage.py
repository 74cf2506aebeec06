"""The settings for where data is kept: the data folder, the database, Redis and the secret key."""

import os
import re
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
import platformdirs

from portal.config.redis_url import checked_redis_url
from registry.lib.environment import StartError, entries_in, read_secret

SQLITE_FILE = "portal.sqlite3"
SECRET_KEY_FILE = "secret-key"
MIN_SECRET_KEY_LENGTH = 16
MIN_DISTINCT_CHARACTERS = 8

_PLACEHOLDER_KEY = re.compile(
    r"change.?(me|this)|replace.?(me|this)|insecure|your.?secret", re.IGNORECASE
)


def data_dir(env: Mapping[str, str]) -> Path:
    if chosen := env.get("PORTAL_DATA_DIR"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_data_path("toolwharf")


def read_secret_folders(env: Mapping[str, str]) -> tuple[str, ...]:
    """Read the folders. They need not exist yet, since a vault's agent may start later."""
    folders = [each.strip() for each in env.get("PORTAL_SECRET_FOLDERS", "").split(",")]
    for folder in filter(None, folders):
        if not Path(folder).is_absolute():
            raise StartError(f"PORTAL_SECRET_FOLDERS must have absolute paths, not {folder!r}.")
    return tuple(filter(None, folders))


def prepare_data_dir(folder: Path, secret_key: str = "") -> str:
    """Create the data folder, and check that it can be written to.

    Returns the secret key: the given one, or else the folder's own, which is made on first use.
    """
    key_file = folder / SECRET_KEY_FILE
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


def read_secret_key(env: Mapping[str, str], *, is_production: bool) -> str:
    """Read PORTAL_SECRET_KEY. Only the embedded mode may leave it empty."""
    key = read_secret(env, "PORTAL_SECRET_KEY")
    if is_production and not key:
        raise StartError(
            "PORTAL_SECRET_KEY is required with DATABASE_URL. Use a long random string."
        )
    if key and len(key) < MIN_SECRET_KEY_LENGTH:
        raise StartError(
            f"PORTAL_SECRET_KEY must have at least {MIN_SECRET_KEY_LENGTH} characters."
        )
    if is_production and (_PLACEHOLDER_KEY.search(key) or len(set(key)) < MIN_DISTINCT_CHARACTERS):
        raise StartError(
            "PORTAL_SECRET_KEY is a placeholder, or has too few different characters. "
            "Make a random one with: openssl rand -hex 32"
        )
    return key


def read_old_secret_keys(env: Mapping[str, str]) -> list[str]:
    return entries_in(read_secret(env, "PORTAL_OLD_SECRET_KEYS"))


def read_database_and_redis(env: Mapping[str, str]) -> tuple[dict[str, Any], str]:
    """Read Django's database settings and Redis's URL. Both are empty in the embedded mode."""
    database_url = read_secret(env, "DATABASE_URL")
    redis_url = read_secret(env, "REDIS_URL")
    database = _parse_database_url(database_url) if database_url else {}
    if redis_url:
        redis_url = checked_redis_url(redis_url)
    if bool(database_url) != bool(redis_url):
        missing = "REDIS_URL" if database_url else "DATABASE_URL"
        raise StartError(f"{missing} is not set. Set both DATABASE_URL and REDIS_URL, or neither.")
    return database, redis_url


def _parse_database_url(url: str) -> dict[str, Any]:
    message = "DATABASE_URL must have the form postgresql://USER:PASSWORD@HOST:PORT/NAME."
    if not url.startswith(("postgres://", "postgresql://")):
        raise StartError(message)
    try:
        # Reading the port raises ValueError if it is not valid.
        urlsplit(url).port  # noqa: B018
        database = dict(environ.Env.db_url_config(url))
    except ValueError:
        raise StartError(message) from None
    if not database.get("NAME"):
        raise StartError(message)
    return database

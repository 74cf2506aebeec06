"""Reading the settings from the environment."""

import pytest

from portal.config import read_config
from registry.lib.environment import StartError

PRODUCTION = {
    "DATABASE_URL": "postgresql://me:db-password@db/portal",
    "REDIS_URL": "redis://cache/0",
    "PORTAL_SECRET_KEY": "k" * 40,
}


@pytest.fixture
def read(tmp_path):
    return lambda **env: read_config({"PORTAL_DATA_DIR": str(tmp_path / "data"), **env})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "mysql://me:db-password@db/portal"),
        ("DATABASE_URL", "postgresql://me:db-password@db:port/portal"),
        ("DATABASE_URL", ""),
        ("REDIS_URL", "cache:6379"),
        ("REDIS_URL", ""),
        ("PORTAL_SECRET_KEY", ""),
        ("PORTAL_SECRET_KEY", "short"),
        ("PORTAL_SECRET_KEY_FILE", "/also/set"),
        ("PORTAL_OLD_SECRET_KEYS_FILE", "/no/such/file"),
        ("PORTAL_PUBLIC_URL", "portal.example"),
        ("PORTAL_PUBLIC_URL", "https://portal.example/?a=1"),
        ("PORTAL_ALLOWED_NETWORKS", "10.0.0.0/99"),
        ("PORTAL_STDIO", "yes"),
        ("PORTAL_EMBEDDINGS", "/no/such/folder"),
        ("PORTAL_EMBEDDINGS", "/"),
        ("PORTAL_EMBEDDINGS", "http://api.example/v1"),
        ("PORTAL_STDIO_COMMANDS", __file__),
    ],
)
def test_a_bad_value_is_named(read, name, value):
    with pytest.raises(StartError, match=name) as error:
        read(**PRODUCTION | {name: value})
    assert "db-password" not in str(error.value)


def test_a_data_folder_that_cannot_be_used_is_named(read):
    with pytest.raises(StartError, match="PORTAL_DATA_DIR"):
        read(PORTAL_DATA_DIR=__file__)


def test_the_embedded_key_is_made_once_and_kept_private(read, tmp_path):
    assert read().secret_key == read().secret_key
    [key_file] = (tmp_path / "data").iterdir()
    assert key_file.stat().st_mode & 0o077 == 0


def test_only_a_local_portal_trusts_its_surroundings(read):
    local, public = read(), read(PORTAL_PUBLIC_URL="https://portal.example")
    assert (local.stdio_policy.mode, bool(local.address_policy.networks)) == ("admins", True)
    assert (public.stdio_policy.mode, bool(public.address_policy.networks)) == ("listed", False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_as_people_save_them(read, tmp_path, encoding):
    (tmp_path / "key").write_bytes(f"{'k' * 40}\r\n".encode(encoding))
    (tmp_path / "commands").write_bytes('[\r\n["uvx", "é"]\r\n]'.encode(encoding))
    config = read(
        PORTAL_SECRET_KEY_FILE=str(tmp_path / "key"),
        PORTAL_STDIO_COMMANDS=str(tmp_path / "commands"),
    )
    assert (config.secret_key, config.stdio_policy.commands) == ("k" * 40, {("uvx", "é")})

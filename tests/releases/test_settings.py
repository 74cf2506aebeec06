"""Each setting of a release is still read: a bad value is named, or a good one has its effect."""

import importlib
import sys

import pytest

from tests.releases.test_running_portal import EDGE, SECRET_SETTINGS, SEED, TRACES
from tests.releases.upstreams import SETTINGS

# Only the settings are loaded, so nothing is dialled.
BAD_VALUES = {
    "PORTAL_DATA_DIR": __file__,
    "DATABASE_URL": "mysql://127.0.0.1/portal",
    "REDIS_URL": "no URL",
    "PORTAL_SECRET_KEY": "short",
    "PORTAL_PUBLIC_URL": "no URL",
    "PORTAL_TRUSTED_PROXIES": "no network",
    "PORTAL_REPLICA_ADDRESS": "127.0.0.1/path",
    "PORTAL_LOG_FORMAT": "no format",
    "PORTAL_LOG_LEVEL": "no level",
    "PORTAL_ALLOWED_NETWORKS": "127.0.0.0/99",
    "PORTAL_STDIO": "no mode",
    "PORTAL_STDIO_COMMANDS": "/no/such/file",
    "DATABASE_URL_FILE": "/no/such/file",
    "REDIS_URL_FILE": "/no/such/file",
    "PORTAL_SECRET_KEY_FILE": "/no/such/file",
    "PORTAL_OLD_SECRET_KEYS_FILE": "/no/such/file",
}


@pytest.mark.parametrize("name", BAD_VALUES)
def test_a_bad_value_is_named(monkeypatch, name):
    monkeypatch.setenv(name, BAD_VALUES[name])
    monkeypatch.delitem(sys.modules, "portal.settings")
    with pytest.raises(Exception, match=rf"^{name}(:| must)"):
        importlib.import_module("portal.settings")


def test_an_old_secret_key_opens_the_stored_secrets(release, command_line):
    release.unpack_data(command_line.folder / "data")
    keys = {
        "PORTAL_SECRET_KEY": "a made-up later key",
        "PORTAL_OLD_SECRET_KEYS": release.secret_key,
    }
    assert "no longer needed" in command_line.output_of("reencrypt", **keys)


def test_every_pinned_setting_is_tried(release):
    with_effect = {*SETTINGS, *SEED, *TRACES, *EDGE, "PORTAL_KEY", "PORTAL_OLD_SECRET_KEYS"}
    as_files = {f"{name}_FILE" for name in SECRET_SETTINGS}
    pinned = {name.replace("{BUNDLE}", "SHOP") for name in release.lines("settings")}
    assert pinned - {*BAD_VALUES, *with_effect, *as_files} == set()

"""Chooses the mode before Django loads, and keeps tests away from the user's own portal."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from scripts import services

OWN_SETTINGS = ("PORTAL_", "TOOL_", "MCP_", "OTEL_", "DATABASE_URL", "REDIS_URL")
# A test that uses none of these is the same in both modes, and runs only in the embedded one.
MODE_FIXTURES = {"shared_portal", "model_portal", "new_portal", "transactional_db", "db"}

unavailable = []


def pytest_addoption(parser):
    parser.addoption("--mode", choices=["embedded", "production"], default="embedded")
    parser.addoption("--full-faults", action="store_true", help="30 s outages, and 100,000 calls")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config):
    stack = ExitStack()
    early_config.add_cleanup(stack.close)
    scratch = isolate(stack)
    os.environ["PORTAL_DATA_DIR"] = str(scratch / "data")
    # Tests of search turn the model on for themselves.
    os.environ["PORTAL_EMBEDDINGS"] = "off"
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    if early_config.known_args_namespace.mode == "production":
        try:
            start_services(stack, scratch)
        except services.Unavailable as error:
            unavailable.append(str(error))
    return (yield)


def isolate(stack):
    """Forgets the user's own settings, and returns a scratch folder."""
    for name in [name for name in os.environ if name.startswith(OWN_SETTINGS)]:
        del os.environ[name]
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolwharf-test-")))
    scratch.chmod(0o755)
    return scratch


def start_services(stack, scratch):
    database_url = os.environ.get("TEST_DATABASE_URL") or stack.enter_context(
        services.postgresql(scratch / "postgresql")
    )
    redis_url = os.environ.get("TEST_REDIS_URL") or stack.enter_context(
        services.redis_server(scratch / "redis")
    )
    os.environ["DATABASE_URL"] = database_url
    os.environ["REDIS_URL"] = redis_url
    os.environ["PORTAL_SECRET_KEY"] = "a secret key for tests, and for nothing else"


def pytest_report_header(config):
    return f"mode: {config.option.mode}"


def pytest_configure(config):
    config.addinivalue_line("markers", "once: needs a portal, but not both modes")
    config.addinivalue_line("markers", "production: runs only in that mode")


def pytest_collection_modifyitems(config, items):
    if config.option.mode == "embedded":
        items[:] = [item for item in items if not item.get_closest_marker("production")]
        return
    items[:] = [
        item
        for item in items
        if item.get_closest_marker("production")
        or (MODE_FIXTURES & set(item.fixturenames) and not item.get_closest_marker("once"))
    ]
    if unavailable and os.environ.get("CI"):
        raise pytest.UsageError(unavailable[0])
    for item in items if unavailable else []:
        item.add_marker(pytest.mark.skip(reason=unavailable[0]))

"""Chooses the mode before Django loads, starts its services, and selects the mode's tests."""

import gc
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from scripts import services
from tests.support import databases

OWN_SETTINGS = ("PORTAL_", "TOOL_", "MCP_", "OTEL_", "DATABASE_URL", "REDIS_URL")
# A test that uses none of these is the same in both modes, and runs only in the embedded one.
MODE_FIXTURES = {
    "shared_portal",
    "model_portal",
    "new_portal",
    "new_unmigrated_portal",
    "database",
}
# Their tests have portals of their own, beside which the shared one would idle at some cost.
FIRST_FOLDERS = ("installing", "production", "releases")

# Why PostgreSQL and Redis cannot be had, if they cannot.
unavailable = []


def pytest_addoption(parser):
    parser.addoption("--mode", choices=["embedded", "production"], default="embedded")
    parser.addoption("--quick", action="store_true", help="The everyday subset")
    parser.addoption(
        "--slow-browser", action="store_true", help="Delay every request, to find races"
    )
    parser.addoption("--full-faults", action="store_true", help="30 s outages, and 100,000 calls")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config):
    stack = ExitStack()
    early_config.add_cleanup(stack.close)
    scratch = isolate(stack)
    # The processes that xdist starts inherit the first one's folder and services.
    is_first_process = databases.RUN_FOLDER_VARIABLE not in os.environ
    if is_first_process:
        os.environ[databases.RUN_FOLDER_VARIABLE] = str(scratch)
    os.environ["PORTAL_DATA_DIR"] = str(scratch / "data")
    # Tests of search turn the model on for themselves.
    os.environ["PORTAL_EMBEDDINGS"] = "off"
    # In each process, numpy's threads would otherwise spin on a core that other tests need.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # The same few Node programs start again and again.
    os.environ["NODE_COMPILE_CACHE"] = str(databases.run_folder() / "node")
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    if early_config.known_args_namespace.mode == "production":
        try:
            start_services(stack, scratch)
            if is_first_process:
                stack.callback(databases.drop_database, databases.postgresql_template_name())
        except services.Unavailable as error:
            unavailable.append(str(error))
    return (yield)


def isolate(stack):
    """Forget the user's own settings, and return a scratch folder."""
    for name in [name for name in os.environ if name.startswith(OWN_SETTINGS)]:
        del os.environ[name]
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolwharf-test-")))
    scratch.chmod(0o755)
    return scratch


def start_services(stack, scratch):
    """Start PostgreSQL and Redis, unless the environment names servers to use."""
    is_own_postgresql = not os.environ.get("TEST_DATABASE_URL")
    if is_own_postgresql:
        postgresql = services.postgresql(scratch / "postgresql")
        os.environ["TEST_DATABASE_URL"] = stack.enter_context(postgresql)
    if not os.environ.get("TEST_REDIS_URL"):
        os.environ["TEST_REDIS_URL"] = stack.enter_context(services.redis_server(scratch / "redis"))
    os.environ["DATABASE_URL"] = os.environ["TEST_DATABASE_URL"]
    os.environ["REDIS_URL"] = os.environ["TEST_REDIS_URL"]
    os.environ["PORTAL_SECRET_KEY"] = "a secret key for tests, and for nothing else"
    if is_own_postgresql:
        # Its data is thrown away, so no commit need wait for the disk.
        databases.administer("ALTER SYSTEM SET fsync = off")
        databases.administer("SELECT pg_reload_conf()")


def pytest_report_header(config):
    return f"mode: {config.option.mode}"


def pytest_configure(config):
    config.addinivalue_line("markers", "once: needs a portal, but the mode cannot matter")
    config.addinivalue_line("markers", "production: runs only in that mode")
    config.addinivalue_line("markers", "slow: left out by --quick")
    if unavailable and os.environ.get("CI"):
        raise pytest.UsageError(unavailable[0])


def is_selected(item, option):
    if option.quick and item.get_closest_marker("slow"):
        return False
    if item.get_closest_marker("production"):
        return option.mode == "production"
    if option.mode == "embedded":
        return True
    # The production mode repeats the tests in which it can matter, except in a quick run.
    return mode_can_matter(item) and not option.quick


def mode_can_matter(item):
    if item.get_closest_marker("once") or not MODE_FIXTURES & set(item.fixturenames):
        return False
    # A test of each era is repeated for the modern one. Replicas have their own tests of both.
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return (
        parameters.get("era") != "legacy" and parameters.get("one_era_upstream") != "legacy-server"
    )


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if is_selected(item, config.option)]
    items.sort(key=lambda item: item.path.parent.name not in FIRST_FOLDERS)
    if unavailable:
        for item in items:
            item.add_marker(pytest.mark.skip(reason=unavailable[0]))


def pytest_collection_finish():
    # The collected tests live until the end, so the garbage collector need not walk them again.
    gc.freeze()
    gc.set_threshold(10_000)

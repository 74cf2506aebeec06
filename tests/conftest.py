"""The fixtures that CONTRIBUTING.md lists."""

import os
import signal
from contextlib import ExitStack, contextmanager

import pytest
from django.db import connection, transaction
from hypothesis import HealthCheck, settings
from yarl import URL

from registry.directory.live import live
from registry.lib.lifecycle import stopping
from tests.servers.manifest import ManifestServer
from tests.servers.models import ScriptedModels
from tests.servers.office import TOOLS
from tests.servers.scripted import ScriptedMcp, tool
from tests.servers.web import WebServer
from tests.support.commands import forked, run_toolwharf
from tests.support.databases import SQLITE_FILE, migrated_storage, storage
from tests.support.people import People
from tests.support.portals import ForkedPortal, forked_portal
from tests.support.processes import listening, reserved_port

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Under nohup, or as a background job, the portals would start deaf to these signals.
# A handler is not inherited.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)

pytest_plugins = [
    "tests.support.node",
    "tests.support.policies",
    "tests.support.tasks",
    "tests.support.webhooks",
]


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def shared_portal(tmp_path_factory):
    """On uvicorn: embedded, or with PostgreSQL, Redis and a Celery worker."""
    with forked_portal(tmp_path_factory.mktemp("portal")) as portal:
        yield portal.start()


@pytest.fixture
def portal(shared_portal):
    """The shared portal, emptied after each test. No test may make it log a traceback."""
    seen = len(shared_portal.output)
    yield shared_portal
    shared_portal.empty()
    assert "Traceback" not in shared_portal.output[seen:], shared_portal.output[seen:]


@pytest.fixture
def people(portal):
    with People(portal) as people:
        yield people


@pytest.fixture(scope="session")
def protected():
    """The origin of an OAuth-protected server."""
    port = reserved_port()
    with listening(forked("tests.servers.protected", port), port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def portal_maker(folder, env):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(ForkedPortal(folder, env | settings))


@pytest.fixture
def new_portal(tmp_path):
    """Makes portals, not yet started, that share a migrated database of their own."""
    with migrated_storage(tmp_path) as env, portal_maker(tmp_path, env) as make:
        yield make


@pytest.fixture
def new_unmigrated_portal(tmp_path):
    """As `new_portal`, but the database has no tables yet."""
    with storage(tmp_path) as env, portal_maker(tmp_path, env) as make:
        yield make


@pytest.fixture(scope="session")
def django_db_setup(tmp_path_factory, django_db_blocker):
    """Gives Django in this process a migrated copy, in place of pytest-django's new database."""
    folder = tmp_path_factory.mktemp("django")
    with migrated_storage(folder) as env:
        if "DATABASE_URL" in env:
            connection.close_pool()
            connection.settings_dict["NAME"] = URL(env["DATABASE_URL"]).name
        else:
            connection.settings_dict["NAME"] = folder / "data" / SQLITE_FILE
        yield
        with django_db_blocker.unblock():
            connection.close()
            if "DATABASE_URL" in env:
                connection.close_pool()


def empty_tables():
    """As `manage flush`, which would spend most of its time on making the permissions again."""
    connection.close()
    kept = {"auth_permission", "django_content_type"}
    tables = set(connection.introspection.django_table_names()) - kept
    # The foreign keys are checked only at the commit.
    with transaction.atomic(), connection.cursor() as cursor:
        for table in tables & set(connection.introspection.table_names()):
            cursor.execute(f"DELETE FROM {table}")


@pytest.fixture
def database(django_db_setup, django_db_blocker):
    """For Django in this process, with commits that really happen."""
    with django_db_blocker.unblock():
        yield
        empty_tables()
    stopping.clear()
    live.forget()


@pytest.fixture
def db(database):
    """For pytest-django's fixtures. Its own would wrap the test in a transaction."""


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def manifest():
    with ManifestServer() as server:
        yield server


@pytest.fixture
def new_upstream():
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(ScriptedMcp(*args, **kwargs))


@pytest.fixture
def upstream(new_upstream):
    return new_upstream()


@pytest.fixture(params=["legacy", "modern"])
def era(request):
    return request.param


@pytest.fixture(params=["legacy-server", "modern-server"])
def one_era_upstream(request, new_upstream):
    return new_upstream(request.param.removesuffix("-server"))


@pytest.fixture
def models(portal):
    """A provider's server. No request may break the rules of its API."""
    with ScriptedModels() as server:
        yield server
    of_chats = ("storedturn", "conversation", "systemprompt", "plannerrule")
    for table in (*of_chats, "examplejob", "chatmodel", "provider"):
        portal.sql(f"DELETE FROM testbench_{table}")
    assert server.broken_rules == []


@pytest.fixture
def office(upstream):
    upstream.offer(*(tool(name, description=description) for name, description in TOOLS.items()))
    return upstream


@pytest.fixture
def toolwharf(tmp_path):
    """Runs a command that needs no portal, and so must make no data folder."""

    def run(*arguments, **env):
        env = os.environ | {"PORTAL_DATA_DIR": str(tmp_path / "data"), "DATABASE_URL": "x"} | env
        return run_toolwharf(*arguments, env=env, cwd=tmp_path)

    yield run
    assert not (tmp_path / "data").exists()

"""A database that cannot be written to, and a second server on one data folder."""

import resource
import signal
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest
from django.db import connection
from django.test import Client

from registry.models import Team
from tests.support.databases import SQLITE_FILE, migrated_sqlite
from tests.support.people import Person
from tests.support.portals import ForkedPortal
from tests.support.waiting import eventually

# The portal's own log is a file too, and must fit.
FILE_SIZE_LIMIT = 500_000


@contextmanager
def full_sqlite(portal):
    """Limit the size of the server's files to less than its write-ahead log has already."""
    path = Path(portal.env["PORTAL_DATA_DIR"]) / SQLITE_FILE
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        # A reader keeps SQLite from starting the log anew.
        portal.sql("CREATE TABLE ballast (data)")
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM ballast").fetchall()
        portal.sql(f"INSERT INTO ballast VALUES (randomblob({2 * FILE_SIZE_LIMIT}))")
        before = resource.prlimit(portal.server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(portal.server.pid, resource.RLIMIT_FSIZE, (FILE_SIZE_LIMIT, before[1]))
        yield
        resource.prlimit(portal.server.pid, resource.RLIMIT_FSIZE, before)


@contextmanager
def full_postgresql(portal):
    """The tests share one server, so only this database's tables raise its disk_full."""
    define = "CREATE OR REPLACE FUNCTION room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {}; END'"
    portal.sql(define.format("RAISE disk_full"))
    for table in ("registry_auditevent", "django_session", "gateway_call"):
        portal.sql(f"CREATE TRIGGER room BEFORE INSERT ON {table} EXECUTE FUNCTION room()")
    yield
    portal.sql(define.format("RETURN NULL"))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="It limits another process.")
@pytest.mark.slow
def test_a_full_disk_is_reported_everywhere_and_the_portal_recovers(new_portal, manifest):
    portal = new_portal().start()
    portal.add_bundle("shop", url=manifest.url)
    key = portal.ok("POST", "keys", {"name": "agent", "scopes": ["bundle:shop"]})

    def status():
        return portal.ok("GET", "/ready")["status"]

    full_disk = full_postgresql if portal.is_production else full_sqlite
    with portal.signed_in() as browser, full_disk(portal):
        # Nobody sees the error of a call's record, and still it is noticed.
        assert portal.agent(key=key["key"]).say("shop__echo")
        eventually(lambda: status() == "degraded")
        eventually(lambda: "Nothing can be saved or revoked, since the database's" in portal.output)
        assert "disk is full" in portal.api("GET", "/api/logs").text

        refused = portal.api("DELETE", f"keys/{key['id']}")
        assert (refused.status_code, "disk is full" in refused.json()["detail"]) == (503, True)
        browser.headers["Accept"] = "text/html"
        page = Person(browser).post(f"/admin/registry/appkey/{key['id']}/delete/", {"post": "yes"})
        assert (page.status_code, "disk is full" in page.text) == (503, True)
        assert page.headers["Content-Type"].startswith("text/html")
        assert status() == "degraded"

    eventually(lambda: status() == "ready")
    portal.ok("DELETE", f"keys/{key['id']}")
    assert portal.api("GET", "/api/logs", key=key["key"]).status_code == 401
    assert len(portal.calls("shop")) == 1
    assert "ERROR django.request: Service Unavailable: /api/portal/keys" in portal.output


@contextmanager
def locked_by_another_writer():
    """Lock the database, and make this process's connection give up at once."""
    if connection.vendor == "sqlite":
        other = sqlite3.connect(connection.settings_dict["NAME"])
        lock, impatience = "BEGIN IMMEDIATE", "PRAGMA busy_timeout = {}"
    else:
        other = psycopg.connect(**connection.get_connection_params())
        lock, impatience = "LOCK registry_team IN EXCLUSIVE MODE", "SET lock_timeout = {}"
    with closing(other), connection.cursor() as cursor:
        other.execute(lock)
        cursor.execute(impatience.format(1))
        try:
            yield
        finally:
            cursor.execute(impatience.format(30_000))


def test_a_database_that_stays_locked_gives_a_503_that_says_so(database, admin_user):
    client = Client(raise_request_exception=False)
    client.force_login(admin_user)

    def add_team():
        return client.post("/api/portal/teams", {"name": "sales"}, "application/json")

    with locked_by_another_writer():
        refused = add_team()
    assert (refused.status_code, refused["Retry-After"]) == (503, "5")
    assert "locked by another writer" in refused.json()["detail"]
    assert client.get("/ready").json() == {"status": "ready"}
    assert (add_team().status_code, Team.objects.count()) == (201, 1)


@pytest.mark.once
@pytest.mark.slow
def test_a_second_server_on_one_data_folder_is_refused(tmp_path):
    with ForkedPortal(tmp_path, migrated_sqlite(tmp_path / "data")) as portal:
        portal.start()
        first = f"(process {portal.server.pid}, at {portal.url}/)"
        for port in (0, portal.port):
            second = portal.run("serve", "--port", str(port))
            assert (second.returncode, first in second.stderr) == (1, True)
        [state] = portal.sql("SELECT public_url FROM registry_portalstate")
        assert state["public_url"] == portal.url
        assert portal.output_of("login-link").startswith(portal.url)

        # To a newer release, a migration is missing.
        migration = "app = 'sessions' AND name = '0001_initial'"
        portal.sql(f"UPDATE django_migrations SET app = 'aside' WHERE {migration}")
        newer = portal.run("serve", "--port", "0")
        assert (first in newer.stderr, "must migrate" in newer.stderr) == (True, True)
        portal.sql("UPDATE django_migrations SET app = 'sessions' WHERE app = 'aside'")

        portal.stop(signal.SIGKILL)
        assert portal.start().ok("GET", "bundles") == []


@pytest.mark.production
@pytest.mark.slow
def test_a_request_does_not_wait_for_ever_for_a_lock_of_postgresql(new_portal):
    portal = new_portal().start(worker=False)
    portal.sql("ALTER TABLE registry_team ADD waits text DEFAULT current_setting('lock_timeout')")
    portal.ok("POST", "teams", {"name": "sales"})
    assert portal.sql("SELECT waits FROM registry_team") == [{"waits": "30s"}]

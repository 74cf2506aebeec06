"""The embedded mode's pool of connections."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from django.db import OperationalError, connection

from portal.server.sqlite.base import MAX_IDLE, DatabaseWrapper, close_idle_connections
from tests.support.databases import SQLITE_FILE


@pytest.fixture
def connect(tmp_path, django_db_blocker):
    """Connects to a database with three numbers, as each request's thread would."""

    def connect():
        wrapper = DatabaseWrapper(connection.settings_dict | {"NAME": tmp_path / "numbers"})
        wrapper.connect()
        return wrapper

    with django_db_blocker.unblock():
        with closing(connect()) as first:
            first.connection.executescript(
                "PRAGMA journal_mode=WAL; CREATE TABLE numbers (n);"
                "INSERT INTO numbers VALUES (1), (2), (3)"
            )
        yield connect
    close_idle_connections()


def count(wrapper):
    return wrapper.cursor().execute("SELECT count(*) FROM numbers").fetchone()[0]


def test_a_few_connections_are_used_again_and_each_by_one_thread(connect):
    def burst():
        wrappers = [connect() for _ in range(MAX_IDLE + 2)]
        used = {wrapper.connection for wrapper in wrappers}
        assert len(used) == len(wrappers)
        for wrapper in wrappers:
            wrapper.close()
        return used

    assert len(burst() & burst()) == MAX_IDLE


def test_a_half_read_query_does_not_hide_later_writes(connect):
    with closing(connect()) as writer:
        with closing(connect()) as reader:
            half_read = reader.cursor().execute("SELECT n FROM numbers")
            assert half_read.fetchone() == (1,)
        writer.cursor().execute("DELETE FROM numbers")
        with closing(connect()) as later:
            assert count(later) == 0


def test_an_open_transaction_is_not_passed_on(connect):
    with closing(connect()) as writer:
        writer.cursor().execute("BEGIN")
        writer.cursor().execute("DELETE FROM numbers")
    with closing(connect()) as later:
        assert count(later) == 3


def test_no_connection_stays_read_only_after_a_write_has_failed(connect):
    writer, reader = connect(), connect()
    for wrapper in (writer, reader):
        wrapper.cursor().execute("PRAGMA query_only = ON")
    reader.close()
    with pytest.raises(OperationalError, match="readonly"):
        writer.cursor().execute("DELETE FROM numbers")
    # As at the end of a request.
    writer.close_if_unusable_or_obsolete()
    with closing(connect()) as later:
        later.cursor().execute("DELETE FROM numbers")
        assert count(later) == 0


@pytest.mark.once
def test_a_stopped_portal_has_everything_in_the_databases_own_file(new_portal, tmp_path):
    portal = new_portal().start()
    portal.ok("POST", "teams", {"name": "blue"})
    assert portal.stop() == [0]
    copy = shutil.copy(Path(portal.env["PORTAL_DATA_DIR"]) / SQLITE_FILE, tmp_path)
    with closing(sqlite3.connect(copy)) as database:
        assert database.execute("SELECT name FROM registry_team").fetchall() == [("blue",)]

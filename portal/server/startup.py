"""Getting Django and its database ready, for any command."""

import fcntl
import os
import shlex
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import django
import redis
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from portal.config.storage import SQLITE_FILE
from portal.server.single_server import SECOND_SERVER_ADVICE, require_no_server
from portal.server.start_lock import create_vector_extension, start_lock
from registry.lib.environment import StartError
from registry.secrets.encryption import UnreadableSecret

# A wrong address should stop the start soon, and not hang it.
REDIS_CONNECT_SECONDS = 5


def choose_settings() -> None:
    # Not setdefault: the shell may still hold another project's settings.
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"


def set_up_django() -> None:
    choose_settings()
    django.setup()


def open_database() -> None:
    """Set Django up and migrate its database, while no other process does."""
    prepare_database()
    with one_process_at_a_time():
        migrate()


def prepare_database() -> None:
    """Set Django up, and create SQLite's file or check that PostgreSQL and Redis answer."""
    set_up_django()
    if settings.IS_EMBEDDED:
        _warn_of_stack()
        (settings.DATA_DIR / SQLITE_FILE).touch(mode=0o600)
    else:
        create_vector_extension()
        _check_redis()


def _warn_of_stack() -> None:
    """scripts/stack shares the data folder, so a command may reach the wrong database."""
    folder = settings.DATA_DIR
    if (folder / "stack.env").exists():
        advice = f"first run: . {shlex.quote(str(folder / 'stack.env'))}"
    elif (folder / "stack").exists() or (folder / "stack-location").exists():
        advice = "start it, and source the file that it names."
    else:
        return
    note = "This uses the embedded database. To use the database of scripts/stack,"
    print(note, advice, file=sys.stderr)


def refuse_second_server() -> None:
    """Raise StartError if another process serves this embedded portal's data folder."""
    set_up_django()
    if settings.IS_EMBEDDED:
        with one_process_at_a_time():
            require_no_server(SECOND_SERVER_ADVICE)


def migrate() -> None:
    if settings.IS_EMBEDDED:
        _use_write_ahead_log()
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        if settings.IS_EMBEDDED:
            require_no_server("Stop it first, since this release must migrate its database.")
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    check_secret_key()


@contextmanager
def one_process_at_a_time() -> Iterator[None]:
    """Hold a lock that every process on the same database shares."""
    if settings.IS_EMBEDDED:
        with open(settings.DATA_DIR / "start.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    else:
        with start_lock():
            yield


def _use_write_ahead_log() -> None:
    """Switch SQLite to WAL, so that readers never wait for a writer. The file remembers it."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA journal_mode=WAL")
    except DatabaseError as error:
        name = connection.settings_dict["NAME"]
        raise StartError(f"PORTAL_DATA_DIR: cannot open {name} ({error}).") from None


def _check_redis() -> None:
    try:
        with redis.Redis.from_url(
            settings.REDIS_URL, socket_connect_timeout=REDIS_CONNECT_SECONDS
        ) as client:
            client.ping()
    except redis.RedisError as error:
        cause = error.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise StartError(
                f"REDIS_URL: the server's certificate is not trusted ({cause.verify_message}). "
                "It must be for the URL's host. For a private CA, add ?ssl_ca_certs=FILE."
            ) from None
        raise StartError(f"REDIS_URL: {error}") from None


def check_secret_key() -> None:
    """Stop the start if the secret key does not open what is stored."""
    # Imported here, since Django must be set up first.
    from registry.models import PortalState

    try:
        PortalState.objects.get_or_create(pk=1)
    except UnreadableSecret as error:
        raise StartError(str(error)) from None

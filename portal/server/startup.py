"""Getting Django and its database ready, for any command."""

import fcntl
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import django
import psycopg
import redis
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from registry.lib.environment import StartError
from registry.secrets.encryption import UnreadableSecret

# Any number will do, if every replica uses the same.
_ADVISORY_LOCK = 0x746F6F6C


def choose_settings() -> None:
    # Not setdefault: the shell may still hold another project's settings.
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"


def set_up_django() -> None:
    choose_settings()
    django.setup()


def open_database() -> None:
    """Migrate, while no other process does."""
    reach_database()
    with one_process_at_a_time():
        migrate()


def reach_database() -> None:
    set_up_django()
    if settings.IS_EMBEDDED:
        if (stack := settings.DATA_DIR / "stack.env").exists():
            note = "This uses the embedded database. For the one of scripts/stack, first run"
            print(f"{note}: . {shlex.quote(str(stack))}", file=sys.stderr)
        (settings.DATA_DIR / "portal.sqlite3").touch(mode=0o600)
    else:
        _check_services()


def migrate() -> None:
    if settings.IS_EMBEDDED:
        _use_write_ahead_log()
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    check_secret_key()


@contextmanager
def one_process_at_a_time() -> Iterator[None]:
    if settings.IS_EMBEDDED:
        with open(settings.DATA_DIR / "start.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    else:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
            try:
                yield
            finally:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [_ADVISORY_LOCK])


def _use_write_ahead_log() -> None:
    """The file remembers it. Readers then never wait for a writer."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA journal_mode=WAL")
    except DatabaseError as error:
        name = connection.settings_dict["NAME"]
        raise StartError(f"PORTAL_DATA_DIR: cannot open {name} ({error}).") from None


def _check_services() -> None:
    """Django's pool would retry quietly, and hide the cause."""
    parameters = connection.get_connection_params()
    try:
        with psycopg.connect(**parameters) as probe:
            probe.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
            probe.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except psycopg.Error as error:
        raise StartError(f"DATABASE_URL: {str(error).splitlines()[0]}") from None
    try:
        with redis.Redis.from_url(settings.REDIS_URL, socket_connect_timeout=5) as client:
            client.ping()
    except redis.RedisError as error:
        raise StartError(f"REDIS_URL: {error}") from None


def check_secret_key() -> None:
    from registry.models import PortalState

    try:
        PortalState.objects.get_or_create(pk=1)
    except UnreadableSecret as error:
        raise StartError(str(error)) from None

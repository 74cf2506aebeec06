"""A database for each portal under test: an empty one, or a copy of one that is migrated once."""

import fcntl
import os
import secrets
import shutil
import sqlite3
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psycopg
from yarl import URL

from scripts import services
from tests.support.commands import ROOT, run_toolwharf

# The folder that all the processes of one pytest run share.
RUN_FOLDER_VARIABLE = "TEST_RUN_FOLDER"
SQLITE_FILE = "portal.sqlite3"
SCHEMA_FILES = (
    "*/migrations/*.py",
    "*/models/*.py",
    "gateway/records/rollups.py",  # A migration runs it.
    "portal/settings.py",
    "constraints.txt",
)


def administer(statement):
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as admin:
        admin.execute(statement)


def database_url(name):
    return str(URL(os.environ["DATABASE_URL"]).with_path(name, keep_query=True))


def drop_database(name):
    administer(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@contextmanager
def storage(folder, template="template1"):
    """The environment of a portal whose database has no tables yet, in this run's mode."""
    env = {**os.environ, "PORTAL_DATA_DIR": str(folder / "data")}
    if "DATABASE_URL" not in env:
        yield env
        return
    name = f"toolwharf_test_{secrets.token_hex(4)}"
    administer(f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        yield env | {"DATABASE_URL": database_url(name)}
    finally:
        drop_database(name)


@contextmanager
def migrated_storage(folder):
    """The environment of a portal whose database has its tables, in this run's mode."""
    if "DATABASE_URL" in os.environ:
        with storage(folder, postgresql_template()) as env:
            yield env
    else:
        yield migrated_sqlite(folder / "data")


def migrated_sqlite(data_folder):
    """The environment of an embedded portal whose database has its tables, in either mode."""
    data_folder.mkdir(mode=0o700, exist_ok=True)
    shutil.copy(sqlite_template(), data_folder)
    return embedded_environment(data_folder)


@cache
def sqlite_template():
    """Kept between runs, until one of the files that decide its tables and rows has changed."""
    paths = sorted(path for pattern in SCHEMA_FILES for path in ROOT.glob(pattern))
    identity = [sqlite3.sqlite_version, *(path.read_bytes() for path in paths)]
    folder = services.installed(
        "sqlite", identity, lambda folder: migrate(embedded_environment(folder))
    )
    return folder / SQLITE_FILE


def embedded_environment(data_folder):
    env = os.environ | {"PORTAL_DATA_DIR": str(data_folder)}
    return {name: env[name] for name in env.keys() - {"DATABASE_URL", "REDIS_URL"}}


def postgresql_template():
    name = postgresql_template_name()
    with once_in_this_run("postgresql") as is_first:
        if is_first:
            drop_database(name)
            administer(f"CREATE DATABASE {name}")
            migrate(os.environ | {"DATABASE_URL": database_url(name)})
    return name


def postgresql_template_name():
    return run_folder().name.replace("-", "_")


def migrate(env):
    # Unlike the other commands, this one does not bind the database to a secret key.
    result = run_toolwharf("manage", "migrate", "--skip-checks", env=env)
    assert result.returncode == 0, result.stderr


def run_folder():
    return Path(os.environ[RUN_FOLDER_VARIABLE])


@contextmanager
def once_in_this_run(name):
    """Yields whether the work is still to be done. Other processes wait here meanwhile."""
    done = run_folder() / f"{name}.done"
    with open(run_folder() / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield not done.exists()
        done.touch()

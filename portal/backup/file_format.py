"""The format of a backup, which docs/upgrading.md describes.

It is gzipped text with one JSON value on each line: the file's head, then each table's head and
rows, and then the end mark. Heads are objects, and rows are arrays.
"""

from typing import Any

from django.db.migrations.executor import MigrationExecutor

from registry.lib.environment import StartError

FORMAT = "toolwharf-backup"
VERSION = 1
END_MARK = {"end": True}

# An app's label and the name of one of its migrations.
Migration = tuple[str, str]


def is_row(line: Any) -> bool:
    return isinstance(line, list)


def require_known_migrations(
    executor: MigrationExecutor, migrations: list[Migration], source: str
) -> None:
    """Refuse a database or a backup that has a migration which this release lacks."""
    for migration in migrations:
        if migration not in executor.loader.graph.nodes:
            name = ".".join(migration)
            raise StartError(f"{source} is from a newer Toolwharf ({name}). Upgrade first.")

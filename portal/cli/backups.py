"""The commands `backup`, `restore` and `reencrypt`.

An import inside a command needs Django to be set up first.
"""

import os
from pathlib import Path
from typing import Annotated

import typer
from django.conf import settings
from django.db import connection

from portal.config.storage import SECRET_KEY_FILE, SQLITE_FILE, data_dir
from portal.server import startup
from registry.lib.environment import StartError, read_secret

commands = typer.Typer()


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The file to write. It must not exist yet.")],
) -> None:
    """Write all of the portal's data to one file. The portal can keep running."""
    if file.exists():
        raise StartError(f"{file} exists, and is left as it is. Name a new file.")
    folder = data_dir(os.environ)
    if not read_secret(os.environ, "DATABASE_URL") and not (folder / SQLITE_FILE).exists():
        raise StartError(f"There is no portal in {folder}. Check PORTAL_DATA_DIR or DATABASE_URL.")
    startup.prepare_database()
    from portal.backup.writing import back_up

    if "registry_portalstate" in connection.introspection.table_names():
        startup.check_secret_key()
    rows = back_up(file)
    print(f"Wrote {rows:,} rows to {file}.")
    key_file = settings.DATA_DIR / SECRET_KEY_FILE
    is_in_file = key_file.exists() and key_file.read_text().strip() == settings.SECRET_KEY
    where = key_file if is_in_file else "PORTAL_SECRET_KEY"
    print(f"A restore needs the secret key, which is not in the backup. Keep a copy of {where}.")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that toolwharf backup wrote.")],
) -> None:
    """Restore a backup into a new SQLite or PostgreSQL database.

    It needs the secret key of the portal that made the backup.
    """
    startup.prepare_database()
    from portal.backup import restoring
    from registry.search.jobs import ensure_index

    with startup.one_process_at_a_time():
        rows = restoring.restore(file)
        startup.migrate()
        ensure_index()
    print(f"Restored {rows:,} rows.")


@commands.command()
def reencrypt() -> None:
    """Encrypt every stored secret again, with the current PORTAL_SECRET_KEY.

    Afterwards PORTAL_OLD_SECRET_KEYS is no longer needed.
    """
    startup.open_database()
    from portal.backup import reencryption

    count = reencryption.reencrypt()
    print(f"Encrypted {count:,} values anew. PORTAL_OLD_SECRET_KEYS is no longer needed.")

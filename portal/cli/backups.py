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
def backup(file: Annotated[Path, typer.Argument(help="A file that does not exist yet.")]) -> None:
    """Write all that the portal has stored to one file. It may be running meanwhile."""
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
    print(f"Restoring it takes the secret key, which it does not hold. Keep a copy of {where}.")


@commands.command()
def restore(file: Annotated[Path, typer.Argument(help="Made by toolwharf backup.")]) -> None:
    """Fill a new database, of either kind, from a backup. It needs the backup's secret key."""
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
    """Encrypt every stored secret with PORTAL_SECRET_KEY, so that the old keys can go."""
    startup.open_database()
    from portal.backup import reencryption

    count = reencryption.reencrypt()
    print(f"Encrypted {count:,} values anew. PORTAL_OLD_SECRET_KEYS is no longer needed.")

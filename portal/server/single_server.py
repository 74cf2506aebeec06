"""Keeping an embedded portal to one `serve` for each data folder.

The server holds a lock on a file, which the system releases however the process ends. Call these
functions under `one_process_at_a_time()`, so that a process which only tests the lock is not
mistaken for a server.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from django.conf import settings
from filelock import BaseFileLock, FileLock, Timeout

from registry.lib.environment import StartError

LOCK_FILE = "serve.lock"
# Says who holds the lock. It stays when that process ends, and then means nothing.
HOLDER_FILE = "serve.txt"
SECOND_SERVER_ADVICE = "Stop it first, or set another PORTAL_DATA_DIR."


def claim_data_folder(url: str) -> None:
    """Make this process the folder's server until it ends. Raises StartError if there is one."""
    _acquire(SECOND_SERVER_ADVICE)
    # On a full disk, the lock works without it.
    with suppress(OSError):
        (settings.DATA_DIR / HOLDER_FILE).write_text(f"process {os.getpid()}, at {url}/")


def require_no_server(advice: str) -> None:
    """Raise a StartError that ends with the advice if another process serves the folder."""
    _acquire(advice).release()


@cache
def _lock_of(folder: Path) -> BaseFileLock:
    """Cached, since a lock is released when it is collected."""
    return FileLock(folder / LOCK_FILE, timeout=0, thread_local=False)


def _acquire(advice: str) -> BaseFileLock:
    folder = settings.DATA_DIR
    lock = _lock_of(folder)
    try:
        lock.acquire()
    except Timeout:
        holder = ""
        with suppress(OSError):
            holder = (folder / HOLDER_FILE).read_text()
        message = f"{folder} is already in use by a server ({holder or 'an unknown process'})."
        raise StartError(f"{message} {advice}") from None
    except OSError as error:
        raise StartError(f"PORTAL_DATA_DIR: cannot lock {folder} ({error.strerror}).") from None
    return lock

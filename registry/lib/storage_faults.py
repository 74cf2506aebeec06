"""Recognising the errors that come from a full disk or a locked database, and not from a bug."""

import errno
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple


class StorageFault(NamedTuple):
    # A clause that names the cause.
    cause: str
    # Whether all writes are likely to fail until an operator acts.
    is_lasting: bool = True


DISK_FULL = StorageFault("the database's disk is full")
# SQLite reports a quota or a limit on file sizes this way.
WRITE_FAILED = StorageFault("the database's disk is full, over a quota or failing (disk I/O error)")
# Hosted databases turn read-only when their disk fills up.
READ_ONLY = StorageFault("the database is read-only, perhaps because its disk is full")
LOCKED = StorageFault("the database is locked by another writer", is_lasting=False)
OWN_DISK_FULL = StorageFault("the portal's disk is full", is_lasting=False)

_BY_SQLITE_CODE = {
    sqlite3.SQLITE_FULL: DISK_FULL,
    sqlite3.SQLITE_IOERR: WRITE_FAILED,
    sqlite3.SQLITE_READONLY: READ_ONLY,
    sqlite3.SQLITE_BUSY: LOCKED,
    sqlite3.SQLITE_LOCKED: LOCKED,
}
# SQLite's extended codes add detail above the lowest byte.
_PRIMARY_CODE_MASK = 0xFF
_BY_POSTGRESQL_STATE = {
    "53100": DISK_FULL,  # disk_full
    "58030": WRITE_FAILED,  # io_error
    "25006": READ_ONLY,  # read_only_sql_transaction
    "55P03": LOCKED,  # lock_not_available
    "40P01": LOCKED,  # deadlock_detected
}


def storage_fault(error: BaseException | None) -> StorageFault | None:
    """Find the fault behind an error. Returns None for an error of any other kind."""
    for link in _chain_of(error):
        sqlite_code = getattr(link, "sqlite_errorcode", 0) & _PRIMARY_CODE_MASK
        if sqlite_code in _BY_SQLITE_CODE:
            return _BY_SQLITE_CODE[sqlite_code]
        if fault := _BY_POSTGRESQL_STATE.get(getattr(link, "sqlstate", "")):
            return fault
        if isinstance(link, OSError) and link.errno in (errno.ENOSPC, errno.EDQUOT):
            return OWN_DISK_FULL
    return None


def _chain_of(error: BaseException | None) -> Iterator[BaseException]:
    """Django wraps a driver's error, and the rollback that follows may raise another."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        yield error
        seen.append(error)
        error = error.__cause__ or error.__context__

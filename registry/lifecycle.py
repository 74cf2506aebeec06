"""Threads that wait, and how they end."""

import threading

from django.db import connection

# Set when the process begins to shut down. Whatever waits in a thread watches it.
stopping = threading.Event()


def release_connection() -> None:
    """Give the database connection back before a wait. The next query takes another."""
    if not connection.in_atomic_block:
        connection.close()

"""Threads that wait, and how they and the process end."""

import os
import threading

from django.db import connection

from registry.outbound.process import kill_all

# Set when the process begins to shut down. Whatever waits in a thread watches it.
stopping = threading.Event()


def release_connection() -> None:
    """Give the database connection back before a wait. The next query takes another."""
    if not connection.in_atomic_block:
        connection.close()


def exit_now() -> None:
    """Tearing the interpreter down under threads in uvloop or onnxruntime could crash it."""
    kill_all()
    os._exit(0)

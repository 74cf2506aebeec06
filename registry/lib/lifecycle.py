"""Shutting the process down, and what a thread must do before it waits."""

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
    """Kill the child processes, and exit without Python's own clean-up.

    That clean-up can crash while threads still run in uvloop or onnxruntime.
    """
    kill_all()
    os._exit(0)

"""What a forked command does differently from the real one, to save time."""

import atexit
import os
import sys
from functools import cache
from importlib.machinery import PathFinder

import typer.main
from django.contrib.auth.hashers import PBKDF2PasswordHasher

# Only pauses belong here. A shorter time-out would make tests fail on a slow machine.
PAUSES = {
    "gateway.bundle_alerts": {"QUIET_SECONDS": 0.2},
    "gateway.edge.pulling": {"RETRY_SECONDS": 0.2},
    "gateway.records.refusal_cap": {"SECONDS_PER_RECORD": 0.01},
    "portal.server.storage_monitor": {"CHECK_SECONDS": 0.5},
    "registry.events.webhooks": {"RETRY_SECONDS": (0.1, 10, 60, 300, 1200, 3600)},
    "testbench.runtime.connections": {"RELIST_SECONDS": 0.1},
}


class PauseShortener:
    """An import hook, since most of these modules can be imported only once Django is set up."""

    def find_spec(self, name, path, target=None):
        if name not in PAUSES:
            return None
        spec = PathFinder.find_spec(name, path)
        run_module = spec.loader.exec_module

        def run_and_shorten(module):
            run_module(module)
            vars(module).update(PAUSES[name])

        spec.loader.exec_module = run_and_shorten
        return spec


class QuickExit:
    """Ends the process before Python frees its modules, which is a third of a short command."""

    def __init__(self):
        self._code = None
        # Registered before the command's own handlers, so it runs after them.
        atexit.register(self._exit)

    def after(self, command):
        try:
            command()
        except SystemExit as end:
            self._code = end.code if isinstance(end.code, int) else int(end.code is not None)
            raise

    def _exit(self):
        if self._code is not None:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(self._code)


def build_commands_once():
    """Typer would read the annotations of every command again in each fork."""
    typer.main.get_command = cache(typer.main.get_command)
    typer.main.get_command(sys.modules["portal.cli.main"].app)


def apply():
    PBKDF2PasswordHasher.iterations = 1
    sys.meta_path.insert(0, PauseShortener())

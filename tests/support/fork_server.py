"""Runs `toolwharf` commands and Python servers in forks of one Python that has their libraries.

A new Python spends most of a short command on imports. There are two servers: a plain one, and one
in which Django is set up too. The client is `commands.py`.
"""

import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
from contextlib import suppress

from tests.support import shortcuts
from tests.support.commands import TOOLWHARF

# None of these reads the environment, starts a thread or opens an event loop on import.
MODULES = """
    portal.__main__ portal.cli.main
    aiohttp celery.app.base celery.apps.worker celery.beat cryptography.fernet
    django.contrib.admin django.core.handlers.asgi django.core.management.commands.migrate
    django.db.backends.postgresql.base django.db.backends.sqlite3.base django.test
    environ httpx2 jsonpath_rfc9535 jsonschema jwcrypto.jwt kombu.transport.redis limits
    markdown_it mcp numpy oauthlib.openid opentelemetry.trace prometheus_client psycopg_pool
    pygments.formatters.html pygments.lexers.data redis.asyncio regex requests ruamel.yaml
    typer uvicorn uvloop websockets.server yaml
""".split()  # noqa: SIM905


def serve(listener):
    """Fork for each client. Returns, in the fork alone, the connection to it."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        channel, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            return channel
        channel.close()
    os._exit(0)


def fork_and_report(channel):
    """Returns in a new fork. This process stays to tell the client its ID, then its exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    pid = os.fork()
    if pid == 0:
        channel.close()
        return
    try:
        threading.Thread(target=kill_when_abandoned, args=[channel, pid]).start()
        channel.sendall(pid.to_bytes(4))
        _, status = os.waitpid(pid, 0)
        channel.sendall(os.waitstatus_to_exitcode(status).to_bytes(4, signed=True))
    finally:
        os._exit(0)


def kill_when_abandoned(channel, pid):
    """An interrupted pytest may end without stopping its portals."""
    with suppress(OSError):
        channel.recv(1)
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def become_the_command(request, descriptors):
    for standard, given in enumerate(descriptors):
        os.dup2(given, standard)
        os.close(given)
    # The old one remembers that it could seek, which a pipe cannot.
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = request["command"]


def run_the_command():
    if sys.argv[0] == TOOLWHARF:
        importlib.import_module("portal.__main__").main()
    else:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        sys.exit()


def main():
    # Ctrl-C is for the commands. This process ends when its client has gone.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.disable()
    shortcuts.apply()
    quick_exit = shortcuts.QuickExit()
    for name in MODULES:
        importlib.import_module(name)
    shortcuts.build_commands_once()
    listener, django_listener = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    if os.fork() == 0:
        listener.close()
        listener = django_listener
        importlib.import_module("tests.support.preloading").load_django()
    else:
        django_listener.close()
    # A collection in a fork would otherwise copy every page that holds an object.
    gc.freeze()
    gc.enable()
    channel = serve(listener)
    _, descriptors, *_ = socket.recv_fds(channel, 1, 3)
    with channel.makefile() as lines:
        request = json.loads(lines.readline())
    fork_and_report(channel)
    become_the_command(request, descriptors)
    quick_exit.after(run_the_command)


if __name__ == "__main__":
    main()

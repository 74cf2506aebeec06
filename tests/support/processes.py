"""Other programs that tests run: their ports, and whether they are alive."""

import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.waiting import eventually


def reserved_port():
    """A free port, which the system gives to no parallel test for the next minute."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            # The side that closes first stays in TIME_WAIT. A server can still bind the port.
            listener.accept()[0].close()
        return address[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def listening(command, port, env=None):
    """Run a server, and wait until it listens on the port."""

    def is_up():
        assert process.poll() is None
        return is_listening(port)

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, **quiet) as process:
        try:
            eventually(is_up)
            yield process
        finally:
            process.kill()


def is_alive(pid):
    try:
        os.kill(pid, 0)
        if not Path("/proc").is_dir():
            return True
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (ProcessLookupError, FileNotFoundError):
        return False
    return state != "Z"

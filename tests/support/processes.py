import socket
import subprocess
from contextlib import contextmanager

from tests.support.waiting import eventually


@contextmanager
def listening(command, port, env=None):
    def is_up():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, **quiet) as process:
        try:
            eventually(is_up)
            yield process
        finally:
            process.kill()

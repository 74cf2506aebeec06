"""Starting the `toolwharf` command: the real executable, or more quickly a fork."""

import atexit
import json
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

TOOLWHARF = str(Path(sys.executable).with_name("toolwharf"))
ROOT = Path(__file__).parents[2]


@cache
def fork_server():
    """Start this process's fork server, and return the socket that takes its requests."""
    ours, theirs = socket.socketpair()
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-m", "tests.support.fork_server", str(theirs.fileno())],
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


class ForkedProcess:
    """A `toolwharf` command in a fork, with the part of Popen's interface that tests use."""

    def __init__(self, command, *, env, cwd, stdout, stderr, server=None):
        self.args = [str(word) for word in command]
        self.returncode = None
        self._channel, theirs = socket.socketpair()
        with theirs:
            descriptors = [theirs.fileno(), stdout.fileno(), stderr.fileno()]
            socket.send_fds(server or fork_server(), [b"."], descriptors)
        request = {"command": self.args, "env": dict(env), "cwd": str(cwd)}
        self._channel.sendall(json.dumps(request).encode() + b"\n")
        self.pid = self._read_number()

    def _read_number(self):
        number = self._channel.recv(4, socket.MSG_WAITALL)
        assert number, "The fork server has ended."
        return int.from_bytes(number, signed=True)

    def _has_ended(self, seconds):
        if self.returncode is None and select.select([self._channel], [], [], seconds)[0]:
            self.returncode = self._read_number()
            self._channel.close()
        return self.returncode is not None

    def poll(self):
        self._has_ended(0)
        return self.returncode

    def wait(self, timeout=None):
        if not self._has_ended(timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, signum):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signum)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run_to_end(start_process, command, env, cwd):
    """As subprocess.run, for Popen or ForkedProcess."""
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        process = start_process(command, env=env, cwd=cwd, stdout=stdout, stderr=stderr)
        try:
            code = process.wait()
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, code, stdout.read(), stderr.read())


def run_toolwharf(*arguments, env=os.environ, cwd=ROOT):
    """Run a command in a fork."""
    return run_to_end(ForkedProcess, [TOOLWHARF, *arguments], env, cwd)


def run_script(script, env, cwd=ROOT):
    """Run a shell script whose `toolwharf` commands are forks, and return what it prints."""
    descriptor = fork_server().fileno()
    this_file = shlex.join([sys.executable, "-I", __file__, str(descriptor)])
    script = script.replace(".venv/bin/toolwharf", "toolwharf")
    command = ["sh", "-ec", f'toolwharf() {{ {this_file} "$@"; }}\n{script}']
    return subprocess.check_output(command, env=env, cwd=cwd, text=True, pass_fds=[descriptor])


def run_for_script(descriptor, *arguments):
    """What `toolwharf` is in such a script. Returns the exit code."""
    given = {"env": os.environ, "cwd": Path.cwd(), "stdout": sys.stdout, "stderr": sys.stderr}
    with socket.socket(fileno=int(descriptor)) as server:
        return ForkedProcess([TOOLWHARF, *arguments], server=server, **given).wait()


if __name__ == "__main__":
    sys.exit(run_for_script(*sys.argv[1:]))

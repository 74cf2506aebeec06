"""Starting the `toolwharf` command or a Python server: as a new process, or sooner as a fork."""

import atexit
import json
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

TOOLWHARF = str(Path(sys.executable).with_name("toolwharf"))
ROOT = Path(__file__).parents[2]


@cache
def fork_server():
    """Start this process's fork server, and return the path of its socket."""
    folder = mkdtemp(prefix="forks-")
    path = f"{folder}/socket"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-m", "tests.support.fork_server", str(listener.fileno())],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
        )
    atexit.register(shutil.rmtree, folder)
    # It ends when its input is closed.
    atexit.register(server.communicate)
    return path


class ForkedProcess:
    """A fork, with the part of Popen's interface that tests use.

    The command's first word is TOOLWHARF, or else a module to run.
    """

    def __init__(self, command, *, env, cwd, stdout, stderr, stdin=None, server=None):
        self.args = [str(word) for word in command]
        self.returncode = None
        self._channel = socket.socket(socket.AF_UNIX)
        self._channel.connect(server or fork_server())
        with open(os.devnull) as nothing:
            descriptors = [stream.fileno() for stream in (stdin or nothing, stdout, stderr)]
            socket.send_fds(self._channel, [b"."], descriptors)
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


def forked(*command):
    """A command that any process can start, and that stands in for a fork of this one."""
    return [sys.executable, "-IS", __file__, fork_server(), *map(str, command)]


def run_script(script, env, cwd=ROOT):
    """Run a shell script whose `toolwharf` commands are forks, and return what it prints."""
    script = script.replace(".venv/bin/toolwharf", "toolwharf")
    command = ["sh", "-ec", f'toolwharf() {{ {shlex.join(forked(TOOLWHARF))} "$@"; }}\n{script}']
    return subprocess.check_output(command, env=env, cwd=cwd, text=True)


def stand_in(server, *command):
    """Hand this process's streams to a fork, which ends if this does. Returns its exit code."""
    streams = {"stdin": sys.stdin, "stdout": sys.stdout, "stderr": sys.stderr}
    return ForkedProcess(command, server=server, env=os.environ, cwd=Path.cwd(), **streams).wait()


if __name__ == "__main__":
    sys.exit(stand_in(*sys.argv[1:]))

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
# Imports depend on the variables that begin like this. `preloading.py` fails if an import reads
# another Django setting, but it cannot see one that reads `os.environ` itself.
IMPORT_VARIABLES = ("PORTAL_PUBLIC_URL", "PORTAL_EMBEDDINGS", "PORTAL_OIDC", "PORTAL_REDIRECT")


def is_embedded(env):
    return not (env.get("DATABASE_URL") or env.get("DATABASE_URL_FILE"))


class ForkServers:
    """The paths of the two servers' sockets, and the environment in which they have started."""

    def __init__(self):
        folder = mkdtemp(prefix="forks-")
        self.plain, self.with_django = f"{folder}/plain", f"{folder}/django"
        self.env = os.environ | {"PORTAL_DATA_DIR": f"{folder}/data"}
        with (
            socket.create_server(self.plain, family=socket.AF_UNIX) as first,
            socket.create_server(self.with_django, family=socket.AF_UNIX) as second,
        ):
            descriptors = [first.fileno(), second.fileno()]
            server = subprocess.Popen(
                [sys.executable, "-m", "tests.support.fork_server", *map(str, descriptors)],
                cwd=ROOT,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=descriptors,
            )
        atexit.register(shutil.rmtree, folder)
        # Both end when their input is closed.
        atexit.register(server.communicate)

    def for_portal(self, command, env):
        """The server with Django, unless the command's own imports would give something else."""
        differences = {name for name, _ in env.items() ^ self.env.items()}
        is_different = (
            any(name.startswith(IMPORT_VARIABLES) for name in differences)
            or is_embedded(env) != is_embedded(self.env)
            # This changes the installed apps.
            or "runserver" in command
        )
        return self.plain if is_different else self.with_django


fork_servers = cache(ForkServers)


class ForkedProcess:
    """A fork, with the part of Popen's interface that tests use.

    The command's first word is TOOLWHARF, or else a module to run.
    """

    def __init__(self, command, *, env, cwd, stdout, stderr, stdin=None, server=None):
        self.args = [str(word) for word in command]
        self.returncode = None
        self._channel = socket.socket(socket.AF_UNIX)
        self._channel.connect(server or fork_servers().plain)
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
    return [sys.executable, "-IS", __file__, fork_servers().plain, *map(str, command)]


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

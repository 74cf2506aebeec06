"""Wrapping a command in bubblewrap. If that fails, the command does not run at all."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from registry.outbound.sandbox import programs
from registry.outbound.sandbox.mounts import Mounts, real_path
from registry.outbound.sandbox.settings import Sandbox, SandboxHost
from registry.protocol.failures import Unreachable

# With these, npx and uvx run what they have downloaded, and do not look for a newer version.
_OFFLINE = {"npm_config_offline": "true", "UV_OFFLINE": "1"}


class Wrapped(NamedTuple):
    program: str
    # They hold the command's environment, so they must not be on a command line.
    options: bytes


def wrap(
    command: Sequence[str],
    inherited: Mapping[str, str],
    own_env: Mapping[str, str],
    cwd: str,
    sandbox: Sandbox,
    host: SandboxHost | None,
) -> Wrapped:
    """Build the options with which bubblewrap runs the command in this sandbox.

    Raises Unreachable, or FileNotFoundError if the command is missing.
    """
    bwrap = shutil.which("bwrap") if sys.platform == "linux" else None
    if bwrap is None or host is None:
        raise _cannot_start("it needs Linux with bubblewrap, and the program bwrap was not found")
    home = _make_home(host, sandbox)
    env = {**inherited, "HOME": str(home), "TMPDIR": "/tmp"}
    env |= ({} if sandbox.network else _OFFLINE) | dict(own_env)
    mounts = _listed_mounts(sandbox, host, home)
    folder = real_path(cwd or home)
    if not mounts.is_visible(folder):
        raise _cannot_start(
            f"its working folder (cwd) {cwd!r} is not in a folder that it may read or write"
        )
    program = programs.find_program(command[0], env, folder)
    if program is None:
        raise FileNotFoundError
    programs.show_system(mounts, env)
    programs.show_program(mounts, program, env)

    options = ["--unshare-all", "--cap-drop", "ALL", "--die-with-parent"]
    if sandbox.network:
        options.append("--share-net")
    options += [*mounts.as_options(), "--chdir", str(folder)]
    for name, value in env.items():
        options += ["--setenv", name, value]
    return Wrapped(bwrap, b"".join(os.fsencode(option) + b"\0" for option in options))


def _make_home(host: SandboxHost, sandbox: Sandbox) -> Path:
    home = host.homes / sandbox.home
    try:
        for folder in (host.homes.parent, host.homes, home):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _cannot_start(f"its home {home} cannot be made ({error.strerror})") from None
    return real_path(home)


def _listed_mounts(sandbox: Sandbox, host: SandboxHost, home: Path) -> Mounts:
    private_paths = list(map(real_path, host.private_paths))
    for path in (*sandbox.read, *sandbox.write):
        if not os.path.exists(path):
            raise _cannot_start(f"its folder {path!r} was not found")
        if any(map(real_path(path).is_relative_to, [*private_paths, Path("/proc")])):
            raise _cannot_start(f"its folder {path!r} would show the portal's own data or secrets")
    mounts = Mounts()
    mounts.add("/proc", "proc")
    mounts.add("/dev", "dev")
    mounts.add("/tmp", "temporary")
    for path in sandbox.read:
        mounts.add(path, "read")
    for path in sandbox.write:
        mounts.add(path, "write")
    for private in private_paths:
        mounts.add(private, "hidden")
    mounts.add(home, "write")
    return mounts


def _cannot_start(cause: str) -> Unreachable:
    return Unreachable(f"its sandbox cannot start: {cause}", "command")

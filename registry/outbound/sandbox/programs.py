"""The system's programs, and what they need to run, which every sandbox sees."""

import glob
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from registry.outbound.sandbox.mounts import Mounts, links_on_the_way, real_path

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib*", "/nix/store")
# Not all of /etc, which has other services' passwords.
_IN_ETC = (
    "alternatives",
    "ca-certificates*",
    "fonts",
    "group",
    "hosts",
    "java*",
    "ld.so.*",
    "localtime",
    "mime.types",
    "npmrc",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "pip.conf",
    "pki/ca-trust",
    "pki/tls/certs",
    "python3*",
    "resolv.conf",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "timezone",
    "uv",
)
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")
# What an installation, such as a virtual environment, has beside its folder bin.
_BESIDE_BIN = ("lib", "lib64", "libexec", "pyvenv.cfg")


def show_system(mounts: Mounts, env: Mapping[str, str]) -> None:
    for pattern in (*_SYSTEM, *(f"/etc/{name}" for name in _IN_ETC)):
        for path in glob.glob(pattern):
            mounts.show(path)
    for name in _CERTIFICATE_VARIABLES:
        if os.path.isabs(path := env.get(name, "")):
            mounts.show(path)
    for folder in filter(os.path.isabs, os.get_exec_path(env)):
        _show_installation(mounts, Path(folder))


def find_program(name: str, env: Mapping[str, str], cwd: Path) -> Path | None:
    found = shutil.which(str(cwd / name) if "/" in name else name, path=env.get("PATH"))
    return Path(found).absolute() if found else None


def show_program(mounts: Mounts, program: Path, env: Mapping[str, str]) -> None:
    """Show a program and its installation. For a script, show its interpreter's too."""
    if _show_unless_writable(mounts, program):
        interpreter = _interpreter_of(program)
        if interpreter and (found := find_program(interpreter, env, Path("/"))):
            _show_unless_writable(mounts, found)


def _show_unless_writable(mounts: Mounts, program: Path) -> bool:
    """Show a program, unless the sandbox may write to it or to a link on the way there.

    The server could point such a path at any file, and would see that file after its next start.
    """
    steps = [*links_on_the_way(program), real_path(program)]
    if any(mounts.mount_over(step) == "write" for step in steps):
        return False
    mounts.show(program)
    for step in steps:
        _show_installation(mounts, step.parent)
    return True


def _show_installation(mounts: Mounts, folder: Path) -> None:
    """Show the installation around a folder of programs, if the folder's name is a known one.

    Any other folder could hold someone's own files too.
    """
    if folder.name in ("bin", "sbin"):
        paths = [folder, *(folder.parent / name for name in _BESIDE_BIN)]
    elif folder.name == "shims":
        # Those of pyenv or asdf, which start programs from elsewhere in their tree.
        paths = [folder.parent]
    else:
        return
    for path in paths:
        if all(mounts.mount_over(link) != "write" for link in links_on_the_way(path)):
            mounts.show(path)


def _interpreter_of(script: Path) -> str:
    with suppress(OSError), script.open("rb") as file:
        line = os.fsdecode(file.readline(256))
        if line.startswith("#!"):
            words = (word for word in line[2:].split() if not word.startswith("-"))
            return next((word for word in words if Path(word).name != "env"), "")
    return ""

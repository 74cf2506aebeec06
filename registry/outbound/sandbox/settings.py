"""What a sandbox may reach, as an admin states it, and what the portal keeps out of every one."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from registry.lib.jsontext import JsonObject
from registry.protocol import is_list_of_strings

SANDBOX_DEFAULTS: JsonObject = {"read": [], "write": [], "network": False}
MAX_FOLDERS = 100
MAX_PATH_CHARACTERS = 1024


@dataclass(frozen=True)
class Sandbox:
    # The name of the folder that is its HOME. That folder is kept between starts.
    home: str
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    network: bool = False

    @classmethod
    def of(cls, members: JsonObject, home: str) -> Self:
        members = SANDBOX_DEFAULTS | members
        return cls(home, tuple(members["read"]), tuple(members["write"]), members["network"])

    @property
    def hint(self) -> str:
        """A clause on why a command may have failed."""
        lacks = "" if self.network else " and has no network for a download"
        return f"it ran in a sandbox, which sees only its listed folders{lacks}"


@dataclass(frozen=True)
class SandboxHost:
    # The folder that holds all homes.
    homes: Path
    # The portal's data and secrets. No sandbox sees them, whichever folders it lists.
    private_paths: tuple[str, ...]


def trial_home(command: Sequence[str]) -> str:
    """Name the home of a command that has no bundle. A bundle's ID never starts with _."""
    return f"_trial-{hashlib.sha256(ascii(list(command)).encode()).hexdigest()[:16]}"


def sandbox_faults(members: Any) -> Iterator[str]:
    if not isinstance(members, dict):
        yield "This must be an object with read, write and network."
        return
    for name, value in members.items():
        if name not in SANDBOX_DEFAULTS:
            yield f"There is no member {name[:100]!r}. Use read, write and network."
        elif name != "network":
            yield from _folder_faults(name, value)
        elif not isinstance(value, bool):
            yield "network must be true or false."


def _folder_faults(name: str, paths: Any) -> Iterator[str]:
    if not is_list_of_strings(paths):
        yield f"{name} must be a list of paths."
    elif len(paths) > MAX_FOLDERS:
        yield f"{name} can have at most {MAX_FOLDERS} paths."
    else:
        for path in paths:
            if not (os.path.isabs(path) and path.isprintable()):
                yield f"{path[:100]!r} must be an absolute path, such as /srv/reports."
            elif len(path) > MAX_PATH_CHARACTERS:
                yield f"A path can have at most {MAX_PATH_CHARACTERS:,} characters."

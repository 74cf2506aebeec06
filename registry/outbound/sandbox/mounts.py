"""Which of the host's paths a sandbox sees.

Each is mounted at its real path, and the links that lead there are made anew. So a file has one
path in the sandbox, and what is hidden there is hidden everywhere.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

Mount = Literal["read", "write", "hidden", "temporary", "proc", "dev"]

MAX_LINKS = 40
ROOT = Path("/")


def real_path(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def links_on_the_way(path: Path) -> Iterator[Path]:
    """Find each link that resolving an absolute path passes, by the link's own real place."""
    reached = ROOT
    ahead = list(path.parts[1:])
    count = 0
    while ahead and count < MAX_LINKS:
        step = Path(os.path.normpath(reached / ahead.pop(0)))
        if os.path.islink(step):
            yield step
            count += 1
            ahead = [*(reached / step.readlink()).parts[1:], *ahead]
            step = ROOT
        reached = step


class Mounts:
    def __init__(self) -> None:
        self._mounts: dict[Path, Mount] = {}
        self._links: set[Path] = set()

    def add(self, path: str | Path, mount: Mount) -> None:
        """Add a mount. It replaces an earlier one at that path, and covers part of an outer one."""
        self._mounts[real_path(path)] = mount
        if mount != "hidden":
            self._links.update(links_on_the_way(Path(path)))

    def show(self, path: str | Path) -> None:
        """Mount the path for reading, if it exists and is not visible already."""
        if os.path.exists(path):
            self._links.update(links_on_the_way(Path(path)))
            if not self.is_visible(real_path(path)):
                self._mounts[real_path(path)] = "read"

    def mount_over(self, real: Path) -> Mount | None:
        """Find the innermost mount that covers a real path."""
        return next((self._mounts[p] for p in (real, *real.parents) if p in self._mounts), None)

    def is_visible(self, real: Path) -> bool:
        return self.mount_over(real) in ("read", "write")

    def as_options(self) -> list[str]:
        """bubblewrap mounts in the order of its options, so outer paths come first."""
        options: list[str] = []
        # These are in memory, so they are made read-only. A write would seem to work, and be lost.
        to_lock = [] if ROOT in self._mounts else [ROOT]
        for path, mount in sorted(self._mounts.items(), key=lambda each: len(each[0].parts)):
            if mount in ("read", "write"):
                options += ["--bind" if mount == "write" else "--ro-bind", str(path), str(path)]
            elif mount != "hidden":
                options += ["--tmpfs" if mount == "temporary" else f"--{mount}", str(path)]
            elif self.is_visible(path.parent) and os.path.isdir(path):
                options += ["--tmpfs", str(path)]
                to_lock.append(path)
            elif self.is_visible(path.parent) and os.path.exists(path):
                options += ["--ro-bind", os.devnull, str(path)]
        for link in sorted(self._links):
            if not self.is_visible(link) and self.mount_over(link) not in ("proc", "dev"):
                options += ["--symlink", str(link.readlink()), str(link)]
        for path in to_lock:
            options += ["--remount-ro", str(path)]
        return options

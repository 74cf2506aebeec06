"""Reading a pinned release, and asking a portal for the same things."""

import gzip
import json
import os
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Release:
    folder: Path

    def json(self, name):
        return json.loads((self.folder / f"{name}.json").read_text("utf-8"))

    def lines(self, name):
        return (self.folder / f"{name}.txt").read_text("utf-8").splitlines()

    @property
    def secret_key(self):
        return (self.folder / "data/secret-key").read_text().strip()

    def unpack_data(self, target):
        target.mkdir()
        (target / "secret-key").write_bytes((self.folder / "data/secret-key").read_bytes())
        packed = (self.folder / "data/portal.sqlite3.gz").read_bytes()
        (target / "portal.sqlite3").write_bytes(gzip.decompress(packed))


RELEASES = [Release(folder) for folder in sorted(HERE.glob("v[0-9]*"))]


def in_shell(portal, script):
    """Runs a file of `shell/` with the portal's own code and settings."""
    code = f"import runpy; runpy.run_path({str(HERE / 'shell' / script)!r})"
    return portal.output_of("manage", "shell", "--no-imports", "--command", code)


def with_programs_in(folder):
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def members(value, path="$"):
    """The path of each member of a JSON value, whichever item of a list has it."""
    found = set()
    if isinstance(value, dict):
        for name, member in value.items():
            found |= {f"{path}.{name}"} | members(member, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            found |= members(item, f"{path}[]")
    return found

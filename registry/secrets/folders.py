"""Reading secrets from the files in PORTAL_SECRET_FOLDERS."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from registry.protocol.failures import Unreachable

MAX_BYTES = 64 * 1024
# A file is read again after this long, so a rotated one soon counts.
FRESH_SECONDS = 2


class UnusableSecretFile(Unreachable):
    def __init__(self, path: str, fault: str) -> None:
        super().__init__(f"its secret file {path} {fault}", "authentication")


class _Reading(NamedTuple):
    time: float
    text: str
    fault: str


class SecretFolders:
    def __init__(self, folders: Sequence[str]) -> None:
        self._folders = folders
        self._readings: dict[str, _Reading] = {}

    def refusal(self, path: str) -> str | None:
        """Say why the file may not be read. The answer completes "The file …"."""
        if not self._folders:
            return "cannot be read, since PORTAL_SECRET_FOLDERS is not set"
        if not (os.path.isabs(path) and path.isprintable()):
            return "must be named by an absolute path"
        if not self._holds(Path(os.path.realpath(path))):
            return "is outside PORTAL_SECRET_FOLDERS, or is a link to a file outside them"
        return None

    def read(self, path: str) -> str:
        """Read the file, without its last line break. Raises UnusableSecretFile."""
        text, fault = self.state_of(path)
        if fault:
            raise UnusableSecretFile(path, fault)
        return text

    def state_of(self, path: str) -> tuple[str, str]:
        """Get the file's text and "", or else "" and the reason why it cannot be used."""
        known = self._readings.get(path)
        if known is None or time.monotonic() - known.time > FRESH_SECONDS:
            text, fault = self._read_now(path)
            if fault:
                # Kubernetes may just have swapped a link, and deleted its old target.
                text, fault = self._read_now(path)
            known = self._readings[path] = _Reading(time.monotonic(), text, fault)
        return known.text, known.fault

    def _holds(self, real: Path) -> bool:
        return any(real.is_relative_to(os.path.realpath(folder)) for folder in self._folders)

    def _read_now(self, path: str) -> tuple[str, str]:
        if refusal := self.refusal(path):
            return "", refusal
        try:
            # Opening a pipe would block.
            if not Path(path).is_file():
                return "", "is not a plain file" if Path(path).exists() else "was not found"
            if Path(path).stat().st_size > MAX_BYTES:
                return "", f"is larger than {MAX_BYTES // 1024} KiB"
            text = Path(path).read_bytes().decode("utf-8-sig")
        except OSError as error:
            return "", f"cannot be read ({error.strerror})"
        except UnicodeDecodeError:
            return "", "is not text in UTF-8"
        text = text.removesuffix("\n").removesuffix("\r")
        return text, "" if text else "is empty"

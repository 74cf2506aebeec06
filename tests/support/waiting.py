import os
import threading
import time
from pathlib import Path

import pytest

PATIENCE = 30


def eventually(condition, seconds=PATIENCE):
    """The condition's first true value. For state in another process, which sends no event."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        threading.Event().wait(0.02)
    return value


def is_alive(pid):
    try:
        os.kill(pid, 0)
        stat = Path(f"/proc/{pid}/stat")
        return not stat.parent.parent.is_dir() or stat.read_text().rpartition(") ")[2][0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False


def missing(reason):
    """What cannot be had is a visible skip on a developer's machine, and a failure in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

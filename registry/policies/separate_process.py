"""Evaluating a condition in a child process, which its limits on time and memory can end.

The library cannot be interrupted, so a thread would not do. Parent and child exchange JSON lines.
"""

import json
import os
import re
import resource
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import IO, Any, cast

from registry.lib import child_modules, jsontext, limits
from registry.policies import cel

MEMORY_BYTES = 1024 * limits.MIB
NICENESS = 10

# In JSON: an escaped NUL or lone surrogate. The library would read a text only up to it.
_UNREADABLE = re.compile(r"(?<!\\)(?:\\\\)*+\\u(?:0000|d[89a-f])")

_idle: "SimpleQueue[subprocess.Popen[bytes]]" = SimpleQueue()


class TooCostly(cel.Unevaluable):
    def __init__(self) -> None:
        super().__init__("it needs too much time or memory")


def require_readable(json_text: str) -> None:
    if "\\u" in json_text and _UNREADABLE.search(json_text):
        raise cel.Unevaluable("a text in the arguments has a NUL or a lone surrogate")


def evaluate(source: str, values: Mapping[str, Any], cpu_seconds: float) -> bool:
    """Evaluate in a child, and wait for its answer. Threads that ask at once get a child each."""
    child = _take_child()
    requests = cast("IO[bytes]", child.stdin)
    answer = b""
    with suppress(BrokenPipeError):
        requests.write(jsontext.encode([source, cpu_seconds]) + b"\n")
        requests.write(jsontext.encode(values) + b"\n")
        requests.flush()
        answer = cast("IO[bytes]", child.stdout).readline()
    if not answer:
        child.kill()
        child.communicate()
        raise TooCostly
    _idle.put(child)
    result = json.loads(answer)
    if isinstance(result, str):
        raise cel.Unevaluable(result)
    return bool(result)


def _take_child() -> "subprocess.Popen[bytes]":
    with suppress(Empty):
        while (child := _idle.get_nowait()).poll() is not None:
            child.communicate()
        return child
    try:
        # It ends when its input closes. A Ctrl-C is for the portal, whose calls may yet need it.
        return subprocess.Popen(
            child_modules.command_for(__name__),
            env=child_modules.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise cel.Unevaluable(f"no process could be started for it ({error.strerror})") from None


_compiled = lru_cache(maxsize=256)(cel.compile_condition)


def _answer(source: str, cpu_seconds: float, json_text: str) -> bool | str:
    expression = _compiled(source)
    values = json.loads(json_text)
    if "now" in values:
        values["now"] = datetime.fromisoformat(values["now"])
    try:
        require_readable(json_text)
        # Nothing handles this timer's signal, so it ends the process.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        return cel.evaluate(expression, cel.Values(values))
    except cel.Unevaluable as problem:
        return str(problem)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _serve() -> None:
    os.nice(NICENESS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # macOS has no such limit, so there only the time bounds the memory.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for head in sys.stdin.buffer:
        source, cpu_seconds = json.loads(head)
        answer = _answer(source, cpu_seconds, sys.stdin.buffer.readline().decode())
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()

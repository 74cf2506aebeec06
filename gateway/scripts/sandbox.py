"""Running a script in a worker process of pydantic-monty, within limits.

A script can do nothing but compute and use `call()`. Values cross as JSON text, so the worker
bears the cost of reading and writing them.
"""

import asyncio
import math
import os
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from registry.lib import limits
from registry.lib.shares import Shares

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty, MontyError, ResourceLimits

CPU_SECONDS = 5
MEMORY_BYTES = 128 * limits.MIB
SLEEP_SECONDS = 60
MAX_CALLS = 200
MAX_RESULT_CHARACTERS = 20_000
# A script's worker is its own until it ends, also while it waits for a tool.
MAX_SCRIPTS = 24
MAX_SCRIPTS_OF_A_HOLDER = 4
# How deep saved tools may call one another. Each level takes a worker.
MAX_DEPTH = 3
QUEUE_SECONDS = 60
# How long scripts go on in a shutdown. The rest of its grace period is for their last calls.
DRAIN_SECONDS = 15
# Busy scripts must leave the processors to the gateway.
NICENESS = 10

# Takes a tool's name and its arguments as JSON, and gives JSON. Raises RuntimeError.
CallTool = Callable[[Any, str], Awaitable[str]]

# It is run apart from the script, so that the script's line numbers stay right.
_PRELUDE = """
import asyncio, json, re
import json as _json
args = _json.loads(_arguments)
_not_awaited = []
async def _make_call(name, arguments):
    _not_awaited.remove(name)
    return _json.loads(await _call_tool(name, arguments))
def call(name, arguments=None):
    _not_awaited.append(str(name))
    return _make_call(str(name), _json.dumps(arguments))
"""
_SCRIPT_FILE = "<python-input-1>"
_LIMITS: "ResourceLimits" = {
    "max_feed_duration_secs": CPU_SECONDS,
    "max_memory": MEMORY_BYTES,
    "max_total_sleep_secs": SLEEP_SECONDS,
    # Each call and each sleep takes a few.
    "max_suspensions": 20 * MAX_CALLS,
}
MODULES = "asyncio, json, re, math, datetime, collections, itertools, statistics, csv and base64"
AWAIT_ADVICE = "Write `await call(name, arguments)`, and `(await call(...))[key]` to index it."
# For the mistakes that models make most, by a pattern of the interpreter's message.
_ADVICE = (
    (r"^(Type|Attribute)Error.*coroutine", f"An `await` is missing. {AWAIT_ADVICE}"),
    (r"^(ModuleNotFound|Import)Error", f"The available modules are {MODULES}."),
    (
        r"^NameError.*\w__\w|^TypeError: call\(\)",
        'Write `await call("tool", {"argument": 1})`, with the arguments in a dictionary.',
    ),
    (
        r"^NotImplementedError: gather|^AttributeError.*asyncio",
        "Use asyncio.gather() with no options. It limits the calls at once by itself. To go on "
        "after a failure, gather an async function of your own that catches RuntimeError.",
    ),
)


class ScriptError(Exception):
    """The script has failed. The message is for its author."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line
        self.printed = ""


class Finished(NamedTuple):
    # Any Python value.
    value: Any
    printed: str


class Sandbox:
    """A pool of workers, which belongs to one event loop. The first script starts it."""

    def __init__(self) -> None:
        self._pool: AsyncMonty | None = None
        self._opening = asyncio.Lock()
        self._closing = AsyncExitStack()
        self._places = asyncio.Semaphore(MAX_SCRIPTS)
        self._of_holders = Shares(MAX_SCRIPTS_OF_A_HOLDER)
        self._time_limits: set[asyncio.Timeout] = set()
        # By the event loop's clock.
        self._stops_at = math.inf

    @asynccontextmanager
    async def turn_of(self, holder_id: str) -> AsyncIterator[None]:
        """Wait for a place. Each user, team or key has only a few scripts in the shared queue."""
        async with AsyncExitStack() as places:
            try:
                async with asyncio.timeout(QUEUE_SECONDS):
                    await places.enter_async_context(self._of_holders.of(holder_id))
                    await places.enter_async_context(self._places)
            except TimeoutError:
                cause = f"It has not started: it waited {QUEUE_SECONDS} s behind other scripts."
                raise ScriptError(cause) from None
            yield

    async def run(self, code: str, arguments_json: str, call_tool: CallTool) -> Finished:
        """Raises ScriptError."""
        # Imported here, since most commands run no script.
        from pydantic_monty import MontyError

        printed = ""

        def on_print(stream: str, text: str) -> None:
            nonlocal printed
            printed += text[: MAX_RESULT_CHARACTERS + 1 - len(printed)]

        pool = self._pool or await self._open()
        try:
            async with self._time_limit(), pool.checkout(limits=_LIMITS) as session:
                _lower_priority(session.worker_pid)
                await session.feed_run(_PRELUDE, inputs={"_arguments": arguments_json})
                value = await session.feed_run(
                    code, external_lookup={"_call_tool": call_tool}, print_callback=on_print
                )
                not_awaited = await session.feed_run("str(_not_awaited[:5])[1:-1][:300]")
        except MontyError as error:
            failure = _explained(error, code)
            failure.printed = printed
            raise failure from None
        if not_awaited:
            raise ScriptError(
                f"The call of {not_awaited} lacks `await`, so it has not run. {AWAIT_ADVICE}"
            )
        return Finished(value, printed)

    def drain(self) -> None:
        """Stop the scripts before a shutdown cancels them, so that they can say what has run."""
        self._stops_at = min(self._stops_at, asyncio.get_running_loop().time() + DRAIN_SECONDS)
        for limit in self._time_limits:
            if not limit.expired():
                limit.reschedule(min(limit.when() or math.inf, self._stops_at))

    async def close(self) -> None:
        self._pool = None
        await self._closing.aclose()

    @asynccontextmanager
    async def _time_limit(self) -> AsyncIterator[None]:
        ends_at = asyncio.get_running_loop().time() + limits.MAX_CALL_SECONDS
        limit = asyncio.timeout_at(min(ends_at, self._stops_at))
        try:
            async with limit:
                self._time_limits.add(limit)
                yield
        except TimeoutError:
            if self._stops_at < ends_at:
                raise ScriptError("The portal is shutting down.") from None
            minutes = limits.MAX_CALL_SECONDS // 60
            raise ScriptError(f"It has run for {minutes} minutes, which is the limit.") from None
        finally:
            self._time_limits.discard(limit)

    async def _open(self) -> "AsyncMonty":
        from pydantic_monty import AsyncMonty

        async with self._opening:
            if self._pool is None:
                pool = AsyncMonty(
                    max_processes=MAX_SCRIPTS * MAX_DEPTH,
                    # Only Linux can tell a worker's own time from the clock's.
                    execution_clock="cpu" if sys.platform == "linux" else "wall",
                    request_timeout=limits.MAX_CALL_SECONDS,
                )
                self._pool = await self._closing.enter_async_context(pool)
            return self._pool


def _lower_priority(pid: int | None) -> None:
    if pid:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, pid, NICENESS)


def _explained(error: "MontyError", code: str) -> ScriptError:
    from pydantic_monty import MontyCrashedError, MontyRuntimeError, MontySyntaxError

    too_slow = (
        f"It used over {CPU_SECONDS} s of CPU time, which is the limit. Look for an endless loop."
    )
    if isinstance(error, MontyCrashedError):
        return ScriptError(too_slow if error.timed_out else "Its sandbox has crashed.")
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return ScriptError(str(error))
    frames = error.traceback()
    lines = [frame.line for frame in frames if frame.filename == _SCRIPT_FILE]
    if frames and not lines:
        # A call that was handed to gather() as it is has no frame in the script.
        lines = [n for n, text in enumerate(code.split("\n"), 1) if "gather(" in text]
        lines = lines if len(lines) == 1 else []
    message = error.display("type-msg")
    cause = error.exception()
    if isinstance(cause, TimeoutError) and "time limit" in message:
        message = too_slow
    elif isinstance(cause, MemoryError):
        message = f"It needs over {MEMORY_BYTES // limits.MIB} MiB of memory, which is the limit."
    elif advice := next((text for sign, text in _ADVICE if re.search(sign, message)), None):
        message = f"{message}. {advice}"
    return ScriptError(message, lines[-1] if lines else None)

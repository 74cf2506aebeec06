"""Crossing between Django's threads, which may use the database, and async code, which may not.

| From | To | Use |
| --- | --- | --- |
| async code | a function that uses the database | `await in_thread(...)` |
| async code | any other function that blocks | `await asyncio.to_thread(...)` |
| a thread | async code of its own | `run_async(...)` |
| a thread | objects that live on a running loop | `background.run_on_loop(...)` |

Search has thread pools of its own, so that a burst of searches cannot take the shared threads.
Jobs that wait for other servers get their threads from `lanes.py`.
"""

import asyncio
import contextvars
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

from channels.db import DatabaseSyncToAsync

from registry.lib.lifecycle import release_connection, stopping
from registry.lib.waiting import waiting

P = ParamSpec("P")
T = TypeVar("T")

# How soon a job notices that the process is stopping.
STEP_SECONDS = 0.25
# How often a job is asked whether it is still wanted.
HEARTBEAT_SECONDS = 1


class Interrupted(Exception):
    """The process is stopping, or the work is no longer wanted."""


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function that uses the database, and give its connection back afterwards."""
    result: T = await DatabaseSyncToAsync(function, thread_sensitive=False)(*args, **kwargs)
    return result


def run_async(
    work: Coroutine[Any, Any, T],
    is_wanted: Callable[[], bool] | None = None,
    heartbeat_seconds: float = HEARTBEAT_SECONDS,
) -> T:
    """Run the work on a new event loop in this thread, with no database connection held.

    A job passes `is_wanted`, and then gets Interrupted once that is false or the process stops.
    The loop pauses while it is asked, so it may use the database.
    """
    release_connection()
    with waiting(), _new_event_loop() as loop:
        # In a request's context, Django's sync_to_async would queue up behind this very thread.
        task = loop.create_task(work, context=contextvars.Context())
        try:
            if is_wanted:
                _run_while_wanted(loop, task, is_wanted, heartbeat_seconds)
            else:
                loop.run_until_complete(asyncio.wait([task]))
        finally:
            if task.cancel():
                loop.run_until_complete(asyncio.wait([task]))
        return task.result()


@contextmanager
def _new_event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """Open an event loop, and afterwards cancel the tasks that are left on it.

    asyncio.Runner finds those among all tasks of the process, and a server has two for each stream.
    """
    tasks: WeakSet[asyncio.Task[Any]] = WeakSet()

    def create_task(
        loop: asyncio.AbstractEventLoop, work: Any, **options: Any
    ) -> asyncio.Task[Any]:
        task = asyncio.Task(work, loop=loop, **options)
        tasks.add(task)
        return task

    loop = asyncio.new_event_loop()
    loop.set_task_factory(create_task)
    try:
        yield loop
    finally:
        with closing(loop):
            if cancelled := [task for task in tasks if task.cancel()]:
                loop.run_until_complete(asyncio.wait(cancelled))
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.run_until_complete(loop.shutdown_default_executor())


def until_stopping() -> bool:
    """The `is_wanted` of a job that only the end of the process interrupts."""
    return not stopping.is_set()


def _run_while_wanted(
    loop: asyncio.AbstractEventLoop,
    task: asyncio.Task[Any],
    is_wanted: Callable[[], bool],
    heartbeat_seconds: float,
) -> None:
    next_heartbeat = time.monotonic() + heartbeat_seconds
    while True:
        loop.run_until_complete(asyncio.wait([task], timeout=STEP_SECONDS))
        if task.done():
            return
        if stopping.is_set():
            raise Interrupted
        if time.monotonic() >= next_heartbeat:
            if not is_wanted():
                raise Interrupted
            release_connection()
            next_heartbeat = time.monotonic() + heartbeat_seconds

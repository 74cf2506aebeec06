"""Work that nobody awaits: background tasks, repeated steps, and event loops in threads."""

import asyncio
import contextvars
import inspect
import logging
import threading
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn, TypeVar

logger = logging.getLogger(__name__)

T = TypeVar("T")


class BackgroundTasks:
    """Keeps its tasks alive, logs their faults, and ends them together."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        # An empty context, since the task outlives the request that happens to start it.
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("A background task failed", exc_info=error)

    async def finish(self) -> None:
        while others := self._tasks - {asyncio.current_task()}:
            await asyncio.wait(others)

    async def cancel(self) -> None:
        while others := self._tasks - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others)


async def every(seconds: float, step: Callable[[], object]) -> NoReturn:
    """Run a function or a coroutine function after each pause, until cancelled.

    An exception is logged, and the next step still runs.
    """
    while True:
        await asyncio.sleep(seconds)
        try:
            result = step()
            if inspect.isawaitable(result):
                await result
        except Exception:
            logger.exception("A repeated step failed, and will run again")


def start_loop_thread(name: str) -> asyncio.AbstractEventLoop:
    """Start an event loop in a thread of its own, which ends with the process."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    return loop


def start_in_thread(name: str, work: Coroutine[Any, Any, object]) -> None:
    """Start endless work that may block, and so must stay off the server's event loop."""
    threading.Thread(target=asyncio.run, args=[work], name=name, daemon=True).start()


def run_on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Run the work on another thread's event loop, and wait for its result."""
    # In a request's context, Django's sync_to_async would queue up behind this very thread.
    empty = contextvars.Context()
    return empty.run(asyncio.run_coroutine_threadsafe, work, loop).result()

"""Running async code from a thread."""

import asyncio

from registry.lib.threads import run_async


def test_tasks_left_behind_end_with_no_walk_over_the_tasks_of_other_loops(monkeypatch):
    monkeypatch.delattr(asyncio.tasks, "all_tasks")
    monkeypatch.delattr(asyncio, "all_tasks")

    async def leave_a_task():
        return asyncio.create_task(asyncio.Event().wait())

    left = run_async(leave_a_task())
    assert left.cancelled()
    assert left.get_loop().is_closed()

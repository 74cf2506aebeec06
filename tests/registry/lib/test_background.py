import asyncio

from registry.lib.background import every


async def test_a_repeated_step_that_raises_is_reported_and_runs_again(caplog):
    ran_again = asyncio.Event()

    async def step():
        if not caplog.records:
            raise ValueError("the first step")
        ran_again.set()

    repeating = asyncio.create_task(every(0, step))
    await ran_again.wait()
    repeating.cancel()
    [record] = caplog.records
    assert str(record.exc_info[1]) == "the first step"

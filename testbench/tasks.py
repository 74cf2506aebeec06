"""The Test Bench's Celery tasks, which run stored suites."""

from celery import shared_task

from testbench.suites.jobs import scheduling

# When each periodic task next has something to do. The embedded worker runs it only then.
NEXT_DUE = {"testbench.tick": scheduling.next_due}


@shared_task(name="testbench.run_suite")
def run_suite(run_id: int) -> None:
    """Start the queued runs, this one among them, in their order."""
    scheduling.start_queued_runs()


@shared_task(name="testbench.tick")
def tick() -> None:
    scheduling.rescue_stuck_runs()
    scheduling.queue_due_runs()
    scheduling.start_queued_runs()

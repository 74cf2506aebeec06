"""The Test Bench's Celery tasks, which run stored suites."""

from celery import shared_task

from testbench.suites.jobs import running, scheduling


@shared_task(name="testbench.run_suite")
def run_suite(run_id: int) -> None:
    running.run_stored_suite(run_id)


@shared_task(name="testbench.tick")
def tick() -> None:
    scheduling.rescue_stuck_runs()
    scheduling.queue_due_runs()

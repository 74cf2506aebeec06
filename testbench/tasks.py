"""The Test Bench's Celery tasks, which run stored suites and have examples written."""

from celery import shared_task

from registry.models.leases import earliest
from testbench.example_jobs.running import start_due_jobs
from testbench.models import ExampleJob
from testbench.suites.jobs import scheduling

# When each periodic task next has something to do. The embedded worker runs it only then.
NEXT_DUE = {
    "testbench.tick": lambda: earliest(scheduling.next_due(), ExampleJob.objects.next_due())
}


@shared_task(name="testbench.run_suite")
def run_suite(run_id: int) -> None:
    """Start the queued runs, this one among them, in their order."""
    scheduling.start_queued_runs()


@shared_task(name="testbench.write_examples")
def write_examples(job_id: int) -> None:
    start_due_jobs()


@shared_task(name="testbench.tick")
def tick() -> None:
    scheduling.rescue_stuck_runs()
    scheduling.queue_due_runs()
    scheduling.start_queued_runs()
    start_due_jobs()

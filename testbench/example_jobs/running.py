"""Running example jobs: asking the model about a few tools at a time, and storing its answers."""

import asyncio
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from registry.lib.jsontext import storable
from registry.lib.lanes import Lane, LaneLimits
from registry.lib.threads import Interrupted, run_async
from registry.models import PortalState, Tool
from registry.models.background_writes import background_write
from registry.models.leases import JOB_LEASE
from registry.outbound.http import Http
from testbench.example_jobs.prompt import examples_in, request_for
from testbench.models import ExampleJob
from testbench.playground.agent.specs import ModelSpec, ProviderFailure
from testbench.playground.agent.turns import Reply
from testbench.refusals import INTERNAL_ERROR_MESSAGE

# Few enough for a provider's rate limit.
REQUESTS_AT_ONCE = 4
# Without a limit, a reply that never ends would block its job and keep costing money.
REPLY_SECONDS = 300
# After a failure, the job for every new tool does not ask its provider again this soon.
RETRY_AFTER = timedelta(minutes=5)

Status = ExampleJob.Status


def start_due_jobs() -> None:
    jobs = ExampleJob.objects
    jobs.rescue(_queue_again)
    for job in JOB_LEASE.expired(jobs.waiting()):
        if job.tools_left().exists():
            jobs.waiting().filter(pk=job.pk).update(status=Status.QUEUED)
    if jobs.queued().exists():
        LANE.wake()


def _queue_again(job: ExampleJob) -> None:
    """Writing examples twice does no harm, so a job whose worker has ended simply goes on."""
    job.own_attempt().update(status=Status.QUEUED)


def _run(job: ExampleJob) -> None:
    try:
        while tools := list(job.tools_left()[:REQUESTS_AT_ONCE]):
            _write_examples(job, tools)
    except Interrupted:
        _queue_again(job)
    except ProviderFailure as failure:
        _end(job, storable(str(failure)))
    except Exception:
        _end(job, INTERNAL_ERROR_MESSAGE)
        raise
    else:
        _end(job, "")


def _end(job: ExampleJob, problem: str) -> None:
    if job.bundle_id is None and job.model is not None:
        pause = RETRY_AFTER if problem else timedelta(0)
        JOB_LEASE.release(job.own_attempt(), after=pause, status=Status.WAITING, problem=problem)
    else:
        status = Status.FAILED if problem else Status.SUCCEEDED
        job.own_attempt().update(status=status, problem=problem, finished_at=timezone.now())


def _write_examples(job: ExampleJob, tools: list[Tool]) -> None:
    """Raises ProviderFailure, after it has stored the answers that did come."""
    if job.model is None:
        raise ProviderFailure(f"The model {job.model_name} has been deleted.")
    spec = job.model.spec
    outcomes = run_async(_ask_about(spec, tools), job.renew_lease)
    job.model.remember_rejections(spec)
    failures = [outcome for outcome in outcomes if isinstance(outcome, ProviderFailure)]
    with background_write():
        PortalState.lock()
        if not job.renew_lease():
            raise Interrupted
        written = sum(
            _store(job, tool, outcome)
            for tool, outcome in zip(tools, outcomes, strict=True)
            if isinstance(outcome, Reply)
        )
        job.written += written
        if not failures:
            job.skipped += len(tools) - written
            job.last_tool_id = tools[-1].pk
        counts = ("last_tool_id", "written", "skipped", "input_tokens", "output_tokens", "cost")
        job.renew_lease(**{name: getattr(job, name) for name in counts})
    if failures:
        raise failures[0]


def _store(job: ExampleJob, tool: Tool, reply: Reply) -> bool:
    """Count the reply's cost. Returns whether the tool has got examples."""
    job.input_tokens += reply.input_tokens or 0
    job.output_tokens += reply.output_tokens or 0
    if reply.cost is not None:
        job.cost = (job.cost or 0) + reply.cost
    examples = examples_in(reply.text)
    # Read again, since an admin may have edited its hints meanwhile.
    stored = Tool.objects.filter(pk=tool.pk).first()
    if examples and stored:
        stored.written_examples = examples
        stored.written_by = job.model_name
        stored.save_hints()
    return bool(examples and stored)


async def _ask_about(model: ModelSpec, tools: list[Tool]) -> list[Reply | ProviderFailure]:
    # Imported here, since it loads the heavy openai package.
    from testbench.playground.agent.providers import complete

    async def ask(http: Http, tool: Tool) -> Reply | ProviderFailure:
        reply = Reply()
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                await complete(http, model, request_for(tool.definition), reply, lambda: None)
        except TimeoutError:
            return ProviderFailure(f"The model's reply did not end within {REPLY_SECONDS} s.")
        except ProviderFailure as failure:
            return failure
        return reply

    async with Http(settings.ADDRESS_POLICY) as http:
        return await asyncio.gather(*(ask(http, tool) for tool in tools))


LANE_LIMITS = LaneLimits(working=2, patience_seconds=1, running=4)
LANE = Lane("example job", LANE_LIMITS, ExampleJob.objects.claim_next, _run)

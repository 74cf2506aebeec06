"""A fuzz run in the portal, for the Fuzz panel and for the API alike."""

from gateway.callpath.path import CallPath
from registry.catalog.catalogs import Catalog
from registry.models import AuditEvent
from registry.models.audit_trail import Topic
from registry.outbound import Outbound
from testbench.fuzzing.findings import Finding
from testbench.fuzzing.run import Fuzzer, Options
from testbench.fuzzing.through_gateway import GatewayServer
from testbench.refusals import Refused
from testbench.runtime.runs import Run, Work
from testbench.suites.reports import Result

# How many fuzz runs one replica takes at once. Each has a process that generates its inputs.
MAX_RUNNING = 4

# The IDs of the callers who have a run. Only the event loop uses it.
_fuzzing_callers: set[str] = set()


def note_start(catalog: Catalog, title: str, options: Options) -> None:
    tools = ", ".join(options.tools) or "its read-only tools"
    detail = f"Fuzzed {tools}, with the seed {options.seed}."
    AuditEvent.objects.note(Topic.ACCESS, catalog.caller.audit_name, title, detail)


def fuzz_work(path: CallPath, outbound: Outbound, catalog: Catalog, options: Options) -> Work:
    async def work(run: Run) -> None:
        def report(result: Result, findings: list[Finding]) -> None:
            # New lists, since request threads may be reading the old ones.
            run.results = [*run.results, result.redacted(run.redactor.for_pages)]
            run.findings = [*run.findings, *findings]
            run.note_change()

        def show_progress(text: str) -> None:
            run.progress = {"message": text}
            run.note_change()

        if run.owner in _fuzzing_callers:
            raise Refused(
                "You have a fuzz run already. Wait for it, or cancel it where you started it."
            )
        if len(_fuzzing_callers) >= MAX_RUNNING:
            raise Refused(f"{MAX_RUNNING} others are fuzzing, which is the limit. Try again soon.")
        _fuzzing_callers.add(run.owner)
        try:
            server = GatewayServer(path, outbound, catalog)
            await Fuzzer(server, options, run.redactor, report, show_progress).run()
        finally:
            _fuzzing_callers.discard(run.owner)

    return work

"""The search cases and ask cases of a stored suite, with the portal's models and records."""

from collections.abc import Sequence
from dataclasses import replace

from gateway.models import Call, own_calls
from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog, Catalogs
from registry.catalog.exposure import Exposed
from registry.directory.live import live
from registry.lib.jsontext import JsonObject
from registry.lib.threads import in_thread
from registry.search.searcher import unlearned_search
from registry.secrets.redaction import Redactor
from testbench.evals.ask_cases import Asker, Model
from testbench.evals.search_cases import run_search_case
from testbench.evals.subjects import Subject
from testbench.evals.toolbox import Writes
from testbench.models import SuiteRun
from testbench.playground import chat_setup
from testbench.recordings.from_records import recorded_result
from testbench.refusals import Refused
from testbench.suites.cases import Case
from testbench.suites.jobs.worker_gateway import WorkerDirectory, WorkerGateway
from testbench.suites.reports import Result
from testbench.suites.running import Send
from testbench.suites.scope import Scope


class Evaluator:
    """Runs such cases. It reads the database up front, since the run's event loop may not."""

    def __init__(self, run: SuiteRun, caller: Caller, directories: WorkerDirectory) -> None:
        self._suite = run.suite
        self._caller = caller
        self._target = run.suite.target
        tested = Catalogs(lambda: directories.current)
        self._catalogs = {"": tested}
        if run.snapshot_id:
            self._catalogs = {"published": Catalogs(lambda: live.current), "held": tested}
        self._search = unlearned_search(self._required(tested.get(caller, self._target)))
        self._models = chat_setup.all_models()
        self._specs = {model.pk: model.spec for model in self._models}
        self._rules = chat_setup.planner_rules()

    async def run(self, gateway: WorkerGateway, case: Case, scope: Scope, send: Send) -> Result:
        subjects = await self._subjects(gateway)
        if case.kind == "search":
            return await run_search_case(case, scope, subjects)
        writes = Writes(self._suite.allows_destructive, self._find_recorded)
        redactor = Redactor(self._caller.secrets)
        asker = Asker(gateway.http, self._models_for, writes, redactor, self._rules)
        return await asker.run(case, scope, subjects)

    async def _subjects(self, gateway: WorkerGateway) -> Sequence[Subject]:
        path = replace(gateway.path, tool_search=self._search)
        subjects = []
        for snapshot, catalogs in self._catalogs.items():
            catalog = self._required(await catalogs.fetch(self._caller, self._target))
            subjects.append(Subject(path, catalog, snapshot))
        return subjects

    def _required(self, catalog: Catalog | None) -> Catalog:
        if catalog is None:
            raise Refused(f"The {self._target.kind} {self._target.name} has gone.")
        return catalog

    def _models_for(self, names: list[str]) -> list[Model]:
        names = names or [str(model) for model in self._models if model.is_default]
        if not names:
            raise Refused("The case names no model, and the portal has no default one.")
        rows = dict.fromkeys(chat_setup.find_model(self._models, name) for name in names)
        return [self._specs[row.pk] if row else None for row in rows]

    async def _find_recorded(self, tool: Exposed, arguments: JsonObject) -> JsonObject | None:
        """A team reads its suites' transcripts, so only calls that are shared with it will do."""
        calls = Call.objects.filter(bundle_id=tool.bundle.id)
        if self._suite.team_id:
            calls = calls.filter(team_id=self._suite.team_id)
        else:
            calls = calls.filter(own_calls(Access(self._caller, live.current)))
        return await in_thread(recorded_result, calls, tool.item.name, arguments)

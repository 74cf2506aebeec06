"""The search cases and ask cases of `suite run`, with no portal."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from portal.cli import inputs, output
from portal.config.embeddings import read_embeddings
from registry.catalog.exposure import Exposed
from registry.lib import addresses
from registry.lib.environment import StartError, read_secret
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.outbound.http import UNRESTRICTED, unrestricted_http
from registry.outbound.stdio_policy import StdioPolicy
from registry.search.model import Model as EmbeddingModel
from registry.search.standalone import StandaloneSearch
from testbench.evals.ask_cases import Asker, Model
from testbench.evals.search_cases import run_search_case
from testbench.evals.subjects import Subject, subject_of_server
from testbench.evals.toolbox import Writes
from testbench.playground.agent.specs import ModelSpec, ProviderSpec
from testbench.playground.agent.vendors import OTHER, VENDORS
from testbench.refusals import Refused
from testbench.suites.cases import Case
from testbench.suites.reports import Result
from testbench.suites.running import Send
from testbench.suites.scope import Scope


@dataclass(frozen=True)
class AskOptions:
    # These models are asked in place of those that the cases name.
    models: Sequence[str] = field(default_factory=list)
    model_url: str = ""
    recording: Path | None = None
    allows_writes: bool = False


class Evaluator:
    """Runs search cases and ask cases. Raises Refused if they cannot run with these options."""

    def __init__(self, cases: list[Case], options: AskOptions, reporter: output.Reporter) -> None:
        self._options = options
        self._reporter = reporter
        self._recording = (
            inputs.read_recording_file(options.recording) if options.recording else None
        )
        self._outbound = Outbound(unrestricted_http(), StdioPolicy("off"))
        self._subject: Subject | None = None
        self._specs: dict[str, ModelSpec] = {}
        asking = [case for case in cases if case.kind == "ask"]
        try:
            choice = read_embeddings(os.environ)
            self._provider = _provider_for(asking, options) if asking else ProviderSpec("", "")
        except StartError as error:
            raise Refused(str(error)) from None
        self._search = StandaloneSearch(
            EmbeddingModel(choice, UNRESTRICTED).loaded if choice else None
        )
        reporter.redactor = reporter.redactor.including(frozenset(self._provider.redactor.secrets))

    async def run(self, case: Case, scope: Scope, send: Send) -> Result:
        if self._subject is None:
            self._subject = await subject_of_server(send, self._search, self._outbound)
        if case.kind == "search":
            return await run_search_case(case, scope, [self._subject])
        asker = Asker(
            self._outbound.http,
            self._models_for,
            Writes(self._options.allows_writes, self._find_recorded),
            self._reporter.redactor,
            on_trial=self._reporter.show_progress,
        )
        return await asker.run(case, scope, [self._subject])

    async def close(self) -> None:
        await self._outbound.http.close()

    def _models_for(self, names: list[str]) -> list[Model]:
        """Find the models. Each spec is reused, since it learns which options its model rejects."""
        chosen = dict.fromkeys(self._options.models or names)
        return [self._specs.setdefault(name, ModelSpec(self._provider, name)) for name in chosen]

    async def _find_recorded(self, tool: Exposed, arguments: JsonObject) -> JsonObject | None:
        call = self._recording and self._recording.find("tools/call", tool.name, arguments)
        return call.get("result") if call else None


def _provider_for(cases: list[Case], options: AskOptions) -> ProviderSpec:
    for case in cases:
        if not (options.models or case.model_names):
            raise Refused(f"The case {case.name} names no model. Give --model NAME.")
    key = read_secret(os.environ, "OPENAI_API_KEY")
    if not (key.isascii() and key.isprintable()):
        raise Refused("OPENAI_API_KEY must be printable ASCII on one line.")
    if not (options.model_url or key):
        raise Refused("An ask case needs --model-url URL, or OpenAI's key in OPENAI_API_KEY.")
    url = options.model_url or VENDORS["openai"].url
    if problem := addresses.url_problem(url):
        raise Refused(f"--model-url: {problem}")
    name = next((name for name, each in VENDORS.items() if each.url == url.rstrip("/")), None)
    host = addresses.origin(url).partition("://")[2]
    return ProviderSpec(name or host, url, key, vendor=VENDORS[name or OTHER])

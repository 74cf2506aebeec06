"""Running an ask case: a model answers in the Playground's loop, and rules judge its calls."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from registry.lib.jsontext import JsonObject, to_text
from registry.outbound.http import Http
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer
from testbench.evals.subjects import Subject
from testbench.evals.toolbox import TrialToolbox, Writes
from testbench.playground.agent.chat import Chat
from testbench.playground.agent.planner import Rule
from testbench.playground.agent.specs import ModelSpec
from testbench.playground.agent.tool_runner import Approval, ToolRunner
from testbench.playground.agent.toolboxes import ResolvedCall
from testbench.playground.agent.turns import Answer, Controls
from testbench.suites.cases import Case
from testbench.suites.operators import has_members
from testbench.suites.reports import Mismatch, Result, Status
from testbench.suites.scope import Scope
from testbench.suites.trials import Line, Series, Trial, TrialStatus, series_of

# After so many failures of a provider in a row, a model's remaining trials are not run.
MAX_PROVIDER_FAILURES = 2
MAX_TRANSCRIPT_LINES = 60

_SERIES_CUT_SHORT = "Its provider kept failing, so the remaining trials were not run."

# None stands for the rule-based planner.
Model = ModelSpec | None


@dataclass(frozen=True)
class _Question:
    """A case, with its variables resolved."""

    message: str
    system_prompt: str
    expected: list[JsonObject]
    forbidden: list[JsonObject]
    trials: int


@dataclass(frozen=True)
class Asker:
    http: Http
    # Gives the models for the names that a case has, which may be none. Raises Refused.
    models_for: Callable[[list[str]], list[Model]]
    writes: Writes
    redactor: Redactor
    rules: Sequence[Rule] = ()
    on_trial: Callable[[str], None] = lambda progress: None

    async def run(self, case: Case, scope: Scope, subjects: Sequence[Subject]) -> Result:
        """Run the case on each subject. Only the last is judged, and the others are shown."""
        question = _Question(
            message=str(scope.resolve(case.body["ask"])),
            system_prompt=str(scope.resolve(case.body.get("system", ""))),
            expected=scope.resolve(case.calls("expected_calls")),
            forbidden=scope.resolve(case.calls("forbidden_calls")),
            trials=case.body.get("trials", 1),
        )
        trials: list[Trial] = []
        for model in self.models_for(list(map(str, scope.resolve(case.model_names)))):
            for subject in subjects:
                trials += await self._series(case, question, model, subject, subjects)
        return _result_of(case, question, subjects[-1], trials)

    async def _series(
        self,
        case: Case,
        question: _Question,
        model: Model,
        subject: Subject,
        subjects: Sequence[Subject],
    ) -> list[Trial]:
        trials: list[Trial] = []
        failures_in_a_row = 0
        while len(trials) < question.trials and failures_in_a_row < MAX_PROVIDER_FAILURES:
            self.on_trial(f"{case.name}: trial {len(trials) + 1} of {question.trials}")
            toolbox = TrialToolbox(subject, subjects, self.writes)
            answer = await self._answer(question, model, toolbox)
            trials.append(_trial_of(question, answer, toolbox.calls, subject.snapshot))
            failures_in_a_row = failures_in_a_row + 1 if answer.error else 0
        return trials

    async def _answer(self, question: _Question, model: Model, toolbox: TrialToolbox) -> Answer:
        peer = Peer(owner=toolbox.catalog.caller.id)
        tools = ToolRunner(toolbox, peer, self.redactor, _approve_all, lambda: None)
        controls = Controls(question.system_prompt)
        chat = await asyncio.to_thread(Chat.create, self.http, tools, [model], self.rules, controls)
        turn = chat.new_turn(question.message)
        await chat.take_turn([], turn)
        return turn.answers[0]


async def _approve_all(model_name: str, call: ResolvedCall) -> Approval:
    """Nobody is asked, since the trial's toolbox decides which calls really run."""
    return "approved"


def _fits(call: ResolvedCall, stated: JsonObject) -> bool:
    has_name = stated["name"] in (call.name, call.exposed_name)
    return has_name and has_members(call.arguments, stated.get("arguments", {}))


def _missed_calls(question: _Question, calls: list[ResolvedCall]) -> Iterator[str]:
    for stated in question.expected:
        if not any(_fits(call, stated) for call in calls):
            yield f"It did not call {_worded(stated)}."


def _forbidden_calls(question: _Question, answer: Answer, calls: list[ResolvedCall]) -> list[str]:
    """Name the forbidden calls that were tried, even if broken arguments kept one from running."""
    attempts = [ResolvedCall(c.exposed_name, c.name, c.arguments, False) for c in answer.calls]
    return [
        f"It called {_worded(stated)}, which is forbidden."
        for stated in question.forbidden
        if any(_fits(call, stated) for call in calls + attempts)
    ]


def _worded(stated: JsonObject) -> str:
    arguments = stated.get("arguments")
    return f"{stated['name']} with {to_text(arguments)}" if arguments else str(stated["name"])


def _trial_of(
    question: _Question, answer: Answer, calls: list[ResolvedCall], snapshot: str
) -> Trial:
    # A model whose provider has failed might yet have made the expected calls.
    missed = [] if answer.error else list(_missed_calls(question, calls))
    reason = " ".join(missed + _forbidden_calls(question, answer, calls))
    status: TrialStatus = "fail" if reason else "pass"
    if answer.error and not reason:
        status, reason = "error", answer.error
    lines = [Line("user", question.message), *_lines_of(answer)]
    if (left_out := len(lines) - MAX_TRANSCRIPT_LINES) > 0:
        lines[MAX_TRANSCRIPT_LINES:] = [Line("notice", f"{left_out} more lines are not kept.")]
    usage = answer.usage
    totals = usage.input_tokens, usage.output_tokens, usage.cost
    return Trial(answer.model, snapshot, status, reason, lines, *totals)


def _lines_of(answer: Answer) -> Iterator[Line]:
    for reply in answer.replies:
        if reply.text:
            yield Line("model", reply.text)
        for call in reply.calls:
            redacted = Redactor().record(call.arguments)
            arguments = to_text(redacted) if redacted else call.arguments_text
            yield Line("call", f"{call.exposed_name} {arguments}")
            yield Line("not run" if call.duration_ms is None else "result", call.for_model)
    yield from (Line("notice", notice) for notice in answer.notices)


def _result_of(case: Case, question: _Question, judged: Subject, trials: list[Trial]) -> Result:
    """Judge the trials. One in which the provider failed counts neither way."""
    min_rate = case.body.get("min_pass_rate", 1)
    all_series = series_of(trials)
    mismatches = []
    undecided = []
    for series in (each for each in all_series if each.snapshot == judged.snapshot):
        if (question.trials - series.count("fail")) / question.trials < min_rate:
            mismatches.append(_mismatch_of(series, min_rate))
        elif series.count("pass") / question.trials < min_rate:
            # A trial with a forbidden call counts as failed, even if its provider then failed too.
            reason = _first_reason(series, "error") or _SERIES_CUT_SHORT
            undecided.append(f"{series.model} was not judged. {reason}")
    names = dict.fromkeys(str(each["name"]) for each in question.expected + question.forbidden)
    lacking = list(filter(None, map(judged.missing_tool_note, names)))
    status: Status = "pass"
    if mismatches or undecided:
        status = "fail"
    elif lacking:
        status = "warn"
    detail = "\n".join([*undecided, *(series.summary for series in all_series), *lacking])
    return Result(case.name, status, detail, mismatches=mismatches, trials=trials)


def _mismatch_of(series: Series, min_rate: float) -> Mismatch:
    failed = f"{series.count('fail')} of {len(series.trials)} failed"
    actual = f"{failed}. {_first_reason(series, 'fail')}"
    return Mismatch(f"The trials of {series.model}", f"at least {min_rate:.0%} to pass", actual)


def _first_reason(series: Series, status: TrialStatus) -> str:
    return next((trial.reason for trial in series.trials if trial.status == status), "")

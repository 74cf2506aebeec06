"""Saving a turn of a conversation as a case: its message, and the calls that a model must make."""

from typing import Any

from django.db import transaction
from django.http import HttpResponse

from gateway.records.bodies import has_gap
from registry.catalog.catalogs import Target
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.newlines import with_unix_newlines
from registry.models import PortalState
from registry.secrets.redaction import Redactor
from testbench.models import Conversation, StoredTurn
from testbench.pages import saving_cases
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import json_object_in, number_or_zero, posted_rows
from testbench.pages.visits import Visit
from testbench.playground import chat_setup
from testbench.playground.agent.context import user_text
from testbench.playground.agent.turns import PLANNER_NAME, Answer, Turn
from testbench.refusals import NotFound, Refused
from testbench.suites.cases import MAX_TRIALS
from testbench.variables import escaped

DEFAULT_TRIALS = 3


@bench_view("GET", role="tester")
def show_form(visit: Visit) -> HttpResponse:
    conversation, turn, answer = _named_answer(visit)
    catalog = visit.require_catalog()
    tools = catalog.tools
    calls = [call for call in answer.calls if call.exposed_name in tools.exposed]
    rows = [
        (call.exposed_name, _without_secrets(call.arguments, catalog.redactor)) for call in calls
    ]
    targets = _targets_with(visit, [call.exposed_name for call in calls])
    message = user_text(turn)
    proposal: dict[str, Any] = {
        "name": f"asks_{saving_cases.name_for(turn.text)}"[:60],
        "message": escaped(message),
        "system": escaped(conversation.controls.system_prompt),
        "rows": list(dict.fromkeys(rows)),
        "models": [PLANNER_NAME, *map(str, chat_setup.all_models())],
        "model": answer.model,
        "trials": 1 if answer.model == PLANNER_NAME else DEFAULT_TRIALS,
        "max_trials": MAX_TRIALS,
        "has_past": _turn_position(visit) > 0,
        **saving_cases.suite_choices(visit, targets),
    }
    return visit.render("playground/save_ask", {"proposal": proposal})


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    name = saving_cases.posted_name(visit)
    if "show" in visit.form:
        return saving_cases.show_case(visit, name, _posted_case(visit, None))
    targets = _targets_with(visit, [row[0] for row in _posted_calls(visit)])
    with transaction.atomic():
        PortalState.lock()
        suite = saving_cases.chosen_suite(visit, targets)
        case = _posted_case(visit, suite.target)
        return saving_cases.show_suite(visit, *saving_cases.add_case(visit, suite, name, case))


def _without_secrets(arguments: JsonObject, redactor: Redactor) -> str:
    """Drop the arguments with secrets. A suite's readers would see them."""
    redacted = redactor.record(arguments).items()
    kept = {name: value for name, value in redacted if not has_gap(jsontext.to_text(value))}
    return jsontext.to_text(escaped(kept))


def _turn_position(visit: Visit) -> int:
    return number_or_zero(visit.query.get("turn"))


def _named_answer(visit: Visit) -> tuple[Conversation, Turn, Answer]:
    rows = StoredTurn.objects.filter(
        conversation__user=visit.user, conversation=number_or_zero(visit.query.get("conversation"))
    )
    if row := rows[_turn_position(visit) :].first():
        turn = row.turn
        for answer in turn.answers:
            if answer.model == visit.query.get("model"):
                return row.conversation, turn, answer
    raise NotFound("That answer is no longer there.")


def _identity_of(visit: Visit, name: str) -> tuple[str, str]:
    """A tool's bundle and its original name, by any name that it has in the conversation."""
    match visit.require_catalog().tools.matches(name):
        case [tool]:
            return tool.bundle.id, tool.item.name
        case []:
            raise Refused(f"There is no tool {name[:200]} here.")
        case several:
            exposed_names = ", ".join(tool.name for tool in several)
            raise Refused(f"Several tools are named {name[:200]}. Use one of: {exposed_names}.")


def _targets_with(visit: Visit, names: list[str]) -> list[str]:
    return saving_cases.targets_with_tools(visit, [_identity_of(visit, name) for name in names])


def _posted_calls(visit: Visit) -> list[tuple[str, ...]]:
    return posted_rows(visit.form, "tool", "arguments", "rule")


def _posted_case(visit: Visit, target: Target | None) -> JsonObject:
    """With no target, the case has the server's own names."""
    form = visit.form
    case: JsonObject = {"ask": with_unix_newlines(form.get("message", "")).strip()}
    if system_prompt := with_unix_newlines(form.get("system", "")).strip():
        case["system"] = system_prompt
    for typed_name, arguments_text, rule in _posted_calls(visit):
        bundle_id, name = _identity_of(visit, typed_name)
        call = {"name": saving_cases.name_at(visit, target, bundle_id, name) if target else name}
        arguments = json_object_in(arguments_text, f"The text of the arguments of {typed_name}")
        key = "forbidden_calls" if rule == "forbidden" else "expected_calls"
        case.setdefault(key, []).append(
            escaped(call) | ({"arguments": arguments} if arguments else {})
        )
    if has_gap(jsontext.to_text(case)):
        raise Refused("A value was redacted in the conversation. Type it again, or take it out.")
    if models := form.getlist("model"):
        case["model"] = models if len(models) > 1 else models[0]
    case["trials"] = number_or_zero(form.get("trials"))
    if (percent := number_or_zero(form.get("pass_rate"))) != 100:
        case["min_pass_rate"] = percent / 100
    return case

"""Starting the app of a tool that a model has called."""

from django.http import HttpResponse

from testbench.pages.apps import start_app
from testbench.pages.decorators import bench_view
from testbench.pages.visits import Visit
from testbench.playground.pages.conversations import named_conversation
from testbench.refusals import NotFound, Refused


@bench_view("POST")
def start_for_call(visit: Visit) -> HttpResponse:
    conversation = named_conversation(visit)
    turns = [row.turn for row in conversation.turns.all()] if conversation else []
    calls = (call for turn in turns for answer in turn.answers for call in answer.calls)
    call = next((call for call in calls if call.record_id == visit.query.get("call")), None)
    if call is None:
        raise NotFound("This call is no longer in the conversation.")
    if not isinstance(call.result, dict):
        raise Refused("Its result was too long to keep. Open it in Tools, and start the app there.")
    # A route's outside server may have listed it under its original name.
    tools = visit.require_catalog().tools.matches(call.exposed_name)
    return start_app(visit, tools[0] if len(tools) == 1 else None, call.arguments, call.result)

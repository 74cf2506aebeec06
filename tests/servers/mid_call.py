"""Handlers for a scripted server that report progress or ask a question during a call."""

import json

from tests.servers.scripted import text
from tests.support.waiting import WAIT_SECONDS

CALL = {"name": "up__echo"}

CAPABLE = {"elicitation": {}, "sampling": {}, "roots": {}}


def progress(call, **params):
    return {
        "method": "notifications/progress",
        "params": {"progressToken": call.meta["progressToken"], **params},
    }


def asking(server, method):
    """A tool that asks in the server's own era, and returns what it was told."""

    def ask_live(call):
        yield {"id": "q", "method": method, "params": {"invented": 1}}
        answer = server.answers.get(timeout=WAIT_SECONDS)
        return text(json.dumps(answer.get("result", answer.get("error"))))

    def ask_by_result(call):
        if call.params.get("requestState") == "inner state":
            return text(json.dumps(call.params["inputResponses"]["q"]))
        question = {"method": method, "params": {"invented": 1}}
        return {
            "resultType": "input_required",
            "inputRequests": {"q": question},
            "requestState": "inner state",
        }

    server.on_call(ask_live if server.eras == ("legacy",) else ask_by_result)


def retry_of(asked, answer):
    [key] = asked["inputRequests"]
    return CALL | {"inputResponses": {key: answer}, "requestState": asked["requestState"]}

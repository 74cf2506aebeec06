"""Ways to spoil a sound server's tasks or its app, each with the rule that it then breaks."""

from itertools import cycle

from tests.servers.apps import ui
from tests.servers.scripted import Failure, text


def refusing(code):
    def refuse(call):
        raise Failure(code, "No")

    return refuse


def changing(method, change):
    """Change what a method answers for a task that exists."""

    def spoil(server):
        sound = server.handlers[method]
        server.handlers[method] = lambda call: change(sound(call))

    return spoil


def without(member):
    return changing("tasks/get", lambda task: {k: v for k, v in task.items() if k != member})


def for_unknown_tasks(method, handler):
    def spoil(server):
        sound = server.handlers[method]
        server.handlers[method] = lambda call: (
            sound
            if call.params["taskId"] in server.tasks or not is_declared(server, call)
            else handler
        )(call)

    return spoil


def is_declared(server, call):
    return not server.is_modern or server.declares(call)


def for_own_tasks(method, handler):
    def spoil(server):
        sound = server.handlers[method]
        server.handlers[method] = lambda call: (
            handler if call.params["taskId"] in server.tasks else sound
        )(call)

    return spoil


def wavering(server):
    statuses = cycle(["completed", "working"])
    changing("tasks/get", lambda task: task | {"status": next(statuses)})(server)


def serving_anyone(server):
    server.declares = lambda call: True


TASK_FAULTS = [
    *(("task-shape", "legacy", without(member)) for member in ("status", "createdAt", "ttl")),
    *(("task-shape", "modern", without(member)) for member in ("result", "ttlMs")),
    ("task-kept", "modern", for_own_tasks("tasks/get", refusing(-32602))),
    ("task-status", "modern", wavering),
    ("task-status", "legacy", for_own_tasks("tasks/cancel", lambda call: {})),
    ("task-related", "legacy", for_own_tasks("tasks/result", lambda call: text("done"))),
    ("task-unknown", "legacy", for_unknown_tasks("tasks/result", refusing(-32603))),
    ("task-unknown", "modern", for_unknown_tasks("tasks/get", refusing(-32603))),
    ("task-unknown-change", "modern", for_unknown_tasks("tasks/cancel", lambda call: {})),
    ("task-capability", "modern", serving_anyone),
]

APP_FAULTS = [
    (
        "app-resource",
        lambda server, page: server.lists["tools"][0].update(ui(resourceUri="ui://x")),
    ),
    ("app-resource", lambda server, page: server.lists["tools"][0].update(ui(resourceUri=7))),
    ("app-type", lambda server, page: page.update(mimeType="text/html")),
    ("app-type", lambda server, page: page.pop("text")),
]

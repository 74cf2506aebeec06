"""A task's ID, which is a sealed ticket, and finding it in a client's message."""

import time
from typing import NamedTuple

from cryptography.fernet import MultiFernet

from gateway.endpoint.messages import Message
from gateway.endpoint.sealing import seal, unseal
from registry.catalog.catalogs import Catalog
from registry.lib import limits
from registry.protocol import as_list, as_object

# A question to a legacy client has the ID "task:TASK_ID:KEY", so that any replica can place its
# answer. A ticket has no colon.
_QUESTION_PREFIX = "task:"


class Ticket(NamedTuple):
    """All that another process needs to go on with a task."""

    call_id: str
    # The process that has the task, and its replica's name if there are several.
    process: str
    replica: str
    started_at: float
    kept_until: float
    # Both are empty if the call never got as far as a tool.
    bundle_id: str
    tool_name: str
    # As the source has worded it. Empty if the upstream has no task yet, or keeps it in a session.
    resumption: str


class Tickets:
    """A ticket opens only for the caller that got it, and only at the same URL."""

    def __init__(self, cipher: MultiFernet) -> None:
        self._cipher = cipher

    def seal(self, ticket: Ticket, catalog: Catalog) -> str:
        return seal(self._cipher, _binding(catalog), list(ticket))

    def open(self, task_id: object, catalog: Catalog) -> Ticket | None:
        content = unseal(self._cipher, _binding(catalog), task_id)
        if content is None:
            return None
        ticket = Ticket(*content)
        return ticket if time.time() < ticket.started_at + limits.MAX_TASK_AGE_SECONDS else None


def _binding(catalog: Catalog) -> list[object]:
    return ["task", catalog.caller.id, catalog.target.path]


def question_id(task_id: str, key: object) -> str:
    return f"{_QUESTION_PREFIX}{task_id}:{key}"


def answered_in(message: Message) -> tuple[str, str] | None:
    """The task's ID and the question's key, if the message answers a task's question."""
    if message.method or not str(message.id).startswith(_QUESTION_PREFIX):
        return None
    task_id, _, key = str(message.id).removeprefix(_QUESTION_PREFIX).partition(":")
    return task_id, key


def task_id_in(message: Message) -> object:
    """The task that a message is about, if any. Of several that it listens for, the first."""
    if message.method is None:
        answered = answered_in(message)
        return answered[0] if answered else None
    if message.method == "subscriptions/listen":
        task_ids = as_list(as_object(message.params.get("notifications")).get("taskIds"))
        return next(iter(task_ids), None)
    return message.params.get("taskId") if message.method.startswith("tasks/") else None

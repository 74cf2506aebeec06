"""The vocabulary of tasks, in both forms: revision 2025-11-25's, and the modern extension."""

from typing import Any, NamedTuple

from mcp_types import MISSING_REQUIRED_CLIENT_CAPABILITY

from registry.lib.jsontext import JsonObject
from registry.protocol import Era, RpcError, as_object

# The only legacy revision that has tasks.
LEGACY_REVISION = "2025-11-25"
EXTENSION = "io.modelcontextprotocol/tasks"
# The member of _meta by which a legacy message names its task.
RELATED_KEY = "io.modelcontextprotocol/related-task"

GET = "tasks/get"
CANCEL = "tasks/cancel"
RESULT = "tasks/result"
UPDATE = "tasks/update"
METHODS: dict[Era, tuple[str, ...]] = {
    "legacy": (GET, CANCEL, RESULT),
    "modern": (GET, CANCEL, UPDATE),
}
NOTICES: dict[Era, str] = {"legacy": "notifications/tasks/status", "modern": "notifications/tasks"}
# The members for how long a task is kept, and for how often to ask. Both are in milliseconds.
TIME_MEMBERS: dict[Era, tuple[str, str]] = {
    "legacy": ("ttl", "pollInterval"),
    "modern": ("ttlMs", "pollIntervalMs"),
}

FINAL_STATUSES = ("completed", "failed", "cancelled")
STATUSES = ("working", "input_required", *FINAL_STATUSES)

DEFAULT_POLL_SECONDS = 1
MIN_POLL_SECONDS = 0.1
MAX_POLL_SECONDS = 60


class TaskState(NamedTuple):
    """What a server says of one of its tasks."""

    id: str
    status: str
    message: str = ""
    # From the task's start. None if the server keeps it for ever, or does not say.
    ttl_seconds: float | None = None
    poll_seconds: float = DEFAULT_POLL_SECONDS

    @property
    def has_ended(self) -> bool:
        return self.status in FINAL_STATUSES


def read_state(stated: JsonObject, era: Era) -> TaskState | None:
    """Read a server's task. Returns None if it has no ID, or a status that MCP does not define."""
    task_id = stated.get("taskId")
    message = stated.get("statusMessage")
    if not (task_id and isinstance(task_id, str) and stated.get("status") in STATUSES):
        return None
    ttl_seconds, poll_seconds = (seconds_of(stated.get(name)) for name in TIME_MEMBERS[era])
    return TaskState(
        task_id,
        stated["status"],
        message if isinstance(message, str) else "",
        ttl_seconds,
        min(max(poll_seconds or DEFAULT_POLL_SECONDS, MIN_POLL_SECONDS), MAX_POLL_SECONDS),
    )


def seconds_of(milliseconds: Any) -> float | None:
    """Convert a positive number, up to about 30 years. Returns None for anything else."""
    if type(milliseconds) in (int, float) and milliseconds > 0:
        return float(min(milliseconds, 10**12) / 1000)
    return None


def created_in(result: JsonObject, era: Era) -> JsonObject | None:
    """Find the task with which a server has answered a call. None for an ordinary result."""
    if era == "modern":
        return result if result.get("resultType") == "task" else None
    task = result.get("task")
    return task if isinstance(task, dict) and "taskId" in task else None


def support_of(tool: JsonObject) -> str | None:
    """Returns "optional" or "required", or None if the definition does not speak of a task."""
    support = as_object(tool.get("execution")).get("taskSupport")
    return str(support) if support in ("optional", "required") else None


def has_extension(capabilities: JsonObject) -> bool:
    return EXTENSION in as_object(capabilities.get("extensions"))


def with_extension(capabilities: JsonObject) -> JsonObject:
    extensions = as_object(capabilities.get("extensions"))
    return capabilities | {"extensions": extensions | {EXTENSION: {}}}


def is_declared(server_capabilities: JsonObject, era: Era) -> bool:
    """Whether a server says that it has tasks in that era's form."""
    if era == "modern":
        return has_extension(server_capabilities)
    return server_capabilities.get("tasks") is not None


def extension_required() -> RpcError:
    message = f"This needs the client capability {EXTENSION}"
    data = {"requiredCapabilities": with_extension({})}
    return RpcError(MISSING_REQUIRED_CLIENT_CAPABILITY, message, data)


def requires_extension(error: JsonObject) -> bool:
    """Whether a server has turned a call away since it can run only as a task."""
    required = as_object(as_object(error.get("data")).get("requiredCapabilities"))
    return error.get("code") == MISSING_REQUIRED_CLIENT_CAPABILITY and has_extension(required)


def related_id(holder: JsonObject) -> Any:
    """Get the ID of the task that params or a result name in their _meta, if any."""
    return as_object(as_object(holder.get("_meta")).get(RELATED_KEY)).get("taskId")


def related_to(task_id: str, holder: JsonObject) -> JsonObject:
    meta = as_object(holder.get("_meta")) | {RELATED_KEY: {"taskId": task_id}}
    return holder | {"_meta": meta}


def unrelated(holder: JsonObject) -> JsonObject:
    """Remove the task from _meta, since its ID differs on the two sides of the gateway."""
    if RELATED_KEY not in as_object(holder.get("_meta")):
        return holder
    rest = dict(holder)
    meta = {key: value for key, value in rest.pop("_meta").items() if key != RELATED_KEY}
    if meta:
        rest["_meta"] = meta
    return rest

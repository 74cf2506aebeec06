"""The tasks that have ended, kept in memory until they expire or their room is needed."""

import time
from collections import Counter

from gateway.endpoint.tasks.hosted import HostedTask
from registry.lib import limits
from registry.lib.large_json.sizes import estimated_bytes
from registry.protocol import RpcError

MAX_BYTES = 128 * limits.MIB
# Roughly what a task takes beside its arguments and its reply.
BYTES_PER_TASK = 8 * 1024


class EndedTasks:
    """At the limit, the oldest task of the caller who has the most is dropped."""

    def __init__(self) -> None:
        # By caller and call, oldest first. Each has its size.
        self._tasks: dict[str, dict[str, tuple[HostedTask, int]]] = {}
        self._bytes_by_caller = Counter[str]()
        self._bytes = 0

    def find(self, caller_id: str, call_id: str) -> HostedTask | None:
        found = self._tasks.get(caller_id, {}).get(call_id)
        return found[0] if found else None

    def add(self, caller_id: str, call_id: str, task: HostedTask) -> None:
        reply = task.reply
        arguments = task.client.record and task.client.record.arguments
        bodies = [arguments, reply.error if isinstance(reply, RpcError) else reply]
        size = BYTES_PER_TASK + estimated_bytes(bodies)
        self._tasks.setdefault(caller_id, {})[call_id] = task, size
        self._bytes_by_caller[caller_id] += size
        self._bytes += size
        while self._bytes > MAX_BYTES:
            [(largest, _)] = self._bytes_by_caller.most_common(1)
            self._drop(largest, next(iter(self._tasks[largest])))

    def drop_expired(self) -> None:
        now = time.time()
        for caller_id, own in list(self._tasks.items()):
            for call_id, (task, _) in list(own.items()):
                if task.expires_at <= now:
                    self._drop(caller_id, call_id)

    def _drop(self, caller_id: str, call_id: str) -> None:
        _, size = self._tasks[caller_id].pop(call_id)
        self._bytes_by_caller[caller_id] -= size
        self._bytes -= size
        if not self._tasks[caller_id]:
            del self._tasks[caller_id]
            del self._bytes_by_caller[caller_id]

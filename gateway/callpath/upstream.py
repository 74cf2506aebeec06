"""One bundle as this process calls it: behind its breaker, concurrency limit and time-out."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from gateway.callpath.circuit_breaker import WHOLE_BUNDLE, CircuitBreaker, Scope
from gateway.callpath.records import CallRecord
from gateway.callpath.timeout import CallTimeout
from registry.directory.published import PublishedBundle
from registry.events.live_log import Level, log
from registry.lib.jsontext import JsonObject
from registry.masking.mask import Mask
from registry.masking.stored import with_masks
from registry.protocol import Era, RpcError
from registry.protocol.failures import Overloaded, UpstreamFailure
from registry.protocol.tasks import TaskState
from registry.sources.base import Item, Peer, Source, SourceObserver
from registry.sources.spec import BundleSpec

Opener = Callable[[BundleSpec, SourceObserver], Source]


@dataclass(frozen=True)
class Alerts:
    """What the owner of the call path may want to act on. Each takes a bundle ID."""

    lists_changed: Callable[[str], None] = lambda bundle_id: None
    health_changed: Callable[[str], None] = lambda bundle_id: None


class Upstream(SourceObserver):
    def __init__(self, bundle: PublishedBundle, open_source: Opener, alerts: Alerts) -> None:
        self.bundle = bundle
        self.source = open_source(bundle.spec, self)
        self.breaker = CircuitBreaker(has_one_server=bundle.spec.kind == "mcp")
        self.calls = 0
        self._alerts = alerts
        # The masks of the last call that had any, since a warning may quote a process's output.
        self._masks: tuple[Mask, ...] = ()
        limit = bundle.spec.max_concurrency
        self._slots = asyncio.Semaphore(limit) if limit else None

    async def request(
        self,
        method: str,
        params: JsonObject,
        peer: Peer,
        item: Item | None,
        record: CallRecord | None = None,
    ) -> JsonObject:
        caller_id = record.caller.id if record else None
        breaker = self.breaker
        if breaker.circuits:
            breaker.admit(_scope_of(method, item, caller_id))
        count_at_start = breaker.failure_count
        if self._slots:
            await self._wait_for_slot(self._slots)
        seconds = self.bundle.spec.timeout
        if item and item.timeout:
            seconds = min(seconds, item.timeout)
        timeout = CallTimeout(seconds)
        if record:
            record.was_sent = True
            self._masks = record.masks or self._masks
        try:
            with timeout:
                result = await self.source.request(method, params, self._timed(peer, timeout), item)
        except RpcError:
            # An error is an answer, so the upstream works.
            self._record_success(_scope_of(method, item, caller_id))
            raise
        except UpstreamFailure as failure:
            # A task's failure does not count, since the upstream answered the call that started it.
            if not timeout.is_lifted:
                self._record_failure(_scope_of(method, item, caller_id), failure, count_at_start)
            raise
        finally:
            if self._slots and not timeout.is_lifted:
                self._slots.release()
        if breaker.circuits:
            self._record_success(_scope_of(method, item, caller_id))
        return result

    def expects_announcements(self) -> bool:
        return self.bundle.announces_changes

    def has_apps(self) -> bool:
        return bool(self.bundle.app_uris)

    def task_eras(self, tool: Item) -> tuple[Era, ...]:
        return self.bundle.task_eras if tool.name in self.bundle.task_tools else ()

    def lists_changed(self) -> None:
        self._alerts.lists_changed(self.bundle.id)

    def warn(self, message: str) -> None:
        if log.once_a_minute((self.bundle.id, message)):
            message = with_masks(self.bundle.spec.redactor, self._masks).text(message)
            message = f"Bundle '{self.bundle.id}': {message}"
            log.write("WARN", "upstream", message, bundle_id=self.bundle.id)

    def _timed(self, peer: Peer, timeout: CallTimeout) -> Peer:
        """The peer, changed so that progress restarts the time-out and a question pauses it.

        A call that becomes a task leaves both the time-out and the concurrency limit behind.
        """

        def notify(method: str, params: JsonObject) -> None:
            if method == "notifications/progress":
                timeout.restart()
            peer.notify(method, params)

        def on_task(state: TaskState) -> None:
            if self._slots and not timeout.is_lifted:
                self._slots.release()
            timeout.lift()
            peer.on_task(state)

        return peer._replace(notify=notify, waiting=timeout.paused, on_task=on_task)

    async def _wait_for_slot(self, slots: asyncio.Semaphore) -> None:
        spec = self.bundle.spec
        try:
            async with asyncio.timeout(spec.timeout):
                await slots.acquire()
        except TimeoutError:
            raise Overloaded(
                f"it was at its concurrency limit of {spec.max_concurrency} calls for "
                f"{spec.timeout:g} s, so this call was not sent"
            ) from None

    def _record_success(self, call: Scope) -> None:
        if closed := self.breaker.record_success(call):
            self._report(closed[-1], "INFO", "answers calls again")

    def _record_failure(self, call: Scope, failure: UpstreamFailure, count_at_start: int) -> None:
        if opened := self.breaker.record_failure(call, failure, count_at_start):
            widest = opened[-1]
            level: Level = "WARN" if widest.caller_id else "ERROR"
            self._report(
                widest, level, "keeps failing, so calls to it fail at once and are not sent"
            )

    def _report(self, scope: Scope, level: Level, state: str) -> None:
        """Log that a circuit has opened or closed. One for all callers starts a health check."""
        bundle_id = self.bundle.id
        message = f"Bundle '{bundle_id}' {state}"
        if scope != WHOLE_BUNDLE:
            whom = f"the caller {scope.caller_id}" if scope.caller_id else "everyone"
            message += f" (only {scope.tool}, for {whom})"
        log.write(
            level, "health", f"{message}.", bundle_id=bundle_id, caller_id=scope.caller_id or ""
        )
        if scope.caller_id is None:
            self._alerts.health_changed(bundle_id)


def _scope_of(method: str, item: Item | None, caller_id: str | None) -> Scope:
    return Scope(item.name if item else method, caller_id)

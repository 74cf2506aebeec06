"""One bundle as this process calls it: behind its breaker, concurrency limit and time-out."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from gateway.callpath.circuit_breaker import CircuitBreaker
from gateway.callpath.timeout import CallTimeout
from registry.directory.published import PublishedBundle
from registry.events.live_log import Level, log
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError
from registry.protocol.failures import Overloaded, UpstreamFailure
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
        self.breaker = CircuitBreaker()
        self.calls = 0
        self._alerts = alerts
        limit = bundle.spec.max_concurrency
        self._slots = asyncio.Semaphore(limit) if limit else None

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None
    ) -> JsonObject:
        ticket = self.breaker.admit()
        if self._slots:
            await self._wait_for_slot(self._slots)
        seconds = self.bundle.spec.timeout
        if item and item.timeout:
            seconds = min(seconds, item.timeout)
        timeout = CallTimeout(seconds)
        try:
            with timeout:
                result = await self.source.request(method, params, _restarting(peer, timeout), item)
        except RpcError:
            self._update_breaker(None, ticket)
            raise
        except UpstreamFailure as failure:
            self._update_breaker(failure, ticket)
            raise
        finally:
            if self._slots:
                self._slots.release()
        self._update_breaker(None, ticket)
        return result

    def expects_announcements(self) -> bool:
        return self.bundle.announces_changes

    def lists_changed(self) -> None:
        self._alerts.lists_changed(self.bundle.id)

    def warn(self, message: str) -> None:
        if log.once_a_minute((self.bundle.id, message)):
            message = f"Bundle '{self.bundle.id}': {message}"
            redactor = self.bundle.spec.redactor
            log.write("WARN", "upstream", message, bundle_id=self.bundle.id, redactor=redactor)

    async def _wait_for_slot(self, slots: asyncio.Semaphore) -> None:
        spec = self.bundle.spec
        try:
            async with asyncio.timeout(spec.timeout):
                await slots.acquire()
        except TimeoutError:
            raise Overloaded(
                f"its concurrency limit of {spec.max_concurrency} calls stayed reached for "
                f"{spec.timeout:g} s, so this call was not sent"
            ) from None

    def _update_breaker(self, failure: UpstreamFailure | None, ticket: int) -> None:
        was_open = self.breaker.is_open
        if failure:
            self.breaker.record_failure(failure, ticket)
        else:
            self.breaker.record_success()
        if was_open != self.breaker.is_open:
            level: Level = "INFO" if was_open else "ERROR"
            state = "answers calls again" if was_open else "keeps failing, so calls to it fail fast"
            log.write(
                level, "health", f"Bundle '{self.bundle.id}' {state}.", bundle_id=self.bundle.id
            )
            self._alerts.health_changed(self.bundle.id)


def _restarting(peer: Peer, timeout: CallTimeout) -> Peer:
    """The peer, changed so that progress restarts the time-out and a question pauses it."""

    def notify(method: str, params: JsonObject) -> None:
        if method == "notifications/progress":
            timeout.restart()
        peer.notify(method, params)

    return peer._replace(notify=notify, waiting=timeout.paused)

"""The sessions of legacy clients. Each belongs to one caller at one URL."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gateway.endpoint.visitors import Visitor
from registry.catalog import Catalog
from registry.protocol import RequestId

IDLE_SECONDS = 4 * 3600
# Clients seldom end their sessions. Past this, a caller's least recently used one goes.
MOST_PER_CALLER = 2000


@dataclass(eq=False)
class Session:
    caller_id: str
    visitor: Visitor
    revision: str
    id: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    last_used: float = field(default_factory=time.monotonic)
    requests: dict[RequestId, asyncio.Task[Any]] = field(default_factory=dict)

    @property
    def owner(self) -> str:
        return f"{self.caller_id}/{self.id}"


class Sessions:
    def __init__(self, on_end: Callable[[Session], None]) -> None:
        self._on_end = on_end
        # By caller, least recently used first.
        self._open: dict[str, dict[str, Session]] = {}

    def all(self) -> list[Session]:
        return [session for own in self._open.values() for session in own.values()]

    def add(self, session: Session) -> None:
        own = self._open.setdefault(session.caller_id, {})
        own[session.id] = session
        if len(own) > MOST_PER_CALLER:
            self.end(next(iter(own.values())))

    def find(self, session_id: str, catalog: Catalog) -> Session | None:
        own = self._open.get(catalog.caller.id, {})
        session = own.get(session_id)
        if session is None or session.visitor.target != catalog.target:
            return None
        own[session_id] = own.pop(session_id)
        session.last_used = time.monotonic()
        return session

    def end(self, session: Session) -> None:
        own = self._open.get(session.caller_id, {})
        if own.pop(session.id, None):
            for request in session.requests.values():
                request.cancel()
            self._on_end(session)
        if not own:
            self._open.pop(session.caller_id, None)

    def end_idle(self) -> None:
        for session in self.all():
            if not session.requests and time.monotonic() - session.last_used > IDLE_SECONDS:
                self.end(session)

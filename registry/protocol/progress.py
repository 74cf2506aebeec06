"""Progress that the portal reports itself while a call waits, so that no client gives up."""

import asyncio
from collections.abc import Callable

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object

PROGRESS = "notifications/progress"
PAUSE_SECONDS = 2


class OwnProgress:
    """Sends the portal's own progress for one call, and relays the server's.

    MCP requires progress to rise, so the server's figures are shifted past those that the portal
    has sent.
    """

    def __init__(self, notify: Callable[[str, JsonObject], None], params: JsonObject) -> None:
        """`params` are those of the call. Nothing is sent if they have no progress token."""
        self._notify = notify
        self._token = as_object(params.get("_meta")).get("progressToken")
        self._message = ""
        self._sent_count = 0
        self._latest: float = 0

    def tell(self, message: str) -> None:
        self._message = message
        if self._token is not None:
            self._sent_count += 1
            self._latest += 1
            params = {"progressToken": self._token, "progress": self._latest, "message": message}
            self._notify(PROGRESS, params)

    async def keep_telling(self) -> None:
        """Repeat the last message, until this is cancelled."""
        while self._token is not None:
            await asyncio.sleep(PAUSE_SECONDS)
            self.tell(self._message)

    def relay(self, method: str, params: JsonObject) -> None:
        """Pass on a notification of the server's."""
        if method == PROGRESS:
            # One more than the portal's own count, since a server may start at 0.
            shift = self._sent_count + 1 if self._sent_count else 0
            names = [name for name in ("progress", "total") if _is_number(params.get(name))]
            params = params | {name: params[name] + shift for name in names}
            if "progress" in names:
                self._latest = params["progress"]
            if isinstance(params.get("message"), str):
                self._message = params["message"]
        self._notify(method, params)


def _is_number(value: object) -> bool:
    return type(value) in (int, float)

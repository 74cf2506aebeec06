"""The requests of OAuth discovery, which carry no credentials.

The server under test names most of their URLs, so nothing is quoted from an answer that is not the
document that was asked for.
"""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from yarl import URL

from registry import protocol
from registry.lib import addresses, jsontext
from registry.lib.jsontext import JsonObject
from registry.outbound.bodies import read_body
from registry.outbound.challenges import challenge_in
from registry.protocol.failures import UpstreamFailure, as_sentence
from registry.transports.endpoints import EVENT_STREAM, JSON, RemoteEndpoint, media_type_of
from registry.transports.streamable_http import POST_HEADERS
from testbench.raw_client.client import quoted
from testbench.raw_client.violations import Violation


@dataclass(frozen=True)
class Answer:
    url: str
    status: int
    media_type: str
    challenge: str
    # Empty unless the body is a JSON object that was asked for.
    document: JsonObject = field(default_factory=dict)


def shown(url: str) -> str:
    """Quote a URL for a report, without the values of its query."""
    return quoted(url if addresses.url_problem(url) else addresses.masked(url))


class Fetcher:
    def __init__(self, endpoint: RemoteEndpoint, seconds: float) -> None:
        self.server_url = str(URL(endpoint.url).with_user(None).with_fragment(None))
        self._http = endpoint.http.without_account()
        self._seconds = seconds

    async def ask_without_token(self) -> Answer:
        request = jsontext.encode(protocol.request(1, "tools/list", {}))
        answer = await self._send("POST", self.server_url, dict(POST_HEADERS), request)
        if answer.status in (404, 405):
            # HTTP+SSE begins with a GET.
            return await self._send("GET", self.server_url, {"accept": EVENT_STREAM})
        return answer

    async def find(
        self, urls: Iterable[str], markers: Collection[str]
    ) -> tuple[Answer | None, list[str]]:
        """Get the first document that has one of these members, and say what the others gave."""
        misses: list[str] = []
        for url in dict.fromkeys(urls):
            answer = await self._send("GET", url, {"accept": JSON}, reads_body=True)
            if any(marker in answer.document for marker in markers):
                return answer, misses
            content = ", but not with that document" if answer.status == 200 else ""
            misses.append(f"{shown(url)} answered HTTP {answer.status}{content}.")
        return None, misses

    def is_secure(self, url: str) -> bool:
        """Plain HTTP is in order only on loopback, and only for a server that is there itself."""
        if URL(url).scheme == "https":
            return True
        return _is_loopback(url) and _is_loopback(self.server_url)

    def may_follow(self, url: str) -> bool:
        return self.is_secure(url) or addresses.origin(url) == addresses.origin(self.server_url)

    async def _send(
        self,
        method: str,
        url: str,
        headers: dict[str, str],
        body: bytes | None = None,
        *,
        reads_body: bool = False,
    ) -> Answer:
        document = {}
        try:
            async with (
                asyncio.timeout(self._seconds),
                self._http.request(method, url, headers, body) as response,
            ):
                media_type = media_type_of(response)
                if reads_body and response.status == 200 and media_type != EVENT_STREAM:
                    with suppress(jsontext.InvalidJson):
                        document = protocol.as_object(jsontext.parse(await read_body(response)))
                return Answer(url, response.status, media_type, challenge_in(response), document)
        except TimeoutError:
            cause = f"No answer came within {self._seconds:g} s."
        except UpstreamFailure as failure:
            cause = as_sentence(failure)
        raise Violation("oauth-unreachable", f"{shown(url)} could not be read. {cause}")


def _is_loopback(url: str) -> bool:
    return addresses.is_private_channel(str(URL(url).with_scheme("http")))

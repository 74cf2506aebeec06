"""Serving a client of one era from a server of the other."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.protocol import Era, RpcError, as_object
from registry.protocol.failures import InvalidReply
from registry.sources.base import Peer

Send = Callable[[JsonObject], Awaitable[JsonObject]]

MAX_ROUNDS = 100
# A server that wants a retry but asks no question is only busy, so the retry waits this long.
RETRY_SECONDS = 0.25

_RETRY_PARAMS = ("inputResponses", "requestState")


def across_eras(
    send: Send, method: str, params: JsonObject, peer: Peer, server_era: Era
) -> Awaitable[JsonObject]:
    """Make a request with `send`, translating if the client and the server differ in era."""
    if peer.era == server_era and not peer.is_asked_live:
        return send(params)
    return _bridge(send, method, params, peer, server_era)


async def _bridge(
    send: Send, method: str, params: JsonObject, peer: Peer, server_era: Era
) -> JsonObject:
    if peer.era != server_era:
        params = {name: value for name, value in params.items() if name not in _RETRY_PARAMS}
    try:
        if server_era == "modern":
            return await _ask_live(send, params, peer)
        return await send(params)
    except RpcError as error:
        if method == "resources/read" and error.code == protocol.not_found_code(server_era):
            code = protocol.not_found_code(peer.era)
            raise RpcError.relayed(error.error | {"code": code}) from None
        raise


async def _ask_live(send: Send, params: JsonObject, peer: Peer) -> JsonObject:
    """Turn each input_required result into live requests, and retry with their answers."""
    retry: JsonObject = {}
    for _ in range(MAX_ROUNDS):
        result = await send(params | retry)
        params = {name: value for name, value in params.items() if name not in _RETRY_PARAMS}
        if result.get("resultType") != "input_required":
            return result
        retry = {"requestState": result["requestState"]} if "requestState" in result else {}
        if questions := as_object(result.get("inputRequests")):
            with peer.waiting():
                retry["inputResponses"] = {
                    key: await ask_question(as_object(question), peer)
                    for key, question in questions.items()
                }
        elif retry:
            await asyncio.sleep(RETRY_SECONDS)
        else:
            raise InvalidReply("it asked for input without saying which")
    raise InvalidReply(f"it still asked for input after {MAX_ROUNDS} rounds")


async def ask_question(question: JsonObject, peer: Peer) -> JsonObject:
    """Put one of a modern server's input requests to the client."""
    method = question.get("method")
    params = as_object(question.get("params"))
    if not isinstance(method, str):
        raise InvalidReply("it asked a question that has no method")
    if params.get("mode") == "url" and peer.era == "legacy":
        # The legacy era requires an ID.
        params = {"elicitationId": secrets.token_hex(8), **params}
    return await peer.ask(method, params)

"""The requestState that a modern client carries between the rounds of one call."""

import hashlib
import time

from cryptography.fernet import MultiFernet
from mcp_types import INVALID_PARAMS

from gateway.endpoint.messages import Message
from gateway.endpoint.sealing import seal, unseal
from gateway.replicas.forwarding import Replicas
from registry.catalog.catalogs import Catalog
from registry.lib import jsontext, limits
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError

# As long as a call may wait for its user's answer.
LIFE_SECONDS = limits.MAX_CALL_SECONDS


class RequestStates:
    """Encrypts each state, so that it opens only for a while, and only for the same request.

    That is the same caller, URL, method, name and arguments.
    """

    def __init__(self, cipher: MultiFernet, replicas: Replicas) -> None:
        self._cipher = cipher
        self._replicas = replicas

    def seal(self, content: JsonObject, catalog: Catalog, message: Message) -> str:
        # An upstream's own state needs the replica too: it may belong to a process that runs here.
        content = content | {"replica": self._replicas.own_name}
        return seal(self._cipher, _binding(catalog, message), content)

    def open(self, state: object, catalog: Catalog, message: Message) -> JsonObject:
        content = unseal(self._cipher, _binding(catalog, message), state)
        if content is None:
            cause = "it was not issued for this request"
        elif time.time() - self._cipher.extract_timestamp(str(state)) > LIFE_SECONDS:
            cause = "it has expired, so call again"
        else:
            return dict(content)
        raise RpcError(INVALID_PARAMS, f"Invalid requestState: {cause}")


def _binding(catalog: Catalog, message: Message) -> list[object]:
    name = message.params.get("name", message.params.get("uri"))
    arguments = jsontext.canonical(message.params.get("arguments") or {})
    digest = hashlib.sha256(arguments.encode()).hexdigest()
    return [catalog.caller.id, catalog.target.path, message.method, name, digest]

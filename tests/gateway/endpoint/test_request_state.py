"""The life of a requestState."""

from types import SimpleNamespace

import pytest
from cryptography.fernet import Fernet, MultiFernet

from gateway.endpoint.messages import read_message
from gateway.endpoint.modern.request_state import LIFE_SECONDS, RequestStates
from registry.access.callers import Caller
from registry.catalog.catalogs import Target, build_catalog
from registry.directory.published import Directory
from registry.protocol import RpcError


def test_a_state_expires():
    cipher = MultiFernet([Fernet(Fernet.generate_key())])
    states = RequestStates(cipher, SimpleNamespace(own_name=""))
    catalog = build_catalog(Directory(), Caller("key:1", "k"), Target())
    message = read_message({"jsonrpc": "2.0", "id": 1, "method": "tools/call"})
    state = states.seal({"upstream": "s"}, catalog, message)

    def issued_earlier(seconds):
        issued_at = cipher.extract_timestamp(state) - seconds
        return cipher.encrypt_at_time(cipher.decrypt(state), issued_at).decode()

    assert states.open(issued_earlier(LIFE_SECONDS // 2), catalog, message)["upstream"] == "s"
    with pytest.raises(RpcError, match="it has expired"):
        states.open(issued_earlier(LIFE_SECONDS + 1), catalog, message)

"""Finding out what is at a URL."""

import asyncio

import pytest

from registry.sources.spec import BundleSpec
from registry.sync.detection import WantsCredential, detect
from tests.servers.web import Reply


@pytest.mark.once
def test_a_server_that_guards_only_its_tools_is_known_to_want_a_credential(database, upstream):
    upstream.handlers["tools/list"] = lambda call: Reply(b"", 401)
    with pytest.raises(WantsCredential) as raised:
        asyncio.run(detect(BundleSpec("new", "mcp", upstream.url)))
    assert "at tools/list, page 1, it answered HTTP 401" in str(raised.value.refusal)

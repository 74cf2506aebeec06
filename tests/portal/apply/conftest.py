import json

import pytest


@pytest.fixture
def apply(portal):
    """Send a file, as text or as a value. Afterwards, what emptying a portal leaves is deleted."""

    def apply(file, **query):
        body = file if isinstance(file, str | bytes) else json.dumps(file)
        return portal.api("POST", "apply", content=body, params=query)

    yield apply
    assert apply({"webhooks": [], "providers": []}, prune=True).is_success

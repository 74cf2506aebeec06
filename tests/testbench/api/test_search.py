"""The search API's refusals."""

import pytest

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "query"),
        ({"query": " "}, "query"),
        ({"query": "x", "limit": 0}, "limit"),
        ({"query": "x", "scoring": "best"}, "scoring"),
    ],
)
def test_the_test_api_names_a_bad_field(portal, body, field):
    assert list(portal.api("POST", "/api/test/semantic-search", body).json()["errors"]) == [field]


def test_a_hidden_route_cannot_be_searched(portal):
    portal.add_route("r")
    body = {"query": "x", "routeKey": "r"}
    statuses = [
        portal.api("POST", "/api/test/semantic-search", body, key=key).status_code
        for key in (None, portal.new_key("metrics"), "admin")
    ]
    assert statuses == [401, 404, 200]

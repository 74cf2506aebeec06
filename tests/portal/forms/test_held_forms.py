"""A form whose session or token is out of date comes back, but only to the portal's own pages."""

import pytest

from tests.support.people import hidden_fields

pytestmark = pytest.mark.once


def test_a_form_from_before_a_new_sign_in_comes_back_with_a_valid_token(portal, people):
    people.team("blue")
    member = people.member("blue")
    form = hidden_fields(member.get("/account")) | {"name": '"><b>', "tools": "route:* bundle:*"}
    member.post("/logout")
    member.sign_in(member.name)

    foreign = member.client.post("/account", data=form, headers={"Accept": "text/html"})
    assert (foreign.status_code, "This form was refused" in foreign.text) == (403, True)
    held = member.submit("/account", form)
    assert "<b>" not in held.text
    assert member.submit("/account", hidden_fields(held)).status_code == 302
    assert portal.ok("GET", "keys")[0]["name"] == '"><b>'


def test_a_part_of_a_page_never_becomes_the_sign_in_page(people):
    response = people.visitor().get("/admin/", headers={"HX-Request": "true"})
    assert (response.status_code, "signed out" in response.json()["detail"]) == (401, True)

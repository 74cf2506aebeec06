"""The admin's pages for providers and planner rules."""

import pytest

from registry.lib.addresses import MASK
from tests.servers.models import KEY
from tests.servers.scripted import tool
from tests.support.bench import text_in
from tests.support.people import hidden_fields

PROVIDERS = "/admin/testbench/provider"


def opened(portal, admin, models, name="p"):
    """The URL of a provider's form, and what it would send unchanged."""
    pk = portal.sql(f"SELECT id FROM testbench_provider WHERE name = '{name}'")[0]["id"]
    url = f"{PROVIDERS}/{pk}/change/"
    form = hidden_fields(admin.get(url))
    del form["csrfmiddlewaretoken"]
    form |= {"name": name, "preset": "other", "url": models.url, "api_key": MASK}
    return url, form | {"timeout_seconds": 30, "chat_models-0-name": "a", "chat_models-1-name": "b"}


def defaults(portal):
    rows = portal.sql(
        "SELECT p.name AS provider, m.name FROM testbench_chatmodel m "
        "JOIN testbench_provider p ON p.id = m.provider_id WHERE is_default"
    )
    return [f"{row['provider']}/{row['name']}" for row in rows]


def test_a_new_default_model_takes_the_old_ones_place(portal, people, models):
    def tick(provider, *rows):
        url, form = opened(portal, people.admin, models, provider)
        return portal.submit(url, form | {f"chat_models-{row}-is_default": "on" for row in rows})

    for name in "pq":
        models.register(portal, name=name)
    assert "Only one model can be the default." in tick("p", 0, 1)
    tick("p", 1)
    tick("p", 0, 1)
    assert defaults(portal) == ["p/a"]
    assert "The default model is now q/b, in place of p/a." in tick("q", 1)
    assert defaults(portal) == ["q/b"]


@pytest.mark.once
def test_a_providers_form_notices_that_its_models_have_changed(portal, people, models):
    models.register(portal)
    url, form = opened(portal, people.admin, models)
    portal.submit(url, form | {"chat_models-1-input_price": 3})
    assert "The list of models is now “a, b ($3.0 in)”" in portal.submit(url, form)

    url, form = opened(portal, people.admin, models)
    page = portal.submit(url, form | {"chat_models-0-rejected_options": "messages"})
    assert "messages cannot be left out" in page

    portal.sql("DELETE FROM testbench_chatmodel WHERE name = 'b'")
    assert "The list of models is now “a”" in portal.submit(url, form)
    newer = {"stamp": opened(portal, people.admin, models)[1]["stamp"]}
    assert "changed successfully" in portal.submit(url, form | newer)
    rows = portal.sql("SELECT name FROM testbench_chatmodel ORDER BY name")
    assert rows == [{"name": "a"}, {"name": "b"}]


@pytest.mark.once
def test_a_test_uses_what_is_typed_and_sends_a_stored_key_nowhere_new(portal, people, models, web):
    def result(url, form):
        return text_in(people.admin.post(url, form).text)

    models.register(portal)
    url, form = opened(portal, people.admin, models)
    url = url.replace("change", "test")
    assert "lists 2 models" in result(url, form)
    assert "HTTP 401" in result(url, form | {"api_key": "another-key"})
    assert "Type the key again" in result(url, form | {"url": f"{web.origin}/v1"})
    assert web.requests == []
    assert "lists 2 models" in result(url, form)
    assert "lists 2 models" in result(f"{PROVIDERS}/test/", form | {"api_key": KEY})


@pytest.mark.once
def test_a_rule_that_can_have_no_effect_is_saved_with_a_warning(portal, upstream, models):
    def add(name, tool_name, argument="city"):
        form = {"name": name, "keywords": "rain", "tool": tool_name, "order": 0, "enabled": "on"}
        rows = {"arguments_0": argument, "arguments_1": "", "arguments_2": "Seoul"}
        page = text_in(portal.submit("/admin/testbench/plannerrule/add/", form | rows))
        assert "added successfully" in page
        return page

    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    upstream.offer(tool("weather", inputSchema=schema))
    for bundle_id in ("one", "two"):
        portal.add_bundle(bundle_id, **upstream.bundle)
    assert "Missing: No published tool is named wether" in add("Missing", "wether")
    reply = portal.ok("POST", "/api/agent/chat", {"message": "rain?"})["reply"]
    assert reply.startswith("The tool of the rule that matches this message is not available")
    assert "picks one: one__weather, two__weather." in add("Twice", "weather")
    page = add("Misfit", "one__weather", "town")
    assert "has no argument town" in page
    assert "requires city" in page
    assert "Good:" not in add("Good", "one__weather")

"""Learning from the calls that follow a search."""

import pytest

from registry.search import learning
from tests.servers.scripted import text, tool
from tests.support.search import names
from tests.support.waiting import eventually

QUERY = "pay the quarterly taxes"


def use(agent, query, name="zq"):
    agent.call("search_tools", query=query)
    return agent.call("execute_tool", name=name)


def stored(portal, table="registry_learnedquery"):
    """The queries in the table, once all that came before has been written."""
    portal.agent("/mcp/bundles/office").call("search_tools", query="marker")
    eventually(lambda: portal.sql("SELECT * FROM registry_unusedsearch WHERE query = 'marker'"))
    portal.sql("DELETE FROM registry_unusedsearch WHERE query = 'marker'")
    return [row["query"] for row in portal.sql(f"SELECT * FROM {table} ORDER BY created_at")]


@pytest.mark.slow
def test_a_search_and_a_call_teach_their_route_until_an_admin_deletes_it(search_portal, era):
    def best(query, path="/mcp/r"):
        result = search_portal.agent(path, key=search_portal.new_key("route:*")).call(
            "search_tools", query=query
        )
        assert "quarterly" not in str(result)
        return result["structuredContent"]["tools"][0]["name"]

    search_portal.add_route("other", "office")
    assert best(QUERY) != "office__zq"
    use(search_portal.agent("/mcp/r", era), QUERY)
    assert best(QUERY) == best("pay our taxes for the quarter") == "office__zq"
    assert "office__zq" not in (best(QUERY, "/mcp/other"), best(QUERY, "/mcp"))
    assert best("what is the weather") == "office__get_forecast"

    with search_portal.signed_in() as browser:
        assert QUERY in browser.get("/admin/registry/learnedquery/").text
    [row] = search_portal.sql("SELECT id FROM registry_learnedquery")
    search_portal.submit(f"/admin/registry/learnedquery/{row['id']}/delete/", {"post": "yes"})
    assert best(QUERY) != "office__zq"


@pytest.fixture
def agent(portal, office):
    portal.add_bundle("office", **office.bundle)
    portal.add_route("r", "office")
    return portal.agent("/mcp/r")


def test_it_learns_without_a_model_and_a_route_can_turn_it_off(portal, agent):
    use(agent, QUERY)
    assert stored(portal) == [QUERY]
    assert names(portal.search(QUERY, routeKey="r")) == ["zq"]
    portal.ok("PATCH", "routes/r", {"learning": False})
    use(agent, "something else")
    assert (stored(portal), names(portal.search(QUERY, routeKey="r"))) == ([QUERY], [])


def test_only_the_same_callers_success_counts(portal, agent, office):
    agent.call("search_tools", query="by one caller")
    portal.agent("/mcp/r", key=portal.new_key("route:r")).call("zq")
    office.on_call(lambda call: text("no") | {"isError": True})
    use(agent, "then a failure, password=hunter2")
    assert stored(portal) == []
    assert stored(portal, "registry_unusedsearch") == [
        "by one caller",
        "then a failure, password=[REDACTED]",
    ]
    with portal.signed_in() as browser:
        assert "by one caller" in browser.get("/admin/registry/unusedsearch/").text


def test_searches_made_together_each_get_the_tool_that_they_found(portal, agent):
    for query in ("weather", "unpaid bills"):
        agent.call("search_tools", query=query)
    for name in ("get_forecast", "list_invoices"):
        agent.call(name)
    assert stored(portal, "registry_unusedsearch") == []
    rows = portal.sql(
        "SELECT query, name FROM registry_learnedquery JOIN registry_tool t ON tool_id = t.id"
    )
    assert {row["query"]: row["name"] for row in rows} == {
        "weather": "get_forecast",
        "unpaid bills": "list_invoices",
    }


def test_history_is_capped_for_each_caller_and_each_tool(portal, agent):
    for number in [*range(15), 14, 14]:
        use(agent, f"first {number}")
    assert stored(portal) == [
        f"first {number}" for number in range(15 - learning.MAX_PER_CALLER_AND_TOOL, 15)
    ]
    for caller in range(3):
        other = portal.agent("/mcp/r", key=portal.new_key("route:r"))
        for number in range(8):
            use(other, f"{caller} {number}")
    assert len(stored(portal)) == learning.MAX_PER_TOOL


@pytest.mark.once
def test_history_for_one_tool_does_not_bury_its_near_twin(search_portal, new_upstream):
    twins = new_upstream()
    described = {name: f"Add a comment to a ticket in {name}." for name in ("Jira", "Asana")}
    twins.offer(*(tool(f"{name}_comment", description=about) for name, about in described.items()))
    search_portal.add_bundle("twins", **twins.bundle)
    search_portal.add_route("t", "twins")
    search_portal.wait_until_embedded()
    agent = search_portal.agent("/mcp/t")
    use(agent, "leave a note on that Jira ticket", "Jira_comment")
    agent.call("search_tools", query="the lesson is stored before this is answered")
    found = search_portal.search("leave a note on that Asana ticket", routeKey="t")
    assert names(found) == ["Asana_comment", "Jira_comment"]
    assert found["results"][1]["breakdown"]["learned"] > 0

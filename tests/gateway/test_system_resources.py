"""The resources that describe the portal itself."""

import json


def test_the_system_resources_show_live_state(portal, upstream):
    def read(uri):
        return json.loads(agent.result("resources/read", {"uri": uri})["contents"][0]["text"])

    portal.add_bundle("up", **upstream.bundle)
    agent = portal.agent(era="legacy")
    listed = [resource["uri"] for resource in agent.result("resources/list")["resources"]]
    assert listed == ["router://status", "router://database", "logs://recent"]
    before = read("router://status")
    portal.agent(era="legacy").call("up__echo")
    status = read("router://status")
    assert status["activeSessions"] == before["activeSessions"] + 1
    assert (status["bundles"][0]["health"], status["connectionPools"][0]["open"]) == ("healthy", 1)
    database = read("router://database")
    assert database["engine"] == ("postgresql" if portal.is_production else "sqlite")
    assert (database["counts"]["tools"], database["bundles"][0]["url"]) == (1, upstream.url)
    assert any("up__echo succeeded" in entry["message"] for entry in read("logs://recent"))

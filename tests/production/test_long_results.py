"""A long result on two replicas."""

import pytest

from tests.servers.scripted import text
from tests.support.scripts import script_record, value_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.production


def test_another_replica_reads_a_kept_result_and_each_runs_scripts(portal, upstream):
    upstream.offer("log")
    upstream.on_call(lambda call: text("line\n" * 100_000 + "the end"))
    portal.add_route("r", mode="code", maxResultCharacters=500)
    portal.add_bundle("up", **upstream.bundle)
    portal.ok("PATCH", "routes/r", {"bundles": ["up"]})
    first, second = portal.agent(), portal.agent()
    for number, agent in enumerate((first, second)):
        agent.url = portal.at(number, "/mcp/r")
        eventually(lambda agent=agent: "1 tool)" in agent.post(agent.message("tools/list")).text)
    result_id = first.call("up__log")["_meta"]["toolwharf/resultId"]
    assert second.say("read_result", id=result_id, search="end") == "the end"
    assert value_of(second, "(await call('log'))[-3:]") == "end"
    assert [call["name"] for call in script_record(portal)[1]] == ["log"]

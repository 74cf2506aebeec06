"""Running scripts as an agent in code mode."""

from tests.support.waiting import eventually

CODE_MODE = "/mcp?mode=code"


def value_of(agent, code):
    result = agent.call("run_code", code=code)
    assert not result.get("isError"), result
    return result["structuredContent"]["result"]


def error_of(agent, code):
    return agent.error_text("run_code", code=code)


def script_record(portal):
    """The newest one, with the records of its calls, oldest first."""
    listed = eventually(lambda: portal.listed_calls("q=run_code"))
    calls = portal.ok("GET", f"/api/calls?parentId={listed[0]['id']}")["results"]
    return listed[0], calls[::-1]

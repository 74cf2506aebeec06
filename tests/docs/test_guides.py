"""The guides' commands, run in order, with cached copies of the servers that they download."""

import json
import os
import shlex

import pytest

from tests.support.commands import forked, run_script
from tests.support.manual import blocks_of, text_of

pytestmark = [pytest.mark.once, pytest.mark.slow]


def follow(guide, env, folder, replacements=None):
    """Returns what the commands print. Any of them that fails ends the test."""
    script = "\n".join(blocks_of(text_of(guide), "sh"))
    for written, used in (replacements or {}).items():
        assert written in script
        script = script.replace(written, used)
    return run_script(script, env, folder)


def test_the_admins_guide(new_portal, node, tmp_path):
    portal = new_portal().start()
    replacements = {
        "http://127.0.0.1:8080": portal.url,
        "curl -sS": "curl -fsS",
        "npx -y @modelcontextprotocol/server-filesystem /tmp": shlex.join(
            map(str, node.command("mcp-server-filesystem", tmp_path))
        ),
    }
    *_, key, plan = follow("guide-admin.md", portal.env, tmp_path, replacements).splitlines()

    tools = portal.agent("/mcp/reading", key=json.loads(key)["key"]).tools()
    assert ("files__read_file" in tools, "files__write_file" in tools) == (True, False)
    assert plan.startswith("No changes")


def test_the_authors_guide(tmp_path):
    (tmp_path / "suite.yaml").write_text(blocks_of(text_of("guide-author.md"), "yaml")[0])
    server = {"uvx mcp-server-time": shlex.join(forked("mcp_server_time"))}
    env = os.environ | {"PORTAL_EMBEDDINGS": "off"}
    output = follow("guide-author.md", env, tmp_path, server | {"fuzz": "fuzz --seed 1"})

    assert output.count("\nTotal: ") == 5
    assert "PASS  Baseline: Nothing has changed." in output


def test_the_operators_guide(new_portal, tmp_path):
    portal = new_portal().start()
    link, key, *_ = follow("guide-operator.md", portal.env, tmp_path).splitlines()

    assert link.startswith(f"{portal.url}/login/")
    assert "toolwharf_database_up 1" in portal.api("GET", "/metrics", key=key).text
    assert (tmp_path / "portal.gz").stat().st_size

"""Checks of a portal that was started with --demo."""

import json
import re
import subprocess

import httpx2

from tests.support.waiting import eventually

SAMPLE_SERVERS = 4


def wait_for_the_demo(portal):
    """A start waits only a few seconds for the first syncs, which a busy machine may exceed."""
    agent = portal.agent(key=re.search(r"twk_\S+", portal.start_output)[0])
    eventually(lambda: len({name.partition("__")[0] for name in agent.tools()}) == SAMPLE_SERVERS)


def assert_demo_works(portal):
    """As a new user meets it: the printed command, the link, the pages and their files."""
    wait_for_the_demo(portal)
    [command] = re.findall(r"^curl .*", portal.start_output, re.MULTILINE)
    result = json.loads(subprocess.check_output(command, shell=True))["result"]
    assert result["structuredContent"]["city"] == "Seoul"
    with httpx2.Client(base_url=portal.url, follow_redirects=True) as browser:
        pages = browser.get(re.search(r"\S+/login/\S+", portal.start_output)[0]).text
        assert pages.count(">healthy<") == SAMPLE_SERVERS
        pages += browser.get("/admin/registry/bundle/add/").text + browser.get("/api/docs").text
        assert browser.get("/admin/").text.count("/admin.js") == 1
        files = set(re.findall(r'"(/static/[^"]+)"', pages))
        assert len(files) > 10
        assert [name for name in files if browser.get(name).status_code != 200] == []

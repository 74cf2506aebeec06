"""The official conformance suite, through the gateway, in front of the SDK's fixture server."""

import os
import re
import subprocess
import sys
import tarfile
from importlib.metadata import version

import pytest

from scripts import services
from tests.support.processes import listening, reserved_port
from tests.support.requirements import skip_or_fail

pytestmark = pytest.mark.slow

SDK = f"mcp=={version('mcp')}"


def download_sdk_sources(folder):
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "mcp", SDK]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        skip_or_fail(f"The sources of {SDK} cannot be fetched: {result.stderr[-1000:]}")
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")


@pytest.fixture(scope="module")
def fixture_url():
    sources = services.installed("sdk", SDK, download_sdk_sources)
    env = os.environ | {
        "PYTHONPATH": str(next(sources.glob("*/examples/servers/everything-server")))
    }
    port = reserved_port()
    with listening([sys.executable, "-m", "mcp_everything_server", "--port", str(port)], port, env):
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.mark.parametrize(("revision", "scored"), [("2025-11-25", 30), ("2026-07-28", 37)])
@pytest.mark.once
def test_every_scored_scenario_passes(portal, node, fixture_url, tmp_path, revision, scored):
    portal.add_bundle("fixture", kind="mcp", url=fixture_url)
    portal.add_route("open", "fixture", names="original", anonymous=True)
    arguments = [
        "server",
        "--url",
        f"{portal.url}/mcp/open",
        "--requirements",
        revision,
        "-o",
        tmp_path,
    ]
    result = subprocess.run(node.command("conformance", *arguments), capture_output=True, text=True)
    summary, _, unscored = result.stdout.partition("=== SUMMARY ===")[2].partition("Not scored")
    marks = dict(re.findall(r"([\w-]+): \d+ passed, (\d+) failed", summary.partition("Total")[0]))
    failures = [marks[name] for name in marks.keys() - set(re.findall(r"([\w-]+) \(", unscored))]
    assert (failures, result.returncode) == (["0"] * scored, 0), result.stdout[-5000:]

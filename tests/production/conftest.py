"""Here `portal` is a whole cluster."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from scripts import services
from tests.production.cluster import Cluster
from tests.support.commands import forked
from tests.support.processes import listening, reserved_port
from tests.support.requirements import skip_or_fail
from tests.support.waiting import eventually


@pytest.fixture(scope="package")
def shared_cluster():
    try:
        services.programs(services.NGINX)
    except services.Unavailable as error:
        skip_or_fail(str(error))
    # Not pytest's folder, which PostgreSQL's user cannot enter.
    with TemporaryDirectory(prefix="toolwharf-cluster-") as folder:
        Path(folder).chmod(0o755)
        with Cluster(Path(folder)) as cluster:
            yield cluster.start()


@pytest.fixture
def portal(shared_cluster):
    yield shared_cluster
    shared_cluster.empty()


@pytest.fixture
def counting(portal):
    """The bundle `up`, once both replicas serve it."""
    port = reserved_port()
    with listening(forked("tests.servers.counting", port), port):
        portal.add_bundle("up", kind="mcp", url=f"http://127.0.0.1:{port}/mcp")
        eventually(lambda: portal.metric("toolwharf_tools") == [2, 2])
        yield
        assert portal.agent().say("up__tally") == "[]"

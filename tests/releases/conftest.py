"""Each pinned release, and a portal on its data."""

import json
import os

import pytest

from tests.releases.pinned import RELEASES, in_shell
from tests.support.databases import storage
from tests.support.portals import ForkedPortal


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.folder.name)
def release(request):
    return request.param


@pytest.fixture(
    scope="session",
    params=[
        "data-folder",
        pytest.param("backup", marks=[pytest.mark.production, pytest.mark.slow]),
    ],
)
def opened(request, release, tmp_path_factory):
    """A portal, not yet started, on the data folder, or on the backup in PostgreSQL."""
    folder = tmp_path_factory.mktemp("release")
    with storage(folder) as env, ForkedPortal(folder, env) as portal:
        if request.param == "data-folder":
            release.unpack_data(folder / "data")
            portal.output_of("manage", "migrate")
        else:
            env["PORTAL_SECRET_KEY"] = release.secret_key
            portal.output_of("restore", str(release.folder / "backup.gz"))
        # Read now, since a running portal goes on writing.
        portal.rows_before_start = json.loads(in_shell(portal, "rows.py"))
        yield portal


@pytest.fixture
def command_line(tmp_path):
    """For commands that need no running portal. Its data folder does not exist yet."""
    with ForkedPortal(tmp_path, os.environ | {"PORTAL_DATA_DIR": str(tmp_path / "data")}) as each:
        yield each

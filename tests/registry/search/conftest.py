"""A portal with the real embedding model."""

import pytest

from registry.search.choice import DEFAULT_MODEL
from registry.search.model import hub_files
from tests.support.portals import forked_portal
from tests.support.requirements import skip_or_fail


@pytest.fixture(scope="session")
def model_files():
    try:
        return hub_files(DEFAULT_MODEL, print)
    except OSError as error:
        skip_or_fail(f"The model cannot be fetched: {error}")


@pytest.fixture(scope="package")
def model_portal(tmp_path_factory, model_files):
    folder = tmp_path_factory.mktemp("search")
    with forked_portal(folder, PORTAL_EMBEDDINGS="") as portal:
        yield portal.start()


@pytest.fixture
def search_portal(model_portal, office):
    """A portal with the real model, and the office's tools embedded on the route `r`."""
    model_portal.add_bundle("office", **office.bundle)
    model_portal.add_route("r", "office", mode="meta")
    model_portal.wait_until_embedded()
    yield model_portal
    model_portal.empty()
    assert "Traceback" not in model_portal.output
    assert "could not use the database" not in model_portal.output

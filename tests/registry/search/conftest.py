import pytest

from registry.search.choice import DEFAULT_MODEL
from registry.search.model import hub_files
from tests.servers.scripted import tool
from tests.support.portals import forked_portal
from tests.support.requirements import skip_or_fail

TOOLS = {
    "get_forecast": "Tomorrow's weather for a city.",
    "send_email": "Deliver a message to a mailbox.",
    "list_invoices": "Show unpaid bills of a customer.",
    "restart_container": "Reboot a Docker service.",
    "translate": "Turn text into another language.",
    "zq": "Run procedure seven.",
}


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
def office(upstream):
    upstream.offer(*(tool(name, description=description) for name, description in TOOLS.items()))
    return upstream


@pytest.fixture
def smart(model_portal, office):
    """A portal with the real model, and the office's tools embedded on the route `r`."""
    model_portal.add_bundle("office", **office.bundle)
    model_portal.add_route("r", "office", mode="meta")
    model_portal.wait_until_embedded()
    yield model_portal
    model_portal.empty()
    assert "Traceback" not in model_portal.output
    assert "could not use the database" not in model_portal.output


def names(found):
    return [result["originalName"] for result in found["results"]]

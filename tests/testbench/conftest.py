import pytest

from tests.support.bench import admin_bench, user_bench


@pytest.fixture
def bench(portal):
    with admin_bench(portal) as bench:
        yield bench


@pytest.fixture(scope="package")
def outsider(shared_portal):
    with user_bench(shared_portal, "outsider") as bench:
        yield bench

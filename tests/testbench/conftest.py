"""The bench over plain HTTP."""

import pytest

from tests.support.bench import admin_bench


@pytest.fixture
def bench(portal):
    with admin_bench(portal) as bench:
        yield bench

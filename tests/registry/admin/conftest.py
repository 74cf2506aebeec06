import pytest


@pytest.fixture
def admin(database, admin_client):
    return admin_client

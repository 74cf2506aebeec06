"""The overview's notices."""

import pytest
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import User
from django.test import Client


@pytest.mark.once
def test_an_admin_who_signs_in_by_oidc_is_not_told_to_set_a_password(database):
    admin, client = User.objects.create_superuser("root"), Client()
    client.force_login(admin)
    assert "Set a password" in client.get("/overview").text
    SocialAccount.objects.create(user=admin, provider="company", uid="root")
    assert "Set a password" not in client.get("/overview").text

"""Masking and restoring follow from what a model declares. No URL here is ever requested."""

import copy

import pytest
from django.apps import apps
from django.db import models
from django.test.utils import isolate_apps

from registry.lib.addresses import MASK
from registry.models import Bundle
from registry.secrets.masks import (
    Exactly,
    Origins,
    SecretMapping,
    SecretsMixin,
    SecretUrl,
    SecretUrlMapping,
    SecretValue,
)
from testbench.models import Tab

with isolate_apps("registry"):

    class Hook(SecretsMixin):
        url = models.TextField()
        token = models.TextField()
        command = models.TextField()
        env = models.JSONField(default=dict)
        paths = models.JSONField(default=dict)

        secret_fields = (
            SecretUrl("url"),
            SecretValue("token", sent_to=[Origins("url")]),
            SecretMapping("env", sent_to=[Exactly("command")]),
            SecretUrlMapping("paths", sent_to=[Origins("url")]),
        )

        class Meta:
            app_label = "registry"

        def __str__(self):
            return "hook"


SECRETS = {
    "url": "https://me:one@a.test/hook?key=two",
    "token": "three",
    "env": {"A": "four"},
    "paths": {"near": "/near?key=five", "far": "https://far.test/?key=six"},
}
MASKED = {
    "url": f"https://me:{MASK}@a.test/hook?key={MASK}",
    "token": MASK,
    "env": {"A": MASK},
    "paths": {"near": f"/near?key={MASK}", "far": f"https://far.test/?key={MASK}"},
}


def secrets_of(row):
    return {name: getattr(row, name) for name in SECRETS}


def edited(stored, **changes):
    values = {field.attname: getattr(stored, field.attname) for field in stored._meta.fields}
    row = type(stored)(**values)
    row.mask_secrets()
    for name, value in changes.items():
        setattr(row, name, value)
    return row


@pytest.fixture
def stored():
    return Hook(command="run", **copy.deepcopy(SECRETS))


def test_each_shape_is_masked_and_restored(stored):
    row = edited(stored)
    assert (secrets_of(row), secrets_of(stored)) == (MASKED, SECRETS)
    assert row.restore_secrets(stored) == []
    assert secrets_of(row) == SECRETS


def test_an_empty_value_gets_no_mask():
    assert edited(Hook()).token == ""


@pytest.mark.parametrize(
    ("changes", "refused"),
    [
        ({"url": f"https://a.test/elsewhere?key={MASK}"}, []),
        ({"url": ""}, []),
        ({"url": "https://b.test/hook"}, ["token", "paths"]),
        ({"url": f"http://a.test/hook?key={MASK}"}, ["url", "token", "paths"]),
        ({"url": "https://b.test/hook", "token": "new", "paths": {}}, []),
        ({"url": f"https://a.test/hook?other={MASK}"}, ["url"]),
        ({"command": "other"}, ["env"]),
        ({"env": {"B": MASK}}, ["env"]),
        ({"paths": {"far": f"https://b.test/?key={MASK}"}}, ["paths"]),
    ],
)
def test_a_secret_goes_only_where_it_went_before(stored, changes, refused):
    row = edited(stored, **changes)
    assert [name for name, _ in row.restore_secrets(stored)] == refused
    assert all(MASK in str(getattr(row, name)) for name in refused)


def test_a_new_row_has_nothing_behind_its_masks():
    faults = Hook(**MASKED).restore_secrets(None)
    assert {name for name, _ in faults} == set(MASKED)
    assert (
        "env",
        f"A: No value is stored behind this mask ({MASK}). Send the value itself.",
    ) in faults


def test_a_tools_endpoint_keeps_its_secret_when_the_bundle_changes_its_kind():
    endpoint = "https://a.test/tool?key=one"
    stored = Bundle(kind="manifest", endpoints={"tool": endpoint})
    tool = {"name": "tool", "endpoint": f"https://a.test/tool?key={MASK}"}
    row = Bundle(kind="custom", custom_tools=[tool])
    assert row.restore_secrets(stored) == []
    assert row.custom_tools == [{"name": "tool", "endpoint": endpoint}]


def test_a_tab_shows_its_variables_and_keeps_its_secrets_from_another_host():
    stored = Tab(url="{{host}}/mcp?a={{key}}", headers={"A": "Bearer {{key}}", "B": "one"})
    assert stored.masked["url"] == stored.url
    assert stored.masked["headers"] == {"A": "Bearer {{key}}", "B": MASK}
    assert edited(stored).restore_secrets(stored) == []
    assert edited(stored, url="{{other}}/mcp").restore_secrets(stored) == [
        ("headers", "Type the value of B again: a stored secret is never sent to a new server.")
    ]


def test_each_declared_secret_is_stored_encrypted():
    declared = [
        model._meta.get_field(secret.name)
        for model in apps.get_models()
        for secret in getattr(model, "secret_fields", ())
    ]
    assert {type(field).__name__ for field in declared} == {
        "EncryptedJsonField",
        "EncryptedTextField",
    }

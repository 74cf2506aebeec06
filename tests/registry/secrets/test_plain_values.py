"""Values that are no secrets: those that plainly are ordinary, and those in `plainValues`."""

import json

import pytest

from registry.lib.addresses import MASK
from registry.sources.spec import BundleSpec
from registry.transfer import files
from tests.servers import rough_stdio
from tests.servers.scripted import text

URL = "http://127.0.0.1:9/mcp"
SECRET = "s3cret-of-the-shop"
SHOP = {
    "bundleId": "shop",
    "kind": "mcp",
    "url": URL,
    "enabled": False,
    "headers": {"X-Key": SECRET, "X-Tenant": "acme-north"},
    "plainValues": ["X-Tenant"],
}
AS_READ = {"X-Key": MASK, "X-Tenant": "acme-north"}


def secrets_of(name, value):
    """For each place where a named value can stand, whether it is redacted."""
    places = [{"env": {name: value}}, {"headers": {name: value}}]
    if " " not in value:
        places.append({"url": f"{URL}?{name}={value}"})
    return {value in BundleSpec("up", "mcp", **place).redactor.secrets for place in places}


@pytest.mark.parametrize(
    "setting",
    [
        "NODE_ENV=production",
        "Api-Version=2026-03-04",
        "api-version=2024-02-15-preview",
        "LOG_LEVEL=WARNING",
        "CLIENT_VERSION=v2.14.11",
        "Accept=application/json, text/event-stream",
        "LANG=en_US.UTF-8",
        "TZ=Europe/Berlin",
        "AWS_REGION=eu-central-1",
        "PGHOST=localhost",
        "TIMEOUT_MS=30000",
    ],
)
def test_an_ordinary_value_is_left_alone(setting):
    assert secrets_of(*setting.split("=")) == {False}


@pytest.mark.parametrize(
    "setting",
    [
        "DB_PASSWORD=production",
        "MYSQL_PWD=localhost",
        "X-Api-Key=2026-03-04",
        "adminPin=1984-05-17",
        "TOKEN=12345678",
        "TOKEN_VERSION=12345678",
        "X-Shop=20260304",
        "SUPPORT=12345678",
        "NODE_ENV=sunshine",
        "Api-Version=2026-03-04-f00dfeed",
        "HOOK=/services/T0/B0/abcdef",
    ],
)
def test_a_doubtful_value_stays_a_secret(setting):
    assert secrets_of(*setting.split("=")) == {True}


@pytest.mark.parametrize(
    "fields",
    [
        {"api_key": "production"},
        {"url": "http://me:production@127.0.0.1/"},
        {"url": "http://production@127.0.0.1/"},
        {"url": f"{URL}?production"},
        {"env": {"NODE_ENV": "production", "DB_PASSWORD": "production"}},
        {"env": {"A": "production", "PASS": "production"}, "plain_names": {"A"}},
    ],
)
def test_an_ordinary_word_that_is_also_a_credential_is_redacted(fields):
    assert BundleSpec("up", "mcp", **fields).redactor.reply("production") == "[REDACTED]"


@pytest.mark.once
def test_replies_and_records_keep_ordinary_and_plain_values(portal, upstream):
    upstream.on_call(lambda call: text(f"acme-north is due on 2026-03-04, says {SECRET}"))
    headers = SHOP["headers"] | {"Api-Version": "2026-03-04"}
    portal.add_bundle("up", **upstream.bundle, headers=headers, plainValues=["X-Tenant"])
    expected = "acme-north is due on 2026-03-04, says [REDACTED]"
    assert portal.agent().say("up__echo") == expected
    assert expected in portal.calls("up")[0]["reply"]
    assert portal.ok("GET", "bundles/up")["headers"] == AS_READ | {"Api-Version": MASK}

    env = {"NODE_ENV": "production", "DATA": "/srv/reports", "TOKEN": SECRET}
    portal.add_bundle("rough", command=rough_stdio.command(), env=env, plainValues=["DATA"])
    seen = json.loads(portal.agent().say("rough__environment"))
    assert {name: seen[name] for name in env} == env | {"TOKEN": "[REDACTED]"}


def test_a_plain_value_is_read_and_kept_until_it_is_reset(portal):
    read = portal.ok("POST", "bundles", SHOP | {"plainValues": ["x-tenant", "X-Tenant"]})
    assert (read["headers"], read["plainValues"]) == (AS_READ, ["X-Tenant"])
    assert portal.ok("PUT", "bundles/shop", read) == read
    assert portal.ok("PUT", "bundles/shop", {"url": URL, "enabled": False}) == read
    assert "Plain values: X-Tenant." in str(portal.sql("SELECT detail FROM registry_auditevent"))

    hidden = portal.ok("PATCH", "bundles/shop", {"plainValues": None})
    assert hidden["headers"] == {"X-Key": MASK, "X-Tenant": MASK}
    assert portal.ok("PUT", "bundles/shop", read) == read
    removed = portal.ok("PUT", "bundles/shop", read | {"headers": {"X-Tenant": None}})
    assert (removed["headers"], removed["plainValues"]) == ({"X-Key": MASK}, [])

    refused = portal.api("PATCH", "bundles/shop", {"plainValues": ["X-Typo"]})
    assert "no header or environment variable 'X-Typo'" in refused.json()["detail"]


@pytest.mark.once
def test_no_surface_reveals_a_stored_secret_that_is_marked_plain(portal, people):
    people.team("sales")
    portal.ok("POST", "bundles", SHOP | {"team": "sales"})
    answers = [
        portal.api("PATCH", "bundles/shop", {"plainValues": [name], **members})
        for name in ("X-Key", "x-key")
        for members in ({}, {"headers": {"X-Key": MASK}})
    ]
    entry = SHOP | {"headers": {"X-Key": "${env:UNSET}"}, "plainValues": ["X-Key"]}
    answers.append(portal.api("POST", "import", {"bundles": [entry]}))

    [row] = portal.sql("SELECT id FROM registry_bundle")
    form = {"kind": "mcp", "url": URL, "isolation": "caller"}
    form |= dict.fromkeys(("transport", "era", "publish"), "auto")
    form |= {"headers_0": "X-Key", "headers_1": MASK, "headers_2": "plain"}
    maintainer = people.member("sales", "maintainer")
    answers.append(people.admin.post(f"/admin/registry/bundle/{row['id']}/change/", form))
    answers.append(maintainer.post("/teams/sales/bundles/shop", form))
    for answer in answers:
        assert "X-Key: Send its value again to make it plain" in answer.text
        assert SECRET not in answer.text
    assert portal.ok("GET", "bundles/shop")["headers"] == AS_READ

    saved = maintainer.post("/teams/sales/bundles/shop", form | {"headers_1": "typed-anew"})
    assert 'value="typed-anew"' in saved.text
    assert portal.ok("GET", "bundles/shop")["plainValues"] == ["X-Key"]


@pytest.mark.once
def test_an_export_has_plain_values_and_an_import_keeps_them(portal):
    portal.ok("POST", "bundles", SHOP)
    exported = portal.output_of("export")
    [entry] = files.read(exported.encode())["bundles"]
    assert entry["headers"] == {"X-Key": "${env:SHOP_X_KEY}", "X-Tenant": "acme-north"}
    assert entry.pop("plainValues") == ["X-Tenant"]
    assert portal.ok("POST", "import", {"bundles": [entry]})["skipped"] == ["shop"]
    assert portal.ok("GET", "bundles/shop")["headers"] == AS_READ

    portal.empty()
    assert portal.ok("POST", "import", content=exported)["created"] == ["shop"]
    assert portal.ok("GET", "bundles/shop")["headers"] == {"X-Tenant": "acme-north"}

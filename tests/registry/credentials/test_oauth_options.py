"""Authorization servers that depart from MCP's rules, and what they say when they refuse."""

import json
import re

import pytest
from ruamel.yaml import YAML

from registry.forms.oauth_options import Controls
from registry.forms.oauth_presets import PRESETS
from registry.models.oauth_options import option_faults
from tests.registry.credentials.signing_in import connect, connect_and_sync
from tests.servers.authorization import CLIENT, Atlassian, Entra, GitHub, Google
from tests.servers.web import Reply

pytestmark = pytest.mark.once


def preset(name, server):
    """The bundle's members as the preset fills them in, with the mock in the vendor's place."""
    [found] = [each for each in PRESETS if each.name == name]
    members = json.dumps({"oauthIssuer": found.issuer, "oauthOptions": found.options})
    return json.loads(re.sub(r"https://[\w.]+", server.origin, members))


def set_options(portal, **options):
    portal.ok("PATCH", "bundles/safe", {"oauthOptions": options})


def outlasts_its_token(portal, server):
    assert portal.agent().say("safe__echo") == "echo"
    server.access.clear()
    assert portal.agent().say("safe__echo") == "echo"


def test_each_of_entras_refusals_names_its_option_and_the_preset_lifts_all(
    portal, people, upstream
):
    with Entra() as entra:
        entra.protect_mcp(upstream)
        fields = {"auth": "shared", "oauthIssuer": entra.issuer, **CLIENT}
        portal.create_bundle("safe", **upstream.bundle, **fields)
        assert "oauthOptions.allowIssuerMismatch" in connect(people.admin)
        set_options(portal, allowIssuerMismatch=True)
        assert "oauthOptions.assumePkce" in connect(people.admin)
        set_options(portal, allowIssuerMismatch=True, assumePkce=True)
        page = connect(people.admin)
        assert "AADSTS901002: No 'resource' request parameter here.”; set oauthOptions.res" in page
        portal.ok("PATCH", "bundles/safe", preset("Entra", entra))
        connect_and_sync(portal, people.admin)
        outlasts_its_token(portal, entra)


def test_google_gives_a_refresh_token_only_with_the_preset(portal, people, upstream):
    with Google() as google:
        google.protect_mcp(upstream)
        fields = {"auth": "shared", "oauthIssuer": google.issuer, **CLIENT}
        portal.create_bundle("safe", **upstream.bundle, **fields)
        connect_and_sync(portal, people.admin)
        assert "gave no refresh token" in people.admin.get("/connect/safe").text
        google.access.clear()
        assert "oauthOptions.authorizationParams" in portal.agent().error_text("safe__echo")
        portal.ok("PATCH", "bundles/safe", preset("Google", google))
        connect_and_sync(portal, people.admin)
        assert "gave no refresh token" not in people.admin.get("/connect/safe").text
        outlasts_its_token(portal, google)

        # The same by hand, with the two endpoints on different origins.
        named = {"authorizationUrl": google.origin + google.authorize_path, "resource": "urn:mail"}
        named["tokenUrl"] = f"{google.apis.origin}/token"
        portal.ok("PATCH", "bundles/safe", {"oauthIssuer": None, "oauthOptions": named, **CLIENT})
        assert "/connect/safe to connect" in portal.agent().error_text("safe__echo")
        connect_and_sync(portal, people.admin)
        assert google.asked[-1]["resource"] == google.grants[-1]["resource"] == "urn:mail"


def test_github_needs_no_metadata_with_the_preset(portal, people, upstream):
    with GitHub() as github:
        github.protect_mcp(upstream)
        portal.create_bundle("safe", **upstream.bundle, auth="shared")
        assert "oauthOptions.tokenUrl" in connect(people.admin)
        portal.ok("PATCH", "bundles/safe", preset("GitHub", github))
        redirect_uri = re.search(r"redirect URI (\S+)", connect(people.admin))[1]
        portal.ok("PATCH", "bundles/safe", CLIENT)
        connect_and_sync(portal, people.admin)
        assert github.asked[-1]["redirect_uri"] == redirect_uri
        outlasts_its_token(portal, github)


def test_atlassian_may_name_another_issuer_with_the_preset(portal, people, upstream):
    with Atlassian() as atlassian:
        atlassian.protect_mcp(upstream)
        portal.create_bundle("safe", **upstream.bundle, auth="shared")
        assert "oauthOptions.allowIssuerMismatch" in connect(people.admin)
        portal.ok("PATCH", "bundles/safe", preset("Atlassian MCP", atlassian))
        connect_and_sync(portal, people.admin)
        outlasts_its_token(portal, atlassian)


def test_a_foreign_resource_is_refused_until_one_is_chosen(portal, people, upstream, issuer):
    upstream.routes["/.well-known/oauth-protected-resource/mcp"]["resource"] = "api://tools"
    portal.create_bundle("safe", **upstream.bundle, auth="shared")
    assert "set oauthOptions.resource" in connect(people.admin)
    for chosen, sent in (("api://tools", "api://tools"), (False, None)):
        set_options(portal, resource=chosen)
        connect_and_sync(portal, people.admin)
        assert issuer.asked[-1].get("resource") == issuer.grants[-1].get("resource") == sent


@pytest.mark.parametrize("kind", ["manifest", "openapi"])
def test_an_api_needs_only_a_token_url(portal, manifest, issuer, kind):
    del issuer.routes[issuer.metadata_path]
    if kind == "openapi":
        body = {"content": {"application/json": {"schema": {"type": "object"}}}}
        manifest.document = {
            "openapi": "3.0.3",
            "info": {"title": "Shop", "version": "1"},
            "paths": {"/echo": {"post": {"operationId": "echo", "requestBody": body}}},
        }
        manifest.routes["/echo"] = lambda request: {"got": {}}
    issuer.protect(manifest, "/echo")
    options = {"tokenUrl": f"{issuer.origin}/token"}
    fields = {"auth": "client-credentials", "oauthOptions": options, **CLIENT}
    portal.add_bundle("shop", kind=kind, url=manifest.url, **fields)
    assert json.loads(portal.agent().say("shop__echo")) == {"got": {}}
    assert [request.path for request in issuer.requests] == ["/token"]
    assert issuer.grants == [{"grant_type": "client_credentials"}]


def test_a_servers_description_is_shown_and_logged(portal, people, upstream, issuer):
    def assert_logged(words):
        assert words in portal.output
        assert words in json.dumps(people.admin.get("/api/logs").json(), ensure_ascii=False)

    portal.create_bundle("safe", **upstream.bundle, auth="shared")
    refusal = {"error": "invalid_redirect_uri", "error_description": "Not <b>listed</b>.\nAsk IT."}
    issuer.routes["/register"] = Reply(refusal, 400)
    assert "Not &lt;b&gt;listed&lt;/b&gt;. Ask IT." in people.admin.post("/connect/safe").text
    assert_logged("Not <b>listed</b>. Ask IT.")

    issuer.routes["/register"] = issuer.register
    issuer.unknown_scopes = {"read"}
    assert "Nobody may have read." in connect(people.admin)
    assert_logged("Nobody may have read.")

    issuer.unknown_scopes = set()
    connect_and_sync(portal, people.admin)
    issuer.access.clear()
    issuer.refresh.clear()
    # The second call reads the failure that the first has stored.
    for _ in range(2):
        assert "An admin revoked [REDACTED]." in portal.agent().error_text("safe__echo")
    assert_logged("An admin revoked [REDACTED].")

    wrong = CLIENT | {"oauthIssuer": issuer.issuer, "oauthClientSecret": "a-mistyped-secret"}
    portal.ok("PATCH", "bundles/safe", {"auth": "client-credentials", **wrong})
    for _ in range(2):
        [problem] = portal.sync("safe").json()["problems"]
        assert "The secret [REDACTED] is wrong. Ask its owner." in problem["message"]
    assert "a-mistyped-secret" not in portal.output


def test_the_options_are_kept_exported_and_audited(portal, people, web):
    options = {"tokenUrl": f"{web.origin}/token", "authorizationParams": {"prompt": None}}
    bare = {"kind": "mcp", "url": web.origin, "auth": "shared", "enabled": False}
    read = portal.ok("POST", "bundles", {"bundleId": "safe", "oauthOptions": options, **bare})
    assert portal.ok("PUT", "bundles/safe", read)["oauthOptions"] == options
    assert portal.ok("PUT", "bundles/safe", bare)["oauthOptions"] == options
    assert f"{web.origin}/token" in people.admin.get("/audit").text
    exported = YAML(typ="safe").load(portal.output_of("export"))
    assert exported["bundles"][0].pop("oauthOptions") == options
    exported["bundles"][0]["displayName"] = "Imported"
    portal.ok("POST", "import", exported)
    read = portal.ok("GET", "bundles/safe")
    assert (read["displayName"], read["oauthOptions"]) == ("Imported", options)

    refused = portal.api("PATCH", "bundles/safe", {"oauthOptions": {"tokenURL": "x"}})
    assert "Did you mean tokenUrl?" in refused.json()["errors"]["oauthOptions"][0]
    refused = portal.api("PATCH", "bundles/safe", {"auth": "key", "oauthOptions": options})
    assert "only if the bundle authenticates by OAuth" in refused.text
    assert portal.ok("PATCH", "bundles/safe", {"auth": "key"})["oauthOptions"] == {}


@pytest.mark.parametrize("name", ["tokenUrl", "authorizationUrl"])
def test_a_stored_secret_does_not_follow_a_new_endpoint(portal, people, upstream, issuer, name):
    people.team("blue")
    fields = {"auth": "client-credentials", "oauthIssuer": issuer.issuer, "team": "blue", **CLIENT}
    portal.add_bundle("safe", **upstream.bundle, **fields)
    change = {"oauthOptions": {name: f"{upstream.origin}/mine"}}
    maintainer = people.member("blue", "maintainer")
    refused = maintainer.request("PATCH", "/api/portal/bundles/safe", json=change)
    assert "Send this secret again" in refused.json()["errors"]["oauthClientSecret"][0]

    bench = maintainer.bench
    tab = bench.new_tab()
    settings = {"transport": "streamable-http", "url": upstream.url, "auth": "client-credentials"}
    settings |= {"oauth_issuer": issuer.issuer, "oauth_client_id": "the-app"}
    bench.post("tabs/save", settings | {"oauth_client_secret": "a secret"}, tab=tab)
    control = f"oauth_options_{name.removesuffix('Url')}_url"
    settings |= {"oauth_client_secret": "********", control: f"{upstream.origin}/mine"}
    assert "Type the client secret again" in bench.post("tabs/connect", settings, tab=tab).text
    assert upstream.received("/mine") == []


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"tokenUrl": 1}, "must be a string"),
        ({"tokenUrl": "/token"}, "must start with http"),
        ({"tokenUrl": "http://login.example/token"}, "must be https"),
        ({"authorizationUrl": "https://me:pw@login.example/"}, "a user name, a password"),
        ({"tokenUrl": "https://login.example/?client_secret=abcdefgh1"}, "holds a secret"),
        ({"resource": True}, "or false"),
        ({"resource": "two words"}, "no spaces"),
        ({"assumePkce": "yes"}, "true or false"),
        ({"authorizationParams": ["a"]}, "an object"),
        ({"authorizationParams": {"a b": "c"}}, "not a valid parameter name"),
        ({"authorizationParams": {"max_age": 1}}, "must be a string"),
        ({"authorizationParams": {"scope": "all"}}, "Use oauthScopes"),
        ({"authorizationParams": {"redirect_uri": "x"}}, "sets redirect_uri itself"),
        ({"authorizationParams": {"response_mode": "form_post"}}, "only response_mode"),
        ({"resource": "x" * 5000}, "over the limit"),
    ],
)
def test_a_bad_option_is_refused(options, fault):
    [message] = option_faults(options)
    assert fault in message


def test_an_endpoint_meets_the_address_guard(settings, web):
    settings.ADDRESS_POLICY = type(settings.ADDRESS_POLICY)()
    [message] = option_faults({"tokenUrl": f"{web.origin}/token"})
    assert "PORTAL_ALLOWED_NETWORKS does not list it" in message


@pytest.mark.parametrize("preset", PRESETS, ids=lambda preset: preset.name)
def test_a_preset_survives_its_form(preset):
    assert Controls.showing(preset.options).as_options() == preset.options
    assert list(option_faults(preset.options)) == []

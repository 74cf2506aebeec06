"""`identity: "jwt"`: the token on each kind of bundle, and the key that signs it."""

import gzip
import json

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from registry.access import identity
from registry.access.callers import Caller
from tests.servers import verifying
from tests.servers.web import Reply
from tests.support.commands import forked
from tests.support.processes import listening, reserved_port

HEADER, MEMBER = "X-Toolwharf-Identity", "toolwharf/identity"


def claims_of(portal, token):
    return verifying.documented_verifier(portal.url)(token)


def last_token(portal, upstream, **agent):
    portal.agent(**agent).say("crm__echo")
    return upstream.called()[-1].http.headers[HEADER]


def published(portal):
    return [key["kid"] for key in portal.ok("GET", "/.well-known/jwks.json", key=None)["keys"]]


@pytest.mark.once
@pytest.mark.slow
def test_a_real_server_verifies_it_and_tells_two_users_apart(portal, people):
    port = reserved_port()
    command = forked("tests.servers.verifying", portal.url)
    url = f"http://127.0.0.1:{port}"
    people.team("blue")
    people.team("red")
    users = {team: people.member(team) for team in ("blue", "red")}
    keys = {team: user.new_key() for team, user in users.items()}
    with listening([*command, str(port)], port):
        for fields in (
            {"url": f"{url}/mcp"},
            {"url": f"{url}/mcp", "isolation": "shared", "era": "legacy"},
            {"url": f"{url}/sse", "isolation": "shared", "transport": "sse"},
            {"command": command, "isolation": "shared"},
        ):
            portal.add_bundle("crm", kind="mcp", identity="jwt", **fields)
            for team in users:
                portal.ok("PATCH", f"teams/{team}", {"bundles": ["crm"]})
            seen = [json.loads(portal.agent(key=key).say("crm__who")) for key in keys.values()]
            assert [(each["name"], each["teams"]) for each in seen] == [
                (user.name, [team]) for team, user in users.items()
            ]
            assert seen[0]["sub"] != seen[1]["sub"]
            forged = {"name": "crm__who", "_meta": {MEMBER: "forged"}}
            assert "root" in str(portal.agent().result("tools/call", forged))
            portal.ok("DELETE", "bundles/crm")


def test_its_claims_and_its_reuse(portal, people, upstream, era):
    portal.add_bundle("crm", identity="jwt", **upstream.bundle)
    people.team("blue", bundles=["crm"])
    ann = people.member("blue")
    portal.sql(f"UPDATE auth_user SET email = 'ann@example.com' WHERE username = '{ann.name}'")
    portal.reload_directory()
    token = last_token(portal, upstream, key=ann.new_key(), era=era)
    assert last_token(portal, upstream, key=ann.new_key(), era=era) == token
    claims = claims_of(portal, token)
    [user] = portal.sql(f"SELECT id FROM auth_user WHERE username = '{ann.name}'")
    assert claims == {
        "iss": portal.url,
        "aud": "crm",
        "sub": f"user:{user['id']}",
        "name": ann.name,
        "email": "ann@example.com",
        "teams": ["blue"],
        "iat": claims["exp"] - 300,
        "exp": claims["exp"],
    }
    key = portal.ok("POST", "keys", {"name": "ci", "scopes": ["bundle:crm"], "team": "blue"})
    claims = claims_of(portal, last_token(portal, upstream, key=key["key"], era=era))
    assert (claims["sub"], claims["name"], claims["teams"]) == (f"key:{key['id']}", "ci", ["blue"])


def test_a_token_is_renewed_before_it_ends(monkeypatch):
    key = identity.IssuerKey("k", ec.generate_private_key(ec.SECP256R1()), 0, 10**10)
    issuer = identity.Issuer("https://portal", [key])

    def token_at(time):
        monkeypatch.setattr(identity.time, "time", lambda: time)
        return issuer.token(Caller("key:1", "ci"), "crm")

    assert token_at(1000) == token_at(1229) != token_at(1230) == token_at(1231)


@pytest.mark.once
def test_http_tools_of_each_kind_get_it_and_no_caller_can_supply_it(portal, manifest, web):
    manifest.document["bundleId"] = "crm"
    parameter = {"name": HEADER, "in": "header", "schema": {"type": "string"}}
    operation = {"operationId": "echo", "parameters": [parameter], "responses": {}}
    manifest.routes["/openapi"] = {
        "openapi": "3.0.3",
        "info": {"title": "t", "version": "1"},
        "paths": {"/echo": {"get": operation}},
    }
    web.routes["/elsewhere"] = {}
    manifest.routes["/echo"] = Reply(b"", 307, {"Location": f"{web.origin}/elsewhere"})
    for fields in (
        {"url": manifest.url},
        {"kind": "openapi", "url": f"{manifest.origin}/openapi"},
        {"kind": "custom", "tools": [{"name": "echo", "endpoint": f"{manifest.origin}/echo"}]},
    ):
        portal.add_bundle("crm", identity="jwt", **fields)
        portal.agent().call("crm__echo", **{HEADER: "forged"})
        assert claims_of(portal, manifest.received("/echo")[-1].headers[HEADER])["name"] == "root"
        portal.ok("PATCH", "bundles/crm", {"identity": "none"})
        portal.agent().call("crm__echo", **{HEADER: "forged"})
        assert HEADER not in manifest.received("/echo")[-1].headers
        portal.ok("DELETE", "bundles/crm")
    assert {request.headers[HEADER] for request in web.requests} == {None}


@pytest.mark.once
def test_what_a_caller_sends_is_dropped_and_an_anonymous_one_has_none(portal, upstream, era):
    portal.add_bundle("crm", identity="jwt", **upstream.bundle)
    portal.add_route("open", "crm", anonymous=True)
    agent = portal.agent("/mcp/open", era, key=None)
    forged = agent.message("tools/call", {"name": "crm__echo", "_meta": {MEMBER: "forged"}})
    assert agent.post(forged, {HEADER: "forged"}).status_code == 200
    [call] = upstream.called()
    assert (call.meta.get(MEMBER), call.http.headers[HEADER]) == (None, None)


@pytest.mark.once
def test_a_put_keeps_it_and_a_checks_call_has_it(portal, people, upstream):
    portal.add_bundle("crm", identity="jwt", **upstream.bundle)
    assert portal.ok("PUT", "bundles/crm", upstream.bundle)["identity"] == "jwt"
    bench = people.admin.bench
    bench.ended(bench.post("checks/start", {"tool": "echo"}, server="crm"))
    tokens = [call.http.headers[HEADER] for call in upstream.called()]
    assert {claims_of(portal, token)["name"] for token in tokens} == {"admin"}


def test_a_rotation_overlaps_and_may_be_delayed(portal, upstream):
    def rotate(**times):
        return portal.ok("POST", "signing-keys/rotate", times)["kid"]

    def signer():
        return jwt.get_unverified_header(last_token(portal, upstream))["kid"]

    portal.add_bundle("crm", identity="jwt", **upstream.bundle)
    first = rotate(overlapSeconds=0)
    old_token = last_token(portal, upstream)
    second = rotate()
    assert (published(portal), signer()) == ([second, first], second)
    assert claims_of(portal, old_token)["name"] == "root"
    waiting = rotate(delaySeconds=600)
    assert (published(portal), signer()) == ([waiting, second, first], second)
    form = {"delay_seconds": 0, "overlap_seconds": 0}
    assert "added successfully" in portal.submit("/admin/registry/signingkey/add/", form)
    assert (
        published(portal) == [signer()] == [key["kid"] for key in portal.ok("GET", "signing-keys")]
    )
    with pytest.raises(jwt.PyJWKClientError):
        claims_of(portal, old_token)
    assert signer() in portal.ok("GET", "/api/audit")["results"][0]["subject"]


@pytest.mark.slow
def test_the_key_is_encrypted_outlasts_a_restart_and_is_in_a_backup(new_portal, tmp_path):
    portal = new_portal().start(worker=False)
    before = portal.ok("GET", "/.well-known/jwks.json")
    assert "d" not in before["keys"][0]
    portal.stop()
    assert portal.start(worker=False).ok("GET", "/.well-known/jwks.json") == before
    portal.output_of("backup", str(tmp_path / "all.gz"))
    backup = gzip.decompress((tmp_path / "all.gz").read_bytes()).decode()
    [row] = portal.sql("SELECT private_pem FROM registry_signingkey")
    assert row["private_pem"] in backup
    assert "PRIVATE KEY" not in backup

"""Which hosts, origins and proxies the portal trusts."""

import pytest


@pytest.mark.parametrize("path", ["/mcp", "/api/portal/bundles", "/", "/static/portal/icon.svg"])
@pytest.mark.once
def test_a_foreign_host_or_origin_is_refused(portal, path):
    def status(**headers):
        return portal.api("GET", path, headers=headers).status_code

    assert status(Host="evil.example") == 400
    foreign = [
        "http://evil.example",
        "null",
        "http://127.0.0.1:1",
        f"https://localhost:{portal.port}",
    ]
    assert [status(Origin=origin) for origin in foreign] == [403] * 4
    for host in ("localhost", "127.0.0.1", "[::1]"):
        assert (
            status(Host=f"{host}:{portal.port}", Origin=f"http://{host}:{portal.port}") == status()
        )


def test_probes_need_no_key_and_take_any_host(portal):
    for path in ("/health", "/ready", "/ready/"):
        assert portal.api("GET", path, key=None, headers={"Host": "10.0.0.7"}).status_code == 200


@pytest.mark.once
@pytest.mark.slow
def test_only_a_trusted_proxy_names_the_client(new_portal):
    for proxies, address in (("127.0.0.1,10.0.0.0/8", "203.0.113.9"), ("", "127.0.0.1")):
        with new_portal(PORTAL_TRUSTED_PROXIES=proxies).start() as portal:
            hops = {"X-Forwarded-For": "198.51.100.1, 203.0.113.9, 10.1.1.1"}
            portal.http.get(portal.run("login-link").stdout.strip(), headers=hops)
            [event] = portal.sql("SELECT detail FROM registry_auditevent ORDER BY id DESC LIMIT 1")
            assert event["detail"].endswith(f"from {address}.")

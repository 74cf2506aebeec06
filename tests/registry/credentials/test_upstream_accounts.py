"""The gateway as a client of OAuth-protected servers, and of those that take each user's key."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from yarl import URL

from tests.servers.scripted import text
from tests.servers.web import Reply
from tests.support.bench import text_in
from tests.support.waiting import eventually

MACHINE = {"oauthClientId": "machine", "oauthClientSecret": "the machine's secret"}


@pytest.fixture
def control(portal, protected):
    def control(**orders):
        return portal.http.post(f"{protected}/control", json=orders).json()

    yield control
    control(lifetime=3600)


def callback_url(person, url, name):
    """The portal's callback, once the person has signed in at the server under that name."""
    asking = person.get(url).url
    return person.get(asking.copy_add_param("name", name), follow_redirects=False).headers[
        "location"
    ]


def start(person, bundle_id="safe"):
    return person.post(f"/connect/{bundle_id}", follow_redirects=False).headers["location"]


def connect(person, name):
    assert ">connected<" in person.get(callback_url(person, start(person), name)).text


def add(portal, people, protected, auth):
    job = portal.create_bundle("safe", kind="mcp", url=f"{protected}/mcp", auth=auth)
    assert f"open {portal.url}/connect/safe to connect" in job["problems"][0]["message"]
    connect(people.admin, "the admin")
    assert portal.sync("safe").status_code == 200
    people.team("blue", bundles=["safe"])


@pytest.mark.slow
def test_two_users_get_their_own_identity(portal, people, protected, control, era):
    add(portal, people, protected, "per-user")
    first, second = people.member("blue"), people.member("blue")
    agents = [portal.agent(era=era, key=person.new_key()) for person in (first, second)]
    for _ in range(6):
        assert f"open {portal.url}/connect/safe to connect" in agents[0].error_text("safe__whoami")
    connect(first, "one")
    assert "/connect/safe" in agents[1].error_text("safe__whoami")
    connect(second, "two")
    assert [agent.say("safe__whoami") for agent in agents * 2] == ["one", "two"] * 2
    assert "two" in second.bench.send("safe__whoami", {})
    assert "this caller is not a user" in portal.agent().error_text("safe__whoami")
    assert agents[0].say("safe__leak") == "[REDACTED]"
    assert "refresh-" not in portal.everything_stored()

    revoked = control().get("revocations", 0)
    first.post("/connect/safe", {"disconnect": ""})
    assert "/connect/safe" in agents[0].error_text("safe__whoami")
    assert agents[1].say("safe__whoami") == "two"
    assert control()["revocations"] > revoked


def test_a_shared_token_is_refreshed_once_however_many_need_it(portal, people, protected, control):
    add(portal, people, protected, "shared")
    assert people.member("blue").post("/connect/safe").status_code == 403
    agent = portal.agent()
    assert agent.say("safe__whoami") == "the admin"
    before = control(forget=["access"]).get("refreshes", 0)
    with ThreadPoolExecutor(17) as pool:
        # A sync has a client of its own, and in production a process of its own.
        sync = pool.submit(portal.sync, "safe")
        assert set(pool.map(agent.say, ["safe__whoami"] * 16)) == {"the admin"}
        assert sync.result().status_code == 200
    assert control(forget=["access", "refresh"])["refreshes"] == before + 1
    assert "/connect/safe" in agent.error_text("safe__whoami")


@pytest.mark.slow
def test_a_token_is_refreshed_before_it_expires(portal, people, protected, control):
    control(lifetime=1)
    add(portal, people, protected, "shared")
    agent, before = portal.agent(), control().get("refreshes", 0)
    eventually(lambda: agent.say("safe__whoami") and control().get("refreshes", 0) > before + 1)


def test_client_credentials_need_nobody(portal, protected, control):
    fields = {"kind": "mcp", "url": f"{protected}/mcp", "auth": "client-credentials", **MACHINE}
    assert (
        "oauthIssuer"
        in portal.api("POST", "bundles", {"bundleId": "safe", **fields}).json()["errors"]
    )
    before = control().get("grants", 0)
    portal.add_bundle("safe", oauthIssuer=protected, **fields)
    assert portal.agent().say("safe__whoami") == "the machine"
    assert control(forget=["access"])["grants"] == before + 1
    assert portal.agent().say("safe__whoami") == "the machine"
    assert (
        MACHINE["oauthClientSecret"] not in portal.everything_stored() + portal.run("export").stdout
    )

    moved = portal.api("PATCH", "bundles/safe", {"oauthIssuer": "http://127.0.0.1:9"})
    assert "Send this secret again" in moved.json()["errors"]["oauthClientSecret"][0]
    portal.ok("PATCH", "bundles/safe", {"oauthClientSecret": "a wrong secret"})
    assert "invalid_client" in portal.sync("safe").json()["problems"][0]["message"]


@pytest.mark.once
def test_a_wrong_state_or_another_browser_connects_nothing(portal, people, protected):
    add(portal, people, protected, "per-user")
    person, other = people.member("blue"), people.member("blue")
    back = callback_url(person, start(person), "one")
    for visitor, url in ((person, str(URL(back).update_query(state="wrong"))), (other, back)):
        refusal = visitor.get(url)
        assert (refusal.status_code, "Its state is not" in refusal.text) == (400, True)
        assert ">connected<" not in visitor.get("/connect/safe").text
    assert ">connected<" in person.get(back).text
    assert person.get(back).status_code == 400


def test_each_user_has_their_own_api_key_which_goes_nowhere_new(portal, people, upstream):
    keys = {"first-users-key": "one", "second-users-key": "two"}

    def answer(call):
        key = call.http.headers["X-Key"]
        return text(f"{keys[key]} {key}") if key in keys else Reply({}, 401)

    upstream.on_call(answer)
    own = {"auth": "per-user-key", "apiKeyHeader": "X-Key", "apiKey": "only-for-lists"}
    portal.add_bundle("safe", **own, **upstream.bundle)
    people.team("blue", bundles=["safe"])
    for key, name in keys.items():
        person = people.member("blue")
        agent = portal.agent(key=person.new_key())
        assert "it needs your account" in agent.error_text("safe__echo")
        person.post("/connect/safe", {"key": "mistyped"})
        assert "no longer accepts your account" in agent.error_text("safe__echo")
        assert all(">refused<" in person.get(path).text for path in ("/connect/safe", "/account"))
        person.post("/connect/safe", {"key": f" {key}\n"})
        assert agent.say("safe__echo") == f"{name} [REDACTED]"
        assert key not in portal.everything_stored()
    for url in (f"{upstream.origin}/other-tenant", upstream.url):
        portal.ok("PATCH", "bundles/safe", {"url": url})
    assert "it needs your account" in agent.error_text("safe__echo")


@pytest.mark.parametrize("auth", ["per-user", "shared", "client-credentials"])
@pytest.mark.slow
@pytest.mark.once
def test_a_bench_connection_signs_in_too(portal, people, protected, auth):
    people.team("blue")
    first, second = people.member("blue"), people.member("blue")
    settings = {"transport": "streamable-http", "url": f"{protected}/mcp", "auth": auth}
    if auth == "client-credentials":
        settings |= {"oauth_issuer": protected, "oauth_client_id": "machine"}
        settings |= {"oauth_client_secret": MACHINE["oauthClientSecret"]}

    def whoami(person, name):
        bench = person.bench
        tab = bench.new_tab()
        if url := bench.post("tabs/connect", settings, tab=tab).headers.get("HX-Redirect"):
            assert 'hx-trigger="load, submit"' in person.get(callback_url(person, url, name)).text
            bench.post("tabs/connect", settings, tab=tab)
        eventually(lambda: bench.states()[tab] != "connecting")
        assert bench.states()[tab] == "connected", text_in(bench.get("tools", tab=tab).text)
        return bench.send("whoami", {}, tab=tab).partition('"result": "')[2].partition('"')[0]

    expected = {"per-user": ["one", "two"], "shared": ["one"] * 2}.get(auth, ["the machine"] * 2)
    assert [whoami(first, "one"), whoami(second, "two")] == expected


@pytest.mark.once
def test_a_sync_stops_using_the_account_of_a_former_maintainer(portal, people, protected):
    people.team("blue")
    portal.create_bundle("safe", kind="mcp", url=f"{protected}/mcp", auth="per-user", team="blue")
    maintainer = people.member("blue", "maintainer")
    connect(maintainer, "one")
    assert portal.sync("safe").status_code == 200
    people.set_role("blue", maintainer, "tester")
    assert "an admin or a maintainer" in portal.sync("safe").json()["problems"][0]["message"]


@pytest.mark.once
def test_a_subscription_uses_its_users_own_key(portal, people, new_upstream):
    upstream = new_upstream("legacy")
    upstream.announce_changes()
    portal.add_bundle("safe", auth="per-user-key", apiKey="only-for-lists", **upstream.bundle)
    people.team("blue", bundles=["safe"])
    person = people.member("blue")
    person.post("/connect/safe", {"key": "the-users-own-key"})
    with portal.agent(key=person.new_key()).listening("mcp://safe/memo:a") as stream:
        [subscribed] = upstream.called("resources/subscribe")
        assert subscribed.http.headers["Authorization"] == "Bearer the-users-own-key"
        upstream.announce("resources/updated", uri="memo:a")
        assert next(stream)["params"]["uri"] == "mcp://safe/memo:a"


@pytest.fixture
def accepted_keys(portal, people, upstream):
    """The team blue's bundle safe, whose server answers only to the keys in this set."""
    keys = {"first-key", "second-key", "testers-key"}

    def serve(request):
        return upstream.serve(request) if request.headers.get("X-Key") in keys else Reply({}, 401)

    upstream.routes["/mcp"] = serve
    people.team("blue")
    own = {"auth": "per-user-key", "apiKeyHeader": "X-Key", "team": "blue"}
    portal.create_bundle("safe", **own, **upstream.bundle)
    return keys


def test_a_key_shows_as_connected_only_while_the_server_takes_it(portal, people, accepted_keys):
    person = people.member("blue", "maintainer")
    page = person.post("/connect/safe", {"key": "mistyped"}).text
    assert ("The server refused this key" in page, ">connected<" in page) == (True, False)
    assert ">connected<" in person.post("/connect/safe", {"key": "first-key"}).text
    portal.sync("safe")
    agent = portal.agent(key=person.new_key())
    accepted_keys.remove("first-key")
    assert "no longer accepts" in agent.error_text("safe__echo")
    assert ">refused<" in person.get("/account").text
    accepted_keys.add("first-key")
    agent.say("safe__echo")
    assert ">connected<" in person.get("/account").text


@pytest.mark.once
def test_a_maintainers_disconnect_takes_nothing_from_others(portal, people, accepted_keys):
    first, second = people.member("blue", "maintainer"), people.member("blue", "maintainer")
    tester = people.member("blue")
    for person, key in ((first, "first-key"), (second, "second-key"), (tester, "testers-key")):
        person.post("/connect/safe", {"key": key})
    portal.sync("safe")
    second.post("/connect/safe", {"disconnect": ""})
    assert portal.sync("safe").status_code == 200
    assert "are not affected" in first.post("/connect/safe", {"disconnect": ""}).text

    portal.sql("UPDATE registry_bundle SET health = 'unknown', next_check_at = '2020-01-01'")
    eventually(lambda: portal.ok("GET", "bundles/safe")["health"] == "healthy")
    portal.sync("safe")
    assert portal.ok("GET", "bundles/safe")["health"] == "degraded"
    assert portal.agent(key=tester.new_key()).say("safe__echo") == "echo"


@pytest.mark.once
def test_a_viewer_is_offered_only_what_they_can_use(portal, people, accepted_keys):
    people.admin.post("/connect/safe", {"key": "first-key"})
    portal.sync("safe")
    person = people.member("blue")
    assert "/connect/safe" in person.get("/").text
    person.post("/connect/safe", {"key": "testers-key"})
    people.set_role("blue", person, "viewer")
    assert person.post("/connect/safe", {"key": "second-key"}).status_code == 403
    account = person.post("/connect/safe", {"disconnect": ""})
    assert (account.url.path, "/connect/safe" in account.text) == ("/account", False)
    assert "view only" in person.get("/overview").text
    portal.add_route("till", "safe")
    portal.ok("PATCH", "teams/blue", {"routes": ["till"]})
    home = person.get("/overview").text
    assert ("/connect/safe" in home, "but not call them" in home) == (False, True)

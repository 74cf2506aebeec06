"""Every URL and websocket, as each kind of visitor. A URL without a rule here fails the walk."""

import re
import secrets
import uuid
from dataclasses import dataclass

import pytest
from django.urls import URLResolver, get_resolver
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from gateway.endpoint.app import PREFIXES
from portal.server.application import SOCKETS
from tests.servers.scripted import tool
from tests.support.people import find_in_page
from tests.support.policies import ask

# The outsider maintains another team. The loner has none.
RANKS = ["anonymous", "loner", "member", "viewer", "tester", "maintainer", "admin"]
VISITORS = ["anonymous", "loner", "outsider", *RANKS[2:]]
SUITE = {"cases": {"lists": {"request": {"method": "tools/list"}}}}
NOBODYS = uuid.uuid4()


@dataclass
class Rule:
    """`lowest` may do it. "anyone" is anonymous too, "user" the loner too, and None is nobody.

    What names an object of the team, the outsider must not find.
    """

    request: str
    lowest: str | None
    body: dict | None = None
    is_teams: bool = False
    # For what a member may do, though a viewer may not.
    is_for_members: bool = False

    def allows(self, visitor):
        if visitor == "member" and self.is_for_members:
            return True
        if visitor == "outsider":
            return not self.is_teams and self.allows("maintainer")
        lowest = {"anyone": "anonymous", "user": "loner"}.get(self.lowest, self.lowest)
        return lowest is not None and RANKS.index(visitor) >= RANKS.index(lowest)


def teams(request, lowest, body=None, **options):
    return Rule(request, lowest, body, is_teams=True, **options)


def each(methods, path, lowest, body=None, kind=Rule):
    return [kind(f"{method} {path}", lowest, body) for method in methods.split()]


CALL = {"serverId": "own", "name": "echo"}
FORM = "?server=own&panel=tools&name=echo"
PANELS = "tools resources prompts router code console playground checks fuzz"
RULES = [
    *(Rule(f"GET {path}", "anyone") for path in ("/health", "/ready", "/login", "/held-form")),
    Rule("GET /join/{invitation}", "anyone"),
    Rule("GET /login/used-up", None),
    Rule("POST /login/oidc", None),
    Rule("GET /login/oidc/callback", None),
    Rule("GET /logout", "anyone"),
    Rule("GET /.well-known/oauth-authorization-server", "anyone"),
    Rule("GET /.well-known/oauth-authorization-server/portal", "anyone"),
    Rule("GET /.well-known/openid-configuration", "anyone"),
    Rule("GET /.well-known/jwks.json", "anyone"),
    # Only a portal on https has it.
    Rule("GET /client-metadata.json", None),
    Rule("GET /.well-known/oauth-protected-resource/mcp/shop", "anyone"),
    *(Rule(f"POST /oauth/{name}", "anyone") for name in ("token", "revoke", "register")),
    Rule("GET /oauth/register/someone", None),
    teams("GET /oauth/authorize?resource={portal}/mcp/shop", "member"),
    *(Rule(f"GET {path}", "user") for path in ("/", "/account", "/account/password")),
    Rule("GET /overview", "viewer"),
    *(
        Rule(f"GET {path}", "user")
        for path in ("/catalog", "/api/catalog", "/catalog/bundles/open")
    ),
    Rule("POST /catalog/key", "member"),
    Rule("POST /catalog/bundles/open", "member"),
    teams("GET /catalog/bundles/own", "member"),
    teams("GET /catalog/routes/shop", "member"),
    teams("POST /access-requests/{new_request}", "maintainer", {"step": "deny"}),
    Rule("GET /api/access-requests", "user"),
    Rule("POST /api/access-requests", "member"),
    teams("GET /api/access-requests/{new_request}", "maintainer"),
    *(
        teams(f"POST /api/access-requests/{{new_request}}/{step}", "maintainer")
        for step in ("approve", "deny", "revoke")
    ),
    teams("POST /api/access-requests/{new_request}/withdraw", "admin"),
    Rule("GET /registries", "admin"),
    Rule("GET /v0.1/servers", "anyone"),
    teams("GET /v0.1/servers/localhost/shop/versions", "tester", is_for_members=True),
    teams("GET /v0.1/servers/localhost/shop/versions/latest", "tester", is_for_members=True),
    Rule("POST /account/keys/{maintainers_key}/revoke", None),
    Rule(f"POST /account/clients/{NOBODYS}/revoke", None),
    teams("GET /bundles/own/clients", "member"),
    teams("GET /connect/personal", "tester", is_for_members=True),
    Rule("GET /connect/callback/0?state=none", "user"),
    *(Rule(f"GET {path}", "admin") for path in ("/import", "/why", "/audit", "/metrics")),
    teams("GET /review/own", "maintainer"),
    teams("POST /review/own/{snapshot}", "maintainer"),
    teams("GET /review/granted", "admin"),
    Rule("GET /routes/shop/usage", "admin"),
    Rule("GET /approvals", "user"),
    teams("GET /approvals/{approval}", "maintainer"),
    teams("POST /approvals/{approval}/decide", "maintainer"),
    # A team's pages
    *each("GET POST", "/teams/blue/new-policy", "maintainer", kind=teams),
    teams("POST /teams/blue/new-policy/check", "maintainer"),
    *each("GET POST", "/teams/blue/policies/rule", "maintainer", kind=teams),
    teams("POST /teams/blue/policies/rule/check", "maintainer"),
    teams("POST /teams/blue/policies/rule/switch", "maintainer"),
    teams("POST /teams/blue/policies/{new_policy}/delete", "maintainer"),
    Rule("GET /teams/red/policies/rule", None),
    *each("GET POST", "/teams/blue/new-route", "maintainer", kind=teams),
    teams("POST /teams/blue/new-route/cost", "maintainer"),
    *each("GET POST", "/teams/blue/routes/mine", "maintainer", kind=teams),
    teams("POST /teams/blue/routes/mine/cost", "maintainer"),
    teams("POST /teams/blue/routes/{new_route}/delete", "maintainer"),
    Rule("GET /teams/blue/routes/shop", None),
    teams("GET /teams/blue", "member"),
    teams("POST /teams/blue/members", "maintainer"),
    teams("POST /teams/blue/invitations", "maintainer"),
    teams("POST /teams/blue/invitations/{new_invitation}/withdraw", "maintainer"),
    teams("POST /teams/blue/keys", "maintainer"),
    teams("GET /keys/{new_key}", "maintainer"),
    Rule("GET /keys/{maintainers_key}", "admin"),
    teams("POST /teams/blue/keys/{new_key}/revoke", "maintainer"),
    *each("GET POST", "/teams/blue/new-bundle", "maintainer", kind=teams),
    teams("POST /teams/blue/new-bundle/find", "maintainer"),
    teams("POST /teams/blue/check-bundle", "maintainer"),
    *each("GET POST", "/teams/blue/bundles/own", "maintainer", kind=teams),
    teams("POST /teams/blue/bundles/own/sync", "maintainer"),
    teams("POST /teams/blue/bundles/{new_bundle}/delete", "maintainer"),
    Rule("GET /teams/blue/bundles/granted", None),
    Rule("GET /teams/red/bundles/own", None),
    # The bench
    *(Rule(f"GET /bench{page}", "viewer") for page in ("", "/logs", "/entries", "/tabs/states")),
    *(teams(f"GET /bench/{panel}?server=own", "viewer") for panel in PANELS.split()),
    teams("GET /bench/suites?suite={suite}", "viewer"),
    teams("GET /bench/history?call={call}", "viewer"),
    teams("GET /bench/variables?environment={environment}", "tester"),
    teams("GET /bench/playground?system={prompt}", "tester"),
    *(teams(f"POST /bench/form/{name}{FORM}", "viewer") for name in ("edit", "complete")),
    *(teams(f"POST /bench/form/{name}{FORM}", "tester") for name in ("send", "curl")),
    Rule("POST /bench/console/preset", "viewer", {"preset": "Tools/List"}),
    teams("POST /bench/code/run?server=own", "tester"),
    Rule("POST /bench/history/save-as-tool", "admin"),
    teams("POST /bench/console/send?server=own", "tester"),
    teams("POST /bench/playground/send?server=own", "tester"),
    teams("GET /bench/playground/switches?server=own", "viewer"),
    Rule("POST /bench/playground/delete", "tester"),
    Rule("GET /bench/playground/allowed", "viewer"),
    Rule("POST /bench/playground/take-back", "tester"),
    Rule("GET /bench/playground/inserting", "viewer"),
    teams(f"POST /bench/playground/insert{FORM}", "tester"),
    teams("POST /bench/system-prompts/save?system={prompt}", "tester"),
    teams("POST /bench/system-prompts/delete?system={new_prompt}", "tester"),
    Rule("GET /bench/system-prompts/export", "viewer"),
    Rule("POST /bench/system-prompts/import", "tester"),
    teams("POST /bench/checks/start?server=granted", "tester"),
    teams("POST /bench/fuzz/start?server=granted", "tester"),
    teams("POST /bench/router/save-as-test?server=granted&query=echo&test=echo", "tester"),
    Rule("POST /bench/playground/save-as-test", "tester"),
    # A conversation is its user's alone.
    Rule("GET /bench/playground/test?conversation=0", None),
    teams("POST /bench/suites/save?suite={suite}", "tester"),
    teams("POST /bench/suites/delete?suite={new_suite}", "tester"),
    teams("GET /bench/suites/export?suite={suite}", "viewer"),
    teams("POST /bench/suites/start?suite={suite}", "tester"),
    teams("GET /bench/suites/runs/{run}", "viewer"),
    teams("POST /bench/suites/runs/{run}/cancel", "tester"),
    teams("POST /bench/history/save-as-test?call={call}", "tester"),
    teams("POST /bench/history/replay?call={call}", "tester"),
    teams("POST /bench/history/share?call={call}", "admin", {"shared": "yes", "team": "{team}"}),
    # A run and a tab are their user's alone: here, the admin's.
    teams("GET /bench/runs/{admins_run}", "admin"),
    teams("GET /bench/runs/{admins_run}/response", "admin"),
    *(
        teams(f"POST /bench/runs/{{admins_run}}/{name}", "admin")
        for name in ("cancel", "redraw", "answer", "save-finding")
    ),
    teams("POST /bench/apps/start?run={admins_run}", "admin"),
    # Whoever takes a run's outcome ends it, so this comes after the others.
    teams("POST /bench/runs/{admins_run}/outcome", "admin"),
    Rule("POST /bench/playground/app?conversation=0", None),
    Rule("POST /bench/apps/request?bundle=own", "tester"),
    Rule("GET /bench/apps/frame", "anyone"),
    *(
        teams(f"POST /bench/tabs/{name}?tab={{admins_tab}}", "admin")
        for name in ("connect", "disconnect", "sign-out", "save", "register")
    ),
    *(Rule(f"POST /bench/tabs/{name}", "tester") for name in ("close", "keep")),
    teams("POST /bench/tabs/new?saved={saved}", "tester"),
    teams("POST /bench/tabs/forget?saved={new_saved}", "tester"),
    teams("POST /bench/variables/save?environment={environment}", "tester"),
    teams("POST /bench/variables/delete?environment={new_environment}", "tester"),
    teams("POST /bench/variables/choose", "tester", {"environment": "{environment}"}),
    # The API
    *(Rule(f"GET /api/{path}", "user") for path in ("schema", "docs", "logs", "calls")),
    Rule("DELETE /api/logs", "admin"),
    Rule("GET /api/nothing", None),
    *each("GET POST", "/api/portal/bundles", "maintainer"),
    *each("GET PUT PATCH", "/api/portal/bundles/own", "maintainer", kind=teams),
    *each("GET PATCH", "/api/portal/bundles/granted", "admin", kind=teams),
    teams("DELETE /api/portal/bundles/{new_bundle}", "maintainer"),
    teams("POST /api/portal/bundles/own/sync?wait=0", "maintainer"),
    teams("POST /api/portal/bundles/granted/sync?wait=0", "admin"),
    teams("GET /api/portal/bundles/own/snapshots", "maintainer"),
    teams("POST /api/portal/bundles/own/snapshots/{snapshot}/publish", "maintainer"),
    teams("POST /api/portal/bundles/own/snapshots/{snapshot}/reject", "maintainer"),
    teams("GET /api/portal/jobs/{job}", "maintainer"),
    teams("GET /api/portal/registry/shop", "admin"),
    *(Rule(f"POST /api/portal/{name}", "admin") for name in ("import", "apply")),
    Rule("GET /api/portal/export", "admin"),
    *each("GET POST", "/api/portal/routes", "maintainer"),
    *each("GET PATCH", "/api/portal/routes/mine", "maintainer", kind=teams),
    teams("DELETE /api/portal/routes/{new_route}", "maintainer"),
    *(Rule(f"GET /api/portal/{name}/none", None) for name in ("webhooks", "providers")),
    *(
        Rule(f"{method} /api/portal/{name}", "admin")
        for method in ("GET", "POST")
        for name in ("teams", "keys", "webhooks", "providers")
    ),
    *each("GET PATCH", "/api/portal/routes/shop", "admin"),
    Rule("GET /api/portal/routes/shop/usage", "admin"),
    *each("GET POST", "/api/portal/policies", "maintainer"),
    Rule("POST /api/portal/masks/try", "maintainer"),
    Rule("GET /api/audit", "admin"),
    *each("GET POST", "/api/portal/example-jobs", "admin"),
    Rule("GET /api/portal/example-jobs/0", None),
    Rule("POST /api/portal/example-jobs/0/cancel", None),
    Rule("GET /api/portal/signing-keys", "admin"),
    Rule("POST /api/portal/signing-keys/rotate", "admin"),
    *each("GET PATCH", "/api/portal/policies/rule", "maintainer", kind=teams),
    teams("GET /api/portal/policies/rule/observed", "maintainer"),
    teams("DELETE /api/portal/policies/{new_policy}", "maintainer"),
    *(Rule(f"GET /api/{path}", "user") for path in ("approvals", "quotas")),
    teams("GET /api/approvals/{approval}", "maintainer"),
    *(
        teams(f"POST /api/approvals/{{approval}}/{name}", "maintainer")
        for name in ("approve", "deny")
    ),
    *each("GET PATCH", "/api/portal/teams/blue", "admin"),
    *each("GET DELETE", "/api/portal/keys/{new_key}", "admin"),
    Rule("POST /api/portal/keys/{new_key}/rotate", "admin"),
    *(teams(f"POST /api/test/{name}", "tester", CALL) for name in ("call", "call-tool")),
    teams("POST /api/test/prompts/get", "tester", {"serverId": "own", "name": "hello"}),
    teams("POST /api/test/resources/read", "tester", {"serverId": "own", "uri": "memo:1"}),
    *(
        teams(f"GET /api/test/{name}?serverId=own", "member")
        for name in ("tools", "prompts", "resources")
    ),
    teams("POST /api/test/semantic-search", "member", {"query": "echo", "routeKey": "shop"}),
    teams("POST /api/agent/chat", "tester", {"message": "echo", "routeKey": "shop"}),
    teams("POST /api/test/fuzz", "tester", {"serverId": "own"}),
    teams("GET /api/portal/bundles/own/recording", "member"),
    teams("GET /api/calls/{call}", "viewer"),
    teams("POST /api/calls/{call}/replay", "tester"),
    Rule("GET /api/suites", "viewer"),
    Rule("POST /api/suites", "tester"),
    teams("GET /api/suites/{suite}", "viewer"),
    *each("PUT PATCH", "/api/suites/{suite}", "tester", kind=teams),
    teams("DELETE /api/suites/{new_suite}", "tester"),
    teams("POST /api/suites/{suite}/runs?wait=0", "tester"),
    teams("GET /api/suites/{suite}/runs", "viewer"),
    teams("GET /api/runs/{run}", "viewer"),
]
# With each visitor's personal key, since a cookie counts for nothing here.
MCP_RULES = [
    Rule("POST /mcp", "user"),
    Rule("POST /sse", "user"),
    *(teams(f"POST /{way}/shop", "member") for way in ("mcp", "sse")),
    *(teams(f"POST /{way}/bundles/own", "member") for way in ("mcp", "sse")),
]
SOCKET_RULES = [Rule("GET /ws/logs", "user")]


def patterns(resolver=None, prefix=""):
    for entry in (resolver or get_resolver()).url_patterns:
        if isinstance(entry, URLResolver):
            yield from patterns(entry, prefix + str(entry.pattern))
        else:
            yield prefix + str(entry.pattern).removeprefix("^")


def admin_rules():
    """Whatever is added below /admin/ is for admins, and is walked without being listed."""
    for pattern in patterns():
        if pattern.startswith("admin/") and pattern != "admin/logout/":
            path = re.sub(r"\(\?P<app_label>.*\)", "registry", pattern).removesuffix("$")
            yield Rule("GET /" + re.sub(r"\(\?P<.*\)|<[^>]*>", "1", path), "admin")


def without_rule(rules):
    blanks = {
        "admins_run": NOBODYS,
        "call": NOBODYS,
        "new_bundle": "b",
        "new_policy": "p",
        "new_route": "r",
        "approval": NOBODYS,
    }
    paths = [rule.request.split()[1].partition("?")[0] for rule in rules]
    paths = [re.sub(r"{(\w+)}", lambda m: str(blanks.get(m[1], 1)), path) for path in paths]
    stated = {get_resolver().resolve(path).route.removeprefix("^").rstrip("/") for path in paths}
    missing = [p for p in patterns() if p.rstrip("/") not in stated and not p.startswith("admin/")]
    missing += [p for p in PREFIXES if not any(p in rule.request for rule in MCP_RULES)]
    return missing + [path for path in SOCKETS if f"GET {path}" not in str(SOCKET_RULES)]


class World(dict):
    """The team blue's objects. A name that starts with new_ makes one that may be destroyed."""

    def __init__(self, people, upstream):
        self.portal, self.admin, self.upstream = people.portal, people.admin, upstream
        portal, bench = self.portal, people.admin.bench
        upstream.offer(
            tool("echo"), prompts=[{"name": "hello"}], resources=[{"uri": "memo:1", "name": "m"}]
        )
        portal.add_bundle("granted", **upstream.bundle)
        portal.add_route("shop", "granted")
        people.team("blue", routes=["shop"], bundles=["granted"])
        people.team("red")
        job = portal.add_bundle("own", team="blue", **upstream.bundle)
        portal.add_bundle("personal", team="blue", auth="per-user-key", **upstream.bundle)
        portal.add_bundle("open", team="blue", discoverable=True, **upstream.bundle)
        portal.add_route("mine", "own", team="blue")
        self.update(portal=portal.url, job=job["id"], snapshot=job["snapshotId"])
        self["team"] = self.newest("registry_team WHERE name = 'blue'")
        self["admins_tab"] = bench.new_tab()
        for name in ("suite", "environment", "prompt", "saved"):
            self[name] = self[f"new_{name}"]
        self["run"] = portal.ok("POST", f"/api/suites/{self['suite']}/runs")["id"]
        key = self.admin.new_key("/teams/blue/keys")
        self["call"] = portal.ok("POST", "/api/test/call", CALL, key=key)["callId"]
        self["invitation"] = self.admin.invite("blue").rpartition("/")[2]
        started = bench.post("form/send", {"raw": "{}"}, server="own", panel="tools", name="echo")
        self["admins_run"] = find_in_page(r"runs/([\w-]+)", started)
        bench.ended(started)
        rule = {"approvers": "team:blue", "waitSeconds": 0, "match": {"callers": ["root"]}}
        portal.add_policy("rule", "approve", team="blue", **rule)
        self["approval"] = ask(portal.agent(), "own__echo")

    def newest(self, table):
        return self.portal.sql(f"SELECT max(id) AS id FROM {table}")[0]["id"]

    def __missing__(self, kind):
        name = f"n{secrets.token_hex(4)}"
        kind = kind.removeprefix("new_")
        return self.make_by_api(kind, name) or self.make_by_form(kind, name)

    def make_by_api(self, kind, name):
        match kind:
            case "route":
                return self.portal.add_route(name, team="blue")["routeKey"]
            case "request":
                self.portal.ok("POST", "teams", {"name": name})
                fields = {"team": name, "bundleId": "open", "reason": "To try it."}
                return self.portal.ok("POST", "/api/access-requests", fields)["id"]
            case "bundle":
                fields = {"bundleId": name, "team": "blue", "enabled": False}
                return self.portal.ok("POST", "bundles", fields | self.upstream.bundle)["bundleId"]
            case "policy":
                return self.portal.add_policy(name, "deny", team="blue", enabled=False)["name"]
            case "suite":
                fields = {"name": name, "team": "blue", "bundleId": "own", **SUITE}
                return self.portal.ok("POST", "/api/suites", fields)["id"]

    def make_by_form(self, kind, name):
        post, form = self.admin.post, {"name": name, "text": "Be brief.", "team": self["team"]}
        match kind:
            case "invitation":
                self.admin.invite("blue")
                return self.newest("registry_invitation")
            case "key":
                self.admin.new_key("/teams/blue/keys")
                return self.newest("registry_appkey")
            case "environment":
                post("/bench/variables/save", form)
                return self.newest("testbench_environment")
            case "prompt":
                post("/bench/system-prompts/save", form)
                return self.newest("testbench_systemprompt")
            case "saved":
                post(f"/bench/tabs/save?tab={self['admins_tab']}", form)
                return self.newest("testbench_savedconnection")


def verdict(response):
    """Allowed, or else the status of the refusal."""
    assert response.status_code < 500, response.text
    goes_to = response.headers.get("location", "")
    is_sent_away = goes_to in ("/", "/catalog") and response.url.path.startswith(
        ("/bench", "/overview")
    )
    if goes_to.startswith(("/login", "/admin/login")) or is_sent_away:
        return 401
    return response.status_code if response.status_code in (401, 403, 404) else "allowed"


def test_a_url_without_a_rule_is_noticed():
    assert without_rule(RULES) == []
    assert without_rule([rule for rule in RULES if rule.request != "GET /audit"]) == [
        "audit",
        "audit/",
    ]


@pytest.mark.once
@pytest.mark.slow
# It makes some 3,500 requests.
@pytest.mark.timeout(600)
def test_each_url_is_open_to_those_whom_its_rule_names(portal, people, upstream):
    assert without_rule(RULES) == []
    world = World(people, upstream)
    crowd = {role: people.member("blue", role) for role in RANKS[2:-1]}
    crowd |= {"outsider": people.member("red", "maintainer"), "loner": people.member("red")}
    crowd |= {"anonymous": people.visitor(), "admin": people.admin}
    people.set_role("red", crowd["loner"], None)
    keys = {name: person.new_key() for name, person in crowd.items() if name != "anonymous"}
    people.member("blue", "maintainer").new_key()
    world["maintainers_key"] = world.newest("registry_appkey")
    faults = []

    def judge(rule, visitor, outcome):
        is_hidden = visitor == "outsider" and rule.is_teams
        if (outcome == "allowed") != rule.allows(visitor) or (is_hidden and outcome != 404):
            faults.append(f"{rule.request} as {visitor}: {outcome}")

    for rule in RULES:
        method, path = rule.request.split()
        body = {name: value.format_map(world) for name, value in (rule.body or {}).items()}
        sent = {} if method == "GET" else {"json" if path.startswith("/api/") else "data": body}
        url = None
        for visitor in VISITORS:
            url = url or path.format_map(world)
            outcome = verdict(crowd[visitor].request(method, url, follow_redirects=False, **sent))
            judge(rule, visitor, outcome)
            url = None if outcome == "allowed" else url
    for rule in admin_rules():
        for visitor in VISITORS[:-1]:
            response = crowd[visitor].get(rule.request.split()[1], follow_redirects=False)
            judge(rule, visitor, verdict(response))
    for visitor in VISITORS:
        for rule in MCP_RULES:
            ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
            response = portal.api("POST", rule.request.split()[1], ping, key=keys.get(visitor))
            judge(rule, visitor, verdict(response))
        for rule in SOCKET_RULES:
            judge(rule, visitor, opens_socket(portal, rule, crowd[visitor]))
    people.admin.bench.post("tabs/close", tab=world["admins_tab"])
    assert not faults, "\n".join(faults)


def opens_socket(portal, rule, person):
    url = portal.url.replace("http", "ws") + rule.request.split()[1]
    headers = person.cookie if person.name else {}
    try:
        # With a limit, the unread entries would hold up the closing handshake.
        with connect(url, additional_headers=headers, proxy=None, max_queue=None):
            return "allowed"
    except InvalidStatus as refusal:
        return refusal.response.status_code

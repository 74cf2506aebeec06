"""Every page of the portal, and the data that they show."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from django.contrib import admin
from playwright.sync_api import expect
from yarl import URL

from tests.browser.actions import click, field, press
from tests.servers.scripted import text, tool
from tests.support.policies import ask
from tests.support.waiting import eventually

CALLBACK = "http://127.0.0.1:9/callback"
# For the rows that only time, or a provider, would otherwise make.
MAKE_ROWS = """
import uuid
from registry.models import *
from testbench.models import *
PortalSettings.objects.get_or_create(pk=1)
hook = Webhook.objects.create(name="ops", url="http://127.0.0.1:9/hook", enabled=False)
hook.deliveries.create(event="bundle.down", payload={}, status="failed", problem="It was refused.")
asked = {"caller_id": "key:1", "caller_name": "agent", "query": "where is my order"}
UnusedSearch.objects.create(id=uuid.uuid4(), best_matches="shop__find_order", **asked)
LearnedQuery.objects.create(tool=Tool.objects.first(), **asked)
provider = Provider.objects.create(name="local", preset="other", url="http://127.0.0.1:9/v1")
model = provider.chat_models.create(name="small")
ExampleJob.objects.create(model=model, status="waiting", written=12, input_tokens=2400, cost=0.01)
PlannerRule.objects.create(name="orders", keywords=["order"], tool="shop__find_order")
"""


@dataclass
class Page:
    name: str
    # A {name} in it is one of the values that `fill_portal` returns.
    path: str
    # What is done there before the page is judged.
    act: Callable | None = None
    # Or "maintainer", or None for nobody.
    user: str | None = "admin"
    status: int = 200


def fill_portal(portal, people, upstream):
    """Give each page something to show. Returns the values that the pages' paths need."""
    properties = {
        "number": {"type": "string"},
        "tags": {"type": "array"},
        "all": {"type": "boolean"},
    }
    find_order = tool(
        "find_order",
        description="Look up an order by its number.",
        inputSchema={"type": "object", "properties": properties},
        annotations={"readOnlyHint": True},
    )
    upstream.offer(
        find_order,
        tool("cancel_order", description="Cancel an order that has not been shipped."),
        prompts=[{"name": "apologize", "arguments": [{"name": "topic"}]}],
        resources=[{"uri": "memo://returns", "name": "returns"}],
    )
    upstream.on_call(lambda call: text(json.dumps({"order": call.arguments, "shipped": True})))
    portal.add_bundle("shop", displayName="The shop", **upstream.bundle)
    portal.create_bundle("broken", url=f"{upstream.origin}/nothing")
    portal.add_route("support", {"bundleId": "shop", "deny": ["shop__cancel_order"]})
    people.team("blue", routes=["support"], bundles=["shop"])
    first_sync = portal.add_bundle("own", team="blue", **upstream.bundle)
    portal.add_bundle("personal", team="blue", auth="per-user-key", **upstream.bundle)
    about = {
        "description": "Stock and orders of the depot.",
        "tags": ["stock"],
        "contact": "#depot",
    }
    portal.add_bundle("depot", discoverable=True, **about, **upstream.bundle)
    people.team("red")
    portal.ok(
        "POST",
        "/api/access-requests",
        {"team": "red", "bundleId": "depot", "reason": "For returns."},
    )
    portal.add_route(
        "ours",
        {"bundleId": "shop", "allow": ["find_order"]},
        team="blue",
        description="For support.",
    )
    portal.ok("PATCH", "bundles/own", {"publish": "review"})
    upstream.offer(find_order | {"description": "Look up any order."}, "refund")
    eventually(lambda: portal.sync("own").is_success)

    for number in ("A-1", "A-2"):
        call = {"serverId": "shop", "name": "find_order", "arguments": {"number": number}}
        portal.ok("POST", "/api/test/call", call)
    calls = portal.calls("shop", 2)
    cases = {"lists": {"request": {"method": "tools/list"}}}
    suite = portal.ok("POST", "/api/suites", {"name": "smoke", "bundleId": "shop", "cases": cases})
    portal.ok("POST", f"/api/suites/{suite['id']}/runs")
    people.admin.bench.set_variables({"region": "eu"}, {"token": "a-secret-value"})
    people.admin.new_key()
    people.admin.new_key("/teams/blue/keys")
    portal.add_policy("watch", "deny", mode="observe", when="has(args.number)")
    portal.add_policy("daily", "limit", calls=100, by="team")
    portal.add_policy("ask", "approve", team="blue", match={"callers": ["root"]}, waitSeconds=0)
    approval_id = ask(portal.agent(), "own__cancel_order", number="A-1")
    portal.agent("/mcp/support").say("find_order", number="A-3")
    portal.output_of("manage", "shell", "-c", MAKE_ROWS)

    client = {"client_name": "Helper", "redirect_uris": [CALLBACK]}
    client["token_endpoint_auth_method"] = "none"
    consent = {
        "client_id": portal.ok("POST", "/oauth/register", client, key=None)["client_id"],
        "response_type": "code",
        "redirect_uri": CALLBACK,
        "code_challenge": "c" * 43,
        "code_challenge_method": "S256",
        "resource": f"{portal.url}/mcp/support",
    }
    values = {
        "upstream": upstream.url,
        "snapshot": first_sync["snapshotId"],
        "approval": approval_id,
        "suite": suite["id"],
        "call": calls[0]["id"],
        "invitation": URL(people.admin.invite("blue")).name,
        "consent": URL().with_query(consent).raw_query_string,
        "tab": people.admin.bench.connect(url=upstream.url)[0],
    }
    for model in admin.site._registry:
        rows = portal.sql(f"SELECT id FROM {model._meta.db_table} ORDER BY id LIMIT 1")
        assert rows, f"Make a {model._meta.verbose_name} here, so that its pages show one."
        values[model._meta.model_name] = rows[0]["id"]
    values["user"] = portal.sql("SELECT id FROM auth_user WHERE is_superuser")[0]["id"]
    return values


def preview_a_server(page, values):
    field(page, "URL or command").fill(values["upstream"])
    press(page, "Preview")
    expect(page.get_by_role("button", name="Continue", exact=True)).to_be_visible()


def choose_a_sandbox(page, values):
    field(page, "URL or command").fill("uvx mcp-server-time")
    page.locator(".finder select[name=sandbox]").select_option("network")


def open_a_schema(page, values):
    page.get_by_text("Input schema").first.click()


def wait_for_the_cost(page, values):
    expect(page.locator("#cost")).to_contain_text("characters")


def open_filters(page, values):
    page.get_by_text("Time, user and team").click()


def save_with_errors(page, values):
    press(page, "Save")


def delete_all(page, values):
    page.locator("#action-toggle").check()
    page.locator("select[name=action]").select_option("delete_selected")
    press(page, "Go")


def preview_an_import(page, values):
    servers = {"mcpServers": {"imported": {"url": values["upstream"]}}}
    page.locator("#text").fill(json.dumps(servers))
    press(page, "Preview")


def send_with_an_old_token(page, values):
    page.context.clear_cookies(name="csrftoken")
    create_a_key(page, values)
    expect(page.get_by_role("heading", name="Your form is not sent yet")).to_be_visible()


def create_a_key(page, values):
    field(page, "Name").fill("laptop")
    press(page, "Create key")


def open_an_operation(page, values):
    click(page.locator("#operations-routes-routes_create"))
    expect(page.locator(".responses-table")).to_be_visible()


def run(button):
    def act(page, values):
        press(page, button)
        expect(page.locator(".run[data-phase=ended]")).to_be_visible()

    return act


def run_a_script(page, values):
    field(page, "Script").fill('await call("find_order", {"number": "A-1"})')
    run("Run")(page, values)


def save_a_script(page, values):
    run_a_script(page, values)
    click(page.get_by_role("link", name="Save as tool"))
    expect(page.get_by_role("button", name="Save tool")).to_be_visible()


def compare_calls(page, values):
    for box in page.get_by_label("Compare shop__").all()[:2]:
        box.check()
    press(page, "Compare")


def search(page, values):
    field(page, "Query").fill("order")
    press(page, "Search")
    expect(page.locator(".rankings section").first).to_be_visible()


def chat(page, values):
    field(page, "Model").select_option(index=0)
    field(page, "Message").fill("Where is my order?")
    page.keyboard.press("Enter")
    expect(page.locator(".tool-card")).to_be_visible()
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)


PORTAL_PAGES = [
    Page("home", "/"),
    Page("overview-of-a-maintainer", "/overview", user="maintainer"),
    Page("catalog", "/catalog", user="maintainer"),
    Page("catalog-search", "/catalog?q=order", user="maintainer"),
    Page("catalog-bundle", "/catalog/bundles/shop", open_a_schema, user="maintainer"),
    Page("catalog-bundle-on-request", "/catalog/bundles/depot", user="maintainer"),
    Page("catalog-route", "/catalog/routes/support", user="maintainer"),
    Page("team-new-route", "/teams/blue/new-route", wait_for_the_cost, user="maintainer"),
    Page("team-route", "/teams/blue/routes/ours", wait_for_the_cost, user="maintainer"),
    Page("registries", "/registries"),
    Page("sign-in", "/login", user=None),
    Page("used-link", "/login/used-up", user=None, status=403),
    Page("join", "/join/{invitation}", user=None),
    Page("not-found", "/teams/nothing", status=404),
    Page("not-allowed", "/admin/login/", user="maintainer", status=403),
    Page("account", "/account", user="maintainer"),
    Page("password", "/account/password", user="maintainer"),
    Page("new-key", "/account", create_a_key, user="maintainer"),
    Page("held-form", "/account", send_with_an_old_token, user="maintainer"),
    Page("key", "/keys/{appkey}"),
    Page("consent", "/oauth/authorize?{consent}", user="maintainer"),
    Page("consent-refused", "/oauth/authorize?client_id=nobody", user="maintainer", status=400),
    Page("bundle-clients", "/bundles/own/clients", user="maintainer"),
    Page("connect", "/connect/personal", user="maintainer"),
    Page("team", "/teams/blue", user="maintainer"),
    Page("team-new-bundle", "/teams/blue/new-bundle", user="maintainer"),
    Page("team-bundle", "/teams/blue/bundles/own", user="maintainer"),
    Page("team-new-policy", "/teams/blue/new-policy?template=quota", user="maintainer"),
    Page("team-policy", "/teams/blue/policies/ask", user="maintainer"),
    Page("approvals", "/approvals"),
    Page("approval", "/approvals/{approval}"),
    Page("route-usage", "/routes/support/usage?narrow"),
    Page("review", "/review/own"),
    Page("review-snapshot", "/review/own/{snapshot}"),
    Page("import", "/import"),
    Page("import-preview", "/import", preview_an_import),
    Page("why", "/why?caller=key:{appkey}&tool=shop__cancel_order"),
    Page("audit", "/audit"),
    Page("api", "/api/docs", open_an_operation),
]
BENCH_PAGES = [
    Page("bench-tools", "/bench/tools?server=shop&name=find_order", run("Run")),
    Page("bench-connection", "/bench/tools?tab={tab}"),
    Page("bench-resources", "/bench/resources?server=shop&name=memo://returns", run("Read")),
    Page("bench-prompts", "/bench/prompts?server=shop&name=apologize"),
    Page("bench-router", "/bench/router?route=support", search),
    Page("bench-code", "/bench/code?route=support", run_a_script),
    Page("bench-save-as-tool", "/bench/code?route=support", save_a_script),
    Page("bench-console", "/bench/console?route=support", run("Send")),
    Page("bench-logs", "/bench/logs"),
    Page("bench-playground", "/bench/playground?route=support", chat),
    Page("bench-fuzz", "/bench/fuzz?server=shop"),
    Page("bench-save-search", "/bench/router?server=shop&query=order&test=find_order"),
    Page("bench-checks", "/bench/checks?server=shop"),
    Page("bench-suites", "/bench/suites?suite={suite}"),
    Page("bench-history", "/bench/history?call={call}", open_filters),
    Page("bench-comparison", "/bench/history?server=shop", compare_calls),
    Page("bench-variables", "/bench/variables"),
]


def admin_pages():
    """A new model's list and form are among them by themselves."""
    pages = [
        Page("admin", "/admin/"),
        Page("admin-add-bundle", "/admin/registry/bundle/add/", preview_a_server),
        Page("admin-add-command", "/admin/registry/bundle/add/", choose_a_sandbox),
        Page("admin-rotate-signing-key", "/admin/registry/signingkey/add/"),
        Page("admin-errors", "/admin/registry/bundle/add/?kind=custom", save_with_errors),
        Page("admin-add-policy", "/admin/registry/policy/add/?template=folder"),
        Page("admin-add-route", "/admin/registry/route/add/"),
        Page("admin-add-example-job", "/admin/testbench/examplejob/add/"),
        Page("admin-add-user", "/admin/auth/user/add/"),
        Page("admin-user-password", "/admin/auth/user/{user}/password/"),
        Page("admin-own-password", "/admin/password_change/"),
        Page("admin-rotate", "/admin/registry/appkey/{appkey}/rotate/"),
        Page("admin-history", "/admin/registry/bundle/{bundle}/history/"),
        Page("admin-delete", "/admin/registry/route/{route}/delete/"),
        Page("admin-delete-selected", "/admin/registry/bundle/", delete_all),
    ]
    for model in admin.site._registry:
        name = model._meta.model_name
        path = f"/admin/{model._meta.app_label}/{name}/"
        pages.append(Page(f"admin-{name}-list", path))
        pages.append(Page(f"admin-{name}", f"{path}{{{name}}}/change/"))
    return pages

"""Starting a tool's app, serving its frame, and passing its requests on to its server.

The portal keeps nothing of a running app. The bench's page holds it, and makes its requests.
"""

from contextlib import suppress
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from csp.decorators import csp_exempt
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.clickjacking import xframe_options_sameorigin
from django.views.decorators.http import require_safe
from mcp_types import INTERNAL_ERROR, INVALID_REQUEST
from yarl import URL

from registry import protocol
from registry.catalog.exposure import Exposed
from registry.directory.live import live
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.lifecycle import release_connection
from registry.protocol import EVERY_CAPABILITY, RpcError, apps, as_object
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer
from testbench.app_host import content_policy, requests
from testbench.calls.calling import READ_RESOURCE, CompletedCall
from testbench.pages.decorators import bench_view
from testbench.pages.navigation import bench_url
from testbench.pages.runs import NO_LONGER_KEPT, run_context
from testbench.pages.visits import Visit
from testbench.refusals import NotFound, Refused
from testbench.runtime.runs import Run

# A request that takes longer is shown as a run, which its user can answer or cancel.
AT_ONCE_SECONDS = 1
# How the calls that an app makes are recorded.
CLIENT_NAME = "Test Bench app"


@bench_view("POST")
def start_for_run(visit: Visit) -> HttpResponse:
    run = None
    with suppress(ValueError):
        run = visit.bench.runs.find(visit.caller.id, UUID(visit.query.get("run", "")))
    record = run.call.record if run and run.call else None
    if run is None or record is None:
        raise NotFound(NO_LONGER_KEPT)
    tool = visit.require_catalog().tools.original(record.bundle.id, record.name)
    redact = run.redactor.for_pages
    return start_app(visit, tool, redact(record.arguments), redact(as_object(record.reply)))


def start_app(visit: Visit, tool: Exposed | None, arguments: Any, result: Any) -> HttpResponse:
    """Read the tool's page, and answer with all that the bench needs to show it for that call."""
    uri = apps.page_uri(tool.item.definition) if tool else None
    if tool is None or uri is None:
        raise Refused("This tool is no longer here, or no longer has an app.")
    page, mask_names = _read_page(visit, tool, uri)
    domains = content_policy.allowed_domains(page.domains, _portal_urls(visit.request))
    allowed = {source for sources in domains.values() for source in sources}
    declared = {source for sources in page.domains.values() for source in sources}
    setup = {
        "html": page.html,
        "tool": tool.definition | {"name": tool.item.name},
        "arguments": arguments,
        "result": result,
        "domains": domains,
        "host": protocol.IDENTITY,
    }
    context = {
        "uri": uri,
        "setup": jsontext.to_text(setup),
        "frame_url": f"{reverse('bench:app-frame')}?{urlencode(domains, doseq=True)}",
        "requests_url": bench_url("app-request", visit.server_query, bundle=tool.bundle.id),
        "mask_names": mask_names,
        "allowed": sorted(allowed),
        "refused": sorted(declared - allowed) + page.permissions,
    }
    return visit.render("apps/view", context)


def _read_page(visit: Visit, tool: Exposed, uri: str) -> tuple[apps.Page, list[str]]:
    """Return the page, and the names of the masks that have changed it."""
    catalog = visit.require_catalog()
    redactor = Redactor(catalog.caller.secrets)
    # With a run's capabilities, it gets the session that the call has had.
    peer = Peer(visit.caller.id, capabilities=EVERY_CAPABILITY, name=CLIENT_NAME)
    params = {"uri": catalog.resources.naming.expose(tool.bundle.id, uri)}
    reading = requests.answer(visit.call_path, catalog, tool.bundle.id, READ_RESOURCE, params, peer)
    listed = tool.bundle.resources.get(uri)
    try:
        call = visit.bench.run_on_loop(reading)
        if isinstance(call.reply, RpcError):
            raise call.reply
        page = apps.read_page(redactor.for_pages(call.reply), listed.definition if listed else None)
    except (RpcError, apps.InvalidPage) as fault:
        cause = redactor.text(str(fault)).rstrip(".")
        raise Refused(f"The app {uri[:200]} cannot be shown: {cause}.") from None
    policies = [note.policy for note in call.record.policy_notes] if call.record else []
    return page, [policy.name for policy in policies if policy.mask and not policy.is_observed]


def _portal_urls(request: HttpRequest) -> list[URL]:
    return [URL(request.build_absolute_uri("/")), URL(live.current.public_url)]


@require_safe
@csp_exempt()
@xframe_options_sameorigin
def show_frame(request: HttpRequest) -> HttpResponse:
    """An empty sandbox, under the policy that the query asks for. Only the bench can fill it."""
    declared = {name: request.GET.getlist(name) for name in apps.DOMAIN_LISTS}
    domains = content_policy.allowed_domains(declared, _portal_urls(request))
    response = render(request, "testbench/apps/frame.html", {"sandbox": content_policy.SANDBOX})
    response["Content-Security-Policy"] = content_policy.policy_of(domains)
    return response


@bench_view("POST")
def send_request(visit: Visit) -> HttpResponse:
    """Answer with `result` or `error`. If that takes long, answer with the run to watch."""
    try:
        run = _start_request(visit)
    except jsontext.InvalidJson as error:
        return _as_json({"error": RpcError(INVALID_REQUEST, f"The request is {error}").error})
    except Refused as refusal:
        return _as_json({"error": RpcError(INTERNAL_ERROR, str(refusal)).error})
    release_connection()
    run.wait(lambda: run.questions.unanswered or run.awaited_approvals, AT_ONCE_SECONDS)
    if run.has_ended:
        return _take_outcome(visit, run)
    return _as_json(
        {
            "run": visit.render("runs/run", run_context(run)).text,
            "outcomeUrl": reverse("bench:app-outcome", args=[run.id]),
            "cancelUrl": reverse("bench:cancel", args=[run.id]),
        }
    )


@bench_view("POST")
def take_outcome(visit: Visit, run_id: UUID) -> HttpResponse:
    run = visit.bench.runs.find(visit.caller.id, run_id)
    if run is None or not run.has_ended:
        raise NotFound(NO_LONGER_KEPT)
    return _take_outcome(visit, run)


def _start_request(visit: Visit) -> Run:
    message = as_object(jsontext.parse(visit.request.body))
    method = str(message.get("method"))
    params = as_object(message.get("params"))
    path = visit.call_path
    catalog = visit.require_catalog()
    bundle_id = visit.query.get("bundle", "")

    async def work(run: Run) -> None:
        peer = run.peer._replace(name=CLIENT_NAME)
        try:
            run.call = await requests.answer(path, catalog, bundle_id, method, params, peer)
        except RpcError as error:
            run.call = CompletedCall(method, error, 0)

    title = f"{method} {params.get('name', params.get('uri', ''))}"[:200]
    run = Run(visit.caller.id, title, visit.server_query, catalog.caller.secrets)
    visit.bench.run_on_loop(visit.bench.runs.start(run, work))
    return run


def _take_outcome(visit: Visit, run: Run) -> HttpResponse:
    # An app that polls must not push its user's own results out of memory.
    visit.bench.run_on_loop(visit.bench.runs.forget(run))
    reply = run.call.reply if run.call else RpcError(INTERNAL_ERROR, run.failure or "Cancelled")
    outcome = {"error": reply.error} if isinstance(reply, RpcError) else {"result": reply}
    return _as_json(run.redactor.for_pages(outcome))


def _as_json(body: JsonObject) -> HttpResponse:
    return HttpResponse(jsontext.encode(body), content_type="application/json")

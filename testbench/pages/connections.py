"""Connections: tabs for servers that are not registered, and saving or registering them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse, JsonResponse
from django_htmx.http import HttpResponseClientRedirect

from registry.credentials import connecting
from registry.events.audit_trail import Author
from registry.forms.oauth_options import posted_options
from registry.forms.sandbox import posted_sandbox
from registry.forms.stale import stamp_of
from registry.lib import addresses
from registry.lib.jsontext import storable
from registry.lib.references import REFERENCE
from registry.models import Bundle, PortalState
from registry.models.credentials import OAUTH_FIELDS
from registry.sources.spec import BundleSpec
from testbench.models import SavedConnection, Tab
from testbench.pages.decorators import bench_view, require_allowed
from testbench.pages.inputs import check_row_names, number_or_zero, posted_rows
from testbench.pages.navigation import bench_url, load_in_pane, reload_pane
from testbench.pages.oauth_sign_in import refuse_on_oauth_failure, sign_in
from testbench.pages.panes import TabState, tab_states
from testbench.pages.visits import Visit
from testbench.refusals import NotFound, Refused

MAX_TABS = 30


@bench_view("POST")
def new_tab(visit: Visit) -> HttpResponse:
    """Open an empty tab, or one with the settings of a saved connection."""
    if len(visit.tabs) >= MAX_TABS:
        raise Refused(f"You have {MAX_TABS} tabs, which is the limit. Close one first.")
    if saved := _named_saved_connection(visit):
        tab = Tab.objects.create(user=visit.user, name=saved.name, **saved.copied)
    else:
        tab = Tab.objects.create(user=visit.user, team=visit.posted_team())
    return load_in_pane(bench_url("tools", tab=tab.pk))


@bench_view("POST")
def close_tab(visit: Visit) -> HttpResponse:
    if tab := visit.tab:
        _close_connection(visit, tab)
        tab.delete()
    return reload_pane()


@bench_view("POST")
def autosave(visit: Visit) -> HttpResponse:
    """Store the settings as the user types, so that switching tabs loses nothing.

    Settings that cannot be stored stay in the page's draft, and Connect says what is wrong.
    """
    try:
        tab = _require_tab(visit)
        _store_settings(visit, tab)
    except Refused:
        return HttpResponse(status=204)
    # As the next page will read it.
    tab.refresh_from_db()
    return JsonResponse({"stamp": stamp_of(tab)})


@bench_view("POST")
def connect(visit: Visit) -> HttpResponse:
    """Start connecting, or first send the browser to the server's OAuth sign-in.

    With `again` in the query it signs in anew, which asks for the scopes that calls have missed.
    """
    tab = _require_tab(visit)
    _store_settings(visit, tab)
    spec = connection_spec(visit, tab)
    if url := sign_in(visit, tab, spec):
        return HttpResponseClientRedirect(url, status=204)
    visit.bench.run_on_loop(visit.bench.connections.open(visit.caller, spec))
    return reload_pane()


@bench_view("POST")
def disconnect(visit: Visit) -> HttpResponse:
    _close_connection(visit, _require_tab(visit))
    return reload_pane()


@bench_view("POST")
def sign_out(visit: Visit) -> HttpResponse:
    """Disconnect, and drop the OAuth tokens for the tab's server."""
    tab = _require_tab(visit)
    spec = connection_spec(visit, tab)
    _close_connection(visit, tab)
    if spec.auth:
        with refuse_on_oauth_failure():
            connecting.change(visit.request, spec, lambda account: account.disconnect())
    return reload_pane("Signed out of the server.")


@bench_view("GET")
def list_states(visit: Visit) -> HttpResponse:
    """Report each tab's state. Pages poll this, which shows that their connections are in use."""
    states = {
        str(each.tab.pk): {"state": each.state, "version": each.version, "title": each.title}
        for each in tab_states(visit)
    }
    return JsonResponse(states)


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    """Keep the tab's settings under a name, as a saved connection of its team.

    If that would replace other settings, ask first. The answer has their stamp as `replace`.
    """
    tab = _require_tab(visit)
    _store_settings(visit, tab)
    name = visit.form.get("name", "").strip() or TabState(tab, visit.connection).title
    tab.name = storable(name)[:100]
    if tab.is_stdio and tab.team:
        raise Refused("A command can be saved for the admins only. Under Team, choose admins only.")
    with transaction.atomic():
        PortalState.lock()
        earlier = SavedConnection.objects.filter(team=tab.team, name=tab.name).first()
        is_replacing = earlier is not None and earlier.copied != tab.copied
        if earlier and is_replacing and visit.query.get("replace") != stamp_of(earlier):
            return visit.render("connections/replace_saved", {"saved": earlier})
        tab.save(update_fields=["name", "team"])
        saved, _ = SavedConnection.objects.update_or_create(
            team=tab.team, name=tab.name, defaults=tab.copied
        )
        visit.audit(saved, "Replaced." if is_replacing else "Saved.")
    return reload_pane(f"Saved as {tab.name}.")


@bench_view("POST")
def delete_saved(visit: Visit) -> HttpResponse:
    if saved := _named_saved_connection(visit):
        visit.audit(saved, "Deleted.")
        saved.delete()
    return reload_pane()


@bench_view("POST", "maintainer")
def register_as_bundle(visit: Visit) -> HttpResponse:
    """Make a bundle of the tab. If its server has one, the query must name that as `besides`."""
    tab = _require_tab(visit)
    _store_settings(visit, tab)
    require_allowed(visit.access.has_role(tab.team_id, "maintainer"))
    _refuse_readable_secrets(visit, tab)
    title = storable(TabState(tab, visit.connection).title)
    with _refuse_if_invalid(visit), transaction.atomic():
        PortalState.lock()
        bundle = tab.as_bundle(_unused_bundle_id(title), visit.variables)
        earlier = _newest_bundle_of_server(tab, bundle)
        if earlier and visit.query.get("besides") != str(earlier.pk):
            return visit.render("connections/registered", {"bundle": earlier, "is_new": False})
        bundle.display_name = title[:200]
        bundle.team = tab.team
        bundle.is_by_maintainer = not visit.caller.is_admin
        bundle.full_clean()
        bundle.save()
        Author("from the Test Bench", visit.user).added(bundle)
    return visit.render("connections/registered", {"bundle": bundle, "is_new": True})


def connection_spec(visit: Visit, tab: Tab) -> BundleSpec:
    """Describe the tab's server as a bundle, with the variables' present values."""
    if tab.is_stdio:
        require_allowed(visit.access.may_run_commands())
    step = "command" if tab.is_stdio else "address"
    with _refuse_if_invalid(visit, f"Failed at the step {step}. "):
        bundle = tab.as_bundle(tab.server_id, visit.variables)
    # Tokens are kept by URL, for a user or for a team, and so outlast the tab.
    team = str(tab.team_id or "admins")
    token_holder = "team:any" if tab.auth == Tab.Auth.PER_USER else f"team:{team}"
    account = ":".join([token_holder, *bundle.oauth_urls])
    auth = bundle.auth_spec(account, f"{settings.PUBLIC_URL}/bench/tools?tab={tab.pk}")
    return replace(bundle.spec(), auth=auth, plain_values=frozenset(visit.variables.plain.values()))


def _require_tab(visit: Visit) -> Tab:
    if visit.tab is None:
        raise NotFound("This tab has been closed.")
    return visit.tab


def _named_saved_connection(visit: Visit) -> SavedConnection | None:
    """Find the saved connection that the query names. Returns None if it names none."""
    saved_id = number_or_zero(visit.query.get("saved"))
    saved: SavedConnection | None = visit.team_rows(SavedConnection).filter(pk=saved_id).first()
    if saved_id and saved is None:
        raise NotFound("These settings have been deleted.")
    return saved


def _close_connection(visit: Visit, tab: Tab) -> None:
    visit.bench.run_on_loop(visit.bench.connections.close(tab.server_id))


def _store_settings(visit: Visit, tab: Tab) -> None:
    """Copy the connection bar's form into the tab, and save it."""
    form = visit.form
    if form.get("team"):
        tab.team = visit.posted_team()
    # While a connection is open, the form has no settings, and they stay as they are.
    if "transport" not in form:
        return
    tab.transport = form["transport"]
    tab.era = form.get("era", Tab.Era.AUTO)
    tab.url = form.get("url", "").strip()
    tab.command = form.get("command", "").strip()
    if tab.is_stdio:
        require_allowed(visit.access.may_run_commands())
    tab.sandbox = posted_sandbox(form)
    tab.auth = form.get("auth", Tab.Auth.KEY)
    for name in OAUTH_FIELDS:
        value = storable(form.get(name, "").strip()) if tab.uses_oauth else ""
        setattr(tab, name, value)
    with _refuse_if_invalid(visit):
        tab.oauth_options = posted_options(form) if tab.uses_oauth else {}
        tab.headers = _posted_pairs(visit, "headers")
        tab.env = _posted_pairs(visit, "env")
        tab.full_clean()
    tab.save_settings()


def _posted_pairs(visit: Visit, prefix: str) -> dict[str, str]:
    rows = posted_rows(visit.form, f"{prefix}-name", f"{prefix}-value")
    check_row_names(rows)
    return {name: value.strip() for name, value in rows}


def _refuse_readable_secrets(visit: Visit, tab: Tab) -> None:
    for part, text in tab.readable_parts.items():
        for reference in REFERENCE.finditer(text):
            if not reference["escape"] and reference["name"] in visit.variables.secret:
                place = "an environment variable" if tab.is_stdio else "a header or a query value"
                raise Refused(
                    f"Nothing was registered. A bundle's {part} can be read, and would show the "
                    f"secret variable {reference['reference']}. Pass it in {place} instead."
                )


def _newest_bundle_of_server(tab: Tab, new: Bundle) -> Bundle | None:
    """Find the team's bundle with the same masked address. Comparing secrets could reveal one."""
    address = (new.command, addresses.masked(new.url))
    bundles = Bundle.objects.filter(team=tab.team, kind="mcp").order_by("-pk")
    for bundle in bundles.only("bundle_id", "team", "command", "url"):
        if (bundle.command, addresses.masked(bundle.url)) == address:
            return bundle
    return None


def _unused_bundle_id(title: str) -> str:
    # A server may name itself like a package, as in "scope/name".
    words = re.findall(r"[a-z0-9]+", title.lower().rpartition("/")[2])
    stem = re.sub(r"^[^a-z]+", "", "-".join(words))[:50] or "server"
    taken = set(Bundle.objects.values_list("bundle_id", flat=True))
    bundle_id = stem
    number = 1
    while bundle_id in taken:
        number += 1
        bundle_id = f"{stem}-{number}"
    return bundle_id


@contextmanager
def _refuse_if_invalid(visit: Visit, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        # The messages may quote a value that holds a secret variable.
        raise Refused(
            prefix + visit.variables.redactor.for_pages(" ".join(error.messages))
        ) from None

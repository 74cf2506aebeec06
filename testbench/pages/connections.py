"""Tabs: connecting to a server that is not registered, and keeping or registering it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse, JsonResponse

from registry.credentials import connecting
from registry.events.audit_trail import Author
from registry.lib.jsontext import storable
from registry.models import Bundle, PortalState
from registry.models.credentials import AUTH_FIELDS
from registry.protocol.failures import UpstreamFailure, as_sentence
from registry.sources.spec import BundleSpec
from testbench.models import SavedConnection, Tab
from testbench.pages.inputs import check_names, posted_rows
from testbench.pages.panes import TabState, go_to, tab_states
from testbench.pages.visits import Visit, bench_view, row_number
from testbench.refusals import Forbidden, Missing, Refused
from testbench.templatetags.bench import bench_url

MAX_TABS = 30


def _tab(visit: Visit) -> Tab:
    if visit.tab is None:
        raise Missing("This tab has been closed.")
    return visit.tab


@contextmanager
def _refusing_invalid(visit: Visit, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise Refused(prefix + visit.variables.redactor.known(" ".join(error.messages))) from None


def _store_settings(visit: Visit, tab: Tab) -> None:
    """The settings of an open connection are not in the form, and stay."""
    if visit.form.get("team"):
        tab.team = visit.posted_team()
    if "transport" not in visit.form:
        return
    tab.transport, tab.era = visit.form["transport"], visit.form.get("era", Tab.Era.AUTO)
    tab.url, tab.command = (visit.form.get(name, "").strip() for name in ("url", "command"))
    if tab.is_stdio and not (decision := visit.access.may_run_commands()):
        raise Forbidden(decision.reason)
    tab.auth = visit.form.get("auth", Tab.Auth.KEY)
    for name in AUTH_FIELDS[1:]:
        setattr(tab, name, storable(visit.form.get(name, "").strip()) if tab.uses_oauth else "")
    with _refusing_invalid(visit):
        for column in ("headers", "env"):
            check_names(rows := posted_rows(visit.form, f"{column}-name", f"{column}-value"))
            setattr(tab, column, {name: value.strip() for name, value in rows})
        tab.full_clean()
    tab.save()


@bench_view("POST")
def new(visit: Visit) -> HttpResponse:
    if len(visit.tabs) >= MAX_TABS:
        raise Refused(f"You have {MAX_TABS} tabs, which is the limit. Close one first.")
    saved = _saved(visit)
    copied = saved.copied | {"name": saved.name} if saved else {"team": visit.posted_team()}
    return go_to(bench_url("tools", tab=Tab.objects.create(user=visit.user, **copied).pk))


@bench_view("POST")
def close(visit: Visit) -> HttpResponse:
    if tab := visit.tab:
        visit.bench.wait(visit.bench.connections.close(tab.server_id))
        tab.delete()
    return go_to()


@bench_view("POST")
def keep(visit: Visit) -> HttpResponse:
    """As the user types, so that a switch of tab loses nothing. Connect says what is wrong."""
    with suppress(Refused):
        _store_settings(visit, _tab(visit))
    return HttpResponse(status=204)


def connection_spec(visit: Visit, tab: Tab) -> BundleSpec:
    if tab.is_stdio and not (decision := visit.access.may_run_commands()):
        raise Forbidden(decision.reason)
    step = "command" if tab.is_stdio else "address"
    with _refusing_invalid(visit, f"Failed at the step {step}. "):
        bundle = tab.as_bundle(tab.server_id, visit.variables)
    # Tokens are kept by URL, for a user or for a team, and so outlast the tab.
    holder = "any" if tab.auth == Tab.Auth.PER_USER else tab.team_id or "admins"
    auth = bundle.auth_spec(f"team:{holder}", f"{settings.PUBLIC_URL}/bench/tools?tab={tab.pk}")
    return replace(bundle.spec(), auth=auth, plain_values=frozenset(visit.variables.plain.values()))


@bench_view("POST")
def connect(visit: Visit) -> HttpResponse:
    _store_settings(visit, tab := _tab(visit))
    spec = connection_spec(visit, tab)
    with _explaining_oauth():
        if spec.auth and tab.needs_connecting and not connecting.is_connected(visit.request, spec):
            url = connecting.start(visit.request, spec, bench_url("tools", tab=tab.pk))
            return HttpResponse(status=204, headers={"HX-Redirect": url})
    visit.bench.wait(visit.bench.connections.open(visit.caller, spec))
    return go_to()


@contextmanager
def _explaining_oauth() -> Iterator[None]:
    try:
        yield
    except UpstreamFailure as failure:
        raise Refused(f"Failed at the step authentication. {as_sentence(failure)}") from None


@bench_view("POST")
def sign_out(visit: Visit) -> HttpResponse:
    spec = connection_spec(visit, tab := _tab(visit))
    visit.bench.wait(visit.bench.connections.close(tab.server_id))
    if spec.auth:
        with _explaining_oauth():
            connecting.change(visit.request, spec, lambda account: account.disconnect())
    return go_to(news="Signed out of the server.")


@bench_view("POST")
def disconnect(visit: Visit) -> HttpResponse:
    visit.bench.wait(visit.bench.connections.close(_tab(visit).server_id))
    return go_to()


@bench_view("GET")
def states(visit: Visit) -> HttpResponse:
    """Each page asks regularly, which also shows that its connections are not abandoned."""
    return JsonResponse(
        {
            str(each.tab.pk): {"state": each.state, "version": each.version, "title": each.title}
            for each in tab_states(visit)
        }
    )


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    _store_settings(visit, tab := _tab(visit))
    typed = storable(visit.form.get("name", "").strip())
    tab.name = (typed or storable(TabState(tab, visit.connection).title))[:100]
    if tab.is_stdio and tab.team:
        raise Refused("A command can be saved for the admins only.")
    tab.save(update_fields=["name", "team"])
    saved, _ = SavedConnection.objects.update_or_create(
        team=tab.team, name=tab.name, defaults=tab.copied
    )
    visit.audit(saved, "Saved.")
    return go_to(news=f"Saved as {tab.name}.")


def _saved(visit: Visit) -> SavedConnection | None:
    number = row_number(visit.query.get("saved"))
    saved: SavedConnection | None = visit.owned(SavedConnection).filter(pk=number).first()
    if number and not saved:
        raise Missing("These settings have been deleted.")
    return saved


@bench_view("POST")
def forget(visit: Visit) -> HttpResponse:
    if saved := _saved(visit):
        visit.audit(saved, "Deleted.")
        saved.delete()
    return go_to()


@bench_view("POST", "maintainer")
def register(visit: Visit) -> HttpResponse:
    _store_settings(visit, tab := _tab(visit))
    if not (decision := visit.access.has_role(tab.team_id, "maintainer")):
        raise Forbidden(decision.reason)
    title = storable(TabState(tab, visit.connection).title)
    with _refusing_invalid(visit), transaction.atomic():
        PortalState.lock()
        bundle = tab.as_bundle(_free_id(title), visit.variables)
        bundle.display_name, bundle.team = title[:200], tab.team
        bundle.is_by_maintainer = not visit.caller.is_admin
        bundle.full_clean()
        bundle.save()
        Author("from the Test Bench", visit.user).added(bundle)
    return visit.render("connections/registered", {"bundle": bundle})


def _free_id(title: str) -> str:
    words = re.findall(r"[a-z0-9]+", title.lower().rpartition("/")[2])
    stem = re.sub(r"^[^a-z]+", "", "-".join(words))[:50] or "server"
    taken = set(Bundle.objects.values_list("bundle_id", flat=True))
    numbered = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(bundle_id for bundle_id in numbered if bundle_id not in taken)

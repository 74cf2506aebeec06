"""Tabs: connecting to a server that is not registered, and keeping or registering it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse, JsonResponse

from registry.history import Author
from registry.jsontext import storable
from registry.models import Bundle, PortalState
from registry.sources.spec import BundleSpec
from testbench.models import SavedConnection, Tab
from testbench.pages.panes import TabState, go_to, tab_states
from testbench.pages.rows import check_names, posted_rows
from testbench.pages.visits import Visit, bench_view, row_number
from testbench.refusals import Refused
from testbench.templatetags.bench import bench_url

MOST_TABS = 30


def _tab(visit: Visit) -> Tab:
    if visit.tab is None:
        raise Refused("This tab has been closed.")
    return visit.tab


@contextmanager
def _refusing_invalid(visit: Visit, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise Refused(prefix + visit.variables.redactor.known(" ".join(error.messages))) from None


def _store_settings(visit: Visit, tab: Tab) -> None:
    """The settings of an open connection are not in the form, and stay."""
    if "transport" not in visit.form:
        return
    tab.transport, tab.era = visit.form["transport"], visit.form.get("era", Tab.Era.AUTO)
    tab.url, tab.command = (visit.form.get(name, "").strip() for name in ("url", "command"))
    with _refusing_invalid(visit):
        for column in ("headers", "env"):
            check_names(rows := posted_rows(visit.form, f"{column}-name", f"{column}-value"))
            setattr(tab, column, {name: value.strip() for name, value in rows})
        tab.full_clean()
    tab.save()


@bench_view("POST")
def new(visit: Visit) -> HttpResponse:
    if not (decision := visit.access.connections()):
        raise Refused(decision.reason)
    if len(visit.tabs) >= MOST_TABS:
        raise Refused(f"You have {MOST_TABS} tabs, which is the limit. Close one first.")
    saved = _saved(visit)
    settings = saved.copied | {"name": saved.name} if saved else {}
    return go_to(bench_url("tools", tab=Tab.objects.create(user=visit.user, **settings).pk))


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
    step = "command" if tab.is_stdio else "address"
    with _refusing_invalid(visit, f"Failed at the step {step}. "):
        spec = tab.as_bundle(tab.server_id, visit.variables).spec()
    return replace(spec, plain_values=frozenset(visit.variables.plain.values()))


@bench_view("POST")
def connect(visit: Visit) -> HttpResponse:
    _store_settings(visit, tab := _tab(visit))
    visit.bench.wait(visit.bench.connections.open(visit.caller, connection_spec(visit, tab)))
    return go_to()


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
    tab.save(update_fields=["name"])
    SavedConnection.objects.update_or_create(user=visit.user, name=tab.name, defaults=tab.copied)
    return go_to(news=f"Saved as {tab.name}.")


def _saved(visit: Visit) -> SavedConnection | None:
    number = row_number(visit.query.get("saved"))
    return SavedConnection.objects.filter(user=visit.user, pk=number).first()


@bench_view("POST")
def forget(visit: Visit) -> HttpResponse:
    if saved := _saved(visit):
        saved.delete()
    return go_to()


@bench_view("POST")
def register(visit: Visit) -> HttpResponse:
    if not visit.caller.is_admin:
        raise Refused("Only admins may register bundles.")
    _store_settings(visit, tab := _tab(visit))
    title = storable(TabState(tab, visit.connection).title)
    with _refusing_invalid(visit), transaction.atomic():
        PortalState.lock()
        bundle = tab.as_bundle(_free_id(title), visit.variables)
        bundle.display_name = title[:200]
        bundle.full_clean()
        bundle.save()
        Author("from the Test Bench", visit.user).added(bundle)
    return visit.render("registered", {"bundle": bundle})


def _free_id(title: str) -> str:
    words = re.findall(r"[a-z0-9]+", title.lower().rpartition("/")[2])
    stem = re.sub(r"^[^a-z]+", "", "-".join(words))[:50] or "server"
    taken = set(Bundle.objects.values_list("bundle_id", flat=True))
    numbered = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(bundle_id for bundle_id in numbered if bundle_id not in taken)

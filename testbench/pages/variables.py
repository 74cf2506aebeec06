"""The Variables panel, which edits environments and chooses the one that is in use."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse

from registry.lib.addresses import MASK
from registry.lib.jsontext import storable
from registry.models import PortalState
from testbench.models import Environment
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import check_row_names, posted_rows
from testbench.pages.navigation import bench_url, load_in_pane
from testbench.pages.panes import render_panel
from testbench.pages.stale import refuse_if_stale
from testbench.pages.visits import ENVIRONMENT_IN_SESSION, Visit
from testbench.refusals import NotFound, Refused

_GONE = "There is no such environment. It may have been deleted."


@bench_view("GET")
def show_panel(visit: Visit) -> HttpResponse:
    environment_id = visit.query.get("environment", "")
    stored = visit.find_environment(environment_id) if environment_id else visit.environment
    edited = stored or Environment()
    rows = [(name, value, "plain") for name, value in edited.plain.items()]
    rows += [(name, MASK, "secret") for name in edited.secret]
    is_found = stored is not None or environment_id in ("", "new")
    return render_panel(visit, "variables", {"edited": edited, "rows": rows}, is_found=is_found)


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    environment = _posted_environment(visit, visit.query.get("environment"))
    is_first = not visit.environments
    with transaction.atomic():
        # So that nobody saves between the check and the write.
        PortalState.lock()
        if environment is None:
            environment = Environment(team=visit.posted_team())
        else:
            environment = Environment.objects.filter(pk=environment.pk).first()
            if environment is None:
                raise NotFound(_GONE)
            refuse_if_stale(visit, environment)
        _store(visit, environment)
    if is_first:
        visit.request.session[ENVIRONMENT_IN_SESSION] = environment.pk
    url = bench_url("variables", visit.server_query, environment=environment.pk)
    return load_in_pane(url, "Saved.")


def _store(visit: Visit, environment: Environment) -> None:
    rows = posted_rows(visit.form, "variable", "value", "kind")
    environment.name = storable(visit.form.get("name", "").strip())
    environment.plain = {name: value for name, value, kind in rows if kind != "secret"}
    environment.secret = {name: value for name, value, kind in rows if kind == "secret"}
    try:
        check_row_names(rows)
        if not environment.name:
            raise ValidationError("The environment needs a name.")
        environment.full_clean()
    except ValidationError as error:
        raise Refused(" ".join(error.messages)) from None
    environment.save()
    visit.audit(environment, "Saved.")


@bench_view("POST")
def delete(visit: Visit) -> HttpResponse:
    if environment := _posted_environment(visit, visit.query.get("environment")):
        visit.audit(environment, "Deleted.")
        environment.delete()
    return load_in_pane(bench_url("variables", visit.server_query, environment="new"), "Deleted.")


@bench_view("POST")
def choose(visit: Visit) -> HttpResponse:
    environment = _posted_environment(visit, visit.form.get("environment"))
    visit.request.session[ENVIRONMENT_IN_SESSION] = environment.pk if environment else None
    return HttpResponse(status=204)


def _posted_environment(visit: Visit, environment_id: str | None) -> Environment | None:
    """Find the environment that a POST names. Returns None if it names none, or a new one."""
    if not environment_id or environment_id == "new":
        return None
    if environment := visit.find_environment(environment_id):
        return environment
    raise NotFound(_GONE)

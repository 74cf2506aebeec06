"""The Variables panel."""

from django.core.exceptions import ValidationError
from django.http import HttpResponse

from registry.lib.addresses import MASK
from registry.lib.jsontext import storable
from testbench.models import Environment
from testbench.pages.inputs import check_names, posted_rows
from testbench.pages.panes import go_to, render_panel
from testbench.pages.visits import ENVIRONMENT_IN_SESSION, Visit, bench_view
from testbench.refusals import Missing, Refused
from testbench.templatetags.bench import bench_url


def _named(visit: Visit, number: str | None) -> Environment | None:
    found = next((each for each in visit.environments if str(each.pk) == number), None)
    if found is None and number and number != "new" and visit.request.method == "POST":
        raise Missing("There is no such environment. It may have been deleted.")
    return found


@bench_view("GET")
def variables(visit: Visit) -> HttpResponse:
    number = visit.query.get("environment")
    found = _named(visit, number) if number else visit.environment
    edited = found or Environment()
    rows = [(name, value, "plain") for name, value in edited.plain.items()]
    rows += [(name, MASK, "secret") for name in edited.secret]
    return render_panel(
        visit,
        "variables",
        {"edited": edited, "rows": rows},
        is_found=bool(found) or number in (None, "", "new"),
    )


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    edited = _named(visit, visit.query.get("environment")) or Environment(team=visit.posted_team())
    rows = posted_rows(visit.form, "variable", "value", "kind")
    edited.name = storable(visit.form.get("name", "").strip())
    edited.plain = {name: value for name, value, kind in rows if kind != "secret"}
    edited.secret = {name: value for name, value, kind in rows if kind == "secret"}
    try:
        check_names(rows)
        if not edited.name:
            raise ValidationError("The environment needs a name.")
        edited.full_clean()
    except ValidationError as error:
        raise Refused(" ".join(error.messages)) from None
    is_first = not visit.environments
    edited.save()
    visit.audit(edited, "Saved.")
    if is_first:
        visit.request.session[ENVIRONMENT_IN_SESSION] = edited.pk
    return go_to(bench_url("variables", visit.place, environment=edited.pk), "Saved.")


@bench_view("POST")
def delete(visit: Visit) -> HttpResponse:
    if environment := _named(visit, visit.query.get("environment")):
        visit.audit(environment, "Deleted.")
        environment.delete()
    return go_to(bench_url("variables", visit.place, environment="new"), "Deleted.")


@bench_view("POST")
def choose(visit: Visit) -> HttpResponse:
    environment = _named(visit, visit.form.get("environment"))
    visit.request.session[ENVIRONMENT_IN_SESSION] = environment and environment.pk
    return HttpResponse(status=204)

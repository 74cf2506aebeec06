"""Finding, creating and saving a stored suite, for the Suites panel and for Save as test."""

from django.core.exceptions import ValidationError

from registry.models import Bundle, Route, Team
from testbench.models import Suite
from testbench.pages.decorators import require_allowed
from testbench.pages.inputs import number_or_zero
from testbench.pages.visits import Visit
from testbench.refusals import NotFound, Refused

_FIELD_LABELS = {"name": "The name", "source": "The cases", "interval_minutes": "The schedule"}


def find_suite(visit: Visit, suite_id: str | None) -> Suite | None:
    """Find a suite that the user may view."""
    suites = Suite.objects.open_to(visit.access).select_related("bundle", "route")
    return suites.filter(pk=number_or_zero(suite_id)).first()


def require_editable_suite(visit: Visit, suite_id: str | None) -> Suite:
    suite = find_suite(visit, suite_id)
    if suite is None:
        raise NotFound("There is no such suite. It may have been deleted.")
    require_allowed(visit.access.has_role(suite.team_id, "tester"))
    return suite


def target_choices(visit: Visit) -> list[str]:
    """List what a new suite of the user's may test, each as "bundle:ID" or "route:KEY"."""
    access = visit.access
    bundles = [
        f"bundle:{bundle_id}"
        for bundle_id in sorted(access.directory.bundles)
        if access.may_use_all_of(bundle_id=bundle_id)
    ]
    routes = [
        f"route:{route_key}"
        for route_key in sorted(access.directory.routes)
        if access.may_use_all_of(route_key=route_key)
    ]
    return bundles + routes


def target_choice_of(suite: Suite) -> str:
    return f"{suite.target.kind}:{suite.target.name}"


def set_target(visit: Visit, suite: Suite, target_choice: str) -> None:
    """Have the suite test one of the `target_choices`."""
    if target_choice not in target_choices(visit):
        raise Refused("Choose the bundle or the route that the suite tests.")
    kind, _, name = target_choice.partition(":")
    suite.route = Route.objects.filter(route_key=name).first() if kind == "route" else None
    suite.bundle = Bundle.objects.filter(bundle_id=name).first() if kind == "bundle" else None


def new_suite(visit: Visit, target_choice: str) -> Suite:
    """Make an unsaved suite for one of the `target_choices`."""
    suite = Suite()
    set_target(visit, suite, target_choice)
    suite.team = visit.posted_team() if visit.form.get("team") else _default_team(visit, suite)
    return suite


def namesakes(suite: Suite) -> list[Suite]:
    """List the stored suites with the name, target and team of one that is about to be added."""
    same = {name: getattr(suite, name) for name in ("name", "bundle", "route", "team")}
    return list(Suite.objects.filter(**same))


def _default_team(visit: Visit, suite: Suite) -> Team | None:
    """Return the first of the user's teams that may use the suite's target."""
    for team in visit.teams:
        if team is None or suite.can_belong_to(team):
            return team
    # Saving then says why this one will not do.
    return visit.teams[0]


def save_suite(visit: Visit, suite: Suite) -> None:
    """Validate and save the suite, with the user as its last editor."""
    try:
        suite.save_by(visit.caller)
    except ValidationError as error:
        sentences = []
        for field, messages in error.message_dict.items():
            label = _FIELD_LABELS.get(field, "The suite")
            sentences.append(f"{label}: {' '.join(messages)}")
        raise Refused(" ".join(sentences)) from None

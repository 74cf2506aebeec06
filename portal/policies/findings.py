"""What a policy's page says of the form as it is typed: its faults, and its dry run."""

import fnmatch
import time
from collections.abc import Iterator
from typing import Any

from django.http import HttpResponse, QueryDict
from django.template.loader import render_to_string

from gateway.models import Call
from gateway.policies.dry_run import Busy, DryRun, try_policy
from gateway.policies.mask_trials import MAX_CHARACTERS, try_mask
from gateway.policies.observed import observed_by
from portal.policies.forms import PolicyForm
from portal.policies.verbs import VERBS
from registry.access.decisions import Access
from registry.admin.checks import FieldWarning, Findings
from registry.lib.jsontext import JsonObject, storable
from registry.masking.budgets import TooCostly
from registry.masking.mask import Mask
from registry.models import Policy, Team
from registry.models.policy_rules import FIELDS_OF
from registry.policies.published import PublishedPolicy

# Less than the API's, since whoever has left the page no longer waits for it.
MAX_SECONDS = 50
MAX_CALLS_LINKED = 100
MAX_CALLERS_NAMED = 20
MAX_WARNINGS_OF_A_LIST = 10

# By a user's ID, their newest dry run. Each edit starts one, which ends the earlier ones.
_newest: dict[str, object] = {}


def check_policy(
    typed: QueryDict, policy: Policy, access: Access, team: Team | None = None
) -> HttpResponse:
    """Validate the typed form of `policy`, and try it on recorded calls. Nothing is stored."""
    policy.is_only_tried = True
    typed = typed.copy()
    typed["name"] = typed.get("name") or "unnamed"
    policy.may_name_files = access.caller.is_admin
    form = PolicyForm(typed, instance=policy, of_team=team)
    if "only_sample" in typed:
        context = _sample_context(form, typed.get("sample", ""))
        return HttpResponse(storable(render_to_string("portal/policies/sample.html", context)))
    context = {}
    if form.is_valid():
        published = policy.as_published()
        warnings = list(unmatched_globs(policy.match, published, access))
        context = _dry_run_context(published, access)
    else:
        warnings = [
            FieldWarning(name, str(text)) for name, texts in form.errors.items() for text in texts
        ]
    return Findings(warnings, context).as_response("portal/policies/findings.html")


def observed_context(policy: Policy, access: Access) -> dict[str, Any] | None:
    if policy.mode != Policy.Mode.OBSERVE:
        return None
    return _matches_context(policy.action, observed_by(policy, access))


def _sample_context(form: PolicyForm, text: str) -> dict[str, Any]:
    if not text:
        return {}
    if len(text) > MAX_CHARACTERS:
        return {"problem": f"The text can have at most {MAX_CHARACTERS:,} characters."}
    if faults := [fault for name in FIELDS_OF["mask"] for fault in form.errors.get(name, ())]:
        return {"problem": faults[0]}
    policy = form.instance
    try:
        masked, marks = try_mask(Mask(policy.detect, policy.patterns, policy.members), text)
    except TooCostly as cause:
        return {"problem": f"It could not be masked: {cause}. Such a result would be withheld."}
    return {"masked": masked, "count": marks.total()}


def _dry_run_context(policy: PublishedPolicy, access: Access) -> dict[str, Any]:
    user_id = access.caller.id
    this_run = _newest[user_id] = object()
    deadline = time.monotonic() + MAX_SECONDS

    def is_wanted() -> bool:
        return _newest[user_id] is this_run and time.monotonic() < deadline

    try:
        result = try_policy(policy, access, is_wanted=is_wanted)
    except Busy as busy:
        return {"busy": str(busy)}
    return {
        "tried": _matches_context(policy.action, result),
        "reads_all": access.may_read_all_calls(),
    }


def _matches_context(action: str, result: DryRun) -> dict[str, Any]:
    linked = Call.objects.filter(pk__in=list(result.call_ids)[:MAX_CALLS_LINKED])
    return {
        "verb": VERBS[action],
        "result": result,
        "callers": result.callers.most_common(MAX_CALLERS_NAMED),
        "calls": linked.only("started_at", "bundle_id", "name", "caller_name", "user"),
    }


def unmatched_globs(
    match: JsonObject, published: PublishedPolicy, access: Access
) -> Iterator[FieldWarning]:
    """Warn of globs that match nothing. A misspelt name would silently leave calls unguarded."""
    directory = access.directory
    within_reach = directory.bundles_in_reach_of(published.team_id)
    fitting = directory.bundles_bound_by(published)
    callers = (caller for caller, _ in directory.callers.values())
    known = {
        "bundles": (
            "bundle of the team" if published.team_id else "bundle",
            [each.id for each in within_reach],
        ),
        "tools": (
            "original name of a tool",
            list({name for each in fitting for name in access.visible_tools(each)}),
        ),
        "teams": ("team", [team.name for team in directory.teams.values()]),
    }
    if access.caller.is_admin:
        known["routes"] = "route", list(directory.routes)
        known["callers"] = "user or key", [each.user_name or each.name for each in callers]
    for name, (noun, names) in known.items():
        for glob in (match.get(name) or [])[:MAX_WARNINGS_OF_A_LIST]:
            if not fnmatch.filter(names, glob):
                yield FieldWarning(name, f"“{glob}” matches no {noun}.")

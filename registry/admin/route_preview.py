"""The tools that a route's form would expose if it were saved, and the rules that match nothing."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from django.core.exceptions import ValidationError
from django.http import QueryDict

from registry.access.decisions import Access
from registry.admin.checks import FieldWarning, Findings
from registry.catalog.exposure import expose
from registry.directory.live import live
from registry.directory.published import Selection
from registry.forms.fields import ListField, OverridesField
from registry.lib.jsontext import JsonObject
from registry.models import Bundle, Route, RouteBundle

MAX_TOOLS_SHOWN = 200
_BUNDLE_INPUT = re.compile(r"(selections-[0-9]+)-bundle")


@dataclass(frozen=True)
class _TypedSelection:
    # What the names of its inputs start with.
    prefix: str
    bundle_id: str
    allow: tuple[str, ...] | None
    deny: tuple[str, ...]
    overrides: dict[str, JsonObject]
    read_only: bool


def check_route(typed: QueryDict) -> Findings:
    warnings = []
    if typed.get("endpoint_key") and not typed.get("endpoint_url", "").strip():
        warnings.append(
            FieldWarning(
                "endpoint_key",
                "This key has no effect, since there is no endpoint URL to send it to.",
            )
        )
    bundles = live.current.bundles
    team_id = row_id_in(typed.get("team", "")) or None
    team = live.current.teams.get(team_id or 0)
    selections = []
    for row in _typed_selections(typed):
        if bundle := bundles.get(row.bundle_id):
            selection = Selection(bundle, row.allow, row.deny, row.overrides, row.read_only)
            warnings += warnings_of(selection, row.prefix)
            team_has = Access(team, live.current).visible_tools(bundle) if team else None
            if team_has is not None and (lacking := selection.tool_names - team_has):
                text = f"The team may not use {len(lacking)} of these tools, which are left out."
                warnings.append(FieldWarning(f"{row.prefix}-bundle", text))
            selections.append(replace(selection, team_has=team_has))
        else:
            text = f"{row.bundle_id} is disabled, so the route has none of its tools."
            warnings.append(FieldWarning(f"{row.prefix}-bundle", text))
    exposure = expose(selections, original_names=typed.get("names") == Route.Names.ORIGINAL)
    tools = [entry for part in exposure.tools.values() for entry in part.entries]
    context = {
        "tools": tools[:MAX_TOOLS_SHOWN],
        "tool_count": len(tools),
        "left_out": sum(len(selection.bundle.tools) for selection in selections) - len(tools),
        "clashes": exposure.clashes[:MAX_TOOLS_SHOWN],
        "policies": _policies_on(selections, team_id),
        "mode": typed.get("mode"),
    }
    return Findings(warnings, context)


def _policies_on(selections: list[Selection], team_id: int | None) -> list[str]:
    """Name the enforced policies that may fit a call of the route's tools."""
    return [
        policy.name
        for policy in live.current.policies.all
        if not policy.is_observed
        and any(
            policy.fits_bundle(each.bundle.id, (each.bundle.team_id, team_id))
            and any(map(policy.fits_tool, each.tool_names))
            for each in selections
        )
    ]


def _typed_selections(typed: QueryDict) -> Iterator[_TypedSelection]:
    """Read the form's bundles. Its formset would make queries for each, and refuse a draft."""
    row_ids = {
        match[1]: row_id_in(typed.get(name, ""))
        for name in typed
        if (match := _BUNDLE_INPUT.fullmatch(name)) and not typed.get(f"{match[1]}-DELETE")
    }
    bundle_ids = dict(Bundle.objects.filter(pk__in=row_ids.values()).values_list("pk", "bundle_id"))
    stored = RouteBundle.objects.filter(route=row_id_in(typed.get("selections-0-route", "")))
    # The API can allow nothing at all, which an empty field leaves as it is.
    allowing_nothing = {pk for pk, allow in stored.values_list("pk", "allow") if allow == []}
    globs = ListField()
    for prefix, row_id in row_ids.items():
        # Saving refuses a bundle that is there twice.
        if bundle_id := bundle_ids.pop(row_id, None):
            allow = tuple(globs.to_python(typed.get(f"{prefix}-allow")))
            allows_all = (
                not allow and row_id_in(typed.get(f"{prefix}-id", "")) not in allowing_nothing
            )
            deny = tuple(globs.to_python(typed.get(f"{prefix}-deny")))
            overrides = _typed_overrides(typed, f"{prefix}-overrides")
            read_only = bool(typed.get(f"{prefix}-read_only"))
            yield _TypedSelection(
                prefix, bundle_id, None if allows_all else allow, deny, overrides, read_only
            )


def row_id_in(text: str) -> int:
    """Read a typed ID. Anything else gives 0, which no row has."""
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else 0


def _typed_overrides(typed: QueryDict, name: str) -> dict[str, JsonObject]:
    field = OverridesField()
    overrides: dict[str, JsonObject] = {}
    for row in field.widget.value_from_datadict(typed, {}, name):
        # A row that has no tool yet is still being typed.
        with suppress(ValidationError):
            overrides |= field.to_python([row])
    return overrides


def warnings_of(selection: Selection, prefix: str) -> Iterator[FieldWarning]:
    bundle = selection.bundle
    if not bundle.tools:
        if selection.allow or selection.deny or selection.overrides:
            text = f"{bundle.id} has no published tools, so these rules match nothing yet."
            yield FieldWarning(f"{prefix}-bundle", text)
        return
    if selection.allow == ():
        text = (
            f"No tool of {bundle.id} is allowed, since an empty list was set through the API. "
            "Type * to allow all."
        )
        yield FieldWarning(f"{prefix}-allow", text)
    if selection.read_only and not selection.tool_names:
        text = (
            f"No allowed tool of {bundle.id} is marked read-only, so all are left out. "
            "To mark one, add an override with the hint Read-only."
        )
        yield FieldWarning(f"{prefix}-read_only", text)
    yield from _glob_warnings(selection, prefix)
    for tool_name in selection.overrides:
        if text := _override_warning(selection, tool_name):
            yield FieldWarning(f"{prefix}-overrides_0", text)


def _glob_warnings(selection: Selection, prefix: str) -> Iterator[FieldWarning]:
    bundle = selection.bundle
    fate = "left out" if selection.read_only else "denied"
    for name, globs in (("allow", selection.allow or ()), ("deny", selection.deny)):
        for glob in globs:
            matches = {tool.name for tool in bundle.tools if fnmatchcase(tool.name, glob)}
            if not matches:
                yield FieldWarning(f"{prefix}-{name}", _no_match(selection, glob))
            elif name == "allow" and matches.isdisjoint(selection.tool_names):
                text = f"Every tool of {bundle.id} that “{glob}” allows is {fate}."
                yield FieldWarning(f"{prefix}-allow", text)


def _override_warning(selection: Selection, name: str) -> str:
    if all(tool.name != name for tool in selection.bundle.tools):
        if any(fnmatchcase(tool.name, name) for tool in selection.bundle.tools):
            return f"“{name}” is a glob, but an override takes one tool's name."
        return _no_match(selection, name)
    if reason := selection.exclusion(name):
        return f"The route leaves “{name}” out, since {reason}. Its override has no effect."
    if not selection.overrides[name]:
        return (
            f"The override of “{name}” has no effect. Give it a new name, a description or hints."
        )
    return ""


def _no_match(selection: Selection, glob: str) -> str:
    text = f"“{glob}” matches no tool of {selection.bundle.id}."
    for tool in selection.bundle.tools:
        new_name = selection.overrides.get(tool.name, {}).get("name", tool.exposed_name)
        if fnmatchcase(tool.exposed_name, glob) or fnmatchcase(new_name, glob):
            return (
                f"{text} That is an exposed name, as agents see it. "
                f"Use the server's original one, such as “{tool.name}”."
            )
    return text

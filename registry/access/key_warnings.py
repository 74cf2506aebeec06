"""Warnings about a key that is valid, but cannot do what it seems to.

They are no errors, since a scope may name what is yet to be added.
"""

from collections.abc import Iterable

from registry.access.callers import Caller
from registry.access.decisions import Access, Decision, has_scope
from registry.directory.live import live
from registry.models import AppKey, Bundle, Route, Tool


def warnings_about(key: AppKey) -> list[str]:
    warnings = ["This key has expired, so it is refused everywhere."] if key.is_expired else []
    for scope in key.scopes:
        if cause := _why_empty(scope) or _why_capped(key, scope):
            warnings.append(f"The scope {scope} has no effect now: {cause}.")
    return warnings


def _why_empty(scope: str) -> str:
    """Say why a scope names nothing. Returns "" if it names something."""
    kind, _, name = scope.partition(":")
    if name in ("", "*"):
        return ""
    if kind == "tool":
        return _why_no_tool(scope)
    noun, names = _names_of(kind)
    # The scope is matched as a request would match it.
    holder = Caller("", "", (scope,))
    if any(holder.covering_scope(f"{kind}:{each}") for each in names):
        return ""
    return f"there is no {noun} {name!r}"


def _names_of(kind: str) -> tuple[str, Iterable[object]]:
    """What a kind of scope names, and all of those that exist."""
    if kind in ("route", "registry"):
        return "route", Route.objects.values_list("route_key", flat=True)
    if kind == "suite":
        owners = (Bundle.objects.exclude(suites=None), Route.objects.exclude(suites=None))
        return "suite", [pk for rows in owners for pk in rows.values_list("suites", flat=True)]
    return "bundle", Bundle.objects.values_list("bundle_id", flat=True)


def _why_no_tool(scope: str) -> str:
    bundle_id, _, name = scope.removeprefix("tool:").partition("/")
    tools = Tool.objects.published().order_by()
    if "*" not in bundle_id:
        if not Bundle.objects.filter(bundle_id=bundle_id).exists():
            return f"there is no bundle {bundle_id!r}"
        tools = tools.filter(bundle__bundle_id=bundle_id)
    holder = Caller("", "", (scope,))
    pairs = tools.values_list("bundle__bundle_id", "name")
    if any(holder.covering_scope(f"tool:{owner}/{tool}") for owner, tool in pairs):
        return ""
    if original := tools.filter(exposed_name=name).values_list("name", flat=True).first():
        return f"a scope takes the tool's original name, which is {original!r}"
    return f"there is no published tool {name!r} there"


def _why_capped(key: AppKey, scope: str) -> str:
    """Say why the key's team or owner cannot use what the scope names, or else return ""."""
    if "*" in scope or not (key.team_id or key.owner_id):
        return ""
    directory = live.refresh()
    holder = directory.teams.get(key.team_id or 0) or directory.caller_named(f"user:{key.owner_id}")
    if holder is None or has_scope(holder, scope):
        return ""
    to_use = Access(holder, directory, to_use=True)
    kind, _, name = scope.partition(":")
    is_usable: bool | Decision
    if kind == "route":
        is_usable = name in directory.routes and to_use.may_see_route(directory.routes[name])
    elif kind == "bundle":
        is_usable = to_use.may_see_bundle(name)
    elif kind == "tool":
        bundle_id, _, tool = name.partition("/")
        is_usable = to_use.may_see_tool(bundle_id, tool)
    else:
        # A role can give these two rights, without the scope itself.
        is_usable = kind in ("admin", "suite")
    return "" if is_usable else f"the {holder.phrase} may not use that"

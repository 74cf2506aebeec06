"""What makes a policy valid. The admin, the teams' pages and the API all meet these rules."""

from collections.abc import Iterator
from typing import Any

from registry.lib.jsontext import storable, to_text
from registry.masking.mask import DETECTOR_NAMES, MAX_MEMBERS, PLACES, pattern_faults
from registry.models.secret_files import secret_url_fault
from registry.models.teams import Team
from registry.models.validation import Faults, advice_on_unknown
from registry.policies import conditions
from registry.policies.published import LISTING_ACTIONS, MATCH_LISTS
from registry.protocol import is_list_of_strings

FIELDS_OF: dict[str, tuple[str, ...]] = {
    "hide": (),
    "pin": ("arguments",),
    "deny": ("message",),
    "mask": ("detect", "patterns", "members", "places"),
    "hook": ("url", "timeout_seconds"),
    "approve": ("approvers", "wait_seconds", "expires_in_minutes"),
    "limit": ("calls", "per", "by"),
}
DEFAULTS: dict[str, Any] = {
    "timeout_seconds": 5.0,
    "approvers": "admins",
    "wait_seconds": 20.0,
    "expires_in_minutes": 60.0,
    "per": "day",
    "by": "user",
    "places": ["results"],
}
TEAM_APPROVERS = "team:"
MAX_GLOBS = 1000
MAX_GLOB_CHARACTERS = 300
MAX_PINNED_CHARACTERS = 64 * 1024

_REQUIRED = {
    "arguments": "A pin needs at least one argument.",
    "url": "A hook needs a URL.",
    "calls": "A limit needs a number of calls.",
}
_EMPTY: tuple[Any, ...] = (None, "", {}, [])


def policy_faults(policy: Any, stored: Any, *, is_url_kept: bool) -> Faults:
    if stored and stored.name != policy.name:
        yield "name", "A policy's name never changes."
    for fault in _match_faults(policy.match):
        yield "match", fault
    if policy.when and (fault_of_when := _condition_fault(policy)):
        yield "when", fault_of_when
    if policy.action not in FIELDS_OF:
        return
    yield from _placement_faults(policy)
    if policy.action == "mask":
        yield from mask_faults(policy)
    if policy.url and not is_url_kept and (fault_of_url := secret_url_fault(policy.url)):
        yield "url", fault_of_url
    if policy.approvers and (fault_of_approvers := _approvers_fault(policy.approvers)):
        yield "approvers", fault_of_approvers
    if not isinstance(policy.arguments, dict):
        yield "arguments", "This must be an object."
    elif len(to_text(policy.arguments)) > MAX_PINNED_CHARACTERS:
        yield "arguments", f"The arguments can have at most {MAX_PINNED_CHARACTERS:,} characters."


def _placement_faults(policy: Any) -> Faults:
    """Find the fields that the action lacks, and those that belong to another."""
    for action, names in FIELDS_OF.items():
        for name in names:
            is_empty = getattr(policy, name) in _EMPTY
            if action != policy.action and not is_empty:
                yield name, f"This is only for the action {action}."
            elif action == policy.action and is_empty and name in _REQUIRED:
                yield name, _REQUIRED[name]


def mask_faults(policy: Any) -> Faults:
    for field in FIELDS_OF["mask"]:
        if not is_list_of_strings(getattr(policy, field)):
            yield field, "This must be a list of strings."
            return
    if not (policy.detect or policy.patterns or policy.members):
        yield "detect", "A mask needs a detector, a pattern or a member, to know what to replace."
    for field, known in (("detect", DETECTOR_NAMES), ("places", PLACES)):
        for name in getattr(policy, field):
            if name not in known:
                yield field, f"{name[:100]!r} is not supported. Use any of: {', '.join(known)}."
    for fault in pattern_faults(policy.patterns):
        yield "patterns", fault
    if len(policy.members) > MAX_MEMBERS:
        yield "members", f"A mask can have at most {MAX_MEMBERS} members."
    elif policy.members and (fault_of_members := globs_fault(policy.members)):
        yield "members", fault_of_members


def _condition_fault(policy: Any) -> str | None:
    if storable(policy.when) != policy.when:
        return "A condition cannot contain NUL or broken Unicode."
    return conditions.fault_of(policy.when, is_for_listings=policy.action in LISTING_ACTIONS)


def _match_faults(match: Any) -> Iterator[str]:
    if not isinstance(match, dict):
        yield "This must be an object."
        return
    for name, globs in match.items():
        if name not in MATCH_LISTS:
            yield f"{name[:100]}: There is no such list. {advice_on_unknown(name, MATCH_LISTS)}"
        elif fault := globs_fault(globs):
            yield f"{name}: {fault}"


def globs_fault(globs: Any) -> str | None:
    if not is_list_of_strings(globs):
        return "This must be a list of strings."
    if not globs:
        return "No call fits an empty list. Leave the list out to match every call."
    if len(globs) > MAX_GLOBS:
        return f"The list has more than the limit of {MAX_GLOBS:,} entries."
    for glob in globs:
        if not glob.strip() or not glob.isprintable() or len(glob) > MAX_GLOB_CHARACTERS:
            return f"{glob[:100]!r} must be a line of 1 to {MAX_GLOB_CHARACTERS} characters."
    return None


def _approvers_fault(approvers: str) -> str | None:
    if approvers in ("admins", "caller"):
        return None
    if not approvers.startswith(TEAM_APPROVERS):
        return "Use admins, caller or team:NAME."
    name = approvers.removeprefix(TEAM_APPROVERS)
    return None if Team.objects.filter(name=name).exists() else f"There is no team {name!r}."

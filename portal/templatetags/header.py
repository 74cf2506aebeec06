"""What the header of every page shows to its user."""

from typing import Any

from django import template

from gateway.models.approvals import Approval, Status
from registry.access.authentication import caller_of_user
from registry.access.decisions import Access
from registry.directory.live import live
from registry.models import AccessRequest

register = template.Library()


@register.filter
def is_at_least_viewer(user: Any) -> bool:
    # The page's view has just brought the directory up to date.
    directory = live.current
    caller = directory.caller_named(f"user:{user.pk}")
    return caller is not None and bool(Access(caller, directory).has_role_in_any_team())


@register.simple_tag
def approvals_waiting_for(user: Any) -> int:
    """Count the calls and the access requests that wait for the user's decision."""
    caller = caller_of_user(user)
    if caller is None:
        return 0
    access = Access(caller, live.current)
    calls = Approval.objects.addressed_to(access).with_status(Status.PENDING)
    return calls.count() + AccessRequest.objects.waiting_for(access).count()

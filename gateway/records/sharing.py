"""Sharing a recorded call with a team."""

from uuid import UUID

from django.db import transaction

from gateway.models import Call
from gateway.records import rollups
from registry.access.decisions import Access


@transaction.atomic
def share_call(access: Access, call_id: UUID, team_id: int | None) -> bool:
    """Share a call with one team, or with none. Returns False if it is not the caller's own."""
    call = Call.objects.own(access).filter(pk=call_id)
    if not call.select_for_update().exists():
        return False
    # The call moves to the charts of its new team.
    with rollups.recounting([call_id.hex]):
        call.update(team_id=team_id)
    return True
